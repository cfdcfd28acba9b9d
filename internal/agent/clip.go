package agent

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"hearth/internal/conversation"
	"hearth/internal/rawjson"
)

const (
	minClipBytes = 64
	// clipMarkerBytes is the excess below which clipping would not shorten a text.
	clipMarkerBytes = 48
)

// clipEntry returns entry with its reasoning and each part clipped to about maxBytes.
// formatHint returns the text that follows the marker of a result, given the offset of the clip.
func clipEntry(entry conversation.Content, maxBytes int, formatHint func(partIndex, offset int) string) conversation.Content {
	if entry.Size() <= maxBytes+clipMarkerBytes {
		return entry
	}
	isEmptyOrNotText := func(part conversation.Part) bool {
		text, _ := part.(conversation.Text)
		return text == ""
	}
	if len(entry.Parts) > 1 && !slices.ContainsFunc(entry.Parts, isEmptyOrNotText) {
		entry.Parts = []conversation.Part{conversation.Text(entry.Text())}
	}
	entry.Reasoning, entry.Parts = clipText(entry.Reasoning, maxBytes), slices.Clone(entry.Parts)
	for i, part := range entry.Parts {
		switch part := part.(type) {
		case conversation.Call:
			part.Args = clipArguments(part.Args, maxBytes)
			entry.Parts[i] = part
		case conversation.Response:
			part.Body = clipResultWithHint(part.Body, maxBytes, func(offset int) string { return formatHint(i, offset) })
			entry.Parts[i] = part
		case conversation.Text:
			entry.Parts[i] = conversation.Text(clipText(string(part), maxBytes))
		}
	}
	return entry
}

// clipText keeps maxBytes of text, half from each end, around a marker.
func clipText(text string, maxBytes int) string {
	return clipTextWithHint(text, maxBytes, formatNoHint)
}

func formatNoHint(int) string { return "" }

func clipTextWithHint(text string, maxBytes int, formatHint func(offset int) string) string {
	if len(text) <= maxBytes+clipMarkerBytes+len(formatHint(0)) {
		return text
	}
	head, tail := strings.ToValidUTF8(text[:maxBytes/2], ""), strings.ToValidUTF8(text[len(text)-maxBytes/2:], "")
	return fmt.Sprintf("%s\n[... %d bytes clipped ...]\n%s%s", head, len(text)-len(head)-len(tail), formatHint(len(head)), tail)
}

// clipResult returns body, or if that is too long its clipped text as a JSON string.
func clipResult(body json.RawMessage, maxBytes int) json.RawMessage {
	return clipResultWithHint(body, maxBytes, formatNoHint)
}

func clipResultWithHint(body json.RawMessage, maxBytes int, formatHint func(offset int) string) json.RawMessage {
	if len(body) <= maxBytes+clipMarkerBytes+len(formatHint(0)) {
		return body
	}
	return rawjson.Quote(clipTextWithHint(decodeResultText(body), maxBytes, formatHint))
}

// clipArguments returns a JSON object, as templates require: args with each
// string clipped or, if that is still too long, one argument that holds its clipped text.
func clipArguments(args json.RawMessage, maxBytes int) json.RawMessage {
	if len(args) <= maxBytes+clipMarkerBytes {
		return args
	}
	if clipped := rawjson.MapStrings(args, func(text string) string { return clipText(text, maxBytes) }); len(clipped) <= 2*(maxBytes+clipMarkerBytes) {
		return clipped
	}
	return fmt.Appendf(nil, `{"clipped_arguments":%s}`, clipResult(args, maxBytes))
}
