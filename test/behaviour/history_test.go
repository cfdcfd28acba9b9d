package behaviour

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"
	"testing/synctest"

	"hearth/internal/engine/enginetest"
	"hearth/internal/sessions"
)

func TestForkAndRewind(t *testing.T) {
	runOnBothEngines(t, serverConfig{}, func(t *testing.T, server *testServer) {
		server.doRequest(201, "PUT /sessions/a", object{"instructions": "Mine."})
		firstTurn, secondTurn := server.completeTurn("a", "one"), server.completeTurn("a", "two")
		server.doRequest(201, "POST /sessions/a/fork", object{"newId": "b"})
		server.assertAPIError(409, "session_exists", "POST /sessions/a/fork", object{"newId": "b"})
		server.completeTurn("b", "three")
		assertEqual(t, "the fork's instructions", server.engine.lastRequest().Instructions, "Mine.")

		server.assertAPIError(404, "turn_not_found", "POST /sessions/a/rewind", object{"turnId": "never"})
		server.doRequest(200, "POST /sessions/a/rewind", object{"turnId": secondTurn.TurnId})
		server.assertAPIError(410, "events_gone", "GET "+formatTurnPath("a", secondTurn.TurnId)+"/events?after="+secondTurn.TurnId+":1", nil)
		server.doRequest(200, "GET "+formatTurnPath("a", firstTurn.TurnId), nil)
		server.completeTurn("a", "edited")
		assertEqual(t, "prompt", listEntryTexts(server.engine.lastRequest().Prompt), []string{"one", firstTurn.Text, "edited"})
		assertEqual(t, "the fork's second message", server.formatHistory("b")[2], "USER two")

		server.startPausedTurn("a")
		server.assertAPIError(409, "session_busy", "POST /sessions/a/fork", object{"newId": "c"})
		server.assertAPIError(409, "session_busy", "POST /sessions/a/rewind", object{"turnId": firstTurn.TurnId})
	})
}

func (s *testServer) exportHistory(id string) string {
	return string(decodeJSON[struct{ History json.RawMessage }](s, s.doRequest(200, "GET /sessions/"+id, nil)).History)
}

// The file is history as the first release exported it. Every later release must import it.
func TestStoredHistoryImports(t *testing.T) {
	storedHistory, err := os.ReadFile("testdata/history-v1.json")
	assertTrue(t, err == nil, "%v", err)
	runOnBothEngines(t, serverConfig{}, func(t *testing.T, server *testServer) {
		server.doRequest(201, "PUT /sessions/a", `{"history":`+string(storedHistory)+`}`)
		assertEqual(t, "export", server.exportHistory("a"), strings.NewReplacer(",\n ", ",", "\n", "").Replace(string(storedHistory)))
		server.assertAPIError(409, "session_exists", "PUT /sessions/a", `{"history":[]}`)
		server.completeTurn("a", "Thanks.")
		assertEqual(t, "entries in the prompt", len(server.engine.lastRequest().Contents), 9)

		server.startPausedTurn("a")
		server.doRequest(201, "PUT /sessions/b", `{"history":`+server.exportHistory("a")+`}`)
		server.completeTurn("b", "An export in mid-answer imports too.")
	})
}

func TestImportValidatesTheWholeHistory(t *testing.T) {
	const (
		userEntry       = `{"role":"USER","parts":[{"text":"hi"}]}`
		callEntry       = `{"role":"MODEL","parts":[{"functionCall":{"callId":"c","name":"f","args":{}}}]}`
		responseEntry   = `{"role":"USER","parts":[{"functionResponse":{"callId":"c","name":"f","response":null}}]}`
		entryWithTurnID = `{"role":"USER","turnId":"t","parts":[{"text":"hi"}]}`
	)
	runScripted(t, runDefaultModel, serverConfig{sessions: sessions.Config{MaxSessions: 1}}, func(t *testing.T, server *testServer) {
		server.completeTurn("kept", "hi")
		for _, testCase := range [][2]string{
			{userEntry + "," + callEntry, "history[1]: a call has no response"},
			{userEntry + "," + callEntry + "," + userEntry, "history[2]: a call before"},
			{userEntry + "," + responseEntry, "history[1]: the response"},
			{userEntry + "," + callEntry + "," + responseEntry + "," + responseEntry, "history[3]: the response"},
			{strings.Replace(callEntry, "MODEL", "USER", 1), "history[0]: the call"},
			{`{"role":"USER","parts":[]}`, "history[0]: a USER entry"},
			{entryWithTurnID + "," + entryWithTurnID, "history[1]: an earlier turn"},
		} {
			problem := server.assertAPIError(400, "invalid_history", "PUT /sessions/a", `{"history":[`+testCase[0]+`]}`)
			assertTrue(t, strings.HasPrefix(problem.Detail, testCase[1]), "%q, expected %q", problem.Detail, testCase[1])
		}
		assertEqual(t, "sessions", server.listSessionIDs(), []string{"kept"})
		server.doRequest(201, "PUT /sessions/a", `{"history":[`+userEntry+","+callEntry+","+responseEntry+","+userEntry+`]}`)
		history := server.fetchSession("a").History
		assertTrue(t, *history[0].TurnId == *history[2].TurnId && *history[0].TurnId != *history[3].TurnId, "turns: %+v", history)
	})
}

func TestFullHistoryRejectsTurnsAndCanBeImported(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		// These characters take six bytes each as exported.
		server := startServer(t, enginetest.New(1<<16, enginetest.NewTextModel(strings.Repeat("<", 5000), strings.Repeat("&", 50_000))), serverConfig{})
		for {
			response := server.sendRequest("POST /sessions/a/turns/wait", newTextObject(strings.Repeat(">", 20_000)))
			if response.StatusCode != 200 {
				assertTrue(t, strings.Contains(string(server.readBody(response, 413)), "history_full"), "expected the error code history_full")
				break
			}
			server.readBody(response, 200)
		}
		exported := server.exportHistory("a")
		assertTrue(t, len(exported) <= sessions.MaxHistoryBytes && len(exported) > sessions.MaxHistoryBytes-200_000, "%d bytes", len(exported))
		server.doRequest(201, "PUT /sessions/b", fmt.Sprintf(`{"history":%s}`, exported))
	})
}
