package sessions

import (
	"context"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"

	"hearth/internal/agent"
	"hearth/internal/conversation"
	"hearth/internal/engine"
	"hearth/internal/engine/enginetest"
)

func requireNoError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// waitForCancellation is a model that never produces output.
func waitForCancellation(ctx context.Context, _ engine.Request, _ func(engine.Output) bool) (engine.Done, error) {
	<-ctx.Done()
	return engine.Done{}, ctx.Err()
}

func newTestManager(t *testing.T, maxBytes int64) Owner {
	agents := agent.NewRegistry(enginetest.New(4096, waitForCancellation), agent.Config{MaxTurns: 1})
	t.Cleanup(agents.Close)
	m := NewManager(agents, Config{MaxSessions: 100, MaxBytes: maxBytes})
	t.Cleanup(m.Close)
	return m.ForOwner("")
}

// Forks share the array of their history's entries, and a rewind copies it.
func TestRewindingForksStaysWithinTheBudget(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const maxBytes, turnCount, forkCount = 1 << 20, 500, 50
		m := newTestManager(t, maxBytes)
		var turnIDs []string
		for i := range turnCount {
			turnIDs = append(turnIDs, strconv.Itoa(i))
		}
		_, _, err := m.OpenSession(t.Context(), "source", Setup{History: new(newTurnEntries(turnIDs...))})
		requireNoError(t, err)
		for _, id := range turnIDs[:forkCount] {
			_, err := m.ForkSession("source", id)
			requireNoError(t, err)
		}
		assertEqual(t, "the eviction count before any rewind", m.Stats().Evictions, 0)
		for i := forkCount - 1; i >= 0 && m.Stats().Evictions == 0; i-- {
			_, err := m.RewindSession(turnIDs[i], turnIDs[turnCount-1])
			requireNoError(t, err)
			if bytes := m.Stats().Bytes; bytes > maxBytes {
				t.Fatalf("sessions take %d bytes, expected at most %d", bytes, maxBytes)
			}
		}
		assertEqual(t, "a session was evicted", m.Stats().Evictions > 0, true)
	})
}

// History holds either the replaced turns or the replacement's answer, never both.
func TestUncommittedReplacementDoesNotFillTheHistory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newTestManager(t, 64<<20)
		entries := newTurnEntries("large")
		entries[1].Parts = []conversation.Part{conversation.Text(strings.Repeat("x", MaxHistoryBytes*2/3))}
		_, _, err := m.OpenSession(t.Context(), "a", Setup{History: &entries})
		requireNoError(t, err)
		message := conversation.NewTextContent(conversation.User, "message")
		for _, request := range []TurnRequest{{ReplaceTurnID: "large"}, {}, {ReplaceTurnID: "large", IfBusy: Interrupt}} {
			request.Message = message
			_, err := m.StartTurn(t.Context(), "a", request)
			requireNoError(t, err)
		}
	})
}
