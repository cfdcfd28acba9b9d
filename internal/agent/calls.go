package agent

import (
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"hearth/internal/conversation"
	"hearth/internal/rawjson"
	"hearth/internal/tools"
)

const (
	// responseReserveBytes of history are kept free for each call's response, so that an error always fits.
	responseReserveBytes = 2048
	// clientGracePeriod is how long a cancelled turn waits for the result of a client-run call.
	clientGracePeriod = 500 * time.Millisecond
)

// execution is the state of one call.
type execution struct {
	conversation.CallRequest
	tool            *tools.Tool
	validationError string // why the call is not executed; "" if it is valid
	started         bool   // Hearth has started the tool
	response        *conversation.Response
}

// processCalls validates the calls of one model call, reserves history for them, and passes them to r.handleCalls.
func (r *turnRunner) processCalls(ctx context.Context, output modelResponse) (conversation.FinishReason, error) {
	executions := make([]*execution, len(output.Calls))
	callEntry := conversation.Content{Role: conversation.Model, TurnID: r.turn.ID, Reasoning: output.reasoning}
	if r.text != "" {
		callEntry.Parts = []conversation.Part{conversation.Text(r.text)}
	}
	requiredBytes := 2 * EstimateExportedBytes(conversation.Content{TurnID: r.turn.ID})
	for i, call := range output.Calls {
		executions[i] = validateToolCall(call, r.offeredTools)
		part := executions[i].Call
		callEntry.Parts = append(callEntry.Parts, part)
		requiredBytes += measurePart(part) + responseReserveBytes
	}
	if requiredBytes > r.freeHistoryBytes {
		r.emitWarning(conversation.WarningHistoryFull, "The session's history is full, so the calls to %s were not executed. Start a new session.", joinCallNames(output.Calls))
		return conversation.ReasonLength, nil
	}
	r.freeHistoryBytes -= requiredBytes
	return r.handleCalls(ctx, callEntry, executions)
}

// announceCalls emits step with the calls, and then the response of each invalid one.
func (r *turnRunner) announceCalls(executions []*execution, step conversation.Step) {
	for _, e := range executions {
		step.Calls = append(step.Calls, e.CallRequest)
	}
	r.traceToolCalls(step)
	r.emit(step)
	for _, e := range executions {
		if e.validationError != "" {
			r.recordResult(e, tools.NewNotExecutedResult(tools.ReasonInvalidCall, e.validationError))
		}
	}
}

// executeCalls executes the calls, and appends them and their responses to the turn.
func (r *turnRunner) executeCalls(ctx context.Context, callEntry conversation.Content, executions []*execution) (conversation.FinishReason, error) {
	r.current, r.text = append(r.current, callEntry), ""
	r.beginStep()
	r.announceCalls(executions, conversation.Step{})
	// While the tools run, the engine prefills the calls as the next prompt has them.
	prompt := r.context.buildPrompt(r.context.window, r.current)
	prefillCtx, cancelPrefill := context.WithCancel(ctx)
	var prefill sync.WaitGroup
	prefill.Go(func() { r.engine.Prefill(prefillCtx, prompt, "") })
	r.waitForResults(ctx, executions)
	cancelPrefill()
	prefill.Wait()
	r.appendResponses(executions)
	return "", ctx.Err()
}

// appendResponses adds the entry with a step's responses to the turn.
func (r *turnRunner) appendResponses(executions []*execution) {
	responseEntry := conversation.Content{Role: conversation.User, TurnID: r.turn.ID}
	for _, e := range executions {
		responseEntry.Parts = append(responseEntry.Parts, *e.response)
	}
	r.current = append(r.current, responseEntry)
}

// validateToolCall assigns call an id, and finds its tool or else the validation error.
func validateToolCall(call conversation.Call, offeredTools []*tools.Tool) *execution {
	call.ID = "c" + strings.ToLower(rand.Text()[:8]) // some templates require nine letters and digits
	if call.Name = fmt.Sprintf("%.64s", call.Name); call.Name == "" {
		call.Name = "unnamed"
	}
	if call.Args = bytes.TrimSpace(call.Args); len(call.Args) == 0 {
		call.Args = []byte("{}")
	}
	e := &execution{}
	index := slices.IndexFunc(offeredTools, func(tool *tools.Tool) bool { return tool.Name == call.Name })
	isMalformed := call.Args[0] != '{' || rawjson.Validate(call.Args, rawjson.MaxValueDepth) != nil
	switch {
	case index < 0:
		e.validationError = fmt.Sprintf("There is no tool named %q. Call one of these, or answer without a tool: %s.", call.Name, joinToolNames(offeredTools))
	case isMalformed:
		e.validationError = fmt.Sprintf("The arguments are not a JSON object. Call %s again with one.", call.Name)
	default:
		if err := offeredTools[index].Schema.Validate(call.Args); err != nil {
			e.validationError = fmt.Sprintf("Wrong arguments: %.600v. Call %s again with them corrected.", strings.TrimSuffix(err.Error(), "."), call.Name)
		} else {
			e.tool = offeredTools[index]
			e.ByClient, e.NeedsApproval = e.tool.Run == nil, e.tool.NeedsApproval
		}
	}
	if isMalformed {
		call.Args = []byte("{}")
	}
	e.Call = call
	return e
}

func joinToolNames(list []*tools.Tool) string {
	return joinNames(list, func(tool *tools.Tool) string { return tool.Name })
}

func joinCallNames(calls []conversation.Call) string {
	return joinNames(calls, func(call conversation.Call) string { return call.Name })
}

func joinNames[T any](items []T, getName func(T) string) string {
	names := make([]string, len(items))
	for i, item := range items {
		names[i] = getName(item)
	}
	return fmt.Sprintf("%.600s", strings.Join(names, ", "))
}

