package eval

import (
	"bytes"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"
	"io"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"hearth/internal/rawjson"
)

const (
	// maxDocumentBytes bounds a case file, with its aliases expanded.
	maxDocumentBytes = 32 << 20
	maxDocumentDepth = 80
)

// document is a YAML file as JSON, with the line of each value.
type document struct {
	path  string
	json  []byte
	lines []lineOffset // ascending by offset
}

// lineOffset says that the JSON from offset on comes from a line of the file.
type lineOffset struct{ offset, line int }

// parseDocument converts data, keeping key order and digits.
func parseDocument(path string, data []byte) (*document, error) {
	if text := bytes.TrimPrefix(data, []byte("\uFEFF")); rawjson.Validate(text, maxDocumentDepth) == nil {
		return newJSONDocument(path, text), nil
	}
	loader, err := yaml.NewLoader(bytes.NewReader(data))
	if err != nil {
		return nil, err
	}
	var root, second yaml.Node
	if err = loader.Load(&root); err == nil {
		err = loader.Load(&second)
	}
	if syntaxError, ok := errors.AsType[*yaml.LoadError](err); ok {
		return nil, fmt.Errorf("%s:%d: not valid YAML: %s", path, max(syntaxError.Mark.Line, 1), syntaxError.Message)
	}
	switch {
	case err != nil && !errors.Is(err, io.EOF):
		return nil, fmt.Errorf("%s:1: not valid YAML: %w", path, err)
	case len(root.Content) == 0:
		return nil, fmt.Errorf("%s:1: the file is empty; add a list of cases", path)
	case len(second.Content) > 0 && second.Content[0].ShortTag() != "!!null":
		return nil, fmt.Errorf("%s:%d: a second YAML document starts here; remove the --- line", path, second.Line)
	}
	d := &document{path: path}
	return d, d.appendNode(root.Content[0], 0)
}

// newJSONDocument bypasses the YAML parser, which rejects surrogate pairs and some characters that JSON permits.
func newJSONDocument(path string, text []byte) *document {
	d, offset := &document{path: path, json: text}, 0
	for line := range bytes.Lines(text) {
		d.lines = append(d.lines, lineOffset{offset, len(d.lines) + 1})
		offset += len(line)
	}
	return d
}

func (d *document) appendNode(node *yaml.Node, depth int) error {
	if depth > maxDocumentDepth || len(d.json) > maxDocumentBytes {
		return fmt.Errorf("%s:%d: with its aliases expanded, the file exceeds %d bytes or %d levels", d.path, node.Line, maxDocumentBytes, maxDocumentDepth)
	}
	d.lines = append(d.lines, lineOffset{len(d.json), node.Line})
	switch tag := node.ShortTag(); {
	case node.Kind == yaml.AliasNode:
		return d.appendNode(node.Alias, depth+1)
	case node.Kind != yaml.ScalarNode:
		return d.appendCollection(node, depth)
	case tag == "!!null":
		d.json = append(d.json, "null"...)
	case tag == "!!bool" && slices.Contains([]string{"true", "false"}, strings.ToLower(node.Value)):
		d.json = append(d.json, strings.ToLower(node.Value)...)
	case node.Style == 0 && jsontext.Value(node.Value).Kind() == '0' && jsontext.Value(node.Value).IsValid():
		d.json = append(d.json, node.Value...)
	default:
		d.json = append(d.json, rawjson.Quote(node.Value)...)
	}
	return nil
}

func (d *document) appendCollection(node *yaml.Node, depth int) error {
	isMapping, brackets := node.Kind == yaml.MappingNode, "[]"
	if isMapping {
		brackets = "{}"
	}
	d.json = append(d.json, brackets[0])
	for i, child := range node.Content {
		isKey := isMapping && i%2 == 0
		if i > 0 && (isKey || !isMapping) {
			d.json = append(d.json, ',')
		}
		if !isKey {
			if err := d.appendNode(child, depth+1); err != nil {
				return err
			}
			continue
		}
		if child.Kind != yaml.ScalarNode || child.ShortTag() == "!!merge" {
			return fmt.Errorf("%s:%d: a key must be text, and merge keys (<<) are not supported", d.path, child.Line)
		}
		d.lines = append(d.lines, lineOffset{len(d.json), child.Line})
		d.json = append(append(d.json, rawjson.Quote(child.Value)...), ':')
	}
	d.json = append(d.json, brackets[1])
	return nil
}

