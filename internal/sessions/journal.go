package sessions

import (
	"slices"

	"hearth/internal/agent"
	"hearth/internal/conversation"
)

// journal is what a running job has still to write of its turn's journal, from which
// restore.go rebuilds the turn. Only the job's goroutine uses it.
type journal struct {
	events     []conversation.Event // since the last record
	entryCount int                  // of the last checkpoint that it has written
}

// appendRecord adds r to the journal of j. It is written with the session's next save.
func (j *job) appendRecord(r record) {
	if j.session.changes != nil {
		j.session.changes.appendRecord(turnStreamPrefix+j.request.ID, r)
	}
}

// recordRequest starts the journal of j.
func (j *job) recordRequest(r TurnRequest) {
	if j.session.changes != nil {
		j.appendRecord(record{Request: &requestRecord{
			Started: j.turn.log.started, Message: entryList{r.Message}, Tools: encodeTools(r.TurnTools),
			Options: r.Options, Schema: string(r.RawSchema), ReplaceTurnID: r.ReplaceTurnID,
		}})
	}
}

// setCheckpoint is the agent.Turn.OnStep of j.
func (m *Manager) setCheckpoint(j *job, checkpoint agent.Checkpoint) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if !j.isInterrupted {
		j.progress = agent.Resumption{Checkpoint: checkpoint}
	}
}

// publishEvent appends event to the log of j. From a Step until its last Response, it first makes
// the event and all before it durable. So no call runs or reaches a client without a record, and
// every cursor that a client has of a waiting turn is valid after a restart.
func (m *Manager) publishEvent(j *job, event conversation.Event, isPersistent bool) {
	_, isStep := event.(conversation.Step)
	if isPersistent {
		j.journal.events = append(j.journal.events, event)
	}
	if _, isResponse := event.(conversation.Response); isStep || isResponse || isPersistent && j.turn.log.hasOpenCalls() {
		_ = m.saveEvents(j, event).wait() // a failure has closed the log and cancelled the turn
	}
	j.turn.log.append(event)
}

// saveEvents adds last to j.progress, and submits the events that the journal lacks.
func (m *Manager) saveEvents(j *job, last conversation.Event) *write {
	var r record
	for _, event := range j.journal.events {
		r.Events = append(r.Events, encodeEvent(event))
	}
	j.journal.events = nil

	m.mu.Lock()
	defer m.mu.Unlock()
	if j.isInterrupted && !j.endsRunningCall(last) {
		return nil
	}
	j.trackEvent(last)
	if _, isStep := last.(conversation.Step); isStep {
		c := j.progress.Checkpoint
		r.Checkpoint = &checkpointRecord{c.Entries[j.journal.entryCount:], c.Deadline, c.Usage, c.FreeHistoryBytes, c.Window}
		j.journal.entryCount = len(c.Entries)
	}
	j.appendRecord(r)
	return m.saveLocked(j.session, nil)
}

// endsRunningCall reports whether event is the result of a call that does not wait for the client.
// The other events of a suspended turn only come from its cancellation.
func (j *job) endsRunningCall(event conversation.Event) bool {
	response, isResponse := event.(conversation.Response)
	return isResponse && !slices.ContainsFunc(j.turn.State().Pending, func(c conversation.CallRequest) bool { return c.ID == response.ID })
}

// trackEvent adds a Step or a Response to j.progress.
func (j *job) trackEvent(event conversation.Event) {
	switch event := event.(type) {
	case conversation.Step:
		j.progress.Calls = event.Calls
	case conversation.Response:
		j.progress.Responses = append(j.progress.Responses, event)
	}
}
