// Package jsontable writes JSON in few tokens for a language model: minified, with each
// array of like objects as a table. Only white space and the order of a row's members are lost.
//
//	{"orders":[3 rows:
//	id | item | note
//	1 | towel | null
//	2 | "007" |
//	3 | soap | {"gift":true}
//	],"total":3}
//
// A cell is empty for a missing member, a JSON value, or a string without its
// quotes if that cannot be read as either.
package jsontable

import (
	"bytes"
	"encoding/json/jsontext"
	"fmt"
	"iter"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"hearth/internal/rawjson"
)

const (
	// minRows is the row count from which a table saves more than its header costs.
	minRows = 3
	// maxColumns bounds how many separators a model must count to find a cell's column.
	maxColumns = 10
)

// Format returns the text for data, and whether it has a table. Without one, the text is JSON.
// It returns an error if data is not JSON or has duplicate keys.
func Format(data []byte) (text []byte, hasTable bool, err error) {
	if err := rawjson.Validate(data, rawjson.MaxValueDepth); err != nil {
		return nil, false, err
	}
	text = appendValue(nil, rawjson.Compact(data))
	return text, bytes.ContainsRune(text, '\n'), nil
}

// appendValue appends the text for value, which is compact.
func appendValue(text []byte, value jsontext.Value) []byte {
	if value.Kind() == '"' || !bytes.Contains(value, []byte("[{")) {
		return append(text, value...)
	}
	if columns, rowCount := findColumns(value); rowCount > 0 {
		return appendTable(text, value, columns, rowCount)
	}
	text = append(text, value[0])
	for key, child := range iterateChildren(value) {
		if key != nil {
			text = append(append(text, key...), ':')
		}
		text = append(appendValue(text, child), ',')
	}
	text[len(text)-1] = value[len(value)-1]
	return text
}

// iterateChildren yields the quoted keys and the values of a valid, compact object, or nil and the elements of an array.
func iterateChildren(container jsontext.Value) iter.Seq2[[]byte, jsontext.Value] {
	return func(yield func([]byte, jsontext.Value) bool) {
		decoder := jsontext.NewDecoder(bytes.NewBuffer(container), jsontext.AllowDuplicateNames(true))
		readValue := func() []byte {
			value, _ := decoder.ReadValue()
			end := int(decoder.InputOffset())
			return container[end-len(value) : end]
		}
		_, _ = decoder.ReadToken()
		for decoder.PeekKind() != ']' && decoder.PeekKind() != '}' {
			var key []byte
			if container.Kind() == '{' {
				key = readValue()
			}
			if !yield(key, readValue()) {
				return
			}
		}
	}
}

// findColumns returns the quoted keys of value's objects. rowCount is 0 unless value suits a
// table: its elements are objects, and they fill at least three quarters of the cells.
func findColumns(value jsontext.Value) (columns []string, rowCount int) {
	if value.Kind() != '[' {
		return nil, 0
	}
	cellCount := 0
	for _, row := range iterateChildren(value) {
		if row.Kind() != '{' {
			return nil, 0
		}
		for key := range iterateChildren(row) {
			if !slices.Contains(columns, string(key)) {
				columns = append(columns, string(key))
			}
			if len(columns) > maxColumns {
				return nil, 0
			}
			cellCount++
		}
		rowCount++
	}
	if rowCount < minRows || len(columns) < 2 || 4*cellCount < 3*rowCount*len(columns) {
		return nil, 0
	}
	return columns, rowCount
}

func appendTable(text []byte, array jsontext.Value, columns []string, rowCount int) []byte {
	text = fmt.Appendf(text, "[%d rows:\n", rowCount)
	cells := make([]jsontext.Value, len(columns))
	for i, column := range columns {
		cells[i] = jsontext.Value(column)
	}
	text = appendRow(text, cells)
	for _, row := range iterateChildren(array) {
		clear(cells)
		for key, value := range iterateChildren(row) {
			cells[slices.Index(columns, string(key))] = value
		}
		text = appendRow(text, cells)
	}
	return append(text, ']')
}

func appendRow(text []byte, cells []jsontext.Value) []byte {
	for i, cell := range cells {
		if i > 0 {
			text = append(text, " |"...)
		}
		if i > 0 && cell != nil {
			text = append(text, ' ')
		}
		if cell.Kind() == '"' && isUnambiguous(string(cell[1:len(cell)-1])) {
			cell = cell[1 : len(cell)-1]
		}
		text = append(text, cell...)
	}
	return append(text, '\n')
}

// isUnambiguous reports whether the inside of a JSON string still reads as that string without its quotes.
func isUnambiguous(text string) bool {
	if text == "" || text != strings.TrimSpace(text) || strings.ContainsAny(text[:1], "[]{") || slices.Contains([]string{"null", "true", "false"}, text) {
		return false
	}
	if number, err := strconv.ParseFloat(text, 64); err == nil || number != 0 { // infinite on overflow
		return false
	}
	return !strings.ContainsFunc(text, func(r rune) bool { return r == '|' || r == '\\' || !unicode.IsGraphic(r) })
}
