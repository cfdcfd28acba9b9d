//go:build linux

package reliability

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"hearth/api"
	"hearth/test/reliability/probe"
	"hearth/test/testutil"
)

// newUserEnvironment returns the variables of a user with an empty config directory and no keyring.
func newUserEnvironment(t *testing.T) []string {
	return []string{"XDG_CONFIG_HOME=" + t.TempDir(), "DBUS_SESSION_BUS_ADDRESS=", "XDG_RUNTIME_DIR=", "HEARTH_DATA_KEY="}
}

// runCommand runs Hearth until it exits, and returns all its output.
func runCommand(t *testing.T, env []string, args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(t.Context(), requestTimeout)
	defer cancel()
	cmd := exec.CommandContext(ctx, testutil.Must(buildHearth())(t), args...)
	cmd.Env = slices.Concat(os.Environ(), []string{"HEARTH_ADDR=127.0.0.1:0", "HEARTH_TOKEN=unused"}, env)
	output, err := cmd.CombinedOutput()
	return string(output), err
}

func assertCommandFails(t *testing.T, env, args []string, substrings ...string) {
	t.Helper()
	output, err := runCommand(t, env, args...)
	if err == nil || strings.Count(output, "\n") != 1 {
		t.Errorf("error = %v, expected a failure with one line of output: %s", err, output)
	}
	assertContains(t, output, substrings...)
}

func buildDataDirectoryArgs(t *testing.T, directory string, args ...string) []string {
	return buildRemoteEngineArgs(testutil.Must(startSharedMock())(t), append(args, "--data-dir", directory)...)
}

func assertSessionIDs(t *testing.T, client *probe.Client, query string, expected ...string) {
	t.Helper()
	var actual []string
	for _, summary := range testutil.Must(probe.DoJSON[api.SessionList](client, "GET /sessions"+query, nil))(t).Sessions {
		actual = append(actual, summary.Id)
	}
	if !slices.Equal(actual, expected) {
		t.Errorf("GET /sessions%s = %q, expected %q", query, actual, expected)
	}
}

func TestGeneratedKeyOpensAMovedDirectoryAndNoOtherKeyDoes(t *testing.T) {
	env, directory, moved := newUserEnvironment(t), filepath.Join(t.TempDir(), "data"), filepath.Join(t.TempDir(), "moved")
	client := startHearth(t, env, buildDataDirectoryArgs(t, directory)...)
	assertTurnCompletes(t, client, "chat")
	assertCommandFails(t, env, buildDataDirectoryArgs(t, directory), "another Hearth is using this data directory")
	client.Stop()

	testutil.RequireNoError(t, os.Rename(directory, moved))
	args := buildDataDirectoryArgs(t, moved)
	assertCommandFails(t, newUserEnvironment(t), args, "no key is stored", "set HEARTH_DATA_KEY")
	assertCommandFails(t, append(env, "HEARTH_DATA_KEY=another key"), args, "the key is wrong")
	exportedKey := testutil.Must(runCommand(t, env, "key", "--data-dir", moved))(t)
	for _, env := range [][]string{env, append(newUserEnvironment(t), "HEARTH_DATA_KEY="+exportedKey)} {
		client = startHearth(t, env, args...)
		assertSessionIDs(t, client, "?q=hello", "chat")
		client.Stop()
	}
}

func TestBackupAndRestoreWhileServing(t *testing.T) {
	env, directory, backup := []string{dataKeyVariable}, t.TempDir(), filepath.Join(t.TempDir(), "backup")
	client := startHearth(t, env, buildDataDirectoryArgs(t, directory)...)
	assertTurnCompletes(t, client, "earlier")
	assertContains(t, testutil.Must(runCommand(t, env, "backup", "--data-dir", directory, backup))(t), "1 session to")
	runShortTurn(t, client, "earlier", "say afterwards")
	running := testutil.Must(client.OpenStream("POST /sessions/later/turns", object{"text": "count 1000 100"}))(t)

	assertCommandFails(t, env, []string{"restore", "--data-dir", directory, backup}, "has 2 sessions", "--force")
	assertContains(t, testutil.Must(runCommand(t, env, "restore", "--data-dir", directory, "--force", backup))(t), "Restored 1 session")
	assertSessionIDs(t, client, "", "earlier")
	assertSessionIDs(t, client, "?q=afterwards")
	if final := testutil.Must(running.ReadToEnd())(t); final.Status != "failed" {
		t.Errorf("the running turn ended with %s", final.Data)
	}
	assertContains(t, testutil.Must(probe.DoJSON[api.Turn](client, "POST /sessions/earlier/turns/wait", object{"text": "Again"}))(t).Text, "(message 2)")
}

func TestRetentionDeletesSessionsThatExpiredWhileStopped(t *testing.T) {
	env, directory := []string{dataKeyVariable}, t.TempDir()
	client := startHearth(t, env, buildDataDirectoryArgs(t, directory, "--retention", "30d")...)
	assertTurnCompletes(t, client, "chat")
	assertSessionIDs(t, client, "", "chat")
	client.Stop()
	client = startHearth(t, env, buildDataDirectoryArgs(t, directory, "--retention", "1s")...)
	probe.WaitUntil(requestTimeout, func() bool {
		return len(testutil.Must(probe.DoJSON[api.SessionList](client, "GET /sessions", nil))(t).Sessions) == 0
	})
	assertSessionIDs(t, client, "")
}

func TestFullDiskRejectsTurnsAndLosesNone(t *testing.T) {
	env, directory := []string{dataKeyVariable}, t.TempDir()
	client := startHearth(t, env, buildDataDirectoryArgs(t, directory)...)
	setFileSizeLimit := func(limit uint64) {
		testutil.RequireNoError(t, unix.Prlimit(client.Pid, unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: limit, Max: unix.RLIM_INFINITY}, nil))
	}
	setFileSizeLimit(1 << 20)
	var completed []string
	for i := 0; ; i++ {
		turn, err := probe.DoJSON[api.Turn](client, fmt.Sprintf("POST /sessions/s%d/turns/wait", i), object{"text": "say stored"})
		if err != nil {
			assertAPIError(t, err, "storage_full", "disk")
			break
		}
		if turn.Status == "completed" {
			completed = append(completed, turn.SessionId)
		} else {
			assertTurnError(t, turn.Error, "storage_full")
		}
	}
	assertLastEntry(t, client, completed[0], "completed", "stored")
	setFileSizeLimit(unix.RLIM_INFINITY)
	assertTurnCompletes(t, client, "later")
	client.Stop()
	client = startHearth(t, env, buildDataDirectoryArgs(t, directory)...)
	for _, id := range completed {
		assertLastEntry(t, client, id, "completed", "stored")
	}
}
