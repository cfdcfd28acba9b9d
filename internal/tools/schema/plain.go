package schema

import (
	"regexp"
	"slices"
	"strings"
)

// Building a validator takes most of the time and memory of declaring a tool, and few of a large set's
// tools are ever called. So a plain schema, one that certainly compiles, gets its validator at each call.

// maxPlainSubschemas keeps the time to compile a plain schema within a few milliseconds.
const maxPlainSubschemas = 64

var (
	plainCount     = regexp.MustCompile(`^(0|[1-9]\d{0,8})$`)
	plainReference = regexp.MustCompile(`^#(/[\w$.-]+)*$`)
	plainDrafts    = []string{"http://json-schema.org/draft-07/schema#", "https://json-schema.org/draft/2020-12/schema"}
)

// isPlain reports whether the schema has only common keywords, each with a value that every draft allows.
func (a *Analysis) isPlain() bool {
	return len(a.subschemas) <= maxPlainSubschemas && !slices.ContainsFunc(a.subschemas, func(n *node) bool {
		return !n.isBoolean() && (n.kind != '{' || slices.ContainsFunc(n.members, func(m member) bool { return !isPlainKeyword(m, n == a.root) }))
	})
}

// isPlainKeyword checks the value of m, but not the subschemas in it.
func isPlainKeyword(m member, isRoot bool) bool {
	switch value := m.value; m.key {
	case "type":
		return value.kind == '"' && isTypeName(value) || hasDistinctItems(value, isTypeName)
	case "enum":
		return hasDistinctItems(value, func(n *node) bool { return n.kind == '"' || n.kind == 'n' || plainCount.MatchString(n.text) })
	case "required":
		return value.kind == '[' && len(value.items) == 0 || hasDistinctItems(value, func(n *node) bool { return n.kind == '"' })
	case "description", "title", "format", "pattern":
		return value.kind == '"'
	case "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum":
		return value.kind == '0'
	case "uniqueItems", "deprecated", "readOnly", "writeOnly":
		return value.isBoolean()
	case "properties", "$defs", "definitions":
		return value.kind == '{'
	case "items", "additionalProperties", "propertyNames", "not":
		return value.kind != '['
	case "anyOf", "oneOf", "allOf":
		return len(value.items) > 0
	case "examples":
		return value.kind == '['
	case "$ref":
		return plainReference.MatchString(value.getText())
	case "$schema":
		return isRoot && slices.Contains(plainDrafts, value.getText())
	case "default", "const", "example", "nullable":
		return true
	}
	return strings.HasPrefix(m.key, "x-") || slices.Contains(countKeywords, m.key) && m.value.kind == '0' && plainCount.MatchString(m.value.text)
}

func isTypeName(n *node) bool { return typeNames[n.getText()] != "" }

// hasDistinctItems reports whether n is an array of one or more scalars that are all allowed, and differ in their text.
func hasDistinctItems(n *node, isAllowed func(*node) bool) bool {
	texts := make(map[string]bool, len(n.items))
	for _, item := range n.items {
		if texts[item.text] || !isAllowed(item) {
			return false
		}
		texts[item.text] = true
	}
	return len(texts) > 0
}
