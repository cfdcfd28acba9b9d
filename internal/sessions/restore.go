package sessions

import (
	"encoding/json/v2"
	"errors"
	"slices"
	"strings"

	"hearth/internal/agent"
	"hearth/internal/apierror"
	"hearth/internal/conversation"
	"hearth/internal/storage"
	"hearth/internal/tools/schema"
)

// storedTurn is a turn that was in progress when its session left memory.
type storedTurn struct {
	*job
	isCancelled bool
}

// storedSession is a session that has been read and is not in the LRU yet.
type storedSession struct {
	*session
	turns []*storedTurn // in order of arrival
}

// readStoredSession returns nil if nothing is stored under key.
func readStoredSession(repository storage.SessionRepository, key storage.Key) (*storedSession, error) {
	stored, found, err := repository.LoadSession(key)
	if !found || err != nil {
		return nil, err
	}
	loaded, err := decodeSession(key, stored)
	if err != nil { // it may quote the conversation
		return nil, apierror.New(apierror.StorageFailed, "The stored data of session %q is invalid. Restore a backup, or delete the session.", key.ID)
	}
	return loaded, nil
}

func decodeSession(key storage.Key, stored storage.Session) (*storedSession, error) {
	var state storedState
	if err := json.Unmarshal(stored.State, &state); err != nil {
		return nil, err
	}
	s := newSession(key, state.Epoch)
	s.key.Stored, s.changes = true, &changeSet{storedEntryCount: len(stored.History)}
	s.labels = labels{agent: stored.Agent, title: state.Title, metadata: stored.Metadata}
	s.history, s.window = history{}.appendTurns(stored.History), state.Window
	s.created, s.updated, s.used = stored.Created, stored.Updated, stored.Used
	s.loadedUsages = map[string]conversation.Usage{}
	loaded := &storedSession{session: s}
	for _, encoded := range stored.Records {
		var r record
		if err := json.Unmarshal(encoded.Data, &r); err != nil {
			return nil, err
		}
		if err := loaded.applyRecord(encoded.Stream, r); err != nil {
			return nil, err
		}
	}
	return loaded, nil
}

func (s *storedSession) applyRecord(stream string, r record) error {
	switch {
	case r.Configuration != nil:
		declared, err := decodeTools(r.Configuration.Tools)
		s.configuration = configuration{}.merge(Setup{Instructions: r.Configuration.Instructions, Tools: &declared})
		return err
	case r.Key != nil:
		s.idempotencyKeys.add(Idempotency{r.Key.Key, r.Key.Body}, r.Key.TurnID, r.Key.CreatedSession)
		return nil
	case r.Usage != nil:
		s.loadedUsages[strings.TrimPrefix(stream, usageStreamPrefix)] = *r.Usage
		return nil
	case r.Request != nil:
		j, err := decodeJob(s.session, r.Request)
		if err != nil {
			return err
		}
		s.turns = append(s.turns, &storedTurn{job: j})
	}
	turnID := strings.TrimPrefix(stream, turnStreamPrefix)
	index := slices.IndexFunc(s.turns, func(t *storedTurn) bool { return t.request.ID == turnID })
	if index < 0 {
		return errors.New("a journal has no request")
	}
	s.turns[index].applyRecord(r)
	return nil
}

func decodeJob(s *session, r *requestRecord) (j *job, err error) {
	if len(r.Message) != 1 {
		return nil, errors.New("a request has no message")
	}
	j = &job{session: s, request: agent.Turn{ID: r.Started.TurnID, Message: r.Message[0], Options: r.Options}}
	if r.ReplaceTurnID != "" {
		j.replacement = replacement{state: replacementPending, turnID: r.ReplaceTurnID}
	}
	j.openLog(r.Started)
	if j.request.TurnTools, err = decodeTools(r.Tools); err == nil && r.Schema != "" {
		j.request.Schema, err = schema.Compile([]byte(r.Schema))
	}
	return j, err
}

