package sessions

import (
	"cmp"
	"context"
	"strconv"
	"strings"
	"time"

	"hearth/internal/agent"
	"hearth/internal/apierror"
	"hearth/internal/conversation"
)

// Turn is a reader's handle on a turn. It references nothing of the session, and is safe for concurrent use.
type Turn struct {
	log    eventLog
	tracer agent.Tracer
}

func newTurn(started conversation.Started, replaceTurnID string) *Turn {
	t := &Turn{log: eventLog{started: started, replaceTurnID: replaceTurnID}}
	t.log.append(started)
	return t
}

func (t *Turn) id() string { return t.log.started.TurnID }

// Read returns the events after seq, with adjacent deltas merged under the last
// one's cursor. more is closed when there are later events, and is nil if the turn has ended or IsSuspended.
func (t *Turn) Read(seq int) (events []Event, changed <-chan struct{}) { return t.log.readAfter(seq) }

// IsSuspended reports whether t gets no more events although the turn has not ended. The turn
// has left memory while it waits for the client; finding it again returns a Turn that continues.
func (t *Turn) IsSuspended() bool {
	_, isSuspended := t.log.getClosure()
	return isSuspended
}

// State returns the current state.
func (t *Turn) State() TurnState { return t.log.state() }

// Wait returns the state once the turn has ended or waits for the client, or when ctx ends.
func (t *Turn) Wait(ctx context.Context) TurnState {
	t.log.waitUntil(ctx, func() bool { return t.log.isClosedLocked() || t.log.waitsForClientLocked() })
	return t.State()
}

// Cursor is the id of an event.
type Cursor struct {
	TurnID string
	Seq    int
}

func (c Cursor) String() string { return c.TurnID + ":" + strconv.Itoa(c.Seq) }

// ParseCursor parses an event id.
func ParseCursor(text string) (Cursor, error) {
	turnID, digits, _ := strings.Cut(strings.TrimSpace(text), ":")
	seq, err := strconv.ParseUint(digits, 10, 31)
	if err != nil || turnID == "" {
		return Cursor{}, apierror.New(apierror.InvalidRequest, `A cursor is the id of an event, "<turnId>:<seq>". Send the last one that you received.`)
	}
	return Cursor{turnID, int(seq)}, nil
}

// FindTurn returns a session's turn that is in progress, still has its events, or was read from the repository.
func (o Owner) FindTurn(id, turnID string) (*Turn, error) {
	return o.findTurn(id, turnID, handle.findLocked)
}

func (o Owner) findTurn(id, turnID string, findSessionLocked func(handle) (*session, error)) (*Turn, error) {
	h := o.openHandle(id)
	defer h.close()
	o.m.mu.Lock()
	defer o.m.mu.Unlock()
	s, err := findSessionLocked(h)
	if err != nil {
		return nil, err
	}
	return o.m.findTurnLocked(s, turnID)
}

func (m *Manager) findTurnLocked(s *session, turnID string) (*Turn, error) {
	if j := s.queue.find(turnID); j != nil {
		return j.turn, nil
	}
	if turn := m.logs.find(s.storageKey(), turnID); turn != nil {
		return turn, nil
	}
	index := s.history.findTurn(turnID)
	if index < 0 {
		return nil, newTurnNotFoundError(s.id(), turnID)
	}
	if index < s.loadedEntryCount {
		for entries := range splitTurns(s.history.entries[index:]) {
			started := conversation.Started{SessionID: s.id(), TurnID: turnID, SessionCreated: s.idempotencyKeys.isCreator(turnID)}
			return replayTurn(started, entries, s.loadedUsages[turnID]), nil
		}
	}
	return nil, newEventsGoneError(turnID)
}

// ResumeTurn returns the turn of a cursor. If the turn or the cursor is unknown, the error is apierror.EventsGone.
func (o Owner) ResumeTurn(id string, after Cursor) (*Turn, error) {
	turn, err := o.FindTurn(id, after.TurnID)
	switch {
	case apierror.Is(err, apierror.StorageFailed), apierror.Is(err, apierror.StorageFull), o.m.IsPersistent() && apierror.Is(err, apierror.ShuttingDown):
		return nil, err
	case err != nil || !turn.log.containsSeq(after.Seq):
		return nil, newEventsGoneError(after.TurnID)
	}
	return turn, nil
}

