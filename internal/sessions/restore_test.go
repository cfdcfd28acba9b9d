package sessions

import (
	"encoding/json/jsontext"
	"fmt"
	"reflect"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"hearth/internal/agent"
	"hearth/internal/apierror"
	"hearth/internal/conversation"
	"hearth/internal/engine"
	"hearth/internal/storage"
	"hearth/internal/tools"
	"hearth/internal/tools/schema"
)

var restartMethods = map[string]func(*fixture){"shutdown": (*fixture).restart, "crash": (*fixture).crash}

func TestSessionIsTheSameAfterARestart(t *testing.T) {
	runPersistent(t, Config{}, func(t *testing.T, f *fixture) {
		declared, err := tools.Declare([]tools.Spec{{Name: "own", Parameters: []byte(`{"type":"object", "properties":{"b":{},"a":{}}}`), NeedsApproval: true}})
		requireNoError(t, err)
		_, _, err = f.OpenSession(t.Context(), "a", Setup{
			Agent: "second", Title: new("Trip"), Metadata: new(jsontext.Value(`{"z": 1.10}`)), Instructions: new(""), Tools: &declared, History: new(newTurnEntries("t1", "t2")),
		})
		requireNoError(t, err)
		f.send(f.Owner, "a", "quick")
		_, err = f.ForkSession("a", "fork")
		requireNoError(t, err)
		_, err = f.RewindSession("a", "t2")
		requireNoError(t, err)
		f.send(f.Owner, "a", "hello")
		describe := func(id string) string {
			s, err := f.ExportSession(id)
			requireNoError(t, err)
			return fmt.Sprint(s.Agent, s.Title, s.HasCustomTitle, s.Metadata, *s.Instructions, s.Tools[0].Spec, s.History, s.Created.UnixNano(), s.Updated.UnixNano())
		}
		before := describe("a") + describe("fork")
		f.crash()
		f.assertIDs(f.Owner, "a fork")
		assertEqual(t, "the sessions in memory after listing", f.Stats().Count, 0)
		assertEqual(t, "the sessions", describe("a")+describe("fork"), before)

		f.repository.appendedEntryCount.Store(0)
		f.send(f.Owner, "a", "again")
		assertEqual(t, "the entries that a turn writes", f.repository.appendedEntryCount.Load(), 2)
	})
}

func TestCrashFailsTheRunningAndQueuedTurns(t *testing.T) {
	runPersistent(t, Config{}, func(t *testing.T, f *fixture) {
		request := f.newRequest("quick quick+slow", "key")
		first, err := f.StartTurn(t.Context(), "a", request)
		requireNoError(t, err)
		f.send(f.Owner, "a", "queued")
		_, err = f.CancelTurn("a", f.send(f.Owner, "a", "cancelled").TurnID)
		requireNoError(t, err)
		cursor := first.State().Cursor
		assertEqual(t, "the export during the turn", f.formatHistory("a"), `quick quick+slow quick="ran"`)
		f.crash()

		page, _, err := f.ListSessions(ListRequest{PageSize: 1})
		requireNoError(t, err)
		assertEqual(t, "turns and busy before any read", fmt.Sprint(page[0].Turns, page[0].Busy), "3 false")
		const expected = `quick quick+slow quick="ran" quick="ran" slow=outcome_unknown [failed] queued [failed] cancelled [cancelled]`
		assertEqual(t, "history", f.formatHistory("a"), expected)
		retried, err := f.StartTurn(t.Context(), "a", request)
		requireNoError(t, err)
		state := retried.State()
		assertEqual(t, "the retry's turn", fmt.Sprint(state.TurnID, state.SessionCreated, state.Final.Err.Code), fmt.Sprint(cursor.TurnID, true, "interrupted"))
		_, err = f.ResumeTurn("a", cursor)
		assertErrorCode(t, err, apierror.EventsGone)
		_, err = f.StartTurn(t.Context(), "a", f.newRequest("another body", "key"))
		assertErrorCode(t, err, apierror.KeyReused)
		f.crash()
		assertEqual(t, "history after a second crash", f.formatHistory("a"), expected)
		assertEqual(t, "tool runs", f.runCount.Load(), 3)
	})
}

