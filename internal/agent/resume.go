package agent

import (
	"context"
	"encoding/json"
	"slices"
	"time"

	"hearth/internal/conversation"
	"hearth/internal/tools"
)

// Checkpoint is the state of a turn just before it announces a step's calls.
type Checkpoint struct {
	// Entries follow the turn's message. The last has the step's calls.
	Entries []conversation.Content
	// Deadline ends the wait for the client.
	Deadline         time.Time
	Usage            conversation.Usage
	FreeHistoryBytes int
	Window           Window
}

// Resumption is how far a turn has come: its last Checkpoint and what is known
// of that step's calls. The zero value is a turn that has made no call.
type Resumption struct {
	Checkpoint
	Calls     []conversation.CallRequest
	Responses []conversation.Response
	// Answers are the client's results, denials, and approvals of the calls that Hearth runs.
	Answers []Answer
}

// findResponse returns the recorded response to a call, or nil.
func (p Resumption) findResponse(callID string) *conversation.Response {
	if index := slices.IndexFunc(p.Responses, func(r conversation.Response) bool { return r.ID == callID }); index >= 0 {
		return &p.Responses[index]
	}
	return nil
}

// deriveResult returns the result of a call that has no response, and whether the call still waits for the
// client. A call that may have started is never started again: its outcome is unknown.
func (p Resumption) deriveResult(call conversation.CallRequest) (result tools.Result, isPending bool) {
	index := slices.IndexFunc(p.Answers, func(a Answer) bool { return a.CallID == call.ID })
	switch {
	case index < 0 && call.NeedsApproval && !call.ByClient:
		return tools.NewCancelledResult(), true
	case index >= 0 && p.Answers[index].Result != nil:
		return *p.Answers[index].Result, false
	case index >= 0 && !p.Answers[index].Approved:
		return newDeniedResult(), false
	}
	return tools.NewOutcomeUnknownResult("The turn was interrupted before the call had a result."), index < 0 && call.ByClient
}

func newDeniedResult() tools.Result {
	return tools.NewNotExecutedResult(tools.ReasonDenied, "The user refused this call, so it was not made. Do not try it again; tell the user.")
}

// closeStep returns the entries after the message, with a response to each call.
func (p Resumption) closeStep() []conversation.Content {
	if len(p.Entries) == 0 {
		return nil
	}
	responses := conversation.Content{Role: conversation.User, TurnID: p.Entries[0].TurnID}
	for _, call := range p.Calls {
		response := p.findResponse(call.ID)
		if response == nil {
			result, _ := p.deriveResult(call)
			response = &conversation.Response{ID: call.ID, Name: call.Name, Body: result.Body, IsError: result.IsError}
		}
		responses.Parts = append(responses.Parts, *response)
	}
	entries := append(slices.Clone(p.Entries), responses)
	for i := range entries {
		entries[i].Reasoning = ""
	}
	return entries
}

// ListCompletedSteps returns the entries of the steps whose calls all have responses.
func (p Resumption) ListCompletedSteps() []conversation.Content {
	entries := p.closeStep()
	if len(entries) > 0 && (len(p.Calls) == 0 || len(p.Responses) < len(p.Calls)) {
		return entries[:len(entries)-2]
	}
	return entries
}

// Abandon returns the history entries of a turn that ends here with status.
func (p Resumption) Abandon(message conversation.Content, status conversation.Outcome) []conversation.Content {
	return slices.Concat([]conversation.Content{message}, p.closeStep(), []conversation.Content{NewLastEntry(message.TurnID, status, "")})
}

// beginStep sets the deadline of the step whose calls are the last of r.current, and reports its Checkpoint.
func (r *turnRunner) beginStep() {
	r.clientDeadline = time.Now().Add(r.config.ClientTimeout)
	if r.turn.OnStep != nil {
		r.turn.OnStep(Checkpoint{slices.Clone(r.current[1:]), r.clientDeadline, r.usage, r.freeHistoryBytes, r.context.window})
	}
}

// applyResumption continues from the Checkpoint of r.turn, if it has one.
func (r *turnRunner) applyResumption() {
	if p := r.turn.Resume; p != nil {
		r.current = append(r.current, p.Entries...)
		r.clientDeadline, r.usage, r.freeHistoryBytes = p.Deadline, p.Usage, min(p.FreeHistoryBytes, r.freeHistoryBytes)
	}
}

// countCompletedSteps returns the number of steps that the turn has made, also before it was resumed.
func (r *turnRunner) countCompletedSteps() int { return max(len(r.current)-1, 0) / 2 }

// completeResumedStep waits for the open calls of t.Resume, if it is set, which needs no model. It returns
// t with the step's responses among the entries of its Checkpoint, and the error of ctx.
func (a *Agent) completeResumedStep(ctx context.Context, t Turn, emit func(conversation.Event)) (Turn, error) {
	if t.Resume == nil {
		return t, nil
	}
	r, p := a.newTurnRunner(t), t.Resume
	r.emit = emit
	var open conversation.Step
	executions := make([]*execution, len(p.Calls))
	for i, call := range p.Calls {
		executions[i] = &execution{CallRequest: call, response: p.findResponse(call.ID), tool: a.bindToolByName(call.Name)}
		if executions[i].response == nil {
			open.Calls, r.offeredTools = append(open.Calls, call), append(r.offeredTools, executions[i].tool)
		} else {
			r.freeHistoryBytes = max(r.freeHistoryBytes-measurePart(*executions[i].response), 0)
		}
	}
	r.traceToolCalls(open)
	for _, e := range executions {
		if result, isPending := p.deriveResult(e.CallRequest); e.response == nil && !isPending {
			r.recordResult(e, result)
		}
	}
	r.waitForResults(ctx, executions)
	r.appendResponses(executions)
	t.Resume = &Resumption{Entries: r.current[1:], Usage: r.usage, FreeHistoryBytes: r.freeHistoryBytes}
	return t, ctx.Err()
}

// bindToolByName returns a tool that, when it runs, calls the agent's tool of that name, if that still exists.
func (a *Agent) bindToolByName(name string) *tools.Tool {
	return &tools.Tool{Name: name, Run: func(ctx context.Context, args json.RawMessage) tools.Result {
		_ = a.PrepareSharedPrefix(ctx) // it waits for the MCP servers; after a failure their tools are missing
		if tool := findTool(*a.fileTools.Load(), name); tool != nil && tool.Run != nil {
			return tool.Run(ctx, args)
		}
		return tools.NewNotExecutedResult(tools.ReasonServerUnavailable, "The agent no longer has this tool, so it did not run.")
	}}
}
