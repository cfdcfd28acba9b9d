package harness

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"

	"hearth/bench/internal/chat"
	"hearth/internal/install"
	"hearth/internal/proc"
)

// OllamaModel is the name under which Ollama serves the model.
const OllamaModel = "bench"

// PrepareOllama takes the program at path or, if that is empty, installs
// conda-forge's into the cache. It then imports the model into a private store,
// so that no measured start includes the import.
//
// Ollama does not support Jinja. Unless SetOllamaTemplate is called, it selects its own equivalent
// of the GGUF's template. The prompt tokens in the raw results show whether the two agree.
func (h *Harness) PrepareOllama(ctx context.Context, path string) (err error) {
	if h.ollamaPath = path; path == "" {
		if h.ollamaPath, err = installOllama(ctx); err != nil {
			return err
		}
	}
	s, err := h.startOllamaProcess(ctx, 1)
	if err != nil {
		return err
	}
	defer s.Stop()

	model, err := os.Open(h.Model)
	if err != nil {
		return err
	}
	defer func() { _ = model.Close() }()
	hash := sha256.New()
	size, err := io.Copy(hash, model)
	if err != nil {
		return err
	}
	digest := fmt.Sprintf("sha256:%x", hash.Sum(nil))
	if err := chat.DoJSON(ctx, http.MethodPost, s.URL+"/api/blobs/"+digest, io.NewSectionReader(model, 0, size), nil); err != nil {
		return err
	}
	parameters := map[string]int{"num_ctx": h.ContextSize, "repeat_penalty": 1} // its default penalty is not greedy
	if h.Threads > 0 {
		parameters["num_thread"] = h.Threads
	}
	return chat.DoJSON(ctx, http.MethodPost, s.URL+"/api/create", map[string]any{
		"model": OllamaModel, "files": map[string]string{"model.gguf": digest}, "parameters": parameters, "stream": false,
	}, nil)
}

// StartOllama starts Ollama and loads the model. Call PrepareOllama first.
func (h *Harness) StartOllama(ctx context.Context, slotCount int) (*Server, error) {
	s, err := h.startOllamaProcess(ctx, slotCount)
	if err != nil {
		return nil, err
	}
	return s, s.waitUntilReady(ctx, func(ctx context.Context) (bool, error) {
		var response struct{ Version string }
		if err := getJSON(ctx, s.URL+"/api/version", &response); err != nil {
			return false, err
		}
		s.Build = "Ollama " + response.Version
		return true, chat.DoJSON(ctx, http.MethodPost, s.URL+"/api/generate", map[string]string{"model": OllamaModel}, nil)
	})
}

// SetOllamaTemplate replaces the model's Go template and applies ContextSize, for later calls of StartOllama.
func (h *Harness) SetOllamaTemplate(ctx context.Context, template string) error {
	s, err := h.startOllamaProcess(ctx, 1)
	if err != nil {
		return err
	}
	defer s.Stop()
	return chat.DoJSON(ctx, http.MethodPost, s.URL+"/api/create", map[string]any{
		"model": OllamaModel, "from": OllamaModel, "template": template, "parameters": map[string]int{"num_ctx": h.ContextSize}, "stream": false,
	}, nil)
}

var ollamaPrefillPattern = regexp.MustCompile(`msg="loading cache slot".* remaining=(\d+)`)

// CountOllamaPrefill returns the tokens that s has prefilled so far. Its API does not report them.
func CountOllamaPrefill(s *Server) (tokenCount int) {
	log, _ := os.ReadFile(s.LogPath) // this process created it
	for _, match := range ollamaPrefillPattern.FindAllSubmatch(log, -1) {
		n, _ := strconv.Atoi(string(match[1]))
		tokenCount += n
	}
	return tokenCount
}

// startOllamaProcess starts the server. Only concurrent requests gain from several slots: 0.24 reuses
// the free slot with the longest shared prefix, and OLLAMA_MULTIUSER_CACHE aborts its runner.
func (h *Harness) startOllamaProcess(ctx context.Context, slotCount int) (*Server, error) {
	port, err := findFreePort()
	if err != nil {
		return nil, err
	}
	home := filepath.Join(h.tempDirectory, "ollama")
	cmd := exec.Command(h.ollamaPath, "serve")
	cmd.Env = append(proc.CleanEnv(),
		"HOME="+home, "OLLAMA_MODELS="+filepath.Join(home, "models"), "OLLAMA_HOST=127.0.0.1:"+port,
		"OLLAMA_NO_CLOUD=1", "OLLAMA_KEEP_ALIVE=-1", "OLLAMA_DEBUG=1", "OLLAMA_NUM_PARALLEL="+strconv.Itoa(slotCount))
	return h.startProcess(ctx, cmd, port, "/api/version")
}

func installOllama(ctx context.Context) (string, error) {
	prefix, err := new(install.Installer).CachePath("bench", "ollama")
	if err != nil {
		return "", err
	}
	program := filepath.Join(prefix, "bin", "ollama")
	if _, err := os.Stat(program); err == nil {
		return program, nil
	}
	cmd := exec.CommandContext(ctx, "micromamba", "create", "--yes", "--quiet", "--prefix", prefix,
		"--override-channels", "--channel", "conda-forge", "ollama=0.24.*=cpu*")
	if out, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("install Ollama with micromamba: %w; set -ollama to its path, or omit ollama from -systems\n%s", err, out)
	}
	return program, nil
}
