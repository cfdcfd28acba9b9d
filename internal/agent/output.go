package agent

import (
	"context"
	"strings"

	"hearth/internal/conversation"
	"hearth/internal/engine"
	"hearth/internal/rawjson"
)

// This file passes the output of a model call to the client.

// streamOutput makes a model call whose prompt is built, and emits its output. It withholds
// the text if call is buffered, or for as long as the text may be a tool call.
func (r *turnRunner) streamOutput(ctx context.Context, call modelCall) (response modelResponse, failure error) {
	call.Sampling, call.Prompt = r.options.Sampling, addNote(call.Prompt, call.note)
	if call.RequireCall && call.Temperature == nil && !call.Thinking && r.checksCalls() { // sampling only corrupts the values that a call copies
		call.Temperature = new(0.0)
	}
	var text, reasoning strings.Builder
	freeBytes, isStreaming := r.freeHistoryBytes, false
stream:
	for output, err := range r.generateWithTrace(ctx, call.Request) {
		switch output := output.(type) {
		case engine.Progress:
			r.emit(conversation.Progress(output))
		case engine.Reasoning:
			reasoning.WriteString(string(output))
			r.emit(conversation.Reasoning(output))
		case engine.Text:
			if freeBytes -= rawjson.EncodedLen(output); freeBytes < 0 {
				r.emitWarning(conversation.WarningHistoryFull, "The session's history is full, so the answer was stopped. Start a new session.")
				response.Truncated = true
				break stream
			}
			text.WriteString(string(output))
			if isStreaming {
				r.emit(conversation.Delta(output))
			} else if isStreaming = !call.isBuffered && !r.mustWithhold(text.String()); isStreaming {
				r.emit(conversation.Delta(r.separateText(text.String())))
			}
		case engine.Done:
			response.Done = output
		default:
			failure = err
		}
	}
	r.addUsage(response.Usage)
	// The clone keeps the builder's spare capacity out of history.
	response.text, response.reasoning = strings.Clone(text.String()), reasoning.String()
	response.isWithheld = !isStreaming && response.text != ""
	if isStreaming {
		r.recordText(r.separateText(response.text))
	}
	if response.Looping {
		r.emitWarning(conversation.WarningOutputRepeated, "The model's output repeated itself, so it was stopped.")
	}
	return response, failure
}

// addUsage adds the usage of a model call. The tokens that the predictions before it computed do not count as cached.
func (r *turnRunner) addUsage(usage conversation.Usage) {
	r.usage.Prompt += usage.Prompt
	r.usage.Cached += max(usage.Cached-r.predictedTokens, 0)
	r.usage.Output += usage.Output
	r.predictedTokens = 0
}

// separateText makes text a new paragraph if the client has the text of a rejected output of the same step.
func (r *turnRunner) separateText(text string) string {
	if r.text == "" {
		return text
	}
	return "\n\n" + text
}

// emitText emits and records the withheld text of a model call.
func (r *turnRunner) emitText(text string) {
	text = r.separateText(text)
	r.emit(conversation.Delta(text))
	r.recordText(text)
}

// recordText records a model call's text, which the client has received in deltas.
func (r *turnRunner) recordText(text string) {
	r.text += text
	r.freeHistoryBytes -= rawjson.EncodedLen(text)
	r.emit(conversation.Message(text))
}
