package behaviour

import (
	"testing"
	"testing/synctest"
	"time"

	"hearth/api"
	"hearth/internal/agent"
	"hearth/internal/engine/enginetest"
	"hearth/internal/sessions"
	"hearth/internal/storage/storagetest"
	"hearth/internal/tools"
)

// runWithRestarts is runScripted with a data directory. restart replaces the server with a new one, after downtime.
func runWithRestarts(t *testing.T, model enginetest.Model, config serverConfig, test func(t *testing.T, server *testServer, restart func(downtime time.Duration))) {
	synctest.Test(t, func(t *testing.T) {
		t.Cleanup(func() { time.Sleep(time.Second) })
		config.sessions.Repository = storagetest.OpenRepository(t)
		server := startServer(t, enginetest.New(4096, model), config)
		test(t, server, func(downtime time.Duration) {
			server.manager.Close()
			time.Sleep(downtime)
			next := startServer(t, enginetest.New(4096, model), config)
			server.engine, server.manager, server.client = next.engine, next.manager, next.client
		})
	})
}

func TestSessionAndIdempotencyKeySurviveARestart(t *testing.T) {
	runWithRestarts(t, runDefaultModel, serverConfig{}, func(t *testing.T, server *testServer, restart func(time.Duration)) {
		server.doRequest(201, "PUT /sessions/a", object{"title": "Trip", "metadata": object{"pinned": true}, "instructions": "Be brief.", "tools": []any{orderTool}})
		first := server.postAndWait("/sessions/a/turns", newTextObject("hi"), "Idempotency-Key", "k")
		export := string(server.doRequest(200, "GET /sessions/a/export", nil))
		server.completeTurn("closed", "hi")
		server.doRequest(202, "POST /sessions/closed/close", nil)
		restart(time.Hour)

		assertEqual(t, "sessions", server.listSessionIDs(), []string{"a"})
		assertEqual(t, "export", string(server.doRequest(200, "GET /sessions/a/export", nil)), export)
		retried := server.startTurn("a", newTextObject("hi"), "Idempotency-Key", "k")
		finished := retried.readToEnd()
		assertEqual(t, "the retried turn", []string{retried.events[0].TurnID, finished.Status, retried.text}, []string{first.TurnId, "completed", first.Text})
		server.doRequest(204, "GET "+retried.turnPath()+"/events", nil, "Last-Event-ID", retried.lastEventID())
		server.assertAPIError(410, "events_gone", "GET "+retried.turnPath()+"/events", nil, "Last-Event-ID", first.TurnId+":2")
		assertEqual(t, "model calls", len(server.engine.listRequests()), 0)
		server.completeTurn("a", "again")
		assertEqual(t, "prompt", listEntryTexts(server.engine.lastRequest().Prompt), []string{"hi", first.Text, "again"})
	})
}

func TestApprovalArrivesDaysAfterARestart(t *testing.T) {
	refund := newServerTool(t, "refund", true, newConstantHandler(`"refunded"`))
	config := serverConfig{agent: agent.Config{Tools: []*tools.Tool{refund}, ClientTimeout: 72 * time.Hour}}
	runWithRestarts(t, newCallingModel(newCallOutput("refund", `{}`)), config, func(t *testing.T, server *testServer, restart func(time.Duration)) {
		stream := server.startTurn("a", newTextObject("go"))
		call := stream.readUntil("function_call")
		restart(48 * time.Hour)
		_, err := stream.reader.Next()
		assertTrue(t, err != nil, "the stream of a suspended turn has another event")

		active := *server.fetchSession("a").ActiveTurn
		assertEqual(t, "the active turn", []string{string(active.Status), active.PendingCalls[0].CallId, active.Cursor}, []string{"waiting", call.CallID, call.ID})
		rejoined := server.openStream("GET "+stream.turnPath()+"/events", nil, "Last-Event-ID", call.ID)
		server.submitToolResults(active, object{"callId": call.CallID, "approved": true})
		assertEqual(t, "the next event's response", string(rejoined.readEvent().Response), `"refunded"`)
		assertEqual(t, "status", rejoined.readToEnd().Status, "completed")
		assertEqual(t, "history", server.formatHistory("a"), []string{"USER go", "MODEL refund({})", `USER refund="refunded"`, "MODEL/completed done"})
	})
}

func TestEvictionKeepsTheSummaryOfAStoredSession(t *testing.T) {
	config := serverConfig{agent: agent.Config{Summarize: true}, sessions: sessions.Config{MaxSessions: 1}}
	runWithRestarts(t, runDefaultModel, config, func(t *testing.T, server *testServer, _ func(time.Duration)) {
		for server.completeTurn("a", "hi"); server.fetchSession("a").DroppedTurns == 0; synctest.Wait() {
			server.completeTurn("a", longAnswerPrompt)
		}
		synctest.Wait()
		preview := string(server.doRequest(200, "POST /sessions/a/prompt", newTextObject("next")))
		server.completeTurn("b", "hi")
		assertEqual(t, "evictions", server.fetchStatus().Sessions.Evictions, 1)
		assertEqual(t, "the next prompt", string(server.doRequest(200, "POST /sessions/a/prompt", newTextObject("next"))), preview)
	})
}

func TestLateToolResultIsReportedAsIgnored(t *testing.T) {
	runScripted(t, newCallingModel(newCallOutput("order", `{"id":7}`)), serverConfig{}, func(t *testing.T, server *testServer) {
		for id, isLate := range map[string]bool{"late": true, "repeated": false} {
			turn := server.postAndWait("/sessions/"+id+"/turns", withOrderTool("go"))
			result := object{"callId": turn.PendingCalls[0].CallId, "response": "sent"}
			if isLate {
				time.Sleep(6 * time.Minute)
			} else {
				server.submitToolResults(turn, result)
			}
			answered := decodeJSON[api.Turn](server, server.doRequest(200, "POST "+formatTurnPath(id, turn.TurnId)+"/tool-results", object{"results": []any{result}}))
			assertEqual(t, id+": has the warning", answered.Warnings != nil && (*answered.Warnings)[0].Code == "answer_ignored", isLate)
		}
	})
}
