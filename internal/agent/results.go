package agent

import (
	"bytes"
	"encoding/json"
	"encoding/json/jsontext"
	"regexp"
	"slices"

	"hearth/internal/conversation"
	"hearth/internal/jsontable"
	"hearth/internal/rawjson"
)

// This file encodes tool results for the model. History keeps the original.

var (
	// jsonFileArgument matches a string that names a JSON file, whose layout the user may ask for or have edited.
	jsonFileArgument = regexp.MustCompile(`(?i)\.(\w*json\w?|ipynb)"`)
	// fileToolName matches tools whose text is a file's contents or a program's output.
	fileToolName = regexp.MustCompile(`(?i)file|document|clipboard|resource|shell|bash|command|exec|(^|[_.-])(cat|raw|run)($|[_.-])|^(read|view)$`)
	// textEnvelope matches the start of the object in which MCP servers return text as structured content.
	textEnvelope = regexp.MustCompile(`^\{"(content|result|text)":"\s*(\\n)*[\[{]`)
)

// encodeResult returns the body that the model reads for response. callEntry has its call.
func encodeResult(response conversation.Response, callEntry conversation.Content) json.RawMessage {
	for call := range conversation.FilterParts[conversation.Call](callEntry) {
		if call.ID == response.ID && jsonFileArgument.Match(call.Args) {
			return response.Body
		}
	}
	value, isEmbedded := []byte(response.Body), false
	if !fileToolName.MatchString(response.Name) {
		value, isEmbedded = extractEmbeddedJSON(value)
	}
	if response.IsError || !isEmbedded && !bytes.Contains(value, []byte("[")) {
		return response.Body
	}
	if string(value) == "[]" { // a small model overlooks it, and invents a result
		return rawjson.Quote("[] (no results)")
	}
	switch text, hasTable, err := jsontable.Format(value); {
	case err != nil, !hasTable && !isEmbedded:
		return response.Body
	default:
		return rawjson.Quote(string(text))
	}
}

// extractEmbeddedJSON returns the JSON object or array that is the whole text of body, or else body.
func extractEmbeddedJSON(body []byte) (value []byte, isEmbedded bool) {
	text := ""
	var envelope map[string]string
	if match := textEnvelope.FindSubmatch(body); match != nil && json.Unmarshal(body, &envelope) == nil && len(envelope) == 1 {
		text = envelope[string(match[1])]
	} else if jsontext.Value(body).Kind() == '"' {
		text = decodeResultText(body)
	}
	if embedded := jsontext.Value(text); (embedded.Kind() == '{' || embedded.Kind() == '[') && embedded.IsValid() {
		return embedded, true
	}
	return body, false
}

// decodeResultText returns the text that the model reads for body: a string's value, or else JSON.
func decodeResultText(body json.RawMessage) string {
	var text string
	if body.Kind() != '"' || json.Unmarshal(body, &text) != nil {
		return string(body)
	}
	return text
}

// getEntry returns the entry at index of the history followed by current, or an empty one.
func (m *contextManager) getEntry(index int, current []conversation.Content) conversation.Content {
	switch {
	case index < 0 || index >= len(m.history)+len(current):
		return conversation.Content{}
	case index < len(m.history):
		return m.history[index]
	}
	return current[index-len(m.history)]
}

// encodeEntry is getEntry with encoded results. A turn encodes each visible result once.
func (m *contextManager) encodeEntry(index int, current []conversation.Content) conversation.Content {
	entry := m.getEntry(index, current)
	if _, hasResponse := conversation.FindPart[conversation.Response](entry); !hasResponse || m.isVerbatim {
		return entry
	}
	key := &entry.Parts[0] // entries are immutable
	if m.encodedParts[key] == nil {
		parts := slices.Clone(entry.Parts)
		for i, part := range parts {
			if response, isResponse := part.(conversation.Response); isResponse {
				response.Body = encodeResult(response, m.getEntry(index-1, current))
				parts[i] = response
			}
		}
		if m.encodedParts == nil {
			m.encodedParts = map[*conversation.Part][]conversation.Part{}
		}
		m.encodedParts[key] = parts
	}
	entry.Parts = m.encodedParts[key]
	return entry
}
