//go:build linux

// Package reliability runs the real binary with injected faults and invalid input, and
// checks its state afterwards. It reads /proc, so it runs on Linux. The tests
// of long timeouts need -tags slow.
package reliability

import (
	"bytes"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"hearth/api"
	"hearth/test/binary"
	"hearth/test/reliability/probe"
	"hearth/test/testutil"
)

type object = probe.Object

const (
	requestTimeout = time.Minute
	// responseTimeout bounds an operation that must not block, allowing for CPU contention.
	responseTimeout = 5 * time.Second
	// runtimeSourceVariable keeps Hearth from downloading a runtime from GitHub.
	runtimeSourceVariable = "HEARTH_RUNTIME_SOURCE=debian"
)

var buildHearth = sync.OnceValues(func() (string, error) { return binary.Build("./cmd/server") })

var buildOrdersServer = sync.OnceValues(func() (string, error) { return binary.Build("./examples/orders/server") })

// startSharedMock returns the URL of the mock engine that all tests share.
var startSharedMock = sync.OnceValues(func() (string, error) {
	url, stop, err := binary.StartMock()
	stopMock = stop
	return url, err
})

var stopMock func()

func TestMain(m *testing.M) {
	m.Run()
	if stopMock != nil {
		stopMock()
	}
}

func resolveCacheDirectory(t *testing.T) string {
	return testutil.Must(new(binary.NewInstaller()).CachePath())(t)
}

func startHearth(t *testing.T, env []string, args ...string) *probe.Client {
	t.Helper()
	env = append([]string{runtimeSourceVariable, "HEARTH_CACHE_DIR=" + resolveCacheDirectory(t)}, env...)
	server := testutil.Must(binary.Start(testutil.Must(buildHearth())(t), env, args...))(t)
	t.Cleanup(server.Stop)
	return probe.New(server, requestTimeout)
}

func buildRemoteEngineArgs(url string, args ...string) []string {
	return append([]string{"--engine-url", url, "--model", "mock"}, args...)
}

func startWithMockEngine(t *testing.T, args ...string) *probe.Client {
	t.Helper()
	return startHearth(t, nil, buildRemoteEngineArgs(testutil.Must(startSharedMock())(t), args...)...)
}

func buildRuntimeArgs(t *testing.T, args ...string) []string {
	return append([]string{"--model", binary.TestModel(t), "--threads", "1", "--context-size", "1024"}, args...)
}

// startWithTestModel returns once the test model is ready.
func startWithTestModel(t *testing.T, env []string, args ...string) *probe.Client {
	t.Helper()
	client := startHearth(t, env, buildRuntimeArgs(t, args...)...)
	var state api.ModelStatusState
	probe.WaitUntil(requestTimeout, func() bool {
		state = testutil.Must(client.FetchStatus())(t).Model.State
		return state == "ready" || state == "failed"
	})
	if state != "ready" {
		t.Fatalf("model state = %s, expected ready: %s", state, client.Stderr())
	}
	return client
}

var pidPattern = regexp.MustCompile(`"pid":(\d+)`)

// findRuntimePid returns the id of the last runtime process in the log, or 0.
func findRuntimePid(client *probe.Client) (pid int) {
	for _, match := range pidPattern.FindAllStringSubmatch(client.Stderr(), -1) {
		pid, _ = strconv.Atoi(match[1]) // the pattern matches only digits
	}
	return pid
}

// runShortTurn runs a turn of at most 4 output tokens and returns its final state.
func runShortTurn(t *testing.T, client *probe.Client, sessionID, text string) api.Turn {
	t.Helper()
	return testutil.Must(probe.DoJSON[api.Turn](client, "POST /sessions/"+sessionID+"/turns/wait", object{"text": text, "options": object{"maxOutputTokens": 4}}))(t)
}

