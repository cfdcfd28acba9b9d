package behaviour

import (
	"context"
	"fmt"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"hearth/api"
	"hearth/internal/agent"
	"hearth/internal/conversation"
	"hearth/internal/engine"
	"hearth/internal/engine/enginetest"
	"hearth/internal/handlers"
	"hearth/internal/sessions"
)

func TestSecondTurnPromptContainsTheFirstTurn(t *testing.T) {
	runOnBothEngines(t, serverConfig{agent: agent.Config{Instructions: "Be kind."}}, func(t *testing.T, server *testServer) {
		stream := server.startTurn("a", newTextObject(longAnswerPrompt))
		finishEvent := stream.readToEnd()
		assertTrue(t, stream.events[0].SessionCreated && finishEvent.Status == "completed" && finishEvent.Text != "", "%+v", stream.events)
		finalMessage := stream.events[len(stream.events)-2]
		assertEqual(t, "deltas, whole text", []string{stream.text, finalMessage.Text}, []string{finishEvent.Text, finishEvent.Text})
		assertEqual(t, "reason, tokens", []any{finishEvent.FinishReason, finishEvent.Usage.OutputTokens}, []any{"length", 16})

		secondTurn := server.completeTurn("a", "And then?")
		assertTrue(t, !secondTurn.SessionCreated, "sessionCreated is true on the second turn")
		assertEqual(t, "prompt", listEntryTexts(server.engine.lastRequest().Prompt), []string{longAnswerPrompt, finishEvent.Text, "And then?"})
		assertEqual(t, "instructions", server.engine.lastRequest().Instructions, "Be kind.")
		assertEqual(t, "history", server.formatHistory("a"), []string{"USER " + longAnswerPrompt, "MODEL/completed " + finishEvent.Text, "USER And then?", "MODEL/completed " + secondTurn.Text})
	})
}

func TestSessionIDs(t *testing.T) {
	runScripted(t, runDefaultModel, serverConfig{}, func(t *testing.T, server *testServer) {
		server.completeTurn("kept", "hi")
		for _, id := range []string{".", "..", "%2e%2e", "a%2Fb", "a%0A", "%20", "a%2541", strings.Repeat("a", 129)} {
			server.assertAPIError(400, "invalid_session_id", "PUT /sessions/"+id, nil)
			server.assertAPIError(400, "invalid_session_id", "DELETE /sessions/"+id, nil)
			server.assertAPIError(400, "invalid_session_id", "POST /sessions/"+id+"/turns", newTextObject("hi"))
		}
		server.assertAPIError(400, "invalid_session_id", "DELETE /sessions/", nil)
		server.assertAPIError(400, "invalid_session_id", "POST /sessions/kept/fork", object{"newId": ".."})
		maxLengthID := strings.Repeat("a", 128)
		server.doRequest(201, "PUT /sessions/"+maxLengthID, nil)
		server.doRequest(200, "PUT /sessions/"+maxLengthID, nil)
		assertEqual(t, "sessions", server.listSessionIDs(), []string{maxLengthID, "kept"})
	})
}

func TestSessionListPagination(t *testing.T) {
	runScripted(t, runDefaultModel, serverConfig{}, func(t *testing.T, server *testServer) {
		for _, id := range []string{"a", "b", "c", "a"} {
			server.completeTurn(id, "About  "+id)
		}
		firstPage := decodeJSON[api.SessionList](server, server.doRequest(200, "GET /sessions?pageSize=2", nil))
		secondPage := decodeJSON[api.SessionList](server, server.doRequest(200, "GET /sessions?pageSize=2&pageToken="+*firstPage.NextPageToken, nil))
		var actual []string
		for _, summary := range append(firstPage.Sessions, secondPage.Sessions...) {
			actual = append(actual, fmt.Sprint(summary.Title, "/", summary.TurnCount))
		}
		assertEqual(t, "pages", actual, []string{"About a/2", "About c/1", "About b/1"})
		assertTrue(t, secondPage.NextPageToken == nil, "the last page has a token")
	})
}

