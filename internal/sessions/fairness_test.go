package sessions

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"

	"hearth/internal/agent"
	"hearth/internal/apierror"
	"hearth/internal/conversation"
)

func TestHeavyOwnerEvictsNoEventsOrDraftsOfAnother(t *testing.T) {
	runInBothModes(t, Config{MaxBytes: 64 << 10}, func(t *testing.T, f *fixture) {
		light, heavy := f.m.ForOwner("light"), f.m.ForOwner("heavy")
		finished := f.send(light, "a", "hello")
		requireNoError(t, light.SetDraft("a", "typed so far"))
		expected := light.Stats()
		for i := range 30 {
			f.send(heavy, fmt.Sprint(i), strings.Repeat("x", 4000))
			requireNoError(t, heavy.SetDraft(fmt.Sprint(i), strings.Repeat("y", 4000)))
		}
		_, err := light.ResumeTurn("a", finished.Cursor)
		requireNoError(t, err)
		assertEqual(t, "the light owner's stats", light.Stats(), expected)
		assertEqual(t, "the budget is met", f.m.Stats().Bytes <= f.config.MaxBytes, true)
	})
}

func TestAnswersToTurnsInMemoryStayWithinTheOwnersShare(t *testing.T) {
	runPersistent(t, Config{MaxSessions: 4}, func(t *testing.T, f *fixture) {
		light, heavy := f.m.ForOwner("light"), f.m.ForOwner("heavy")
		var turns []TurnState
		for i := range 4 {
			turns = append(turns, f.send(heavy, fmt.Sprint(i), "guarded hang"))
		}
		for i, state := range turns {
			_, err := heavy.SubmitAnswers(state.SessionID, state.TurnID, []agent.Answer{{CallID: state.Pending[0].ID, Approved: true}})
			assertEqual(t, "the answer is rejected", apierror.Is(err, apierror.Overloaded), i == 3)
			synctest.Wait()
		}
		assertEqual(t, "the light owner's turn", f.send(light, "a", "hello").Final.Status, conversation.Completed)
	})
}
