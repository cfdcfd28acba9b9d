package mcp

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/rs/zerolog"

	"hearth/internal/tools"
	"hearth/test/testutil"
)

// newNamedServer returns a server whose tools answer with "SERVER ran TOOL".
func newNamedServer(serverName, instructions string, toolNames ...string) *sdk.Server {
	server := sdk.NewServer(&sdk.Implementation{Name: serverName, Version: "1"}, &sdk.ServerOptions{Instructions: instructions})
	for _, name := range toolNames {
		addTool(server, serverName, &sdk.Tool{Name: name})
	}
	return server
}

func addTool(server *sdk.Server, serverName string, tool *sdk.Tool) {
	tool.InputSchema = json.RawMessage(`{"type":"object"}`)
	server.AddTool(tool, func(context.Context, *sdk.CallToolRequest) (*sdk.CallToolResult, error) {
		return &sdk.CallToolResult{Content: []sdk.Content{&sdk.TextContent{Text: serverName + " ran " + tool.Name}}}, nil
	})
}

// memoryServers connects each Config to the server of its name, and counts the open connections.
type memoryServers struct {
	byName               map[string]*sdk.Server
	dialCount, openCount atomic.Int32
}

func (m *memoryServers) startServers(t *testing.T, configs []Config, reservedNames ...string) *Servers {
	dialMemory := func(config Config) (endpoint, error) {
		clientEnd, serverEnd := sdk.NewInMemoryTransports()
		session, err := m.byName[config.Name].Connect(context.Background(), serverEnd, nil)
		m.dialCount.Add(1)
		m.openCount.Add(1)
		return endpoint{transport: clientEnd, disconnect: func() error {
			m.openCount.Add(-1)
			go func() { _ = session.Close() }() // it waits for the client's subscription to end
			return nil
		}}, err
	}
	servers := (&Servers{log: zerolog.Nop(), dial: dialMemory}).Derive(configs, reservedNames...)
	t.Cleanup(servers.Close)
	return servers
}

func listNames(t *testing.T, servers *Servers) (names []string) {
	t.Helper()
	for _, tool := range testutil.Must(servers.ListTools(t.Context()))(t) {
		names = append(names, tool.Name)
	}
	return names
}

func assertNames(t *testing.T, actual []string, expected ...string) {
	t.Helper()
	if !slices.Equal(actual, expected) {
		t.Errorf("names = %q, expected %q", actual, expected)
	}
}

func TestClashingAndInvalidNamesAreMappedBack(t *testing.T) {
	longName := strings.Repeat("a", 70)
	backends := &memoryServers{byName: map[string]*sdk.Server{
		"my docs": newNamedServer("docs", "", "search", "clock", longName+"1", longName+"2"),
		"web":     newNamedServer("web", "", "search", "github/list_issues", "a/b", "a_b", "検索", "取得"),
	}}
	servers := backends.startServers(t, []Config{{Name: "my docs"}, {Name: "web", Trusted: []string{"github/*"}}}, "clock")
	results := map[string]string{}
	for _, tool := range testutil.Must(servers.ListTools(t.Context()))(t) {
		results[tool.Name] = string(tool.Run(t.Context(), nil).Body)
		if !tools.IsValidName(tool.Name) || tool.NeedsApproval == (tool.Name == "github_list_issues") {
			t.Errorf("tool = %+v", tool.Spec)
		}
	}
	for name, expected := range map[string]string{
		"my_docs_search": `"docs ran search"`, "web_search": `"web ran search"`, "my_docs_clock": `"docs ran clock"`,
		"github_list_issues": `"web ran github/list_issues"`, "a_b": `"web ran a_b"`, "web_a_b": `"web ran a/b"`,
	} {
		if results[name] != expected {
			t.Errorf("%s = %s, expected %s", name, results[name], expected)
		}
	}
	if len(results) != 10 {
		t.Errorf("results = %v, expected 10 tools", results)
	}
}

