package agent

import (
	"hearth/internal/conversation"
	"hearth/internal/engine"
)

const (
	// shrunkResultBytes is how much of an old result the model still sees.
	shrunkResultBytes = 192
	// maxShrunkEncodingBytes is the size up to which a shrunk entry is still encoded.
	// Without a limit, every turn would encode most of a long history again.
	maxShrunkEncodingBytes = 16 << 10
)

// findPreviousTurn returns the index of the first entry of the history's last turn.
func (m *contextManager) findPreviousTurn() int {
	start := max(len(m.history)-1, 0)
	for start > 0 && m.history[start-1].TurnID == m.history[start].TurnID {
		start--
	}
	return start
}

// shrinkOldResults shrinks all old results at once, which invalidates the prefix cache only
// once, and withdraws the unused offers among them. A result of the current or the
// previous turn is not old if it is the latest, or fits a quarter of the context with the later ones.
func (m *contextManager) shrinkOldResults(current []conversation.Content) {
	end, recentTokens := max(m.findPreviousTurn(), m.window.Start, m.window.ShrinkEnd), 0
	for i := len(m.history) + len(current) - 1; i >= end; i-- {
		entry := m.encodeEntry(i, current)
		if !isResultEntry(entry) {
			continue
		}
		isLatest := recentTokens == 0
		recentTokens += engine.EstimateTokens(engine.Prompt{Contents: []conversation.Content{entry}})
		if !isLatest && recentTokens > m.contextSize/4 {
			end = i + 1
		}
	}
	shrunk := m.window
	shrunk.ShrinkEnd, shrunk.Offers, shrunk.CompactedAt = end, m.pruneOffers(current, end), len(m.history)
	if m.buildPrompt(shrunk, current).Size() < m.buildPrompt(m.window, current).Size() {
		m.window = shrunk
	}
}
