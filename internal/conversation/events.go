package conversation

// Event is something that happened in a turn: one of the types below.
type Event interface{ event() }

// Started is a turn's first event. The session emits it before the agent runs.
type Started struct {
	SessionID, TurnID string
	SessionCreated    bool
}

// Progress reports what the turn waits for.
type Progress struct {
	Stage       Stage
	Done, Total int64
}

// Stage is what a turn waits for.
type Stage string

// The stages.
const (
	StageQueued  Stage = "queued"
	StageLoading Stage = "loading"
	StagePrefill Stage = "prefill"
)

// Delta is a chunk of a model call's text.
type Delta string

// Message is a model call's complete text.
type Message string

// Reasoning is a chunk of the model's thinking.
type Reasoning string

// Step announces the calls of one model call together, so that no client sees
// the turn waiting on only some of them.
type Step struct {
	Calls []CallRequest
	// ReportOnly means that the turn ends with these calls, and accepts no answer to them.
	ReportOnly bool
}

// CallRequest is a Call with who runs it. Readers of a turn receive one for each call of a Step.
type CallRequest struct {
	Call
	ByClient, NeedsApproval bool
}

// WaitsForClient reports whether the call needs the client's result or approval.
func (c CallRequest) WaitsForClient() bool { return c.ByClient || c.NeedsApproval }

// Compacted is the number of oldest turns that the model no longer sees.
type Compacted int

// Warning reports that the turn continues in a degraded state. Code is stable,
// and docs/api.md lists the values.
type Warning struct{ Code, Detail string }

// The values of Warning.Code.
const (
	WarningMCPServerUnavailable = "mcp_server_unavailable"
	WarningMCPToolUnavailable   = "mcp_tool_unavailable"
	WarningToolsWithheld        = "tools_withheld"
	WarningAnswerIgnored        = "answer_ignored"
	WarningCallDropped          = "call_dropped"
	WarningOutputRepeated       = "output_repeated"
	WarningResultClipped        = "result_clipped"
	WarningResultContentOmitted = "result_content_omitted"
	WarningHistoryClipped       = "history_clipped"
	WarningHistoryFull          = "history_full"
	WarningSummaryFailed        = "summary_failed"
)

// Finished is a turn's last event.
type Finished struct {
	Status Outcome
	Reason FinishReason
	Usage  Usage
	Err    *TurnError // if Status is Failed
}

// Usage counts tokens. Cached is the part of Prompt that was in the KV cache.
type Usage struct{ Prompt, Cached, Output int }

// FinishReason is why a turn ended.
type FinishReason string

// The reasons.
const (
	ReasonStop      FinishReason = "stop"
	ReasonLength    FinishReason = "length"
	ReasonMaxTurns  FinishReason = "max_turns"
	ReasonToolCalls FinishReason = "tool_calls"
	ReasonCancelled FinishReason = "cancelled"
	ReasonError     FinishReason = "error"
)

func (Started) event()     {}
func (Progress) event()    {}
func (Delta) event()       {}
func (Message) event()     {}
func (Reasoning) event()   {}
func (Step) event()        {}
func (CallRequest) event() {}
func (Response) event()    {}
func (Compacted) event()   {}
func (Warning) event()     {}
func (Finished) event()    {}
