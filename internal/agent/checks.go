package agent

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"

	"hearth/internal/conversation"
	"hearth/internal/engine"
	"hearth/internal/tools"
)

// This file decides how the model is asked again after a call that should not run.

// toolGuidance follows the instructions of a prompt with tools. It is part of the cached prefix.
const toolGuidance = "In a function call, skip the optional arguments that the user did not give. Answer general questions from your own knowledge."

// lookupNamePattern matches the name of a tool that only reads, with or without a server's prefix.
var lookupNamePattern = regexp.MustCompile(`^([a-zA-Z0-9]+[_.-]+)?(get|list|find|search|read|lookup|look_up)([_.A-Z-]|$)`)

// checksCalls reports whether the model gets toolGuidance and has its calls checked.
func (a *Agent) checksCalls() bool {
	return a.config.CallChecks == CallChecksOn || a.config.CallChecks == CallChecksAuto && a.engine.Status().CanPredict
}

// listVisibleEntries returns the entries of the prompt, whole and as history has them.
func (r *turnRunner) listVisibleEntries() []conversation.Content {
	return slices.Concat(r.context.history[r.context.window.Start:], r.current)
}

// reviewCalls returns the retry that the calls of output need, or nil. If some
// calls are sound and others lack a value or are repeated, it keeps the sound ones.
func (r *turnRunner) reviewCalls(ctx context.Context, state *stepState, output *modelResponse, isRequired bool) (*modelCall, error) {
	loadEvidence := sync.OnceValue(func() *evidence {
		return collectEvidence(r.context.base.Instructions+"\n"+r.context.window.Summary, r.listVisibleEntries())
	})
	var kept, rejected []conversation.Call
	var faults []callFault
	var retry *modelCall
	for _, call := range output.Calls {
		tool := validateToolCall(call, r.offeredTools).tool
		if tool == nil || r.context.isBuiltinTool(tool.Name) {
			kept = append(kept, call)
			continue
		}
		if repeatRetry := r.reviewRepetition(state, call); repeatRetry != nil {
			retry, rejected = repeatRetry, append(rejected, call)
			continue
		}
		fault, err := r.checkArguments(ctx, state, loadEvidence(), tool, call)
		if err != nil {
			return nil, err
		}
		// With a required call the model cannot ask for a value.
		if len(fault.required) > 0 && !isRequired || state.missing != nil && state.missing.tool != tool && hasSideEffects(tool) {
			if retry, err = r.requestMissingValues(ctx, state, fault); err != nil {
				return nil, err
			}
			rejected = append(rejected, call)
			continue
		}
		// Only a call that routing required is in doubt: left to itself the model may have asked.
		if len(state.retries) == 0 && state.isRouted && hasSideEffects(tool) && r.hasAmbiguousIdentifier(call) {
			return &modelCall{purpose: purposeAmbiguous, note: "Several results match. If I meant only one and did not say which, ask me which one."}, nil
		}
		kept, faults = append(kept, call), append(faults, fault)
	}
	if len(kept) == 0 {
		return retry, nil
	}
	if slices.ContainsFunc(faults, func(fault callFault) bool { return len(fault.optional) > 0 }) && state.countRetries(purposeInventedOptional) < 2 {
		return forbidInventedOptions(state, faults), nil
	}
	r.warnDroppedCalls(rejected, "it repeats the previous call, or has a value that the conversation does not give")
	output.Calls = kept
	return nil, nil
}

// forbidInventedOptions returns a retry whose grammar admits the same calls with only their sound optional arguments.
func forbidInventedOptions(state *stepState, faults []callFault) *modelCall {
	retry := &modelCall{Request: engine.Request{RequireCall: true}, purpose: purposeInventedOptional}
	if len(state.retries) > 0 { // it led to these calls
		retry.note = state.retries[len(state.retries)-1].note
	}
	for i, fault := range faults {
		hasSameTool := func(other callFault) bool { return other.tool == fault.tool }
		if slices.IndexFunc(faults, hasSameTool) < i {
			continue
		}
		forbidden := slices.Concat(fault.optional, fault.unused)
		for _, other := range faults[i+1:] {
			if hasSameTool(other) {
				forbidden = slices.DeleteFunc(forbidden, func(name string) bool {
					return !slices.Contains(other.optional, name) && !slices.Contains(other.unused, name)
				})
			}
		}
		declaration := describeTool(fault.tool)
		declaration.Parameters = fault.tool.Schema.ForModelWithout(forbidden...)
		retry.Callable = append(retry.Callable, declaration)
	}
	return retry
}

