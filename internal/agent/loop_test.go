package agent

import (
	"context"
	"errors"
	"testing"

	"hearth/internal/conversation"
	"hearth/internal/engine"
	"hearth/internal/tools"
)

func TestDroppedOutputIsAnnounced(t *testing.T) {
	truncated := callTools("look")
	truncated.done.Truncated = true
	for name, c := range map[string]struct {
		config   Config
		output   modelOutput
		maxBytes int
		expected string
	}{
		"truncated call":           {Config{}, truncated, 1 << 20, "call_dropped"},
		"call after maxTurns":      {Config{MaxTurns: 1}, callTools("look"), 1 << 20, "call_dropped"},
		"call with history full":   {Config{}, callTools("look"), 100, "history_full"},
		"answer with history full": {Config{}, modelOutput{text: generateText(100)}, 100, "history_full"},
	} {
		t.Run(name, func(t *testing.T) {
			c.config.Tools = []*tools.Tool{declareTool(t, tools.Spec{Name: "look"}, "1")}
			f := newFixture(t, c.config)
			f.outputs = []modelOutput{c.output}
			f.runTurn("go", func(turn *Turn) { turn.HistoryBudget = c.maxBytes })
			f.assertWarnings(c.expected)
		})
	}
}

func TestWithheldToolsAreAnnounced(t *testing.T) {
	f := newFixture(t, Config{Tools: []*tools.Tool{declareTool(t, tools.Spec{Name: "refund", NeedsApproval: true}, "1")}})
	f.runTurn("go", func(turn *Turn) { turn.Unattended = true })
	f.assertWarnings("tools_withheld")
}

func TestReasoningIsPassedBackWithinTheTurnOnly(t *testing.T) {
	f := newFixture(t, Config{Tools: []*tools.Tool{declareTool(t, tools.Spec{Name: "look"}, "1")}})
	f.outputs = []modelOutput{callTools("look"), callTools("look")}
	f.outputs[0].reasoning, f.outputs[1].reasoning = "first", "second"
	f.runTurn("go")
	if contents := f.lastPrompt().Contents; contents[1].Reasoning != "first" || contents[3].Reasoning != "second" {
		t.Errorf("reasoning = %q and %q", contents[1].Reasoning, contents[3].Reasoning)
	}
	for _, entry := range f.conversation.History {
		if entry.Reasoning != "" {
			t.Errorf("history has the reasoning %q", entry.Reasoning)
		}
	}
}

func TestServerFaults(t *testing.T) {
	faults := []tools.ServerFault{{Server: "a", Unavailable: true}, {Server: "b", Required: true}}
	f := newFixture(t, Config{ServerFaults: func(context.Context) []tools.ServerFault { return faults }})
	if finished := f.runTurn("go"); finished.Err != nil {
		t.Error(finished.Err)
	}
	f.assertWarnings("mcp_server_unavailable", "mcp_tool_unavailable")

	faults[1].Unavailable = true
	if finished := f.runTurn("go"); finished.Err == nil || finished.Err.Code != "mcp_server_unavailable" || len(f.requests) != 1 {
		t.Errorf("error = %v after %d model calls", finished.Err, len(f.requests))
	}
}

func TestLoopEndsWithAnAnswerAtMaxTurns(t *testing.T) {
	f := newFixture(t, Config{MaxTurns: 3, Tools: []*tools.Tool{declareTool(t, tools.Spec{Name: "look"}, "1")}})
	f.outputs = []modelOutput{callTools("look"), callTools("look", "look")}
	finished := f.runTurn("go")
	if finished.Reason != conversation.ReasonMaxTurns || len(finished.Entries) != 6 || finished.Entries[5].Text() != "ok" || len(f.lastPrompt().Tools) != 0 {
		t.Errorf("finished = %+v with %d tools in the last prompt", finished, len(f.lastPrompt().Tools))
	}
}

func TestFailedTurnIsRecordedOnlyAfterOutput(t *testing.T) {
	for text, expectedEntryCount := range map[string]int{"": 0, "partial": 2} {
		f := newFixture(t, Config{})
		f.outputs = []modelOutput{{text: text, err: errors.New("broken")}}
		if finished := f.runTurn("go"); finished.Err == nil || len(finished.Entries) != expectedEntryCount {
			t.Errorf("after the text %q: %+v", text, finished)
		}
	}
}

// loadingEngine reports a larger context size until its model is ready.
type loadingEngine struct {
	engine.Engine
	ready bool
}

func (e *loadingEngine) WaitUntilReady(context.Context, bool, func(engine.Progress)) error {
	e.ready = true
	return nil
}

func (e *loadingEngine) Status() engine.Status {
	status := e.Engine.Status()
	if !e.ready {
		status.ContextSize *= 8
	}
	return status
}

func TestContextSizeIsReadAfterTheModelHasLoaded(t *testing.T) {
	f := newFixture(t, Config{})
	f.runTurn(generateText(3500))
	f.agent = New(&loadingEngine{Engine: f.agent.Engine()}, Config{})
	f.runTurn(generateText(1000))
	if len(f.requests) != 2 || engine.EstimateTokens(f.lastPrompt()) < 2500 {
		t.Errorf("%d model calls, the last with %d tokens", len(f.requests), engine.EstimateTokens(f.lastPrompt()))
	}
}
