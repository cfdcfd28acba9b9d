package behaviour

import (
	"context"
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"hearth/api"
	"hearth/internal/agent"
	"hearth/internal/conversation"
	"hearth/internal/engine"
	"hearth/internal/engine/enginetest"
	"hearth/internal/tools"
)

var orderTool = json.RawMessage(`{"name":"order","description":"Look up an order.",
	"parameters":{"type":"object","properties":{"id":{"type":"integer","minimum":1,"maximum":99}},"required":["id"],"additionalProperties":false}}`)

func withOrderTool(message string) object { return object{"text": message, "tools": []any{orderTool}} }

func newConstantHandler(body string) func(context.Context, json.RawMessage) tools.Result {
	return func(context.Context, json.RawMessage) tools.Result { return tools.Result{Body: []byte(body)} }
}

// newCallingModel returns a model that returns done for the message "go", and otherwise emits "done".
func newCallingModel(done engine.Done) enginetest.Model {
	return func(ctx context.Context, request engine.Request, emit func(engine.Output) bool) (engine.Done, error) {
		if request.Contents[len(request.Contents)-1].Text() == "go" && len(request.Tools) > 0 {
			return done, nil
		}
		return enginetest.NewTextModel("done")(ctx, request, emit)
	}
}

func (s *testServer) lastToolResult() string {
	contents := s.engine.lastRequest().Contents
	return string(contents[len(contents)-1].Parts[0].(conversation.Response).Body)
}

func TestClientToolEndToEnd(t *testing.T) {
	runOnBothEngines(t, serverConfig{agent: agent.Config{MaxTurns: 2}}, func(t *testing.T, server *testServer) {
		body := withOrderTool("Where is order 7?")
		body["options"] = object{"toolChoice": "required", "maxOutputTokens": 48}
		stream := server.startTurn("a", body)
		callEvent := stream.readUntil("function_call")
		assertEqual(t, "call", []string{callEvent.Name, callEvent.RunBy, string(callEvent.Args)}, []string{"order", "client", `{"id":7}`})
		stream.closeConnection()

		// The paused turn holds no slot, and a reloaded client finds its call.
		firstStream, secondStream := server.startPausedTurn("one"), server.startPausedTurn("two")
		close(server.engine.release)
		firstStream.readToEnd()
		secondStream.readToEnd()
		pausedTurn := *server.fetchSession("a").ActiveTurn
		assertEqual(t, "paused", []string{string(pausedTurn.Status), pausedTurn.PendingCalls[0].CallId}, []string{"waiting", callEvent.CallID})

		const result = `{"z":1.50,"a":12345678901234567890}`
		finishedTurn := server.submitToolResults(pausedTurn, json.RawMessage(`{"callId":"`+callEvent.CallID+`","response":`+result+`}`))
		assertEqual(t, "status", finishedTurn.Status, "completed")
		assertTrue(t, !strings.Contains(finishedTurn.Text, "<tool_call>"), "markup in %q", finishedTurn.Text)
		assertEqual(t, "the result in the prompt", server.lastToolResult(), result)
		assertEqual(t, "history", server.formatHistory("a")[1:3], []string{`MODEL order({"id":7})`, "USER order=" + result})
	})
}

func TestOnlyTheFirstToolResultIsAccepted(t *testing.T) {
	runScripted(t, newCallingModel(newCallOutput("order", `{"id":1}`, "order", `{"id":2}`)), serverConfig{}, func(t *testing.T, server *testServer) {
		turn := server.postAndWait("/sessions/a/turns", withOrderTool("go"))
		firstCallID, secondCallID := turn.PendingCalls[0].CallId, turn.PendingCalls[1].CallId
		route := "POST " + formatTurnPath("a", turn.TurnId) + "/tool-results"
		server.assertAPIError(404, "call_not_found", route, object{"results": []object{{"callId": firstCallID, "response": "lost"}, {"callId": "nope", "response": 1}}})
		server.assertAPIError(400, "invalid_request", route, object{"results": []object{{"callId": firstCallID}}})

		assertEqual(t, "open calls", len(server.submitToolResults(turn, object{"callId": secondCallID, "response": nil}).PendingCalls), 1)
		server.submitToolResults(turn, object{"callId": secondCallID, "response": "again"}, object{"callId": firstCallID, "response": "one"}, object{"callId": firstCallID, "response": "again"})
		server.submitToolResults(turn, object{"callId": firstCallID, "response": "late"})
		assertEqual(t, "history", server.formatHistory("a")[2:], []string{`USER order="one" order=null`, "MODEL/completed done"})
	})
}