func (t *storedTurn) applyRecord(r record) {
	if c := r.Checkpoint; c != nil {
		entries := append(t.progress.Entries, c.NewEntries...)
		t.progress = agent.Resumption{Entries: entries, Deadline: c.Deadline, Usage: c.Usage, FreeHistoryBytes: c.FreeHistoryBytes, Window: c.Window}
		t.journal.entryCount = len(entries)
	}
	for _, encoded := range r.Events {
		event := encoded.decode()
		t.trackEvent(event)
		t.turn.log.append(event)
	}
	t.turn.log.deliverAnswers(decodeAnswers(r.Answers))
	t.progress.Answers = append(t.progress.Answers, t.turn.log.takeAnswers()...)
	if r.HasReplaced {
		t.replacement.state = replacementCommitted
	}
	t.isCancelled = t.isCancelled || r.IsCancelled
}

var errInterrupted = apierror.New(apierror.Interrupted, "The turn was interrupted: Hearth stopped, or could not write to its data directory. Send the message again, with a new Idempotency-Key.")

// buildInterruptedResult returns the result of a turn that does not continue.
func (t *storedTurn) buildInterruptedResult() agent.Result {
	result := agent.Result{Finished: newFailure(errInterrupted)}
	if t.isCancelled {
		result.Finished = cancelledOutcome
	}
	if t.replacement.state != replacementPending {
		result.Entries = t.progress.Abandon(t.request.Message, result.Status)
	}
	return result
}

// restoreSessionLocked puts a session in the LRU. If its first turn waits for the client, that turn
// continues and the others stay queued. Otherwise they all end. That is written with the next save,
// so that a session is readable on a full disk; until then every load has the same result.
func (m *Manager) restoreSessionLocked(loaded *storedSession) {
	s := loaded.session
	m.lastUsed = max(m.lastUsed, s.used)
	m.purger.raiseEpoch(s.key.Epoch)
	m.lru.put(s)
	continues := len(loaded.turns) > 0 && !loaded.turns[0].isCancelled && loaded.turns[0].turn.State().Phase == Waiting
	for _, t := range loaded.turns {
		t.runTurn, t.agentName, t.budget = bindAgent(m.agents, s.labels.agent), s.labels.agent, m.budget
		switch {
		case !continues:
			s.appendResult(t.request.ID, t.buildInterruptedResult())
			continue
		case t.isCancelled || t.replacement.state == replacementPending:
			t.state, t.result = jobEnded, t.buildInterruptedResult()
			t.turn.log.append(t.result.Finished)
		default:
			t.chargeBudget(measureRequest(t.request))
			m.jobs[t.request.ID] = t.job
		}
		s.queue = append(s.queue, t.job)
	}
	s.loadedEntryCount = len(s.history.entries)
	if continues {
		first := s.queue[0]
		first.request.Resume, s.window = new(first.progress), first.progress.Window
		m.startJobLocked(first)
	}
	m.lru.updateSize(s)
	m.enforceBudgetLocked(s)
}

// replaySeqOffset numbers the events of replayTurn apart from those that the turn had
// when it ran, so that a cursor of those is rejected and causes no gap or repetition.
const replaySeqOffset = 1 << 30

// replayTurn returns an ended turn whose events are derived from its history entries.
// No call has ByClient or NeedsApproval, so that a client that retries the turn runs none again.
func replayTurn(started conversation.Started, entries []conversation.Content, usage conversation.Usage) *Turn {
	turn := newTurn(started, "")
	turn.log.seqOffset = replaySeqOffset
	for _, entry := range entries {
		if text := entry.Text(); entry.Role == conversation.Model && text != "" {
			turn.log.append(conversation.Delta(text))
			turn.log.append(conversation.Message(text))
		}
		for _, part := range entry.Parts {
			switch part := part.(type) {
			case conversation.Call:
				turn.log.append(conversation.Step{Calls: []conversation.CallRequest{{Call: part}}})
			case conversation.Response:
				turn.log.append(part)
			}
		}
	}
	last := entries[len(entries)-1]
	final := conversation.Finished{Status: last.Status, Reason: last.FinishReason, Usage: usage, Err: last.Error}
	if final.Status == "" { // an imported turn without an answer
		final.Status = conversation.Completed
	}
	if final.Reason == "" {
		final.Reason = conversation.ReasonStop
	}
	turn.log.append(final)
	return turn
}
