package behaviour

import (
	"bytes"
	"strings"
	"testing"

	"hearth/internal/engine/enginetest"
)

func TestUndeclaredInputIsRejected(t *testing.T) {
	runScripted(t, runDefaultModel, serverConfig{}, func(t *testing.T, server *testServer) {
		turn := server.completeTurn("a", "hi")
		for route, cause := range map[string]string{
			"DELETE /sessions?id=a":               `"id"`,
			"DELETE /sessions?prefix=user1-":      `"prefix"`,
			"DELETE /sessions?a":                  `"a"`,
			"DELETE /sessions?id=a;b":             "semicolon",
			"DELETE /sessions?id=%zz":             "%zz",
			"DELETE /sessions?pageSize=1":         `"pageSize"`,
			"DELETE /sessions/a?turnId=t":         `"turnId"`,
			"POST /sessions/a/close?dryRun=true":  `"dryRun"`,
			"GET /sessions?pagesize=1":            "pageSize, pageToken",
			"GET /sessions/a?access_token=secret": `"access_token"`,
		} {
			problem := server.assertAPIError(400, "invalid_request", route, nil)
			assertTrue(t, strings.Contains(problem.Detail, cause), "%s: %q does not name %s", route, problem.Detail, cause)
		}
		server.assertAPIError(400, "invalid_request", "POST /sessions/a/turns?replaceTurnId="+turn.TurnId, newTextObject("edited"))
		server.assertAPIError(400, "invalid_request", "DELETE /sessions", object{"id": "a"})
		server.assertAPIError(400, "invalid_request", "DELETE /sessions", []string{})
		server.assertAPIError(400, "invalid_request", "DELETE /sessions/a", object{"turnId": turn.TurnId})
		assertEqual(t, "entries", len(server.formatHistory("a")), 2)

		server.doRequest(200, "POST "+formatTurnPath("a", turn.TurnId)+"/cancel", "{ }\n")
		server.doRequest(204, "DELETE /sessions/a", "null")
	})
}

func TestHealthAcceptsHead(t *testing.T) {
	runScripted(t, runDefaultModel, serverConfig{}, func(t *testing.T, server *testServer) {
		assertEqual(t, "body", string(server.doRequest(200, "HEAD /healthz", nil, "Authorization", "")), "")
	})
}

func TestEventsEscapeUnicodeLineSeparators(t *testing.T) {
	const answer = "a\u2028b\u2029c\u0085d\u000be\u001cf"
	runScripted(t, enginetest.NewTextModel(answer), serverConfig{}, func(t *testing.T, server *testServer) {
		raw := server.doRequest(200, "POST /sessions/a/turns", newTextObject("hi"))
		assertTrue(t, !bytes.ContainsAny(raw, "\u2028\u2029\u0085\u000b\u001c"), "the stream has a raw line separator: %q", raw)
		assertEqual(t, "text", server.startTurn("a", newTextObject("hi")).readToEnd().Text, answer)
	})
}
