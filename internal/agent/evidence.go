package agent

import (
	"encoding/json/v2"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"hearth/internal/conversation"
	"hearth/internal/engine/marker"
	"hearth/internal/rawjson"
)

// evidence is the text from which an argument's value may have been taken.
type evidence struct {
	text    string // in lower case
	results string // the tools' results, as history has them
	words   map[string]bool
	numbers map[float64]bool
}

var numberPattern = regexp.MustCompile(`\d+(?:[.,]\d+)*`)

// collectEvidence indexes instructions and entries. It leaves out the arguments
// of calls that failed, which may have been invented.
func collectEvidence(instructions string, entries []conversation.Content) *evidence {
	texts := []string{instructions}
	collectString := func(text string) string {
		texts = append(texts, text)
		return ""
	}
	hasFailed := map[string]bool{}
	var results strings.Builder
	for _, entry := range slices.Backward(entries) {
		texts = append(texts, entry.Text())
		for response := range conversation.FilterParts[conversation.Response](entry) {
			hasFailed[response.ID] = response.IsError
			results.Write(response.Body)
			nonStrings := rawjson.MapStrings(response.Body, collectString)
			texts = append(texts, string(nonStrings))
		}
		for call := range conversation.FilterParts[conversation.Call](entry) {
			if !hasFailed[call.ID] {
				nonStrings := rawjson.MapStrings(call.Args, collectString)
				texts = append(texts, string(nonStrings))
			}
		}
	}
	e := &evidence{text: strings.ToLower(strings.Join(texts, "\n")), results: results.String(), numbers: map[float64]bool{}}
	e.words = splitLowerWords(e.text)
	for _, literal := range numberPattern.FindAllString(e.text, -1) {
		// A comma may separate thousands, decimals or the items of a list.
		readings := append(strings.Split(literal, ","), strings.ReplaceAll(literal, ",", ""), strings.NewReplacer(".", "", ",", ".").Replace(literal))
		for _, reading := range readings {
			if number, err := strconv.ParseFloat(reading, 64); err == nil {
				e.numbers[number] = true
			}
		}
	}
	return e
}

// supportsValue reports whether every word and number of value, which is JSON, occurs in the evidence.
func (e *evidence) supportsValue(value []byte) bool {
	var decoded any
	return json.Unmarshal(value, &decoded) == nil && e.supportsDecoded(decoded)
}

// supportsIdentifier is supportsValue for an identifier. One without a digit must come
// from a result, since the model builds such identifiers from the user's words.
func (e *evidence) supportsIdentifier(value []byte) bool {
	var text string
	if json.Unmarshal(value, &text) == nil && !strings.ContainsFunc(text, unicode.IsDigit) {
		return strings.Contains(e.results, text)
	}
	return e.supportsValue(value)
}

// supportsPhrase is supportsValue, but the words of a string must also occur together.
func (e *evidence) supportsPhrase(value []byte) bool {
	var text string
	isScattered := json.Unmarshal(value, &text) == nil && !strings.Contains(e.text, strings.ToLower(text))
	return !isScattered && e.supportsValue(value)
}

func (e *evidence) supportsDecoded(value any) bool {
	switch value := value.(type) {
	case string:
		return !slices.ContainsFunc(marker.SplitWords(strings.ToLower(value)), e.lacksWord)
	case float64:
		return e.numbers[math.Abs(value)]
	case bool:
		return false
	case []any:
		return !slices.ContainsFunc(value, func(item any) bool { return !e.supportsDecoded(item) })
	case map[string]any:
		for _, member := range value {
			if !e.supportsDecoded(member) {
				return false
			}
		}
	}
	return true
}

// lacksWord accepts a part of a longer word, for inflection and for scripts without spaces, unless it is short or has a digit.
func (e *evidence) lacksWord(word string) bool {
	const minPartBytes = 3
	mayBePart := len(word) >= minPartBytes && !strings.ContainsFunc(word, unicode.IsDigit)
	return !e.words[word] && (!mayBePart || !strings.Contains(e.text, word))
}
