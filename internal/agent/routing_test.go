package agent

import (
	"math"
	"slices"
	"testing"

	"hearth/internal/conversation"
	"hearth/internal/engine"
	"hearth/internal/engine/enginetest"
	"hearth/internal/tools"
)

const testCallOpener = `<call>{"name": "`

// newRoutingFixture returns a fixture whose model, for each step,
// predicts the token "refund" with the next of logOdds against the reply tool.
func newRoutingFixture(t *testing.T, logOdds ...float64) *fixture {
	f := newFixture(t, Config{Tools: []*tools.Tool{
		declareTool(t, tools.Spec{Name: "get_order"}, "1"), declareTool(t, tools.Spec{Name: "refund_order", NeedsApproval: true}, "1"),
	}})
	model := f.agent.engine.(*enginetest.Engine)
	model.Routing = engine.Routing{CallOpener: testCallOpener, MinLogOdds: 9}
	model.Predict = func(_ engine.Prompt, answerPrefix string) map[string]float64 {
		if answerPrefix != testCallOpener {
			return nil
		}
		odds := math.Exp(logOdds[0])
		logOdds = logOdds[1:]
		return map[string]float64{"refund": odds / (1 + odds), "chat": 1 / (1 + odds)}
	}
	return f
}

func (f *fixture) answerApprovals(isApproved bool) {
	f.onEvent = func(event conversation.Event) {
		if step, isStep := event.(conversation.Step); isStep {
			f.answers <- Answer{CallID: step.Calls[0].ID, Approved: isApproved}
		}
	}
}

func TestRoutingRequiresThePredictedCall(t *testing.T) {
	f := newRoutingFixture(t, 12, -3)
	f.answerApprovals(true)
	f.outputs = []modelOutput{callTools("refund_order"), {text: "Done."}}
	f.runTurn("Refund it")
	if first := f.requests[0]; !first.RequireCall || !slices.Equal(listNames(first.Callable), []string{"refund_order"}) {
		t.Errorf("the first step has RequireCall = %v and the callable tools %v", first.RequireCall, listNames(first.Callable))
	}
	if !f.requests[1].ForbidCall {
		t.Error("the second step may call a tool")
	}
	f.assertAnswer("Done.")
}

func TestRoutingNeverForcesADeniedCall(t *testing.T) {
	f := newRoutingFixture(t, 12, 20)
	f.answerApprovals(false)
	f.outputs = []modelOutput{callTools("refund_order")}
	f.runTurn("Refund it")
	if f.requests[1].RequireCall {
		t.Error("the step after the denial requires a call")
	}
}

func TestReplyToolNeverReachesTheClient(t *testing.T) {
	for _, output := range []modelOutput{callTools("chat"), {text: `{"name": "chat", "arguments": {}}`}} {
		f := newRoutingFixture(t, 4)
		f.outputs = []modelOutput{output, {text: "Goodbye."}}
		f.runTurn("Bye")
		if f.requests[0].RequireCall || f.requests[0].ForbidCall || !f.requests[1].ForbidCall {
			t.Errorf("requests = %+v, expected a free one and then an answer", f.requests)
		}
		f.assertCalls()
		f.assertAnswer("Goodbye.")
	}
}

func TestReplyToolDoesNotSatisfyARequiredCall(t *testing.T) {
	f := newRoutingFixture(t, -3)
	f.outputs = []modelOutput{callTools("get_order")}
	f.runTurn("Go", func(turn *Turn) { turn.Options.ToolChoice = ToolRequired })
	if names := listNames(f.requests[0].CallableTools()); !slices.Equal(names, []string{"get_order", "refund_order"}) {
		t.Errorf("callable tools = %v", names)
	}
}

func TestReplyToolYieldsItsName(t *testing.T) {
	if tool, _ := describeReplyTool([]*tools.Tool{declareTool(t, tools.Spec{Name: "chat_post"}, "")}); tool.Name != "talk" {
		t.Errorf("name = %q, expected talk", tool.Name)
	}
}

func TestTiedSearchResults(t *testing.T) {
	items := []map[string]any{{"id": "P40", "name": "Sam Ortiz"}, {"id": "P41", "name": "Sam Whitley"}}
	for message, expected := range map[string]bool{"Pay Sam": true, "Pay Sam Ortiz": false, "Pay the first one": false, "Pay Sam, P40": false} {
		if actual := isTiedItem(items, "P40", splitLowerWords(message)); actual != expected {
			t.Errorf("isTiedItem for %q = %v, expected %v", message, actual, expected)
		}
	}
}
