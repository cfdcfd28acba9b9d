package sessions

import (
	"context"
	"slices"
	"time"

	"hearth/internal/agent"
	"hearth/internal/conversation"
)

type jobState uint8

const (
	jobQueued jobState = iota
	jobRunning
	jobEnded // and waits for the jobs before it to be recorded
)

// job is the execution of a turn, from its acceptance until it is recorded in history.
type job struct {
	// These are constant, and may be read without the lock.
	turn        *Turn
	session     *session
	runTurn     turnFunc
	agentName   string
	traceParent string
	title       string // for a session without history
	accepted    time.Time
	done        chan struct{} // closed once it has ended and stopped using the engine
	evictsCache bool          // its KV cache is evicted when it ends

	journal journal

	state       jobState
	isCancelled bool // the client has cancelled it while it ran
	// isInterrupted means that its log is closed, and that only its journal will count.
	isInterrupted bool
	progress      agent.Resumption
	request       agent.Turn
	replacement   replacement
	cancel        context.CancelCauseFunc // set from jobRunning on
	result        agent.Result            // set in jobEnded
	budget        *byteBudget
	bytes         int64 // charged to budget
}

// chargeBudget adds bytes, which may be negative, to the memory of j.
func (j *job) chargeBudget(bytes int64) {
	j.bytes += bytes
	j.budget.charge(j.session.key.Owner, bytes)
}

// openLog creates the event log of j, and sets the other fields that date from its acceptance.
func (j *job) openLog(started conversation.Started) {
	j.turn = newTurn(started, j.replacement.turnID)
	j.title, j.accepted, j.done = formatTitle([]conversation.Content{j.request.Message}), time.Now(), make(chan struct{})
}

// minAnswerBytes is the least that history must have free for each turn's answer.
const minAnswerBytes = 16 << 10

// turnQueue holds a session's jobs in order of arrival, which is their order in
// history. Whenever Manager.mu is free, its first job is running, and no other is.
type turnQueue []*job

// popEnded removes and returns the first job if it has ended, or else nil.
func (q *turnQueue) popEnded() *job {
	if len(*q) == 0 || (*q)[0].state != jobEnded {
		return nil
	}
	first := (*q)[0]
	*q = append(turnQueue(nil), (*q)[1:]...)
	return first
}

// find returns the job of a turn, or nil.
func (q turnQueue) find(turnID string) *job {
	if index := slices.IndexFunc(q, func(j *job) bool { return j.request.ID == turnID }); index >= 0 {
		return q[index]
	}
	return nil
}

// filter returns the jobs that are in one of states.
func (q turnQueue) filter(states ...jobState) turnQueue {
	return slices.DeleteFunc(slices.Clone(q), func(j *job) bool { return !slices.Contains(states, j.state) })
}

// measureFreeBytes returns the exported bytes that h has free after the reservations of the jobs.
func (q turnQueue) measureFreeBytes(h history) int {
	freeBytes := MaxHistoryBytes - h.size.exportedBytes
	for _, j := range q {
		answerBytes := max(minAnswerBytes+j.request.HistoryBudget-j.replacement.replacedBytes, 0)
		freeBytes -= agent.EstimateExportedBytes(j.request.Message) + answerBytes
	}
	return freeBytes
}

// resolveReplacements sets the index of each replacement of recorded, which has
// left the queue and is about to be appended to a history of historyLength entries.
func (q turnQueue) resolveReplacements(recorded *job, historyLength int) {
	index := historyLength
	if recorded.replacement.state == replacementPending { // it has the position of the turn that it was to replace
		index = recorded.replacement.index
	}
	for _, j := range q {
		if j.replacement.turnID == recorded.request.ID {
			j.replacement.index = index
		}
	}
}

// clampReplacements adjusts the indexes of replacements to a history truncated to historyLength.
func (q turnQueue) clampReplacements(historyLength int) {
	for _, j := range q {
		if j.replacement.index != unrecordedIndex {
			j.replacement.index = min(j.replacement.index, historyLength)
		}
	}
}
