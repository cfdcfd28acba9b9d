package behaviour

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"hearth/api"
	"hearth/internal/engine"
	"hearth/internal/engine/enginetest"
	"hearth/internal/sessions"
)

// runCommandModel answers "re: MESSAGE". The message's first words select a variation:
// "delay" waits 1 s before any output, "fail" fails before it, and "abort" fails after it.
func runCommandModel(ctx context.Context, request engine.Request, emit func(engine.Output) bool) (engine.Done, error) {
	message := request.Contents[len(request.Contents)-1].Text()
	command, delayed := strings.CutPrefix(message, "delay ")
	if delayed {
		select {
		case <-time.After(time.Second):
		case <-ctx.Done():
			return engine.Done{}, ctx.Err()
		}
	}
	if strings.HasPrefix(command, "fail") {
		return engine.Done{}, errors.New("engine error")
	}
	emit(engine.Text("re: " + message))
	if strings.HasPrefix(command, "abort") {
		return engine.Done{}, errors.New("engine error")
	}
	return engine.Done{}, nil
}

// formatCompletedTurns returns the result of formatHistory for completed turns of runCommandModel.
func formatCompletedTurns(messages ...string) (lines []string) {
	for _, message := range messages {
		lines = append(lines, "USER "+message, "MODEL/completed re: "+message)
	}
	return lines
}

func newReplaceRequest(turnID, message string) object {
	return object{"text": message, "replaceTurnId": turnID}
}

func TestReplaceRemovesTheTurnAndLaterTurns(t *testing.T) {
	runOnBothEngines(t, serverConfig{}, func(t *testing.T, server *testServer) {
		const turnsPath = "/sessions/a/turns"
		firstTurn := server.completeTurn("a", "one")
		secondTurn := server.postAndWait(turnsPath, newTextObject("two"), "Idempotency-Key", "two")
		thirdTurn := server.completeTurn("a", "three")
		request := newReplaceRequest(secondTurn.TurnId, "edited")
		editedTurn := server.postAndWait(turnsPath, request, "Idempotency-Key", "edited")
		assertEqual(t, "prompt", listEntryTexts(server.engine.lastRequest().Prompt), []string{"one", firstTurn.Text, "edited"})
		assertEqual(t, "history", server.formatHistory("a"), []string{"USER one", "MODEL/completed " + firstTurn.Text, "USER edited", "MODEL/completed " + editedTurn.Text})
		assertEqual(t, "replaceTurnId", editedTurn.ReplaceTurnId, &secondTurn.TurnId)
		assertEqual(t, "the retry's turn", server.postAndWait(turnsPath, request, "Idempotency-Key", "edited").TurnId, editedTurn.TurnId)
		server.assertAPIError(410, "events_gone", "POST "+turnsPath, newTextObject("two"), "Idempotency-Key", "two")
		server.assertAPIError(410, "events_gone", "GET "+formatTurnPath("a", thirdTurn.TurnId)+"/events?after="+thirdTurn.TurnId+":1", nil)
		server.doRequest(200, "GET "+formatTurnPath("a", firstTurn.TurnId), nil)
		assertEqual(t, "sessions with a KV cache", server.fetchStatus().Cache.WarmSessions, 1)
		assertTrue(t, editedTurn.Usage.CachedTokens > 0 || server.engine.runtimePid == nil, "the retained prefix was not cached: %+v", editedTurn.Usage)
	})
}

