package agent

import (
	"slices"
	"testing"

	"hearth/internal/apierror"
	"hearth/internal/conversation"
	"hearth/internal/engine"
	"hearth/internal/tools"
)

func TestDirectReportsCallsWithoutExecutingThem(t *testing.T) {
	f := newFixture(t, Config{Instructions: "from the agent file"})
	f.outputs = []modelOutput{callTools("look", "absent")}
	turn := Turn{HistoryBudget: 1 << 20, TurnTools: []*tools.Tool{declareTool(t, tools.Spec{Name: "look"}, "")}}
	turn.History = []conversation.Content{conversation.NewTextContent(conversation.User, generateText(3500))}
	events := slices.Collect(NewDirect(f.agent.Engine()).RunTurn(t.Context(), turn))

	if steps := filterEvents[conversation.Step](events); len(steps) != 1 || !steps[0].ReportOnly || len(steps[0].Calls) != 2 {
		t.Errorf("steps = %+v", steps)
	}
	if responses := filterEvents[conversation.Response](events); len(responses) != 1 || responses[0].Name != "absent" {
		t.Errorf("responses = %+v, expected one for the invalid call", responses)
	}
	if reason := filterEvents[Result](events)[0].Reason; reason != conversation.ReasonToolCalls || len(f.requests) != 1 || f.lastPrompt().Instructions != "" {
		t.Errorf("reason = %s after %d model calls with the instructions %q", reason, len(f.requests), f.lastPrompt().Instructions)
	}
	f.assertPromptContains(generateText(3500))
}

func TestOnlyDirectRejectsALongHistory(t *testing.T) {
	f := newFixture(t, Config{})
	turn := Turn{Message: conversation.NewTextContent(conversation.User, "hi")}
	turn.History = []conversation.Content{conversation.NewTextContent(conversation.User, generateText(testContextSize))}
	if err := f.agent.CheckTurn(t.Context(), turn); err != nil {
		t.Errorf("Agent.CheckTurn = %v", err)
	}
	direct := NewDirect(f.agent.Engine())
	if err := direct.CheckTurn(t.Context(), turn); !apierror.Is(err, apierror.ContextOverflow) {
		t.Errorf("Direct.CheckTurn = %v", err)
	}
	turn.Message = conversation.Content{}
	expected := engine.EstimateTokens(engine.Prompt{Contents: turn.History})
	if actual, _, err := direct.CountTokens(t.Context(), turn); actual != expected || err != nil {
		t.Errorf("CountTokens = %d, %v, expected %d", actual, err, expected)
	}
}
