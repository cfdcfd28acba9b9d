package llama

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json/jsontext"
	"regexp"
	"slices"
	"strings"

	"hearth/internal/conversation"
	"hearth/internal/engine"
	"hearth/internal/engine/openaichat"
)

// This file adapts a request to the traits of the chat template.

// blankReasoning makes a template render an empty thinking block.
const blankReasoning = "\n"

// preparePrompt makes the changes that depend on when prompt is sent, and so
// belong in its fingerprint.
func (p *pool) preparePrompt(prompt engine.Prompt) engine.Prompt {
	if count := len(prompt.Contents); p.runtime.traits.needsBlankReasoning && !prompt.Thinking && count > 0 {
		last := prompt.Contents[count-1]
		if inToolLoop := hasCall(last) || isToolResult(last); inToolLoop {
			prompt.Contents = slices.Clone(prompt.Contents)
			for i := findLastMessage(prompt.Contents) + 1; i < count; i++ {
				if entry := &prompt.Contents[i]; hasCall(*entry) && entry.Reasoning == "" {
					entry.Reasoning = blankReasoning
				}
			}
		}
	}
	prompt.Date = p.selectDate(prompt)
	return prompt
}

// buildBody encodes request for the template, with its markers escaped.
func (c *runtimeProcess) buildBody(request engine.Request) openaichat.Body {
	traits := &c.traits
	request.Contents = normalizeCalls(request.Contents, traits.parallelCalls)
	if i := findLastMessage(request.Contents); traits.dropsInstructions && request.Instructions != "" && i >= 0 && i < len(request.Contents)-1 {
		request.Contents[i] = conversation.NewTextContent(conversation.User, request.Instructions+"\n\n"+request.Contents[i].Text())
		request.Instructions = ""
	}
	if traits.needsArrayItems {
		request.Tools, request.Callable = completeArraySchemas(request.Tools), completeArraySchemas(request.Callable)
	}
	body := openaichat.EncodeRequest(request, c.escaper.Escape)
	if len(request.Callable) > 0 {
		body.SetRenderedTools(request.Tools, c.escaper.Escape)
	}
	if len(request.CallableTools()) > 0 {
		body["parallel_tool_calls"] = traits.parallelCalls
	}
	if traits.movesPrefix { // Mistral finds the last user message by equality, and a message may be repeated
		body.NumberUserMessages()
	}
	setDateKwargs(body, request.Date, traits.dateFormats)
	return body
}

// continueAnswer makes the model continue text, under the grammar of body.
func (c *runtimeProcess) continueAnswer(body openaichat.Body, text string) {
	switch {
	case c.traits.prefillByKwarg:
		body.SetTemplateKwarg("hearth_prefill", text)
	case c.traits.grammarPrefix != "":
		// An assistant prefill would insert an empty thinking block that history does not have, and
		// the answer would be computed again. This way only the grammar is given that block.
		body["add_generation_prompt"] = false
		body.SetTemplateKwarg("hearth_answer", text)
		body.SetTemplateKwarg("hearth_grammar_text", c.traits.grammarPrefix+text)
	default:
		body.PrefillAnswer("", text)
	}
}

// normalizeCalls returns a copy of contents with portable call ids. Unless
// parallel is set, each call is an entry of its own, followed by its result.
func normalizeCalls(contents []conversation.Content, parallel bool) []conversation.Content {
	normalized := make([]conversation.Content, 0, len(contents))
	for _, entry := range contents {
		entry.Parts = slices.Clone(entry.Parts)
		for i, part := range entry.Parts {
			switch part := part.(type) {
			case conversation.Call:
				part.ID = normalizeCallID(part.ID)
				entry.Parts[i] = part
			case conversation.Response:
				part.ID = normalizeCallID(part.ID)
				entry.Parts[i] = part
			}
		}
		if last := len(normalized) - 1; !parallel && last >= 0 && isToolResult(entry) && hasCall(normalized[last]) {
			normalized = append(normalized[:last], splitCalls(normalized[last], entry)...)
		} else {
			normalized = append(normalized, entry)
		}
	}
	return normalized
}

// splitCalls pairs each call in calls with its result. The first keeps the text and reasoning.
func splitCalls(calls, results conversation.Content) []conversation.Content {
	resultsByID := map[string][]conversation.Part{}
	for result := range conversation.FilterParts[conversation.Response](results) {
		resultsByID[result.ID] = []conversation.Part{result}
	}
	var entries []conversation.Content
	next := conversation.NewTextContent(conversation.Model, calls.Text())
	next.Reasoning = calls.Reasoning
	for call := range conversation.FilterParts[conversation.Call](calls) {
		next.Parts = append(next.Parts, call)
		entries = append(entries, next)
		if result, found := resultsByID[call.ID]; found {
			entries = append(entries, conversation.Content{Role: conversation.User, Parts: result})
		}
		next = conversation.Content{Role: conversation.Model}
	}
	return entries
}

// portableCallID is the form that Mistral's templates demand and all others accept.
var portableCallID = regexp.MustCompile(`^[a-zA-Z0-9]{9}$`)

func normalizeCallID(id string) string {
	if portableCallID.MatchString(id) {
		return id
	}
	hash := sha256.Sum256([]byte(id))
	return hex.EncodeToString(hash[:])[:9]
}

// completeArraySchemas returns a copy of tools with addArrayItems applied.
func completeArraySchemas(tools []conversation.Tool) []conversation.Tool {
	tools = slices.Clone(tools)
	for i := range tools {
		tools[i].Parameters = addArrayItems(tools[i].Parameters)
	}
	return tools
}

// addArrayItems adds "items": {} to each array schema without it, keeping key order.
func addArrayItems(schema []byte) []byte {
	type object struct{ isArray, hasItems bool }
	var stack []object
	var result []byte
	var previous string
	copied := int64(0)
	decoder := jsontext.NewDecoder(bytes.NewBuffer(schema))
	for {
		token, err := decoder.ReadToken()
		if err != nil {
			return append(result, schema[copied:]...)
		}
		text := token.String()
		container, length := decoder.StackIndex(decoder.StackDepth())
		switch top := len(stack) - 1; {
		case token.Kind() == '{':
			stack = append(stack, object{})
		case token.Kind() == '}':
			if end := decoder.InputOffset() - 1; stack[top].isArray && !stack[top].hasItems {
				result = append(append(result, schema[copied:end]...), `,"items":{}`...)
				copied = end
			}
			stack = stack[:top]
		case token.Kind() != '"' || container != '{':
		case length%2 == 0: // a member's value
			stack[top].isArray = stack[top].isArray || previous == "type" && text == "array"
		case text == "items":
			stack[top].hasItems = true
		case slices.Contains([]string{"const", "default", "enum", "examples"}, text) && !strings.HasSuffix(string(decoder.StackPointer().Parent()), "/properties"):
			_ = decoder.SkipValue() // data, not a schema; an error recurs in ReadToken
		}
		previous = text
	}
}

// findLastMessage returns the index of the last user message, or -1.
func findLastMessage(contents []conversation.Content) int {
	for i, entry := range slices.Backward(contents) {
		if entry.IsMessage() {
			return i
		}
	}
	return -1
}

func hasCall(entry conversation.Content) bool {
	_, found := conversation.FindPart[conversation.Call](entry)
	return found
}

func isToolResult(entry conversation.Content) bool {
	return entry.Role == conversation.User && !entry.IsMessage()
}