func TestDeleteDuringGenerationDoesNotAffectTheNextSession(t *testing.T) {
	for route, status := range map[string]int{"DELETE /sessions/a": 204, "DELETE /sessions": 204, "POST /sessions/a/close": 202} {
		t.Run(route, func(t *testing.T) {
			runOnBothEngines(t, serverConfig{}, func(t *testing.T, server *testServer) {
				runningTurn, queuedStream := server.startPausedTurn("a"), server.startTurn("a", newTextObject("queued"))
				server.doRequest(status, route, nil)
				if status == 204 {
					serverStatus := server.fetchStatus()
					assertEqual(t, "sessions, bytes, turns, cached sessions", []int{serverStatus.Sessions.Count, int(serverStatus.Sessions.Bytes), serverStatus.Sessions.Turns, serverStatus.Cache.WarmSessions}, []int{0, 0, 0, 0})
				}
				newTurn := server.completeTurn("a", "new")
				assertTrue(t, newTurn.SessionCreated, "the deleted session still exists")
				assertEqual(t, "old turns", []string{runningTurn.readToEnd().Status, queuedStream.readToEnd().Status}, []string{"cancelled", "cancelled"})
				server.doRequest(204, "DELETE /sessions/other", nil)
				assertEqual(t, "history", server.formatHistory("a"), []string{"USER new", "MODEL/completed " + newTurn.Text})
				assertEqual(t, "cached sessions", server.fetchStatus().Cache.WarmSessions, 1)
			})
		})
	}
}

func TestSingleTurnRetainsNoState(t *testing.T) {
	runOnBothEngines(t, serverConfig{}, func(t *testing.T, server *testServer) {
		turn := server.postAndWait("/single-turn", object{"text": longAnswerPrompt, "instructions": "Rhyme."})
		assertTrue(t, turn.Status == "completed" && turn.Text != "", "%+v", turn)
		assertEqual(t, "instructions", server.engine.lastRequest().Instructions, "Rhyme.")
		assertEqual(t, "sessions, cached sessions", []int{len(server.listSessionIDs()), server.fetchStatus().Cache.WarmSessions}, []int{0, 0})

		stream := server.openStream("POST /single-turn", newTextObject("hold on. "+longAnswerPrompt))
		stream.readUntil("text_message")
		server.assertAPIError(404, "session_not_found", "GET "+stream.turnPath()+"/events", nil)
		server.doRequest(204, "DELETE /sessions", nil)
		assertEqual(t, "status after DELETE /sessions", stream.readToEnd().Status, "cancelled")
	})
}

func measureHeapBytes() uint64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return stats.HeapAlloc
}

func TestDisconnectedSingleTurnsStopGeneration(t *testing.T) {
	runScripted(t, runDefaultModel, serverConfig{sessions: sessions.Config{MaxSessions: 1}}, func(t *testing.T, server *testServer) {
		server.completeTurn("kept", "hi")
		serverWithoutCleanup := *server
		serverWithoutCleanup.t = noCleanup{t}
		runThousandTurns := func() {
			for range 500 {
				stream := serverWithoutCleanup.openStream("POST /single-turn", newTextObject("hold"))
				stream.readUntil("text_message")
				stream.closeConnection()
				server.postAndWait("/single-turn", newTextObject("hi"))
			}
			time.Sleep(2 * time.Minute) // until the pipes' deadlines have expired and released them
			server.engine.requests = nil
		}
		goroutineCount := runtime.NumGoroutine()
		runThousandTurns() // warm-up: the Go runtime retains the memory that it allocates here
		// It never frees a goroutine's record either, and the peak goroutine count is nondeterministic.
		for range 4000 {
			go time.Sleep(time.Second)
		}
		time.Sleep(2 * time.Second)
		heapBefore := measureHeapBytes()
		runThousandTurns()
		assertEqual(t, "model calls, cache keys", []int{server.scriptedEngine().ActiveKeyCount(), len(server.scriptedEngine().CachedPrompts())}, []int{0, 1})
		assertEqual(t, "sessions", server.listSessionIDs(), []string{"kept"})
		heapAfter := measureHeapBytes() // first, as the count of goroutines is inexact while some are exiting
		assertTrue(t, runtime.NumGoroutine() <= goroutineCount+4, "goroutines rose from %d to %d", goroutineCount, runtime.NumGoroutine())
		assertTrue(t, heapAfter < heapBefore+100<<10, "the heap rose from %d to %d", heapBefore, heapAfter)
	})
}

// noCleanup keeps closed streams from being held until the test ends.
type noCleanup struct{ testingT }

func (noCleanup) Cleanup(func()) {}

