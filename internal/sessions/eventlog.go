package sessions

import (
	"context"
	"slices"
	"sync"
	"unsafe"

	"hearth/internal/agent"
	"hearth/internal/conversation"
)

// eventLog holds a turn's events and the state derived from them. The turn appends
// and never blocks; readers pull by sequence number, so replay and streaming are one path.
type eventLog struct {
	started       conversation.Started // constant
	replaceTurnID string               // constant
	seqOffset     int                  // constant; added to every sequence number

	mu              sync.Mutex
	entries         []logEntry // the event with sequence number n is entries[n-1]
	text, reasoning []byte     // every Delta and every Reasoning, concatenated
	eventBytes      int        // the memory of the other events
	warnings        []conversation.Warning
	running         bool
	final           *conversation.Finished // nil until the turn has ended
	isSuspended     bool
	changed         chan struct{} // nil while nobody waits

	calls         map[string]conversation.CallRequest // by id
	pending       []conversation.CallRequest          // those that wait for the client
	openCallCount int                                 // those without a Response
	answered      map[string]bool                     // the ids of those that the client has answered in time
	reportOnly    bool                                // the pending calls accept no answer
	answers       []agent.Answer                      // accepted, and not read by the agent yet
}

// logEntry is an event with the lengths of eventLog.text and eventLog.reasoning
// after it. A Delta or a Reasoning is stored empty.
type logEntry struct {
	event                 conversation.Event
	textEnd, reasoningEnd int32
}

func (l *eventLog) markRunning() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.running = true
}

// append adds an event. A Step is added as one event for each of its calls. A closed log ignores it.
func (l *eventLog) append(event conversation.Event) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.isClosedLocked() {
		return
	}
	defer l.notifyLocked()
	switch e := event.(type) {
	case conversation.Delta:
		l.text, event = append(l.text, e...), conversation.Delta("")
	case conversation.Reasoning:
		l.reasoning, event = append(l.reasoning, e...), conversation.Reasoning("")
	case conversation.Step:
		l.addCallsLocked(e)
		return
	case conversation.Response:
		l.removePendingCallLocked(e.ID)
		l.openCallCount--
	case conversation.Warning:
		l.warnings = append(l.warnings, e)
		l.eventBytes += len(e.Detail)
	case conversation.Finished:
		l.final, l.answers = new(e), nil
	}
	l.addEntryLocked(event)
}

// suspend closes the log without a last event.
func (l *eventLog) suspend() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.isSuspended = true
	l.notifyLocked()
}

func (l *eventLog) isClosedLocked() bool { return l.final != nil || l.isSuspended }

// getClosure returns how the log was closed; both results are zero while it is open.
func (l *eventLog) getClosure() (final *conversation.Finished, isSuspended bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.final, l.isSuspended
}

// addBytes counts memory that lives as long as the log.
func (l *eventLog) addBytes(bytes int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.eventBytes += bytes
}

// containsSeq reports whether seq is 0 or the sequence number of an event.
func (l *eventLog) containsSeq(seq int) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return seq == 0 || seq > l.seqOffset && seq <= l.seqOffset+len(l.entries)
}

func (l *eventLog) addEntryLocked(event conversation.Event) {
	l.entries = append(l.entries, logEntry{event, int32(len(l.text)), int32(len(l.reasoning))})
	if !isChunk(event) {
		l.eventBytes += 96
	}
}

// isChunk reports whether a stored event is a Delta or a Reasoning.
func isChunk(event conversation.Event) bool {
	return event == conversation.Delta("") || event == conversation.Reasoning("")
}

func (l *eventLog) notifyLocked() {
	if l.changed != nil {
		close(l.changed)
		l.changed = nil
	}
}

// subscribeLocked returns a channel that is closed at the next change.
func (l *eventLog) subscribeLocked() <-chan struct{} {
	if l.changed == nil {
		l.changed = make(chan struct{})
	}
	return l.changed
}

// waitUntil blocks until conditionLocked holds or ctx ends.
func (l *eventLog) waitUntil(ctx context.Context, conditionLocked func() bool) {
	for ctx.Err() == nil {
		l.mu.Lock()
		isSatisfied, changed := conditionLocked(), l.subscribeLocked()
		l.mu.Unlock()
		if isSatisfied {
			return
		}
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
}

// measureBytes returns the memory of a finished log, without what it shares with history.
func (l *eventLog) measureBytes() int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	const overheadBytes = 896 // the log itself, and its entries in logCache
	return int64(overheadBytes + l.eventBytes + cap(l.text) + cap(l.reasoning) + cap(l.entries)*int(unsafe.Sizeof(logEntry{})))
}

// Event is an event of a turn with its id.
type Event struct {
	conversation.Event
	Cursor Cursor
	// Text is all of the turn's text, on conversation.Finished only.
	Text string
}

// readAfter implements Turn.Read.
func (l *eventLog) readAfter(seq int) (events []Event, changed <-chan struct{}) {
	l.mu.Lock()
	entries, text, reasoning := l.entries, l.text, l.reasoning // none changes below its length
	if !l.isClosedLocked() {
		changed = l.subscribeLocked()
	}
	l.mu.Unlock()
	seq = max(seq-l.seqOffset, 0)
	for start, end := seq, seq+1; start < len(entries); start, end = end, end+1 {
		event := Event{Event: entries[start].event}
		for isChunk(event.Event) && end < len(entries) && entries[end].event == event.Event {
			end++
		}
		switch event.Event.(type) { // the first event is Started, so a chunk has a previous entry
		case conversation.Delta:
			event.Event = conversation.Delta(text[entries[start-1].textEnd:entries[end-1].textEnd])
		case conversation.Reasoning:
			event.Event = conversation.Reasoning(reasoning[entries[start-1].reasoningEnd:entries[end-1].reasoningEnd])
		case conversation.Finished:
			event.Text = string(text)
		}
		event.Cursor = Cursor{l.started.TurnID, l.seqOffset + end}
		events = append(events, event)
	}
	return events, changed
}

// Phase is the state of a turn that has not ended.
type Phase string

// The phases.
const (
	Queued  Phase = "queued"
	Running Phase = "running"
	Waiting Phase = "waiting"
)

// TurnState is the state derived from a turn's events up to Cursor.
type TurnState struct {
	conversation.Started
	Phase    Phase
	Final    *conversation.Finished // nil until it has ended
	Text     string
	Pending  []conversation.CallRequest
	Cursor   Cursor
	Warnings []conversation.Warning
	// ReplaceTurnID is the request's, if it had one.
	ReplaceTurnID string
}

func (l *eventLog) state() TurnState {
	l.mu.Lock()
	defer l.mu.Unlock()
	s := TurnState{
		Started: l.started, Phase: Queued, Final: l.final, Text: string(l.text),
		Pending: slices.Clone(l.pending), Cursor: Cursor{l.started.TurnID, l.seqOffset + len(l.entries)},
		Warnings: slices.Clip(l.warnings), ReplaceTurnID: l.replaceTurnID,
	}
	if l.waitsForClientLocked() {
		s.Phase = Waiting
	} else if l.running {
		s.Phase = Running
	}
	return s
}