// Whichever write is the last before a crash, nothing acknowledged is lost and no call is unrecorded or repeated.
func TestCrashAfterEachWrite(t *testing.T) {
	runPersistent(t, Config{}, func(t *testing.T, f *fixture) {
		approveAll := func(id string, turn *Turn) {
			synctest.Wait()
			if state := turn.State(); state.Phase == Waiting {
				_, _ = f.SubmitAnswers(id, state.TurnID, []agent.Answer{{CallID: state.Pending[0].ID, Approved: true}}) // its write may be the one that fails
				synctest.Wait()
			}
		}
		var outcomes []string
		for writeCount := range int64(8) {
			id, request := fmt.Sprint("s", writeCount), f.newRequest("quick guarded", fmt.Sprint(writeCount))
			f.runCount.Store(0)
			f.repository.writeLimit.Store(writeCount)
			isCompleted := false
			if turn, err := f.StartTurn(t.Context(), id, request); err == nil {
				approveAll(id, turn)
				isCompleted = turn.State().Final != nil && turn.State().Final.Status == conversation.Completed
			}
			f.crash()
			retried, err := f.StartTurn(t.Context(), id, request)
			requireNoError(t, err)
			approveAll(id, retried)
			outcomes = append(outcomes, fmt.Sprint(isCompleted, " ", f.runCount.Load(), strings.TrimPrefix(f.formatHistory(id), "quick guarded")))
		}
		expected := []string{
			`false 2 quick="ran" guarded="ran" done [completed]`, // never accepted, so the retry runs it
			`false 0 [failed]`,
			`false 1 quick=outcome_unknown [failed]`,
			`false 1 quick="ran" [failed]`,
			`false 2 quick="ran" guarded="ran" done [completed]`, // it waited for the approval
			`false 2 quick="ran" guarded=outcome_unknown [failed]`,
			`false 2 quick="ran" guarded="ran" [failed]`,
			`true 2 quick="ran" guarded="ran" done [completed]`,
		}
		assertEqual(t, "outcomes", strings.Join(outcomes, "\n"), strings.Join(expected, "\n"))
	})
}

func TestWaitingTurnContinuesAfterARestart(t *testing.T) {
	for name, restart := range restartMethods {
		t.Run(name, func(t *testing.T) {
			runPersistent(t, Config{}, func(t *testing.T, f *fixture) {
				turn, err := f.StartTurn(t.Context(), "a", f.newRequest("quick client+guarded+client+slow client", ""))
				requireNoError(t, err)
				f.send(f.Owner, "a", "queued")
				calls := turn.State().Pending
				waiting := f.answer(turn.State(), agent.Answer{CallID: calls[0].ID, Result: &tools.Result{Body: []byte("1")}})
				eventsBefore, _ := turn.Read(0)
				restart(f)
				assertEqual(t, "the old turn is suspended", turn.IsSuspended(), true)

				turn, err = f.ResumeTurn("a", waiting.Cursor)
				requireNoError(t, err)
				events, _ := turn.Read(0)
				assertEqual(t, "the earlier events are the same", reflect.DeepEqual(events[:len(eventsBefore)], eventsBefore), true)
				assertEqual(t, "the pending calls", fmt.Sprint(turn.State().Pending), fmt.Sprint(calls[1:]))
				waiting = f.answer(waiting, agent.Answer{CallID: calls[1].ID, Approved: true}, agent.Answer{CallID: calls[2].ID, Result: &tools.Result{Body: []byte("2")}})
				restart(f)
				f.answer(waiting, agent.Answer{CallID: waiting.Pending[0].ID, Result: &tools.Result{Body: []byte("3")}})

				slowResult := map[string]string{"shutdown": `"ran"`, "crash": "outcome_unknown"}[name]
				expected := `quick client+guarded+client+slow client quick="ran" client=1 guarded="ran" client=2 slow=` + slowResult + ` client=3 done [completed] queued done [completed]`
				assertEqual(t, "history", f.formatHistory("a"), expected)
				assertEqual(t, "tool runs", f.runCount.Load(), 3)
			})
		})
	}
}

