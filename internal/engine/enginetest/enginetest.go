// Package enginetest is an engine for tests, whose model is a function. The
// shipped binary does not import it.
package enginetest

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"
	"sync"

	"hearth/internal/apierror"
	"hearth/internal/conversation"
	"hearth/internal/engine"
)

// Model answers one call. It passes output to emit, which reports whether to continue.
type Model func(ctx context.Context, r engine.Request, emit func(engine.Output) bool) (engine.Done, error)

// NewTextModel returns a Model that answers with these chunks of text.
func NewTextModel(chunks ...string) Model {
	return func(_ context.Context, _ engine.Request, emit func(engine.Output) bool) (engine.Done, error) {
		for _, chunk := range chunks {
			if !emit(engine.Text(chunk)) {
				break
			}
		}
		return engine.Done{}, nil
	}
}

// Engine implements engine.Engine. Like a real one it rejects a prompt that exceeds
// its context size, and caches a prompt for each key until EvictKeys. It counts with engine.EstimateTokens.
type Engine struct {
	model       Model
	contextSize int

	mu             sync.Mutex // guards the three maps
	sharedPrefixes map[string]engine.Prompt
	cached         map[engine.Key]engine.Prompt
	activeCalls    map[engine.Key]int
	// NoTools makes the model one whose template cannot render tools. Set it before use.
	NoTools bool
	// Routing is that of Status. Set it before use.
	Routing engine.Routing
	// Predict, if set before use, returns the probabilities for PredictNextToken.
	Predict func(p engine.Prompt, answerPrefix string) map[string]float64
	// CountPrompt is the model's tokenizer. Set it before use.
	CountPrompt func(engine.Prompt) int
}

// New returns a ready engine.
func New(contextSize int, model Model) *Engine {
	return &Engine{
		model: model, contextSize: contextSize, CountPrompt: engine.EstimateTokens,
		cached: map[engine.Key]engine.Prompt{}, activeCalls: map[engine.Key]int{}, sharedPrefixes: map[string]engine.Prompt{},
	}
}

// Status implements engine.Engine.
func (e *Engine) Status() engine.Status {
	e.mu.Lock()
	defer e.mu.Unlock()
	return engine.Status{
		Model: "scripted", State: engine.StateReady, ContextSize: e.contextSize, SupportsTools: !e.NoTools, ExactCounts: true, CanPredict: e.Predict != nil, Routing: e.Routing,
		Cache: engine.CacheStatus{WarmSessions: len(e.cached)},
	}
}

// WaitUntilReady implements engine.Engine.
func (e *Engine) WaitUntilReady(context.Context, bool, func(engine.Progress)) error { return nil }

// CountTokens implements engine.Engine.
func (e *Engine) CountTokens(_ context.Context, p engine.Prompt, _ int) (int, error) {
	return e.CountPrompt(p), nil
}

// PredictNextToken implements engine.Engine.
func (e *Engine) PredictNextToken(_ context.Context, p engine.Prompt, answerPrefix string, _ func(engine.Progress)) (engine.Prediction, error) {
	if e.Predict == nil {
		return engine.Prediction{}, errors.ErrUnsupported
	}
	return engine.Prediction{Probabilities: e.Predict(p, answerPrefix)}, nil
}

// Generate implements engine.Engine.
func (e *Engine) Generate(ctx context.Context, r engine.Request) iter.Seq2[engine.Output, error] {
	return func(yield func(engine.Output, error) bool) {
		usage := conversation.Usage{Prompt: e.CountPrompt(r.Prompt)}
		if usage.Prompt >= e.contextSize {
			yield(nil, &apierror.Error{Code: apierror.ContextOverflow, Detail: "The prompt exceeds the context size.", PromptTokens: usage.Prompt, ContextSize: e.contextSize})
			return
		}
		e.trackCall(r.Prompt, 1)
		defer e.trackCall(r.Prompt, -1)
		stopped, truncated := false, false
		done, err := e.model(ctx, r, func(o engine.Output) bool {
			if truncated = r.MaxOutputTokens != nil && usage.Output == *r.MaxOutputTokens; truncated || ctx.Err() != nil {
				return false
			}
			usage.Output++
			stopped = !yield(o, nil)
			return !stopped
		})
		done.Usage, done.Truncated = usage, done.Truncated || truncated
		switch {
		case stopped:
		case ctx.Err() != nil:
			yield(nil, ctx.Err())
		case err != nil:
			yield(nil, err)
		default:
			yield(done, nil)
		}
	}
}

