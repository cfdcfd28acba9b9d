//go:build unix

package models

import (
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"hearth/internal/install"
	"hearth/internal/install/download"
	"hearth/test/testutil"
)

// These tests cover sources that change between two fetches.

func TestResumedDownloadDoesNotMixRevisions(t *testing.T) {
	const firstShard, secondShard = "m-00001-of-00002.gguf", "m-00002-of-00002.gguf"
	files := map[string][]byte{firstShard: []byte("old"), secondShard: nil}
	s := newStore(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodHead {
			return
		}
		serveRepository("o/r", files)(w, r)
	})
	_, err := s.Fetch(t.Context(), mustParseReference(t, "o/r"))
	testutil.AssertError(t, err, secondShard)
	files[firstShard], files[secondShard] = []byte("new"), []byte("new")
	assertContent(t, mustFetch(t, s, "o/r"), []byte("new"))
}

// installMockConverter fills the cache with a converter that copies weights that are GGUF already.
// For any others it fails, printing the files that it was given.
func installMockConverter(t *testing.T, s Store) {
	root := s.Installer.CacheDir
	for _, name := range []string{"convert_hf_to_gguf.py", "conversion", "gguf-py/gguf"} {
		writeFile(t, filepath.Join(root, "runtime/converter-b11669/llama.cpp-b11669", name), nil)
	}
	prefix := filepath.Join(root, "tools", environmentDirectory)
	writeFile(t, filepath.Join(prefix, ".complete"), []byte(pipTorch+condaTorch+pythonVersionFile+requirementsFile))
	python := writeFile(t, filepath.Join(prefix, "bin/python"), []byte(`#!/bin/sh
grep -q ^GGUF "$8/model.safetensors" && exec cp "$8/model.safetensors" "${12}"
echo "[$(cat "$8"/*)]" >&2
exit 1`))
	testutil.RequireNoError(t, os.Chmod(python, 0o755))
}

func TestConversionUsesTheRepositoryAsItIsAfterAFailure(t *testing.T) {
	files := map[string][]byte{"config.json": []byte("old,"), "chat_template.jinja": []byte("deleted,"), "model.safetensors": []byte("weights")}
	s := newStore(t, serveRepository("o/r", files))
	installMockConverter(t, s)
	_, err := s.Fetch(t.Context(), mustParseReference(t, "o/r:F16"))
	testutil.AssertError(t, err, "[deleted,old,weights]")
	delete(files, "chat_template.jinja")
	files["config.json"] = []byte("corrected,")
	_, err = s.Fetch(t.Context(), mustParseReference(t, "o/r:F16"))
	testutil.AssertError(t, err, "[corrected,weights]")
}

func TestEarlierConversionIsKeptUntilItsReplacementIsComplete(t *testing.T) {
	s, directory := Store{&install.Installer{CacheDir: t.TempDir()}}, t.TempDir()
	installMockConverter(t, s)
	writeFile(t, filepath.Join(directory, "config.json"), []byte("{}"))
	weightsFile := writeFile(t, filepath.Join(directory, "model.safetensors"), buildSmallModel())
	earlier, otherQuantization := mustFetch(t, s, directory+":F16"), mustFetch(t, s, directory+":BF16")

	writeFile(t, weightsFile, []byte("corrupt"))
	_, err := s.Fetch(t.Context(), mustParseReference(t, directory+":F16"))
	testutil.AssertError(t, err, "corrupt")
	assertContent(t, earlier, buildSmallModel())

	writeFile(t, weightsFile, append(buildSmallModel(), make([]byte, 32)...))
	replacement := mustFetch(t, s, directory+":F16")
	assertContent(t, otherQuantization, buildSmallModel())
	remaining, _ := filepath.Glob(filepath.Join(filepath.Dir(earlier), "*-F16.gguf*"))
	if !slices.Equal(remaining, []string{replacement, replacement + download.LockSuffix}) {
		t.Errorf("after %s replaced %s, the cache holds %v", replacement, earlier, remaining)
	}
}

func TestRepositoryNamedLikeAFileIsNotTakenForOne(t *testing.T) {
	s := newStore(t, serveRepository("o/r.gguf", map[string][]byte{"m-Q4_0.gguf": []byte("four"), "m-Q8_0.gguf": []byte("eight")}))
	assertContent(t, mustFetch(t, s, "hf.co/o/r.gguf:Q4_0"), []byte("four"))
	assertContent(t, mustFetch(t, s, "hf.co/o/r.gguf:Q8_0"), []byte("eight"))
}

func TestNewerWeightsOfACatalogRepositoryAreNotCachedUnderItsName(t *testing.T) {
	for _, source := range Catalog[0].Sources() {
		files := map[string][]byte{"config.json": []byte("{}")}
		for name := range source.SHA256 {
			files[name] = weights
		}
		s := newStore(t, serveRepository(source.Repository, files))
		reference := mustParseReference(t, source.Repository+":"+source.Quantization)
		_, p, err := s.resolvePlan(t.Context(), reference)
		testutil.RequireNoError(t, err)
		writeFile(t, filepath.Join(s.Installer.CacheDir, "models", p.buildCachePath(reference)), weights)
		if path := s.FindCached(mustParseReference(t, Catalog[0].Name)); path != "" {
			t.Errorf("%s is served from %s, which does not have the pinned checksum", Catalog[0].Name, path)
		}
	}
}
