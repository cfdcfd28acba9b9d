package conversation

import (
	"time"
	"unsafe"
)

// Trace has the timings of a turn's model calls and tool calls. It holds no conversation text.
type Trace struct {
	ModelCalls []ModelCallTrace
	ToolCalls  []ToolCallTrace
}

// ModelCallTrace describes one model call.
type ModelCallTrace struct {
	Start time.Time
	// TimeToFirstToken is 0 if the call had no text or reasoning.
	TimeToFirstToken, Duration time.Duration
	Usage                      Usage
	Tools                      []OfferedTool // read-only: model calls share it
	// Purpose is PurposeStep, PurposeAnswer, PurposeSummary, or the cause of a retry.
	Purpose string
	// Outcome is OutcomeRunning or a FinishReason.
	Outcome string
}

// The values of ModelCallTrace.Purpose that are not the cause of a retry.
const (
	PurposeStep    = "step"   // the model may call a tool
	PurposeAnswer  = "answer" // it may not
	PurposeSummary = "summary"
)

// ToolCallTrace describes one tool call, from its announcement to its response.
type ToolCallTrace struct {
	ID    string
	Name  string // "unknown" if the model called a tool that is not declared
	Start time.Time
	// ApprovalWait is the first part of Duration.
	ApprovalWait, Duration time.Duration
	// Outcome is one of the constants below, or the reason why the call was not executed.
	Outcome string
}

// The values of ToolCallTrace.Outcome, apart from the reasons why a call is not executed.
const (
	OutcomeRunning  = "running"
	OutcomeOK       = "ok"
	OutcomeError    = "error"
	OutcomeUnknown  = "outcome_unknown"
	OutcomeReported = "reported" // a call of a ReportOnly step
)

// OfferedTool is a tool whose definition the model sees.
type OfferedTool struct {
	Name   string
	Reason OfferReason
}

// OfferReason is why the model sees a tool.
type OfferReason string

// The reasons.
const (
	OfferAll      OfferReason = "all"      // every tool is offered
	OfferMatched  OfferReason = "matched"  // it matches a message
	OfferSearched OfferReason = "searched" // the model's search found it
	OfferCalled   OfferReason = "called"   // the model called it
	OfferBuiltin  OfferReason = "builtin"  // it is Hearth's own
)

// Size estimates the heap bytes of t. Tool names are shared with their declarations.
func (t Trace) Size() int {
	const callIDBytes = 16
	size := len(t.ToolCalls)*(int(unsafe.Sizeof(ToolCallTrace{}))+callIDBytes) + len(t.ModelCalls)*int(unsafe.Sizeof(ModelCallTrace{}))
	var previous *OfferedTool
	for _, call := range t.ModelCalls {
		if len(call.Tools) > 0 && &call.Tools[0] != previous {
			previous = &call.Tools[0]
			size += len(call.Tools) * int(unsafe.Sizeof(OfferedTool{}))
		}
	}
	return size
}