func TestClientToolTimesOut(t *testing.T) {
	runScripted(t, newCallingModel(newCallOutput("order", `{"id":1}`)), serverConfig{}, func(t *testing.T, server *testServer) {
		startTime := time.Now()
		stream := server.startTurn("a", withOrderTool("go"))
		response := stream.readUntil("function_response")
		assertEqual(t, "time", time.Since(startTime), 5*time.Minute)
		assertTrue(t, response.IsError && strings.Contains(string(response.Response), "timed out"), "%+v", response)
		assertEqual(t, "status", stream.readToEnd().Status, "completed")
	})
}

func TestServerToolOutlivesTheConnection(t *testing.T) {
	runCount := 0
	slowTool := newServerTool(t, "slow", false, func(context.Context, json.RawMessage) tools.Result {
		runCount++
		time.Sleep(3 * time.Second)
		return tools.Result{Body: []byte("42")}
	})
	runScripted(t, newCallingModel(newCallOutput("slow", "")), serverConfig{agent: agent.Config{Tools: []*tools.Tool{slowTool}}}, func(t *testing.T, server *testServer) {
		stream := server.startTurn("a", newTextObject("go"))
		callEvent := stream.readUntil("function_call")
		stream.closeConnection()
		server.assertAPIError(400, "invalid_request", "POST "+stream.turnPath()+"/tool-results", object{"results": []object{{"callId": callEvent.CallID, "response": "forged"}}})
		time.Sleep(4 * time.Second)
		assertEqual(t, "history", server.formatHistory("a"), []string{"USER go", "MODEL slow({})", "USER slow=42", "MODEL/completed done"})
		assertEqual(t, "runs", runCount, 1)
	})
}

func TestCancelDuringParallelCalls(t *testing.T) {
	blockingTool := newServerTool(t, "stuck", false, func(ctx context.Context, _ json.RawMessage) tools.Result {
		<-ctx.Done()
		return tools.NewOutcomeUnknownResult("Cancelled.")
	})
	serverTools := []*tools.Tool{newServerTool(t, "quick", false, newConstantHandler("1")), blockingTool}
	runScripted(t, newCallingModel(newCallOutput("quick", "{}", "stuck", "{}", "order", `{"id":1}`)), serverConfig{agent: agent.Config{Tools: serverTools}}, func(t *testing.T, server *testServer) {
		stream := server.startTurn("a", withOrderTool("go"))
		stream.readUntil("function_response")
		server.doRequest(200, "POST "+stream.turnPath()+"/cancel", nil)
		stream.readToEnd()
		assertEqual(t, "responses", len(stream.filterEvents("function_response")), 3)
		server.completeTurn("a", "next")
		history := server.formatHistory("a")[2:]
		expected := regexp.MustCompile(`^USER quick=1 stuck={"error":"outcome_unknown".*} order={"error":"outcome_unknown".*}$`)
		assertTrue(t, expected.MatchString(history[0]), "responses: %s", history[0])
		assertEqual(t, "history", history[1:], []string{"MODEL/cancelled", "USER next", "MODEL/completed done"})
	})
}

func TestApproval(t *testing.T) {
	runCount := 0
	refund := newServerTool(t, "refund", true, func(context.Context, json.RawMessage) tools.Result {
		runCount++
		return tools.Result{Body: []byte(`"paid"`)}
	})
	runScripted(t, newCallingModel(newCallOutput("refund", "{}")), serverConfig{agent: agent.Config{Tools: []*tools.Tool{refund}}}, func(t *testing.T, server *testServer) {
		newApproval := func(turn api.Turn, approved bool) object {
			return object{"callId": turn.PendingCalls[0].CallId, "approved": approved, "response": nil}
		}
		turn := server.postAndWait("/sessions/a/turns", newTextObject("go"))
		assertTrue(t, turn.PendingCalls[0].NeedsApproval && turn.PendingCalls[0].RunBy == "server" && runCount == 0, "%+v", turn)
		server.submitToolResults(turn, newApproval(turn, false), newApproval(turn, true))
		assertTrue(t, strings.Contains(server.lastToolResult(), "refused") && runCount == 0, "%d runs, %s", runCount, server.lastToolResult())

		turn = server.postAndWait("/sessions/a/turns", newTextObject("go"))
		server.submitToolResults(turn, newApproval(turn, true), newApproval(turn, true))
		assertEqual(t, "result, runs", []any{server.lastToolResult(), runCount}, []any{`"paid"`, 1})

		assertEqual(t, "an unattended turn's answer", server.postAndWait("/single-turn", withOrderTool("go")).Text, "done")
		assertEqual(t, "its tools", len(server.engine.lastRequest().Tools), 0)
	})
}

