package app

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/rs/zerolog"

	"hearth/api"
	"hearth/internal/agentfile"
	"hearth/internal/conversation"
	"hearth/internal/engine"
	"hearth/internal/engine/enginetest"
	"hearth/internal/handlers"
	"hearth/internal/sessions"
	"hearth/test/testutil"
)

// testApp serves a temporary directory of agent files on a scripted model.
type testApp struct {
	*testing.T
	app       *App
	engine    *enginetest.Engine
	directory string
	logPath   string
}

// answerWithInstructions calls the first tool on offer once in a turn, and then answers with its instructions.
func answerWithInstructions(_ context.Context, r engine.Request, emit func(engine.Output) bool) (engine.Done, error) {
	if len(r.Tools) > 0 && r.Contents[len(r.Contents)-1].IsMessage() {
		return engine.Done{Calls: []conversation.Call{{Name: r.Tools[0].Name, Args: []byte("{}")}}}, nil
	}
	emit(engine.Text(r.Instructions))
	return engine.Done{}, nil
}

func startTestApp(t *testing.T, files map[string]string) *testApp {
	a := &testApp{T: t, engine: enginetest.New(4096, answerWithInstructions), directory: t.TempDir(), logPath: filepath.Join(t.TempDir(), "log")}
	for name, text := range files {
		a.writeFile(name, text)
	}
	logFile := testutil.Must(os.Create(a.logPath))(t)
	a.app = testutil.Must(New(Config{
		Engine: a.engine, AgentFiles: testutil.Must(agentfile.LoadSet([]string{a.directory}))(t), Log: zerolog.New(logFile),
		Sessions: sessions.Config{MaxSessions: 10, MaxBytes: 1 << 20}, Access: handlers.AccessPolicy{Token: "test-token"},
	}))(t)
	t.Cleanup(func() {
		a.app.Close()
		_ = logFile.Close()
	})
	return a
}

func (a *testApp) writeFile(name, text string) {
	testutil.RequireNoError(a, os.WriteFile(filepath.Join(a.directory, name), []byte(text), 0o600))
}

func (a *testApp) sendRequest(method, path, body string) *httptest.ResponseRecorder {
	request := httptest.NewRequest(method, "http://localhost"+path, strings.NewReader(body))
	request.Header.Set("Authorization", "Bearer test-token")
	recorder := httptest.NewRecorder()
	a.app.Handler.ServeHTTP(recorder, request)
	return recorder
}

// assertResponse checks that the body of the response contains expected.
func (a *testApp) assertResponse(method, path, body, expected string) {
	a.Helper()
	if actual := a.sendRequest(method, path, body).Body.String(); !strings.Contains(actual, expected) {
		a.Errorf("%s %s = %s, expected %s", method, path, actual, expected)
	}
}

func (a *testApp) waitUntil(description string, isMet func() bool) {
	a.Helper()
	for deadline := time.Now().Add(20 * time.Second); !isMet(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			a.Fatalf("timeout waiting until %s", description)
		}
	}
}

func TestAgentFilesAreReloadedWithoutLosingSessions(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := startTestApp(t, map[string]string{"a.yaml": "instructions: First A.", "b.yaml": "instructions: First B."})
		const message = `{"text":"hi"}`
		a.assertResponse("POST", "/sessions/x/turns/wait", message, `"text":"First A."`)
		a.assertResponse("POST", "/sessions/y/turns/wait", `{"text":"hi","agent":"b"}`, `"text":"First B."`)

		a.writeFile("b.yaml", "instructions: The second B.")
		a.writeFile("a.yaml", "instructions: Broken.\nmaxTurns: 0")
		a.writeFile("0.yaml", "instructions: Added.")
		time.Sleep(time.Minute)
		a.assertResponse("POST", "/sessions/x/turns/wait", message, `"text":"First A."`)
		a.assertResponse("POST", "/sessions/y/turns/wait", message, `"text":"The second B."`)
		a.assertResponse("POST", "/sessions/z/turns/wait", message, `"text":"Added."`)
		a.assertResponse("GET", "/sessions/y", "", "First B.")
		a.assertResponse("GET", "/agents", "", "a.yaml:2: maxTurns")
		if log := string(testutil.Must(os.ReadFile(a.logPath))(t)); strings.Count(log, "a.yaml:2: maxTurns") != 1 {
			t.Errorf("log = %s, expected the error once", log)
		}
		if prefixes := a.engine.SharedPrefixes(); len(prefixes) != 3 || prefixes["b"].Instructions != "The second B." {
			t.Errorf("shared prefixes = %+v", prefixes)
		}

		testutil.RequireNoError(t, os.Remove(filepath.Join(a.directory, "b.yaml")))
		time.Sleep(time.Minute)
		a.assertResponse("POST", "/sessions/y/turns/wait", message, "agent_not_found")
		if prefixes := a.engine.SharedPrefixes(); len(prefixes) != 2 {
			t.Errorf("shared prefixes = %+v", prefixes)
		}
		a.writeFile("renamed.yaml", "{name: b, instructions: Back.}")
		time.Sleep(time.Minute)
		a.assertResponse("POST", "/sessions/y/turns/wait", message, `"text":"Back."`)
	})
}

