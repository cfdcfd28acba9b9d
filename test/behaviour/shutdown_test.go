package behaviour

import (
	"context"
	"encoding/json"
	"testing"
	"testing/synctest"
	"time"

	"hearth/internal/agent"
	"hearth/internal/engine"
	"hearth/internal/sessions"
	"hearth/internal/tools"
)

func callRefund(context.Context, engine.Request, func(engine.Output) bool) (engine.Done, error) {
	return newCallOutput("refund", `{}`), nil
}

// newRefundConfig declares a server tool that takes 1 s and is cancelled like an MCP call.
func newRefundConfig(t *testing.T) serverConfig {
	refund := newServerTool(t, "refund", false, func(ctx context.Context, _ json.RawMessage) tools.Result {
		ctx, cancel := tools.WithGracePeriod(ctx, 2*time.Second)
		defer cancel()
		select {
		case <-time.After(time.Second):
			return tools.Result{Body: []byte(`"refunded"`)}
		case <-ctx.Done():
			return tools.NewOutcomeUnknownResult("The call was cancelled.")
		}
	})
	return serverConfig{agent: agent.Config{Tools: []*tools.Tool{refund}}}
}

func TestShutdownDeliversTheResultOfARunningCall(t *testing.T) {
	runScripted(t, callRefund, newRefundConfig(t), func(t *testing.T, server *testServer) {
		sessionStream, singleTurnStream := server.startTurn("a", newTextObject("refund")), server.openStream("POST /single-turn", newTextObject("refund"))
		synctest.Wait()
		go server.manager.Close()
		synctest.Wait()
		rejoinedStream := server.openStream("GET "+sessionStream.turnPath()+"/events", nil)
		for _, reader := range []*eventStream{sessionStream, singleTurnStream, rejoinedStream} {
			assertEqual(t, "result", string(reader.readUntil("function_response").Response), `"refunded"`)
			assertEqual(t, "status", reader.readToEnd().Status, "cancelled")
		}
		synctest.Wait()
		server.assertAPIError(503, "shutting_down", "GET /sessions/a", nil)
	})
}

func TestDeleteDoesNotWaitForARunningCall(t *testing.T) {
	runScripted(t, callRefund, newRefundConfig(t), func(t *testing.T, server *testServer) {
		reader := server.startTurn("a", newTextObject("refund"))
		synctest.Wait()
		startTime := time.Now()
		server.doRequest(204, "DELETE /sessions/a", nil)
		assertEqual(t, "wait time", time.Since(startTime), 0)
		assertEqual(t, "error", decodeJSON[object](server, reader.readUntil("function_response").Response)["error"], "outcome_unknown")
	})
}

func TestOnTurnIsCalledWithoutTheManagerLock(t *testing.T) {
	var manager *sessions.Manager
	reports := make(chan sessions.Stats, 3)
	config := sessions.Config{OnTurn: func(sessions.TurnReport) { reports <- manager.Stats() }}
	runScripted(t, runDefaultModel, serverConfig{sessions: config}, func(t *testing.T, server *testServer) {
		manager = server.manager
		server.startPausedTurn("a")
		server.startTurn("a", newTextObject("queued"))
		server.postAndWait("/sessions/a/turns", object{"text": "hi", "ifBusy": "interrupt"})
		assertEqual(t, "reports", len(reports), 3)
	})
}
