//go:build unix

package download

import (
	"syscall"
	"testing"

	"hearth/test/testutil"
)

// A limit on file size fails a write midway, as a full disk does.
func TestFullDiskIsNamedAndResumed(t *testing.T) {
	d, ranges := newScriptedFile(t, serveWhole)
	var original syscall.Rlimit
	testutil.RequireNoError(t, syscall.Getrlimit(syscall.RLIMIT_FSIZE, &original))
	testutil.RequireNoError(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: 400_000, Max: original.Max}))
	err := d.Fetch(t.Context())
	testutil.RequireNoError(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &original))
	testutil.AssertError(t, err, "cannot write to the cache", "free some space")

	testutil.RequireNoError(t, d.Fetch(t.Context()))
	assertContent(t, d.Destination)
	if len(*ranges) != 2 || (*ranges)[1] != "bytes=400000-" {
		t.Errorf("ranges = %q", *ranges)
	}
}