func assertTurnCompletes(t *testing.T, client *probe.Client, sessionID string) {
	t.Helper()
	if turn := runShortTurn(t, client, sessionID, "Hello"); turn.Status != "completed" {
		t.Errorf("turn status = %s, expected completed: %+v", turn.Status, turn.Error)
	}
}

func assertTurnError(t *testing.T, actual *api.TurnError, code string, substrings ...string) {
	t.Helper()
	if actual == nil || actual.Code != code {
		t.Fatalf("expected error code %s, got %+v", code, actual)
	}
	assertContains(t, actual.Detail, substrings...)
}

func assertContains(t *testing.T, text string, substrings ...string) {
	t.Helper()
	for _, substring := range substrings {
		if !strings.Contains(text, substring) {
			t.Errorf("%q is missing from %q", substring, text)
		}
	}
}

func assertAPIError(t *testing.T, err error, code string, substrings ...string) {
	t.Helper()
	if probe.ErrorCode(err) != code {
		t.Fatalf("expected error code %s, got %v", code, err)
	}
	assertContains(t, err.Error(), substrings...)
}

// assertMaxDuration fails the test if operation takes longer than limit.
func assertMaxDuration(t *testing.T, limit time.Duration, description string, operation func()) {
	t.Helper()
	startTime := time.Now()
	operation()
	elapsed := time.Since(startTime).Round(time.Millisecond)
	t.Logf("%s took %s", description, elapsed)
	if elapsed > limit {
		t.Errorf("%s exceeded the limit of %s", description, limit)
	}
}

const sampleHistory = `{"history":[{"role":"USER","parts":[{"text":"I live in Zürich 🧭."}]},{"role":"MODEL","parts":[{"text":"Noted."}]}]}`

// createControlSession imports the session "control". The returned function
// asserts that it is unchanged and that DELETE returns within responseTimeout.
func createControlSession(t *testing.T, client *probe.Client) (assertControlUnchanged func()) {
	t.Helper()
	before := testutil.Must(client.DoRequest("PUT /sessions/control", sampleHistory))(t)
	return func() {
		t.Helper()
		if after := testutil.Must(client.DoRequest("GET /sessions/control", nil))(t); !bytes.Equal(before, after) {
			t.Errorf("control session changed from %s to %s", before, after)
		}
		assertMaxDuration(t, responseTimeout, "DELETE", func() { testutil.Must(client.DoRequest("DELETE /sessions/control", nil))(t) })
	}
}

// assertLastEntry asserts the status and text of the last history entry.
func assertLastEntry(t *testing.T, client *probe.Client, sessionID, status, text string) {
	t.Helper()
	history := testutil.Must(probe.DoJSON[api.Session](client, "GET /sessions/"+sessionID, nil))(t).History
	if len(history) == 0 {
		t.Fatal("history is empty")
	}
	if lastEntry := history[len(history)-1]; lastEntry.Status == nil || string(*lastEntry.Status) != status || len(lastEntry.Parts) != 1 || *lastEntry.Parts[0].Text != text {
		t.Errorf("expected status %s and text %q in the last entry of %s", status, text, testutil.Must(client.DoRequest("GET /sessions/"+sessionID, nil))(t))
	}
}

func sendSignal(t *testing.T, pid int, signal syscall.Signal) {
	t.Helper()
	if pid <= 1 {
		t.Fatalf("pid %d is not a process of this test", pid)
	}
	testutil.RequireNoError(t, syscall.Kill(pid, signal))
}

// createShortTempDirectory returns a path short enough for a Unix socket, unlike t.TempDir.
func createShortTempDirectory(t *testing.T) string {
	directory := testutil.Must(os.MkdirTemp("", "h"))(t)
	t.Cleanup(func() { testutil.RequireNoError(t, os.RemoveAll(directory)) })
	return directory
}

func writeTempFile(t *testing.T, name, content string) string {
	path := filepath.Join(t.TempDir(), name)
	testutil.RequireNoError(t, os.WriteFile(path, []byte(content), 0o700))
	return path
}
