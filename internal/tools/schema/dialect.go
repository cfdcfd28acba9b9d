package schema

import (
	"encoding/json/jsontext"
	"slices"
	"strings"
)

// This file rewrites the dialects that tools are written in (OpenAPI 3.0, Gemini and ML Kit,
// drafts 3 and 4, Python's type names) as standard JSON Schema.

// typeAliases maps a lower-case type name to the standard one. The empty name stands for any type.
var typeAliases = map[string]string{
	"str": "string", "int": "integer", "long": "integer", "float": "number", "double": "number", "bool": "boolean",
	"dict": "object", "list": "array", "tuple": "array", "none": "null", "any": "", "type_unspecified": "",
}

// keywordAliases are the spellings of Gemini's Python SDK.
var keywordAliases = map[string]string{
	"any_of": "anyOf", "additional_properties": "additionalProperties", "property_ordering": "propertyOrdering",
	"min_items": "minItems", "max_items": "maxItems", "min_length": "minLength", "max_length": "maxLength",
	"min_properties": "minProperties", "max_properties": "maxProperties",
}

var (
	countKeywords = []string{"minItems", "maxItems", "minLength", "maxLength", "minProperties", "maxProperties"}
	// nullableKeywords are those for which null is a value, and not an absent keyword.
	nullableKeywords = []string{"const", "default"}
	// boundKeywords pairs each bound with its exclusive form.
	boundKeywords = [][2]string{{"minimum", "exclusiveMinimum"}, {"maximum", "exclusiveMaximum"}}
)

// draft is the version of JSON Schema that a schema is read as.
type draft int

const (
	draft4 draft = iota // rewritten as draft 6
	draft6Or7
	draft2019
	draft2020
)

// readDraft returns the draft that root declares, and leaves in root a $schema that the validator has built in.
func readDraft(root *node) draft {
	uri := root.getMember("$schema").getText()
	switch {
	case strings.Contains(uri, "://spec.openapis.org/oas/"):
		root.removeMembers("$schema")
	case !isMetaschemaURL(uri):
	case strings.Contains(uri, "/draft-03/"), strings.Contains(uri, "/draft-04/"):
		root.setMember("$schema", newString("http://json-schema.org/draft-06/schema#"))
		return draft4
	case strings.Contains(uri, "/draft-0"):
		return draft6Or7
	case strings.Contains(uri, "/2019-09/"):
		return draft2019
	}
	return draft2020
}

// normalizeDialect rewrites the keywords of the subschema n in place. It is idempotent.
func normalizeDialect(n *node, d draft) {
	n.members = slices.DeleteFunc(n.members, func(m member) bool {
		return m.value.kind == 'n' && !slices.Contains(nullableKeywords, m.key)
	})
	for i, m := range n.members {
		if keyword := keywordAliases[m.key]; keyword != "" {
			n.renameMember(m.key, keyword)
		}
		if slices.Contains(countKeywords, n.members[i].key) {
			n.members[i].value = unquoteNumber(m.value) // protocol buffers write an int64 as a string
		}
	}
	if d == draft4 && n.getMember("id").getText() != "" {
		n.renameMember("id", "$id")
	}
	if items := n.getMember("items"); d == draft2020 && items != nil && items.kind == '[' {
		n.renameMember("items", "prefixItems")
		n.renameMember("additionalItems", "items")
	}
	normalizeTypes(n)
	normalizeBounds(n)
	normalizeRequired(n)
	normalizeNullable(n)
}

// unquoteNumber returns the number that the string n spells, or else n.
func unquoteNumber(n *node) *node {
	if value := jsontext.Value(n.getText()); value.Kind() == '0' && value.IsValid() && isNumberWithinLimits(n.text) {
		return &node{kind: '0', text: strings.TrimSpace(n.text)}
	}
	return n
}

func normalizeTypes(n *node) {
	var names []string
	for _, name := range listTypes(n) {
		name = strings.ToLower(strings.TrimSpace(name))
		if standardName, isAlias := typeAliases[name]; isAlias && standardName == "" {
			n.removeMembers("type")
			return
		} else if isAlias {
			name = standardName
		}
		names = append(names, name)
	}
	setTypes(n, names)
	// Gemini's enum holds strings whatever the type.
	if enum := n.getMember("enum"); enum != nil && (slices.Equal(names, []string{"integer"}) || slices.Equal(names, []string{"number"})) {
		for i, value := range enum.items {
			enum.items[i] = unquoteNumber(value)
		}
	}
}

// setTypes sets the type keyword of n to the distinct names, unless there are none.
func setTypes(n *node, names []string) {
	switch types := newDistinctStrings(names); len(types.items) {
	case 0:
	case 1:
		n.setMember("type", types.items[0])
	default:
		n.setMember("type", types)
	}
}

func newDistinctStrings(texts []string) *node {
	array, isListed := newArray(), map[string]bool{}
	for _, text := range texts {
		if !isListed[text] {
			isListed[text] = true
			array.items = append(array.items, newString(text))
		}
	}
	return array
}

// normalizeBounds rewrites "minimum: 0, exclusiveMinimum: true" as "exclusiveMinimum: 0".
func normalizeBounds(n *node) {
	for _, keywords := range boundKeywords {
		if isExclusive := n.getMember(keywords[1]); isExclusive.isBoolean() {
			n.removeMembers(keywords[1])
			if isExclusive.kind == 't' {
				n.renameMember(keywords[0], keywords[1])
			}
		}
	}
}

// normalizeRequired moves a property's "required: true" into the list of its object, and removes duplicates there.
func normalizeRequired(n *node) {
	if n.getMember("required").isBoolean() { // the enclosing object has read it
		n.removeMembers("required")
	}
	var names []string
	required := n.getMember("required")
	if required != nil && (required.kind != '[' || slices.ContainsFunc(required.items, func(name *node) bool { return name.kind != '"' })) {
		return // the metaschema rejects it
	}
	for _, name := range required.listItems() {
		names = append(names, name.text)
	}
	for _, property := range n.getMember("properties").listMembers() {
		if property.value.getMember("required").isTrue() {
			names = append(names, property.key)
		}
	}
	if len(names) > 0 {
		n.setMember("required", newDistinctStrings(names))
	}
}

// normalizeNullable rewrites "nullable: true" so that the type, the enum and the combined subschemas of n allow null.
func normalizeNullable(n *node) {
	if !n.getMember("nullable").isTrue() {
		return
	}
	n.removeMembers("nullable")
	if types := listTypes(n); len(types) > 0 {
		setTypes(n, append(types, "null"))
	}
	allowNullInEnum(n)
	combined := newObject()
	for _, key := range []string{"$ref", "allOf", "anyOf", "oneOf"} {
		if value := n.getMember(key); value != nil {
			combined.setMember(key, value)
			n.removeMembers(key)
		}
	}
	if len(combined.members) > 0 {
		n.setMember("anyOf", newArray(combined, newObject(member{"type", newString("null")})))
	}
}

func allowNullInEnum(n *node) {
	values := n.getMember("enum").listItems()
	if len(values) > 0 && !slices.ContainsFunc(values, func(value *node) bool { return value.kind == 'n' }) {
		n.setMember("enum", newArray(append(slices.Clone(values), &node{kind: 'n', text: "null"})...))
	}
}