// waitForResults starts the tools that Hearth runs, and returns when every call has a response.
func (r *turnRunner) waitForResults(ctx context.Context, executions []*execution) {
	type completion struct {
		execution *execution
		result    tools.Result
	}
	completions := make(chan completion, len(executions))
	startTool := func(e *execution) {
		if ctx.Err() == nil {
			e.started = true
			go func() { completions <- completion{e, e.tool.Run(ctx, e.Args)} }()
		}
	}
	// resolveUnstarted gives result to the open calls of one kind that Hearth has not started.
	resolveUnstarted := func(byClient bool, result tools.Result) {
		for _, e := range executions {
			if e.response == nil && !e.started && e.ByClient == byClient {
				r.recordResult(e, result)
			}
		}
	}
	for _, e := range executions {
		if e.response == nil && !e.WaitsForClient() {
			startTool(e)
		}
	}
	answers, stopReceiving := receiveAnswers(ctx, r.turn.Answers, time.Until(r.clientDeadline))
	defer stopReceiving()
	cancelled := ctx.Done()
	for slices.ContainsFunc(executions, func(e *execution) bool { return e.response == nil }) {
		select {
		case c := <-completions:
			r.recordResult(c.execution, c.result)
		case <-cancelled:
			cancelled = nil
			resolveUnstarted(false, tools.NewCancelledResult())
		case answer, ok := <-answers:
			index := slices.IndexFunc(executions, func(e *execution) bool { return e.ID == answer.CallID && e.response == nil && !e.started })
			switch {
			case !ok && ctx.Err() != nil:
				answers = nil
				resolveUnstarted(true, tools.NewOutcomeUnknownResult("The turn was cancelled before the client sent a result."))
			case !ok:
				answers = nil
				resolveUnstarted(true, tools.NewOutcomeUnknownResult(fmt.Sprintf("The call timed out: the client sent no result within %s.", r.config.ClientTimeout)))
				resolveUnstarted(false, tools.NewNotExecutedResult(tools.ReasonApprovalTimeout, fmt.Sprintf("The approval timed out after %s, so the tool did not run.", r.config.ClientTimeout)))
			case index < 0: // a late answer
			case answer.Result != nil:
				r.recordResult(executions[index], *answer.Result)
			case !answer.Approved:
				r.recordResult(executions[index], newDeniedResult())
			default:
				r.tracer.recordApproval(answer.CallID)
				if !executions[index].ByClient {
					startTool(executions[index])
				}
			}
		}
	}
}

// receiveAnswers forwards the answers of source. It closes the channel after
// timeout, or clientGracePeriod after ctx ends.
func receiveAnswers(ctx context.Context, source AnswerSource, timeout time.Duration) (_ <-chan Answer, stop func()) {
	ctx, cancelGrace := tools.WithGracePeriod(ctx, clientGracePeriod)
	ctx, cancelTimeout := context.WithTimeout(ctx, timeout)
	answers := make(chan Answer)
	go func() {
		defer close(answers)
		for answer, ok := source.NextAnswer(ctx); ok; answer, ok = source.NextAnswer(ctx) {
			answers <- answer
		}
	}()
	return answers, func() {
		cancelTimeout()
		cancelGrace()
		for range answers { //nolint:revive // drains until the goroutine returns
		}
	}
}

// recordResult emits the response to a call. A body that history cannot hold as
// it is becomes a string, clipped if necessary, so that the outcome stays true.
func (r *turnRunner) recordResult(e *execution, result tools.Result) {
	const envelopeBytes = 256 // a response's id, name and keys
	if rawjson.Validate(result.Body, rawjson.MaxValueDepth) != nil {
		result.Body = rawjson.Quote(string(result.Body))
	}
	body, maxBytes := result.Body, r.freeHistoryBytes+responseReserveBytes-envelopeBytes
	for clipBytes := maxBytes / 2; rawjson.EncodedLen(body) > maxBytes; clipBytes /= 2 {
		body = clipResult(result.Body, clipBytes)
		r.emitWarning(conversation.WarningHistoryFull, "The result of %s has %d bytes, and history has capacity for %d. Its middle was discarded.", e.Name, len(result.Body), maxBytes)
	}
	r.freeHistoryBytes -= max(rawjson.EncodedLen(body)+envelopeBytes-responseReserveBytes, 0)
	e.response = &conversation.Response{ID: e.ID, Name: e.Name, Body: body, IsError: result.IsError}
	r.tracer.recordResponse(e)
	r.emit(*e.response)
	if len(result.OmittedTypes) > 0 {
		r.emitWarning(conversation.WarningResultContentOmitted, "The result of %s has binary content (%.200s). The model and history have a note instead.", e.Name, strings.Join(result.OmittedTypes, ", "))
	}
}

// EstimateExportedBytes returns an upper bound on the bytes of entry in exported history.
func EstimateExportedBytes(entry conversation.Content) int {
	size := len(`{"parts":[],"role":"MODEL","status":"completed","turnId":""},`) + len(entry.TurnID)
	for _, part := range entry.Parts {
		size += measurePart(part)
	}
	return size
}

func measurePart(part conversation.Part) int {
	const keyBytes = len(`{"functionResponse":{"callId":"","isError":true,"name":"","response":}},`)
	switch p := part.(type) {
	case conversation.Call:
		return keyBytes + rawjson.EncodedLen(p.ID) + rawjson.EncodedLen(p.Name) + rawjson.EncodedLen(p.Args)
	case conversation.Response:
		return keyBytes + rawjson.EncodedLen(p.ID) + rawjson.EncodedLen(p.Name) + rawjson.EncodedLen(p.Body)
	default:
		return len(`{"text":""},`) + rawjson.EncodedLen(p.(conversation.Text))
	}
}
