package agent

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"iter"
	"slices"
	"sync"
	"time"

	"hearth/internal/conversation"
	"hearth/internal/engine"
	"hearth/internal/tools"
)

// Tracer records the trace of one turn. The zero value is ready, and safe for concurrent use.
type Tracer struct {
	mu    sync.Mutex // guards trace
	trace conversation.Trace
}

// Snapshot returns the trace so far. A running call has its duration until now.
func (t *Tracer) Snapshot() conversation.Trace {
	t.mu.Lock()
	defer t.mu.Unlock()
	snapshot := conversation.Trace{ModelCalls: slices.Clone(t.trace.ModelCalls), ToolCalls: slices.Clone(t.trace.ToolCalls)}
	for i, call := range snapshot.ModelCalls {
		if call.Outcome == conversation.OutcomeRunning {
			snapshot.ModelCalls[i].Duration = time.Since(call.Start)
		}
	}
	for i, call := range snapshot.ToolCalls {
		if call.Outcome == conversation.OutcomeRunning {
			snapshot.ToolCalls[i].Duration = time.Since(call.Start)
		}
	}
	return snapshot
}

// recordModelCall adds call, or updates it if it is the running one. A turn makes one model call at a time.
func (t *Tracer) recordModelCall(call conversation.ModelCallTrace) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if last := len(t.trace.ModelCalls) - 1; last >= 0 && t.trace.ModelCalls[last].Outcome == conversation.OutcomeRunning {
		t.trace.ModelCalls = t.trace.ModelCalls[:last]
	}
	t.trace.ModelCalls = append(t.trace.ModelCalls, call)
}

// generateWithTrace is Engine.Generate, recorded under r.purpose, which it resets.
func (r *turnRunner) generateWithTrace(ctx context.Context, request engine.Request) iter.Seq2[engine.Output, error] {
	purpose := conversation.PurposeStep
	if len(request.Tools) == 0 || request.ForbidCall {
		purpose = conversation.PurposeAnswer
	}
	purpose, r.purpose = cmp.Or(r.purpose, purpose), ""
	return r.traceModelCall(ctx, request, purpose)
}

func (r *turnRunner) traceSummary(ctx context.Context, request engine.Request) iter.Seq2[engine.Output, error] {
	return r.traceModelCall(ctx, request, conversation.PurposeSummary)
}

func (r *turnRunner) traceModelCall(ctx context.Context, request engine.Request, purpose string) iter.Seq2[engine.Output, error] {
	return func(yield func(engine.Output, error) bool) {
		call := conversation.ModelCallTrace{Start: time.Now(), Purpose: purpose, Outcome: conversation.OutcomeRunning}
		if purpose != conversation.PurposeSummary {
			call.Tools = r.listTracedTools()
		}
		r.tracer.recordModelCall(call)
		reason := conversation.ReasonLength // if the consumer stops the output
		for output, err := range r.engine.Generate(ctx, request) {
			switch output := output.(type) {
			case engine.Text, engine.Reasoning:
				if call.TimeToFirstToken == 0 {
					call.TimeToFirstToken = time.Since(call.Start)
					r.tracer.recordModelCall(call)
				}
			case engine.Done:
				call.Usage, reason = output.Usage, modelResponse{Done: output}.finishReason()
				if len(output.Calls) > 0 && !output.Truncated {
					reason = conversation.ReasonToolCalls
				}
			case nil:
				if reason = conversation.ReasonError; ctx.Err() != nil {
					reason = conversation.ReasonCancelled
				}
			}
			if !yield(output, err) {
				break
			}
		}
		call.Duration, call.Outcome = time.Since(call.Start), string(reason)
		r.tracer.recordModelCall(call)
	}
}

// listTracedTools returns the offered tools, as the slice of the previous model call if they are the same.
func (r *turnRunner) listTracedTools() (offered []conversation.OfferedTool) {
	for _, tool := range r.context.listOfferedTools() {
		offered = append(offered, conversation.OfferedTool{Name: tool.Name, Reason: tool.Reason})
	}
	r.tracer.mu.Lock()
	defer r.tracer.mu.Unlock()
	if calls := r.tracer.trace.ModelCalls; len(calls) > 0 && slices.Equal(calls[len(calls)-1].Tools, offered) {
		return calls[len(calls)-1].Tools
	}
	return offered
}

// traceToolCalls starts the trace of each call of step.
func (r *turnRunner) traceToolCalls(step conversation.Step) {
	r.tracer.mu.Lock()
	defer r.tracer.mu.Unlock()
	for _, request := range step.Calls {
		call := conversation.ToolCallTrace{ID: request.ID, Name: "unknown", Start: time.Now(), Outcome: conversation.OutcomeRunning}
		if findTool(r.offeredTools, request.Name) != nil { // any other name is the model's text
			call.Name = request.Name
		}
		if step.ReportOnly {
			call.Outcome = conversation.OutcomeReported
		}
		r.tracer.trace.ToolCalls = append(r.tracer.trace.ToolCalls, call)
	}
}

func (t *Tracer) updateToolCall(callID string, update func(*conversation.ToolCallTrace)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for i, call := range slices.Backward(t.trace.ToolCalls) {
		if call.ID == callID {
			update(&t.trace.ToolCalls[i])
			return
		}
	}
}

// recordApproval ends the approval wait of a call.
func (t *Tracer) recordApproval(callID string) {
	t.updateToolCall(callID, func(call *conversation.ToolCallTrace) { call.ApprovalWait = time.Since(call.Start) })
}

// recordResponse ends the trace of e, which has its response.
func (t *Tracer) recordResponse(e *execution) {
	t.updateToolCall(e.ID, func(call *conversation.ToolCallTrace) {
		call.Duration, call.Outcome = time.Since(call.Start), classifyResponse(*e.response)
		if e.NeedsApproval && !e.ByClient && !e.started {
			call.ApprovalWait = call.Duration
		}
	})
}

// classifyResponse returns the outcome of a call. It is always a constant, never text of the response.
func classifyResponse(response conversation.Response) string {
	if !response.IsError {
		return conversation.OutcomeOK
	}
	for _, reason := range []tools.NotExecutedReason{
		tools.ReasonCancelled, tools.ReasonDenied, tools.ReasonApprovalTimeout, tools.ReasonInvalidCall, tools.ReasonServerUnavailable, conversation.OutcomeUnknown,
	} {
		if bytes.HasPrefix(response.Body, fmt.Appendf(nil, `{"error":"%s",`, reason)) {
			return string(reason)
		}
	}
	return conversation.OutcomeError
}

// findTool returns the tool of list with the given name, or nil.
func findTool(list []*tools.Tool, name string) *tools.Tool {
	for _, tool := range list {
		if tool.Name == name {
			return tool
		}
	}
	return nil
}
