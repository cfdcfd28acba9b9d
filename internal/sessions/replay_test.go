package sessions

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"hearth/internal/agent"
	"hearth/internal/conversation"
	"hearth/internal/storage"
	"hearth/internal/tools"
)

func TestReplayedTurnHasItsUsageAndNoCallForTheClient(t *testing.T) {
	runPersistent(t, Config{}, func(t *testing.T, f *fixture) {
		state := f.send(f.Owner, "a", "quick+client+guarded")
		state = f.answer(state, agent.Answer{CallID: state.Pending[0].ID, Result: &tools.Result{Body: []byte("1")}}, agent.Answer{CallID: state.Pending[1].ID, Approved: true})
		assertEqual(t, "the turn has a usage", state.Final.Usage.Prompt > 0, true)
		f.crash()
		turn, err := f.FindTurn("a", state.TurnID)
		requireNoError(t, err)
		assertEqual(t, "the usage", turn.State().Final.Usage, state.Final.Usage)
		events, _ := turn.Read(0)
		var waitsForClient []bool
		for _, event := range events {
			if call, isCall := event.Event.(conversation.CallRequest); isCall {
				waitsForClient = append(waitsForClient, call.WaitsForClient())
			}
		}
		assertEqual(t, "each call waits for the client", fmt.Sprint(waitsForClient), "[false false false]")

		_, err = f.RewindSession("a", state.TurnID)
		requireNoError(t, err)
		stored, _, err := f.repository.LoadSession(storage.Key{ID: "a"})
		requireNoError(t, err)
		hasRecord := slices.ContainsFunc(stored.Records, func(r storage.Record) bool { return strings.HasSuffix(r.Stream, state.TurnID) })
		assertEqual(t, "the removed turn has a record", hasRecord, false)
	})
}
