package models

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"hearth/internal/models/hub"
	"hearth/test/testutil"
)

func mustParseReference(t *testing.T, name string) Reference {
	t.Helper()
	r, err := ParseReference(name)
	testutil.RequireNoError(t, err)
	return r
}

var canonicalNames = map[string][]string{
	"smollm3-3b":        {"", " SmolLM3-3B\r\n", "smollm3:3b", "smollm3", "smollm3:latest", "ollama run smollm3", `"smollm3-3b"`},
	"qwen3-1.7b:Q8_0":   {"qwen3:1.7b-q8_0", "Qwen3-1.7B:Q8_0", "https://ollama.com/library/qwen3:1.7b-q8_0", "registry.ollama.ai/library/qwen3:1.7b-q8_0"},
	"smollm2-360m:F16":  {"smollm2:360m-instruct-fp16"},
	"o/r":               {"o/r", "hf:o/r", "hf download o/r", "hf.co/o/r:latest", "https://huggingface.co/o/r/", "https://huggingface.co/o/r/tree/main", "huggingface.co/o/r?local-app=ollama", "http://mirror.test/hub/o/r"},
	"o/r:Q4_K_M":        {"o/r:q4_k_m", "-hf o/r:Q4_K_M", "llama-server -hf o/r:Q4_K_M", "ollama run hf.co/o/r:Q4_K_M"},
	"o/r:UD-Q4_K_XL@v1": {"o/r:UD-Q4_K_XL@v1", "o/r@v1:UD-Q4_K_XL"},
	"hf:o/r.gguf":       {"hf.co/o/r.gguf"},
	"o/r-Q8_0":          {"o/r-Q8_0"},
	"o/r@refs/pr/3":     {"https://huggingface.co/o/r/tree/refs%2Fpr%2F3"},
	"o/r@abc":           {"https://huggingface.co/o/r/blob/abc/model.safetensors"},
	"hf:o/r/m.gguf": {
		"HF:o/r/m.gguf", "hf://o/r/m.gguf", "hf.co/o/r:m.gguf", "https://huggingface.co/o/r/blob/main/m.gguf",
		"https://huggingface.co/o/r/resolve/main/m.gguf?download=true", "https://huggingface.co/o/r?show_file_info=m.gguf",
	},
	"hf:o/r/a b/m.gguf@v2": {"https://hf.co/o/r/resolve/v2/a%20b/m.gguf", "hf:o/r@v2/a b/m.gguf"},
}

func TestNamesAsPeoplePasteThem(t *testing.T) {
	t.Setenv("HF_ENDPOINT", "http://mirror.test/hub/")
	for expected, names := range canonicalNames {
		for _, name := range append(names, expected) {
			if actual := mustParseReference(t, name).String(); actual != expected {
				t.Errorf("%q parsed as %q, expected %q", name, actual, expected)
			}
		}
	}
}

func TestInvalidNames(t *testing.T) {
	t.Chdir(t.TempDir())
	for expected, names := range map[string][]string{
		"nearest names are smollm3-3b": {"smolm3-3b", "smollm3:4b"},
		"nearest names are qwen3-1.7b": {"qwen3", "qwen3:8b"}, // Ollama's qwen3 is another model
		"does not exist":               {"absent.gguf", "models/absent.gguf", "./absent", "/absent/directory", "~/absent"},
		"not a valid name":             {"hf:", "hf:a", "hf:a/b/../../c.gguf", "hf:../b/c.gguf", `hf:a/b/..\c.gguf`, "hf:a/b/%2e.gguf", "a/b@.."},
		"only files named model":       {"hf:o/r/adapter_model.safetensors"},
		"not a URL on the hub":         {"https://example.test/o/r/m.gguf", "https://huggingface.co.example.test/o/r"},
	} {
		for _, name := range names {
			_, err := ParseReference(name)
			testutil.AssertError(t, err, expected)
		}
	}
}

func TestExistingPathTakesPrecedenceExceptOverTheDefault(t *testing.T) {
	directory := t.TempDir()
	t.Chdir(directory)
	t.Setenv("HOME", directory)
	testutil.RequireNoError(t, os.Mkdir("smollm3-3b", 0o755))
	quantized := writeFile(t, filepath.Join(directory, "tuned-Q4_0"), nil)
	_, err := ParseReference(writeFile(t, "smollm3-3b/epoch-3.safetensors", nil))
	testutil.AssertError(t, err, "only files named model")
	for name, expected := range map[string]string{
		"smollm3-3b": filepath.Join(directory, "smollm3-3b"), "./smollm3-3b:q8_0": filepath.Join(directory, "smollm3-3b:Q8_0"), "": "smollm3-3b",
		"~/smollm3-3b:Q8_0": filepath.Join(directory, "smollm3-3b:Q8_0"), `"./tuned-Q4_0"`: quantized,
	} {
		if actual := mustParseReference(t, name).String(); actual != expected {
			t.Errorf("%q parsed as %q, expected %q", name, actual, expected)
		}
	}
}

func FuzzParseReference(f *testing.F) {
	for _, names := range canonicalNames {
		for _, name := range names {
			f.Add(name)
		}
	}
	f.Fuzz(func(t *testing.T, name string) {
		r, err := ParseReference(name)
		if err != nil || r.repository.ID == "" {
			return
		}
		if path := formatCacheID(r.repository) + "/" + r.subpath; !filepath.IsLocal(path) || strings.Contains(path, "/.") {
			t.Errorf("%q has the cache path %q", name, path)
		}
	})
}

func TestSelectGGUF(t *testing.T) {
	const repository = "mmproj-m-Q8_0.gguf m-q8_0.gguf m.Q4_K_M.gguf m-UD-Q4_K_M.gguf m-bf16.gguf m-fp16.gguf Q6_K/m-00001-of-00002.gguf Q6_K/m-00002-of-00002.gguf imatrix.gguf"
	for _, c := range []struct{ files, quantization, expected string }{
		{repository, "", "m.Q4_K_M.gguf"},
		{repository, "Q8_0", "m-q8_0.gguf"},
		{repository, "UD-Q4_K_M", "m-UD-Q4_K_M.gguf"},
		{repository, "F16", "m-fp16.gguf"},
		{repository, "Q6_K", "Q6_K/m-00001-of-00002.gguf"},
		{repository, "Q4_K", "has no GGUF file in quantization Q4_K; it has BF16, F16, Q4_K_M, Q6_K, Q8_0, UD-Q4_K_M"},
		{"m-UD-Q4_K_XL.gguf m-Q8_0.gguf", "Q4_K_XL", "m-UD-Q4_K_XL.gguf"},
		{"m-Q4_K_M-imatrix.gguf m-imatrix.gguf", "", "m-Q4_K_M-imatrix.gguf"},
		{"m-Q8_0.gguf eagle3-m-Q8_0.gguf", "", "m-Q8_0.gguf"},
		{"model.gguf README.md", "", "model.gguf"},
		{"gemma-f16-tuned-Q4_0.gguf", "Q4_0", "gemma-f16-tuned-Q4_0.gguf"},
		{"1b-Q4_0.gguf 3b-Q4_0.gguf", "", "has several files in Q4_0; name one of 1b-Q4_0.gguf, 3b-Q4_0.gguf"},
	} {
		var files []hub.File
		for path := range strings.FieldsSeq(c.files) {
			files = append(files, hub.File{Path: path})
		}
		actual, err := selectGGUF(files, c.quantization)
		if err != nil {
			actual = err.Error()
		}
		if actual != c.expected {
			t.Errorf("%q in %q gave %q, expected %q", c.quantization, c.files, actual, c.expected)
		}
	}
}
