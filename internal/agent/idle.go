package agent

import (
	"cmp"
	"context"
	"errors"

	"hearth/internal/conversation"
	"hearth/internal/engine"
)

// This file does the work of a conversation's next turn in idle time.

// newIdleContext returns the context manager for the next turn of c, or false if
// that turn would fail or the model is unloaded. It waits for a model that is loading.
func (a *Agent) newIdleContext(ctx context.Context, c Conversation) (*contextManager, bool) {
	if a.engine.WaitUntilReady(ctx, false, nil) != nil || a.PrepareSharedPrefix(ctx) != nil {
		return nil, false
	}
	r := a.newTurnRunner(Turn{Conversation: c})
	err := r.selectTools()
	r.context.base.Idle = true
	return &r.context, err == nil
}

// CompactIfNearLimit returns the window of c, compacted if the next turn is likely to
// need that. After any failure it returns c.Window, and the turn compacts.
func (a *Agent) CompactIfNearLimit(ctx context.Context, c Conversation) Window {
	m, ok := a.newIdleContext(ctx, c)
	if !ok || c.Window.Start == len(c.History) {
		return c.Window
	}
	nextTurn := []conversation.Content{conversation.NewTextContent(conversation.User, "")}
	limit, messageTokens := m.contextSize-cmp.Or(c.Window.OutputReserve, m.contextSize/4), m.contextSize/16
	if m.fitsLimit(ctx, c.Window, nextTurn, limit-messageTokens) {
		return c.Window
	}
	m.shrinkOldResults(nextTurn)
	if m.fitsLimit(ctx, m.window, nextTurn, limit-messageTokens) && m.countErr == nil {
		return m.window
	}
	for fixedTokens := m.countWithoutHistory(ctx, nextTurn); fixedTokens <= limit-m.contextSize/8; {
		window, err := m.compactHistory(ctx, nextTurn, fixedTokens, limit)
		if err == nil && window.Start < len(c.History) { // only a turn may drop the previous one
			return window
		}
		if !errors.Is(err, engine.ErrPreempted) || ctx.Err() != nil || m.countErr != nil {
			break
		}
	}
	return c.Window
}

// PrefillNextTurn has the engine prefill c, followed by draft as its next message.
func (a *Agent) PrefillNextTurn(ctx context.Context, c Conversation, draft string) {
	if prompt, ok := a.buildNextPrompt(ctx, c); ok {
		a.engine.Prefill(ctx, prompt, draft)
	}
}

// RekeyCache moves the cached prefix of c to c.Key, which is new.
func (a *Agent) RekeyCache(ctx context.Context, c Conversation) {
	if prompt, ok := a.buildNextPrompt(ctx, c); ok {
		a.engine.RekeyCache(ctx, prompt)
	}
}

func (a *Agent) buildNextPrompt(ctx context.Context, c Conversation) (engine.Prompt, bool) {
	m, ok := a.newIdleContext(ctx, c)
	if !ok {
		return engine.Prompt{}, false
	}
	prompt := m.buildPrompt(c.Window, nil)
	return prompt, !exceedsMaxPromptBytes(prompt, m.contextSize)
}

// CheckDraft rejects a draft that exceeds the context size by far.
func (a *Agent) CheckDraft(draft string) error {
	prompt := engine.Prompt{Instructions: draft}
	if contextSize := a.engine.Status().ContextSize; exceedsMaxPromptBytes(prompt, contextSize) {
		return newOverflowError(engine.EstimateTokens(prompt), contextSize)
	}
	return nil
}
