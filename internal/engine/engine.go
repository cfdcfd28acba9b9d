// Package engine defines prompts and the Engine interface that generates from them. Its
// subpackages are the implementations.
package engine

import (
	"context"
	"encoding/json"
	"errors"
	"iter"

	"hearth/internal/conversation"
)

// Engine runs a model. All methods are safe for concurrent use.
type Engine interface {
	// Status never blocks.
	Status() Status
	// WaitUntilReady returns once the model is loaded, or with the reason why it is not. It starts
	// loading only if load is set. While it waits it calls report, if not nil, on the caller's
	// goroutine.
	WaitUntilReady(ctx context.Context, load bool, report func(Progress)) error
	// CountTokens returns the token count of p. To save work it may return an upper bound instead, but
	// only one of at most acceptableBound.
	CountTokens(ctx context.Context, p Prompt, acceptableBound int) (int, error)
	// RenderPrompt returns the text that the model is given for p or, if the chat template is
	// unknown, the messages and tools that the server is sent, as JSON. It changes no state.
	RenderPrompt(ctx context.Context, p Prompt) (string, error)
	// Generate makes one model call. Its last item is a Done or an error. When the loop over it ends,
	// for any reason, its slot has been released.
	Generate(ctx context.Context, r Request) iter.Seq2[Output, error]
	// PredictNextToken returns the model's distribution of the token after answerPrefix, in an
	// answer to p that has no reasoning. An engine that cannot returns errors.ErrUnsupported.
	// answerPrefix is text, unless it is Routing.CallOpener. report is called as by WaitUntilReady, and is not nil.
	PredictNextToken(ctx context.Context, p Prompt, answerPrefix string, report func(Progress)) (Prediction, error)
	// Close releases the model and its connections. It may be called repeatedly.
	Close()

	Cache
}

// Cache manages the KV cache. The cache affects latency, not output, except that a cached
// conversation keeps its Prompt.Date across midnight.
type Cache interface {
	// SetSharedPrefix sets or replaces the instructions and tools that an agent's conversations
	// start with. All owners share them, and they may be written to the cache directory.
	SetSharedPrefix(agentName string, p Prompt)
	// RemoveSharedPrefix drops an agent's shared prefix from memory.
	RemoveSharedPrefix(agentName string)
	// OwnerCacheStatus is Status.Cache for the conversations of one owner. The shared prefixes count
	// for the owner "". It never blocks.
	OwnerCacheStatus(owner string) CacheStatus
	// Prefill caches p up to the next tool result, or the next message with draft as its text. It
	// yields to all other work, and returns when done or when ctx ends.
	Prefill(ctx context.Context, p Prompt, draft string)
	// RekeyCache caches under p.Key the prefix of p that another key has cached, so that it survives
	// the eviction of that key.
	RekeyCache(ctx context.Context, p Prompt)
	// EvictKeys returns once no state remains of the keys that shouldEvict selects, in memory or on
	// disk. The caller has ended all calls under them, and makes no more.
	EvictKeys(shouldEvict func(Key) bool)
	// Trim drops all cached state that is not in use. With unload it holds new model calls, waits for
	// those in progress, and frees the model until it is next needed.
	Trim(ctx context.Context, unload bool) error
}

// NoCache is the Cache of an engine that holds no state.
type NoCache struct{}

// SetSharedPrefix does nothing.
func (NoCache) SetSharedPrefix(string, Prompt) {}

// RemoveSharedPrefix does nothing.
func (NoCache) RemoveSharedPrefix(string) {}

// OwnerCacheStatus reports an empty cache.
func (NoCache) OwnerCacheStatus(string) CacheStatus { return CacheStatus{} }

// Prefill does nothing.
func (NoCache) Prefill(context.Context, Prompt, string) {}

// RekeyCache does nothing.
func (NoCache) RekeyCache(context.Context, Prompt) {}

// EvictKeys does nothing.
func (NoCache) EvictKeys(func(Key) bool) {}

