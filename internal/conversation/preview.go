package conversation

// PromptPreview is what the first model call of a turn would be sent.
type PromptPreview struct {
	Instructions string
	// Messages are the visible history and the message, as the model reads them: encoded and clipped.
	Messages []Content
	// Text is the prompt as the engine renders it.
	Text string
	// Tools are those offered, of DeclaredToolCount.
	Tools                                        []PreviewTool
	DeclaredToolCount, DroppedTurns, ContextSize int
	Tokens                                       PromptTokens
	ExactCounts                                  bool
	Warnings                                     []Warning
}

// PreviewTool is an offered tool with its definition.
type PreviewTool struct {
	Tool
	Reason OfferReason
}

// PromptTokens splits Total by source. Instructions includes the chat template's fixed text.
type PromptTokens struct{ Instructions, Tools, History, Attachments, Message, Total int }
