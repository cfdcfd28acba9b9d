package models

import (
	"bytes"
	"context"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/json/v2"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"hearth/internal/install"
	"hearth/internal/install/download"
	"hearth/internal/models/hub"
	"hearth/test/testutil"
)

var weights = bytes.Repeat([]byte("weights "), 125_000)

func computeDigest(data []byte) string { return fmt.Sprintf("%x", sha256.Sum256(data)) }

func startServer(t *testing.T, handler http.HandlerFunc) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

// newStore returns an empty store whose hub is handler.
func newStore(t *testing.T, handler http.HandlerFunc) Store {
	t.Setenv("HF_ENDPOINT", startServer(t, handler)+"/mirror/")
	t.Setenv("HF_TOKEN", " secret\r\n")
	return Store{&install.Installer{CacheDir: t.TempDir()}}
}

func serveFile(w http.ResponseWriter, r *http.Request, content []byte) {
	w.Header().Set("ETag", `"`+computeDigest(content)+`"`)
	http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(content))
}

// serveRepository serves one repository at any revision, two files to a page of its listing, and 403 for any other.
func serveRepository(id string, files map[string][]byte) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if rest, found := strings.CutPrefix(r.URL.Path, "/mirror/"+id+"/resolve/"); found {
			if _, name, _ := strings.Cut(rest, "/"); files[name] != nil {
				serveFile(w, r, files[name])
			} else {
				http.NotFound(w, r)
			}
			return
		}
		if !strings.HasPrefix(r.URL.Path, "/mirror/api/models/"+id+"/tree/") {
			w.WriteHeader(http.StatusForbidden)
			return
		}
		cursor, _ := strconv.Atoi(r.URL.Query().Get("cursor"))
		names := slices.Sorted(maps.Keys(files))[cursor:]
		if len(names) > 2 {
			w.Header().Set("Link", fmt.Sprintf(`<http://%s/api/models/%s/tree/main?cursor=%d>; rel="next"`, r.Host, id, cursor+2))
		}
		var page []map[string]any
		for _, name := range names[:min(2, len(names))] {
			content := files[name]
			entry := map[string]any{"type": "file", "path": name, "size": len(content), "oid": fmt.Sprintf("%x", sha1.Sum(fmt.Appendf(nil, "blob %d\x00%s", len(content), content)))}
			if len(content) > 1000 {
				entry["oid"], entry["lfs"] = strings.Repeat("0", 40), map[string]any{"oid": computeDigest(content)}
			}
			page = append(page, entry)
		}
		_ = json.MarshalWrite(w, page)
	}
}

func mustFetch(t *testing.T, s Store, name string) string {
	t.Helper()
	path, err := s.Fetch(t.Context(), mustParseReference(t, name))
	testutil.RequireNoError(t, err)
	return path
}

func assertContent(t *testing.T, path string, expected []byte) {
	t.Helper()
	actual, err := os.ReadFile(path)
	testutil.RequireNoError(t, err)
	if !bytes.Equal(actual, expected) || download.FileSize(path+download.PartSuffix) > 0 {
		t.Fatalf("%s has %d wrong bytes, or a part file is left", path, len(actual))
	}
}

func writeFile(t *testing.T, path string, content []byte) string {
	t.Helper()
	testutil.RequireNoError(t, errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, content, 0o644)))
	return path
}

func listNames(t *testing.T, s Store) string {
	t.Helper()
	list, err := s.List()
	testutil.RequireNoError(t, err)
	var rows []string
	for _, model := range list {
		rows = append(rows, fmt.Sprint(model.Names, model.Bytes, model.Complete))
	}
	return strings.Join(rows, "; ")
}

const fileName = "hf:owner/repo/sub directory/model.gguf"