// Trim does nothing.
func (NoCache) Trim(context.Context, bool) error { return nil }

// Request is one model call.
type Request struct {
	Prompt
	Sampling
	// Schema, if set, constrains the answer to JSON of that schema.
	Schema json.RawMessage
	// RequireCall makes the model call a tool. ForbidCall prevents calls, but keeps the tools in the
	// prompt so that the prefix stays cached.
	RequireCall, ForbidCall bool
	// Callable, if not empty, replaces Tools in the grammar but not in the prompt, so that the
	// prefix stays cached. A remote engine has it in both.
	Callable []conversation.Tool
}

// CallableTools returns the tools that the grammar admits, unless ForbidCall is set.
func (r Request) CallableTools() []conversation.Tool {
	if len(r.Callable) > 0 {
		return r.Callable
	}
	return r.Tools
}

// PredictedTokenCount is how many of the likeliest tokens a Prediction has.
const PredictedTokenCount = 40

// Prediction is a distribution of the next token, before any sampling option or grammar.
type Prediction struct {
	Probabilities map[string]float64 // by the token's text; may be empty
	Usage         conversation.Usage
}

// ErrPreempted ends an Idle request whose slot a turn needs.
var ErrPreempted = errors.New("idle request was preempted by a turn")

// Output is a Progress, Text, Reasoning or Done.
type Output interface{ output() }

// Progress says why there is no text yet.
type Progress conversation.Progress

// Text is a delta of the answer.
type Text string

// Reasoning is a delta of the model's thinking.
type Reasoning string

// Done ends a model call.
type Done struct {
	// Calls have no ID yet, and their Args need not be JSON.
	Calls []conversation.Call
	// Truncated means that the token limit or the context size ended the output.
	Truncated bool
	// Looping means that the output was stopped because it repeated itself. Truncated is set too.
	Looping bool
	// HasQuotation means that the output repeats a call that is written in a message or a result.
	// Under RequireCall that call is in Calls, and otherwise in the text.
	HasQuotation bool
	// DuplicateName is the tool of a call that equalled one of Calls, was removed, and ended the output.
	DuplicateName string
	Usage         conversation.Usage
}

func (Progress) output()  {}
func (Text) output()      {}
func (Reasoning) output() {}
func (Done) output()      {}

// State is the model's lifecycle state.
type State string

// The states.
const (
	StateDownloading State = "downloading"
	StateLoading     State = "loading"
	StateReady       State = "ready"
	StateUnloaded    State = "unloaded"
	StateFailed      State = "failed"
)

// Status describes an engine at one instant.
type Status struct {
	Model, Runtime string
	Remote         bool    // a server that Hearth does not run
	CanPredict     bool    // PredictNextToken is supported
	Routing        Routing // zero until the model has loaded once
	State          State
	Error          string   // why State is StateFailed
	Download       Download // while State is StateDownloading
	ContextSize    int
	// ContextSizePending means that ContextSize is an upper bound, until the model file has been read.
	ContextSizePending bool
	SupportsTools      bool // false until the model has loaded once
	ExactCounts        bool
	Restarts           int
	Cache              CacheStatus
	// Device is "cpu" or the runtime's name of a GPU. It is empty until selected, and for a remote engine.
	Device string
	// DeviceDescription is the GPU's product name.
	DeviceDescription string
	// DeviceWarning is the reason for a fallback from a GPU to the CPU.
	DeviceWarning string
}

// Routing is how to predict whether the model should call a tool. It is zero for a model that decides well itself.
type Routing struct {
	// CallOpener is the text of a call up to the tool's name.
	CallOpener string
	// MinLogOdds is the natural logarithm of the odds, of a tool's name against the reply tool's, that require a call.
	MinLogOdds float64
}

// Download is the progress of one file.
type Download struct {
	What        string
	Done, Total int64
}

// CacheStatus describes the KV cache.
type CacheStatus struct {
	Bytes, MaxBytes         int64
	Snapshots, WarmSessions int
}
