package behaviour

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"
	"testing/synctest"

	"hearth/api"
	"hearth/internal/engine/enginetest"
)

// replaceSessionID returns a session document with its id changed.
func replaceSessionID(document []byte, oldID, newID string) string {
	return strings.Replace(string(document), `"id":"`+oldID+`"`, `"id":"`+newID+`"`, 1)
}

func TestImportReproducesTheSession(t *testing.T) {
	for _, suffix := range []string{"", "/export"} {
		runScripted(t, runCommandModel, serverConfig{}, func(t *testing.T, server *testServer) {
			server.doRequest(201, "PUT /sessions/a", object{"instructions": "Mine.", "tools": []object{{"name": "look", "needsApproval": true}}})
			server.completeTurn("a", "delay one")
			server.postAndWait("/sessions/a/turns", newTextObject("abort"))
			document := server.doRequest(200, "GET /sessions/a"+suffix, nil)
			server.completeTurn("other", "delay to advance the clock")

			server.doRequest(201, "PUT /sessions/b", string(document))
			server.doRequest(200, "PUT /sessions/b", string(document))
			assertEqual(t, "the imported session", string(server.doRequest(200, "GET /sessions/b"+suffix, nil)), replaceSessionID(document, "a", "b"))

			server.completeTurn("b", "later")
			server.doRequest(200, "PUT /sessions/b", string(document))
			assertEqual(t, "entries after a repeated import", len(server.formatHistory("b")), 6)
			server.assertAPIError(409, "session_exists", "PUT /sessions/other", string(document))
			server.assertAPIError(409, "session_exists", "PUT /sessions/a", string(server.doRequest(200, "GET /sessions/b"+suffix, nil)))
		})
	}
}

func TestImportWithoutTurnIDsIsRepeatable(t *testing.T) {
	runScripted(t, runCommandModel, serverConfig{}, func(t *testing.T, server *testServer) {
		const document = `{"history":[{"role":"USER","parts":[{"text":"hi"}]},{"role":"MODEL","parts":[{"text":"hello"}]}]}`
		assertEqual(t, "session", server.doRequest(201, "PUT /sessions/a", document), server.doRequest(200, "PUT /sessions/a", document))
		server.assertAPIError(409, "session_exists", "PUT /sessions/a", strings.Replace(document, "hello", "other", 1))
	})
}

func TestImportAcceptsASessionWithTurnsInProgress(t *testing.T) {
	runScripted(t, runDefaultModel, serverConfig{}, func(t *testing.T, server *testServer) {
		server.startPausedTurn("a")
		server.startTurn("a", newTextObject("queued"))
		document := string(server.doRequest(200, "GET /sessions/a", nil))
		server.doRequest(201, "PUT /sessions/b", document)
		server.doRequest(200, "PUT /sessions/a", document)
		assertEqual(t, "history", server.formatHistory("b"), server.formatHistory("a"))
		assertTrue(t, server.fetchSession("b").ActiveTurn == nil, "the import started a turn")
	})
}

// testdata/session-0.1.0.json is the body of GET /sessions/{id} from release 0.1.0.
func TestImportAcceptsASessionOfTheFirstRelease(t *testing.T) {
	document, err := os.ReadFile("testdata/session-0.1.0.json")
	assertTrue(t, err == nil, "%v", err)
	runScripted(t, runCommandModel, serverConfig{}, func(t *testing.T, server *testServer) {
		imported := server.doRequest(201, "PUT /sessions/trip", string(document))
		expected := decodeJSON[object](server, document)
		expected["agent"] = "assistant"
		assertEqual(t, "session", decodeJSON[object](server, imported), expected)
		assertTrue(t, bytes.Contains(imported, []byte("12345678901234567890.10")), "digits were lost: %s", imported)
		server.completeTurn("trip", "Thanks.")
	})
}

func newToolHistory(args, response string) string {
	return fmt.Sprintf(`{"role":"USER","parts":[{"text":"hi"}]},
		{"role":"MODEL","parts":[{"functionCall":{"callId":"c1234567","name":"look","args":%s}}]},
		{"role":"USER","parts":[{"functionResponse":{"callId":"c1234567","name":"look","response":%s}}]},
		{"role":"MODEL","parts":[{"text":"ok"}]}`, args, response)
}

func TestImportIgnoresIndentationAndEscapes(t *testing.T) {
	nestedArray := strings.Repeat("[", 50) + strings.Repeat("0,", 60_000) + "0" + strings.Repeat("]", 50)
	schema := `{"type":"object","description":"` + strings.Repeat("<", 11_000) + `"}`
	synctest.Test(t, func(t *testing.T) {
		server := startServer(t, enginetest.New(16384, runCommandModel), serverConfig{})
		history := newToolHistory(`{}`, nestedArray) + "," + newToolHistory(`{}`, `"`+strings.Repeat("é", 1_500_000)+`"`)
		server.doRequest(201, "PUT /sessions/a", `{"tools":[{"name":"look","parameters":`+schema+`}],"history":[`+history+`]}`)
		document := server.doRequest(200, "GET /sessions/a/export", nil)
		var indented bytes.Buffer
		assertTrue(t, json.Indent(&indented, document, "", "  ") == nil, "the export is not JSON")
		for id, variant := range map[string]string{
			"indented": "\uFEFF" + indented.String(),
			"escaped":  strings.ReplaceAll(string(document), "é", `\u00e9`),
		} {
			assertTrue(t, len(variant) > 8<<20, "the %s document has only %d bytes", id, len(variant))
			server.doRequest(201, "PUT /sessions/"+id, variant)
			assertTrue(t, string(server.doRequest(200, "GET /sessions/"+id+"/export", nil)) == replaceSessionID(document, "a", id), "the %s import differs", id)
		}
		server.assertAPIError(400, "invalid_json", "PUT /sessions/b", indented.String()+"x")
		server.assertAPIError(413, "body_too_large", "PUT /sessions/b", `{"history":[`+strings.Repeat(history+",", 4)+history+`]}`)
		server.assertAPIError(413, "body_too_large", "PUT /sessions/b", `{"instructions":"`+strings.Repeat("x", 40<<20)+`"}`)
	})
}

