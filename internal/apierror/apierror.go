// Package apierror defines the errors that clients see: a stable code, and a
// detail that names the cause and the remedy.
package apierror

import (
	"errors"
	"fmt"
)

// Code is part of the API; programs switch on it.
type Code string

// The codes. docs/api.md explains each.
const (
	InvalidRequest   Code = "invalid_request"
	InvalidJSON      Code = "invalid_json"
	InvalidSessionID Code = "invalid_session_id"
	InvalidHistory   Code = "invalid_history"
	InvalidTool      Code = "invalid_tool"
	InvalidSchema    Code = "invalid_schema"
	ToolsUnsupported Code = "tools_unsupported"
	Unauthorized     Code = "unauthorized"
	Forbidden        Code = "forbidden"
	ForbiddenHost    Code = "forbidden_host"
	ForbiddenOrigin  Code = "forbidden_origin"
	NotFound         Code = "not_found"
	SessionNotFound  Code = "session_not_found"
	TurnNotFound     Code = "turn_not_found"
	CallNotFound     Code = "call_not_found"
	AgentNotFound    Code = "agent_not_found"
	MethodNotAllowed Code = "method_not_allowed"
	RequestTimeout   Code = "request_timeout"
	SessionExists    Code = "session_exists"
	SessionBusy      Code = "session_busy"
	EventsGone       Code = "events_gone"
	BodyTooLarge     Code = "body_too_large"
	ContextOverflow  Code = "context_overflow"
	HistoryFull      Code = "history_full"
	KeyReused        Code = "idempotency_key_reused"
	QueueFull        Code = "queue_full"
	Overloaded       Code = "overloaded"
	ModelNotReady    Code = "model_not_ready"
	ModelFailed      Code = "model_failed"
	EngineFailed     Code = "engine_failed"
	SchemaMismatch   Code = "schema_mismatch"
	StorageFull      Code = "storage_full"
	StorageFailed    Code = "storage_failed"
	Interrupted      Code = "interrupted"
	ShuttingDown     Code = "shutting_down"
	Internal         Code = "internal"

	MCPServerUnavailable Code = "mcp_server_unavailable"
)

// Error is a coded error. Detail may quote the conversation, so it is sent only
// to the client. Log only Code.
type Error struct {
	Code   Code
	Detail string
	// PromptTokens and ContextSize are set for ContextOverflow, when known.
	PromptTokens, ContextSize int
	// Reason and InstanceID are set for SessionNotFound.
	Reason     Reason
	InstanceID string
}

// Reason is why a session does not exist.
type Reason string

// The reasons.
const (
	Deleted Reason = "deleted"
	Evicted Reason = "evicted"
	Unknown Reason = "unknown"
)

func (e *Error) Error() string { return e.Detail }

// New returns an Error whose detail is formatted as by fmt.Sprintf.
func New(code Code, format string, args ...any) *Error {
	return &Error{Code: code, Detail: fmt.Sprintf(format, args...)}
}

// From returns the Error in err, or else err's text under the fallback code.
func From(err error, fallback Code) *Error {
	if e, ok := errors.AsType[*Error](err); ok {
		return e
	}
	return &Error{Code: fallback, Detail: err.Error()}
}

// Is reports whether err is an Error with the given code.
func Is(err error, code Code) bool {
	e, ok := errors.AsType[*Error](err)
	return ok && e.Code == code
}