func TestApprovedClientCallStaysOpenForItsResult(t *testing.T) {
	runScripted(t, newCallingModel(newCallOutput("pay", "{}")), serverConfig{}, func(t *testing.T, server *testServer) {
		stream := server.openStream("POST /single-turn", object{"text": "go", "tools": []object{{"name": "pay", "needsApproval": true}}})
		id, route := stream.readUntil("function_call").CallID, "POST "+stream.turnPath()+"/tool-results"
		turn := decodeJSON[api.Turn](server, server.doRequest(200, route, object{"results": []object{{"callId": id, "approved": true}}}))
		assertTrue(t, turn.Status == "waiting" && !turn.PendingCalls[0].NeedsApproval, "%+v", turn)
		server.doRequest(200, route, object{"results": []object{{"callId": id, "response": "paid"}}})
		assertEqual(t, "answer, result", []string{stream.readToEnd().Text, server.lastToolResult()}, []string{"done", `"paid"`})
	})
}

func TestInvalidCallReturnsValidationError(t *testing.T) {
	for _, testCase := range [][3]string{
		{"ordr", `{"id":7}`, "Call one of these, or answer without a tool: order"},
		{"order", `{"id":"seven"}`, "id"},
		{"order", `{"id":`, "not a JSON object"},
	} {
		runScripted(t, newCallingModel(newCallOutput(testCase[0], testCase[1])), serverConfig{}, func(t *testing.T, server *testServer) {
			turn := server.postAndWait("/sessions/a/turns", withOrderTool("go"))
			assertEqual(t, "status", turn.Status, "completed")
			assertTrue(t, strings.Contains(server.lastToolResult(), testCase[2]), "%s does not contain %q", server.lastToolResult(), testCase[2])
			server.doRequest(201, "PUT /sessions/b", `{"history":`+server.exportHistory("a")+`}`)
		})
	}
}

func TestTruncatedCallIsNotExecuted(t *testing.T) {
	truncated := newCallOutput("order", `{"id":7}`)
	truncated.Truncated = true
	runScripted(t, newCallingModel(truncated), serverConfig{}, func(t *testing.T, server *testServer) {
		assertEqual(t, "reason", *server.postAndWait("/sessions/a/turns", withOrderTool("go")).FinishReason, "length")
		assertEqual(t, "history", server.formatHistory("a"), []string{"USER go", "MODEL/completed"})
	})
}

func TestRepeatedCallsStopAtMaxTurns(t *testing.T) {
	generateOutput := func(ctx context.Context, request engine.Request, emit func(engine.Output) bool) (engine.Done, error) {
		if len(request.Tools) == 0 {
			emit(engine.Text("I give up."))
		}
		return newCallOutput("look", "{}"), nil
	}
	config := agent.Config{MaxTurns: 4, Tools: []*tools.Tool{newServerTool(t, "look", false, newConstantHandler("1"))}}
	runScripted(t, generateOutput, serverConfig{agent: config}, func(t *testing.T, server *testServer) {
		turn := server.completeTurn("a", "go")
		assertEqual(t, "reason, text, model calls", []any{string(*turn.FinishReason), turn.Text, len(server.engine.listRequests())}, []any{"max_turns", "I give up.", 4})
	})
}

func TestEngineThatIgnoresARequiredCall(t *testing.T) {
	runScripted(t, enginetest.NewTextModel("No."), serverConfig{}, func(t *testing.T, server *testServer) {
		body := withOrderTool("hi")
		body["options"] = object{"toolChoice": "required"}
		assertEqual(t, "code", server.postAndWait("/sessions/a/turns", body).Error.Code, "engine_failed")
	})
}

