package agent

import (
	"context"

	"hearth/internal/conversation"
	"hearth/internal/engine"
)

// PreviewPrompt returns what the first model call of t would be sent. It loads the model if
// necessary, and changes no cache. Where the turn would write a new summary, the preview has the old one.
func (a *Agent) PreviewPrompt(ctx context.Context, t Turn) (conversation.PromptPreview, error) {
	if err := a.engine.WaitUntilReady(ctx, true, func(engine.Progress) {}); err != nil {
		return conversation.PromptPreview{}, err
	}
	r := a.newTurnRunner(t)
	r.emit = func(conversation.Event) {}
	m := &r.context
	m.generateSummary = nil
	if err := r.waitForToolServers(ctx); err != nil {
		return conversation.PromptPreview{}, err
	}
	if err := r.selectTools(); err != nil {
		return conversation.PromptPreview{}, err
	}
	prompt, err := r.preparePrompt(ctx, m.contextSize)
	if err != nil {
		return conversation.PromptPreview{}, err
	}
	m.summarizes = false // the missing summary is no failure
	m.reportLosses(r.emitWarning)
	declared, _ := r.joinTools() // selectTools has checked them
	preview := conversation.PromptPreview{
		Instructions: prompt.Instructions, Messages: prompt.Contents, Tools: m.listOfferedTools(), Warnings: r.warnings,
		DeclaredToolCount: len(declared), DroppedTurns: m.window.Dropped,
		ContextSize: m.contextSize, ExactCounts: a.engine.Status().ExactCounts, Tokens: m.splitTokens(ctx, prompt, r.current),
	}
	if m.countErr != nil {
		return conversation.PromptPreview{}, m.countErr
	}
	preview.Text, err = a.engine.RenderPrompt(ctx, prompt)
	return preview, err
}

// splitTokens counts prompt, and then removes its tools, history and message in turn to count each.
func (m *contextManager) splitTokens(ctx context.Context, prompt engine.Prompt, current []conversation.Content) (tokens conversation.PromptTokens) {
	tokens.Total = m.countPrompt(ctx, prompt, 0)
	tokens.Instructions = tokens.Total
	countRemoved := func() int {
		removed := max(tokens.Instructions-m.countPrompt(ctx, prompt, 0), 0)
		tokens.Instructions -= removed
		return removed
	}
	withoutOffers := m.window
	withoutOffers.Offers = nil
	prompt = m.buildPrompt(withoutOffers, current)
	prompt.Tools = nil
	tokens.Tools = countRemoved()
	prompt.Contents = current
	tokens.History = countRemoved()
	prompt.Contents = []conversation.Content{conversation.NewTextContent(conversation.User, "")}
	tokens.Message = countRemoved()
	return tokens
}
