package sessions

import (
	"encoding/json/jsontext"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
	"testing/synctest"

	"hearth/internal/agent"
	"hearth/internal/apierror"
	"hearth/internal/conversation"
)

func TestOwnersShareNoSessionKeyOrCount(t *testing.T) {
	runInBothModes(t, Config{}, func(t *testing.T, f *fixture) {
		left, right := f.m.ForOwner("left"), f.m.ForOwner("right")
		var turns []TurnState
		for _, owner := range []Owner{left, right} {
			turn, err := owner.StartTurn(t.Context(), "same", f.newRequest("guarded", "key"))
			requireNoError(t, err)
			turns = append(turns, turn.Wait(t.Context()))
		}
		single, err := right.StartEphemeralTurn(t.Context(), EphemeralRequest{Turn: f.newRequest("guarded", "").Turn})
		requireNoError(t, err)
		for state, code := range map[*TurnState]apierror.Code{&turns[1]: apierror.TurnNotFound, new(single.Wait(t.Context())): apierror.SessionNotFound} {
			_, err = left.SubmitAnswers(state.SessionID, state.TurnID, []agent.Answer{{CallID: state.Pending[0].ID, Approved: true}})
			assertErrorCode(t, err, code)
			_, err = left.CancelTurn(state.SessionID, state.TurnID)
			assertErrorCode(t, err, code)
		}
		before := right.Stats()
		requireNoError(t, left.DeleteAllSessions())
		assertEqual(t, "the other owner's stats", right.Stats(), before)
		assertEqual(t, "the stats of all", f.m.Stats(), before)
		assertEqual(t, "the purged owner's stats", left.Stats(), Stats{MaxCount: before.MaxCount, MaxBytes: before.MaxBytes})
		f.assertIDs(right, "same")
		for key := range f.engine.CachedPrompts() {
			assertEqual(t, "the owner of a KV cache", key.Owner, "right")
		}
		_, err = f.GetSession("same")
		assertEqual(t, "the reason for a third owner", apierror.From(err, "").Reason, apierror.Unknown)
		retried, err := right.StartTurn(t.Context(), "same", f.newRequest("guarded", "key"))
		requireNoError(t, err)
		assertEqual(t, "the retried turn", retried.State().TurnID, turns[1].TurnID)
	})
}

func TestEvictionTakesFromTheHeaviestOwner(t *testing.T) {
	for name, config := range map[string]Config{"count": {MaxSessions: 6}, "bytes": {MaxBytes: 64 << 10}} {
		synctest.Test(t, func(t *testing.T) {
			f := newFixture(t, config, nil)
			light, heavy := f.m.ForOwner("light"), f.m.ForOwner("heavy")
			f.send(light, "a", "hello")
			f.send(light, "b", "hello")
			for i := range 30 {
				f.send(heavy, fmt.Sprint(i), strings.Repeat("x", 4000))
			}
			f.send(light, "c", "hello")
			f.assertIDs(light, "c b a")
			assertEqual(t, "the heavy owner has evictions by "+name, heavy.Stats().Evictions > 0, true)
		})
	}
}

func TestBusyOwnerLeavesCapacityToOthers(t *testing.T) {
	for _, c := range []struct {
		maxSessions, expectedCount int
		message                    string
	}{{8, 6, "hang"}, {8, 6, "guarded"}, {2 * MaxTurns, MaxTurns * 3 / 4, "hang"}} {
		synctest.Test(t, func(t *testing.T) {
			f := newFixture(t, Config{MaxSessions: c.maxSessions}, nil)
			heavy, light := f.m.ForOwner("heavy"), f.m.ForOwner("light")
			request := f.newRequest(c.message, "")
			var err error
			for i := 0; err == nil; i++ {
				_, err = heavy.StartTurn(t.Context(), fmt.Sprint(i), request)
			}
			assertErrorCode(t, err, apierror.Overloaded)
			assertEqual(t, "the heavy owner's turns", heavy.Stats().Turns, c.expectedCount)
			assertEqual(t, "the light owner's turn", f.send(light, "a", "hello").Final.Status, conversation.Completed)
		})
	}
}

