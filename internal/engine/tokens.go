package engine

import "hearth/internal/conversation"

// Upper estimates of the tokens that a chat template adds.
const (
	tokensPerPrompt = 16
	tokensPerPart   = 8
	tokensPerTool   = 24
)

// EstimateTokens estimates the token count of prompt without a tokenizer. It
// tends to overestimate.
func EstimateTokens(prompt Prompt) int {
	count := tokensPerPrompt + EstimateTextTokens(prompt.Instructions)
	for _, tool := range prompt.Tools {
		count += tokensPerTool + EstimateTextTokens(tool.Name) + EstimateTextTokens(tool.Description) + EstimateTextTokens(tool.Parameters)
	}
	for _, entry := range prompt.Contents {
		count += tokensPerPart*max(len(entry.Parts), 1) + EstimateTextTokens(entry.Reasoning)
		for _, part := range entry.Parts {
			switch part := part.(type) {
			case conversation.Call:
				count += tokensPerTool + EstimateTextTokens(part.Args)
			case conversation.Response:
				count += tokensPerPart + EstimateTextTokens(part.Body)
			case conversation.Text:
				count += EstimateTextTokens(part)
			}
		}
	}
	return count
}

// quarterTokensByByte counts one token for four ASCII letters or spaces, for two
// non-ASCII bytes, and for each other byte: many tokenizers split numbers into digits.
var quarterTokensByByte = func() (table [256]uint8) {
	for c := range table {
		table[c] = 4
		if c == ' ' || 'a' <= c|0x20 && c|0x20 <= 'z' {
			table[c] = 1
		} else if c >= 0x80 {
			table[c] = 2
		}
	}
	return table
}()

// EstimateTextTokens estimates the token count of text.
func EstimateTextTokens[T ~string | ~[]byte](text T) int {
	quarterTokens := 3 // rounds up
	for i := range len(text) {
		quarterTokens += int(quarterTokensByByte[text[i]])
	}
	return quarterTokens / 4
}