func TestResumedTurnKeepsItsOptionsAndResponseSchema(t *testing.T) {
	runPersistent(t, Config{}, func(t *testing.T, f *fixture) {
		var err error
		request := f.newRequest("guarded", "")
		request.RawSchema = []byte(`{"type":"object"}`)
		request.Options.Temperature = new(0.0)
		request.Schema, err = schema.Compile(request.RawSchema)
		requireNoError(t, err)
		turn, err := f.StartTurn(t.Context(), "a", request)
		requireNoError(t, err)
		waiting := turn.Wait(t.Context())
		f.restart()
		_, err = f.GetSession("a")
		requireNoError(t, err)
		assertEqual(t, "the options are the same", reflect.DeepEqual(f.m.jobs[waiting.TurnID].request.Options, request.Options), true)
		assertEqual(t, "the error of a text answer", f.answer(waiting, agent.Answer{CallID: waiting.Pending[0].ID}).Final.Err.Code, string(apierror.SchemaMismatch))
	})
}

func TestEvictedWaitingTurnsKeepTheirDeadlines(t *testing.T) {
	runPersistent(t, Config{MaxSessions: 1}, func(t *testing.T, f *fixture) {
		start := time.Now()
		expiring, answered := f.send(f.Owner, "expiring", "guarded"), f.send(f.Owner, "answered", "guarded")
		f.send(f.Owner, "other", "hello")
		assertEqual(t, "sessions and turns in memory", fmt.Sprint(f.Stats().Count, f.Stats().Turns), "1 0")
		f.restart()
		time.Sleep(time.Until(start.Add(clientTimeout - time.Second)))
		assertEqual(t, "sessions in memory before the deadline", f.Stats().Count, 0)
		assertEqual(t, "the answered turn", f.answer(answered, agent.Answer{CallID: answered.Pending[0].ID, Approved: true}).Final.Status, conversation.Completed)
		time.Sleep(2 * time.Second)
		page, _, err := f.ListSessions(ListRequest{PageSize: 1})
		requireNoError(t, err)
		assertEqual(t, "the latest session, which no request has loaded", fmt.Sprint(page[0].ID, page[0].Turns, page[0].Busy), "expiring1 false")
		assertEqual(t, "history", f.formatHistory("expiring"), "guarded guarded=approval_timeout done [completed]")
		late := f.answer(expiring, agent.Answer{CallID: expiring.Pending[0].ID, Approved: true})
		assertEqual(t, "the late answer's warning", late.Warnings[0].Code, conversation.WarningAnswerIgnored)
		assertEqual(t, "tool runs", f.runCount.Load(), 1)
	})
}

func TestFailedWriteLeavesTheStoredState(t *testing.T) {
	runPersistent(t, Config{}, func(t *testing.T, f *fixture) {
		first := f.send(f.Owner, "a", "hello")
		waiting, running := f.send(f.Owner, "waiting", "guarded"), f.send(f.Owner, "running", "slow")
		runningTurn, err := f.FindTurn("running", running.TurnID)
		requireNoError(t, err)
		approval := agent.Answer{CallID: waiting.Pending[0].ID, Approved: true}
		f.repository.writeLimit.Store(0)

		_, err = f.StartTurn(t.Context(), "a", f.newRequest("quick", "key"))
		assertErrorCode(t, err, apierror.StorageFull)
		_, err = f.RewindSession("a", first.TurnID)
		assertErrorCode(t, err, apierror.StorageFull)
		_, err = f.ForkSession("a", "fork")
		assertErrorCode(t, err, apierror.StorageFull)
		_, err = f.SubmitAnswers("waiting", waiting.TurnID, []agent.Answer{approval})
		assertErrorCode(t, err, apierror.StorageFull)
		assertEqual(t, "the running turn's error", runningTurn.Wait(t.Context()).Final.Err.Code, string(apierror.StorageFull))
		synctest.Wait()
		assertEqual(t, "history", f.formatHistory("a"), "hello done [completed]")
		assertEqual(t, "the running turn's history", f.formatHistory("running"), "slow slow=outcome_unknown [failed]")
		f.assertIDs(f.Owner, "running waiting a")
		assertEqual(t, "tool runs", f.runCount.Load(), 1)

		f.repository.writeLimit.Store(100)
		assertEqual(t, "the waiting turn", f.answer(waiting, approval).Final.Status, conversation.Completed)
		_, err = f.StartTurn(t.Context(), "a", f.newRequest("quick", "key"))
		requireNoError(t, err)
		f.send(f.Owner, "running", "next")
		f.crash()
		assertEqual(t, "history after the retry", f.formatHistory("a"), `hello done [completed] quick quick="ran" done [completed]`)
		assertEqual(t, "history after the failed turn", f.formatHistory("running"), "slow slow=outcome_unknown [failed] next done [completed]")
		requireNoError(t, f.DeleteAllSessions())
		assertEqual(t, "bytes", f.m.Stats().Bytes, 0)
	})
}

