package behaviour

import (
	"fmt"
	"strings"
	"testing"

	"hearth/api"
)

func TestVariantOfARequestIsTheCleanRequest(t *testing.T) {
	runScripted(t, runDefaultModel, serverConfig{}, func(t *testing.T, server *testServer) {
		const metadata = `{"role":"user","n":64.0,"none":null}`
		server.doRequest(201, "PUT /sessions/a", `{"title":null,"metadata":`+metadata+`,"history":[{"role":"user","parts":[{"text":"hi","functionCall":null}]},{"role":"Model","parts":[{"text":"hello"}]}]}`)
		assertEqual(t, "metadata", string(server.fetchSession("a").Metadata), metadata)
		variant := server.postAndWait("/sessions/a/turns", `{"text":"a","parts":null,"tools":null,"ifBusy":"QUEUE","options":{"maxOutputTokens":64.0,"stop":null}}`, "Idempotency-Key", "k")
		clean := server.postAndWait("/sessions/a/turns", `{"text":"a","ifBusy":"queue","options":{"maxOutputTokens":64}}`, "Idempotency-Key", "k")
		assertEqual(t, "turn of the retry", clean.TurnId, variant.TurnId)
		server.doRequest(201, "PUT /sessions/b", "null")
		assertEqual(t, "sessions for an empty query", len(decodeJSON[api.SessionList](server, server.doRequest(200, "GET /sessions?q=", nil)).Sessions), 2)
	})
}

func TestSessionWithTheMostToolsExportsAndImports(t *testing.T) {
	runScripted(t, runDefaultModel, serverConfig{}, func(t *testing.T, server *testServer) {
		var declared []object
		for index := range 1025 {
			declared = append(declared, object{"name": fmt.Sprint("tool", index), "description": strings.Repeat("a", 2000)})
		}
		problem := server.assertAPIError(400, "invalid_request", "PUT /sessions/a", object{"tools": declared})
		assertTrue(t, strings.Contains(problem.Detail, "1024"), "%q does not name the limit", problem.Detail)
		server.doRequest(201, "PUT /sessions/a", object{"tools": declared[:1024]})
		server.doRequest(201, "PUT /sessions/b", string(server.doRequest(200, "GET /sessions/a/export", nil)))
		assertEqual(t, "tools", len(*server.fetchSession("b").Tools), 1024)
	})
}

func TestServerWithOneAgentImportsTheExportOfAnother(t *testing.T) {
	runScripted(t, runDefaultModel, serverConfig{}, func(t *testing.T, server *testServer) {
		server.completeTurn("a", "hi")
		document := strings.Replace(string(server.doRequest(200, "GET /sessions/a/export", nil)), `"agent":"assistant"`, `"agent":"renamed"`, 1)
		assertTrue(t, strings.Contains(document, "renamed") && !strings.Contains(document, `"title"`), "the export must have its agent, and no default title: %s", document)
		server.doRequest(201, "PUT /sessions/b", document)
		server.assertAPIError(404, "agent_not_found", "PUT /sessions/c", object{"agent": "renamed"})
	})
}
