package llama

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"hearth/internal/conversation"
	"hearth/internal/engine"
	"hearth/internal/engine/openaichat"
)

// Generate implements engine.Engine.
func (e *Engine) Generate(ctx context.Context, r engine.Request) iter.Seq2[engine.Output, error] {
	return func(yield func(engine.Output, error) bool) {
		err := errClosed
		yieldOutput := func(o engine.Output) bool { return yield(o, nil) }
		consuming := engine.RelayOutputs(ctx, yieldOutput, func(ctx context.Context, emit func(engine.Output)) {
			var done engine.Done
			for errors.Is(err, errClosed) {
				var p *pool
				if p, err = e.waitForPool(ctx, !r.Idle, func(progress engine.Progress) { emit(progress) }); err == nil {
					e.waitForSharedPrefixes(ctx, p)
					done, err = p.generateOnSlot(ctx, r, emit)
				}
			}
			if err == nil {
				emit(done)
			}
		})
		if consuming && err != nil {
			yield(nil, err)
		}
	}
}

func (p *pool) generateOnSlot(ctx context.Context, r engine.Request, emit func(engine.Output)) (engine.Done, error) {
	r.Prompt = p.preparePrompt(r.Prompt)
	l, err := p.acquireSlot(ctx, r.Prompt, fingerprintPrompt(r.Prompt), r.Idle, func() { emit(engine.Progress{Stage: conversation.StageQueued}) })
	if err != nil {
		return engine.Done{}, err
	}
	defer l.release()
	if r.Idle {
		var cancel context.CancelCauseFunc
		ctx, cancel = l.newPreemptibleContext(ctx)
		defer cancel(nil)
	}
	cachedTokens, err := l.prefillInChunks(ctx, r.Prompt, emit)
	if err != nil {
		return engine.Done{}, err
	}
	done, err := l.generateAnswer(ctx, r, emit)
	if syntax := p.runtime.traits.call; syntax != nil && r.RequireCall {
		done.HasQuotation = syntax.hasQuotedCall(r.Contents, done.Calls)
	}
	if err == nil {
		l.recordUsage(done.Usage, p.runtime.traits.keepsAnswers && !r.Thinking)
		if cachedTokens >= 0 { // tokens that this call prefilled itself do not count
			done.Usage.Cached = min(done.Usage.Cached, cachedTokens)
		}
	}
	return done, err
}

// prefillInChunks prefills all but the last chunk of a prompt, stopping between chunks if ctx
// ends. It returns the number of cached tokens, or -1 if it did no prefill.
func (l *lease) prefillInChunks(ctx context.Context, prompt engine.Prompt, emit func(engine.Output)) (cachedTokens int, err error) {
	c := l.pool.runtime
	matchedBlocks := l.slot.countMatchedBlocks(l.fingerprint)
	mayBeOnDisk := matchedBlocks == 0 || matchedBlocks == 1 && l.key.Stored
	if !c.traits.movesPrefix && !mayBeOnDisk && l.slot.estimateUncachedTokens(l.fingerprint) <= c.speed.turnChunkSize() {
		return -1, nil // the usual case, in which the estimate saves a rendering
	}
	tokens, err := c.tokenizePrompt(ctx, prompt)
	if err != nil {
		return 0, err
	}
	if err := c.checkContextSize(tokens); err != nil {
		return 0, err
	}
	l.restoreLongerPrefix(tokens)
	cachedTokens, l.tokens = -1, tokens
	for offset := l.estimateCachedTokens(tokens); ctx.Err() == nil; {
		chunkSize := c.speed.turnChunkSize()
		maxChunkSize := chunkSize + chunkSize/4 // avoids a last chunk of a few tokens
		// This saves the shared prefix on a server that is never idle.
		shared, needsSnapshot := l.pool.findUnsavedPrefix(tokens)
		if needsSnapshot = needsSnapshot && offset < shared.maxHeldTokens && shared.maxHeldTokens <= offset+maxChunkSize; needsSnapshot {
			chunkSize = shared.maxHeldTokens - offset
		} else if len(tokens)-offset <= maxChunkSize {
			return cachedTokens, nil
		}
		emit(engine.Progress{Stage: conversation.StagePrefill, Done: int64(offset), Total: int64(len(tokens))})
		offset += chunkSize
		cached, err := l.prefill(tokens, offset)
		if err != nil {
			return 0, err
		}
		if cachedTokens < 0 {
			cachedTokens = cached
		}
		if needsSnapshot {
			l.pool.saveSnapshot(l.slot, shared)
		}
	}
	return 0, context.Cause(ctx)
}

