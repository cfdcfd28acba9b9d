package agent

import (
	"encoding/json/v2"
	"fmt"
	"maps"
	"slices"
	"strings"

	"hearth/internal/conversation"
	"hearth/internal/engine/marker"
)

// This file detects a call that acts on one of several search results which match the message equally.

// hasAmbiguousIdentifier reports whether call has the identifier of an item of the previous step's result
// that the message does not tell from another, as "Sam" does not tell Sam Ortiz from Sam Whitley.
func (r *turnRunner) hasAmbiguousIdentifier(call conversation.Call) bool {
	var arguments map[string]any
	if json.Unmarshal(call.Args, &arguments) != nil {
		return false
	}
	messageWords := splitLowerWords(r.current[0].Text())
	for response := range conversation.FilterParts[conversation.Response](r.current[len(r.current)-1]) {
		var items []map[string]any
		if json.Unmarshal([]byte(decodeResultText(response.Body)), &items) != nil {
			continue
		}
		for name, value := range arguments {
			if identifierNamePattern.MatchString(name) && isTiedItem(items, fmt.Sprint(value), messageWords) {
				return true
			}
		}
	}
	return false
}

// isTiedItem reports whether the item that has identifier, and another, have the same words of the message.
func isTiedItem(items []map[string]any, identifier string, messageWords map[string]bool) bool {
	index := slices.IndexFunc(items, func(item map[string]any) bool {
		return slices.ContainsFunc(slices.Collect(maps.Values(item)), func(value any) bool { return fmt.Sprint(value) == identifier })
	})
	if index < 0 {
		return false
	}
	listSharedWords := func(item map[string]any) map[string]bool {
		words := splitLowerWords(fmt.Sprint(slices.Collect(maps.Values(item))))
		maps.DeleteFunc(words, func(word string, _ bool) bool { return !messageWords[word] })
		return words
	}
	shared := listSharedWords(items[index])
	others := slices.Concat(items[:index], items[index+1:])
	return len(shared) > 0 && slices.ContainsFunc(others, func(item map[string]any) bool { return maps.Equal(listSharedWords(item), shared) })
}

func splitLowerWords(text string) map[string]bool {
	words := map[string]bool{}
	for _, word := range marker.SplitWords(strings.ToLower(text)) {
		words[word] = true
	}
	return words
}
