package sessions

import (
	"strings"
	"testing"

	"hearth/internal/agent"
	"hearth/internal/conversation"
)

func newTurnEntries(turnIDs ...string) (entries []conversation.Content) {
	for _, turnID := range turnIDs {
		message, answer := conversation.NewTextContent(conversation.User, "message "+turnID), conversation.NewTextContent(conversation.Model, "answer")
		message.TurnID, answer.TurnID = turnID, turnID
		entries = append(entries, message, answer)
	}
	return entries
}

func TestTruncateUndoesAppendTurns(t *testing.T) {
	first := history{}.appendTurns(newTurnEntries("a"))
	all := first.appendTurns(newTurnEntries("b", "c"))
	assertEqual(t, "turn count", all.size.turnCount, 3)
	truncated := all.truncate(all.findTurn("b"))
	assertEqual(t, "size", truncated.size, first.size)
	assertEqual(t, "allocation", truncated.lastTurn, first.lastTurn)
	assertEqual(t, "title", truncated.title, "message a")
	assertEqual(t, "the title of an empty history", all.truncate(0).title, "")
	assertEqual(t, "the original's entry count", len(all.entries), 6)
}

func TestSharedHistoriesAppendIndependently(t *testing.T) {
	withSpareCapacity := append(make([]conversation.Content, 0, 10), newTurnEntries("a")...)
	shared := history{}.appendTurns(withSpareCapacity).shareEntries()
	left, right := shared.appendTurns(newTurnEntries("left")), shared.appendTurns(newTurnEntries("right"))
	assertEqual(t, "index of left", left.findTurn("left"), 2)
	assertEqual(t, "index of right", right.findTurn("right"), 2)
	assertEqual(t, "arrays are distinct", left.array != right.array && left.array != shared.array, true)
}

func TestFormatTitleJoinsAndLimitsParts(t *testing.T) {
	message := conversation.Content{Role: conversation.User, Parts: []conversation.Part{conversation.Text("a\tb"), conversation.Text(""), conversation.Text(strings.Repeat("é", 1000))}}
	assertEqual(t, "title", formatTitle([]conversation.Content{message}), "a b "+strings.Repeat("é", 76))
}

func TestAnnotatedOutcomeFitsItsReserve(t *testing.T) {
	entries := newTurnEntries("a")
	annotateOutcome(agent.Result{Reason: "max_turns", Entries: entries, Err: &conversation.TurnError{Code: "mcp_server_unavailable", Detail: strings.Repeat("<", 10_000)}})
	size := measureOutcome(entries[1])
	assertEqual(t, "within maxOutcomeBytes", size > maxErrorDetailRunes && size <= maxOutcomeBytes, true)
}