func TestGlobsSelectTools(t *testing.T) {
	backends := &memoryServers{byName: map[string]*sdk.Server{"files": newNamedServer("files", "", "read_a", "read_b", "read_secret", "write", "fs/stat")}}
	servers := backends.startServers(t, []Config{{Name: "files", Tools: []string{"read_b", "read_*", "*stat", "move_*"}, ExcludedTools: []string{"*secret"}}})
	assertNames(t, servers.ListKnownNames(), "read_b")
	assertNames(t, listNames(t, servers), "read_b", "read_a", "fs_stat")
	assertStatus(t, servers, Ready, "no tool named move_*")
}

func TestToolsBeyondTheLimitAreReported(t *testing.T) {
	backends := &memoryServers{byName: map[string]*sdk.Server{"a": newNamedServer("a", "", "x", "y", "z")}}
	servers := backends.startServers(t, []Config{{Name: "a"}}, make([]string, tools.MaxTools-1)...)
	assertNames(t, listNames(t, servers), "x")
	assertStatus(t, servers, Ready, "its last 2 tools exceed")
}

func TestInstructionsAndAnnotations(t *testing.T) {
	server := newNamedServer("a", "Call read first. "+strings.Repeat("é", maxInstructionBytes), "erase")
	addTool(server, "a", &sdk.Tool{Name: "read", Annotations: &sdk.ToolAnnotations{ReadOnlyHint: true}})
	addTool(server, "a", &sdk.Tool{Name: "write", Annotations: &sdk.ToolAnnotations{DestructiveHint: new(false)}})
	backends := &memoryServers{byName: map[string]*sdk.Server{"a": server, "empty": newNamedServer("empty", "Unused.")}}
	declared := testutil.Must(backends.startServers(t, []Config{{Name: "a"}, {Name: "empty"}}).ListTools(t.Context()))(t)
	var hints []string
	for _, tool := range declared {
		hints = append(hints, fmt.Sprint(tool.Name, " ", tool.ReadOnly, tool.Destructive, tool.NeedsApproval))
	}
	assertNames(t, hints, "erase false true true", "read true false true", "write false false true")
	if text := tools.FormatServerInstructions(declared); strings.Count(text, "Call read first.") != 1 || strings.Contains(text, "Unused") || len(text) > maxInstructionBytes+100 {
		t.Errorf("instructions = %.100q, %d bytes", text, len(text))
	}
}

func TestListChangedKeepsUnchangedTools(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := newNamedServer("a", "", "kept", "removed")
		servers := (&memoryServers{byName: map[string]*sdk.Server{"a": server}}).startServers(t, []Config{{Name: "a"}})
		before := testutil.Must(servers.ListTools(t.Context()))(t)
		synctest.Wait()
		server.RemoveTools("removed")
		addTool(server, "a", &sdk.Tool{Name: "new"})
		time.Sleep(time.Second)
		assertNames(t, listNames(t, servers), "kept", "new")
		if after := testutil.Must(servers.ListTools(t.Context()))(t); after[0] != before[0] {
			t.Error("the unchanged tool was rebuilt")
		}
		assertResult(t, servers, "kept", "{}", "a ran kept")
		addTool(server, "a", &sdk.Tool{Name: "derived"})
		time.Sleep(time.Second)
		if after := testutil.Must(servers.ListTools(t.Context()))(t); before[0].Server.HasChangedAfterCall || !after[0].Server.HasChangedAfterCall {
			t.Errorf("server = %+v before the call and %+v after it, expected HasChangedAfterCall only after it", before[0].Server, after[0].Server)
		}
	})
}

func TestDerivedSetSharesUnchangedServers(t *testing.T) {
	backends := &memoryServers{byName: map[string]*sdk.Server{"a": newNamedServer("a", "", "x", "y"), "b": newNamedServer("b", "", "z")}}
	first := backends.startServers(t, []Config{{Name: "a", Tools: []string{"x"}}, {Name: "b"}})
	second := first.Derive([]Config{{Name: "a", Trusted: []string{"*"}}, {Name: "b", Args: []string{"--changed"}}})
	assertNames(t, listNames(t, first), "x", "z")
	assertNames(t, listNames(t, second), "x", "y", "z")
	assertResult(t, first, "z", "{}", "b ran z")
	first.Close()
	assertResult(t, second, "y", "{}", "a ran y")
	if dialCount, openCount := backends.dialCount.Load(), backends.openCount.Load(); dialCount != 3 || openCount != 2 {
		t.Errorf("%d connections were made and %d are open, expected 3 and 2", dialCount, openCount)
	}
	second.Close()
	if openCount := backends.openCount.Load(); openCount != 0 {
		t.Errorf("%d connections are open", openCount)
	}
}

