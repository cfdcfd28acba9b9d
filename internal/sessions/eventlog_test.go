package sessions

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"

	"hearth/internal/agent"
	"hearth/internal/apierror"
	"hearth/internal/conversation"
	"hearth/internal/tools"
)

func newTestTurn(events ...conversation.Event) *Turn {
	turn := newTurn(conversation.Started{TurnID: "t"}, "")
	for _, event := range events {
		turn.log.append(event)
	}
	return turn
}

func assertErrorCode(t *testing.T, err error, expected apierror.Code) {
	t.Helper()
	if err == nil || apierror.From(err, "").Code != expected {
		t.Errorf("the error is %v, expected code %s", err, expected)
	}
}

func TestReadMergesAdjacentChunksOfOneType(t *testing.T) {
	turn := newTestTurn(
		conversation.Reasoning("a"), conversation.Reasoning("b"), conversation.Delta("C"), conversation.Delta("D"),
		conversation.Reasoning("e"), conversation.Message("CD"), conversation.Delta("F"),
	)
	for seq, expected := range map[int]string{
		1: "t:3=ab t:5=CD t:6=e t:7=CD t:8=F", 2: "t:3=b t:5=CD t:6=e t:7=CD t:8=F", 4: "t:5=D t:6=e t:7=CD t:8=F", 8: "",
	} {
		events, _ := turn.Read(seq)
		var actual []string
		for _, event := range events {
			actual = append(actual, fmt.Sprintf("%s=%v", event.Cursor, event.Event))
		}
		assertEqual(t, fmt.Sprint("the events after ", seq), strings.Join(actual, " "), expected)
	}
}

func TestReaderIsNotifiedUntilTheTurnEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		turn := newTestTurn(conversation.Delta("a"), conversation.Delta("b"))
		_, changed := turn.Read(0)
		go turn.log.append(conversation.Finished{Status: conversation.Completed})
		<-changed
		events, changed := turn.Read(3)
		assertEqual(t, "the text of the last event", events[0].Text, "ab")
		assertEqual(t, "more", changed, nil)
		assertEqual(t, "status", turn.Wait(t.Context()).Final.Status, conversation.Completed)
	})
}

func TestAppendingADeltaDoesNotAllocate(t *testing.T) {
	turn := newTestTurn()
	assertEqual(t, "allocations", testing.AllocsPerRun(1000, func() { turn.log.append(conversation.Delta("word")) }), 0)
}

func TestOnlyTheFirstAnswerToACallIsDelivered(t *testing.T) {
	turn := newTestTurn(conversation.Step{Calls: []conversation.CallRequest{
		{ID: "client", ByClient: true, NeedsApproval: true}, {ID: "server"},
	}})
	assertEqual(t, "phase", turn.Wait(t.Context()).Phase, Waiting)
	result := &tools.Result{Body: []byte("1")}
	_, _, err := turn.log.validateAnswers([]agent.Answer{{CallID: "unknown"}})
	assertErrorCode(t, err, apierror.CallNotFound)
	_, _, err = turn.log.validateAnswers([]agent.Answer{{CallID: "server", Result: result}})
	assertErrorCode(t, err, apierror.InvalidRequest)

	turn.log.deliverAnswers([]agent.Answer{{CallID: "client", Approved: true}})
	assertEqual(t, "an approved client call needs approval", turn.State().Pending[0].NeedsApproval, false)
	turn.log.deliverAnswers([]agent.Answer{{CallID: "client", Result: result}, {CallID: "client", Result: &tools.Result{}}})
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	answer, _ := turn.log.NextAnswer(ctx)
	assertEqual(t, "the result after cancellation", answer.Result, result)
	_, found := turn.log.NextAnswer(ctx)
	assertEqual(t, "a second answer was found", found, false)
}