func TestCrashDuringAReplacement(t *testing.T) {
	for message, expected := range map[string]string{"hang": "old done [completed]", "quick hang": `quick hang quick="ran" [failed]`} {
		runPersistent(t, Config{}, func(t *testing.T, f *fixture) {
			request := f.newRequest(message, "")
			request.ReplaceTurnID = f.send(f.Owner, "a", "old").TurnID
			_, err := f.StartTurn(t.Context(), "a", request)
			requireNoError(t, err)
			f.crash()
			assertEqual(t, "history", f.formatHistory("a"), expected)
		})
	}
}

func TestDeletionReachesSessionsThatAreNotInMemory(t *testing.T) {
	runPersistent(t, Config{MaxSessions: 1}, func(t *testing.T, f *fixture) {
		request := f.newRequest("hello", "key")
		_, err := f.StartTurn(t.Context(), "a", request)
		requireNoError(t, err)
		synctest.Wait()
		f.send(f.Owner, "b", "guarded")
		f.send(f.Owner, "c", "hello")
		f.restart()
		assertEqual(t, "KV caches after eviction and shutdown", len(f.engine.CachedPrompts()), 3)
		requireNoError(t, f.DeleteSession("a"))
		assertEqual(t, "KV caches after one deletion", len(f.engine.CachedPrompts()), 2)
		_, err = f.StartTurn(t.Context(), "a", request)
		assertErrorCode(t, err, apierror.EventsGone)
		requireNoError(t, f.DeleteAllSessions())
		assertEqual(t, "KV caches after the deletion of all", len(f.engine.CachedPrompts()), 0)
		f.crash()
		f.assertIDs(f.Owner, "")
	})
}

func TestStartUpEvictsTheKVCacheOfErasedSessions(t *testing.T) {
	runPersistent(t, Config{}, func(t *testing.T, f *fixture) {
		f.send(f.Owner, "deleted", "hello")
		f.send(f.Owner, "kept", "hello")
		requireNoError(t, f.repository.DeleteSessions(storage.Key{ID: "deleted"}))
		f.engine.Prefill(t.Context(), engine.Prompt{Key: engine.Key{Session: "kept", Epoch: 1, Stored: true}}, "before a rewind")
		f.crash()
		assertEqual(t, "KV caches", len(f.engine.CachedPrompts()), 1)
		for key := range f.engine.CachedPrompts() {
			assertEqual(t, "the remaining key is the current one of its session", key.Session == "kept" && key.Epoch != 1, true)
		}
	})
}

func TestReplaceStorageHoldsRequestsAndDropsMemory(t *testing.T) {
	runPersistent(t, Config{}, func(t *testing.T, f *fixture) {
		f.send(f.Owner, "kept", "hang")
		f.send(f.Owner, "removed", "hello")
		readErr := make(chan error, 1)
		requireNoError(t, f.m.ReplaceStorage(func() error {
			go func() {
				_, err := f.GetSession("removed")
				readErr <- err
			}()
			synctest.Wait()
			return f.repository.DeleteSessions(storage.Key{ID: "removed"})
		}))
		assertErrorCode(t, <-readErr, apierror.SessionNotFound)
		assertEqual(t, "history", f.formatHistory("kept"), "hang [failed]")
		assertEqual(t, "KV caches", len(f.engine.CachedPrompts()), 0)
	})
}

func TestRetentionDeletesUnusedSessions(t *testing.T) {
	const retention = 30 * time.Minute
	runInBothModes(t, Config{Retention: retention}, func(t *testing.T, f *fixture) {
		for id, message := range map[string]string{"unused": "hello", "used": "hello", "waiting": "guarded", "running": "slow"} {
			f.send(f.Owner, id, message)
		}
		time.Sleep(retention - time.Minute)
		f.send(f.Owner, "used", "again")
		time.Sleep(2*time.Minute + time.Second)
		f.assertIDs(f.Owner, "used running")
		assertEqual(t, "KV caches", len(f.engine.CachedPrompts()), 2)
		time.Sleep(time.Hour + retention)
		f.assertIDs(f.Owner, "")
	})
}