// generateAnswer makes the model call, and keeps tool calls and text apart.
func (l *lease) generateAnswer(ctx context.Context, r engine.Request, emit func(engine.Output)) (engine.Done, error) {
	c := l.pool.runtime
	body, syntax := c.buildBody(r), c.traits.call
	l.jumpsForward = c.canJumpForward(r)
	switch {
	case syntax == nil || r.Schema != nil || len(r.CallableTools()) == 0 && !slices.ContainsFunc(r.Contents, hasCall):
	case r.ForbidCall || len(r.CallableTools()) == 0:
		return l.generateWithoutCalls(ctx, r, body, emit)
	case !r.RequireCall:
		return l.generateTextOrCall(ctx, r, body, emit)
	case !r.Thinking && syntax.prefill != "": // a prefill would skip the reasoning
		return l.generateCalls(ctx, r, "", conversation.Usage{}, emit)
	}
	return l.streamCompletion(ctx, body, emit)
}

// generateCalls generates the calls that follow text, whose request had the given usage. It starts
// the model on a call, because the grammar allows any amount of text before a required one.
func (l *lease) generateCalls(ctx context.Context, r engine.Request, text string, usage conversation.Usage, emit func(engine.Output)) (engine.Done, error) {
	c := l.pool.runtime
	if l.jumpsForward {
		if done, err := l.decodeCalls(ctx, r, text, usage); !isPrefillRejected(err) {
			return done, err
		}
	}
	r.RequireCall = true
	r = reduceTokenLimit(r, usage.Output)
	body := c.buildBody(r)
	if text != "" {
		text = c.escaper.Escape(text) + c.traits.callFormat.afterText
	}
	c.continueAnswer(body, text+c.traits.call.prefill)
	if c.traits.callFormat != nil { // only calls can follow, and the runtime may repeat the prefilled text
		emit = func(engine.Output) {}
	}
	done, err := l.streamCompletion(ctx, body, emit)
	if isPrefillRejected(err) { // as by Command R's grammar
		return l.streamCompletion(ctx, c.buildBody(r), emit)
	}
	if usage.Prompt > 0 {
		done.Usage = conversation.Usage{Prompt: done.Usage.Prompt - usage.Output, Cached: usage.Cached, Output: done.Usage.Output + usage.Output}
	}
	return done, err
}

func isPrefillRejected(err error) bool {
	return err != nil && strings.Contains(err.Error(), "Failed to initialize samplers")
}

func reduceTokenLimit(r engine.Request, usedTokens int) engine.Request {
	if r.MaxOutputTokens != nil {
		r.MaxOutputTokens = new(max(*r.MaxOutputTokens-usedTokens, 1))
	}
	return r
}

// generateWithoutCalls moves a call that the model writes, although it may not,
// from the text to Done, where the agent reports it as dropped.
func (l *lease) generateWithoutCalls(ctx context.Context, r engine.Request, body openaichat.Body, emit func(engine.Output)) (engine.Done, error) {
	filter := callFilter{syntax: l.pool.runtime.traits.call, prompt: r.Prompt}
	if token := filter.syntax.markerToken; token != 0 && r.ForbidCall {
		body["logit_bias"] = [][]any{{token, false}}
	}
	done, err := l.streamCompletion(ctx, body, func(output engine.Output) {
		if text, isText := output.(engine.Text); isText {
			output = engine.Text(filter.write(string(text)))
		}
		if output != engine.Text("") {
			emit(output)
		}
	})
	if rest := filter.flush(); rest != "" {
		emit(engine.Text(rest))
	} else if filter.toolName != "" {
		done.Calls = []conversation.Call{{Name: filter.toolName}}
	}
	return done, err
}