func startHTTPServers(t *testing.T, server *sdk.Server, handler http.Handler, config Config) *Servers {
	httpServer := httptest.NewServer(handler)
	config.URL = httpServer.URL + "/mcp"
	servers := Start([]Config{config}, zerolog.Nop())
	t.Cleanup(func() {
		servers.Close()
		for session := range server.Sessions() {
			_ = session.Close()
		}
		httpServer.Close()
	})
	assertStatus(t, servers, Ready, "")
	return servers
}

func TestListChangedOverHTTP(t *testing.T) {
	for _, transport := range []string{"streamable", "sessionless", "sse", "sse as fallback"} {
		t.Run(transport, func(t *testing.T) {
			server := newNamedServer("a", "", "old")
			getServer := func(*http.Request) *sdk.Server { return server }
			var handler http.Handler = sdk.NewStreamableHTTPHandler(getServer, &sdk.StreamableHTTPOptions{Stateless: transport == "sessionless"})
			if strings.HasPrefix(transport, "sse") {
				handler = sdk.NewSSEHandler(getServer, nil)
			}
			servers := startHTTPServers(t, server, handler, Config{IsSSE: transport == "sse"})
			assertResult(t, servers, "old", "{}", "a ran old")
			for _, name := range []string{"first", "second"} { // the second change follows the opening of every stream
				for deadline := time.Now().Add(10 * time.Second); !slices.Contains(listNames(t, servers), name) && time.Now().Before(deadline); {
					addTool(server, "a", &sdk.Tool{Name: name})
					time.Sleep(50 * time.Millisecond)
				}
				assertResult(t, servers, name, "{}", "a ran "+name)
			}
		})
	}
}

func TestCallsOnAnExpiredSessionAreSentAgain(t *testing.T) {
	const errorFormat = `{"jsonrpc":"2.0","id":null,"error":{"code":%d,"message":%q}}`
	for _, c := range []struct {
		status         int
		body, expected string
	}{
		{http.StatusBadRequest, fmt.Sprintf(errorFormat, -32000, "Bad Request: No valid session ID provided"), "a ran x"},
		{http.StatusBadRequest, "", "a ran x"},
		{http.StatusNotFound, fmt.Sprintf(errorFormat, -32001, "Session not found"), "a ran x"},
		{http.StatusBadRequest, strings.Replace(fmt.Sprintf(errorFormat, -32602, "Invalid arguments"), "null", "1", 1), "error: Invalid arguments"},
	} {
		server := newNamedServer("a", "", "x")
		handler := sdk.NewStreamableHTTPHandler(func(*http.Request) *sdk.Server { return server }, nil)
		var expiredIDs sync.Map
		servers := startHTTPServers(t, server, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if _, isExpired := expiredIDs.Load(r.Header.Get(sessionHeader)); isExpired {
				http.Error(w, c.body, c.status)
				return
			}
			handler.ServeHTTP(w, r)
		}), Config{})
		for session := range server.Sessions() {
			expiredIDs.Store(session.ID(), true)
		}
		var calls sync.WaitGroup
		for range 4 {
			calls.Go(func() { assertResult(t, servers, "x", "{}", c.expected) })
		}
		calls.Wait()
	}
}

func TestStartTimeout(t *testing.T) {
	for expected, config := range map[time.Duration]Config{
		defaultStartTimeout: {Command: "node"}, downloadStartTimeout: {Command: "/opt/bin/npx.cmd"}, time.Second: {Command: "npx", StartTimeout: time.Second},
	} {
		if actual := config.getStartTimeout(); actual != expected {
			t.Errorf("the start timeout of %+v is %s, expected %s", config, actual, expected)
		}
	}
}