// decode fills target, and rejects unknown and duplicate keys.
func (d *document) decode(target any) error {
	err := json.Unmarshal(d.json, target, json.RejectUnknownMembers(true))
	if duplicate, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		return d.newErrorAt(int(duplicate.ByteOffset), duplicate.JSONPointer, "is given twice; keep one")
	}
	failure, ok := errors.AsType[*json.SemanticError](err)
	switch {
	case !ok:
		return err
	case errors.Is(failure.Err, json.ErrUnknownName):
		return d.newError(failure.JSONPointer, "unknown key; use one of %s", strings.Join(listKeys(failure.GoType), ", "))
	case failure.Err != nil:
		return d.newError(failure.JSONPointer, "%v", failure.Err)
	}
	return d.newError(failure.JSONPointer, "must be %s", describeType(failure.GoType))
}

// newError returns "FILE:LINE: FIELD: message" for the value at pointer, or its nearest ancestor.
func (d *document) newError(pointer jsontext.Pointer, format string, args ...any) error {
	decoder, offset, matchedLength := jsontext.NewDecoder(bytes.NewReader(d.json)), 0, 0
	for matchedLength < len(pointer) {
		if _, err := decoder.ReadToken(); err != nil {
			break
		}
		if current := decoder.StackPointer(); len(current) > matchedLength && current.Contains(pointer) {
			offset, matchedLength = int(decoder.InputOffset())-1, len(current)
		}
	}
	return d.newErrorAt(offset, pointer, fmt.Sprintf(format, args...))
}

func (d *document) newErrorAt(offset int, pointer jsontext.Pointer, message string) error {
	line := 1
	for _, entry := range d.lines {
		if entry.offset <= offset {
			line = entry.line
		}
	}
	field := ""
	for token := range pointer.Tokens() {
		if strings.Trim(token, "0123456789") == "" {
			field += "[" + token + "]"
		} else {
			field += "." + token
		}
	}
	if field != "" {
		message = strings.TrimPrefix(field, ".") + ": " + message
	}
	return fmt.Errorf("%s:%d: %s", d.path, line, message)
}

func listKeys(t reflect.Type) (keys []string) {
	for _, field := range reflect.VisibleFields(t) {
		if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name != "" && name != "-" {
			keys = append(keys, name)
		}
	}
	return keys
}

func describeType(t reflect.Type) string {
	switch t.Kind() {
	case reflect.String:
		return "text; put it in quotes"
	case reflect.Bool:
		return "true or false"
	case reflect.Slice:
		return "a list"
	case reflect.Struct, reflect.Map:
		return "a mapping: lines of the form key: value"
	}
	return "a number"
}

// list is a list that may be written as its only item.
type list[T any] []T

// UnmarshalJSONFrom implements json.UnmarshalerFrom.
func (l *list[T]) UnmarshalJSONFrom(decoder *jsontext.Decoder) error {
	if kind := decoder.PeekKind(); kind == '[' || kind == 'n' {
		return json.UnmarshalDecode(decoder, (*[]T)(l))
	}
	*l = make(list[T], 1)
	return json.UnmarshalDecode(decoder, &(*l)[0])
}

// text is any scalar as it was written, so that 42 needs no quotes.
type text string

// UnmarshalJSONFrom implements json.UnmarshalerFrom.
func (t *text) UnmarshalJSONFrom(decoder *jsontext.Decoder) error {
	if kind := decoder.PeekKind(); kind == '{' || kind == '[' {
		return errors.Join(errors.New("must be text; put it in quotes if it holds ': ' or starts with a bracket"), decoder.SkipValue())
	}
	token, err := decoder.ReadToken()
	if err == nil && token.Kind() != 'n' {
		*t = text(token.String())
	}
	return err
}

// compactJSON makes a value from a JSON file equal to that from a YAML file.
func compactJSON(value jsontext.Value) jsontext.Value {
	if value == nil {
		return nil
	}
	return rawjson.Compact(value)
}