func TestImportRejectsWhatCannotBeExported(t *testing.T) {
	runScripted(t, runCommandModel, serverConfig{}, func(t *testing.T, server *testServer) {
		server.assertAPIError(400, "invalid_request", "PUT /sessions/a", `{"createdAt":"2026-01-01T00:00:00+24:00"}`)
		server.assertAPIError(400, "invalid_request", "PUT /sessions/a", `{"version":2}`)
		server.assertAPIError(400, "invalid_history", "PUT /sessions/a", `{"history":[{"role":"USER","finishReason":"stop","parts":[{"text":"hi"}]}]}`)
		var toolDeclarations []object
		for i := range 90 {
			toolDeclarations = append(toolDeclarations, object{"name": fmt.Sprint("t", i), "description": strings.Repeat("x", 60_000)})
		}
		server.assertAPIError(413, "history_full", "PUT /sessions/a", object{"tools": toolDeclarations})
		assertEqual(t, "sessions", server.listSessionIDs(), []string{})
	})
}

func TestNumbersBeyondFloat64DoNotBreakASession(t *testing.T) {
	runOnBothEngines(t, serverConfig{}, func(t *testing.T, server *testServer) {
		imported := server.doRequest(201, "PUT /sessions/a", `{"history":[`+newToolHistory(`{"n":1e999,"m":[-1E400]}`, `{"n":1e999}`)+`]}`)
		assertTrue(t, bytes.Contains(imported, []byte(`{"n":1e999,"m":[-1E400]}`)), "the arguments changed: %s", imported)
		server.completeTurn("a", "Thanks.")
		server.assertAPIError(400, "invalid_tool", "PUT /sessions/a", `{"tools":[{"name":"t","parameters":{"type":"object","properties":{"n":{"maximum":1e399}}}}]}`)
	})
}

func TestHistoryHasFinishReasonAndError(t *testing.T) {
	runScripted(t, runCommandModel, serverConfig{}, func(t *testing.T, server *testServer) {
		turns := []api.Turn{server.completeTurn("a", "one"), server.postAndWait("/sessions/a/turns", newTextObject("abort"))}
		runningStream, queuedStream := server.startTurn("a", newTextObject("delay two")), server.startTurn("a", newTextObject("three"))
		cancelledInQueue := decodeJSON[api.Turn](server, server.doRequest(200, "POST "+queuedStream.turnPath()+"/cancel", nil))
		turns = append(turns, decodeJSON[api.Turn](server, server.doRequest(200, "POST "+runningStream.turnPath()+"/cancel", nil)), cancelledInQueue)
		history := server.fetchSession("a").History
		for i, turn := range turns {
			assertEqual(t, "finishReason", history[2*i+1].FinishReason, turn.FinishReason)
			assertEqual(t, "error", history[2*i+1].Error, turn.Error)
		}
	})
	runScripted(t, runDefaultModel, serverConfig{}, func(t *testing.T, server *testServer) {
		server.postAndWait("/sessions/a/turns", object{"text": "hi", "options": object{"maxOutputTokens": 1}})
		assertEqual(t, "finishReason", server.fetchSession("a").History[1].FinishReason, new(api.FinishReasonLength))
	})
}

// A jsonb column sorts keys, and JavaScript writes 1.50 as 1.5.
func TestRepeatedImportIgnoresKeyOrderAndNumberFormat(t *testing.T) {
	newDocument := func(args, response string) string { return `{"history":[` + newToolHistory(args, response) + `]}` }
	runScripted(t, runCommandModel, serverConfig{}, func(_ *testing.T, server *testServer) {
		server.doRequest(201, "PUT /sessions/a", newDocument(`{"z":1.50,"a":2.0}`, `{"z":9007199254740993,"a":[1,2]}`))
		server.doRequest(200, "PUT /sessions/a", newDocument(`{"a":2,"z":1.5}`, `{"a":[1,2],"z":9007199254740993}`))
		server.assertAPIError(409, "session_exists", "PUT /sessions/a", newDocument(`{"a":2,"z":1.5}`, `{"a":[2,1],"z":9007199254740993}`))
		server.assertAPIError(409, "session_exists", "PUT /sessions/a", newDocument(`{"a":2,"z":1.5}`, `{"a":[1,2],"z":9007199254740992}`))
	})
}
