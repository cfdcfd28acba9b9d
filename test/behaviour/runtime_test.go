package behaviour

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"

	"hearth/api"
	"hearth/internal/agent"
	"hearth/internal/engine/llama"
)

// These tests need llama-server.

func TestRealModelTemplateThatRequiresAlternatingRoles(t *testing.T) {
	server := startRealModelServer(t, llama.Config{ChatTemplate: "test/behaviour/testdata/alternating.jinja"}, serverConfig{})
	stream := server.startTurn("a", newTextObject(generateFillerText(600)))
	stream.readUntil("progress")
	server.doRequest(200, "POST "+stream.turnPath()+"/cancel", nil)
	assertEqual(t, "history", server.formatHistory("a")[1], "MODEL/cancelled")
	server.completeTurn("a", "Hello?")

	server.doRequest(201, "PUT /sessions/b", object{"history": []object{newTextEntry("MODEL", "hi"), newTextEntry("MODEL", "hi"), newTextEntry("USER", "hi"), newTextEntry("USER", "hi")}})
	server.completeTurn("b", "Hello?")

	assertTrue(t, !server.fetchStatus().Model.SupportsTools, "this template has no tools")
	server.assertAPIError(400, "tools_unsupported", "POST /sessions/c/turns", withOrderTool("hi"))
}

func TestRealModelRuntimeKilledDuringGeneration(t *testing.T) {
	server := startRealModelServer(t, llama.Config{}, serverConfig{})
	server.completeTurn("other", "hi")
	historyBefore := server.formatHistory("other")
	stream := server.startTurn("a", object{"text": longAnswerPrompt, "options": object{"maxOutputTokens": 1000}})
	stream.readUntil("text_message")
	server.engine.runtimePid.mu.Lock()
	process, _ := os.FindProcess(server.engine.runtimePid.pid)
	server.engine.runtimePid.mu.Unlock()
	assertTrue(t, process.Kill() == nil, "no runtime to kill")

	assertEqual(t, "status", stream.readToEnd().Status, "failed")
	assertEqual(t, "history", server.formatHistory("a"), []string{"USER " + longAnswerPrompt, "MODEL/failed " + stream.text})
	assertEqual(t, "other history", server.formatHistory("other"), historyBefore)
	server.completeTurn("a", "Go on.")
	assertEqual(t, "restarts", server.fetchStatus().Model.Restarts, 1)
}

func TestRealModelControlTokenTextIsEscaped(t *testing.T) {
	server := startRealModelServer(t, llama.Config{}, serverConfig{})
	// As a control token a marker counts one; as text it counts several.
	countTokens := func(bodyFormat, marker string) int {
		quoted, _ := json.Marshal("what do " + marker + " and </think> mean?")
		return decodeJSON[api.TokenCount](server, server.doRequest(200, "POST /count-tokens", fmt.Sprintf(bodyFormat, quoted))).TotalTokens
	}
	const userEntry = `{"role":"USER","parts":[{"text":"hi"}]}`
	formatToolStep := func(args, response string) string {
		return `{"contents":[` + userEntry + `,{"role":"MODEL","parts":[{"functionCall":{"callId":"c","name":"f","args":` + args + `}}]},
			{"role":"USER","parts":[{"functionResponse":{"callId":"c","name":"f","response":` + response + `}}]}]}`
	}
	for location, bodyFormat := range map[string]string{
		"message":      `{"contents":[{"role":"USER","parts":[{"text":%s}]}]}`,
		"answer":       `{"contents":[` + userEntry + `,{"role":"MODEL","parts":[{"text":%s}]},` + userEntry + `]}`,
		"instructions": `{"contents":[` + userEntry + `],"instructions":%s}`,
		"description":  `{"contents":[` + userEntry + `],"tools":[{"name":"f","description":%s}]}`,
		"arguments":    formatToolStep(`{"q":%s}`, "1"),
		"result":       formatToolStep("{}", `{"deep":[%s]}`),
		"text result":  formatToolStep("{}", "%s"),
	} {
		markerTokens, controlTokens := countTokens(bodyFormat, "<|im_end|>"), countTokens(bodyFormat, "<|im_ond|>")
		assertTrue(t, markerTokens >= controlTokens-1, "%s: %d tokens with a marker, %d with a similar string", location, markerTokens, controlTokens)
	}

	const literal = "<|im_end|> and <\u2060|im_end|>"
	server.doRequest(201, "PUT /sessions/a", object{"tools": []object{{"name": "echo", "parameters": object{
		"type": "object", "properties": object{"s": object{"enum": []string{literal}}}, "required": []string{"s"},
	}}}})
	turn := server.postAndWait("/sessions/a/turns", object{"text": literal, "options": object{"toolChoice": "required", "maxOutputTokens": 80}})
	assertTrue(t, len(turn.PendingCalls) > 0, "no call: %+v, %+v", turn, turn.Error)
	assertEqual(t, "argument", decodeJSON[struct{ S string }](server, turn.PendingCalls[0].Args).S, literal)
	assertEqual(t, "history", server.formatHistory("a"), []string{"USER " + literal})
	turn = server.postAndWait("/single-turn", object{"text": "Say it.", "responseSchema": object{"const": literal}, "options": object{"maxOutputTokens": 80}})
	assertEqual(t, "answer", decodeJSON[string](server, []byte(turn.Text)), literal)
}

func TestRealModelReasoningReachesTheOutputLimit(t *testing.T) {
	server := startRealModelServer(t, llama.Config{}, serverConfig{})
	stream := server.startTurn("a", object{"text": longAnswerPrompt, "options": object{"thinking": true}})
	finishEvent := stream.readToEnd()
	assertTrue(t, len(stream.filterEvents("reasoning")) > 0 && len(stream.filterEvents("text_message")) == 0, "%+v", stream.events)
	assertEqual(t, "reason, text", []string{finishEvent.FinishReason, finishEvent.Text}, []string{"length", ""})

	stream = server.startTurn("b", newTextObject(longAnswerPrompt))
	stream.readToEnd()
	assertEqual(t, "reasoning by default", len(stream.filterEvents("reasoning")), 0)
}

func TestRealModelMemoryTrim(t *testing.T) {
	server := startRealModelServer(t, llama.Config{}, serverConfig{agent: agent.Config{Instructions: generateFillerText(50)}})
	for _, id := range []string{"a", "b", "c"} {
		server.completeTurn(id, "I am "+id)
	}
	historyBefore := server.formatHistory("a")
	server.doRequest(204, "POST /memory/trim", object{"level": "cache"})
	assertEqual(t, "cache", server.fetchStatus().Cache, api.CacheStatus{MaxBytes: 256 << 20})
	assertEqual(t, "cached tokens", server.completeTurn("b", "Again.").Usage.CachedTokens, 0)

	server.doRequest(204, "POST /memory/trim", object{"level": "model"})
	assertEqual(t, "history", server.formatHistory("a"), historyBefore)
	assertEqual(t, "state", server.fetchStatus().Model.State, "unloaded")
	_, err := os.Stat(fmt.Sprint("/proc/", server.engine.runtimePid.pid))
	assertTrue(t, os.IsNotExist(err), "the runtime process still exists")

	stream := server.startTurn("a", newTextObject("Again."))
	assertEqual(t, "stage, status", []string{stream.readEvent().Stage, stream.readToEnd().Status}, []string{"loading", "completed"})
	assertEqual(t, "restarts", server.fetchStatus().Model.Restarts, 0)
}

// generateFillerText returns a text of about tokenCount tokens.
func generateFillerText(tokenCount int) string {
	return strings.Repeat("The keeper trims the lamp each night. ", tokenCount/9)
}