// GetTrace returns the model calls and tool calls of a turn so far. It is kept as long as the turn's events, and only in memory.
func (o Owner) GetTrace(id, turnID string) (conversation.Trace, error) {
	turn, err := o.findTurn(id, turnID, handle.findInScopeLocked)
	if err != nil {
		return conversation.Trace{}, err
	}
	if turn.log.seqOffset != 0 {
		return conversation.Trace{}, newEventsGoneError(turnID)
	}
	return turn.tracer.Snapshot(), nil
}

// CancelTurn stops a turn, unless it has ended, and returns it once it has.
func (o Owner) CancelTurn(id, turnID string) (turn *Turn, err error) {
	m, h := o.m, o.openHandle(id)
	defer h.close()
	var ended barrier
	m.mu.Lock()
	s, err := h.findLocked()
	if err == nil {
		turn, err = m.findTurnLocked(s, turnID)
	}
	if j := m.jobs[turnID]; j != nil && j.turn == turn {
		ended = m.cancelJobsLocked(nil, j)
	}
	m.unlockAndReport()
	ended.wait()
	if err == nil && turn.IsSuspended() {
		err = m.checkNotClosed()
	}
	return turn, cmp.Or(err, h.waitUntilDurable())
}

// SubmitAnswers passes a client's results and approvals to a turn: all of them, or none.
// They are durable before the turn receives them.
func (o Owner) SubmitAnswers(id, turnID string, answers []agent.Answer) (*Turn, error) {
	h := o.openHandle(id)
	defer h.close()
	turn, saved, err := h.acceptAnswers(turnID, answers)
	if err != nil {
		return nil, err
	}
	return turn, saved.wait()
}

func (h handle) acceptAnswers(turnID string, answers []agent.Answer) (*Turn, *write, error) {
	m := h.m
	m.mu.Lock()
	defer m.mu.Unlock()
	turn, err := h.findAnsweredTurnLocked(turnID)
	if err != nil {
		return nil, nil, err
	}
	if turn.IsSuspended() {
		return nil, nil, m.checkNotClosed() // only Close leaves a suspended turn in memory
	}
	pending, resultBytes, err := turn.log.validateAnswers(answers)
	if err != nil {
		return nil, nil, err
	}
	j := m.jobs[turnID]
	if j == nil || j.turn != turn || len(pending) == 0 {
		turn.log.deliverAnswers(answers)
		return turn, nil, nil
	}
	if time.Now().After(j.progress.Deadline) { // its timeout is being recorded
		turn.log.ignoreAnswers(answers)
		return turn, nil, nil
	}
	if j.session.state == sessionStored && j.session.isIdleWaiting() { // no limit has counted the turn while it waited
		if err := m.checkTurnAdmissionLocked(j.session, 0); err != nil {
			return nil, nil, err
		}
	}
	switch limit := j.request.HistoryBudget + minAnswerBytes/2; {
	case resultBytes > limit:
		err = apierror.New(apierror.HistoryFull, "The results take %d bytes, and this turn may add at most %d to history. Send smaller results.", resultBytes, limit)
	case j.session.state == sessionEphemeral:
		err = m.checkEphemeralBudgetLocked(h.name, int64(resultBytes))
	default:
		err = m.reserveCapacityLocked(j.session, int64(resultBytes), nil)
	}
	if err != nil {
		return nil, nil, err
	}
	j.chargeBudget(int64(resultBytes))
	j.appendRecord(record{Answers: encodeAnswers(pending)})
	return turn, m.saveLocked(j.session, func(err error) {
		if err == nil {
			turn.log.deliverAnswers(answers)
		}
	}), nil
}

// findAnsweredTurnLocked is findTurnLocked for an ephemeral turn too, and only for the agents of the owner's scope.
func (h handle) findAnsweredTurnLocked(turnID string) (*Turn, error) {
	if j := h.m.jobs[turnID]; j != nil && j.session.state == sessionEphemeral && j.session.storageKey() == h.key {
		return j.turn, h.checkAgentScope(j.agentName)
	}
	s, err := h.findInScopeLocked()
	if err != nil {
		return nil, err
	}
	return h.m.findTurnLocked(s, turnID)
}

func newEventsGoneError(turnID string) error {
	return apierror.New(apierror.EventsGone, "The events of turn %q are no longer available. Read the session for its current history.", turnID)
}

func newTurnNotFoundError(id, turnID string) error {
	return apierror.New(apierror.TurnNotFound, "Session %q has no turn %q. Read the session for its turn ids.", id, turnID)
}