func TestReplaceWithoutOutputChangesNothing(t *testing.T) {
	runScripted(t, runCommandModel, serverConfig{}, func(t *testing.T, server *testServer) {
		const route = "POST /sessions/a/turns"
		firstTurn := server.completeTurn("a", "one")
		server.completeTurn("a", "two")
		sessionBefore := string(server.doRequest(200, "GET /sessions/a", nil))

		server.assertAPIError(404, "turn_not_found", route, newReplaceRequest("unknown", "edited"))
		server.assertAPIError(404, "session_not_found", "POST /sessions/b/turns", newReplaceRequest(firstTurn.TurnId, "edited"))
		server.assertAPIError(413, "context_overflow", route, newReplaceRequest(firstTurn.TurnId, strings.Repeat("word ", 5000)))
		assertEqual(t, "status", server.startTurn("a", newReplaceRequest(firstTurn.TurnId, "fail")).readToEnd().Status, "failed")
		cancelledStream := server.startTurn("a", newReplaceRequest(firstTurn.TurnId, "delay edited"))
		synctest.Wait()
		assertEqual(t, "history before output", server.formatHistory("a"), append(formatCompletedTurns("one", "two"), "USER delay edited"))
		server.doRequest(200, "POST "+cancelledStream.turnPath()+"/cancel", nil)

		assertEqual(t, "session", string(server.doRequest(200, "GET /sessions/a", nil)), sessionBefore)
		assertEqual(t, "sessions", server.listSessionIDs(), []string{"a"})
		server.doRequest(200, "GET "+formatTurnPath("a", firstTurn.TurnId), nil)
		synctest.Wait()
		assertEqual(t, "cache keys", len(server.scriptedEngine().CachedPrompts()), 1)
		server.completeTurn("a", "three")
		assertEqual(t, "prompt", listEntryTexts(server.engine.lastRequest().Prompt), []string{"one", "re: one", "two", "re: two", "three"})
	})
}

func TestReplaceCommitsAtTheFirstOutput(t *testing.T) {
	runScripted(t, runDefaultModel, serverConfig{}, func(t *testing.T, server *testServer) {
		secret := server.completeTurn("a", "secret")
		runningStream := server.startTurn("a", newReplaceRequest(secret.TurnId, "hold on"))
		runningStream.readUntil("text_message")
		assertEqual(t, "history", server.formatHistory("a"), []string{"USER hold on"})
		synctest.Wait()
		for key, prompt := range server.scriptedEngine().CachedPrompts() {
			assertTrue(t, !slices.Contains(listEntryTexts(prompt), "secret"), "the KV cache of %v has the replaced turn", key)
		}
		server.doRequest(200, "POST "+runningStream.turnPath()+"/cancel", nil)
		runningStream.readToEnd()
		assertEqual(t, "history", server.formatHistory("a"), []string{"USER hold on", "MODEL/cancelled " + runningStream.text})
	})
}

func TestReplaceAndTheTurnQueue(t *testing.T) {
	runScripted(t, runCommandModel, serverConfig{}, func(t *testing.T, server *testServer) {
		server.completeTurn("a", "one")
		secondTurn := server.completeTurn("a", "two")
		failingStream := server.startTurn("a", newReplaceRequest(secondTurn.TurnId, "delay fail"))
		server.assertAPIError(409, "session_busy", "POST /sessions/a/turns", newReplaceRequest(secondTurn.TurnId, "second"))
		server.completeTurn("a", "queued")
		assertEqual(t, "status", failingStream.readToEnd().Status, "failed")
		assertEqual(t, "after a failed replacement", server.formatHistory("a"), formatCompletedTurns("one", "two", "queued"))

		server.startTurn("a", newReplaceRequest(secondTurn.TurnId, "delay edited"))
		server.completeTurn("a", "queued")
		assertEqual(t, "after a replacement", server.formatHistory("a"), formatCompletedTurns("one", "delay edited", "queued"))
	})
}

func TestReplaceInterruptsTheRunningTurn(t *testing.T) {
	runScripted(t, runCommandModel, serverConfig{}, func(t *testing.T, server *testServer) {
		interruptTurn := func(stream *eventStream, message string) api.Turn {
			return server.postAndWait("/sessions/a/turns", object{"text": message, "replaceTurnId": stream.events[0].TurnID, "ifBusy": "interrupt"})
		}
		server.completeTurn("a", "one")
		runningStream := server.startTurn("a", newTextObject("delay two"))
		server.startTurn("a", newTextObject("queued"))
		editedTurn := interruptTurn(runningStream, "edited")
		assertEqual(t, "history", server.formatHistory("a"), formatCompletedTurns("one", "edited"))

		// A replacement without output has the position of the turn that it was to replace.
		interruptTurn(server.startTurn("a", newReplaceRequest(editedTurn.TurnId, "delay again")), "final")
		assertEqual(t, "history", server.formatHistory("a"), formatCompletedTurns("one", "final"))
	})
}

