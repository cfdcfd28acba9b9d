package tools

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"hearth/internal/rawjson"
)

// Result is the outcome of a call. Body is any JSON value.
type Result struct {
	Body    json.RawMessage
	IsError bool
	// OmittedTypes are the media types of binary content that Body replaces with a placeholder.
	OmittedTypes []string
}

// NewErrorResult returns the result of a tool that ran and reported an error.
func NewErrorResult(message string) Result {
	return Result{Body: fmt.Appendf(nil, `{"error":%s}`, rawjson.Quote(message)), IsError: true}
}

// NotExecutedReason is part of the API: docs/tools.md lists the values.
type NotExecutedReason string

// The reasons why a call is not executed.
const (
	ReasonCancelled         NotExecutedReason = "cancelled"
	ReasonDenied            NotExecutedReason = "denied"
	ReasonApprovalTimeout   NotExecutedReason = "approval_timeout"
	ReasonInvalidCall       NotExecutedReason = "invalid_call"
	ReasonServerUnavailable NotExecutedReason = "server_unavailable"
)

// NewNotExecutedResult returns the result of a call that certainly had no side effect.
func NewNotExecutedResult(reason NotExecutedReason, detail string) Result {
	return Result{Body: fmt.Appendf(nil, `{"error":"%s","executed":false,"detail":%s}`, reason, rawjson.Quote(detail)), IsError: true}
}

// NewCancelledResult returns the result of a call whose turn was cancelled before the tool started.
func NewCancelledResult() Result {
	return NewNotExecutedResult(ReasonCancelled, "The turn was cancelled before the call started, so the tool did not run.")
}

// NewOutcomeUnknownResult returns the result of a call that started and has no result. cause is a sentence.
func NewOutcomeUnknownResult(cause string) Result {
	detail := cause + " The tool may or may not have run; check before calling it again."
	return Result{Body: fmt.Appendf(nil, `{"error":"outcome_unknown","detail":%s}`, rawjson.Quote(detail)), IsError: true}
}

// ErrResultDiscarded is the cancellation cause of a turn whose history is not kept.
var ErrResultDiscarded = errors.New("the result of the turn is discarded")

// WithGracePeriod returns a context that ends gracePeriod after parent, or with
// parent if the cause is ErrResultDiscarded.
func WithGracePeriod(parent context.Context, gracePeriod time.Duration) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(context.WithoutCancel(parent))
	stop := context.AfterFunc(parent, func() {
		if !errors.Is(context.Cause(parent), ErrResultDiscarded) {
			select {
			case <-time.After(gracePeriod):
			case <-ctx.Done():
			}
		}
		cancel()
	})
	return ctx, func() {
		stop()
		cancel()
	}
}
