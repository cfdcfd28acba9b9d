package chat

import (
	"cmp"
	"encoding/json"
	"fmt"

	"hearth/api"
)

// maxResultRunes is how much of a tool's result is shown. Arguments are shown
// whole, since they are what the user approves.
const maxResultRunes = 200

func (s *screen) printEvent(data any) {
	switch e := data.(type) {
	case api.ProgressEvent:
		s.printStatus(formatProgress(e))
	case api.ReasoningEvent:
		s.printStatus("Thinking")
	case api.TextMessageEvent:
		if e.IsPartial {
			s.printText(e.Text)
		}
	case api.FunctionCallEvent:
		s.printCall(e.Name, e.Args)
	case api.FunctionResponseEvent:
		s.printResult(api.FunctionResponse{Name: e.Name, Response: e.Response, IsError: &e.IsError})
	case api.CompactedEvent:
		s.printNotice("The chat exceeds the context window. Oldest turns that the model no longer sees: %d. /history still has them.", e.DroppedTurns)
	case api.WarningEvent:
		s.printNotice("Warning: %s (%s)", e.Detail, e.Code)
	case api.TurnFinishedEvent:
		s.printFinishReason(e.FinishReason)
	}
}

func formatProgress(e api.ProgressEvent) string {
	switch {
	case e.Stage == api.ProgressEventStageQueued:
		return "Waiting for another answer to finish"
	case e.Stage == api.ProgressEventStageLoading && e.Total > 0:
		return fmt.Sprintf("Preparing the model: %d%%", 100*e.Done/e.Total)
	case e.Stage == api.ProgressEventStageLoading:
		return "Loading the model"
	case e.Stage == api.ProgressEventStagePrefill && e.Total > 0:
		return fmt.Sprintf("Processing the prompt: %d of %d tokens", e.Done, e.Total)
	}
	return "Processing"
}

func (s *screen) printHistory(entries []api.Content) {
	for _, entry := range entries {
		for _, part := range entry.Parts {
			switch {
			case part.FunctionCall != nil:
				s.printCall(part.FunctionCall.Name, part.FunctionCall.Args)
			case part.FunctionResponse != nil:
				s.printResult(*part.FunctionResponse)
			case part.Text == nil:
				s.printNotice("This version of hearth chat cannot show one part of the message.")
			case entry.Role == api.ContentRoleUSER:
				s.printLine("You: " + *part.Text)
			default:
				s.printLine("Hearth: " + *part.Text)
			}
		}
		switch {
		case entry.Error != nil:
			s.printNotice("Failed: %s (%s)", entry.Error.Detail, entry.Error.Code)
		case entry.Status != nil && *entry.Status == api.OutcomeFailed:
			s.printNotice("Failed.")
		case entry.Status != nil && *entry.Status == api.OutcomeCancelled:
			s.printFinishReason(api.FinishReasonCancelled)
		case entry.FinishReason != nil:
			s.printFinishReason(*entry.FinishReason)
		}
	}
}

func (s *screen) printFinishReason(reason api.FinishReason) {
	switch reason {
	case api.FinishReasonStop, api.FinishReasonError: // an error is reported with its detail
	case api.FinishReasonCancelled:
		s.printNotice("Stopped.")
	case api.FinishReasonLength:
		s.printNotice("The answer reached its length limit.")
	case api.FinishReasonMaxTurns:
		s.printNotice("The turn reached its limit of tool calls.")
	default:
		s.printNotice("The turn ended with the finish reason %s.", reason)
	}
}

func (s *screen) printCall(name string, args []byte) { s.printNotice("Calls %s %s", name, args) }

func (s *screen) printResult(result api.FunctionResponse) {
	outcome, detail := classifyResult(result)
	runes := []rune(detail)
	if len(runes) > maxResultRunes {
		runes = append(runes[:maxResultRunes], '…')
	}
	s.printNotice("%s %s %s", result.Name, outcome, string(runes))
}

// callOutcome is whether a call ran, as the phrase that follows the tool's name.
type callOutcome string

const (
	outcomeSucceeded   callOutcome = "returned"
	outcomeFailed      callOutcome = "ran and failed:"
	outcomeNotExecuted callOutcome = "did not run:"
	outcomeUnknown     callOutcome = "may or may not have run:"
)

func classifyResult(result api.FunctionResponse) (outcome callOutcome, detail string) {
	if result.IsError == nil || !*result.IsError {
		return outcomeSucceeded, string(result.Response)
	}
	var failure struct {
		Error, Detail string
		Executed      *bool
	}
	_ = json.Unmarshal(result.Response, &failure) // a tool's own error may have any shape
	switch {
	case failure.Executed != nil && !*failure.Executed:
		return outcomeNotExecuted, cmp.Or(failure.Detail, failure.Error)
	// History exported by 0.1.0 has "cancelled" whether or not the call had started.
	case failure.Error == "outcome_unknown" || failure.Error == "cancelled":
		return outcomeUnknown, cmp.Or(failure.Detail, failure.Error)
	}
	return outcomeFailed, string(result.Response)
}
