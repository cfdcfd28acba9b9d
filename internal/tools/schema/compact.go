package schema

import (
	"slices"
	"strings"
	"unicode"
)

// This file removes from a tool's simplified schema the tokens that do not bear on a call.

// minGeneratedPatternBytes is the length from which a pattern beside a format is taken for a library's spelling of that format.
const minGeneratedPatternBytes = 64

// redundantValues lists, as JSON, the values with which a keyword says nothing.
var redundantValues = map[string][]string{
	"required": {"[]"}, "examples": {"[]"}, "description": {`""`}, "title": {`""`}, "default": {"null"},
	"minLength": {"0"}, "minItems": {"0"}, "minProperties": {"0"},
	"uniqueItems": {"false"}, "deprecated": {"false"}, "nullable": {"false"}, "readOnly": {"false"},
	"format": {`"int32"`, `"int64"`, `"float"`, `"double"`, `"enum"`, `""`},
	// The ranges of machine integers, which schema generators put on every number.
	"minimum": {"-2147483648", "-" + maxSafeInteger, "-9223372036854775808"},
	"maximum": {"2147483647", "4294967295", maxSafeInteger, "9223372036854775807", "18446744073709551615"},
}

// generatorKeywords are addressed to code generators and forms.
var generatorKeywords = []string{"discriminator", "propertyOrdering", "externalDocs", "xml", "writeOnly", "strict"}

// removeRedundantKeywords removes the keywords of n that say nothing, whatever else n has.
func removeRedundantKeywords(n *node) {
	n.members = slices.DeleteFunc(n.members, func(m member) bool {
		if values := redundantValues[m.key]; values != nil {
			return slices.Contains(values, string(m.value.appendJSON(nil)))
		}
		isExtension := strings.HasPrefix(m.key, "x-") && !strings.Contains(m.key, "enum") && !strings.Contains(strings.ToLower(m.key), "description")
		return isExtension || slices.Contains(generatorKeywords, m.key)
	})
}

// compactParameters compacts the simplified schema of a tool's arguments in place.
func compactParameters(root *node) {
	root.removeMembers("title") // the name of a generated class
	compactSubschema(root, "")
	for _, definition := range root.getMember("$defs").listMembers() {
		compactSubschema(definition.value, "")
	}
}

// compactSubschema compacts n, which describes the property name or a part of it.
func compactSubschema(n *node, name string) {
	for _, property := range n.getMember("properties").listMembers() {
		compactSubschema(property.value, property.key)
	}
	for _, key := range []string{"items", "prefixItems", "additionalProperties", "anyOf", "oneOf"} {
		if value := n.getMember(key); value != nil {
			for _, subschema := range listSubschemas(value, false, "") {
				compactSubschema(subschema.value, name)
			}
		}
	}
	mergeAlternatives(n)
	compactAnnotations(n, name)
	// The grammar closes an object that lists properties, and leaves open one that does not.
	hasProperties := n.getMember("properties") != nil
	if additional := n.getMember("additionalProperties"); additional.isBoolean() && additional.isTrue() != hasProperties {
		n.removeMembers("additionalProperties")
	}
	if format := n.getMember("format"); format != nil && format.text != "time" && len(n.getMember("pattern").getText()) >= minGeneratedPatternBytes {
		n.removeMembers("pattern")
	}
}

// compactAnnotations removes a title or description that repeats name, and a title that repeats the description.
func compactAnnotations(n *node, name string) {
	description := CompactText(n.getMember("description").getText())
	if description == "" || hasSameWords(description, name) {
		n.removeMembers("description")
	} else {
		n.setMember("description", newString(description))
	}
	if title := n.getMember("title").getText(); hasSameWords(title, name) || hasSameWords(title, description) {
		n.removeMembers("title")
	}
}

// hasSameWords reports whether a and b differ only in case and separators, as "Order ID" and order_id do.
func hasSameWords(a, b string) bool {
	dropSeparator := func(r rune) rune {
		if unicode.IsSpace(r) || strings.ContainsRune("_-.", r) {
			return -1
		}
		return r
	}
	return strings.EqualFold(strings.Map(dropSeparator, a), strings.Map(dropSeparator, b))
}

// mergeAlternatives replaces the anyOf or oneOf of n by a type list or an enum, where that means the same.
func mergeAlternatives(n *node) {
	branches := listBranches(n)
	if len(branches) == 0 || n.getMember("anyOf") != nil && n.getMember("oneOf") != nil {
		return
	}
	merged := mergeBranches(branches)
	if merged == nil {
		return
	}
	n.removeMembers("anyOf", "oneOf")
	for _, m := range n.members {
		if own := merged.getMember(m.key); m.key == "description" && own != nil && own.text != m.value.text {
			merged.setMember(m.key, newString(m.value.text+" "+own.text))
		} else if own == nil || m.key == "default" || m.key == "title" {
			merged.setMember(m.key, m.value)
		}
	}
	n.members = merged.members
}

// mergeBranches returns one subschema that allows what branches do, or nil. At most one
// branch may have more than a type, unless all have only a type and allowed values.
func mergeBranches(branches []*node) *node {
	var types []string
	var values, constrained []*node
	isEnum := true
	for _, branch := range branches {
		types = append(types, listTypes(branch)...)
		if hasOnlyKeywords(branch, "type") && branch.getMember("type").equalsString("null") {
			continue
		}
		values = append(values, listAllowedValues(branch)...)
		isEnum = isEnum && len(listAllowedValues(branch)) > 0 && hasOnlyKeywords(branch, "type", "enum", "const")
		if !hasOnlyKeywords(branch, "type") {
			constrained = append(constrained, branch)
		}
	}
	merged := newObject(member{"type", nil})
	isNullableOnly := len(branches) == 2 && slices.ContainsFunc(branches, func(n *node) bool { return n.getMember("type").equalsString("null") })
	switch {
	case len(branches) == 1 && branches[0].getMember("$ref") == nil:
		return branches[0]
	case len(constrained) == 0:
	case isEnum:
		merged.setMember("enum", newArray(values...))
		for _, value := range values {
			types = append(types, value.getTypeName())
		}
	case isNullableOnly && len(constrained) == 1 && canAddNullType(constrained[0]):
		merged.members = slices.Clone(constrained[0].members)
	default:
		return nil
	}
	setTypes(merged, types)
	if slices.Contains(types, "null") {
		allowNullInEnum(merged)
	}
	return merged
}

// canAddNullType reports whether the grammar allows null for n once "null" is among its types.
func canAddNullType(n *node) bool {
	return n.getMember("type") != nil && n.getMember("const") == nil && len(listBranches(n)) == 0
}

func hasOnlyKeywords(n *node, keys ...string) bool {
	return !slices.ContainsFunc(n.members, func(m member) bool { return !slices.Contains(keys, m.key) })
}

// CompactText removes from a description the white space that a docstring leaves: the indentation
// that its lines share, trailing spaces and repeated blank lines.
func CompactText(text string) string {
	var lines []string
	sharedIndent := len(text)
	for line := range strings.Lines(text) {
		line = strings.TrimRightFunc(line, unicode.IsSpace)
		if line != "" && len(lines) > 0 { // a docstring's first line is not indented
			sharedIndent = min(sharedIndent, len(line)-len(strings.TrimLeft(line, " \t")))
		}
		if line != "" || len(lines) == 0 || lines[len(lines)-1] != "" {
			lines = append(lines, line)
		}
	}
	for i := 1; i < len(lines); i++ {
		lines[i] = lines[i][min(sharedIndent, len(lines[i])):]
	}
	return strings.TrimSpace(strings.Join(lines, "\n"))
}
