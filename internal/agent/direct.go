package agent

import (
	"context"
	"iter"

	"hearth/internal/apierror"
	"hearth/internal/conversation"
	"hearth/internal/engine"
)

// Direct is the Runner of /generate: one step on Turn.History as it is, with
// nothing from the agent file. Calls are reported and not executed.
type Direct struct{ agent *Agent }

// NewDirect returns a Direct that runs on e.
func NewDirect(e engine.Engine) Direct {
	a := New(e, Config{CallChecks: CallChecksOff, MaxTurns: 2, ToolSelection: ToolSelectionAll}) // the last of MaxTurns model calls has no tools
	a.isDirect = true
	return Direct{a}
}

// CheckTurn implements Runner.
func (d Direct) CheckTurn(ctx context.Context, t Turn) error { return d.agent.checkPrompt(ctx, t) }

// RunTurn implements Runner.
func (d Direct) RunTurn(ctx context.Context, t Turn) iter.Seq[conversation.Event] {
	return d.agent.runTurn(ctx, t, func(r *turnRunner, _ context.Context) error {
		r.callModel, r.handleCalls = r.callWithWholeHistory, r.reportCalls
		return nil
	})
}

func (r *turnRunner) callWithWholeHistory(ctx context.Context, request modelCall) (modelResponse, error) {
	request.Prompt = r.context.buildPrompt(Window{}, nil)
	return r.streamOutput(ctx, request)
}

func (r *turnRunner) reportCalls(_ context.Context, _ conversation.Content, executions []*execution) (conversation.FinishReason, error) {
	r.announceCalls(executions, conversation.Step{ReportOnly: true})
	return conversation.ReasonToolCalls, nil
}

// CountTokens returns the token count of the prompt of t, and whether it is exact.
func (d Direct) CountTokens(ctx context.Context, t Turn) (tokenCount int, exact bool, err error) {
	status := d.agent.engine.Status()
	if status.State != engine.StateReady && status.State != engine.StateUnloaded {
		return 0, false, apierror.New(apierror.ModelNotReady, "The model is %s. Retry when /status reports ready.", status.State)
	}
	r := d.agent.newTurnRunner(t)
	if err := r.selectTools(); err != nil {
		return 0, false, err
	}
	if t.History[len(t.History)-1].Role == conversation.Model { // count up to the next message
		r.current = []conversation.Content{conversation.NewTextContent(conversation.User, "")}
	}
	prompt := r.context.buildPrompt(Window{}, r.current)
	const maxExactBytes = 1 << 20 // tokenizing this takes about a second
	if prompt.Size() > maxExactBytes {
		return engine.EstimateTokens(prompt), false, nil
	}
	tokenCount, err = r.engine.CountTokens(ctx, prompt, 0)
	return tokenCount, status.ExactCounts, err
}
