package agent

import (
	"slices"

	"hearth/internal/conversation"
	"hearth/internal/engine"
)

// This file builds the prompt that a Window describes.

// promptLosses says what a prompt lacks of its visible entries.
type promptLosses struct {
	clipsHistory, clipsSteps     bool
	shrinksHistory, shrinksSteps bool
	isPageable                   bool // a result has a paging hint
}

// buildPrompt returns the history that w shows, followed by the current turn.
func (m *contextManager) buildPrompt(w Window, current []conversation.Content) engine.Prompt {
	prompt, _ := m.buildPromptWithLosses(w, current)
	return prompt
}

func (m *contextManager) buildPromptWithLosses(w Window, current []conversation.Content) (prompt engine.Prompt, losses promptLosses) {
	prompt = m.base
	if m.isVerbatim && len(current) == 0 {
		prompt.Contents = slices.Clip(m.history[w.Start:])
		return prompt, losses
	}
	prompt.Contents = make([]conversation.Content, 0, 2+len(m.history)-w.Start+len(current))
	for i := w.Start; i < len(m.history)+len(current); i++ {
		prompt.Contents = append(prompt.Contents, m.presentEntry(w, i, current, &losses))
	}
	if len(prompt.Tools) > 0 {
		m.addOffers(&prompt, w)
	}
	if losses.isPageable && m.isRemote {
		prompt.Tools = append(slices.Clip(prompt.Tools), m.describePagingTool())
	}
	if w.Summary != "" && w.Start > 0 {
		prompt.Contents = slices.Insert(prompt.Contents, 0,
			conversation.NewTextContent(conversation.User, "A summary of our conversation so far:\n"+w.Summary), conversation.NewTextContent(conversation.Model, "Understood."))
	}
	return prompt, losses
}

// presentEntry returns the entry at index, encoded and clipped as w demands, and adds what it lacks to losses.
func (m *contextManager) presentEntry(w Window, index int, current []conversation.Content, losses *promptLosses) conversation.Content {
	entry := m.getEntry(index, current)
	isEncoded := index >= w.ShrinkEnd || entry.Size() <= maxShrunkEncodingBytes
	if isEncoded {
		entry = m.encodeEntry(index, current)
	}
	maxBytes, isClipped, isShrunk := 0, &losses.clipsHistory, &losses.shrinksHistory
	if index > len(m.history) {
		maxBytes, isClipped, isShrunk = m.stepClipBytes, &losses.clipsSteps, &losses.shrinksSteps
	} else if index < w.ClipEnd {
		maxBytes = w.ClipBytes
	}
	if index < w.ShrinkEnd && isResultEntry(entry) && (maxBytes == 0 || maxBytes > shrunkResultBytes) {
		maxBytes, isClipped = shrunkResultBytes, isShrunk
	}
	if maxBytes == 0 {
		return entry
	}
	hasTools := len(m.base.Tools) > 0
	clipped := clipEntry(entry, maxBytes, func(partIndex, offset int) string {
		if !hasTools {
			return ""
		}
		if !isEncoded { // pages have the encoded text, whose offsets differ
			offset = 0
		}
		return m.formatPagingHint(formatResultID(index, partIndex), offset) + "\n"
	})
	if clipped.Size() != entry.Size() {
		*isClipped = true
		losses.isPageable = losses.isPageable || hasTools && isResultEntry(entry)
	}
	return clipped
}

func isResultEntry(entry conversation.Content) bool {
	return entry.Role == conversation.User && !entry.IsMessage()
}

// reportLosses calls emitWarning for what the last fitted prompt lacks, apart from dropped turns.
func (m *contextManager) reportLosses(emitWarning func(code, format string, args ...any)) {
	w := m.window
	if m.summarizes && w.SummaryEnd < w.Start {
		emitWarning(conversation.WarningSummaryFailed, "The summary does not cover all dropped turns: summarizing failed, or the summary exceeds the context.")
	}
	const format = "%s: the context size is %d tokens, so the model sees only the first and last %d bytes of each long %s."
	if m.losses.clipsHistory {
		emitWarning(conversation.WarningHistoryClipped, format, "An earlier turn is clipped", m.contextSize, w.ClipBytes/2, "text, argument or result")
	} else if m.losses.shrinksHistory {
		emitWarning(conversation.WarningHistoryClipped, format, "Results of earlier turns are clipped", m.contextSize, shrunkResultBytes/2, "old result")
	}
	if m.losses.clipsSteps {
		emitWarning(conversation.WarningResultClipped, format, "A tool call of this turn is clipped", m.contextSize, m.stepClipBytes/2, "text, argument or result")
	} else if m.losses.shrinksSteps {
		emitWarning(conversation.WarningResultClipped, format, "Earlier results of this turn are clipped", m.contextSize, shrunkResultBytes/2, "old result")
	}
}
