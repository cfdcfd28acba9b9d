package mcp

import (
	"bytes"
	"cmp"
	"encoding/json"
	"encoding/json/jsontext"
	"fmt"
	"strings"

	"hearth/internal/rawjson"
	"hearth/internal/tools"
)

// contentBlock is an element of a result's content, or an embedded resource.
type contentBlock struct {
	Type, Text, MIMEType, URI string
	Data, Blob                string // base64
	Resource                  *contentBlock
}

// resultDecoder converts the result of one tools/call.
type resultDecoder struct {
	binaryNotes  map[string]string // the note that replaces each base64 value
	omittedTypes []string
	blockCount   int // of content
	// structuredValues has the key of each string in structuredContent, and of each
	// other value of its first levels. Servers repeat those as text.
	structuredValues map[string]bool
}

// decodeResult converts the result of tools/call to one JSON value: the
// structured content, the text, or an object of both if the text adds information.
// Text that is a JSON object or array stays JSON, and a note replaces binary data.
func decodeResult(raw json.RawMessage) tools.Result {
	var result struct {
		Content           []json.RawMessage
		StructuredContent json.RawMessage
		IsError           bool
		ResultType        string
	}
	if json.Unmarshal(raw, &result) != nil {
		return tools.NewOutcomeUnknownResult("The MCP server sent a malformed result.")
	}
	if result.ResultType == "input_required" {
		return tools.NewErrorResult("The tool requested more input, which Hearth does not support.")
	}
	if result.Content == nil && result.StructuredContent == nil { // the server has put its data in the result itself
		return tools.Result{Body: rawjson.Compact(raw), IsError: result.IsError}
	}
	d := resultDecoder{blockCount: len(result.Content), binaryNotes: map[string]string{}, structuredValues: map[string]bool{}}
	texts := make([]string, len(result.Content))
	for i, block := range result.Content {
		texts[i] = d.renderBlock(block)
	}
	var structured []byte
	if value, _ := decodeValue(result.StructuredContent); value != nil {
		d.indexValue(value, 0)
		structured = rawjson.MapStrings(result.StructuredContent, d.replaceBinary)
	}
	var lines []string
	for i, text := range texts {
		text = d.replaceBinary(text)
		isRepeat := d.structuredValues[encodeKey(text)] || d.isStructuredValue([]byte(text)) || d.isStructuredValue(result.Content[i])
		if result.IsError || !isRepeat {
			lines = append(lines, text)
		}
	}
	return tools.Result{Body: encodeBody(strings.Join(lines, "\n"), structured, result.IsError), IsError: result.IsError, OmittedTypes: d.omittedTypes}
}

func encodeBody(text string, structured []byte, isError bool) []byte {
	textKey := "text"
	if isError {
		textKey, text = "error", cmp.Or(text, "The tool failed.")
	}
	switch body := jsontext.Value(text); {
	case structured != nil && text != "":
		return fmt.Appendf(nil, `{"%s":%s,"structuredContent":%s}`, textKey, rawjson.Quote(text), structured)
	case structured != nil:
		return structured
	case isError:
		return tools.NewErrorResult(text).Body
	case (body.Kind() == '{' || body.Kind() == '[') && body.IsValid() && body.Compact() == nil:
		return body
	}
	return rawjson.Quote(text)
}

// renderBlock returns the text of a content block. A link, or a block of an unknown type, stays JSON.
func (d *resultDecoder) renderBlock(raw json.RawMessage) string {
	var block contentBlock
	switch err := json.Unmarshal(raw, &block); {
	case err != nil:
	case block.Type == "text":
		return block.Text
	case block.Data != "" && (block.MIMEType != "" || block.Type == "image" || block.Type == "audio"):
		return d.omitBinary(block.Data, block.MIMEType)
	case block.Resource != nil && block.Resource.Blob != "":
		return fmt.Sprintf("[resource %s]\n%s", block.Resource.URI, d.omitBinary(block.Resource.Blob, block.Resource.MIMEType))
	case block.Resource != nil:
		return fmt.Sprintf("[resource %s]\n%s", block.Resource.URI, block.Resource.Text)
	}
	return string(raw)
}

// omitBinary returns the note that replaces base64 data.
func (d *resultDecoder) omitBinary(data, mimeType string) string {
	if d.binaryNotes[data] == "" {
		mimeType = cmp.Or(mimeType, "application/octet-stream")
		d.binaryNotes[data] = fmt.Sprintf("[%s, %d bytes, not shown]", mimeType, len(strings.TrimRight(data, "="))*3/4)
		d.omittedTypes = append(d.omittedTypes, mimeType)
	}
	return d.binaryNotes[data]
}

// replaceBinary returns the note for text if text is omitted data or its data URL, else text.
func (d *resultDecoder) replaceBinary(text string) string {
	if header, data, found := strings.Cut(text, ";base64,"); found && strings.HasPrefix(header, "data:") {
		return cmp.Or(d.binaryNotes[data], text)
	}
	return cmp.Or(d.binaryNotes[text], text)
}

// indexValue fills structuredValues, and omits the media blocks nested in value.
func (d *resultDecoder) indexValue(value any, depth int) {
	switch value := value.(type) {
	case string:
		d.structuredValues[encodeKey(d.replaceBinary(value))] = true
		return
	case []any:
		for _, item := range value {
			// Text that has only some of a list's scalars is a selection, not a repeat.
			_, isObject := item.(map[string]any)
			if _, isList := item.([]any); isObject || isList || len(value) <= d.blockCount {
				d.indexValue(item, depth+1)
			}
		}
	case map[string]any:
		if data, _ := value["data"].(string); data != "" && (value["type"] == "image" || value["type"] == "audio") {
			if mimeType, ok := value["mimeType"].(string); ok {
				d.omitBinary(data, mimeType)
			}
		}
		for _, member := range value {
			d.indexValue(member, depth+1)
		}
	}
	if depth <= 2 {
		d.structuredValues[encodeKey(value)] = true
	}
}

func (d *resultDecoder) isStructuredValue(data []byte) bool {
	value, isJSON := decodeValue(data)
	return isJSON && d.structuredValues[encodeKey(value)]
}

// decodeValue decodes data, with its digits intact, if it is one JSON value.
func decodeValue(data []byte) (value any, ok bool) {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	ok = json.Valid(data) && decoder.Decode(&value) == nil
	return value, ok
}

// encodeKey is equal for values that differ only in whitespace, escapes and member order.
func encodeKey(value any) string {
	key, _ := json.Marshal(value) // a decoded value always encodes
	return string(key)
}