func (e *Engine) trackCall(p engine.Prompt, delta int) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.cached[p.Key] = p
	if e.activeCalls[p.Key] += delta; e.activeCalls[p.Key] == 0 {
		delete(e.activeCalls, p.Key)
	}
}

// SetSharedPrefix implements engine.Cache.
func (e *Engine) SetSharedPrefix(agentName string, p engine.Prompt) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.sharedPrefixes[agentName] = p
}

// RemoveSharedPrefix implements engine.Cache.
func (e *Engine) RemoveSharedPrefix(agentName string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	delete(e.sharedPrefixes, agentName)
}

// SharedPrefixes returns the shared prefix of each agent.
func (e *Engine) SharedPrefixes() map[string]engine.Prompt {
	e.mu.Lock()
	defer e.mu.Unlock()
	return maps.Clone(e.sharedPrefixes)
}

// OwnerCacheStatus implements engine.Cache.
func (e *Engine) OwnerCacheStatus(owner string) (status engine.CacheStatus) {
	for key := range e.CachedPrompts() {
		if key.Owner == owner {
			status.WarmSessions++
		}
	}
	return status
}

// RenderPrompt implements engine.Engine, with a line for the instructions, each tool and each part.
func (e *Engine) RenderPrompt(_ context.Context, p engine.Prompt) (string, error) {
	lines := []string{p.Instructions}
	for _, tool := range p.Tools {
		lines = append(lines, fmt.Sprintf("%s: %s %s", tool.Name, tool.Description, tool.Parameters))
	}
	for _, entry := range p.Contents {
		lines = append(lines, fmt.Sprintf("%s: %s", entry.Role, entry.Text()))
		for call := range conversation.FilterParts[conversation.Call](entry) {
			lines = append(lines, fmt.Sprintf("%s(%s)", call.Name, call.Args))
		}
		for response := range conversation.FilterParts[conversation.Response](entry) {
			lines = append(lines, string(response.Body))
		}
	}
	return strings.Join(lines, "\n"), nil
}

// Prefill implements engine.Cache.
func (e *Engine) Prefill(ctx context.Context, p engine.Prompt, draft string) {
	if draft != "" {
		p.Contents = append(slices.Clip(p.Contents), conversation.NewTextContent(conversation.User, draft))
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	if ctx.Err() == nil {
		e.cached[p.Key] = p
	}
}

// RekeyCache implements engine.Cache.
func (e *Engine) RekeyCache(ctx context.Context, p engine.Prompt) { e.Prefill(ctx, p, "") }

// EvictKeys implements engine.Cache, and panics if its caller breaks that contract.
func (e *Engine) EvictKeys(matches func(engine.Key) bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for key := range e.activeCalls {
		if matches(key) {
			panic(fmt.Sprintf("EvictKeys matches the key %v, which has a model call in progress", key))
		}
	}
	maps.DeleteFunc(e.cached, func(k engine.Key, _ engine.Prompt) bool { return matches(k) })
}

// Trim implements engine.Cache.
func (e *Engine) Trim(context.Context, bool) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.cached = map[engine.Key]engine.Prompt{}
	return nil
}

// CachedPrompts returns the last prompt of each key that is cached.
func (e *Engine) CachedPrompts() map[engine.Key]engine.Prompt {
	e.mu.Lock()
	defer e.mu.Unlock()
	return maps.Clone(e.cached)
}

// ActiveKeyCount is the number of keys with a model call in progress.
func (e *Engine) ActiveKeyCount() int {
	e.mu.Lock()
	defer e.mu.Unlock()
	return len(e.activeCalls)
}

// Close implements engine.Engine.
func (e *Engine) Close() {}
