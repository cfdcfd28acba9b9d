package mcp

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/rs/zerolog"
)

func startServerProcess(t *testing.T, fault string) *Servers {
	t.Helper()
	executablePath, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	directory := filepath.Join(t.TempDir(), "workdir")
	if err := os.Mkdir(directory, 0o700); err != nil {
		t.Fatal(err)
	}
	servers := Start([]Config{{
		Command: executablePath, Dir: directory, Env: map[string]string{"FAKE_MCP": fault, "API_KEY": "secret-api-key", "GORACE": "atexit_sleep_ms=0"},
		Tools: []string{"echo", "env", "flood", "exit", "slow", "stop-reading", "spawn"},
	}}, zerolog.Nop())
	t.Cleanup(servers.Close)
	return servers
}

func TestServerProcess(t *testing.T) {
	t.Setenv("HEARTH_TOKEN", "secret")
	servers := startServerProcess(t, "none")
	if env := string(callTool(t.Context(), t, servers, "env", "{}").Body); strings.Contains(env, "HEARTH_TOKEN") || !strings.Contains(env, "PATH=") || !strings.Contains(env, "workdir ") {
		t.Errorf("directory and environment: %s", env)
	}
	assertResult(t, servers, "flood", "{}", "done")
	assertResult(t, servers, "exit", "{}", `error: {"error":"outcome_unknown"`)
	assertResult(t, servers, "echo", `{"z":1}`, `{"z":1}`)
}

func TestServerProcessDoesNotStart(t *testing.T) {
	failingServers := startServerProcess(t, "broken")
	assertStatus(t, failingServers, Failed, "exit status 7")
	assertStatus(t, failingServers, Failed, "Error: no database for ${API_KEY}")
	if size := len(failingServers.Status()[0].Error); size > 2000 {
		t.Errorf("the error has %d bytes", size)
	}
	assertStatus(t, startServerProcess(t, "usage"), Failed, "Usage: fake DIRECTORY")
	servers := Start([]Config{{Command: filepath.Join(t.TempDir(), "absent"), Tools: []string{"echo"}}}, zerolog.Nop())
	defer servers.Close()
	assertStatus(t, servers, Failed, "install or build it")
}

func TestLinesOnStdoutThatAreNotMessagesAreSkipped(t *testing.T) {
	servers := startServerProcess(t, "logs-to-stdout")
	assertStatus(t, servers, Ready, "")
	assertResult(t, servers, "echo", `{"z":1}`, `{"z":1}`)
	assertResult(t, servers, "echo", `{"z":2}`, `{"z":2}`)
}

func FuzzMessageReader(f *testing.F) {
	f.Add("banner\nready> {\"jsonrpc\":\"2.0\",\"id\":1,\"result\":{}}\r\n[{\"jsonrpc\":\"2.0\",\"method\":\"ping\"}]\n{")
	f.Fuzz(func(t *testing.T, stdout string) {
		messages, err := io.ReadAll(newMessageReader(io.NopCloser(strings.NewReader(stdout)), io.Discard))
		for line := range strings.Lines(string(messages)) {
			if err != nil || !json.Valid([]byte(line)) {
				t.Fatalf("read %q, %v", line, err)
			}
		}
	})
}

func assertReturnsBeforeTimeout(t *testing.T, operation string, run func()) {
	t.Helper()
	startTime := time.Now()
	run()
	if time.Since(startTime) > 4*time.Second {
		t.Errorf("%s took %s", operation, time.Since(startTime))
	}
}

func TestServerProcessStopsReading(t *testing.T) {
	servers := startServerProcess(t, "none")
	assertStatus(t, servers, Ready, "")
	for _, call := range [][2]string{{"stop-reading", "{}"}, {"echo", `{"m":"` + strings.Repeat("a", 1<<20) + `"}`}} {
		ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
		assertReturnsBeforeTimeout(t, call[0], func() {
			if !callTool(ctx, t, servers, call[0], call[1]).IsError {
				t.Errorf("%s succeeded", call[0])
			}
		})
		cancel()
	}
}

func TestCloseEndsAllProcesses(t *testing.T) {
	assertReturnsBeforeTimeout(t, "Close while starting", startServerProcess(t, "silent").Close)

	servers := startServerProcess(t, "ignores-sigterm")
	var pids [2]int
	if _, err := fmt.Sscanf(string(callTool(t.Context(), t, servers, "spawn", "{}").Body), `"%d %d"`, &pids[0], &pids[1]); err != nil {
		t.Fatal(err)
	}
	callFailed := make(chan bool)
	go func() { callFailed <- callTool(t.Context(), t, servers, "slow", "{}").IsError }()
	assertResult(t, servers, "echo", "{}", "{}")
	assertReturnsBeforeTimeout(t, "Close", servers.Close)
	if !<-callFailed {
		t.Error("the call in flight succeeded")
	}
	if runtime.GOOS != "linux" {
		return
	}
	for _, pid := range pids {
		assertReturnsBeforeTimeout(t, "process exit", func() {
			for deadline := time.Now().Add(5 * time.Second); time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
				if stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid)); err != nil || strings.Contains(string(stat), ") Z ") {
					return
				}
			}
		})
	}
}
