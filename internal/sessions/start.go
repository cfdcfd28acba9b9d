package sessions

import (
	"context"
	"encoding/json/jsontext"
	"errors"

	"hearth/internal/agent"
	"hearth/internal/apierror"
	"hearth/internal/conversation"
)

// IfBusy is the policy for a turn whose session has a turn in progress.
type IfBusy string

// The policies other than queueing, which is the default.
const (
	Reject    IfBusy = "reject"
	Interrupt IfBusy = "interrupt"
)

// TurnRequest is a request for a turn of a session.
type TurnRequest struct {
	// Turn has the message and its options; the manager sets the other fields.
	agent.Turn
	// RawSchema is the source of Turn.Schema, from which a stored turn compiles it again.
	RawSchema jsontext.Value
	// Agent is the agent of a session that the turn creates, or "" for the default. An existing session's must be the same.
	Agent string
	// TraceParent is returned in the TurnReport.
	TraceParent string
	IfBusy      IfBusy
	MustExist   bool
	// ReplaceTurnID, if set, is the first of the turns that this one replaces.
	ReplaceTurnID string
	Idempotency   *Idempotency
}

// errStale means that a session changed while a request was validated without
// the lock, so the request must be validated again.
var errStale = errors.New("the session changed during validation")

// StartTurn accepts a turn, creating its session if necessary, or returns the turn that
// r is a retry of. It returns once the message is durable. The turn does not depend on ctx.
func (o Owner) StartTurn(ctx context.Context, id string, r TurnRequest) (*Turn, error) {
	r.ID = newID("t")
	r.Message.TurnID, r.Idempotency = r.ID, r.Idempotency.bindToOwner(o.name)
	h := o.openHandle(id)
	defer h.close()
	for {
		turn, err := h.tryStartTurn(ctx, r)
		if !errors.Is(err, errStale) {
			return turn, err
		}
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
	}
}

// tryStartTurn validates r without the lock, and then accepts it.
func (h handle) tryStartTurn(ctx context.Context, r TurnRequest) (*Turn, error) {
	var current configuration
	var sessionAgent string
	h.m.mu.Lock()
	turn, err := h.findRetriedTurnLocked(r.Idempotency)
	if s := h.m.lru.get(h.key); s != nil {
		current, sessionAgent = s.configuration, s.labels.agent
	}
	h.m.mu.Unlock()
	if err != nil {
		return nil, err
	}
	if turn != nil {
		return turn, h.waitUntilDurable()
	}
	a, err := h.resolveSessionAgent(sessionAgent, r.Agent)
	if err != nil {
		return nil, err
	}
	if err := a.CheckTurn(ctx, current.applyTo(r.Turn)); err != nil {
		return nil, err
	}
	turn, saved, err := h.acceptTurn(r, a.Name(), current)
	if err != nil {
		return nil, err
	}
	return turn, saved.wait()
}

// findRetriedTurnLocked returns the turn of an earlier request with the same key, or nil.
func (h handle) findRetriedTurnLocked(request *Idempotency) (*Turn, error) {
	s, err := h.lookUpLocked()
	if request == nil || err != nil {
		return nil, err
	}
	if h.m.retiredKeys.contains[request.key] {
		return nil, apierror.New(apierror.EventsGone, "This Idempotency-Key belongs to a session that was deleted or evicted. Use a new key to send the message again.")
	}
	if s == nil {
		return nil, nil
	}
	turnID, err := s.idempotencyKeys.findTurnID(*request)
	if turnID == "" {
		return nil, err
	}
	turn, err := h.m.findTurnLocked(s, turnID)
	if err != nil {
		return nil, newEventsGoneError(turnID)
	}
	return turn, nil
}

// findOrCreateLocked returns the session of r, which is new if there is none and r allows that.
func (h handle) findOrCreateLocked(r TurnRequest, agentName string) (*session, error) {
	s, err := h.lookUpLocked()
	switch {
	case s != nil || err != nil:
		return s, err
	case r.MustExist || r.ReplaceTurnID != "":
		return h.findLocked()
	}
	return h.createSession(labels{agent: agentName}), nil
}

