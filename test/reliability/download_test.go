//go:build linux

package reliability

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"hearth/test/reliability/probe"
	"hearth/test/testutil"
)

// mockHub serves one file once release is closed, and records the Range header of each download.
type mockHub struct {
	url, cacheDirectory string
	content             []byte
	release             chan struct{}
	mu                  sync.Mutex
	rangeHeaders        []string
}

func newMockHub(t *testing.T) *mockHub {
	hub := &mockHub{cacheDirectory: t.TempDir(), content: bytes.Repeat([]byte("weights "), 1<<18), release: make(chan struct{})}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodGet {
			hub.mu.Lock()
			hub.rangeHeaders = append(hub.rangeHeaders, r.Header.Get("Range"))
			hub.mu.Unlock()
			select {
			case <-hub.release:
			case <-r.Context().Done():
			}
		}
		w.Header().Set("ETag", fmt.Sprintf(`"%x"`, sha256.Sum256(hub.content)))
		http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(hub.content))
	}))
	t.Cleanup(server.Close)
	hub.url = server.URL
	return hub
}

// versionOnlyRuntime is a script that passes the check of the runtime's version.
const versionOnlyRuntime = "#!/bin/sh\n[ $1 = --version ] && echo 'version: 11669 (test)' >&2 && exit\n"

// startHearth needs no runtime: the file is not a valid model, so it is never loaded.
func (h *mockHub) startHearth(t *testing.T) *probe.Client {
	return startHearth(t, []string{"HF_ENDPOINT=" + h.url, "HF_TOKEN="}, "--model", "hf:o/r/m.gguf", "--cache-dir", h.cacheDirectory,
		"--llama-server", writeTempFile(t, "llama-server", versionOnlyRuntime))
}

func (h *mockHub) assertDownloaded(t *testing.T, expectedRanges ...string) {
	t.Helper()
	h.mu.Lock()
	defer h.mu.Unlock()
	actual := testutil.Must(os.ReadFile(filepath.Join(h.cacheDirectory, "models/hf/o/r/m.gguf")))(t)
	if !bytes.Equal(actual, h.content) || fmt.Sprintf("%q", h.rangeHeaders) != fmt.Sprintf("%q", expectedRanges) {
		t.Errorf("downloaded %d of %d bytes with Range headers %q", len(actual), len(h.content), h.rangeHeaders)
	}
}

// A limit on file size fails a write midway, as a full disk does.
func TestFullDiskIsReportedAndTheNextTurnResumesTheDownload(t *testing.T) {
	t.Parallel()
	hub := newMockHub(t)
	client := hub.startHearth(t)
	assertControlUnchanged := createControlSession(t, client)
	var originalLimit unix.Rlimit
	testutil.RequireNoError(t, unix.Getrlimit(unix.RLIMIT_FSIZE, &originalLimit))
	testutil.RequireNoError(t, unix.Prlimit(client.Pid, unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: 500_000, Max: originalLimit.Max}, nil))
	close(hub.release)
	assertMaxDuration(t, responseTimeout, "turn failure", func() {
		assertTurnError(t, runShortTurn(t, client, "control", "Hello").Error, "model_failed", "free some space")
	})

	testutil.RequireNoError(t, unix.Prlimit(client.Pid, unix.RLIMIT_FSIZE, &originalLimit, nil))
	firstError := *testutil.Must(client.FetchStatus())(t).Model.Error
	probe.WaitUntil(2*responseTimeout, func() bool {
		runShortTurn(t, client, "control", "Hello")
		return *testutil.Must(client.FetchStatus())(t).Model.Error != firstError
	})
	hub.assertDownloaded(t, "", "bytes=500000-")
	assertControlUnchanged()
}

func TestTwoProcessesDownloadOnce(t *testing.T) {
	t.Parallel()
	hub := newMockHub(t)
	clients := []*probe.Client{hub.startHearth(t), hub.startHearth(t)}
	if !probe.WaitUntil(responseTimeout, func() bool {
		return testutil.Must(clients[0].FetchStatus())(t).Model.State == "downloading" || testutil.Must(clients[1].FetchStatus())(t).Model.State == "downloading"
	}) {
		t.Error("neither process reports the state downloading")
	}
	for _, client := range clients {
		createControlSession(t, client)()
	}
	close(hub.release)
	for _, client := range clients {
		assertTurnError(t, runShortTurn(t, client, "a", "Hello").Error, "model_failed", "GGUF") // so the process has read the file
	}
	hub.assertDownloaded(t, "")
}

func TestPullCheckExitCodes(t *testing.T) {
	t.Parallel()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.Contains(r.URL.Path, "forbidden") {
			w.WriteHeader(http.StatusForbidden)
			return
		}
		w.Header().Set("ETag", `"`+strings.Repeat("0", 64)+`"`)
		w.Header().Set("Content-Length", "100000000")
		if r.Method == http.MethodGet { // the body never completes, so --check must not wait for it
			_, _ = w.Write(make([]byte, 1<<20))
			<-r.Context().Done()
		}
	}))
	t.Cleanup(server.Close)
	for model, expectedExitCode := range map[string]int{"hf:o/r/m.gguf": 0, "hf:o/forbidden/m.gguf": 3, filepath.Join(t.TempDir(), "none.gguf"): 1} {
		ctx, cancel := context.WithTimeout(t.Context(), requestTimeout)
		command := exec.CommandContext(ctx, testutil.Must(buildHearth())(t), "pull", "--check", model, "--cache-dir", t.TempDir())
		command.Env = []string{"HF_ENDPOINT=" + server.URL}
		output, _ := command.CombinedOutput()
		cancel()
		if command.ProcessState.ExitCode() != expectedExitCode {
			t.Errorf("%s: %s, expected exit status %d: %s", model, command.ProcessState, expectedExitCode, output)
		}
	}
}
