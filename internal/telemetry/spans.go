package telemetry

import (
	"context"
	"slices"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"hearth/internal/conversation"
	"hearth/internal/sessions"
)

// span is a finished operation.
type span struct {
	operation, target string
	kind              trace.SpanKind
	start, end        time.Time
	errorType         string // empty for success
	attributes        []attribute.KeyValue
}

// RecordTurn queues an invoke_agent span with a chat span for each model call and an
// execute_tool span for each tool call. A /generate call has only its chat span. It never blocks.
func (e *Exporter) RecordTurn(report sessions.TurnReport) {
	if e == nil {
		return
	}
	status := e.getModelStatus()
	provider := "llama.cpp"
	if status.Remote {
		provider = "openai" // the conventions name the API, whichever server implements it
	}
	model := []attribute.KeyValue{attribute.String("gen_ai.provider.name", provider), attribute.String("gen_ai.request.model", status.Model)}

	ctx := propagation.TraceContext{}.Extract(context.Background(), propagation.MapCarrier{"traceparent": report.TraceParent})
	if report.Agent != "" {
		ctx = e.recordSpan(ctx, newAgentSpan(report, model))
	}
	for _, call := range report.Trace.ModelCalls {
		e.recordSpan(ctx, newChatSpan(call, status.Model, model))
	}
	for _, call := range report.Trace.ToolCalls {
		if call.Outcome != conversation.OutcomeReported {
			e.recordSpan(ctx, newToolSpan(call))
		}
	}
}

// recordSpan returns the context of the span's children.
func (e *Exporter) recordSpan(ctx context.Context, s span) context.Context {
	ctx, started := e.tracer.Start(ctx, s.operation+" "+s.target, trace.WithSpanKind(s.kind), trace.WithTimestamp(s.start),
		trace.WithAttributes(attribute.String("gen_ai.operation.name", s.operation)), trace.WithAttributes(s.attributes...))
	if s.errorType != "" {
		started.SetAttributes(attribute.String("error.type", s.errorType))
		started.SetStatus(codes.Error, s.errorType) // an error's detail may quote the conversation
	}
	started.End(trace.WithTimestamp(s.end))
	return ctx
}

func describeUsage(usage conversation.Usage) []attribute.KeyValue {
	return []attribute.KeyValue{
		attribute.Int("gen_ai.usage.input_tokens", usage.Prompt),
		attribute.Int("gen_ai.usage.cache_read.input_tokens", usage.Cached),
		attribute.Int("gen_ai.usage.output_tokens", usage.Output),
	}
}

func newAgentSpan(report sessions.TurnReport, model []attribute.KeyValue) span {
	return span{
		operation: "invoke_agent", target: report.Agent, kind: trace.SpanKindInternal,
		start: report.Start, end: report.End, errorType: string(report.Code),
		attributes: slices.Concat(model, describeUsage(report.Usage), []attribute.KeyValue{
			attribute.String("gen_ai.agent.name", report.Agent),
			attribute.String("hearth.turn.id", report.TurnID),
			attribute.String("hearth.turn.status", string(report.Status)),
		}),
	}
}

func newChatSpan(call conversation.ModelCallTrace, modelName string, model []attribute.KeyValue) span {
	s := span{
		operation: "chat", target: modelName, kind: trace.SpanKindClient, start: call.Start, end: call.Start.Add(call.Duration),
		attributes: slices.Concat(model, describeUsage(call.Usage), []attribute.KeyValue{
			attribute.StringSlice("gen_ai.response.finish_reasons", []string{call.Outcome}),
			attribute.String("hearth.call.purpose", call.Purpose),
			attribute.Int("hearth.call.offered_tools", len(call.Tools)),
		}),
	}
	if call.TimeToFirstToken > 0 {
		s.attributes = append(s.attributes, attribute.Float64("gen_ai.response.time_to_first_chunk", call.TimeToFirstToken.Seconds()))
	}
	if call.Outcome == string(conversation.ReasonError) {
		s.errorType = call.Outcome
	}
	return s
}

func newToolSpan(call conversation.ToolCallTrace) span {
	s := span{
		operation: "execute_tool", target: call.Name, kind: trace.SpanKindInternal, start: call.Start, end: call.Start.Add(call.Duration),
		attributes: []attribute.KeyValue{
			attribute.String("gen_ai.tool.name", call.Name),
			attribute.String("gen_ai.tool.type", "function"),
			attribute.String("gen_ai.tool.call.id", call.ID),
			attribute.Float64("hearth.tool.approval_wait", call.ApprovalWait.Seconds()),
		},
	}
	if call.Outcome != conversation.OutcomeOK {
		s.errorType = call.Outcome
	}
	return s
}
