package agent

import (
	"context"
	"math"
	"slices"
	"strings"
	"time"

	"hearth/internal/conversation"
	"hearth/internal/engine"
	"hearth/internal/tools"
)

// This file decides whether a step is a call or an answer, for a model whose profile
// asks for that. Once a conversation has an answer in it, such a model describes calls
// or claims to have made them. But started on a call, it names the right tool, and
// it names the reply tool if none is needed.

// routesCalls reports whether prompts have the reply tool.
func (a *Agent) routesCalls() bool {
	return a.checksCalls() && a.engine.Status().Routing.CallOpener != ""
}

// describeReplyTool returns the tool that stands for an answer in words. It never runs.
// No name of available starts like its own, so one token tells it from them.
func describeReplyTool(available []*tools.Tool) (_ conversation.Tool, found bool) {
	for _, name := range []string{"chat", "talk", "reply", "respond"} {
		if !slices.ContainsFunc(available, func(tool *tools.Tool) bool { return strings.HasPrefix(tool.Name, name) }) {
			return conversation.Tool{
				Name:        name,
				Description: "Reply in words when no other function is needed: small talk, general knowledge, something already said, or a request that no function can do.",
				Parameters:  []byte(`{"type":"object","properties":{}}`),
			}, true
		}
	}
	return conversation.Tool{}, false
}

// routeStep returns the first model call of a step. It requires a call or forbids one if the model is sure.
func (r *turnRunner) routeStep(ctx context.Context) (call modelCall, err error) {
	if r.context.replyToolName == "" || r.options.isThinking() {
		return call, nil
	}
	prompt, err := r.preparePrompt(ctx, r.context.contextSize)
	if err != nil {
		return call, err
	}
	r.updatePagingTool()
	routing := r.engine.Status().Routing
	names, err := r.predictNextToken(ctx, prompt, routing.CallOpener, purposeRouting)
	if err != nil {
		return call, err
	}
	candidates, toolProbability := findLikeliestTools(names, r.offeredTools)
	logOdds := math.Log(toolProbability / names[r.context.replyToolName])
	minLogOdds, hasResult := routing.MinLogOdds, r.countCompletedSteps() > 0 && !r.hasFailedCall()
	if r.hasFailedCall() { // the user may have refused it
		candidates = slices.DeleteFunc(candidates, hasSideEffects)
	}
	if names := r.listUnrepeatableTools(); len(names) > 0 { // another action could have the same effect
		candidates = slices.DeleteFunc(candidates, func(tool *tools.Tool) bool { return hasSideEffects(tool) || slices.Contains(names, tool.Name) })
	}
	if hasResult { // a result makes every tool likelier
		minLogOdds *= 1.5
	} else if !slices.ContainsFunc(candidates, hasSideEffects) { // a needless lookup costs only time
		minLogOdds /= 3
	}
	switch {
	case logOdds >= minLogOdds && len(candidates) > 0:
		call.RequireCall, call.Callable = true, describeTools(candidates)
	case logOdds < 0:
		call.ForbidCall = true
	case logOdds >= 1 && r.countCompletedSteps() == 0: // here it is apt to claim an action
		call.note = "If you need something from me, ask. If you cannot do it, say so."
	}
	return call, nil
}

// findLikeliestTools returns the likeliest token that starts a name of offered: the tools that it starts, and its probability.
func findLikeliestTools(probabilities map[string]float64, offered []*tools.Tool) (likeliest []*tools.Tool, maxProbability float64) {
	for token, probability := range probabilities {
		if token == "" || probability <= maxProbability {
			continue
		}
		matches := slices.DeleteFunc(slices.Clone(offered), func(tool *tools.Tool) bool { return !strings.HasPrefix(tool.Name, token) })
		if len(matches) > 0 {
			likeliest, maxProbability = matches, probability
		}
	}
	return likeliest, maxProbability
}

// hasFailedCall reports whether the previous step has an error.
func (r *turnRunner) hasFailedCall() bool {
	responses := slices.Collect(conversation.FilterParts[conversation.Response](r.current[len(r.current)-1]))
	return slices.ContainsFunc(responses, func(response conversation.Response) bool { return response.IsError })
}

// listUnrepeatableTools returns the names of the turn's calls that were not approved, or whose outcome is unknown.
func (r *turnRunner) listUnrepeatableTools() (names []string) {
	for _, entry := range r.current {
		for response := range conversation.FilterParts[conversation.Response](entry) {
			switch classifyResponse(response) {
			case string(tools.ReasonDenied), string(tools.ReasonApprovalTimeout), conversation.OutcomeUnknown:
				names = append(names, response.Name)
			}
		}
	}
	return names
}

// predictNextToken is Engine.PredictNextToken, recorded in the turn's usage and trace.
func (r *turnRunner) predictNextToken(ctx context.Context, prompt engine.Prompt, answerPrefix, purpose string) (map[string]float64, error) {
	start := time.Now()
	prediction, err := r.engine.PredictNextToken(ctx, prompt, answerPrefix, func(p engine.Progress) { r.emit(conversation.Progress(p)) })
	if err != nil {
		return nil, err
	}
	r.predictedTokens += prediction.Usage.Prompt - prediction.Usage.Cached
	r.tracer.recordModelCall(conversation.ModelCallTrace{
		Start: start, Duration: time.Since(start), Usage: prediction.Usage, Tools: r.listTracedTools(),
		Purpose: purpose, Outcome: string(conversation.ReasonStop),
	})
	return prediction.Probabilities, nil
}
