package agent

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"sort"
	"strings"

	"hearth/internal/apierror"
	"hearth/internal/conversation"
	"hearth/internal/engine"
)

const (
	// minOutputTokens is the least capacity that a prompt must leave for output.
	minOutputTokens = 16
	// maxBytesPerToken is far more than any real text has.
	maxBytesPerToken = 32
	maxSummaryTokens = 256
	summaryRequest   = "Summarize our conversation so far in a few short sentences. Keep every name, number, fact and decision that may matter later. Reply with the summary alone."
)

// exceedsMaxPromptBytes reports whether prompt has more than maxBytesPerToken*contextSize bytes.
func exceedsMaxPromptBytes(prompt engine.Prompt, contextSize int) bool {
	return prompt.Size() > maxBytesPerToken*contextSize
}

func newOverflowError(tokenCount, contextSize int) error {
	return &apierror.Error{
		Code: apierror.ContextOverflow, PromptTokens: tokenCount, ContextSize: contextSize,
		Detail: fmt.Sprintf("The prompt has %d tokens, instructions and tools included, and the context size of %d must also hold the output. Shorten it, or raise --context-size.", tokenCount, contextSize),
	}
}

// contextManager fits a history and the current turn into the context size.
type contextManager struct {
	engine      engine.Engine
	contextSize int
	summarizes  bool
	// generateSummary makes the model call for a summary; nil makes none.
	generateSummary func(context.Context, engine.Request) iter.Seq2[engine.Output, error]
	isVerbatim      bool          // results are not encoded
	base            engine.Prompt // all but Contents
	history         []conversation.Content
	window          Window
	// stepClipBytes limits each part of the current turn after its message; 0 is no limit.
	stepClipBytes int
	countErr      error                                      // the first failure of countTokens
	losses        promptLosses                               // of the last fitted prompt
	encodedParts  map[*conversation.Part][]conversation.Part // by the first original part of an entry

	catalog        *toolCatalog // nil if base has every tool
	replyToolName  string       // "" if the prompt has no reply tool
	isRemote       bool         // the engine renders every tool that may be called
	pagingToolName string
}

// startWindowAt returns a window from the index start, with the shrunk results and the offers of m.window.
func (m *contextManager) startWindowAt(start int) Window {
	return Window{Start: start, ShrinkEnd: m.window.ShrinkEnd, Offers: m.window.Offers}
}

// countTokens is Engine.CountTokens for buildPrompt(w, current). After a failure it
// returns 0, which ends any search, and the caller checks m.countErr.
func (m *contextManager) countTokens(ctx context.Context, w Window, current []conversation.Content, limit int) int {
	return m.countPrompt(ctx, m.buildPrompt(w, current), limit)
}

func (m *contextManager) countPrompt(ctx context.Context, prompt engine.Prompt, limit int) (count int) {
	if exceedsMaxPromptBytes(prompt, m.contextSize) {
		return engine.EstimateTokens(prompt)
	}
	if m.countErr == nil {
		count, m.countErr = m.engine.CountTokens(ctx, prompt, limit)
	}
	return count
}

func (m *contextManager) fitsLimit(ctx context.Context, w Window, current []conversation.Content, limit int) bool {
	return m.countTokens(ctx, w, current, limit) <= limit
}

func (m *contextManager) countWithoutHistory(ctx context.Context, current []conversation.Content) int {
	return m.countTokens(ctx, m.startWindowAt(len(m.history)), current, 0)
}

// findClipBytes returns the largest clip limit that fits accepts, or else minClipBytes.
func (m *contextManager) findClipBytes(fitsLimit func(clipBytes int) bool) int {
	increment := max(m.contextSize/64, 1)
	index := sort.Search(maxBytesPerToken*m.contextSize/increment, func(i int) bool { return !fitsLimit(minClipBytes + (i+1)*increment) })
	return minClipBytes + index*increment
}

// fitPrompt returns the prompt for the next model call, which leaves outputReserve
// of capacity tokens free. The current message is never clipped, and the turn's
// steps and the previous turn may take part of the reserve to stay visible.
func (m *contextManager) fitPrompt(ctx context.Context, current []conversation.Content, capacity, outputReserve int) (engine.Prompt, error) {
	prompt, losses := m.buildPromptWithLosses(m.window, current)
	if limit := capacity - outputReserve; m.countPrompt(ctx, prompt, limit) > limit {
		m.shrinkOldResults(current)
		m.clipSteps(ctx, current, capacity, limit)
		fixedTokens := m.countWithoutHistory(ctx, current)
		if fixedTokens > m.contextSize-minOutputTokens {
			return engine.Prompt{}, newOverflowError(fixedTokens, m.contextSize)
		}
		limit = max(limit, fixedTokens, fixedTokens+min((capacity-fixedTokens)/4, capacity/8))
		if !m.fitsLimit(ctx, m.window, current, limit) {
			window, err := m.compactHistory(ctx, current, fixedTokens, limit)
			if err != nil {
				return engine.Prompt{}, err
			}
			m.window = window
		}
		prompt, losses = m.buildPromptWithLosses(m.window, current)
	}
	m.window.OutputReserve, m.losses = outputReserve, losses
	return prompt, m.countErr
}

