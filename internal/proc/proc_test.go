//go:build unix

package proc

import (
	"bufio"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"hearth/test/testutil"
)

// scriptWithGrandchild is a child with a grandchild. Both hold standard output open, so the
// end of that output proves that both have exited.
const scriptWithGrandchild = "sleep 60 & echo ready; wait"

// pipeStdout connects cmd's standard output to a reader with a 20 s deadline.
// The caller closes the returned write end once cmd has started.
func pipeStdout(t *testing.T, cmd *exec.Cmd) (*bufio.Reader, io.Closer) {
	t.Helper()
	r, w, err := os.Pipe()
	testutil.RequireNoError(t, err)
	t.Cleanup(func() { _ = r.Close() })
	testutil.RequireNoError(t, r.SetReadDeadline(time.Now().Add(20*time.Second)))
	cmd.Stdout = w
	return bufio.NewReader(r), w
}

// startScript runs a script and waits for its first line.
func startScript(t *testing.T, script string, tempDirectories ...string) (*Process, *bufio.Reader) {
	t.Helper()
	cmd := exec.Command("sh", "-c", script)
	stdout, w := pipeStdout(t, cmd)
	p, err := Start(cmd, tempDirectories...)
	testutil.RequireNoError(t, err)
	t.Cleanup(func() { p.Stop(0) })
	testutil.RequireNoError(t, w.Close())
	_, err = stdout.ReadString('\n')
	testutil.RequireNoError(t, err)
	return p, stdout
}

// readUntilEOF returns the remaining output, once every process that holds the pipe has exited.
func readUntilEOF(t *testing.T, stdout io.Reader) string {
	t.Helper()
	text, err := io.ReadAll(stdout)
	if err != nil {
		t.Fatalf("a process still holds stdout open: %v", err)
	}
	return string(text)
}

func createTempDirectory(t *testing.T) string {
	directory := filepath.Join(t.TempDir(), `it's "$(a)" *`)
	testutil.RequireNoError(t, os.MkdirAll(filepath.Join(directory, "inner"), 0o700))
	return directory
}

func isRemoved(path string) bool {
	_, err := os.Stat(path)
	return errors.Is(err, os.ErrNotExist)
}

func TestExitKillsTheGroup(t *testing.T) {
	directory := createTempDirectory(t)
	p, stdout := startScript(t, "sleep 60 & echo ready; exit 3", directory)
	<-p.Done()
	readUntilEOF(t, stdout)
	if exit, ok := errors.AsType[*exec.ExitError](p.Err()); !ok || exit.ExitCode() != 3 || !isRemoved(directory) {
		t.Errorf("Err = %v, directory removed = %v", p.Err(), isRemoved(directory))
	}
}

func TestGrandchildHoldingStdoutDoesNotDelayDone(t *testing.T) {
	cmd := exec.Command("sh", "-c", "sleep 60 &")
	cmd.Stdout = io.Discard
	p, err := Start(cmd)
	testutil.RequireNoError(t, err)
	select {
	case <-p.Done():
		testutil.RequireNoError(t, p.Err())
	case <-time.After(20 * time.Second):
		t.Error("Done is still open after 20 s")
	}
}

func TestStopSendsSIGTERMFirst(t *testing.T) {
	p, stdout := startScript(t, "trap 'echo bye; exit' TERM; echo ready; while :; do sleep 0.05; done")
	testutil.RequireNoError(t, syscall.Kill(p.Pid(), syscall.SIGSTOP))
	p.Stop(10 * time.Second)
	if actual := readUntilEOF(t, stdout); actual != "bye\n" {
		t.Errorf("output = %q, expected that of the SIGTERM handler", actual)
	}
}

func TestStopKillsAStoppedGroupThatIgnoresSIGTERM(t *testing.T) {
	for _, gracePeriod := range []time.Duration{0, 20 * time.Millisecond} {
		p, stdout := startScript(t, "trap '' TERM; "+scriptWithGrandchild)
		testutil.RequireNoError(t, syscall.Kill(p.Pid(), syscall.SIGSTOP))
		var stops sync.WaitGroup
		for range 3 {
			stops.Go(func() { p.Stop(gracePeriod) })
		}
		readUntilEOF(t, stdout)
		stops.Wait()
		if p.Err() == nil {
			t.Error("a killed child reported success")
		}
	}
}

func TestKilledParentLeavesNoProcessOrDirectory(t *testing.T) {
	if directory := os.Getenv("PROC_TEST_DIRECTORY"); directory != "" {
		cmd := exec.Command("sh", "-c", scriptWithGrandchild)
		cmd.Stdout = os.Stdout
		p, err := Start(cmd, directory)
		testutil.RequireNoError(t, err)
		_, err = os.Stdout.WriteString("started\n")
		testutil.RequireNoError(t, err)
		<-p.Done()
		return
	}
	directory := createTempDirectory(t)
	parent := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
	parent.Env = append(os.Environ(), "PROC_TEST_DIRECTORY="+directory)
	stdout, w := pipeStdout(t, parent)
	testutil.RequireNoError(t, parent.Start())
	testutil.RequireNoError(t, w.Close())
	for range 2 { // "started" and "ready"
		_, err := stdout.ReadString('\n')
		testutil.RequireNoError(t, err)
	}
	testutil.RequireNoError(t, parent.Process.Kill())
	_ = parent.Wait()
	readUntilEOF(t, stdout)
	for deadline := time.Now().Add(20 * time.Second); !isRemoved(directory); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("the temporary directory still exists after 20 s")
		}
	}
}

func TestFailedStartRemovesTempDirectories(t *testing.T) {
	directory := createTempDirectory(t)
	if _, err := Start(exec.Command(filepath.Join(directory, "absent")), directory); !errors.Is(err, os.ErrNotExist) || !isRemoved(directory) {
		t.Errorf("err = %v, directory removed = %v", err, isRemoved(directory))
	}
}

func TestChildGetsNoSecretsAndNoCoreFiles(t *testing.T) {
	for _, name := range []string{"HEARTH_TOKEN", "HF_TOKEN", "LLAMA_ARG_TOOLS"} {
		t.Setenv(name, "secret")
	}
	_, stdout := startScript(t, "echo ready; ulimit -H -c; env")
	if actual := readUntilEOF(t, stdout); !strings.HasPrefix(actual, "0\n") || strings.Contains(actual, "secret") || !strings.Contains(actual, "PATH=") {
		t.Errorf("core limit and environment:\n%s", actual)
	}
	if !slices.Contains(CleanEnv("HF_TOKEN"), "HF_TOKEN=secret") {
		t.Error("CleanEnv omits a variable that extraNames lists")
	}
}
