package eval

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"iter"
	"sync"
	"time"

	"hearth/internal/engine"
)

// errIncompleteReply means that a caller read past the end of a reply that an
// earlier caller had stopped. The case is then rerun without incomplete replies.
var errIncompleteReply = errors.New("the cached reply is incomplete")

// cachingEngine replays cached replies, and records each model call under its
// session. It does no speculative prefill, which a cache hit would waste.
type cachingEngine struct {
	engine.Engine
	cache ReplyCache
	// abortRun ends the run after a failure that is not the model's.
	abortRun func(error)

	mu            sync.Mutex // guards the fields below
	pendingPrefix *engine.Prompt
	// firstCalls has a channel for each prefix, which is closed when its first model call has ended.
	firstCalls map[[sha256.Size]byte]chan struct{}
	recorders  map[string]*recorder // by session id
}

func newCachingEngine(e engine.Engine, cache ReplyCache, abortRun func(error)) *cachingEngine {
	return &cachingEngine{Engine: e, cache: cache, abortRun: abortRun, firstCalls: map[[sha256.Size]byte]chan struct{}{}, recorders: map[string]*recorder{}}
}

// Close does nothing: the engine outlives each Loop.
func (e *cachingEngine) Close() {}

// Prefill does nothing.
func (e *cachingEngine) Prefill(context.Context, engine.Prompt, string) {}

// EvictKeys does nothing, so that the next case finds the prefix in the KV cache.
func (e *cachingEngine) EvictKeys(func(engine.Key) bool) {}

// SetSharedPrefix takes effect at the next cache miss.
func (e *cachingEngine) SetSharedPrefix(_ string, p engine.Prompt) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.pendingPrefix = &p
}

func (e *cachingEngine) addRecorder(sessionID string, isRerun bool) *recorder {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.recorders[sessionID] = &recorder{isRerun: isRerun}
	return e.recorders[sessionID]
}

func (e *cachingEngine) findRecorder(key engine.Key) *recorder {
	e.mu.Lock()
	defer e.mu.Unlock()
	return cmp.Or(e.recorders[key.Session], new(recorder))
}

func (e *cachingEngine) storeReply(entry cacheEntry, output reply) {
	if err := entry.storeReply(output); err != nil {
		e.abortRun(err)
	}
}

// PredictNextToken implements engine.Engine.
func (e *cachingEngine) PredictNextToken(ctx context.Context, prompt engine.Prompt, answerPrefix string, report func(engine.Progress)) (engine.Prediction, error) {
	start := time.Now()
	entry, output, isReplayed := e.cache.findReply([]any{prompt, answerPrefix})
	if !isReplayed {
		defer e.waitForPrefix(ctx, prompt)()
		prediction, err := e.Engine.PredictNextToken(ctx, prompt, answerPrefix, report)
		if err != nil {
			return prediction, err
		}
		output = reply{Prediction: &prediction}
		e.storeReply(entry, output)
	}
	e.findRecorder(prompt.Key).recordPrediction(answerPrefix, *output.Prediction, isReplayed, time.Since(start))
	return *output.Prediction, nil
}

// Generate implements engine.Engine.
func (e *cachingEngine) Generate(ctx context.Context, request engine.Request) iter.Seq2[engine.Output, error] {
	return func(yield func(engine.Output, error) bool) {
		start, recorder := time.Now(), e.findRecorder(request.Key)
		entry, output, isReplayed := e.cache.findReply(request)
		isReplayed = isReplayed && (output.Done != nil || !recorder.isRerun)
		var isConsuming bool
		var err error
		if isReplayed {
			isConsuming, err = replayDeltas(output, yield)
		} else {
			output, isConsuming, err = e.generateDeltas(ctx, request, yield)
			if err == nil && (output.Done != nil || ctx.Err() == nil) {
				e.storeReply(entry, output)
			}
		}
		recorder.recordModelCall(request, output, err, isReplayed, time.Since(start))
		switch {
		case !isConsuming:
		case err != nil:
			yield(nil, err)
		default:
			yield(*output.Done, nil)
		}
	}
}

func replayDeltas(cached reply, yield func(engine.Output, error) bool) (isConsuming bool, err error) {
	for _, d := range cached.Deltas {
		var output engine.Output = engine.Text(d.Text)
		if d.IsReasoning {
			output = engine.Reasoning(d.Text)
		}
		if !yield(output, nil) {
			return false, nil
		}
	}
	if cached.Done == nil {
		return true, errIncompleteReply
	}
	return true, nil
}

// generateDeltas yields all of the engine's output except its last item.
func (e *cachingEngine) generateDeltas(ctx context.Context, request engine.Request, yield func(engine.Output, error) bool) (generated reply, isConsuming bool, err error) {
	defer e.waitForPrefix(ctx, request.Prompt)()
	for output, err := range e.Engine.Generate(ctx, request) {
		if err != nil {
			return generated, true, err
		}
		switch output := output.(type) {
		case engine.Done:
			generated.Done = &output
			continue
		case engine.Text:
			generated.Deltas = append(generated.Deltas, delta{Text: string(output)})
		case engine.Reasoning:
			generated.Deltas = append(generated.Deltas, delta{Text: string(output), IsReasoning: true})
		}
		if !yield(output, nil) {
			return generated, false, nil
		}
	}
	return generated, true, nil
}

// waitForPrefix lets the first model call with given instructions and tools run
// alone, so that concurrent calls do not each compute that prefix.
func (e *cachingEngine) waitForPrefix(ctx context.Context, prompt engine.Prompt) (release func()) {
	key, _ := hashValues(prompt.Instructions, prompt.Tools)
	e.mu.Lock()
	sharedPrefix := e.pendingPrefix
	e.pendingPrefix = nil
	firstCallDone, isStarted := e.firstCalls[key]
	if !isStarted {
		firstCallDone = make(chan struct{})
		e.firstCalls[key] = firstCallDone
	}
	e.mu.Unlock()
	if sharedPrefix != nil {
		e.Engine.SetSharedPrefix("eval", *sharedPrefix)
	}
	if !isStarted {
		return func() { close(firstCallDone) }
	}
	select {
	case <-firstCallDone:
	case <-ctx.Done():
	}
	return func() {}
}