func TestDownloadFollowsRedirectsWithoutLeakingTheToken(t *testing.T) {
	var requestCount atomic.Int32
	storage := startServer(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "" || r.Header.Get("Range") != "bytes=10-" {
			t.Errorf("storage got the headers %v", r.Header)
		}
		w.Header().Set("ETag", `"`+computeDigest(nil)+`"`)
		http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(weights))
	})
	s := newStore(t, func(w http.ResponseWriter, r *http.Request) {
		requestCount.Add(1)
		const suffix = "/resolve/main/sub directory/model.gguf"
		switch {
		case r.Header.Get("Authorization") != "Bearer secret":
			w.WriteHeader(http.StatusUnauthorized)
		case r.URL.Path == "/mirror/owner/repo"+suffix:
			http.Redirect(w, r, "/mirror/owner/renamed"+suffix, http.StatusTemporaryRedirect)
		case r.URL.Path == "/mirror/owner/renamed"+suffix:
			w.Header().Set("X-Linked-Etag", `"`+computeDigest(weights)+`"`)
			w.Header().Set("X-Linked-Size", "1000000")
			http.Redirect(w, r, storage, http.StatusFound)
		default:
			http.NotFound(w, r)
		}
	})
	var last download.Progress
	s.Installer.OnProgress = func(p download.Progress) { last = p }
	expected := filepath.Join(s.Installer.CacheDir, "models/hf/owner/repo/sub directory/model.gguf")
	writeFile(t, expected+download.PartSuffix, weights[:10])

	for range 2 { // the second time from the cache
		path := mustFetch(t, s, fileName)
		assertContent(t, path, weights)
		if path != expected || requestCount.Load() != 4 || last != (download.Progress{What: "model", Done: 1e6, Total: 1e6}) {
			t.Errorf("path %s after %d requests, progress %v", path, requestCount.Load(), last)
		}
	}
}

func TestTokenFileIsUsedAndRateLimitIsRetried(t *testing.T) {
	var requestCount atomic.Int32
	s := newStore(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer stored" {
			w.WriteHeader(http.StatusUnauthorized)
		} else if requestCount.Add(1) == 1 {
			w.Header().Set("Retry-After", "1")
			w.WriteHeader(http.StatusTooManyRequests)
		} else {
			serveFile(w, r, weights)
		}
	})
	t.Setenv("HF_TOKEN", "")
	t.Setenv("HF_TOKEN_PATH", "")
	t.Setenv("HF_HOME", filepath.Dir(writeFile(t, filepath.Join(t.TempDir(), "token"), []byte("\uFEFFstored\r\n"))))
	assertContent(t, mustFetch(t, s, fileName), weights)
}

func TestPinOverridesTheHub(t *testing.T) {
	for _, entry := range Catalog {
		if entry.GGUF == nil {
			continue
		}
		s := newStore(t, func(w http.ResponseWriter, r *http.Request) {
			if !strings.Contains(r.URL.Path, "/resolve/"+entry.GGUF.Revision+"/") {
				t.Errorf("requested %s", r.URL.Path)
			}
			serveFile(w, r, weights)
		})
		for file, digest := range entry.GGUF.SHA256 {
			for _, name := range []string{" " + strings.ToUpper("hf:"+entry.GGUF.Repository+"/"+file), entry.Name + ":" + parseQuantization(file)} {
				_, err := s.Fetch(t.Context(), mustParseReference(t, name))
				testutil.AssertError(t, err, digest)
			}
		}
	}
}

