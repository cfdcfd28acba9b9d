package agent

import (
	"context"
	"slices"

	"hearth/internal/apierror"
	"hearth/internal/conversation"
	"hearth/internal/engine"
)

// This file makes the model calls of one step: the first, and a retry for each fault of its output.

// maxStepRetries bounds the retries of one step. The last one can only answer.
const maxStepRetries = 4

// The causes of a retry, as the trace has them.
const (
	purposeCallAsText       = "call_as_text"
	purposeEmptyAnswer      = "empty_answer"
	purposeInventedOptional = "invented_optional_argument"
	purposeInventedRequired = "invented_required_argument"
	purposeRepeatedCall     = "repeated_call"
	purposeAmbiguous        = "ambiguous_identifier"
	purposeReply            = "reply"
	purposeQuotedCall       = "quoted_call"
)

// The purposes of a prediction.
const (
	purposeRouting       = "routing"
	purposeArgumentCheck = "argument_check"
)

// replyNote asks for an answer after an output that had none.
const replyNote = "Now answer me in words."

// modelCall is a request whose prompt is still to be built.
type modelCall struct {
	engine.Request
	purpose string // the cause, if it is a retry
	// note follows the last entry of the prompt, in this call only.
	note string
	// isBuffered withholds the text from the client.
	isBuffered bool
}

// stepState is what a step has learned from its rejected outputs.
type stepState struct {
	isRouted bool // routing required the first call
	retries  []modelCall
	// isCallForced means that the last model call had a RequireCall that the client did not request.
	isCallForced bool
	// isInvented caches the model's verdict on each checked parameter.
	isInvented map[parameterKey]bool
	// missing is the first call that lacked a required value.
	missing *callFault
}

func (s *stepState) countRetries(purpose string) (count int) {
	for _, retry := range s.retries {
		if retry.purpose == purpose {
			count++
		}
	}
	return count
}

// runStep makes a model call with tools, and executes its calls. It returns a
// reason or an error if the turn ends, and clears r.offeredTools if only the answer remains.
func (r *turnRunner) runStep(ctx context.Context, isFirst bool) (conversation.FinishReason, error) {
	schema := r.turn.Schema
	// A search is not the call that the client requires.
	isRequired := r.options.ToolChoice == ToolRequired && (isFirst || r.context.hasOnlyFoundTools(r.current))
	output, err := r.generateStepOutput(ctx, isRequired)
	switch {
	case err != nil:
		return "", err
	case len(output.Calls) > 0:
		if slices.ContainsFunc(output.Calls, func(call conversation.Call) bool { return call.Name == output.DuplicateName && call.Name != "" }) {
			r.emitWarning(conversation.WarningCallDropped, "The model wrote the same call to %.64s twice in one step. The duplicate was not executed.", output.DuplicateName)
		}
		return r.processCalls(ctx, output)
	case isRequired && !output.Truncated:
		return "", apierror.New(apierror.EngineFailed, `toolChoice is "required", but the engine called no tool. It may not support that option.`)
	case schema == nil:
		return output.finishReason(), nil
	}
	text := removeCodeFence(output.text)
	if schema.Validate([]byte(text)) != nil {
		r.offeredTools = nil
		return "", nil
	}
	r.emitText(text)
	return output.finishReason(), nil
}

// generateStepOutput returns the first output that needs no retry.
func (r *turnRunner) generateStepOutput(ctx context.Context, isRequired bool) (modelResponse, error) {
	state := &stepState{isInvented: map[parameterKey]bool{}}
	clear(r.quotedTools)
	call := modelCall{Request: engine.Request{RequireCall: isRequired}}
	if !isRequired {
		var err error
		if call, err = r.routeStep(ctx); err != nil {
			return modelResponse{}, err
		}
		state.isRouted = call.RequireCall
	}
	for {
		if call.ForbidCall && r.turn.Schema != nil { // generateAnswer follows, under the schema's grammar
			return modelResponse{}, nil
		}
		// A grammar can admit calls or the answer's schema, not both. So with a
		// schema, text is buffered until it is known to validate.
		call.isBuffered = r.turn.Schema != nil
		r.purpose, state.isCallForced = call.purpose, call.RequireCall && !isRequired
		output, err := r.callModel(ctx, call)
		if err != nil {
			return output, err
		}
		switch {
		case output.Truncated:
			r.warnDroppedCalls(output.Calls, "the output reached the token limit")
			output.Calls = nil
		case call.ForbidCall:
			r.warnDroppedCalls(output.Calls, "no tool was offered in that model call")
			output.Calls = nil
		}
		retry, err := r.reviewOutput(ctx, state, &output, !call.ForbidCall, isRequired)
		if retry == nil || err != nil {
			return output, err
		}
		if len(state.retries) == maxStepRetries-1 && !isRequired {
			retry = &modelCall{Request: engine.Request{ForbidCall: true}, purpose: retry.purpose, note: retry.note}
		}
		call = *retry
		state.retries = append(state.retries, call)
	}
}

// reviewOutput returns the retry that output needs, or nil. It may change what output has as calls.
func (r *turnRunner) reviewOutput(ctx context.Context, state *stepState, output *modelResponse, canCall, isRequired bool) (*modelCall, error) {
	canRetry := len(state.retries) < maxStepRetries && !r.isDirect
	// Without RequireCall, the engine keeps a quoted call as text.
	if output.HasQuotation && len(output.Calls) > 0 && state.isCallForced && canRetry {
		return &modelCall{purpose: purposeQuotedCall}, nil
	}
	if retry := r.reviewWithheldText(output, canCall, canRetry && state.countRetries(purposeCallAsText) == 0); retry != nil {
		return retry, nil
	}
	if slices.ContainsFunc(output.Calls, r.isReplyCall) {
		if output.Calls = slices.DeleteFunc(output.Calls, r.isReplyCall); len(output.Calls) == 0 && r.text == "" && canRetry {
			return &modelCall{Request: engine.Request{ForbidCall: true}, purpose: purposeReply, note: replyNote}, nil
		}
	}
	if len(output.Calls) > 0 {
		if !canRetry || !r.checksCalls() {
			return nil, nil
		}
		return r.reviewCalls(ctx, state, output, isRequired)
	}
	// A stop sequence may end an answer before its first word.
	isEmpty := isBlank(output.text) && r.text == "" && !output.Truncated && len(r.options.Stop) == 0 && r.turn.Schema == nil
	switch {
	case !isEmpty || isRequired || r.countCompletedSteps() == 0 && len(state.retries) == 0 && canCall:
		return nil, nil
	case canRetry && state.countRetries(purposeEmptyAnswer) == 0:
		return &modelCall{Request: engine.Request{ForbidCall: !canCall}, purpose: purposeEmptyAnswer, note: replyNote}, nil
	default:
		return nil, apierror.New(apierror.EngineFailed, "The model returned an empty answer, also when it was asked again. The turn's tool calls and results are in history.")
	}
}

func (r *turnRunner) isReplyCall(call conversation.Call) bool {
	return call.Name != "" && call.Name == r.context.replyToolName
}

// addNote returns prompt with note after its last message or result.
func addNote(prompt engine.Prompt, note string) engine.Prompt {
	if note == "" {
		return prompt
	}
	prompt.Contents = slices.Clone(prompt.Contents)
	if last := &prompt.Contents[len(prompt.Contents)-1]; isResultEntry(*last) {
		*last = attachText(*last, note)
	} else {
		prompt.Contents = append(prompt.Contents, conversation.NewTextContent(conversation.User, note))
	}
	return prompt
}
