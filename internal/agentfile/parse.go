package agentfile

import (
	"bytes"
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/tailscale/hujson"
	"go.yaml.in/yaml/v4"
)

const (
	// maxExpandedBytes bounds the document, in bytes of text plus nodeBytes a value, with its aliases expanded.
	maxExpandedBytes = 4 * maxFileBytes
	nodeBytes        = 16
	maxDepth         = 80
)

// parseDocument returns the root of the only document in data. Its errors, like the decoder's, begin with a line.
func parseDocument(data []byte) (*yaml.Node, error) {
	lines := bytes.Split(data, []byte("\n"))
	for i, line := range lines {
		if !utf8.Valid(line) || bytes.IndexByte(line, 0) >= 0 {
			return nil, fmt.Errorf("%d: the text is not UTF-8; save the file as UTF-8", i+1)
		}
	}
	remainingBytes := maxExpandedBytes
	// Editors allow comments and trailing commas in JSON. Standardize blanks them in place, so lines keep their numbers.
	text, err := hujson.Standardize(slices.Concat(bytes.TrimPrefix(data, []byte("\uFEFF")), []byte("\n")))
	if err == nil && jsontext.Value(text).Kind() == '{' && jsontext.Value(text).IsValid(jsontext.AllowDuplicateNames(true)) {
		root := parseJSON(text)
		return root, inlineAliases(root, 0, &remainingBytes)
	}
	loader, err := yaml.NewLoader(bytes.NewReader(data))
	if err != nil {
		return nil, err
	}
	var root *yaml.Node
	for {
		var document yaml.Node
		if err := loader.Load(&document); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, describeSyntaxError(err, lines)
		}
		if len(document.Content) == 0 || (value{Node: document.Content[0]}).isNull() {
			continue
		}
		if root != nil {
			return nil, fmt.Errorf("%d: a second YAML document starts here; remove the --- line", document.Line)
		}
		root = document.Content[0]
	}
	if root == nil {
		return nil, errors.New("1: the file is empty; start it with instructions: and your text")
	}
	return root, inlineAliases(root, 0, &remainingBytes)
}

// parseJSON converts a valid JSON object. The YAML parser would reject its
// surrogate pairs, and fold U+0085 and U+2028 as line breaks.
func parseJSON(text []byte) *yaml.Node {
	decoder := jsontext.NewDecoder(bytes.NewReader(text), jsontext.AllowDuplicateNames(true))
	stack := []*yaml.Node{{}}
	for line, offset := 1, int64(0); ; offset = decoder.InputOffset() {
		token, err := decoder.ReadToken()
		if err != nil {
			return stack[0].Content[0]
		}
		line += bytes.Count(text[offset:decoder.InputOffset()], []byte("\n"))
		parent, node := stack[len(stack)-1], &yaml.Node{Kind: yaml.ScalarNode, Value: token.String(), Line: line}
		switch token.Kind() {
		case '}', ']':
			stack = stack[:len(stack)-1]
			continue
		case '{':
			node.Kind, stack = yaml.MappingNode, append(stack, node)
		case '[':
			node.Kind, stack = yaml.SequenceNode, append(stack, node)
		case '"':
			node.Style, node.Tag = yaml.DoubleQuotedStyle, "!!str"
		case 'n':
			node.Tag = "!!null"
		case 't', 'f':
			node.Tag = "!!bool"
		}
		parent.Content = append(parent.Content, node)
	}
}

func describeSyntaxError(err error, lines [][]byte) error {
	var position *yaml.LoadError
	if !errors.As(err, &position) {
		return fmt.Errorf("1: not valid YAML: %w", err)
	}
	if strings.Contains(position.Message, "Unicode character escape") {
		return fmt.Errorf(`%d: not valid YAML: a \u escape is invalid or a surrogate; type the character itself, or use the form \U0001F600`, position.Mark.Line)
	}
	// The parser often notices one line after the cause.
	for n := min(position.Mark.Line, len(lines)); n >= max(position.Mark.Line-1, 1); n-- {
		switch line := bytes.TrimLeft(lines[n-1], " "); {
		case bytes.HasPrefix(line, []byte("\t")):
			return fmt.Errorf("%d: not valid YAML: the line is indented with a tab; use spaces", n)
		case bytes.HasPrefix(line, []byte("```")):
			return fmt.Errorf("%d: not valid YAML: remove the Markdown fence (```)", n)
		case bytes.ContainsRune(line, '\u00a0'):
			return fmt.Errorf("%d: not valid YAML: the line has a no-break space (U+00A0); type an ordinary space", n)
		}
	}
	return fmt.Errorf("%d: not valid YAML: %s; check the indentation, and quote text that holds ': ' or starts with a symbol",
		max(position.Mark.Line, 1), position.Message)
}

// inlineAliases replaces each alias below n with its target, within bounds that also catch an alias to itself.
func inlineAliases(n *yaml.Node, depth int, remainingBytes *int) error {
	if *remainingBytes -= nodeBytes + len(n.Value); *remainingBytes < 0 || depth > maxDepth {
		return fmt.Errorf("%d: the file is too large or too deeply nested once its aliases are expanded; simplify it", n.Line)
	}
	for i, child := range n.Content {
		if child.Kind == yaml.AliasNode {
			n.Content[i] = child.Alias
		}
		if err := inlineAliases(n.Content[i], depth+1, remainingBytes); err != nil {
			return err
		}
	}
	return nil
}