func TestResultLargerThanTheContext(t *testing.T) {
	runOnBothEngines(t, serverConfig{agent: agent.Config{MaxTurns: 2}}, func(t *testing.T, server *testServer) {
		body := withOrderTool("Where is order 7?")
		body["options"] = object{"toolChoice": "required", "maxOutputTokens": 48}
		turn := server.postAndWait("/sessions/a/turns", body)
		largeResult := strings.Repeat("It was sent by lighthouse. ", 20_000)
		assertEqual(t, "status", server.submitToolResults(turn, object{"callId": turn.PendingCalls[0].CallId, "response": largeResult}).Status, "completed")
		assertTrue(t, strings.Contains(server.lastToolResult(), "clipped") && len(server.lastToolResult()) < 3*server.fetchStatus().Model.ContextSize, "the model got %d bytes", len(server.lastToolResult()))
		assertTrue(t, strings.Contains(server.exportHistory("a"), largeResult), "history lacks the whole result")
		server.completeTurn("a", "Thanks.")
		assertEqual(t, "the first message in the prompt", listEntryTexts(server.engine.lastRequest().Prompt)[0], "Where is order 7?")

		if _, isScripted := server.engine.Engine.(*enginetest.Engine); isScripted { // an import starts without a clip limit
			server.doRequest(201, "PUT /sessions/b", `{"history":`+server.exportHistory("a")+`}`)
			server.doRequest(200, "POST /sessions/b/rewind", object{"turnId": *server.fetchSession("b").History[4].TurnId})
			server.completeTurn("b", generateFillerText(2000))
			assertEqual(t, "the import's first message in the prompt", listEntryTexts(server.engine.lastRequest().Prompt)[0], "Where is order 7?")
		}
	})
}

func TestDeclaringTools(t *testing.T) {
	config := agent.Config{Tools: []*tools.Tool{newServerTool(t, "first", false, newConstantHandler("1"))}}
	runScripted(t, runDefaultModel, serverConfig{agent: config}, func(t *testing.T, server *testServer) {
		server.assertAPIError(400, "invalid_tool", "PUT /sessions/a", object{"tools": []object{{"name": "first"}}})
		problem := server.assertAPIError(400, "invalid_tool", "PUT /sessions/a", `{"tools":[{"name":"spy","parameters":{"type":"object","properties":{"p":{"$ref":"file:///dev/null"}}}}]}`)
		assertTrue(t, strings.Contains(problem.Detail, "spy") && strings.Contains(problem.Detail, "properties/p"), "%q names no tool and path", problem.Detail)
		assertEqual(t, "sessions", server.listSessionIDs(), []string{})

		server.doRequest(201, "PUT /sessions/a", object{"tools": []object{{"name": "second"}}})
		server.assertAPIError(400, "invalid_tool", "POST /sessions/a/turns", object{"text": "hi", "tools": []object{{"name": "second"}}})
		listToolNames := func() (names []string) {
			for _, tool := range server.engine.lastRequest().Tools {
				names = append(names, tool.Name)
			}
			return names
		}
		server.postAndWait("/sessions/a/turns", withOrderTool("hi"))
		assertEqual(t, "with the turn's", listToolNames(), []string{"first", "second", "order"})
		server.completeTurn("a", "hi")
		assertEqual(t, "afterwards", listToolNames(), []string{"first", "second"})
	})
}

func TestToolsRenderInDeclarationOrder(t *testing.T) {
	const schema = `{"type":"object","properties":{"z":{"type":"number","maximum":1.50},"a":{"type":"string"},"m":{"type":"boolean"}}}`
	var toolDeclarations []string
	for i := 8; i > 0; i-- {
		toolDeclarations = append(toolDeclarations, fmt.Sprintf(`{"name":"t%d","parameters":%s}`, i, schema))
	}
	runScripted(t, enginetest.NewTextModel("ok"), serverConfig{}, func(t *testing.T, server *testServer) {
		for range 100 {
			server.postAndWait("/generate", `{"contents":[{"role":"USER","parts":[{"text":"hi"}]}],"tools":[`+strings.Join(toolDeclarations, ",")+`]}`)
			promptTools := server.engine.lastRequest().Tools
			assertEqual(t, "tools", len(promptTools), 8)
			for i, tool := range promptTools {
				assertEqual(t, "tool", tool.Name+string(tool.Parameters), fmt.Sprint("t", 8-i, schema))
			}
		}
	})
}

func TestModelWithoutToolsIsReported(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		backend := enginetest.New(4096, runDefaultModel)
		backend.NoTools = true
		server := startServer(t, backend, serverConfig{})
		server.assertAPIError(400, "tools_unsupported", "PUT /sessions/a", object{"tools": []any{orderTool}})
		server.assertAPIError(400, "tools_unsupported", "POST /sessions/a/turns", withOrderTool("hi"))
	})
}

func TestGenerateReportsCalls(t *testing.T) {
	runScripted(t, newCallingModel(newCallOutput("order", `{"id":7}`)), serverConfig{}, func(t *testing.T, server *testServer) {
		turn := server.postAndWait("/generate", object{"contents": []object{newTextEntry("USER", "go")}, "tools": []any{orderTool}})
		assertEqual(t, "turn", []string{string(turn.Status), string(*turn.FinishReason), turn.PendingCalls[0].Name}, []string{"completed", "tool_calls", "order"})
	})
}
