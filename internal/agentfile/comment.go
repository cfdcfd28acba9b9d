package agentfile

import (
	"slices"
	"strings"
	"unicode"

	"go.yaml.in/yaml/v4"
)

// In YAML, " #" ends an unquoted value, so "Ask about ticket #123" would lose its
// end without an error. This file finds comments that are likely part of a value.

var (
	proseKeys   = []string{"instructions", "description", "title"}
	literalKeys = []string{"args", "stop", "enum", "default", "const", "pattern", "$ref"}
)

// source is the text of a file, indexed as yaml.Node.Line and Column are.
type source struct {
	text        []rune
	lineOffsets []int
}

func newSource(data []byte) source {
	s := source{text: []rune(strings.TrimPrefix(string(data), "\uFEFF") + "\n"), lineOffsets: []int{0}}
	for offset, r := range s.text {
		if r == '\n' {
			s.lineOffsets = append(s.lineOffsets, offset+1)
		}
	}
	return s
}

// skipRunes returns the first offset from offset on whose rune is not in runeSet.
func (s source) skipRunes(offset int, runeSet string) int {
	for offset < len(s.text) && strings.ContainsRune(runeSet, s.text[offset]) {
		offset++
	}
	return offset
}

// findTruncatingComment returns the line of a comment that is likely part of the
// plain scalar node, or 0. After any value, that is a # without a space behind it.
// In prose it is also a # in mid-sentence, or one that starts a line of the value.
func (s source) findTruncatingComment(node *yaml.Node, isProse bool) int {
	if node.Kind != yaml.ScalarNode || node.Style != 0 || node.Column == 0 || node.Line >= len(s.lineOffsets) {
		return 0
	}
	lineStart := s.lineOffsets[node.Line-1]
	end := lineStart + node.Column - 1
	for _, r := range node.Value {
		for !unicode.IsSpace(r) && end < len(s.text) {
			if end++; s.text[end-1] == r {
				break
			}
		}
	}
	if isProse && node.HeadComment != "" {
		return node.Line - 1
	}
	comment := s.skipRunes(end, " \t\r\n")
	if comment >= len(s.text) || s.text[comment] != '#' {
		return 0
	}
	line, _ := slices.BinarySearch(s.lineOffsets, comment+1)
	var isTruncating bool
	if commentLineStart := s.lineOffsets[line-1]; commentLineStart > end {
		isTruncating = isProse && comment-commentLineStart >= min(s.skipRunes(lineStart, " -")-lineStart+1, node.Column-1)
	} else {
		isMidSentence := comment == end+1 && strings.TrimRight(node.Value, ".!?") == node.Value && node.Value != ""
		isTruncating = !unicode.IsSpace(s.text[comment+1]) || isProse && isMidSentence
	}
	if !isTruncating {
		return 0
	}
	return line
}

// rejectTruncatingComment fails if a comment likely truncates v, or an item of the list v.
func (d *decoder) rejectTruncatingComment(v value, isProse bool) {
	nodes := []*yaml.Node{v.Node}
	if v.isList() {
		nodes = v.Content
	}
	for _, node := range nodes {
		if line := d.source.findTruncatingComment(node, isProse); line > 0 {
			d.recordError(value{&yaml.Node{Line: line}, v.field}, "YAML reads the # on this line as a comment and drops the text after it; "+
				"put the value in quotes or in a | block, or if it is a comment, move it above the key")
		}
	}
}
