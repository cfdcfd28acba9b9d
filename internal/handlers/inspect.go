package handlers

import (
	"context"
	"time"

	"hearth/api"
	"hearth/internal/conversation"
)

// These operations show developers what the model is sent, and where a turn's time goes.

func (s *server) PreviewPrompt(ctx context.Context, r api.PreviewPromptRequestObject) (api.PreviewPromptResponseObject, error) {
	request, err := decodeTurn(r.Id, nil, r.Body)
	if err != nil {
		return nil, err
	}
	preview, err := s.getSessions(ctx).PreviewPrompt(ctx, r.Id, request)
	return newPromptResponse(preview), err
}

func (s *server) GetTurnTrace(ctx context.Context, r api.GetTurnTraceRequestObject) (api.GetTurnTraceResponseObject, error) {
	trace, err := s.getSessions(ctx).GetTrace(r.Id, r.TurnId)
	return api.GetTurnTrace200JSONResponse{
		TurnId: r.TurnId, ModelCalls: mapSlice(trace.ModelCalls, encodeModelCall), ToolCalls: mapSlice(trace.ToolCalls, encodeToolCall),
	}, err
}

// encodePrompt omits Messages, which history.go adds.
func encodePrompt(p conversation.PromptPreview) api.Prompt {
	return api.Prompt{
		Text: p.Text, Instructions: p.Instructions, DeclaredToolCount: p.DeclaredToolCount, DroppedTurns: p.DroppedTurns,
		ContextSize: p.ContextSize, Exact: p.ExactCounts, Warnings: mapSlice(p.Warnings, encodeWarning),
		Tools: mapSlice(p.Tools, func(t conversation.PreviewTool) api.OfferedTool {
			return api.OfferedTool{Name: t.Name, Reason: string(t.Reason), Description: nilIfZero(t.Description), Parameters: t.Parameters}
		}),
		Tokens: api.PromptTokens{
			Instructions: p.Tokens.Instructions, Tools: p.Tokens.Tools, History: p.Tokens.History,
			Attachments: p.Tokens.Attachments, Message: p.Tokens.Message, Total: p.Tokens.Total,
		},
	}
}

func encodeModelCall(call conversation.ModelCallTrace) api.ModelCallTrace {
	return api.ModelCallTrace{
		StartedAt: call.Start, DurationMs: encodeMilliseconds(call.Duration), TimeToFirstTokenMs: nilIfZero(encodeMilliseconds(call.TimeToFirstToken)),
		Usage: encodeUsage(call.Usage), Purpose: call.Purpose, Outcome: call.Outcome,
		Tools: mapSlice(call.Tools, func(t conversation.OfferedTool) api.OfferedTool {
			return api.OfferedTool{Name: t.Name, Reason: string(t.Reason)}
		}),
	}
}

func encodeToolCall(call conversation.ToolCallTrace) api.ToolCallTrace {
	return api.ToolCallTrace{
		CallId: call.ID, Name: call.Name, StartedAt: call.Start, Outcome: call.Outcome,
		DurationMs: encodeMilliseconds(call.Duration), ApprovalWaitMs: encodeMilliseconds(call.ApprovalWait),
	}
}

func encodeMilliseconds(d time.Duration) float64 { return float64(d.Microseconds()) / 1000 }