func TestGenerateUsesOnlyItsBodyAndStoresNoSession(t *testing.T) {
	runOnBothEngines(t, serverConfig{agent: agent.Config{Instructions: "From the agent file."}}, func(t *testing.T, server *testServer) {
		body := object{
			"contents":  []object{newTextEntry("USER", "one"), newTextEntry("MODEL", "two"), newTextEntry("USER", "three")},
			"sessionId": "g", "options": object{"maxOutputTokens": 4, "seed": 1, "topK": 5, "topP": 0.5, "stop": []string{"zzz"}},
		}
		tokenCount := decodeJSON[api.TokenCount](server, server.doRequest(200, "POST /count-tokens", body))
		turn := server.postAndWait("/generate", body)
		assertEqual(t, "count", []any{tokenCount.TotalTokens, tokenCount.Exact}, []any{turn.Usage.PromptTokens, true})
		request := server.engine.lastRequest()
		assertEqual(t, "prompt", append(listEntryTexts(request.Prompt), request.Instructions), []string{"one", "two", "three", ""})
		assertEqual(t, "options", []any{*request.Seed, *request.TopK, *request.TopP, request.Stop}, []any{1, 5, 0.5, []string{"zzz"}})
		assertEqual(t, "sessions, cached sessions", []int{len(server.listSessionIDs()), server.fetchStatus().Cache.WarmSessions}, []int{0, 1})
		server.doRequest(204, "DELETE /sessions/g", nil)
		assertEqual(t, "cached sessions after DELETE", server.fetchStatus().Cache.WarmSessions, 0)

		server.assertAPIError(400, "invalid_history", "POST /generate", object{"contents": []object{newTextEntry("MODEL", "two")}})
	})
}

func TestEvictionSkipsBusySessions(t *testing.T) {
	runOnBothEngines(t, serverConfig{sessions: sessions.Config{MaxSessions: 2}}, func(t *testing.T, server *testServer) {
		streamA := server.startPausedTurn("a")
		for _, id := range []string{"b", "c", "d"} {
			server.completeTurn(id, "hi")
		}
		if usesDataDirectory {
			assertEqual(t, "sessions", server.listSessionIDs(), []string{"d", "c", "b", "a"})
		} else {
			assertEqual(t, "sessions", server.listSessionIDs(), []string{"d", "a"})
			server.assertAPIError(404, "session_not_found", "POST /sessions/b/turns", object{"text": "hi", "mustExist": true})
		}
		assertEqual(t, "sessionCreated", server.completeTurn("b", "hi").SessionCreated, !usesDataDirectory)

		streamB := server.startPausedTurn("b")
		server.assertAPIError(503, "overloaded", "POST /sessions/e/turns", newTextObject("hi"))
		close(server.engine.release)
		assertEqual(t, "outcomes", []string{streamA.readToEnd().Status, streamB.readToEnd().Status}, []string{"completed", "completed"})
	})
}

func TestDeltasConcatenateToTheFinalText(t *testing.T) {
	chunks := []string{" a", "\n\n", "\r", "🧭界é", ": not a comment", "\u2028 "}
	runScripted(t, enginetest.NewTextModel(chunks...), serverConfig{}, func(t *testing.T, server *testServer) {
		expected := strings.Join(chunks, "")
		stream := server.startTurn("a", newTextObject(expected))
		assertEqual(t, "final text", stream.readToEnd().Text, expected)
		assertEqual(t, "deltas", stream.text, expected)
		assertEqual(t, "history", server.formatHistory("a"), []string{"USER " + expected, "MODEL/completed " + expected})
	})
}

func TestAccessPolicyRejectsBeforeAnySideEffect(t *testing.T) {
	runScripted(t, runDefaultModel, serverConfig{access: handlers.AccessPolicy{Hosts: []string{"hearth.lan"}}}, func(t *testing.T, server *testServer) {
		turn := server.completeTurn("a", "hi")
		for _, route := range []string{"DELETE /sessions", "PUT /sessions/b", "GET /status", "GET /metrics", "DELETE /sessions?access_token=" + testToken} {
			server.assertAPIError(401, "unauthorized", route, nil, "Authorization", "")
			server.assertAPIError(401, "unauthorized", route, nil, "Authorization", "Bearer wrong")
			hostProblem := server.assertAPIError(403, "forbidden_host", route, nil, "Host", "other.example")
			origin := server.assertAPIError(403, "forbidden_origin", route, nil, "Origin", "http://localhost:9")
			assertTrue(t, strings.Contains(hostProblem.Detail, "--allow-host") && strings.Contains(origin.Detail, "--allow-origin"), "the details do not name --allow-host and --allow-origin")
		}
		server.assertAPIError(405, "method_not_allowed", "OPTIONS /sessions/a", nil)
		server.assertAPIError(405, "method_not_allowed", "OPTIONS /sessions/b", nil)
		assertEqual(t, "sessions", server.listSessionIDs(), []string{"a"})

		server.doRequest(200, "GET /healthz", nil, "Authorization", "")
		server.doRequest(200, "GET /openapi.yaml", nil, "Authorization", "")
		server.doRequest(200, "GET /status", nil, "Authorization", "bearer "+testToken, "Host", "Hearth.LAN:8080", "Origin", "http://hearth.lan:8080")
		server.openStream("GET "+formatTurnPath("a", turn.TurnId)+"/events?access_token="+testToken, nil, "Authorization", "").readToEnd()
	})
}

