package mcp

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/rs/zerolog"
)

// newSDKHandler serves echo, and disconnect, which closes its connection during the call.
func newSDKHandler(t *testing.T, options sdk.StreamableHTTPOptions, disconnect func()) http.Handler {
	server := sdk.NewServer(&sdk.Implementation{Name: "test", Version: "1"}, nil)
	for _, name := range []string{"echo", "disconnect"} {
		server.AddTool(&sdk.Tool{Name: name, InputSchema: json.RawMessage(orderedSchema)},
			func(_ context.Context, request *sdk.CallToolRequest) (*sdk.CallToolResult, error) {
				if name == "disconnect" {
					disconnect()
				}
				return &sdk.CallToolResult{StructuredContent: request.Params.Arguments}, nil
			})
	}
	t.Cleanup(func() {
		for session := range server.Sessions() {
			_ = session.Close()
		}
	})
	return sdk.NewStreamableHTTPHandler(func(*http.Request) *sdk.Server { return server }, &options)
}

func TestHTTP(t *testing.T) {
	for _, options := range []sdk.StreamableHTTPOptions{{}, {JSONResponse: true}, {Stateless: true}} {
		t.Run(fmt.Sprintf("json=%v,stateless=%v", options.JSONResponse, options.Stateless), func(t *testing.T) {
			var handler atomic.Value
			httpServer := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				switch {
				case r.Header.Get("Authorization") != "Bearer right" || r.URL.RawQuery != "key=secret":
					w.WriteHeader(http.StatusUnauthorized)
				case r.URL.Path == "/mcp":
					http.Redirect(w, r, "/mcp/?key=secret", http.StatusTemporaryRedirect)
				case r.Header.Get("Mcp-Session-Id") != "" && r.Header.Get(versionHeader) == "":
					t.Error("a request does not state the protocol version")
				default:
					handler.Load().(http.Handler).ServeHTTP(w, r)
				}
			}))
			defer httpServer.Close()
			var disconnectCount atomic.Int32
			restartServer := func() {
				handler.Store(newSDKHandler(t, options, func() {
					disconnectCount.Add(1)
					httpServer.CloseClientConnections()
				}))
			}
			restartServer()
			config := Config{URL: httpServer.URL + "/mcp?key=secret", Headers: map[string]string{"Authorization": "Bearer right"}, Tools: []string{"echo", "disconnect"}}
			servers := Start([]Config{config}, zerolog.Nop())
			defer servers.Close()
			const args = `{"z":12345678901234567890,"a":1.50}`
			assertResult(t, servers, "echo", args, args)
			restartServer()
			assertResult(t, servers, "echo", args, args)
			assertResult(t, servers, "disconnect", "{}", "error: may or may not have run")
			if disconnectCount.Load() != 1 {
				t.Errorf("the tool ran %d times", disconnectCount.Load())
			}
			assertResult(t, servers, "echo", args, args)

			config.Headers = nil
			unauthorizedServers := Start([]Config{config}, zerolog.Nop())
			defer unauthorizedServers.Close()
			assertStatus(t, unauthorizedServers, Failed, "Unauthorized")
		})
	}
}

func TestHTTPDoesNotLeakSecrets(t *testing.T) {
	redirectTarget := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("the redirect was followed") }))
	defer redirectTarget.Close()
	redirectServer := httptest.NewServer(http.RedirectHandler(redirectTarget.URL, http.StatusTemporaryRedirect))
	defer redirectServer.Close()
	abortingServer := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }))
	defer abortingServer.Close()
	for url, expected := range map[string]string{redirectServer.URL: "outside the origin", abortingServer.URL: abortingServer.URL} {
		servers := Start([]Config{{URL: url + "/secret?key=secret", Tools: []string{"echo"}}}, zerolog.Nop())
		assertStatus(t, servers, Failed, expected)
		if strings.Contains(servers.Status()[0].Error, "secret") {
			t.Errorf("status = %+v", servers.Status())
		}
		servers.Close()
	}
}

func TestHTTPCloseWhileStalled(t *testing.T) {
	requestReceived := make(chan struct{}, 1)
	httpServer := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		signalChannel(requestReceived)
		<-r.Context().Done()
	}))
	defer httpServer.Close()
	servers := Start([]Config{{URL: httpServer.URL, Tools: []string{"echo"}}}, zerolog.Nop())
	<-requestReceived
	assertReturnsBeforeTimeout(t, "Close", servers.Close)
}

func TestHTTPConnectionRefusedMeansNotExecuted(t *testing.T) {
	httpServer := httptest.NewUnstartedServer(newSDKHandler(t, sdk.StreamableHTTPOptions{}, nil))
	httpServer.Config.SetKeepAlivesEnabled(false)
	httpServer.Start()
	servers := Start([]Config{{URL: httpServer.URL, Tools: []string{"echo"}}}, zerolog.Nop())
	defer servers.Close()
	assertStatus(t, servers, Ready, "")
	_ = httpServer.Listener.Close()
	httpServer.CloseClientConnections() // the stream of notifications
	httpServer.Close()
	assertResult(t, servers, "echo", "{}", `error: "server_unavailable","executed":false`)
}
