package handlers

import (
	"cmp"
	"context"
	"time"

	"hearth/api"
	"hearth/internal/apierror"
	"hearth/internal/sessions"
)

func (s *server) RunTurn(ctx context.Context, r api.RunTurnRequestObject) (api.RunTurnResponseObject, error) {
	turn, afterSeq, err := s.startOrResumeTurn(ctx, r.Id, r.Params, r.Body)
	return newStreamResponse(ctx, turn, afterSeq), err
}

func (s *server) RunTurnWait(ctx context.Context, r api.RunTurnWaitRequestObject) (api.RunTurnWaitResponseObject, error) {
	turn, _, err := s.startOrResumeTurn(ctx, r.Id, api.RunTurnParams(r.Params), r.Body)
	return newWaitResponse(ctx, turn, noTimeout), err
}

func (s *server) GetTurnEvents(ctx context.Context, r api.GetTurnEventsRequestObject) (api.GetTurnEventsResponseObject, error) {
	if cursor := cmp.Or(valueOrZero(r.Params.LastEventID), valueOrZero(r.Params.After)); cursor != "" {
		turn, afterSeq, err := s.resumeTurn(ctx, r.Id, r.TurnId, cursor)
		return newStreamResponse(ctx, turn, afterSeq), err
	}
	turn, err := s.getSessions(ctx).FindTurn(r.Id, r.TurnId)
	return newStreamResponse(ctx, turn, 0), err
}

func (s *server) GetTurn(ctx context.Context, r api.GetTurnRequestObject) (api.GetTurnResponseObject, error) {
	turn, err := s.getSessions(ctx).FindTurn(r.Id, r.TurnId)
	return newWaitResponse(ctx, turn, time.Duration(valueOrZero(r.Params.Wait)*float64(time.Second))), err
}

func (s *server) CancelTurn(ctx context.Context, r api.CancelTurnRequestObject) (api.CancelTurnResponseObject, error) {
	turn, err := s.getSessions(ctx).CancelTurn(r.Id, r.TurnId)
	return newWaitResponse(ctx, turn, 0), err
}

func (s *server) PostToolResults(ctx context.Context, r api.PostToolResultsRequestObject) (api.PostToolResultsResponseObject, error) {
	answers, err := decodeAnswers(r.Body.Results)
	if err != nil {
		return nil, err
	}
	turn, err := s.getSessions(ctx).SubmitAnswers(r.Id, r.TurnId, answers)
	return newWaitResponse(ctx, turn, 0), err
}

func (s *server) startOrResumeTurn(ctx context.Context, sessionID string, params api.RunTurnParams, body *api.TurnRequest) (turn *sessions.Turn, afterSeq int, err error) {
	if cursor := valueOrZero(params.LastEventID); cursor != "" {
		return s.resumeTurn(ctx, sessionID, "", cursor)
	}
	request, err := decodeTurn(sessionID, params.IdempotencyKey, body)
	if err != nil {
		return nil, 0, err
	}
	request.TraceParent = getCaller(ctx).traceParent
	turn, err = s.getSessions(ctx).StartTurn(ctx, sessionID, request)
	return turn, 0, err
}

// resumeTurn finds the turn of cursor, which must be turnID unless that is empty.
func (s *server) resumeTurn(ctx context.Context, sessionID, turnID, cursor string) (turn *sessions.Turn, afterSeq int, err error) {
	after, err := sessions.ParseCursor(cursor)
	if err != nil {
		return nil, 0, err
	}
	if turnID != "" && turnID != after.TurnID {
		return nil, 0, apierror.New(apierror.EventsGone, "The cursor belongs to turn %q, not %q. Read the session for activeTurn.cursor.", after.TurnID, turnID)
	}
	turn, err = s.getSessions(ctx).ResumeTurn(sessionID, after)
	return turn, after.Seq, err
}
