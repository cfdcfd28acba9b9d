package main

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"iter"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"time"

	"hearth/bench/internal/harness"
	"hearth/internal/conversation"
	"hearth/internal/engine"
	"hearth/internal/engine/openaichat"
	"hearth/internal/models"
)

// bareServer is a llama-server that receives ordinary chat completion requests.
// To compute each tool list once, it saves the first slot that holds the list and
// restores that into the others, which affects only time.
type bareServer struct {
	engine.Engine // nil: the plain loop calls only the methods below

	server        *harness.Server
	client        openaichat.Client
	model         string
	slotDirectory string

	mu        sync.Mutex // guards the fields below, and those of each slot
	slots     []*slot
	savedKeys []string // the prefixes that have a file, oldest first
}

type slot struct {
	id        int
	isBusy    bool
	prefixKey string
	messages  []openaichat.Message // of its last request
}

func startBareServer(ctx context.Context, h *harness.Harness, contextSize, slotCount int) (*bareServer, error) {
	metadata, err := models.ReadMetadata(h.Model)
	if err != nil {
		return nil, err
	}
	s := &bareServer{model: filepath.Base(h.Model)}
	if s.slotDirectory, err = os.MkdirTemp("", "hearth-slots-"); err != nil {
		return nil, err
	}
	args := []string{"--ctx-size", strconv.Itoa(contextSize * slotCount), "--parallel", strconv.Itoa(slotCount), "--slot-save-path", s.slotDirectory, "--cache-ram", "0"}
	if s.server, err = h.StartLlamaServer(ctx, slices.Concat(args, models.FindProfile(metadata).RuntimeArgs(), h.SelectTuningFlags())...); err != nil {
		_ = os.Remove(s.slotDirectory) // empty
		return nil, err
	}
	// The timeout covers the prefill of the longest tool list on one core.
	s.client = openaichat.Client{HTTP: &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}, BaseURL: s.server.URL, IdleTimeout: time.Hour}
	for id := range slotCount {
		s.slots = append(s.slots, &slot{id: id})
	}
	return s, nil
}

func (s *bareServer) Close() {
	s.server.Stop()
	_ = os.RemoveAll(s.slotDirectory)
}

func (s *bareServer) Status() engine.Status {
	return engine.Status{Model: s.model, State: engine.StateReady, SupportsTools: true}
}

func (s *bareServer) WaitUntilReady(context.Context, bool, func(engine.Progress)) error { return nil }

// Generate must not have more concurrent calls than there are slots.
func (s *bareServer) Generate(ctx context.Context, r engine.Request) iter.Seq2[engine.Output, error] {
	return func(yield func(engine.Output, error) bool) {
		body, messages := encodePlainRequest(r)
		prefixKey := fmt.Sprintf("%x", sha256.Sum256(fmt.Append(nil, r.Instructions, r.Tools)))
		selected, keyToRestore, needsSave := s.acquireSlot(prefixKey, messages)
		defer s.releaseSlot(selected)
		if keyToRestore != "" {
			s.runSlotAction(ctx, selected, "restore", keyToRestore)
		}
		body["id_slot"] = selected.id
		for output, err := range s.client.StreamChat(ctx, "/v1/chat/completions", body, func(int, openaichat.Chunk) {}) {
			if !yield(output, err) || err != nil {
				return
			}
		}
		if needsSave && s.runSlotAction(ctx, selected, "save", prefixKey) {
			s.mu.Lock()
			s.savedKeys = append(s.savedKeys, prefixKey)
			s.mu.Unlock()
		}
	}
}

// acquireSlot returns the free slot that shares most with the request. A new
// prefix starts in a slot with the previous one, which it may extend.
func (s *bareServer) acquireSlot(prefixKey string, messages []openaichat.Message) (selected *slot, keyToRestore string, needsSave bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	closestKey, needsSave := prefixKey, !slices.Contains(s.savedKeys, prefixKey)
	if needsSave && len(s.savedKeys) > 0 {
		closestKey = s.savedKeys[len(s.savedKeys)-1]
	}
	countSharedMessages := func(candidate *slot) (count int) {
		for candidate.prefixKey == closestKey && count < min(len(messages), len(candidate.messages)) && candidate.messages[count].Content == messages[count].Content {
			count++
		}
		return count
	}
	freeSlots := slices.DeleteFunc(slices.Clone(s.slots), func(candidate *slot) bool { return candidate.isBusy })
	selected = slices.MaxFunc(freeSlots, func(a, b *slot) int { return cmp.Compare(countSharedMessages(a), countSharedMessages(b)) })
	if selected.prefixKey != closestKey && slices.Contains(s.savedKeys, closestKey) {
		keyToRestore = closestKey
	}
	selected.isBusy, selected.prefixKey, selected.messages = true, prefixKey, messages
	return selected, keyToRestore, needsSave
}

func (s *bareServer) releaseSlot(selected *slot) {
	s.mu.Lock()
	defer s.mu.Unlock()
	selected.isBusy = false
}

// runSlotAction reports a failure and continues, because it only costs time.
func (s *bareServer) runSlotAction(ctx context.Context, selected *slot, action, filename string) (succeeded bool) {
	err := s.client.DoJSON(ctx, fmt.Sprintf("/slots/%d?action=%s", selected.id, action), map[string]string{"filename": filename}, nil)
	if err != nil {
		fmt.Fprintf(os.Stderr, "cannot %s slot %d: %v\n", action, selected.id, err)
	}
	return err == nil
}

// encodePlainRequest shares no code with Hearth's encoder, so that no change to Hearth reaches the baseline.
func encodePlainRequest(r engine.Request) (openaichat.Body, []openaichat.Message) {
	var messages []openaichat.Message
	if r.Instructions != "" {
		messages = append(messages, openaichat.Message{Role: "system", Content: r.Instructions})
	}
	for _, entry := range r.Contents {
		if entry.IsMessage() {
			messages = append(messages, openaichat.Message{Role: "user", Content: entry.Text()})
		}
		if entry.Role == conversation.Model {
			message := openaichat.Message{Role: "assistant", Content: entry.Text()}
			for call := range conversation.FilterParts[conversation.Call](entry) {
				function := openaichat.Function{Name: call.Name, Arguments: string(call.Args)}
				message.ToolCalls = append(message.ToolCalls, openaichat.ToolCall{ID: call.ID, Type: "function", Function: function})
			}
			messages = append(messages, message)
		}
		for response := range conversation.FilterParts[conversation.Response](entry) {
			content := string(response.Body)
			_ = json.Unmarshal(response.Body, &content) // unquotes a string, and leaves any other value
			messages = append(messages, openaichat.Message{Role: "tool", ToolCallID: response.ID, Content: content})
		}
	}
	body := openaichat.Body{
		"messages": messages, "stream": true, "stream_options": map[string]bool{"include_usage": true},
		"chat_template_kwargs": map[string]bool{"enable_thinking": false},
	}
	maps.Insert(body, r.ChatFields())
	type function struct {
		Name        string          `json:"name"`
		Description string          `json:"description"`
		Parameters  json.RawMessage `json:"parameters,omitempty"`
	}
	var declarations []any
	for _, tool := range r.Tools {
		declarations = append(declarations, map[string]any{"type": "function", "function": function{tool.Name, tool.Description, tool.Parameters}})
	}
	if declarations != nil {
		body["tools"] = declarations
	}
	return body, messages
}
