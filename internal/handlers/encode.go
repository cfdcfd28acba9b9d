package handlers

import (
	"github.com/r3labs/sse/v2"

	"hearth/api"
	"hearth/internal/conversation"
	"hearth/internal/handlers/eventstream"
	"hearth/internal/sessions"
	"hearth/internal/tools"
)

// This file converts the values of the inner packages to the types of the contract.

func nilIfZero[T comparable](v T) *T {
	var zero T
	if v == zero {
		return nil
	}
	return &v
}

func mapSlice[In, Out any](in []In, f func(In) Out) []Out {
	out := make([]Out, len(in))
	for i, v := range in {
		out[i] = f(v)
	}
	return out
}

func encodeTools(declared []*tools.Tool) *api.Tools {
	if len(declared) == 0 {
		return nil
	}
	return new(mapSlice(declared, func(t *tools.Tool) api.Tool {
		return api.Tool{Name: t.Name, Description: nilIfZero(t.Description), Parameters: t.Parameters, NeedsApproval: nilIfZero(t.NeedsApproval)}
	}))
}

// encodeSession and encodeExport omit History, which history.go adds.
func encodeSession(v sessions.Snapshot) api.Session {
	s := api.Session{
		Id: v.ID, Agent: nilIfZero(v.Agent), Title: encodeCustomTitle(v), Metadata: v.Metadata, Instructions: v.Instructions, Tools: encodeTools(v.Tools),
		DroppedTurns: v.DroppedTurns, CreatedAt: v.Created, UpdatedAt: v.Updated,
	}
	if len(v.Turns) > 0 {
		s.ActiveTurn = new(encodeTurn(v.Turns[0]))
	}
	if len(v.Turns) > 1 {
		s.QueuedTurns = new(mapSlice(v.Turns[1:], encodeTurn))
	}
	return s
}

func encodeExport(v sessions.Snapshot) api.SessionExport {
	return api.SessionExport{
		Version: exportVersion, Id: v.ID, Agent: nilIfZero(v.Agent), Title: encodeCustomTitle(v), Metadata: v.Metadata,
		Instructions: v.Instructions, Tools: encodeTools(v.Tools), CreatedAt: v.Created, UpdatedAt: v.Updated,
	}
}

// encodeCustomTitle omits the default title, which an import would turn into a custom one.
func encodeCustomTitle(v sessions.Snapshot) *string {
	if !v.HasCustomTitle {
		return nil
	}
	return &v.Title
}

func encodeSummary(v sessions.Summary) api.SessionSummary {
	return api.SessionSummary{
		Id: v.ID, Agent: nilIfZero(v.Agent), Title: v.Title, Metadata: v.Metadata, Snippet: nilIfZero(v.Snippet),
		TurnCount: v.Turns, Busy: v.Busy, CreatedAt: v.Created, UpdatedAt: v.Updated,
	}
}

func encodeContent(c conversation.Content) any {
	return struct {
		Parts lazyArray[conversation.Part] `json:"parts"`
		api.Content
	}{lazyArray[conversation.Part]{c.Parts, encodePart}, api.Content{
		Role: api.ContentRole(c.Role), TurnId: nilIfZero(c.TurnID), Status: nilIfZero(api.Outcome(c.Status)),
		FinishReason: nilIfZero(api.FinishReason(c.FinishReason)), Error: (*api.TurnError)(c.Error),
	}}
}

func encodePart(part conversation.Part) any {
	switch p := part.(type) {
	case conversation.Call:
		return api.Part{FunctionCall: &api.FunctionCall{CallId: p.ID, Name: p.Name, Args: p.Args}}
	case conversation.Response:
		return api.Part{FunctionResponse: &api.FunctionResponse{CallId: p.ID, Name: p.Name, Response: p.Body, IsError: nilIfZero(p.IsError)}}
	default:
		return api.Part{Text: new(string(p.(conversation.Text)))}
	}
}

func encodeTurn(s sessions.TurnState) api.Turn {
	t := api.Turn{
		SessionId: s.SessionID, TurnId: s.TurnID, SessionCreated: s.SessionCreated, Status: api.TurnStatus(s.Phase),
		Text: s.Text, PendingCalls: mapSlice(s.Pending, encodeCall), Cursor: s.Cursor.String(), ReplaceTurnId: nilIfZero(s.ReplaceTurnID),
	}
	if len(s.Warnings) > 0 {
		t.Warnings = new(mapSlice(s.Warnings, encodeWarning))
	}
	if s.Final != nil {
		f := encodeFinished(*s.Final, s.Text)
		t.Status, t.FinishReason, t.Usage, t.Error = api.TurnStatus(f.Status), &f.FinishReason, &f.Usage, f.Error
	}
	return t
}

func encodeCall(c conversation.CallRequest) api.FunctionCallEvent {
	runBy := api.FunctionCallEventRunByServer
	if c.ByClient {
		runBy = api.FunctionCallEventRunByClient
	}
	return api.FunctionCallEvent{Type: "function_call", CallId: c.ID, Name: c.Name, Args: c.Args, RunBy: runBy, NeedsApproval: c.NeedsApproval}
}

func encodeWarning(w conversation.Warning) api.WarningEvent {
	return api.WarningEvent{Type: "warning", Code: w.Code, Detail: w.Detail}
}

func encodeFinished(f conversation.Finished, text string) api.TurnFinishedEvent {
	return api.TurnFinishedEvent{
		Type: "turn_finished", Status: api.Outcome(f.Status), FinishReason: api.FinishReason(f.Reason), Text: text,
		Usage: encodeUsage(f.Usage), Error: (*api.TurnError)(f.Err),
	}
}

func encodeUsage(u conversation.Usage) api.Usage {
	return api.Usage{PromptTokens: u.Prompt, CachedTokens: u.Cached, OutputTokens: u.Output}
}

// appendEventFrame is the eventstream.Encoder of the native API.
func appendEventFrame(frames []*sse.Event, event sessions.Event) ([]*sse.Event, error) {
	eventType, variant := encodeEvent(event)
	return eventstream.AppendJSON(frames, event.Cursor.String(), eventType, variant)
}

// encodeEvent returns an event's type and its variant of api.AgentEvent, which
// marshals twenty times faster than the union does.
func encodeEvent(event sessions.Event) (eventType string, variant any) {
	switch e := event.Event.(type) {
	case conversation.Started:
		return "turn_started", api.TurnStartedEvent{Type: "turn_started", SessionId: e.SessionID, TurnId: e.TurnID, SessionCreated: e.SessionCreated}
	case conversation.Progress:
		return "progress", api.ProgressEvent{Type: "progress", Stage: api.ProgressEventStage(e.Stage), Done: e.Done, Total: e.Total}
	case conversation.Delta:
		return "text_message", api.TextMessageEvent{Type: "text_message", Text: string(e), IsPartial: true}
	case conversation.Message:
		return "text_message", api.TextMessageEvent{Type: "text_message", Text: string(e)}
	case conversation.Reasoning:
		return "reasoning", api.ReasoningEvent{Type: "reasoning", Text: string(e)}
	case conversation.CallRequest:
		return "function_call", encodeCall(e)
	case conversation.Response:
		return "function_response", api.FunctionResponseEvent{Type: "function_response", CallId: e.ID, Name: e.Name, Response: e.Body, IsError: e.IsError}
	case conversation.Compacted:
		return "compacted", api.CompactedEvent{Type: "compacted", DroppedTurns: int(e)}
	case conversation.Warning:
		return "warning", encodeWarning(e)
	default:
		return "turn_finished", encodeFinished(e.(conversation.Finished), event.Text)
	}
}