func TestReplaceWorksWhenHistoryIsFull(t *testing.T) {
	runScripted(t, runCommandModel, serverConfig{}, func(t *testing.T, server *testServer) {
		const turnFormat = `{"role":"USER","turnId":%q,"parts":[{"text":"hi"}]},{"role":"MODEL","parts":[{"text":%q}]}`
		history := fmt.Sprintf(turnFormat, "big", strings.Repeat("x", sessions.MaxHistoryBytes-2000))
		server.doRequest(201, "PUT /sessions/a", `{"history":[`+history+`]}`)
		server.assertAPIError(413, "history_full", "POST /sessions/a/turns", newTextObject("more"))
		server.postAndWait("/sessions/a/turns", newReplaceRequest("big", "small"))
		assertEqual(t, "history", server.formatHistory("a"), formatCompletedTurns("small"))
	})
}

func TestRetryRunsATurnThatFailedBeforeOutput(t *testing.T) {
	callCount := 0
	failOnce := func(ctx context.Context, request engine.Request, emit func(engine.Output) bool) (engine.Done, error) {
		callCount++
		if callCount == 1 {
			return engine.Done{}, errors.New("engine error")
		}
		return runCommandModel(ctx, request, emit)
	}
	runScripted(t, failOnce, serverConfig{}, func(t *testing.T, server *testServer) {
		postMessage := func(message string) api.Turn {
			return server.postAndWait("/sessions/a/turns", newTextObject(message), "Idempotency-Key", message)
		}
		assertEqual(t, "first status", postMessage("hi").Status, "failed")
		retriedTurn := postMessage("hi")
		assertEqual(t, "second status", retriedTurn.Status, "completed")
		assertTrue(t, retriedTurn.SessionCreated, "a client that missed the first response cannot tell that the session is new")
		assertEqual(t, "a failure after output is replayed", postMessage("abort").TurnId, postMessage("abort").TurnId)
		assertEqual(t, "history", server.formatHistory("a"), append(formatCompletedTurns("hi"), "USER abort", "MODEL/failed re: abort"))
	})
}

func TestRewindRestoresDroppedTurnsThatFit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := startServer(t, enginetest.New(1024, runCommandModel), serverConfig{})
		var turnIDs []string
		for i := range 40 {
			turnIDs = append(turnIDs, server.completeTurn("a", fmt.Sprint(i, strings.Repeat(" word", 20))).TurnId)
		}
		server.doRequest(201, "POST /sessions/a/fork", object{"newId": "b"})
		target := turnIDs[server.fetchSession("a").DroppedTurns+1]
		server.doRequest(200, "POST /sessions/a/rewind", object{"turnId": target})
		server.completeTurn("a", "next")
		afterRewind := len(server.engine.lastRequest().Contents)
		server.postAndWait("/sessions/b/turns", newReplaceRequest(target, "next"))
		afterReplace := len(server.engine.lastRequest().Contents)
		assertTrue(t, afterRewind > 9 && afterReplace > 9, "the prompt has %d entries after rewind and %d after replace", afterRewind, afterReplace)
	})
}

func TestCompactionIsAnnouncedAgainAfterAFailedReplacement(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := startServer(t, enginetest.New(1024, runCommandModel), serverConfig{})
		var turnIDs []string
		for i := range 40 {
			turnIDs = append(turnIDs, server.completeTurn("a", fmt.Sprint(i, strings.Repeat(" word", 20))).TurnId)
		}
		server.completeTurn("a", "short")
		// The replacement announces that no turn is dropped, which no longer holds once it has failed.
		for _, request := range []object{newReplaceRequest(turnIDs[1], "fail"), newTextObject("next")} {
			stream := server.startTurn("a", request)
			stream.readToEnd()
			assertEqual(t, fmt.Sprint("compacted events of ", request), len(stream.filterEvents("compacted")), 1)
		}
	})
}