// requestMissingValues returns a retry in which the model looks up the required values of
// fault or, if it has tried that or has no tool for it, asks the user for them.
func (r *turnRunner) requestMissingValues(ctx context.Context, state *stepState, fault callFault) (*modelCall, error) {
	isFirstFault := state.missing == nil
	if isFirstFault {
		state.missing = &fault
	}
	names := strings.Join(state.missing.required, " and ")
	lookups := r.listUnusedLookups(fault.tool)
	question := &modelCall{Request: engine.Request{ForbidCall: true}, purpose: purposeInventedRequired}
	question.note = fmt.Sprintf("You do not know the %s. Do not guess: ask me for it, in one short question.", names)
	if !isFirstFault || len(lookups) == 0 {
		return question, nil
	}
	retry := &modelCall{purpose: purposeInventedRequired, note: fmt.Sprintf("First find the %s.", names)}
	switch {
	case slices.ContainsFunc(fault.required, identifierNamePattern.MatchString) && r.countCompletedSteps() == 0:
	case r.context.replyToolName == "":
		retry.note = fmt.Sprintf("The %s is not known. Call a function that finds it, or else ask me for it.", names)
		return retry, nil
	default:
		prompt := addNote(r.context.buildPrompt(r.context.window, r.current), retry.note)
		probabilities, err := r.predictNextToken(ctx, prompt, r.engine.Status().Routing.CallOpener, purposeRouting)
		var probability float64
		if lookups, probability = findLikeliestTools(probabilities, lookups); probability < 0.5 {
			return question, err
		}
	}
	retry.RequireCall, retry.Callable = true, describeTools(lookups)
	return retry, nil
}

func isLookup(tool *tools.Tool) bool {
	return tool.ReadOnly || !tool.NeedsApproval && lookupNamePattern.MatchString(tool.Name)
}

func hasSideEffects(tool *tools.Tool) bool { return !isLookup(tool) }

// listUnusedLookups returns the offered tools that only read and that the turn has not called, without excluded.
func (r *turnRunner) listUnusedLookups(excluded *tools.Tool) (lookups []*tools.Tool) {
	isCalled := map[string]bool{excluded.Name: true}
	for _, entry := range r.current {
		for call := range conversation.FilterParts[conversation.Call](entry) {
			isCalled[call.Name] = true
		}
	}
	for _, offered := range r.context.listOfferedTools() {
		if tool := findTool(r.offeredTools, offered.Name); tool != nil && isLookup(tool) && !isCalled[tool.Name] && !r.context.isBuiltinTool(tool.Name) {
			lookups = append(lookups, tool)
		}
	}
	return lookups
}

// reviewRepetition returns a retry if call is the same as one of the previous step, or else nil. A failed call may be
// repeated once. A successful one runs again if the model insists, as it may be polling or rolling dice.
func (r *turnRunner) reviewRepetition(state *stepState, call conversation.Call) *modelCall {
	repeatCount, hasFailed := 0, false
	for i := len(r.current) - 2; i > 0; i -= 2 { // each step is an entry of calls and one of responses
		calls := slices.Collect(conversation.FilterParts[conversation.Call](r.current[i]))
		index := slices.IndexFunc(calls, func(earlier conversation.Call) bool {
			return earlier.Name == call.Name && (len(call.Args) == 0 || equalJSON(earlier.Args, call.Args))
		})
		if index < 0 {
			break
		}
		if repeatCount++; repeatCount == 1 {
			hasFailed = r.current[i+1].Parts[index].(conversation.Response).IsError
		}
	}
	switch {
	case hasFailed && repeatCount > 1:
		return &modelCall{Request: engine.Request{ForbidCall: true}, purpose: purposeRepeatedCall, note: "That call keeps failing. Tell me what went wrong."}
	case !hasFailed && repeatCount > 0 && state.countRetries(purposeRepeatedCall) == 0:
		return &modelCall{purpose: purposeRepeatedCall, note: "That is the result. Do the rest of my request, or tell me the result."}
	default:
		return nil
	}
}
