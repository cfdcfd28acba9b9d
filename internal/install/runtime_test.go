//go:build unix

package install

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"golang.org/x/mod/sumdb/dirhash"

	"hearth/internal/proc"
	"hearth/test/testutil"
)

const fakeServer = "#!/bin/sh\necho 'version: 11669 (test)' >&2\necho \"$1|$CUDA_VISIBLE_DEVICES|$LLAMA_ARG_TOOLS$HF_TOKEN\"\n"

// entry is a program, or a symbolic link if link is set.
type entry struct{ name, body, link string }

func buildTarball(t *testing.T, entries ...entry) []byte {
	var b bytes.Buffer
	z := gzip.NewWriter(&b)
	w := tar.NewWriter(z)
	for _, e := range entries {
		h := &tar.Header{Name: e.name, Mode: 0o755, Size: int64(len(e.body)), Linkname: e.link}
		if e.link != "" {
			h.Typeflag = tar.TypeSymlink
		}
		testutil.RequireNoError(t, w.WriteHeader(h))
		_, err := w.Write([]byte(e.body))
		testutil.RequireNoError(t, err)
	}
	testutil.RequireNoError(t, errors.Join(w.Close(), z.Close()))
	return b.Bytes()
}

func buildZip(t *testing.T, e entry) []byte {
	var b bytes.Buffer
	w := zip.NewWriter(&b)
	h := &zip.FileHeader{Name: e.name}
	h.SetMode(0o755)
	f, err := w.CreateHeader(h)
	testutil.RequireNoError(t, err)
	_, err = f.Write([]byte(e.body))
	testutil.RequireNoError(t, errors.Join(err, w.Close()))
	return b.Bytes()
}

// serveRelease serves an archive as the release and counts its downloads. PATH
// is emptied, which also keeps the second source from running apt.
func serveRelease(t *testing.T, name string, archive []byte) (*Installer, *atomic.Int32) {
	t.Setenv("PATH", t.TempDir())
	var requestCount atomic.Int32
	url := startServer(t, func(w http.ResponseWriter, _ *http.Request) {
		requestCount.Add(1)
		_, _ = w.Write(archive)
	})
	return &Installer{CacheDir: filepath.Join(t.TempDir(), "my [cache]"), release: &release{url + "/" + name, computeDigest(archive)}}, &requestCount
}

func TestReleaseIsInstalledOnce(t *testing.T) {
	t.Setenv("CUDA_VISIBLE_DEVICES", "1")
	t.Setenv("LLAMA_ARG_TOOLS", "all")
	t.Setenv("HF_TOKEN", "secret")
	for name, archive := range map[string][]byte{
		"r.tar.gz": buildTarball(t, entry{name: "llama-b1/llama-server", link: "real"}, entry{name: "llama-b1/real", body: fakeServer}),
		"r.zip":    buildZip(t, entry{name: "llama-server", body: fakeServer}),
	} {
		i, requestCount := serveRelease(t, name, archive)
		var wg sync.WaitGroup
		for range 3 {
			wg.Go(func() {
				if _, err := i.FindRuntime(t.Context()); err != nil {
					t.Error(err)
				}
			})
		}
		wg.Wait()
		r, err := i.FindRuntime(t.Context())
		testutil.RequireNoError(t, err)
		out, err := proc.Output(t.Context(), r.Command("a b"))
		testutil.RequireNoError(t, err)
		remainingEntries, err := os.ReadDir(filepath.Join(i.CacheDir, "runtime"))
		testutil.RequireNoError(t, err)
		if r.Source != "github" || out != "a b|1|\n" || requestCount.Load() != 1 || len(remainingEntries) != 1 {
			t.Errorf("%s: source %s, output %q, %d downloads, cache %v", name, r.Source, out, requestCount.Load(), remainingEntries)
		}
	}
}

func TestBadReleaseInstallsNothing(t *testing.T) {
	validEntry := entry{name: "llama-server", body: fakeServer}
	for _, c := range []struct {
		expected, name string
		archive        []byte
	}{
		{"GLIBC_2.99", "r.tar.gz", buildTarball(t, entry{name: "llama-server", body: "#!/bin/sh\necho GLIBC_2.99 >&2; exit 1"})},
		{"holds no", "r.tar.gz", buildTarball(t, entry{name: "README"})},
		{"escapes", "r.tar.gz", buildTarball(t, validEntry, entry{name: "../../outside"})},
		{"leads out", "r.tar.gz", buildTarball(t, validEntry, entry{name: "up", link: "../.."})},
		{"holds no", "r.zip", buildZip(t, entry{name: "../../outside"})}, // it is unpacked as "outside"
	} {
		i, _ := serveRelease(t, c.name, c.archive)
		_, err := i.FindRuntime(t.Context())
		testutil.AssertError(t, err, c.expected, "from Debian unstable", "from Debian testing", "--llama-server")
		if remainingEntries, _ := os.ReadDir(filepath.Join(i.CacheDir, "runtime")); len(remainingEntries) > 0 {
			t.Errorf("%s: left %v", c.expected, remainingEntries)
		}
	}
}

