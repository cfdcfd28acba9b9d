package behaviour

import (
	"encoding/json"
	"strings"
	"testing"

	"hearth/internal/agent"
	"hearth/internal/engine"
	"hearth/internal/engine/enginetest"
)

var okSchema = json.RawMessage(`{"type":"object","properties":{"ok":{"type":"boolean"}},"required":["ok"],"additionalProperties":false}`)

func TestResponseSchema(t *testing.T) {
	runOnBothEngines(t, serverConfig{agent: agent.Config{Options: agent.Options{Sampling: engine.Sampling{MaxOutputTokens: new(64)}}}}, func(t *testing.T, server *testServer) {
		const message = `Reply with {"ok": true}`
		for path, body := range map[string]object{
			"/sessions/a/turns": newTextObject(message),
			"/single-turn":      newTextObject(message),
			"/generate":         {"contents": []object{newTextEntry("USER", message)}, "options": object{"temperature": 0}},
		} {
			body["responseSchema"] = okSchema
			turn := server.postAndWait(path, body)
			assertTrue(t, turn.Status == "completed" && decodeJSON[struct{ OK *bool }](server, []byte(turn.Text)).OK != nil, "%s: %+v", path, turn)
		}
		truncated := server.postAndWait("/single-turn", object{"text": message, "responseSchema": okSchema, "options": object{"maxOutputTokens": 1}})
		assertEqual(t, "truncated answer", []string{string(truncated.Status), string(*truncated.FinishReason), truncated.Error.Code}, []string{"failed", "length", "schema_mismatch"})
		server.assertAPIError(400, "invalid_schema", "POST /single-turn", object{"text": message, "responseSchema": object{"type": "nothing"}})
	})
}

func TestResponseSchemaWithToolsStreamsOnlyTheValidAnswer(t *testing.T) {
	runScripted(t, runDefaultModel, serverConfig{}, func(t *testing.T, server *testServer) {
		body := withOrderTool("hi")
		body["responseSchema"] = okSchema
		stream := server.startTurn("a", body)
		assertEqual(t, "text, deltas", []string{stream.readToEnd().Text, stream.text}, []string{`{"ok":true}`, `{"ok":true}`})
		assertEqual(t, "history", server.formatHistory("a"), []string{"USER hi", `MODEL/completed {"ok":true}`})
	})
	runScripted(t, enginetest.NewTextModel(`{"ok":1}`), serverConfig{}, func(t *testing.T, server *testServer) {
		turn := server.postAndWait("/single-turn", object{"text": "hi", "responseSchema": okSchema})
		assertTrue(t, turn.Error.Code == "schema_mismatch" && strings.Contains(turn.Error.Detail, "ok"), "%+v", turn.Error)
	})
}
