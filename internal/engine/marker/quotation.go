package marker

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"hearth/internal/conversation"
	"hearth/internal/rawjson"
)

// SplitWords returns the runs of letters and digits in text.
func SplitWords(text string) []string {
	return strings.FieldsFunc(text, func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) })
}

var escapeSequencePattern = regexp.MustCompile(`\\(u[0-9a-fA-F]{4}|["\\nrt])`)

// decodeEscapeSequences decodes the escape sequences of the JSON strings within text, which need not be JSON.
func decodeEscapeSequences(text string) string {
	return escapeSequencePattern.ReplaceAllStringFunc(text, func(sequence string) string {
		decoded, _ := strconv.Unquote(`"` + sequence + `"`) // "" for a surrogate, which is rarely part of a word
		return decoded
	})
}

// FindExcerpts returns the calls of toolName that are written in user messages and tool results. pattern
// matches the start of a call, and captures its name. Each excerpt extends to the next call or the end of its text.
func FindExcerpts(pattern *regexp.Regexp, contents []conversation.Content, toolName string) (excerpts []string) {
	collectExcerpts := func(text string) string {
		end := len(text)
		for _, match := range slices.Backward(pattern.FindAllStringSubmatchIndex(text, -1)) {
			if text[match[2]:match[3]] == toolName {
				excerpts = append(excerpts, text[match[1]:end])
			}
			end = match[0]
		}
		return text
	}
	collectWithEmbeddedJSON := func(text string) string {
		if strings.Contains(text, `\`) && strings.Contains(text, toolName) {
			collectExcerpts(decodeEscapeSequences(text))
		}
		return collectExcerpts(text)
	}
	for _, entry := range contents {
		if entry.IsMessage() {
			collectWithEmbeddedJSON(entry.Text())
		}
		for response := range conversation.FilterParts[conversation.Response](entry) {
			collectExcerpts(string(rawjson.MapStrings(response.Body, collectWithEmbeddedJSON))) // the result's own structure can be a call too
		}
	}
	return excerpts
}

// IsQuotedCall reports whether an excerpt of contents has the name and the arguments of call.
func IsQuotedCall(pattern *regexp.Regexp, contents []conversation.Content, call conversation.Call) bool {
	arguments := SplitWords(string(call.Args))
	return slices.ContainsFunc(FindExcerpts(pattern, contents, call.Name), func(excerpt string) bool {
		// Formats with a tag for each argument are longer than JSON.
		words := slices.Sorted(slices.Values(SplitWords(excerpt[:min(len(excerpt), 8*len(call.Args)+64)])))
		return !slices.ContainsFunc(arguments, func(word string) bool {
			_, found := slices.BinarySearch(words, word)
			return !found
		})
	})
}