// acceptTurn queues r. It returns errStale if the session's agent or configuration is no longer the validated one.
func (h handle) acceptTurn(r TurnRequest, agentName string, validated configuration) (*Turn, *write, error) {
	m := h.m
	m.mu.Lock()
	defer m.unlockAndReport()
	if turn, err := h.findRetriedTurnLocked(r.Idempotency); turn != nil || err != nil { // the next attempt returns it
		return nil, nil, errStale
	}
	s, err := h.findOrCreateLocked(r, agentName)
	if err != nil {
		return nil, nil, err
	}
	if s.configuration.allocation != validated.allocation || s.labels.agent != agentName {
		return nil, nil, errStale
	}
	j := &job{session: s, runTurn: bindAgent(m.agents, agentName), agentName: agentName, request: r.Turn, traceParent: r.TraceParent, budget: m.budget}
	if j.replacement, err = s.newReplacement(r); err != nil {
		return nil, nil, err
	}
	if err := s.checkAdmission(r, j.replacement); err != nil {
		return nil, nil, err
	}
	requestBytes := measureRequest(r.Turn)
	if err := m.checkTurnAdmissionLocked(s, requestBytes); err != nil {
		return nil, nil, err
	}
	if err := m.reserveCapacityLocked(s, requestBytes, nil); err != nil {
		return nil, nil, err
	}
	created := s.state == sessionNew
	if r.Idempotency != nil {
		created = s.idempotencyKeys.add(*r.Idempotency, r.ID, created)
		s.changes.appendRecord(keyStreamPrefix+r.ID, record{Key: &keyRecord{r.Idempotency.key, r.Idempotency.body, r.ID, created}})
	}
	s.draft = ""
	m.markUsedLocked(s)
	j.openLog(conversation.Started{SessionID: s.id(), TurnID: r.ID, SessionCreated: created})
	j.chargeBudget(requestBytes)
	j.recordRequest(r) // before any save, so that the key is never stored without its turn
	if r.IfBusy == Interrupt {
		m.cancelJobsLocked(nil, s.queue...)
	}
	m.enqueueJobLocked(j)
	return j.turn, m.saveLocked(s, nil), nil
}

// checkAdmission rejects a turn for which the queue or the history of s has no capacity.
func (s *session) checkAdmission(r TurnRequest, replaces replacement) error {
	// A replacement's message is exported with the old turns, but its answer never is.
	freeBytes, replacedBytes := s.queue.measureFreeBytes(s.history)-agent.EstimateExportedBytes(r.Message), 0
	if replaces.state == replacementPending && replaces.index != unrecordedIndex {
		_, replacedBytes = measureEntries(s.history.entries[replaces.index:])
	}
	activeCount := len(s.queue.filter(jobRunning, jobQueued))
	switch {
	case activeCount > 0 && r.IfBusy == Reject:
		return apierror.New(apierror.SessionBusy, `The session has a turn in progress. Wait for it, or send ifBusy "queue" or "interrupt".`)
	case activeCount > MaxQueuedTurns && r.IfBusy != Interrupt, len(s.queue) > 16*MaxQueuedTurns: // cancelled turns wait to be recorded
		return apierror.New(apierror.QueueFull, "The session's queue is at its limit of %d turns. Wait for one to end, or cancel one.", MaxQueuedTurns)
	case freeBytes < 0 || freeBytes+replacedBytes < minAnswerBytes:
		return apierror.New(apierror.HistoryFull, "The session's history is at its limit of %d bytes. Start a new session, or import this one's latest turns into one.", MaxHistoryBytes)
	}
	return nil
}

// measureRequest returns the memory that a job holds from its acceptance on.
func measureRequest(request agent.Turn) int64 {
	const overheadBytes = 1 << 10
	bytes := overheadBytes + int64(request.Message.Size()) + measureTools(request.TurnTools)
	if request.Schema != nil {
		bytes += int64(request.Schema.Size())
	}
	return bytes
}

// enqueueJobLocked appends j, which has its log, to its session's queue.
func (m *Manager) enqueueJobLocked(j *job) {
	s := j.session
	if len(s.queue) > 0 {
		queued := conversation.Progress{Stage: conversation.StageQueued}
		j.turn.log.append(queued)
		j.appendRecord(record{Events: []eventRecord{encodeEvent(queued)}})
		s.revision++
	}
	m.jobs[j.request.ID] = j
	s.queue = append(s.queue, j)
	m.advanceQueueLocked(s)
}