func TestWebviewOrigins(t *testing.T) {
	origins := []string{"tauri://localhost", "capacitor://localhost", "https://appassets.androidplatform.net", "null"}
	for _, allowedOrigin := range origins {
		runScripted(t, runDefaultModel, serverConfig{access: handlers.AccessPolicy{Origins: []string{allowedOrigin}}}, func(t *testing.T, server *testServer) {
			for _, origin := range origins {
				preflight := server.sendRequest("OPTIONS /sessions/a", nil, "Authorization", "", "Origin", origin,
					"Access-Control-Request-Method", "PUT", "Access-Control-Request-Headers", "authorization")
				if origin != allowedOrigin {
					server.readBody(preflight, 403)
					assertEqual(t, "a foreign origin's header", preflight.Header.Get("Access-Control-Allow-Origin"), "")
					continue
				}
				server.readBody(preflight, 204)
				assertEqual(t, "allowed headers", strings.ToLower(preflight.Header.Get("Access-Control-Allow-Headers")), "authorization")
				errorResponse := server.sendRequest("GET /status", nil, "Authorization", "", "Origin", origin)
				server.readBody(errorResponse, 401)
				assertEqual(t, "headers", []string{preflight.Header.Get("Access-Control-Allow-Origin"), errorResponse.Header.Get("Access-Control-Allow-Origin")}, []string{origin, origin})
			}
			assertEqual(t, "sessions", server.listSessionIDs(), []string{})
		})
	}
}

func TestInvalidBodyErrorNamesTheCause(t *testing.T) {
	runScripted(t, runDefaultModel, serverConfig{}, func(t *testing.T, server *testServer) {
		for _, testCase := range []struct{ body, code, cause string }{
			{``, "invalid_request", "required"},
			{`{"text":"hi"`, "invalid_json", "EOF"},
			{`{"text":"hi"} x`, "invalid_json", "more text"},
			{"{\"text\":\"\xff\"}", "invalid_json", "UTF-8"},
			{`{"text":"\ud800"}`, "invalid_json", "surrogate"},
			{`{"text":"a","text":"b"}`, "invalid_json", "duplicate"},
			{strings.Repeat("[", 65) + strings.Repeat("]", 65), "invalid_json", "64 levels"},
			{`{"txt":"hi"}`, "invalid_request", "txt"},
			{`{}`, "invalid_request", `"text" or "parts"`},
			{`{"text":"  "}`, "invalid_request", "empty"},
			{`{"text":"hi","options":{"temperature":9}}`, "invalid_request", "options.temperature"},
		} {
			problem := server.assertAPIError(400, testCase.code, "POST /sessions/a/turns", testCase.body)
			assertTrue(t, strings.Contains(problem.Detail, testCase.cause), "%q: %q does not name %q", testCase.body, problem.Detail, testCase.cause)
		}
		assertEqual(t, "sessions", server.listSessionIDs(), []string{})
		server.postAndWait("/sessions/a/turns", "\uFEFF{\r\n\"parts\": [{\"text\":\"a\"},{\"text\":\"b\"}]}\r\n", "Content-Type", "application/x-www-form-urlencoded")
		assertEqual(t, "the message", listEntryTexts(server.engine.lastRequest().Prompt), []string{"a\nb"})
	})
}

// delayedLoadEngine is an engine whose model loads when loaded is closed.
type delayedLoadEngine struct {
	*enginetest.Engine
	loaded chan struct{}
}

func (e delayedLoadEngine) Status() engine.Status {
	status := e.Engine.Status()
	select {
	case <-e.loaded:
	default:
		status.State = engine.StateDownloading
	}
	return status
}

func (e delayedLoadEngine) WaitUntilReady(ctx context.Context, _ bool, report func(engine.Progress)) error {
	if report != nil && e.Status().State != engine.StateReady {
		report(engine.Progress{Stage: conversation.StageLoading, Done: 1, Total: 2})
	}
	select {
	case <-e.loaded:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func TestTurnWaitsForTheModel(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		backend := delayedLoadEngine{enginetest.New(512, runDefaultModel), make(chan struct{})}
		server := startServer(t, backend, serverConfig{})
		shortTurn, oversizedTurn := server.startTurn("a", newTextObject("hi")), server.startTurn("b", newTextObject(strings.Repeat("word ", 1000)))
		assertEqual(t, "stage", shortTurn.readEvent().Stage, "loading")
		server.assertAPIError(503, "model_not_ready", "POST /count-tokens", object{"contents": []object{newTextEntry("USER", "hi")}})
		close(backend.loaded)
		assertEqual(t, "outcomes", []string{shortTurn.readToEnd().Status, oversizedTurn.readToEnd().Error.Code}, []string{"completed", "context_overflow"})
		assertEqual(t, "history", server.formatHistory("b"), []string{})
	})
}
