package sessions

import (
	"context"
	"iter"
	"math"

	"hearth/internal/agent"
	"hearth/internal/apierror"
	"hearth/internal/conversation"
)

type replacementState uint8

const (
	replacementNone      replacementState = iota
	replacementPending                    // the session is unchanged
	replacementCommitted                  // the session is truncated
)

// replacement is the state of a turn that replaces an earlier turn and all that
// follow it. The turn runs on a truncated copy of its session, and its first
// output commits the truncation.
type replacement struct {
	state  replacementState
	turnID string
	// index is where history is truncated. It is unrecordedIndex until the
	// replaced turn has left the queue, which is before this turn starts.
	index int
	// replacedBytes is the exported size of the turns to remove, from the turn's start until the commit.
	replacedBytes int
}

const unrecordedIndex = math.MaxInt

// newReplacement returns the replacement that r requests, if any.
func (s *session) newReplacement(r TurnRequest) (replacement, error) {
	if r.ReplaceTurnID == "" {
		return replacement{}, nil
	}
	index := s.history.findTurn(r.ReplaceTurnID)
	if s.queue.find(r.ReplaceTurnID) != nil {
		index = unrecordedIndex
	}
	switch {
	case index < 0:
		return replacement{}, newTurnNotFoundError(s.id(), r.ReplaceTurnID)
	case len(s.queue) > 0 && r.IfBusy != Interrupt:
		return replacement{}, apierror.New(apierror.SessionBusy, `The session has a turn in progress, which replaceTurnId would remove. Wait for it, or send ifBusy "interrupt".`)
	}
	return replacement{state: replacementPending, turnID: r.ReplaceTurnID, index: index}, nil
}

// wrapReplacement returns the RunTurn of j, extended to commit truncated before the first output.
func (m *Manager) wrapReplacement(j *job, truncated *session) turnFunc {
	return func(ctx context.Context, request agent.Turn) iter.Seq[conversation.Event] {
		return func(yield func(conversation.Event) bool) {
			m.rekeyCache(ctx, j.agentName, request.Conversation)
			var result agent.Result
			var purged barrier
			committed := false
			for event := range j.runTurn(ctx, request) {
				if !committed && isOutput(event) {
					committed, purged = true, m.commitReplacement(j, truncated)
				}
				if last, isLast := event.(agent.Result); isLast {
					result = last
				} else if !yield(event) {
					return
				}
			}
			purged.wait()
			if !committed {
				m.purger.evictKey(request.Key)
				result.Entries = nil
			} else if len(result.Entries) == 0 { // the old turns are removed, so the new message must be kept
				result.Entries = newUnansweredEntries(request, result.Status)
			}
			yield(result)
		}
	}
}

// isOutput reports whether an event shows the client something that history will hold.
func isOutput(event conversation.Event) bool {
	switch event := event.(type) {
	case conversation.Delta, conversation.Message, conversation.Step:
		return true
	case agent.Result:
		return event.Status == conversation.Completed
	}
	return false
}

// commitReplacement truncates the session of j, and returns the barrier of the erasure of the old turns.
func (m *Manager) commitReplacement(j *job, truncated *session) barrier {
	m.mu.Lock()
	defer m.mu.Unlock()
	j.replacement.state, j.replacement.replacedBytes = replacementCommitted, 0
	if j.session.state == sessionRemoved { // its removal purges every key
		return nil
	}
	j.session.queue.clampReplacements(j.replacement.index)
	j.appendRecord(record{HasReplaced: true})
	purged, saved := m.commitTruncationLocked(j.session, truncated, nil)
	if saved != nil { // if it fails, so does the turn
		purged = append(purged, saved.done)
	}
	return purged
}
