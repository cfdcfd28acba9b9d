package agent

import (
	"context"
	"slices"

	"hearth/internal/apierror"
	"hearth/internal/conversation"
	"hearth/internal/engine"
	"hearth/internal/tools"
)

const (
	// purposeToolNotOffered is the cause of a retry after a call to a tool of which the model knew only the name.
	purposeToolNotOffered = "tool_not_offered"
	maxOfferRetries       = 2
)

// outputReserve is the token count that a prompt leaves free for output.
func (r *turnRunner) outputReserve() int {
	if maxTokens := r.options.MaxOutputTokens; maxTokens != nil {
		return max(min(*maxTokens, r.context.contextSize/2), minOutputTokens)
	}
	return r.context.contextSize / 4
}

// preparePrompt offers the relevant tools, and fits the prompt into capacity tokens.
// Fitting may remove an earlier offer that the message needs, which is then made again.
func (r *turnRunner) preparePrompt(ctx context.Context, capacity int) (engine.Prompt, error) {
	r.context.offerRelevantTools(r.current)
	prompt, err := r.context.fitPrompt(ctx, r.current, capacity, r.outputReserve())
	if err != nil || !r.context.offerRelevantTools(r.current) {
		return prompt, err
	}
	return r.context.fitPrompt(ctx, r.current, capacity, r.outputReserve())
}

// callWithFittedPrompt makes one model call. If the model calls a tool that is not offered, it has
// guessed the arguments: it is shown the definition and asked again, unless the client already has its text.
func (r *turnRunner) callWithFittedPrompt(ctx context.Context, request modelCall) (modelResponse, error) {
	for retryCount := 0; ; retryCount++ {
		output, err := r.callWithinCapacity(ctx, request)
		if err != nil || output.Truncated || request.ForbidCall || len(r.offeredTools) == 0 {
			return output, err
		}
		isGuess := r.context.offerCalledTools(output.Calls, r.current)
		if !isGuess || retryCount == maxOfferRetries || output.text != "" && !output.isWithheld {
			return output, nil
		}
		r.purpose = purposeToolNotOffered
	}
}

// callWithinCapacity makes one model call. An engine that estimates token counts
// may reject the prompt as too long; the call is then retried with less capacity.
func (r *turnRunner) callWithinCapacity(ctx context.Context, request modelCall) (output modelResponse, err error) {
	manager, contextSize := &r.context, r.context.contextSize
	choosesCallable := len(request.Callable) == 0 && !request.ForbidCall
	for capacity := contextSize; ; capacity = capacity * 7 / 10 {
		if request.Prompt, err = r.preparePrompt(ctx, capacity); err != nil {
			return output, err
		}
		if choosesCallable {
			request.Callable = manager.listCallableTools(request.Prompt)
			if request.RequireCall && manager.replyToolName != "" {
				request.Callable = slices.DeleteFunc(slices.Clone(request.CallableTools()), func(tool conversation.Tool) bool { return tool.Name == manager.replyToolName })
			}
		}
		r.updatePagingTool()
		if manager.window.Dropped != manager.window.Announced {
			manager.window.Announced = manager.window.Dropped
			r.emit(conversation.Compacted(manager.window.Dropped))
		}
		manager.reportLosses(r.emitWarning)
		output, err = r.streamOutput(ctx, request)
		if !apierror.Is(err, apierror.ContextOverflow) || output.text != "" || capacity < contextSize*3/10 {
			return output, err
		}
		r.purpose = string(apierror.ContextOverflow)
	}
}

// updatePagingTool makes the paging tool one of r.offeredTools while the prompt has a hint to call it.
func (r *turnRunner) updatePagingTool() {
	if len(r.offeredTools) > 0 && r.context.losses.isPageable {
		others := slices.DeleteFunc(slices.Clone(r.offeredTools), func(tool *tools.Tool) bool { return tool.Name == r.context.pagingToolName })
		r.offeredTools = append(others, r.context.newPagingTool(r.current))
	}
}