// generateTextOrCall lets the model choose. The runtime parses every call marker as the start of a
// call, so after one that is quoted the answer is resumed as text.
func (l *lease) generateTextOrCall(ctx context.Context, r engine.Request, body openaichat.Body, emit func(engine.Output)) (engine.Done, error) {
	c := l.pool.runtime
	if l.jumpsForward && !slices.Contains(r.Stop, c.traits.call.marker) {
		body.AddStopSequences(c.traits.call.marker)
	}
	var text, reasoning strings.Builder
	// Trailing whitespace is withheld: before a call the template renders its own.
	emittedBytes := 0
	emitText := func(end int) {
		if end > emittedBytes {
			emit(engine.Text(text.String()[emittedBytes:end]))
			emittedBytes = end
		}
	}
	done, err := l.streamCompletion(ctx, body, func(output engine.Output) {
		switch output := output.(type) {
		case engine.Text:
			text.WriteString(string(output))
			emitText(len(strings.TrimRight(text.String(), " \t\r\n")))
		case engine.Reasoning:
			reasoning.WriteString(string(output))
			emit(output)
		}
	})
	usage := done.Usage
	if err == nil && l.stopSequence == c.traits.call.marker && !slices.Contains(r.Stop, l.stopSequence) {
		done, err = l.generateCalls(ctx, r, text.String()[:emittedBytes], done.Usage, emit)
	}
	isQuotation := err == nil && c.traits.call.isQuotation(r.Contents, text.String(), done.Calls)
	if isQuotation || len(done.Calls) == 0 {
		emitText(text.Len())
	}
	if !isQuotation {
		return done, err
	}
	r.ForbidCall = true
	r = reduceTokenLimit(r, min(usage.Output, engine.EstimateTextTokens(text.String()+reasoning.String())))
	body = c.buildBody(r)
	body.PrefillAnswer(c.escaper.Escape(reasoning.String()), c.escaper.Escape(text.String())+c.traits.call.marker)
	emit(engine.Text(c.traits.call.marker))
	resumed, err := l.streamCompletion(ctx, body, emit)
	usage.Output = resumed.Usage.Prompt + resumed.Usage.Output - usage.Prompt
	return engine.Done{Truncated: resumed.Truncated, Looping: resumed.Looping, HasQuotation: true, Usage: usage}, err
}

// beginCompletion directs body to the slot, which it changes even if it ends before its first token.
func (l *lease) beginCompletion(body openaichat.Body) error {
	if err := l.pool.runtime.checkSocket(); err != nil && !l.decoding { // after output, a retry would repeat it
		return err
	}
	body["id_slot"] = l.slot.id
	l.pool.updateState(func() { l.slot.tokensExact = false })
	l.uncountedTokens = max(l.uncountedTokens, 1+l.fingerprint.maxTokensAfter(l.slot.countMatchedBlocks(l.fingerprint)))
	return nil
}

// streamCompletion runs body in the slot, and unescapes the markers in the output.
func (l *lease) streamCompletion(ctx context.Context, body openaichat.Body, emit func(engine.Output)) (engine.Done, error) {
	if ctx.Err() != nil {
		return engine.Done{}, context.Cause(ctx)
	}
	c := l.pool.runtime
	if err := l.beginCompletion(body); err != nil {
		return engine.Done{}, err
	}
	if c.traits.call != nil && body["tools"] != nil && body["tool_choice"] != "none" {
		body.AddStopSequences(c.traits.call.listRunawayStops()...)
	}
	body["timings_per_token"] = true // a stream that is stopped early has no usage
	body.RequestRawFields("stopping_word")

	// Disconnect only once the request is in the slot; see runtimeProcess.
	defer c.startWatchdog()()
	call, disconnect := context.WithCancelCause(context.WithoutCancel(ctx))
	defer disconnect(nil)
	var inSlot atomic.Bool
	disconnectIfCancelled := func() {
		if inSlot.Load() && ctx.Err() != nil {
			disconnect(context.Cause(ctx))
		}
	}
	defer context.AfterFunc(ctx, disconnectIfCancelled)()

	unescape := c.escaper.NewOutputUnescaper()
	var done engine.Done
	var timings openaichat.Timings
	start := time.Now()
	l.stopSequence = ""
	onEvent := func(events int, chunk openaichat.Chunk) {
		timings, l.stopSequence = cmp.Or(chunk.Timings, timings), cmp.Or(chunk.Raw.StopSequence, l.stopSequence)
		inSlot.Store(true)
		disconnectIfCancelled()
		if events > 1 { // the first may come before the prefill; it only names the role
			l.recordOutput(events)
		}
	}
	for output, err := range c.client.StreamChat(call, "/v1/chat/completions", body, onEvent) {
		switch output := unescape(output).(type) {
		case engine.Text, engine.Reasoning:
			if output != engine.Text("") {
				emit(output)
			}
		case engine.Done:
			done = output
		default:
			return done, c.classifyError(call, err)
		}
	}
	c.speed.recordCompletion(timings, time.Since(start))
	if done.Usage.Prompt == 0 {
		done.Usage = conversation.Usage{Prompt: timings.CachedTokens + timings.PrefilledTokens, Cached: timings.CachedTokens, Output: timings.DecodedTokens}
	}
	if !c.traits.parallelCalls { // the runtime ignores parallel_tool_calls in formats with a tag around each call
		done.Calls = done.Calls[:min(len(done.Calls), 1)]
	}
	return done, nil
}
