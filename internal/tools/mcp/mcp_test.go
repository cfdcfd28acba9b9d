package mcp

import (
	"context"
	"errors"
	"io"
	"net"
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
)

func callTool(ctx context.Context, t *testing.T, servers *Servers, name, args string) tools.Result {
	t.Helper()
	declaredTools, err := servers.ListTools(t.Context())
	index := slices.IndexFunc(declaredTools, func(tool *tools.Tool) bool { return tool.Name == name })
	if err != nil || index < 0 {
		t.Fatalf("no tool %s: %v, %+v", name, err, servers.Status())
	}
	return declaredTools[index].Run(ctx, []byte(args))
}

// assertResult calls a tool and checks that the body contains expected, which has the prefix "error: " for an error.
func assertResult(t *testing.T, servers *Servers, name, args, expected string) {
	t.Helper()
	expected, isError := strings.CutPrefix(expected, "error: ")
	if actual := callTool(t.Context(), t, servers, name, args); actual.IsError != isError || !strings.Contains(string(actual.Body), expected) {
		t.Errorf("%s = %s (error %v), expected %s", name, actual.Body, actual.IsError, expected)
	}
}

func assertStatus(t *testing.T, servers *Servers, state tools.ServerState, expectedError string) {
	t.Helper()
	if _, err := servers.ListTools(t.Context()); err != nil {
		t.Fatal(err)
	}
	if actual := servers.Status()[0]; actual.State != state || !strings.Contains(actual.Error, expectedError) {
		t.Errorf("status = %+v, expected %s with %q", actual, state, expectedError)
	}
}

// memoryServer is a server on an in-memory pipe, for tests on a fake clock.
type memoryServer struct {
	dialCount   atomic.Int32
	unavailable atomic.Bool
	conn        atomic.Pointer[net.Conn]
}

func (m *memoryServer) startServers(t *testing.T, serveConnection func(io.Reader, io.Writer), config Config) *Servers {
	dialPipe := func(Config) (endpoint, error) {
		m.dialCount.Add(1)
		if m.unavailable.Load() {
			return endpoint{}, errors.New("down")
		}
		clientEnd, serverEnd := net.Pipe()
		m.conn.Store(&serverEnd)
		go serveConnection(serverEnd, serverEnd)
		return endpoint{transport: &sdk.IOTransport{Reader: clientEnd, Writer: clientEnd}, disconnect: clientEnd.Close}, nil
	}
	servers := (&Servers{log: zerolog.Nop(), dial: dialPipe}).Derive([]Config{config})
	t.Cleanup(servers.Close)
	return servers
}

func TestAllowList(t *testing.T) {
	servers := new(memoryServer).startServers(t, serveFake, Config{Tools: []string{"echo", "absent", "unusable", "reject"}, Trusted: []string{"echo"}})
	declaredTools, err := servers.ListTools(t.Context())
	if err != nil || len(declaredTools) != 2 || !slices.Equal(servers.Status()[0].Tools, []string{"echo", "reject"}) {
		t.Fatalf("%v, %+v", err, servers.Status())
	}
	if echo := declaredTools[0]; echo.NeedsApproval || !declaredTools[1].NeedsApproval || echo.Description != "Echoes." || string(echo.Schema.ForModel()) != orderedSchema {
		t.Errorf("echo = %+v with %s", echo.Spec, echo.Schema.ForModel())
	}
	assertStatus(t, servers, Ready, "no tool named absent; it has: unusable, env")
	assertStatus(t, servers, Ready, `tool "unusable": parameters: at #/$ref`)
	assertResult(t, servers, "reject", "{}", "error: no such method")
	var calls sync.WaitGroup
	for _, args := range []string{`{"z":12345678901234567890,"a":1.50}`, `{"z":2}`, `{"m":"é"}`} {
		calls.Go(func() { assertResult(t, servers, "echo", args, args) })
	}
	calls.Wait()
	if allocationCount := testing.AllocsPerRun(100, func() { _, _ = servers.ListTools(context.Background()) }); allocationCount != 0 {
		t.Errorf("Tools allocates %v times", allocationCount)
	}
}

func TestInitializationTimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		servers := new(memoryServer).startServers(t, func(input io.Reader, _ io.Writer) { _, _ = io.Copy(io.Discard, input) }, Config{Tools: []string{"echo"}})
		startTime := time.Now()
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if _, err := servers.ListTools(ctx); !errors.Is(err, context.DeadlineExceeded) || servers.Status()[0].State != Starting {
			t.Errorf("%v, %+v", err, servers.Status())
		}
		assertStatus(t, servers, Failed, "did not initialise within 20s")
		time.Sleep(time.Second) // during the second attempt, on which Tools does not block
		assertStatus(t, servers, Failed, "")
		if elapsed := time.Since(startTime); elapsed != defaultStartTimeout+time.Second {
			t.Errorf("waited %s", elapsed)
		}
	})
}

func TestCallTimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := new(memoryServer)
		servers := server.startServers(t, serveFake, Config{Tools: []string{"echo", "slow", "freeze"}})
		assertResult(t, servers, "slow", "{}", `error: {"error":"outcome_unknown","detail":"The tool did not respond within 1m0s`)
		time.Sleep(time.Hour)
		if server.dialCount.Load() != 1 {
			t.Error("a server that still answers was restarted")
		}
		assertResult(t, servers, "freeze", "{}", "error: did not respond")
		time.Sleep(probeTimeout + time.Second)
		assertResult(t, servers, "echo", `{"z":1}`, `{"z":1}`)
	})
}

func TestReconnectAfterOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := new(memoryServer)
		servers := server.startServers(t, serveFake, Config{Tools: []string{"echo"}})
		assertStatus(t, servers, Ready, "")
		server.unavailable.Store(true)
		_ = (*server.conn.Load()).Close()
		time.Sleep(24 * time.Hour)
		if dialCount := server.dialCount.Load(); dialCount < 3 || dialCount > 8 {
			t.Errorf("%d attempts in an idle day", dialCount)
		}
		assertStatus(t, servers, Failed, "down")
		assertResult(t, servers, "echo", "{}", `error: "server_unavailable","executed":false`)
		server.unavailable.Store(false)
		assertResult(t, servers, "echo", `{"z":1}`, `{"z":1}`)
		servers.Close()
		assertResult(t, servers, "echo", "{}", `error: "server_unavailable","executed":false`)
	})
}

func TestServerFaultsAreReported(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := new(memoryServer)
		server.unavailable.Store(true)
		servers := server.startServers(t, serveFake, Config{Name: "shop", Tools: []string{"echo", "absent"}, Required: true})
		time.Sleep(time.Hour)
		expected := []tools.ServerFault{{Server: "shop", Detail: "down", Unavailable: true, Required: true}}
		if faults := servers.ListFaults(t.Context()); !slices.Equal(faults, expected) {
			t.Errorf("faults = %+v", faults)
		}
		server.unavailable.Store(false)
		if faults := servers.ListFaults(t.Context()); len(faults) != 1 || faults[0].Unavailable || !strings.Contains(faults[0].Detail, "no tool named absent") {
			t.Errorf("faults after recovery = %+v", faults)
		}
	})
}
