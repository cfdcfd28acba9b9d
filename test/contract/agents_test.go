package contract

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"hearth/api"
	"hearth/test/reliability/probe"
	"hearth/test/testutil"
)

func TestTokenReachesOnlyItsAgents(t *testing.T) {
	directory := t.TempDir()
	for name, content := range map[string]string{
		"admin.yaml": "instructions: Administer.\ntools: [{name: wipe}]\n",
		"shop.yaml":  "instructions: Sell.\nmcpServers: {orders: {command: " + filepath.Join(directory, "absent-program") + "}}\n",
	} {
		testutil.RequireNoError(t, os.WriteFile(filepath.Join(directory, name), []byte(content), 0o600))
	}
	admin := startServer(t, false, "--agent", directory)
	unscoped, _ := issueToken(t, admin, probe.Object{"owner": "ann"})
	scoped, _ := issueToken(t, admin, probe.Object{"owner": "ann", "agents": []string{"shop"}})
	assertCode := func(client *probe.Client, route string, body any, expected string) string {
		t.Helper()
		_, err := client.DoRequest(route, body)
		if probe.ErrorCode(err) != expected {
			t.Fatalf("%s: error = %v, expected %s", route, err, expected)
		}
		return err.Error()
	}
	assertCode(admin, "POST /tokens", probe.Object{"owner": "ann", "agents": []string{"absent"}}, "agent_not_found")

	fetchJSON[api.Turn](t, scoped, "POST /sessions/own/turns/wait", probe.Object{"text": "hi"}) // waits for the MCP server to fail
	if session := fetchJSON[api.Session](t, scoped, "GET /sessions/own", nil); *session.Agent != "shop" {
		t.Errorf("the token's default agent is %s, expected shop", *session.Agent)
	}
	for _, route := range []string{"GET /agents", "GET /status"} {
		if body := string(testutil.Must(admin.DoRequest(route, nil))(t)); !strings.Contains(body, "absent-program") {
			t.Errorf("%s gives the main token no MCP error: %s", route, body)
		}
		if body := string(testutil.Must(scoped.DoRequest(route, nil))(t)); strings.Contains(body, "admin") || strings.Contains(body, "absent-program") || !strings.Contains(body, "orders") {
			t.Errorf("%s gives the scoped token %s, expected only shop, without errors", route, body)
		}
	}

	for _, route := range []string{"POST /sessions/new/turns/wait", "POST /sessions/new/prompt", "POST /single-turn/wait"} {
		outOfScope := assertCode(scoped, route, probe.Object{"text": "hi", "agent": "admin"}, "agent_not_found")
		if unknown := assertCode(scoped, route, probe.Object{"text": "hi", "agent": "other"}, "agent_not_found"); strings.ReplaceAll(unknown, "other", "admin") != outOfScope {
			t.Errorf("%s: %q differs from %q", route, outOfScope, unknown)
		}
	}
	assertCode(scoped, "PUT /sessions/new", probe.Object{"agent": "admin"}, "agent_not_found")
	assertCode(scoped, "PUT /sessions/new", probe.Object{"agent": "admin", "id": "a", "history": []any{}}, "agent_not_found")

	waiting := fetchJSON[api.Turn](t, unscoped, "POST /sessions/other/turns/wait", probe.Object{"text": "call wipe {}", "agent": "admin"})
	results := probe.Object{"results": []probe.Object{{"callId": waiting.PendingCalls[0].CallId, "response": 1}}}
	assertCode(scoped, "POST /sessions/other/turns/"+waiting.TurnId+"/tool-results", results, "forbidden")
	assertCode(scoped, "GET /sessions/other/turns/"+waiting.TurnId+"/trace", nil, "forbidden")
	assertCode(scoped, "POST /sessions/other/turns/wait", probe.Object{"text": "hi"}, "forbidden")
	assertCode(scoped, "POST /sessions/other/prompt", probe.Object{"text": "hi"}, "forbidden")
}
