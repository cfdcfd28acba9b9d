package sessions

import (
	"context"
	"iter"
	"time"

	"hearth/internal/agent"
	"hearth/internal/apierror"
	"hearth/internal/conversation"
)

// advanceQueueLocked records the ended jobs at the head of the queue of s, and starts the next.
func (m *Manager) advanceQueueLocked(s *session) {
	for j := s.queue.popEnded(); j != nil; j = s.queue.popEnded() {
		m.recordJobLocked(j)
	}
	if len(s.queue) == 0 {
		m.schedulePrefillLocked(s, priorityBackground)
	} else if s.queue[0].state == jobQueued {
		m.startJobLocked(s.queue[0])
	}
}

func (m *Manager) startJobLocked(j *job) {
	m.idle.cancel(j.session)
	base, runTurn := j.session, j.runTurn
	if j.replacement.state == replacementPending {
		base = j.session.copyTruncated(j.replacement.index, m.purger.advanceEpoch())
		runTurn = m.wrapReplacement(j, base)
	}
	// The turn may use half of what is free, which leaves the rest to those that queue behind it.
	j.request.HistoryBudget = max(j.session.queue.measureFreeBytes(base.history), 0) / 2
	j.replacement.replacedBytes = j.session.history.size.exportedBytes - base.history.size.exportedBytes
	const lastEntryBytes = 512 + maxOutcomeBytes
	request := j.request
	request.Conversation, request.Answers = base.toConversation(), &j.turn.log
	request.Tracer, request.OnStep = &j.turn.tracer, func(c agent.Checkpoint) { m.setCheckpoint(j, c) }
	request.HistoryBudget += minAnswerBytes - lastEntryBytes

	ctx, cancel := context.WithCancelCause(context.Background())
	j.state, j.cancel = jobRunning, cancel
	j.turn.log.markRunning()
	m.workers.Go(func() { m.runJob(j, runTurn(ctx, request)) })
}

// runJob appends events to the log of j, and ends j with the last.
func (m *Manager) runJob(j *job, events iter.Seq[conversation.Event]) {
	var result agent.Result
	var firstOutput time.Duration
	isPersistent := j.session.changes != nil // the pointer is constant
	for event := range events {
		switch event := event.(type) {
		case agent.Result:
			result = event
			continue
		case conversation.Delta, conversation.Reasoning, conversation.Step:
			if firstOutput == 0 {
				firstOutput = time.Since(j.accepted)
			}
		}
		m.publishEvent(j, event, isPersistent)
	}
	if j.evictsCache {
		m.purger.evictKey(j.session.key) // an ephemeral session's key is constant
	}
	j.turn.log.addBytes(result.Trace.Size())
	if final, isSuspended := j.turn.log.getClosure(); !isSuspended {
		if final != nil {
			result.Finished = *final
		}
		m.onTurn(j.buildReport(result, firstOutput))
	}

	m.mu.Lock()
	defer m.mu.Unlock()
	j.cancel(nil)
	if j.isInterrupted {
		j.markEnded(m.jobs)
		return
	}
	if j.replacement.state != replacementPending {
		j.session.window = result.Window
	}
	j.session.window.Announced = result.Window.Announced // even an uncommitted replacement may have sent Compacted
	m.endJobLocked(j, result)
}

// buildReport needs no lock.
func (j *job) buildReport(result agent.Result, firstOutput time.Duration) TurnReport {
	report := TurnReport{
		Status: result.Status, Usage: result.Usage, FirstOutput: firstOutput,
		TurnID: j.turn.id(), Agent: j.agentName, TraceParent: j.traceParent, Start: j.accepted, End: time.Now(), Trace: result.Trace,
	}
	if result.Err != nil {
		report.Code = apierror.Code(result.Err.Code)
	}
	return report
}

// markEnded removes j from the jobs in progress, and releases those that wait for it.
func (j *job) markEnded(jobs map[string]*job) {
	j.state = jobEnded
	delete(jobs, j.request.ID)
	close(j.done)
}

// endJobLocked logs the last event of j, once its result is durable. A client that
// has received that event finds the session idle and the turn in history.
func (m *Manager) endJobLocked(j *job, result agent.Result) {
	s, log := j.session, &j.turn.log
	j.state, j.result = jobEnded, result
	defer j.markEnded(m.jobs)
	if !s.isPersistent() {
		log.append(result.Finished)
		m.advanceQueueLocked(s)
		return
	}
	if s.queue[0] != j { // it reaches history after the jobs before it
		j.appendRecord(record{IsCancelled: true})
	}
	m.advanceQueueLocked(s)
	m.saveLocked(s, func(err error) {
		if err != nil {
			result.Finished = newFailure(err)
		}
		log.append(result.Finished)
	})
}

// recordJobLocked appends an ended job's entries to history, if its session is stored.
func (m *Manager) recordJobLocked(j *job) {
	s := j.session
	j.chargeBudget(-j.bytes)
	if s.state != sessionStored {
		return
	}
	s.queue.resolveReplacements(j, len(s.history.entries))
	m.logs.add(s.storageKey(), j.turn, len(s.history.entries))
	m.scheduleExpiryLocked(Retention)
	s.appendResult(j.request.ID, j.result)
	if len(j.result.Entries) > 0 {
		s.updated = time.Now()
	}
	m.markUsedLocked(s)
	m.enforceBudgetLocked(s)
}

// appendResult moves a turn from its journal to history.
func (s *session) appendResult(turnID string, result agent.Result) {
	if s.changes != nil {
		s.changes.deleteStream(turnStreamPrefix + turnID)
	}
	switch {
	case len(result.Entries) > 0:
		annotateOutcome(result)
		s.history = s.history.appendTurns(result.Entries)
		if s.changes != nil && result.Usage != (conversation.Usage{}) {
			s.changes.appendRecord(usageStreamPrefix+turnID, record{Usage: new(result.Usage)})
		}
	case result.Status == conversation.Failed: // it had no effect, so a retry may run it
		s.idempotencyKeys.release(turnID)
		s.changes.deleteStream(keyStreamPrefix + turnID)
	}
}

var cancelledOutcome = conversation.Finished{Status: conversation.Cancelled, Reason: conversation.ReasonCancelled}

// cancelJobsLocked ends queued jobs, cancels running ones with cause, which may be
// nil, and returns their barrier. The caller releases m.mu with unlockAndReport.
func (m *Manager) cancelJobsLocked(cause error, jobs ...*job) (ended barrier) {
	for _, j := range jobs {
		switch j.state {
		case jobRunning:
			j.cancel(cause)
			ended = append(ended, j.done)
			if !j.isCancelled && !j.isInterrupted {
				j.isCancelled = true
				j.appendRecord(record{IsCancelled: true})
			}
		case jobQueued:
			result := agent.Result{Finished: cancelledOutcome}
			if j.replacement.state == replacementNone {
				result.Entries = newUnansweredEntries(j.request, result.Status)
			}
			m.pendingReports = append(m.pendingReports, j.buildReport(result, 0))
			m.endJobLocked(j, result)
		}
	}
	return ended
}

// newUnansweredEntries returns the history entries of a turn that ended without output.
func newUnansweredEntries(request agent.Turn, status conversation.Outcome) []conversation.Content {
	return []conversation.Content{request.Message, agent.NewLastEntry(request.ID, status, "")}
}

// unlockAndReport releases m.mu, then reports the queued jobs that were cancelled under it.
func (m *Manager) unlockAndReport() {
	reports := m.pendingReports
	m.pendingReports = nil
	m.mu.Unlock()
	for _, report := range reports {
		m.onTurn(report)
	}
}
