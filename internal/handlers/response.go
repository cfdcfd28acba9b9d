package handlers

import (
	"context"
	"math"
	"net/http"
	"time"

	"hearth/api"
	"hearth/internal/handlers/eventstream"
	"hearth/internal/sessions"
)

// responseFunc is a response that waits or streams. It runs only if the operation
// returned no error, and after the request body's budget is released.
type responseFunc func(http.ResponseWriter) error

func (f responseFunc) VisitGetOrCreateSessionResponse(w http.ResponseWriter) error { return f(w) }
func (f responseFunc) VisitUpdateSessionResponse(w http.ResponseWriter) error      { return f(w) }
func (f responseFunc) VisitGetSessionResponse(w http.ResponseWriter) error         { return f(w) }
func (f responseFunc) VisitExportSessionResponse(w http.ResponseWriter) error      { return f(w) }
func (f responseFunc) VisitForkSessionResponse(w http.ResponseWriter) error        { return f(w) }
func (f responseFunc) VisitRewindSessionResponse(w http.ResponseWriter) error      { return f(w) }
func (f responseFunc) VisitPreviewPromptResponse(w http.ResponseWriter) error      { return f(w) }
func (f responseFunc) VisitRunTurnResponse(w http.ResponseWriter) error            { return f(w) }
func (f responseFunc) VisitRunTurnWaitResponse(w http.ResponseWriter) error        { return f(w) }
func (f responseFunc) VisitGetTurnResponse(w http.ResponseWriter) error            { return f(w) }
func (f responseFunc) VisitGetTurnEventsResponse(w http.ResponseWriter) error      { return f(w) }
func (f responseFunc) VisitCancelTurnResponse(w http.ResponseWriter) error         { return f(w) }
func (f responseFunc) VisitPostToolResultsResponse(w http.ResponseWriter) error    { return f(w) }
func (f responseFunc) VisitRunSingleTurnResponse(w http.ResponseWriter) error      { return f(w) }
func (f responseFunc) VisitRunSingleTurnWaitResponse(w http.ResponseWriter) error  { return f(w) }
func (f responseFunc) VisitGenerateResponse(w http.ResponseWriter) error           { return f(w) }
func (f responseFunc) VisitGenerateWaitResponse(w http.ResponseWriter) error       { return f(w) }
func (f responseFunc) VisitGetMetricsResponse(w http.ResponseWriter) error         { return f(w) }

// newStreamResponse streams the events of turn after sequence number afterSeq.
func newStreamResponse(ctx context.Context, turn *sessions.Turn, afterSeq int) responseFunc {
	return func(w http.ResponseWriter) error {
		eventstream.Write(ctx, w, turn, afterSeq, appendEventFrame)
		return nil
	}
}

// noTimeout is the timeout of a wait that only its turn or its request ends.
const noTimeout time.Duration = math.MaxInt64

// newWaitResponse returns turn as JSON once it has ended or needs the client, or after timeout.
func newWaitResponse(ctx context.Context, turn *sessions.Turn, timeout time.Duration) responseFunc {
	return func(w http.ResponseWriter) error {
		ctx, cancel := context.WithTimeout(ctx, timeout)
		defer cancel()
		state := api.TurnStateJSONResponse(encodeTurn(turn.Wait(ctx)))
		if err := findTokenError(ctx); err != nil {
			return err
		}
		return api.GetTurn200JSONResponse{TurnStateJSONResponse: state}.VisitGetTurnResponse(w)
	}
}
