package handlers

import (
	"context"

	"hearth/api"
	"hearth/internal/agent"
	"hearth/internal/apierror"
	"hearth/internal/conversation"
	"hearth/internal/sessions"
)

// These operations create no session, and their turns end with the request.

func (s *server) RunSingleTurn(ctx context.Context, r api.RunSingleTurnRequestObject) (api.RunSingleTurnResponseObject, error) {
	turn, err := s.startSingleTurn(ctx, r.Body, false)
	return newStreamResponse(ctx, turn, 0), err
}

func (s *server) RunSingleTurnWait(ctx context.Context, r api.RunSingleTurnWaitRequestObject) (api.RunSingleTurnWaitResponseObject, error) {
	turn, err := s.startSingleTurn(ctx, r.Body, true)
	return newWaitResponse(ctx, turn, noTimeout), err
}

func (s *server) Generate(ctx context.Context, r api.GenerateRequestObject) (api.GenerateResponseObject, error) {
	turn, err := s.startGeneration(ctx, r.Body)
	return newStreamResponse(ctx, turn, 0), err
}

func (s *server) GenerateWait(ctx context.Context, r api.GenerateWaitRequestObject) (api.GenerateWaitResponseObject, error) {
	turn, err := s.startGeneration(ctx, r.Body)
	return newWaitResponse(ctx, turn, noTimeout), err
}

func (s *server) CountTokens(ctx context.Context, r api.CountTokensRequestObject) (api.CountTokensResponseObject, error) {
	request, err := decodeGenerate(r.Body)
	if err != nil {
		return nil, err
	}
	tokenCount, exact, err := agent.NewDirect(s.Agents.Engine()).CountTokens(ctx, request)
	return api.CountTokens200JSONResponse{TotalTokens: tokenCount, Exact: exact, ContextSize: s.Agents.Engine().Status().ContextSize}, err
}

func (s *server) startSingleTurn(ctx context.Context, body *api.SingleTurnRequest, unattended bool) (*sessions.Turn, error) {
	request, err := decodeSingleTurn(body)
	if err != nil {
		return nil, err
	}
	request.Unattended = unattended
	return s.getSessions(ctx).StartEphemeralTurn(ctx, sessions.EphemeralRequest{
		Turn: request, Agent: valueOrZero(body.Agent), TraceParent: getCaller(ctx).traceParent,
	})
}

func (s *server) startGeneration(ctx context.Context, body *api.GenerateRequest) (*sessions.Turn, error) {
	request, err := decodeGenerate(body)
	if err != nil {
		return nil, err
	}
	if lastIndex := len(request.History) - 1; request.History[lastIndex].Role != conversation.User {
		return nil, apierror.New(apierror.InvalidHistory, "contents[%d]: the last entry must have the role USER.", lastIndex)
	}
	return s.getSessions(ctx).StartEphemeralTurn(ctx, sessions.EphemeralRequest{
		Turn: request, Direct: true, CacheID: valueOrZero(body.SessionId), TraceParent: getCaller(ctx).traceParent,
	})
}
