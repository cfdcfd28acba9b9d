//go:build linux

package reliability

import (
	"errors"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"hearth/test/binary"
	"hearth/test/reliability/probe"
	"hearth/test/testutil"
)

// startLongTurn starts a long answer on the real model, and returns after its first text.
func startLongTurn(t *testing.T, client *probe.Client, sessionID string) *probe.Stream {
	t.Helper()
	stream := testutil.Must(client.OpenStream("POST /sessions/"+sessionID+"/turns", object{"text": "Write a very long story about a dragon.", "options": object{"temperature": 0}}))(t)
	t.Cleanup(stream.Close)
	testutil.Must(stream.ReadUntil("text_message"))(t)
	return stream
}

// stoppedRuntimeTimeout is the health check's timeout plus its interval and a margin.
const stoppedRuntimeTimeout = 5*time.Second + responseTimeout

func TestRuntimeFailureDuringGeneration(t *testing.T) {
	for name, signal := range map[string]syscall.Signal{"killed": syscall.SIGKILL, "stopped": syscall.SIGSTOP} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			client := startWithTestModel(t, nil)
			assertControlUnchanged, stream, pid := createControlSession(t, client), startLongTurn(t, client, "a"), findRuntimePid(client)
			sendSignal(t, pid, signal)
			assertMaxDuration(t, stoppedRuntimeTimeout, "turn failure", func() { assertTurnError(t, testutil.Must(stream.ReadToEnd())(t).Error, "engine_failed", "again") })
			assertLastEntry(t, client, "a", "failed", stream.Text)
			assertControlUnchanged()
			assertTurnCompletes(t, client, "a")
			if restartCount := testutil.Must(client.FetchMetrics())(t)["hearth_runtime_restarts_total"]; restartCount != 1 || isProcessAlive(pid) {
				t.Errorf("%v restarts; the old runtime is alive: %t", restartCount, isProcessAlive(pid))
			}
		})
	}
}

func TestDeleteKillsAnUnresponsiveRuntime(t *testing.T) {
	t.Parallel()
	client := startWithTestModel(t, nil)
	assertControlUnchanged, stream, pid := createControlSession(t, client), startLongTurn(t, client, "a"), findRuntimePid(client)
	sendSignal(t, pid, syscall.SIGSTOP)
	assertMaxDuration(t, stoppedRuntimeTimeout, "DELETE while the runtime is stopped", func() { testutil.Must(client.DoRequest("DELETE /sessions/a", nil))(t) })
	if !probe.WaitUntil(time.Second, func() bool { return !isProcessAlive(pid) }) {
		t.Error("DELETE returned while the stopped runtime still held the conversation")
	}
	if finishEvent := testutil.Must(stream.ReadToEnd())(t); finishEvent.Status != "cancelled" {
		t.Errorf("expected status cancelled, got %s", finishEvent.Data)
	}
	assertControlUnchanged()
	assertTurnCompletes(t, client, "a")
}

func TestRuntimeFailingAtEachStart(t *testing.T) {
	t.Parallel()
	startLogPath := filepath.Join(t.TempDir(), "starts")
	failingRuntimePath := writeTempFile(t, "llama-server", versionOnlyRuntime+"[ $1 = --model ] && echo >>'"+startLogPath+"'\necho 'no such instruction' >&2\nexit 3\n")
	client := startHearth(t, nil, buildRuntimeArgs(t, "--llama-server", failingRuntimePath)...)
	assertControlUnchanged := createControlSession(t, client)
	startTime := time.Now()
	for range 20 {
		assertMaxDuration(t, responseTimeout, "turn failure", func() {
			assertTurnError(t, runShortTurn(t, client, "control", "Hello").Error, "model_failed", "exit status 3", "no such instruction")
		})
	}
	const startsPerAttempt = 2 // with and without the tuning flags
	if startCount, maxStartCount := len(testutil.Must(os.ReadFile(startLogPath))(t)), startsPerAttempt*(2+int(time.Since(startTime)/(2*time.Second))); startCount > maxStartCount {
		t.Errorf("the runtime was started %d times in %s", startCount, time.Since(startTime))
	}
	if status := testutil.Must(client.FetchStatus())(t); status.Model.State != "failed" || status.Model.Error == nil {
		t.Errorf("the status is %+v", status.Model)
	}
	assertControlUnchanged()
}

func TestTruncatedModelLogsOneError(t *testing.T) {
	t.Parallel()
	model := testutil.Must(os.Open(binary.TestModel(t)))(t)
	defer func() { testutil.RequireNoError(t, model.Close()) }()
	for name, size := range map[string]int64{"in the header": 1000, "in the tensors": 8 << 20} {
		t.Run(name, func(t *testing.T) {
			path := writeTempFile(t, "truncated.gguf", string(testutil.Must(io.ReadAll(io.NewSectionReader(model, 0, size)))(t)))
			client := startHearth(t, nil, "--model", path, "--log-level", "warn")
			assertTurnError(t, runShortTurn(t, client, "a", "Hello").Error, "model_failed", path, "download it again")
			client.Stop()
			if log := client.Stderr(); strings.Count(log, path) != 1 || strings.Contains(log, "goroutine") {
				t.Errorf("expected one error in the log: %s", log)
			}
		})
	}
}

func TestPortInUseLogsOneError(t *testing.T) {
	t.Parallel()
	listener := testutil.Must(net.Listen("tcp", "127.0.0.1:0"))(t)
	defer func() { testutil.RequireNoError(t, listener.Close()) }()
	cmd := exec.Command(testutil.Must(buildHearth())(t), buildRemoteEngineArgs(testutil.Must(startSharedMock())(t), "--addr", listener.Addr().String(), "--no-auth", "--exit-with-stdin")...)
	cmd.Env = []string{runtimeSourceVariable}
	output, err := cmd.CombinedOutput()
	if exitError, ok := errors.AsType[*exec.ExitError](err); !ok || exitError.ExitCode() != 1 || strings.Count(string(output), "\n") != 1 {
		t.Errorf("expected one line and exit status 1, got %v: %s", err, output)
	}
	assertContains(t, string(output), listener.Addr().String(), "already in use", "--addr")
}