func TestAnswersToStoredTurnsStayWithinTheOwnersShare(t *testing.T) {
	runPersistent(t, Config{MaxSessions: 4}, func(t *testing.T, f *fixture) {
		var turns []TurnState
		for i := range 8 {
			turns = append(turns, f.send(f.Owner, fmt.Sprint(i), "guarded hang"))
		}
		light := f.m.ForOwner("light")
		for i, state := range turns[:4] {
			_, err := f.SubmitAnswers(state.SessionID, state.TurnID, []agent.Answer{{CallID: state.Pending[0].ID, Approved: true}})
			assertEqual(t, "the answer is rejected", apierror.Is(err, apierror.Overloaded), i == 3)
		}
		assertEqual(t, "the light owner's turn", f.send(light, "a", "hello").Final.Status, conversation.Completed)
	})
}

func TestOwnerWithMostSessionsEvictsNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, Config{MaxSessions: 8}, nil)
		heavy, light := f.m.ForOwner("heavy"), f.m.ForOwner("light")
		for _, id := range []string{"a", "b", "c"} {
			f.send(light, id, "hello")
		}
		for i := range 5 {
			f.send(heavy, fmt.Sprint(i), "hang")
		}
		_, _, err := heavy.OpenSession(t.Context(), "more", Setup{})
		assertErrorCode(t, err, apierror.Overloaded)
		f.assertIDs(light, "c b a")
	})
}

func TestSessionKeepsItsAgent(t *testing.T) {
	runInBothModes(t, Config{}, func(t *testing.T, f *fixture) {
		scoped := f.WithAgents([]string{"second"})
		f.send(scoped, "a", "hello")
		waiting := f.send(f.Owner, "b", "guarded")
		preview, err := f.PreviewPrompt(t.Context(), "a", f.newRequest("next", ""))
		requireNoError(t, err)
		assertEqual(t, "instructions and messages", fmt.Sprint(preview.Instructions, len(preview.Messages)), "You are second3")
		_, _, err = f.OpenSession(t.Context(), "a", Setup{Agent: "first"})
		assertErrorCode(t, err, apierror.SessionExists)
		_, _, err = scoped.OpenSession(t.Context(), "c", Setup{Agent: "first"})
		assertErrorCode(t, err, apierror.AgentNotFound)
		_, err = scoped.SubmitAnswers("b", waiting.TurnID, []agent.Answer{{CallID: waiting.Pending[0].ID, Approved: true}})
		assertErrorCode(t, err, apierror.Forbidden)
		_, err = scoped.StartTurn(t.Context(), "b", f.newRequest("hello", ""))
		assertErrorCode(t, err, apierror.Forbidden)
		trace, err := f.GetTrace("b", waiting.TurnID)
		requireNoError(t, err)
		assertEqual(t, "the running call", trace.ToolCalls[0].Name, "guarded")

		f.agents.ReplaceEntries([]agent.Entry{{Name: "third", Definition: &agent.Definition{Config: f.newAgentConfig("third")}}})
		_, err = f.StartTurn(t.Context(), "a", f.newRequest("hello", ""))
		assertErrorCode(t, err, apierror.AgentNotFound)
		_, _, err = f.OpenSession(t.Context(), "a", Setup{Title: new("Renamed"), MustExist: true})
		requireNoError(t, err)
		assertEqual(t, "history without its agent", f.formatHistory("a"), "hello done [completed]")
		if f.m.IsPersistent() {
			f.restart()
			f.formatHistory("b")
			synctest.Wait()
			assertEqual(t, "a waiting turn without its agent", f.formatHistory("b"), "guarded guarded=cancelled [failed]")
		}
	})
}

