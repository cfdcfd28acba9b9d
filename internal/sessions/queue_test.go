package sessions

import (
	"testing"

	"hearth/internal/agent"
)

func newTestJob(turnID string, state jobState) *job {
	return &job{request: agent.Turn{ID: turnID}, state: state}
}

func TestQueuePopsEndedJobsInOrderOfArrival(t *testing.T) {
	running, cancelled, queued := newTestJob("a", jobRunning), newTestJob("b", jobEnded), newTestJob("c", jobQueued)
	queue := turnQueue{running, cancelled, queued}
	assertEqual(t, "the active count", len(queue.filter(jobRunning, jobQueued)), 2)
	assertEqual(t, "the job of turn b", queue.find("b"), cancelled)
	assertEqual(t, "a pop behind a running job", queue.popEnded(), nil)
	running.state = jobEnded
	for _, expected := range []*job{running, cancelled, nil} {
		assertEqual(t, "the popped job", queue.popEnded(), expected)
	}
	assertEqual(t, "a popped turn", queue.find("b"), nil)
}

func TestQueueReservesHistoryForEachJob(t *testing.T) {
	j := newTestJob("a", jobRunning)
	j.request.Message, j.request.HistoryBudget = newTurnEntries("a")[0], 1000
	reservedBytes := agent.EstimateExportedBytes(j.request.Message) + minAnswerBytes + 1000
	assertEqual(t, "free bytes", turnQueue{j, j}.measureFreeBytes(history{size: historySize{exportedBytes: 7}}), MaxHistoryBytes-7-2*reservedBytes)
}

func TestQueueTracksTheIndexOfAReplacedTurn(t *testing.T) {
	replaced, waiting := newTestJob("a", jobEnded), newTestJob("b", jobQueued)
	waiting.replacement = replacement{state: replacementPending, turnID: "a", index: unrecordedIndex}
	queue := turnQueue{waiting}
	queue.clampReplacements(2)
	queue.resolveReplacements(newTestJob("other", jobEnded), 4)
	assertEqual(t, "the index before the turn is recorded", waiting.replacement.index, unrecordedIndex)
	queue.resolveReplacements(replaced, 6)
	assertEqual(t, "the index of a recorded turn", waiting.replacement.index, 6)
	replaced.replacement = replacement{state: replacementPending, turnID: "earlier", index: 4}
	queue.resolveReplacements(replaced, 6)
	assertEqual(t, "the index of an uncommitted replacement", waiting.replacement.index, 4)
	queue.clampReplacements(2)
	assertEqual(t, "the index after a truncation", waiting.replacement.index, 2)
}
