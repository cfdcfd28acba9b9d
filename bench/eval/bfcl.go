package main

import (
	"archive/zip"
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"hearth/internal/eval"
	"hearth/internal/install"
)

// The Berkeley Function Calling Leaderboard's data is in this PyPI package.
const (
	bfclVersion = "2026.3.23"
	bfclSHA256  = "3bb6dfa5f0c68ad403c9ec50b00db2bb3b4cc9b38ab1ff33f48fe30d853d3a0a"
)

// bfclCategories are those of one turn with Python types.
var bfclCategories = []string{
	"simple_python", "multiple", "parallel", "parallel_multiple", "irrelevance",
	"live_simple", "live_multiple", "live_parallel", "live_parallel_multiple", "live_irrelevance", "live_relevance",
}

// fetchBFCL downloads the package with pip unless it is in the cache. It installs nothing.
func fetchBFCL(ctx context.Context, installer *install.Installer) (fs.FS, error) {
	path, err := installer.CachePath("eval", "bfcl_eval-"+bfclVersion+"-py3-none-any.whl")
	if err != nil {
		return nil, err
	}
	if _, statErr := os.Stat(path); statErr != nil {
		err = runProgram(ctx, "python3", "-m", "pip", "download", "--no-deps", "--only-binary", ":all:", "--dest", filepath.Dir(path), "bfcl-eval=="+bfclVersion)
	}
	if err != nil {
		return nil, err
	}
	wheel, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	if digest := fmt.Sprintf("%x", sha256.Sum256(wheel)); digest != bfclSHA256 {
		return nil, fmt.Errorf("%s has SHA-256 %s, expected %s; remove it and try again", path, digest, bfclSHA256)
	}
	return zip.NewReader(bytes.NewReader(wheel), int64(len(wheel)))
}

// sampleBFCL returns a file for each of limit entries, or of all if limit is 0. A larger
// limit extends the sample. It replaces an entry that is not a valid case, and counts those.
func sampleBFCL(wheel fs.FS, category string, limit, seed int) (files []*eval.File, skippedCount int, err error) {
	if !slices.Contains(bfclCategories, category) {
		return nil, 0, fmt.Errorf("-bfcl: unknown category %q; use %s", category, strings.Join(bfclCategories, ", "))
	}
	entries, err := readEntries(wheel, "bfcl_eval/data/BFCL_v4_"+category+".json")
	var answers []bfclEntry
	if err == nil && !strings.HasSuffix(category, "relevance") {
		answers, err = readEntries(wheel, "bfcl_eval/data/possible_answer/BFCL_v4_"+category+".json")
		if err == nil && len(answers) != len(entries) {
			err = fmt.Errorf("%s has %d entries and %d answers", category, len(entries), len(answers))
		}
	}
	if err != nil {
		return nil, 0, err
	}
	for i, answer := range answers { // BFCL pairs them by index too
		entries[i].GroundTruth = answer.GroundTruth
	}
	for _, index := range rand.New(rand.NewPCG(uint64(seed), 0)).Perm(len(entries)) {
		file, err := entries[index].convertToFile(category)
		if err != nil {
			skippedCount++
			continue
		}
		if files = append(files, file); len(files) == limit {
			break
		}
	}
	return files, skippedCount, nil
}

func readEntries(wheel fs.FS, name string) (entries []bfclEntry, err error) {
	data, err := fs.ReadFile(wheel, name)
	for line := range bytes.Lines(bytes.TrimSpace(data)) {
		var entry bfclEntry
		if err := json.Unmarshal(line, &entry, jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true)); err != nil {
			return nil, fmt.Errorf("%s:%d: %w", name, len(entries)+1, err)
		}
		entries = append(entries, entry)
	}
	return entries, err
}