func TestRuntimeSourceIsTheOnlyOneTried(t *testing.T) {
	i, requestCount := serveRelease(t, "r.tar.gz", buildTarball(t, entry{name: "README"}))
	for n, c := range []struct{ source, tried, skipped string }{{"debian", "from Debian", "from GitHub"}, {"github", "from GitHub", "from Debian"}} {
		i.RuntimeSource = c.source
		_, err := i.FindRuntime(t.Context())
		if testutil.AssertError(t, err, c.tried); strings.Contains(err.Error(), c.skipped) || int(requestCount.Load()) != n {
			t.Errorf("%s: %d downloads; %v", c.source, requestCount.Load(), err)
		}
	}
}

func TestFlagAndPathComeFirst(t *testing.T) {
	i, requestCount := serveRelease(t, "r.zip", nil)
	t.Chdir(os.Getenv("PATH"))
	testutil.RequireNoError(t, os.WriteFile(serverName, []byte(fakeServer), 0o755))
	for explicit, source := range map[string]string{"./" + serverName: "flag", "": "path"} {
		i.LlamaServer = explicit
		r, err := i.FindRuntime(t.Context())
		testutil.RequireNoError(t, err)
		if r.Source != source || !filepath.IsAbs(r.Path) || requestCount.Load() > 0 {
			t.Errorf("%q gave %+v", explicit, r)
		}
	}
	i.LlamaServer = "./absent"
	_, err := i.FindRuntime(t.Context())
	testutil.AssertError(t, err, "--llama-server", "absent")
}

func TestDebianMirror(t *testing.T) {
	for expected, lines := range map[string][]string{
		"": {"http://a.test/debian-security/ trixie-security main", "http://v.test/ $(RELEASE) $(COMPONENT)"},
		"http://m.test/proxy/": {
			"http://vendor.test/debian/ trixie main", "http://m.test/proxy/ trixie main", "http://m.test/proxy/ trixie-updates main",
		},
		"http://m.test/debian/": {"http://vendor.test/apt/ stable main", "http://m.test/debian/ trixie main"},
	} {
		if actual := selectDebianMirror(strings.Join(lines, "\n")); actual != expected {
			t.Errorf("mirror = %q, expected %q", actual, expected)
		}
	}
}

func formatVersionScript(version string) string {
	return "#!/bin/sh\necho 'version: " + version + "' >&2\n"
}

func TestOldRuntimeIsSkippedOnPathAndRejectedByFlag(t *testing.T) {
	for version, supported := range map[string]bool{
		"9222 (9a532ae)": false, "0.6.0 (build 11668, commit a)": false, "0 (unknown)": false, "unknown": false,
		"0.7.0 (build 11669, commit Debian)": true, "0.7.0-dev (build 11700, commit a)": true, "1.2.0 (build 1, commit a)": true,
	} {
		i, _ := serveRelease(t, "r.zip", buildZip(t, entry{name: serverName, body: fakeServer}))
		program := filepath.Join(os.Getenv("PATH"), serverName)
		testutil.RequireNoError(t, os.WriteFile(program, []byte(formatVersionScript(version)), 0o755))
		r, err := i.FindRuntime(t.Context())
		testutil.RequireNoError(t, err)
		if (r.Source == "path") != supported {
			t.Errorf("with version %s on PATH, the source is %s", version, r.Source)
		}
		i.LlamaServer = program
		if _, err = i.FindRuntime(t.Context()); supported {
			testutil.RequireNoError(t, err)
		} else {
			testutil.AssertError(t, err, "--llama-server", "b11669 or later")
		}
	}
}

func TestOldRuntimeInTheCacheIsReplaced(t *testing.T) {
	i, requestCount := serveRelease(t, "r.zip", buildZip(t, entry{name: serverName, body: fakeServer}))
	r, err := i.FindRuntime(t.Context())
	testutil.RequireNoError(t, err)
	testutil.RequireNoError(t, os.WriteFile(r.Path, []byte(formatVersionScript("9222 (a)")), 0o755))
	_, err = i.FindRuntime(t.Context())
	testutil.RequireNoError(t, err)
	if requestCount.Load() != 2 {
		t.Errorf("%d downloads, expected 2", requestCount.Load())
	}
}

func TestConverterIsVerifiedByItsFiles(t *testing.T) {
	names := []string{converterScript, "conversion/base.py", "gguf-py/gguf/__init__.py"}
	entries := []entry{{name: sourceDirectory + "/docs/link", link: "../README.md"}}
	for _, name := range names {
		entries = append(entries, entry{name: sourceDirectory + "/" + name, body: name})
	}
	i, _ := serveRelease(t, "source.tar.gz", buildTarball(t, entries...))
	_, err := i.FindConverter(t.Context())
	testutil.AssertError(t, err, "its files have the hash")

	i.release.sha256, err = dirhash.Hash1(names, func(name string) (io.ReadCloser, error) { return io.NopCloser(strings.NewReader(name)), nil })
	testutil.RequireNoError(t, err)
	converter, err := i.FindConverter(t.Context())
	testutil.RequireNoError(t, err)
	root := filepath.Dir(converter.Script)
	if !slices.Equal(converter.ModulePaths, []string{root, filepath.Join(root, "gguf-py")}) {
		t.Errorf("converter = %+v", converter)
	}
}

func computeDigest(data []byte) string { return fmt.Sprintf("%x", sha256.Sum256(data)) }

func startServer(t *testing.T, handler http.HandlerFunc) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}
