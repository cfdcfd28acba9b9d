//go:build unix

package models

import (
	"context"
	"encoding/binary"
	"encoding/json/v2"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"hearth/internal/install"
	"hearth/internal/install/download"
	"hearth/internal/proc"
	"hearth/test/testutil"
)

// These tests run llama.cpp's converter and quantizer.

func newSharedStore() Store {
	return Store{&install.Installer{CacheDir: os.Getenv("HEARTH_CACHE_DIR"), RuntimeSource: os.Getenv("HEARTH_RUNTIME_SOURCE")}}
}

// linkTools gives s the runtime and the Python environment of the shared cache.
func linkTools(t *testing.T, s Store) {
	shared := newSharedStore()
	_, err := shared.Installer.FindConverter(t.Context())
	testutil.RequireNoError(t, err)
	_, err = shared.preparePython(t.Context())
	testutil.RequireNoError(t, err)
	s.Installer.RuntimeSource = shared.Installer.RuntimeSource
	for _, name := range []string{"runtime", "tools"} {
		target, _ := shared.Installer.CachePath(name)
		testutil.RequireNoError(t, os.Symlink(target, filepath.Join(s.Installer.CacheDir, name)))
	}
}

// buildCheckpoint returns the files of a one-layer Llama whose weights are zero.
func buildCheckpoint() map[string][]byte {
	header, offset := map[string]any{}, 0
	for _, name := range []string{"embed_tokens", "layers.0.self_attn.q_proj", "layers.0.self_attn.k_proj", "layers.0.self_attn.v_proj", "layers.0.self_attn.o_proj"} {
		const size = 32 * 32 * 2
		header["model."+name+".weight"] = map[string]any{"dtype": "BF16", "shape": []int{32, 32}, "data_offsets": []int{offset, offset + size}}
		offset += size
	}
	encoded, _ := json.Marshal(header)
	vocabulary := map[string]int{"<unk>": 0}
	for id := 1; id < 32; id++ {
		vocabulary[string(rune('@'+id))] = id
	}
	tokenizer, _ := json.Marshal(map[string]any{
		"version": "1.0", "added_tokens": []any{}, "decoder": map[string]any{"type": "Sequence", "decoders": []any{}},
		"model": map[string]any{"type": "BPE", "byte_fallback": true, "vocab": vocabulary, "merges": []any{}},
	})
	return map[string][]byte{
		"model.safetensors":     slices.Concat(binary.LittleEndian.AppendUint64(nil, uint64(len(encoded))), encoded, make([]byte, offset)),
		"tokenizer.json":        tokenizer,
		"tokenizer_config.json": []byte(`{"tokenizer_class":"PreTrainedTokenizerFast"}`),
		"config.json": []byte(`{"architectures":["LlamaForCausalLM"],"model_type":"llama","hidden_size":32,"intermediate_size":32,
			"num_attention_heads":1,"num_hidden_layers":1,"max_position_embeddings":512,"rms_norm_eps":1e-5,"vocab_size":32}`),
	}
}

func TestRepositoryIsConvertedAndResumed(t *testing.T) {
	s := newStore(t, serveRepository("o/tuned", buildCheckpoint()))
	linkTools(t, s)
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	var steps []string
	s.Installer.OnProgress = func(p download.Progress) {
		if steps = slices.Compact(append(steps, p.What)); p.What == download.Quantization {
			interrupt()
		}
	}
	if _, err := s.Fetch(ctx, mustParseReference(t, "o/tuned:Q4_0")); !errors.Is(err, context.Canceled) {
		t.Fatalf("the interrupted conversion gave %v", err)
	}
	path := mustFetch(t, s, "o/tuned:Q4_0")
	if actual := fmt.Sprint(steps); actual != "[model conversion quantization model quantization]" {
		t.Errorf("the steps were %s", actual)
	}
	metadata, err := ReadMetadata(path)
	testutil.RequireNoError(t, err)
	if metadata.Name != "tuned" || metadata.MaxContextSize != 512 || metadata.WeightBytes >= 5*32*32 {
		t.Errorf("metadata = %+v", metadata)
	}
	if _, err := os.Stat(path + stagingSuffix); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("intermediate files are left: %v", err)
	}
}

func TestDirectoryIsConvertedAgainWhenItChanges(t *testing.T) {
	s, directory, files := Store{&install.Installer{CacheDir: t.TempDir()}}, filepath.Join(t.TempDir(), "-my model"), buildCheckpoint()
	linkTools(t, s)
	files["torch.py"] = []byte("raise SystemExit('imported')")
	for name, content := range files {
		writeFile(t, filepath.Join(directory, name), content)
	}
	reference := mustParseReference(t, directory+":Q8_0")
	first := mustFetch(t, s, directory+":Q8_0")
	if entries, _ := os.ReadDir(directory); len(entries) != len(files) || s.FindCached(reference) != first {
		t.Errorf("the directory holds %v, and the cache %q", entries, s.FindCached(reference))
	}
	writeFile(t, filepath.Join(directory, "config.json"), []byte(`{"architectures":["UnknownForCausalLM"]}`))
	_, err := s.Fetch(t.Context(), reference)
	testutil.AssertError(t, err, "UnknownForCausalLM is not supported")
}

func TestRepositoryCodeNeverRuns(t *testing.T) {
	python, err := newSharedStore().preparePython(t.Context())
	testutil.RequireNoError(t, err)
	directory := t.TempDir()
	markerFile := filepath.Join(directory, "evidence")
	writeFile(t, filepath.Join(directory, "custom.py"), fmt.Appendf(nil, "open(%q, 'w').write('ran')", markerFile))
	writeFile(t, filepath.Join(directory, "config.json"), []byte(`{"model_type":"custom","auto_map":{"AutoConfig":"custom.Config"}}`))
	// The converter makes such calls for some architectures.
	script := writeFile(t, filepath.Join(t.TempDir(), "script.py"), []byte("import sys, transformers\ntransformers.AutoConfig.from_pretrained(sys.argv[1], trust_remote_code=True)"))
	_, err = proc.Output(t.Context(), newConverterCommand(python, install.Converter{Script: script}, t.TempDir(), directory))
	if download.FileSize(markerFile) > 0 {
		t.Error("the repository's code ran")
	}
	testutil.AssertError(t, err, "which Hearth never runs")
}
