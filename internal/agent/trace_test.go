package agent

import (
	"context"
	"encoding/json"
	"fmt"
	"reflect"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"hearth/internal/conversation"
	"hearth/internal/engine"
	"hearth/internal/tools"
)

func TestTraceHasTimingsAndOutcomesAndNoText(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pay := declareTool(t, tools.Spec{Name: "pay", NeedsApproval: true}, "")
		pay.Run = func(context.Context, json.RawMessage) tools.Result {
			time.Sleep(2 * time.Second)
			return tools.NewErrorResult("secret")
		}
		f, tracer := newFixture(t, Config{Tools: []*tools.Tool{pay}}), new(Tracer)
		f.outputs = []modelOutput{callTools("pay", "secret")}
		f.onEvent = func(event conversation.Event) {
			if step, isStep := event.(conversation.Step); isStep {
				time.Sleep(3 * time.Second)
				if call := tracer.Snapshot().ToolCalls[0]; call.Outcome != conversation.OutcomeRunning || call.Duration != 3*time.Second {
					t.Errorf("the waiting call is %+v", call)
				}
				f.answers <- Answer{CallID: step.Calls[0].ID, Approved: true}
			}
		}
		trace := f.runTurn("secret", func(turn *Turn) { turn.Tracer = tracer }).Trace
		if call := trace.ToolCalls[0]; call.ApprovalWait != 3*time.Second || call.Duration != 5*time.Second || call.Outcome != conversation.OutcomeError {
			t.Errorf("the approved call is %+v", call)
		}
		if trace.ToolCalls[1].Outcome != "invalid_call" || strings.Contains(fmt.Sprint(trace), "secret") {
			t.Errorf("trace = %+v", trace)
		}
		first, second := trace.ModelCalls[0], trace.ModelCalls[1]
		if first.Outcome != "tool_calls" || second.Outcome != "stop" || second.Start.Sub(first.Start) != 5*time.Second || second.Usage.Prompt != engine.EstimateTokens(f.lastPrompt()) {
			t.Errorf("model calls = %+v", trace.ModelCalls)
		}
	})
}

func TestPreviewIsThePromptOfTheTurn(t *testing.T) {
	f := newFixture(t, Config{Instructions: generateText(100), Tools: declareManyTools(t, 100)})
	for range 3 {
		f.runTurn(generateText(700))
	}
	message := "weather " + generateText(300)
	preview, err := f.agent.PreviewPrompt(t.Context(), Turn{Conversation: f.conversation, Message: conversation.NewTextContent(conversation.User, message)})
	if err != nil || len(f.requests) != 3 {
		t.Fatalf("error %v after %d model calls", err, len(f.requests))
	}
	f.runTurn(message, func(turn *Turn) { turn.Message.TurnID = "" })
	if !reflect.DeepEqual(preview.Messages, f.lastPrompt().Contents) || preview.DroppedTurns != f.conversation.Window.Dropped || preview.DroppedTurns == 0 {
		t.Errorf("the preview has %d messages after %d dropped turns, and the prompt %d", len(preview.Messages), preview.DroppedTurns, len(f.lastPrompt().Contents))
	}
	tokens := preview.Tokens
	if tokens.Total != engine.EstimateTokens(f.lastPrompt()) || tokens.Instructions+tokens.Tools+tokens.History+tokens.Message != tokens.Total ||
		tokens.Message != engine.EstimateTextTokens(message) || tokens.History < 700 || tokens.Instructions < 100 || tokens.Tools < 300 {
		t.Errorf("tokens = %+v", tokens)
	}
	if len(preview.Tools) != 2 || preview.Tools[1].Reason != conversation.OfferMatched || preview.DeclaredToolCount != 102 || preview.Text == "" {
		t.Errorf("tools = %+v of %d, text of %d bytes", preview.Tools, preview.DeclaredToolCount, len(preview.Text))
	}
}

func TestPreviewWritesNoSummary(t *testing.T) {
	f := newFixture(t, Config{Summarize: true})
	f.runTurn(generateText(1400))
	f.runTurn(generateText(1400))
	preview, err := f.agent.PreviewPrompt(t.Context(), Turn{Conversation: f.conversation, Message: conversation.NewTextContent(conversation.User, generateText(400))})
	if err != nil || preview.DroppedTurns != 1 || len(preview.Warnings) != 0 || len(f.requests) != 2 {
		t.Errorf("error %v, %d dropped turns, warnings %v, %d model calls", err, preview.DroppedTurns, preview.Warnings, len(f.requests))
	}
	if trace := f.runTurn(generateText(400)).Trace; trace.ModelCalls[0].Purpose != conversation.PurposeSummary {
		t.Errorf("model calls = %+v", trace.ModelCalls)
	}
}
