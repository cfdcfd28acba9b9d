package schema

import (
	"bytes"
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"hearth/internal/rawjson"
)

const (
	maxDepth = 64
	// maxModelDepth is that of jsontext: inlining references deepens a schema.
	maxModelDepth = 10_000
	// Numbers are compared as exact fractions, whose cost grows with digits and exponent.
	maxDigits   = 400
	maxExponent = 400
)

// node is a JSON value that keeps key order and digits.
type node struct {
	kind    jsontext.Kind
	text    string // a string's value; any other scalar as written
	members []member
	items   []*node
}

type member struct {
	key   string
	value *node
}

func newString(s string) *node          { return &node{kind: '"', text: s} }
func newObject(members ...member) *node { return &node{kind: '{', members: members} }
func newArray(items ...*node) *node     { return &node{kind: '[', items: items} }

// parseJSON reads exactly one value. It rejects duplicate keys, which parsers interpret differently.
func parseJSON(raw []byte) (*node, error) { return parseJSONWithDepth(raw, maxDepth) }

func parseJSONWithDepth(raw []byte, maxDepth int) (*node, error) {
	decoder := jsontext.NewDecoder(bytes.NewBuffer(raw))
	n, err := readNode(decoder, maxDepth)
	if err == nil {
		if _, err := decoder.ReadToken(); !errors.Is(err, io.EOF) {
			return nil, errors.New("not valid JSON: text follows the value")
		}
		return n, nil
	}
	syntaxErr, isSyntaxError := errors.AsType[*jsontext.SyntacticError](err)
	switch {
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return nil, errors.New("not valid JSON: it ends before the value is complete")
	case errors.Is(err, jsontext.ErrDuplicateName) && isSyntaxError:
		return nil, fmt.Errorf("the key %q appears twice; give it once", truncateText(syntaxErr.JSONPointer.LastToken()))
	case isSyntaxError:
		return nil, fmt.Errorf("not valid JSON at byte %d: %w", syntaxErr.ByteOffset, syntaxErr.Err)
	}
	return nil, err
}

func readNode(decoder *jsontext.Decoder, maxDepth int) (*node, error) {
	token, err := decoder.ReadToken()
	if err != nil {
		return nil, err
	}
	n := &node{kind: token.Kind()}
	if n.kind != '{' && n.kind != '[' {
		n.text = token.String()
		if n.kind == '0' && !isNumberWithinLimits(n.text) {
			return nil, fmt.Errorf("the number %s is out of range; use at most %d digits, an exponent within ±%d and a magnitude below 1.8e308",
				truncateText(n.text), maxDigits, maxExponent)
		}
		return n, nil
	}
	if decoder.StackDepth() > maxDepth {
		return nil, fmt.Errorf("nested more than %d levels deep; make it flatter", maxDepth)
	}
	for decoder.PeekKind() != '}' && decoder.PeekKind() != ']' {
		child, err := readNode(decoder, maxDepth)
		if err != nil {
			return nil, err
		}
		if n.kind == '[' {
			n.items = append(n.items, child)
			continue
		}
		value, err := readNode(decoder, maxDepth)
		if err != nil {
			return nil, err
		}
		n.members = append(n.members, member{child.text, value})
	}
	_, err = decoder.ReadToken()
	return n, err
}

func isNumberWithinLimits(literal string) bool {
	if i := strings.IndexAny(literal, "eE"); i >= 0 {
		if e, err := strconv.Atoi(literal[i+1:]); err != nil || e > maxExponent || e < -maxExponent {
			return false
		}
	}
	return len(literal) <= maxDigits && !rawjson.OverflowsFloat64(literal)
}

// getMember returns nil for an absent key, also on a nil node.
func (n *node) getMember(key string) *node {
	for _, m := range n.listMembers() {
		if m.key == key {
			return m.value
		}
	}
	return nil
}

func (n *node) listMembers() []member {
	if n == nil {
		return nil
	}
	return n.members
}

func (n *node) listItems() []*node {
	if n == nil {
		return nil
	}
	return n.items
}

func (n *node) equalsString(s string) bool { return n != nil && n.kind == '"' && n.text == s }

func (n *node) isTrue() bool    { return n != nil && n.kind == 't' }
func (n *node) isBoolean() bool { return n != nil && (n.kind == 't' || n.kind == 'f') }

// renameMember does nothing if n already has newKey.
func (n *node) renameMember(oldKey, newKey string) {
	if i := slices.IndexFunc(n.members, func(m member) bool { return m.key == oldKey }); i >= 0 && n.getMember(newKey) == nil {
		n.members[i].key = newKey
	}
}

// containsString reports whether n is an array that has the item s.
func (n *node) containsString(s string) bool {
	return slices.ContainsFunc(n.listItems(), func(item *node) bool { return item.equalsString(s) })
}

// getText returns "" unless n is a string.
func (n *node) getText() string {
	if n == nil || n.kind != '"' {
		return ""
	}
	return n.text
}

// getTypeName returns the JSON Schema type of the value n.
func (n *node) getTypeName() string {
	if n.kind == '0' && !strings.ContainsAny(n.text, ".eE") {
		return "integer"
	}
	return kindTypeNames[n.kind]
}

var kindTypeNames = map[jsontext.Kind]string{'n': "null", 't': "boolean", 'f': "boolean", '0': "number", '"': "string", '[': "array", '{': "object"}

// setMember replaces a key's value in place, or appends it.
func (n *node) setMember(key string, value *node) {
	for i, m := range n.members {
		if m.key == key {
			n.members[i].value = value
			return
		}
	}
	n.members = append(n.members, member{key, value})
}

func (n *node) removeMembers(keys ...string) {
	n.members = slices.DeleteFunc(n.members, func(m member) bool { return slices.Contains(keys, m.key) })
}

// containsKey reports whether key occurs at any depth.
func (n *node) containsKey(key string) bool {
	return slices.ContainsFunc(n.members, func(m member) bool { return m.key == key || m.value.containsKey(key) }) ||
		slices.ContainsFunc(n.items, func(item *node) bool { return item.containsKey(key) })
}

// countValues returns the number of values in n, including n.
func (n *node) countValues() int {
	total := 1
	for _, m := range n.members {
		total += m.value.countValues()
	}
	for _, item := range n.items {
		total += item.countValues()
	}
	return total
}

// appendJSON appends n as compact JSON.
func (n *node) appendJSON(dst []byte) []byte {
	switch n.kind {
	case '{':
		dst = append(dst, '{')
		for i, m := range n.members {
			if i > 0 {
				dst = append(dst, ',')
			}
			dst = m.value.appendJSON(append(newString(m.key).appendJSON(dst), ':'))
		}
		return append(dst, '}')
	case '[':
		dst = append(dst, '[')
		for i, item := range n.items {
			if i > 0 {
				dst = append(dst, ',')
			}
			dst = item.appendJSON(dst)
		}
		return append(dst, ']')
	case '"':
		dst, _ = jsontext.AppendQuote(dst, n.text) // the text came from valid JSON
		return dst
	}
	return append(dst, n.text...)
}