func TestCatalogFallsBackToTheSameWeightsAsSafetensors(t *testing.T) {
	source := Catalog[0].Safetensors
	const shard = "model-00001-of-00002.safetensors"
	s := newStore(t, serveRepository(source.Repository, map[string][]byte{
		"config.json": []byte("{}"), shard: weights, "modeling.py": []byte("#"), "training_args.bin": []byte("#"), "onnx/config.json": []byte("{}"),
	}))
	for name, quantization := range map[string]string{"": source.Quantization, "smollm3-3b:Q4_K_M": "Q4_K_M"} {
		_, p, err := s.resolvePlan(t.Context(), mustParseReference(t, name))
		testutil.RequireNoError(t, err)
		if p.repository.Revision != source.Revision || p.quantization != quantization || len(p.files) != 2 || p.files[1].Digest != source.SHA256[shard] {
			t.Errorf("%q gave the plan %+v", name, p)
		}
	}
	for _, name := range []string{"qwen3-1.7b", Catalog[0].GGUF.Repository} { // no other model takes their place
		if _, err := s.Fetch(t.Context(), mustParseReference(t, name)); !errors.Is(err, hub.ErrRejected) {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestHubErrors(t *testing.T) {
	for code, expected := range map[int]string{200: "no checksum", 401: "HF_TOKEN", 403: "HF_TOKEN", 404: "check the name", 500: "try again"} {
		s := newStore(t, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(code) })
		_, err := s.Fetch(t.Context(), mustParseReference(t, fileName))
		testutil.AssertError(t, err, expected, fileName[len("hf:"):])
		if errors.Is(err, hub.ErrRejected) != (code/100 == 4) {
			t.Errorf("%d: %v", code, err)
		}
	}
	t.Setenv("HF_ENDPOINT", "no-scheme")
	_, err := Store{&install.Installer{CacheDir: t.TempDir()}}.Fetch(t.Context(), mustParseReference(t, fileName))
	testutil.AssertError(t, err, "HF_ENDPOINT must")
}

func TestWrongNameGetsAlternatives(t *testing.T) {
	s := newStore(t, serveRepository("o/r", map[string][]byte{
		"m-Q4_0.gguf": weights, "m-Q8_0.gguf": weights, "lora/adapter_config.json": {0}, "pickle/pytorch_model.bin": {0},
		"tuned/model.safetensors": {0}, "tuned/config.json": {0}, "bare/model.safetensors": {0},
	}))
	for name, expected := range map[string]string{
		"o/r:Q5_0": "it has Q4_0, Q8_0", "hf:o/r/n-Q4_0.gguf": "it has Q4_0, Q8_0", "o/SmolLM3-3": "nearest catalog names are smollm3-3b",
		"hf:o/r/lora": "LoRA adapter", "hf:o/r/pickle": "pickled", "hf:o/r/bare": "no config.json", "hf:o/r/tuned:Q9": "Q4_K_M",
		"hf:o/r/discussions/3": "has no files",
	} {
		_, err := s.Fetch(t.Context(), mustParseReference(t, name))
		testutil.AssertError(t, err, expected)
	}
}

func TestListUseOfflineAndRemove(t *testing.T) {
	smallContent := []byte("not in LFS")
	s := newStore(t, serveRepository("o/r", map[string][]byte{
		"m-Q4_K_M.gguf": smallContent, "Q8_0/m-Q8_0-00001-of-00002.gguf": weights, "Q8_0/m-Q8_0-00002-of-00002.gguf": weights,
	}))
	assertContent(t, mustFetch(t, s, "o/r"), smallContent)
	split := mustFetch(t, s, "hf:o/r/Q8_0/m-Q8_0-00002-of-00002.gguf")
	assertContent(t, strings.Replace(split, "00001", "00002", 1), weights)
	if path := mustFetch(t, s, "o/r:Q8_0"); path != split || filepath.Base(split) != "m-Q8_0-00001-of-00002.gguf" {
		t.Errorf("the paths are %s and %s", path, split)
	}
	// As release 0.1.0 left them: its default model, and an interrupted download.
	released := writeFile(t, filepath.Join(s.Installer.CacheDir, "models/hf/ggml-org/Qwen3-1.7B-GGUF/Qwen3-1.7B-Q4_K_M.gguf"), smallContent)
	writeFile(t, filepath.Join(s.Installer.CacheDir, "models/hf/o/s/m.gguf.part"), smallContent)

	t.Setenv("HF_ENDPOINT", startServer(t, func(_ http.ResponseWriter, r *http.Request) { t.Errorf("requested %s", r.URL) }))
	assertContent(t, mustFetch(t, s, "hf.co/o/r"), smallContent)
	assertContent(t, mustFetch(t, s, "o/r:Q4_K_M"), smallContent)
	if path := mustFetch(t, s, "qwen3-1.7b"); path != released {
		t.Errorf("the path is %s", path)
	}
	expected := "[hf:ggml-org/Qwen3-1.7B-GGUF/Qwen3-1.7B-Q4_K_M.gguf] 10 true; " +
		"[hf:o/r/Q8_0/m-Q8_0-00002-of-00002.gguf o/r:Q8_0] 2000000 true; [o/r] 10 true; [hf:o/s/m.gguf] 10 false"
	if actual := listNames(t, s); actual != expected {
		t.Errorf("the cache lists %s", actual)
	}

	userFile := writeFile(t, filepath.Join(t.TempDir(), "own.gguf"), smallContent)
	for _, name := range []string{userFile, filepath.Dir(userFile), "", "o/r:Q2_K", "smollm3-3b"} {
		_, err := s.Remove(t.Context(), name)
		testutil.AssertError(t, err, "not in the cache")
	}
	assertContent(t, userFile, smallContent)
	for _, name := range []string{"o/r:q8_0", "qwen3:1.7b", "hf:o/s/m.gguf"} {
		_, err := s.Remove(t.Context(), name)
		testutil.RequireNoError(t, err)
	}
	if actual := listNames(t, s); actual != "[o/r] 10 true" {
		t.Errorf("after removal the cache lists %s", actual)
	}
}

func TestFreeSpaceIsCheckedBeforeAnyDownload(t *testing.T) {
	for _, file := range []string{"m.gguf", "model.safetensors"} {
		s := newStore(t, func(w http.ResponseWriter, r *http.Request) {
			if r.Method == http.MethodGet && strings.Contains(r.URL.Path, "/resolve/") {
				t.Errorf("requested %s", r.URL)
			}
			_, _ = fmt.Fprintf(w, `[{"type":"file","path":"config.json"},{"type":"file","path":%q,"size":1000000000000000000}]`, file)
		})
		_, err := s.Fetch(t.Context(), mustParseReference(t, map[string]string{"m.gguf": "o/r", "model.safetensors": "o/r:F16"}[file]))
		testutil.AssertError(t, err, "EB of disk space is required")
	}
}

func TestProcessesShareOneDownload(t *testing.T) {
	var getCount atomic.Int32
	started, released := make(chan struct{}), make(chan struct{})
	first := newStore(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodGet && getCount.Add(1) == 1 {
			close(started)
			<-released
		}
		serveFile(w, r, weights)
	})
	var wg sync.WaitGroup
	defer wg.Wait()
	release := sync.OnceFunc(func() { close(released) })
	defer release()
	reference := mustParseReference(t, fileName)
	wg.Go(func() {
		if _, err := first.Fetch(t.Context(), reference); err != nil {
			t.Error(err)
		}
	})
	<-started

	// The first report is for resolving the name, and the second for waiting on the lock.
	newWaitingStore := func(onWait func()) Store {
		reportCount := 0
		return Store{&install.Installer{CacheDir: first.Installer.CacheDir, OnProgress: func(download.Progress) {
			if reportCount++; reportCount > 1 {
				onWait()
			}
		}}}
	}
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	if _, err := newWaitingStore(cancel).Fetch(ctx, reference); !errors.Is(err, context.Canceled) {
		t.Errorf("a cancelled wait gave %v", err)
	}
	assertContent(t, mustFetch(t, newWaitingStore(release), fileName), weights)
	if getCount.Load() != 1 {
		t.Errorf("%d downloads", getCount.Load())
	}
}