// clipSteps sets stepClipBytes if the current turn alone exceeds limit. A third
// of the capacity after its message then stays free for history and later steps.
func (m *contextManager) clipSteps(ctx context.Context, current []conversation.Content, capacity, limit int) {
	if len(current) < 2 {
		return
	}
	noHistory := m.startWindowAt(len(m.history))
	messageTokens := m.countWithoutHistory(ctx, current[:1])
	limit = max(limit, (messageTokens+capacity)/2)
	if m.fitsLimit(ctx, noHistory, current, limit) {
		return
	}
	m.stepClipBytes = m.findClipBytes(func(clipBytes int) bool {
		m.stepClipBytes = clipBytes
		return m.fitsLimit(ctx, noHistory, current, limit-(limit-messageTokens)/3)
	})
}

// compactHistory returns a window with which the prompt has about limit tokens, of
// which fixedTokens are not history. It drops the oldest turns until history
// takes half of its capacity. The previous turn, which a follow-up refers to, is
// clipped if it does not fit, and dropped only if it still does not.
func (m *contextManager) compactHistory(ctx context.Context, current []conversation.Content, fixedTokens, limit int) (Window, error) {
	turnStarts := []int{m.window.Start}
	for i := m.window.Start + 1; i < len(m.history); i++ {
		if m.history[i].TurnID != m.history[i-1].TurnID {
			turnStarts = append(turnStarts, i)
		}
	}
	next, previousTurn, capacity := m.window, len(turnStarts)-1, limit-fixedTokens
	fitsFromTurn := func(turnIndex, limit int) bool {
		w := m.startWindowAt(turnStarts[turnIndex])
		w.ClipBytes, w.ClipEnd = next.ClipBytes, next.ClipEnd
		return m.fitsLimit(ctx, w, current, limit)
	}
	summaryTokens := 0
	if m.summarizes {
		summaryTokens = min(capacity/4, maxSummaryTokens)
	}
	// Both leave capacity for further turns, which then reuse the prefix cache.
	target, clipTarget := fixedTokens+capacity/2, limit-min(capacity/4, m.contextSize/8)
	needsClipping := !fitsFromTurn(previousTurn, limit)
	switch {
	case needsClipping: // older turns stay if the previous one can keep about half of the context
		next.ClipBytes, next.ClipEnd, target = 2*m.contextSize, len(m.history), clipTarget
	case m.window.OutputReserve == 0:
		target = max(target, limit-summaryTokens-m.contextSize/16)
	}
	dropCount := sort.Search(previousTurn, func(i int) bool { return fitsFromTurn(i, target) })
	next.Start, next.Dropped, next.CompactedAt = turnStarts[dropCount], next.Dropped+dropCount, len(m.history)

	if m.generateSummary != nil && summaryTokens >= minOutputTokens && dropCount > 0 && next.Start > next.SummaryEnd {
		summary, err := m.summarizeHistory(ctx, next.Start, summaryTokens)
		if ctx.Err() != nil || errors.Is(err, engine.ErrPreempted) {
			return m.window, errors.Join(err, ctx.Err())
		}
		if summary != "" {
			next.Summary, next.SummaryEnd = summary, next.Start
		}
	}
	if needsClipping || !m.fitsLimit(ctx, next, current, limit) {
		next.ClipEnd = len(m.history)
		next.ClipBytes = m.findClipBytes(func(clipBytes int) bool {
			next.ClipBytes = clipBytes
			return m.fitsLimit(ctx, next, current, clipTarget)
		})
		if !m.fitsLimit(ctx, next, current, limit) {
			next.Summary, next.SummaryEnd = "", 0
		}
		// At the lowest clip limit, the previous turn may take half of what remains of the context.
		if next.Start < len(m.history) && !m.fitsLimit(ctx, next, current, max(limit, (fixedTokens+m.contextSize)/2)) {
			next.Start, next.Dropped = len(m.history), m.window.Dropped+len(turnStarts)
		}
	}
	return next, m.countErr
}

// summarizeHistory has the model summarize the visible history before the index end.
// The conversation's own prompt has the same prefix, so the engine has it cached.
func (m *contextManager) summarizeHistory(ctx context.Context, end, maxTokens int) (string, error) {
	dropped := *m
	dropped.history, dropped.window.Start = m.history[:end], max(m.window.Start, m.window.SummaryEnd)
	dropped.window.Offers = listOffersBefore(m.window.Offers, end)
	question := []conversation.Content{conversation.NewTextContent(conversation.User, summaryRequest)}
	if !dropped.fitsLimit(ctx, dropped.window, question, m.contextSize-minOutputTokens) { // a remote engine might truncate it silently
		return "", nil
	}
	request := engine.Request{Prompt: dropped.buildPrompt(dropped.window, question)}
	request.Thinking, request.Temperature, request.MaxOutputTokens = false, new(0.0), &maxTokens
	var summary strings.Builder
	for output, err := range m.generateSummary(ctx, request) {
		if err != nil {
			return "", err
		}
		if text, ok := output.(engine.Text); ok {
			summary.WriteString(string(text))
		}
	}
	return strings.TrimSpace(summary.String()), nil
}