func TestClientTimeoutOfDays(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := startTestApp(t, map[string]string{"a.yaml": "{clientTimeout: 3d, callChecks: off, tools: [{name: ask}]}"})
		a.app.stopReloading() // polling for days takes seconds even on a fake clock
		a.assertResponse("POST", "/sessions/x/turns/wait", `{"text":"hi"}`, `"status":"waiting"`)
		time.Sleep(71 * time.Hour)
		a.assertResponse("GET", "/sessions/x", "", `"status":"waiting"`)
		time.Sleep(2 * time.Hour)
		a.assertResponse("GET", "/sessions/x", "", "outcome_unknown")
	})
}

// startMCPServer serves one tool over HTTP, and returns its URL and a function that lists the ids of its sessions.
func startMCPServer(t *testing.T, toolName, instructions string) (string, func() []string) {
	server := sdk.NewServer(&sdk.Implementation{Name: "test", Version: "1"}, &sdk.ServerOptions{Instructions: instructions})
	server.AddTool(&sdk.Tool{Name: toolName, InputSchema: json.RawMessage(`{"type":"object"}`)}, func(context.Context, *sdk.CallToolRequest) (*sdk.CallToolResult, error) {
		return &sdk.CallToolResult{Content: []sdk.Content{&sdk.TextContent{Text: "result of " + toolName}}}, nil
	})
	httpServer := httptest.NewServer(sdk.NewStreamableHTTPHandler(func(*http.Request) *sdk.Server { return server }, nil))
	t.Cleanup(httpServer.Close)
	return httpServer.URL, func() (ids []string) {
		for session := range server.Sessions() {
			ids = append(ids, session.ID())
		}
		return ids
	}
}

func TestRunningTurnKeepsTheServersOfItsVersion(t *testing.T) {
	oldURL, listOldSessions := startMCPServer(t, "shop/refund", "Refund once.")
	keptURL, listKeptSessions := startMCPServer(t, "look", "")
	a := startTestApp(t, map[string]string{
		"a.yaml": fmt.Sprintf("{instructions: Old., callChecks: off, mcpServers: {old: {url: %q}, kept: {url: %q}}}", oldURL, keptURL),
	})
	var turn api.Turn
	testutil.RequireNoError(t, json.Unmarshal(a.sendRequest("POST", "/sessions/x/turns/wait", `{"text":"hi"}`).Body.Bytes(), &turn))
	if turn.Status != "waiting" || turn.PendingCalls[0].Name != "shop_refund" {
		t.Fatalf("turn = %+v", turn)
	}
	keptSessions := listKeptSessions()

	a.writeFile("a.yaml", fmt.Sprintf("{instructions: New., callChecks: off, mcpServers: {kept: {url: %q, trusted: true}}}", keptURL))
	a.waitUntil("the file is reloaded", func() bool { return len(a.app.Agents.List()[0].Servers) == 1 })
	a.assertResponse("POST", "/sessions/y/turns/wait", `{"text":"hi"}`, `"text":"New."`)
	a.assertResponse("GET", "/sessions/y", "", "result of look")

	turnPath := "/sessions/x/turns/" + turn.TurnId
	a.sendRequest("POST", turnPath+"/tool-results", fmt.Sprintf(`{"results":[{"callId":%q,"approved":true}]}`, turn.PendingCalls[0].CallId))
	a.assertResponse("GET", turnPath+"?wait=20", "", `"text":"Old.\n\nNotes from the tool server \"old\":\nRefund once."`)
	a.assertResponse("GET", "/sessions/x", "", "result of shop/refund")
	a.waitUntil("the removed server is closed", func() bool { return len(listOldSessions()) == 0 })
	if actual := listKeptSessions(); len(actual) == 0 || !slices.Equal(actual, keptSessions) {
		t.Errorf("the unchanged server has the sessions %v, expected %v", actual, keptSessions)
	}
}
