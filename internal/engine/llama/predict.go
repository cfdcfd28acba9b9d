package llama

import (
	"context"
	"errors"
	"math"
	"strings"

	"hearth/internal/conversation"
	"hearth/internal/engine"
	"hearth/internal/engine/openaichat"
)

// PredictNextToken implements engine.Engine.
func (e *Engine) PredictNextToken(ctx context.Context, prompt engine.Prompt, answerPrefix string, report func(engine.Progress)) (engine.Prediction, error) {
	for {
		p, err := e.waitForPool(ctx, true, report)
		if err != nil {
			return engine.Prediction{}, err
		}
		e.waitForSharedPrefixes(ctx, p)
		if prediction, err := p.predictOnSlot(ctx, p.preparePrompt(prompt), answerPrefix, report); !errors.Is(err, errClosed) {
			return prediction, err
		}
	}
}

func (p *pool) predictOnSlot(ctx context.Context, prompt engine.Prompt, answerPrefix string, report func(engine.Progress)) (prediction engine.Prediction, err error) {
	c := p.runtime
	l, err := p.acquireSlot(ctx, prompt, fingerprintPrompt(prompt), false, func() { report(engine.Progress{Stage: conversation.StageQueued}) })
	if err != nil {
		return prediction, err
	}
	defer l.release()
	cachedTokens, err := l.prefillInChunks(ctx, prompt, func(progress engine.Output) { report(progress.(engine.Progress)) })
	if err != nil {
		return prediction, err
	}
	text, err := c.applyTemplate(ctx, prompt)
	if err != nil {
		return prediction, err
	}
	if prompt.Thinking && c.traits.hasThinkTags {
		if !strings.HasSuffix(strings.TrimSpace(text), "<think>") {
			text += "<think>\n"
		}
		text += "\n</think>\n"
	}
	if answerPrefix != c.traits.routing.CallOpener {
		answerPrefix = c.escaper.Escape(answerPrefix)
	}
	tokens, err := c.tokenize(ctx, text+answerPrefix)
	if err != nil {
		return prediction, err
	}
	if err := c.checkContextSize(tokens); err != nil {
		return prediction, err
	}
	var response struct {
		Timings   openaichat.Timings
		Positions []struct {
			Candidates []struct {
				Token   string
				Logprob float64
			} `json:"top_logprobs"`
		} `json:"completion_probabilities"`
	}
	err = c.doRequest(context.Background(), "/completion", openaichat.Body{
		"prompt": tokens, "n_predict": 1, "n_probs": engine.PredictedTokenCount, "id_slot": l.slot.id, "temperature": 0,
		"response_fields": []string{"timings", "completion_probabilities"},
	}, &response)
	l.recordPrefill(tokens, len(tokens), err)
	if cachedTokens < 0 {
		cachedTokens = response.Timings.CachedTokens
	}
	prediction = engine.Prediction{Probabilities: map[string]float64{}, Usage: conversation.Usage{Prompt: len(tokens), Cached: cachedTokens}}
	for _, position := range response.Positions { // none if the likeliest token is part of a character
		for _, candidate := range position.Candidates {
			prediction.Probabilities[candidate.Token] += math.Exp(candidate.Logprob)
		}
	}
	return prediction, err
}