func TestInvalidLabelsChangeNothing(t *testing.T) {
	runInBothModes(t, Config{}, func(t *testing.T, f *fixture) {
		for _, setup := range []Setup{
			{Title: new(strings.Repeat("é", MaxTitleRunes+1))},
			{Metadata: new(jsontext.Value(`[1]`))},
			{Metadata: new(jsontext.Value(`{"a":"` + strings.Repeat("x", MaxMetadataBytes) + `"}`))},
		} {
			_, _, err := f.OpenSession(t.Context(), "a", setup)
			assertErrorCode(t, err, apierror.InvalidRequest)
		}
		_, _, err := f.OpenSession(t.Context(), "a", Setup{MustExist: true})
		assertErrorCode(t, err, apierror.SessionNotFound)
		f.assertIDs(f.Owner, "")
	})
}

func TestPagesKeepTheOrderOfTheFirst(t *testing.T) {
	for _, query := range []string{"", "hello"} {
		runInBothModes(t, Config{}, func(t *testing.T, f *fixture) {
			for _, id := range strings.Fields("g f e d c b a") {
				f.send(f.Owner, id, "hello")
			}
			first, token := f.listIDs(f.Owner, ListRequest{PageSize: 2, Query: query})
			for _, id := range strings.Fields("a c d c g new") {
				f.send(f.Owner, id, "hello")
			}
			requireNoError(t, f.DeleteSession("d"))
			_, _, err := f.m.ForOwner("other").ListSessions(ListRequest{PageSize: 2, PageToken: token})
			assertErrorCode(t, err, apierror.InvalidRequest)
			second, token := f.listIDs(f.Owner, ListRequest{PageSize: 2, PageToken: token, Query: query})
			third, token := f.listIDs(f.Owner, ListRequest{PageSize: 2, PageToken: token, Query: query})
			assertEqual(t, "pages", fmt.Sprint(first, "|", second, "|", third, "|", token), "a b|c e|f g|0")
		})
	}
}

// Concurrent requests on a cache that is too small, with writes that fail at times, lose no completed turn.
func TestConcurrentTurnsSurviveEvictionAndFailedWrites(t *testing.T) {
	runPersistent(t, Config{MaxSessions: 3}, func(t *testing.T, f *fixture) {
		var completed sync.Map // of turn ids, with their session ids
		var clients sync.WaitGroup
		for seed := range uint64(6) {
			clients.Go(func() {
				random := rand.New(rand.NewPCG(seed, 0))
				for range 25 {
					f.repository.writeLimit.Store(random.Int64N(40))
					id := fmt.Sprint(random.IntN(6))
					request := f.newRequest([]string{"hello", "quick", "guarded"}[random.IntN(3)], "")
					request.IfBusy = Interrupt
					turn, err := f.StartTurn(t.Context(), id, request)
					if err != nil {
						continue
					}
					if state := turn.Wait(t.Context()); state.Final != nil && state.Final.Status == conversation.Completed {
						completed.Store(state.TurnID, id)
					} else if state.Phase == Waiting && random.IntN(2) == 0 {
						_, _ = f.SubmitAnswers(id, state.TurnID, []agent.Answer{{CallID: state.Pending[0].ID, Approved: true}}) // it may have been interrupted
					}
				}
			})
		}
		clients.Wait()
		f.crash()
		completedCount := 0
		for turnID, id := range completed.Range {
			turn, err := f.FindTurn(id.(string), turnID.(string))
			requireNoError(t, err)
			assertEqual(t, "status", turn.State().Final.Status, conversation.Completed)
			f.formatHistory(id.(string))
			completedCount++
		}
		assertEqual(t, "some turns completed", completedCount > 0, true)
		requireNoError(t, f.DeleteAllSessions())
		assertEqual(t, "bytes", f.m.Stats().Bytes, 0)
		assertEqual(t, "pins", len(f.m.pins), 0)
	})
}
