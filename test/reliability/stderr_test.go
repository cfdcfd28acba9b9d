//go:build linux

package reliability

import (
	"encoding/json"
	"os"
	"os/exec"
	"testing"

	"golang.org/x/sys/unix"

	"hearth/test/binary"
	"hearth/test/reliability/probe"
	"hearth/test/testutil"
)

// newFullPipe returns the write end of a pipe on which every write blocks.
func newFullPipe(t *testing.T) *os.File {
	reader, writer, err := os.Pipe()
	testutil.RequireNoError(t, err)
	t.Cleanup(func() {
		testutil.RequireNoError(t, reader.Close())
		testutil.RequireNoError(t, writer.Close())
	})
	capacity := testutil.Must(unix.FcntlInt(writer.Fd(), unix.F_GETPIPE_SZ, 0))(t)
	testutil.Must(writer.Write(make([]byte, capacity)))(t)
	return writer
}

func TestUnreadStderrBlocksNeitherRequestsNorExit(t *testing.T) {
	t.Parallel()
	args := buildRemoteEngineArgs(testutil.Must(startSharedMock())(t), "--addr", "127.0.0.1:0", "--no-auth", "--log-level", "debug", "--exit-with-stdin")
	command := exec.CommandContext(t.Context(), testutil.Must(buildHearth())(t), args...)
	command.Env, command.Stderr = []string{runtimeSourceVariable, "HOME=" + t.TempDir()}, newFullPipe(t)
	stdin, stdout := testutil.Must(command.StdinPipe())(t), testutil.Must(command.StdoutPipe())(t)
	testutil.RequireNoError(t, command.Start())
	server := &binary.Server{}
	testutil.RequireNoError(t, json.NewDecoder(stdout).Decode(server))
	client := probe.New(server, responseTimeout)

	for range 700 { // two log lines each
		assertTurnError(t, runShortTurn(t, client, "a", "fail").Error, "engine_failed")
	}
	assertTurnCompletes(t, client, "b")
	if droppedLineCount := testutil.Must(client.FetchMetrics())(t)["hearth_log_lines_dropped_total"]; droppedLineCount == 0 {
		t.Error("hearth_log_lines_dropped_total is 0")
	}
	testutil.RequireNoError(t, stdin.Close())
	assertMaxDuration(t, responseTimeout, "exit", func() { testutil.RequireNoError(t, command.Wait()) })
}
