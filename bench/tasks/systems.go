package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"

	"hearth/bench/internal/chat"
	"hearth/bench/internal/harness"
	"hearth/bench/internal/usage"
	"hearth/test/binary"
)

const (
	llamaDefault = "llama-default"
	llamaTuned   = "llama-tuned"
	ollama       = "ollama"
	hearth       = "hearth"

	// warmupTimeout allows for the 36 tools on one busy core.
	warmupTimeout = 30 * time.Minute
)

type system struct{ name, title, color string }

// systems are in the order of the report. Neither set of llama-server's flags is faster everywhere.
var systems = []system{
	{llamaDefault, "llama-server", "#b4bcc8"},
	{llamaTuned, "llama-server, Hearth's flags", "#748095"},
	{ollama, "Ollama", "#4f9bc9"},
	{hearth, "Hearth", "#f0a03c"},
}

func listSystemNames() (names []string) {
	for _, s := range systems {
		names = append(names, s.name)
	}
	return names
}

// server is a system that is running with one agent.
type server struct {
	*harness.Server
	system string
	// openConversation starts a conversation. On llama-server it uses the given slot.
	openConversation func(ctx context.Context, slot, maxTokens int) chat.Conversation
	slotStatePath    string // llama-server's saved KV cache of the agent's prefix
	warmSlotCount    int
}

func (b *benchmark) startServer(ctx context.Context, name string, a *runningAgent) (s *server, err error) {
	h := b.harness
	h.ContextSize = cmp.Or(h.ContextSize, a.contextSize)
	s = &server{system: name}
	s.openConversation = func(ctx context.Context, slot, maxTokens int) chat.Conversation {
		return chat.NewPlain(chat.Endpoint{URL: s.URL, Model: harness.OllamaModel, Slot: &slot}, a.buildPlainConfig(ctx, maxTokens))
	}
	switch name {
	case hearth:
		process, err := h.StartHearthAgent(ctx, a.buildAgentFile())
		if err != nil {
			return nil, err
		}
		s.Server = &process.Server
		s.openConversation = func(_ context.Context, _, maxTokens int) chat.Conversation {
			return chat.NewHearth(process.Client, rand.Text(), chat.Config{MaxTokens: maxTokens})
		}
	case ollama:
		if err = b.configureOllama(ctx, &h, a); err == nil {
			s.Server, err = h.StartOllama(ctx, a.slotCount)
		}
	default:
		args := []string{"--parallel", strconv.Itoa(a.slotCount), "--ctx-size", strconv.Itoa(a.slotCount * h.ContextSize), "--cache-ram", "0"}
		if name == llamaTuned {
			args = append(args, h.SelectTuningFlags()...)
		}
		key := sha256.Sum256(fmt.Append(nil, h.Model, h.Device, h.LlamaArgs, args))
		if s.slotStatePath, err = new(binary.NewInstaller()).CachePath("bench", "slots", fmt.Sprintf("%s-%x", a.name, key[:8])); err != nil {
			return nil, err
		}
		if err = os.MkdirAll(filepath.Dir(s.slotStatePath), 0o755); err == nil {
			s.Server, err = h.StartLlamaServer(ctx, append(args, "--slot-save-path", filepath.Dir(s.slotStatePath))...)
		}
	}
	if err != nil {
		return nil, err
	}
	return s, nil
}

func (b *benchmark) configureOllama(ctx context.Context, h *harness.Harness, a *runningAgent) error {
	if b.ollamaAgent == a.agent {
		return nil
	}
	renderer, err := h.StartLlamaServer(ctx, "--ctx-size", "512", "--no-warmup", "--no-repack")
	if err != nil {
		return err
	}
	template, err := deriveOllamaTemplate(ctx, renderer.URL, a.buildPlainConfig(ctx, maxOutputTokens))
	renderer.Stop()
	if err != nil {
		return err
	}
	b.ollamaAgent = a.agent
	return h.SetOllamaTemplate(ctx, template)
}

// warmUp has the server compute the agent's instructions and tools, for slotCount conversations at once.
func (s *server) warmUp(ctx context.Context, slotCount int) error {
	if s.warmSlotCount >= slotCount {
		return s.waitUntilIdle(ctx)
	}
	ctx, cancel := context.WithTimeout(ctx, warmupTimeout)
	defer cancel()
	s.warmSlotCount = slotCount
	if s.slotStatePath != "" {
		return s.warmUpFromFile(ctx, slotCount)
	}
	if err := s.waitUntilIdle(ctx); err != nil { // Hearth computes or loads its prefix by itself
		return err
	}
	var requests errgroup.Group
	for slot := range slotCount {
		requests.Go(func() error {
			// Ollama assigns a second slot only while the first is in use, so the answers must overlap.
			_, err := s.openConversation(ctx, slot, slotCount).RunTurn(ctx, "Hi.", false)
			return err
		})
	}
	return errors.Join(requests.Wait(), s.waitUntilIdle(ctx))
}

// warmUpFromFile restores each slot of llama-server from slotStatePath, and writes that file if it
// is missing or stale. The runtime compares the tokens, so a stale file only costs time.
func (s *server) warmUpFromFile(ctx context.Context, slotCount int) error {
	transferSlot := func(slot int, action string) error {
		body := map[string]string{"filename": filepath.Base(s.slotStatePath)}
		return chat.DoJSON(ctx, http.MethodPost, fmt.Sprintf("%s/slots/%d?action=%s", s.URL, slot, action), body, nil)
	}
	for slot := range slotCount {
		if err := transferSlot(slot, "restore"); err != nil && !errors.Is(err, chat.ErrModelCall) {
			return err
		}
		result, err := s.openConversation(ctx, slot, 1).RunTurn(ctx, "Hi.", false)
		if err == nil && result.PromptTokens-result.CachedTokens > 1 {
			err = transferSlot(slot, "save")
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *server) waitUntilIdle(ctx context.Context) error {
	_, err := usage.WaitUntilIdle(ctx, func() float64 { return usage.ReadTreeCPUSeconds(s.Pid) }, time.Now().Add(warmupTimeout))
	return err
}
