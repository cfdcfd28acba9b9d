package main

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"hearth/bench/internal/chat"
	"hearth/bench/internal/harness"
)

const (
	llamaDefault = "llama-default"
	llamaSlots   = "llama-slots"
	llamaTuned   = "llama-tuned"
	llamaReuse   = "llama-reuse"
	ollama       = "ollama"
	hearth       = "hearth"
	hearthDrafts = "hearth-drafts"

	// memorySessionCount is the number of slots of llamaSlots, and of sessions whose memory is measured.
	memorySessionCount = 10
)

type system struct {
	name, title, color string
	supportsWorkload   func(workload string) bool
}

// systems are in the order of the report.
var systems = []system{
	{llamaDefault, "llama-server, defaults", "#b4bcc8", func(string) bool { return true }},
	{llamaSlots, "llama-server, a slot each", "#748095", func(string) bool { return true }},
	// Which flags are best depends on the workload, so the slots run with both sets.
	// Hearth's are slower on the longest prefills, which are omitted.
	{llamaTuned, "llama-server, a slot each, Hearth's flags", "#7d6fb0", func(w string) bool { return w != "paste" && !strings.HasSuffix(w, "past") }},
	// --cache-reuse matters only once old turns are dropped. It shifts KV cache entries
	// computed with them in context, so answers differ from those to the exact prompt.
	{llamaReuse, "llama-server, --cache-reuse", "#3b4559", func(w string) bool { return w == "past" }},
	// Ollama cannot force a call.
	{ollama, "Ollama", "#4f9bc9", func(w string) bool { return w != "tool" && !strings.HasPrefix(w, noPausePrefix) }},
	{hearth, "Hearth", "#f0a03c", func(string) bool { return true }},
	{hearthDrafts, "Hearth with drafts", "#cf4a1f", func(w string) bool { return slices.Contains(chatWorkloads, w) }},
}

func listSystemNames() (names []string) {
	for _, s := range systems {
		names = append(names, s.name)
	}
	return names
}

// server is a running system.
type server struct {
	*harness.Server
	// openConversation starts a conversation. Empty instructions select the shared ones.
	openConversation func(chat.Config) chat.Conversation
}

func (b *benchmark) startServer(ctx context.Context, name string) (*server, error) {
	sharedInstructions := generateInstructions(b.InstructionTokens)
	conversationCount := 0
	if name == hearth || name == hearthDrafts {
		h, err := b.harness.StartHearth(ctx, sharedInstructions)
		if err != nil {
			return nil, err
		}
		return &server{&h.Server, func(config chat.Config) chat.Conversation {
			conversationCount++
			return chat.NewHearth(h.Client, fmt.Sprint("s", conversationCount), config)
		}}, nil
	}

	var s *harness.Server
	var err error
	slots := []string{"--parallel", strconv.Itoa(memorySessionCount), "--ctx-size", strconv.Itoa(memorySessionCount * b.ContextSize), "--cache-ram", "0"}
	switch name {
	case llamaDefault:
		s, err = b.harness.StartLlamaServer(ctx, "--ctx-size", strconv.Itoa(b.ContextSize))
	case llamaSlots:
		s, err = b.harness.StartLlamaServer(ctx, slots...)
	case llamaTuned:
		s, err = b.harness.StartLlamaServer(ctx, append(slots, b.harness.SelectTuningFlags()...)...)
	case llamaReuse:
		s, err = b.harness.StartLlamaServer(ctx, append(slots, "--cache-reuse", "256")...)
	default:
		s, err = b.harness.StartOllama(ctx, 1)
	}
	if err != nil {
		return nil, err
	}
	return &server{s, func(config chat.Config) chat.Conversation {
		endpoint := chat.Endpoint{URL: s.URL, ContextSize: b.ContextSize}
		switch name {
		case ollama:
			endpoint.Model, endpoint.ContextSize = harness.OllamaModel, 0 // it drops old turns itself
		case llamaSlots, llamaTuned, llamaReuse:
			endpoint.Slot = new(conversationCount % memorySessionCount)
			conversationCount++
		}
		if config.Instructions == "" {
			config.Instructions = sharedInstructions
		}
		return chat.NewPlain(endpoint, config)
	}}, nil
}
