package jsontable

import (
	"bytes"
	"encoding/json"
	"math/rand/v2"
	"reflect"
	"regexp"
	"strconv"
	"strings"
	"testing"
)

func TestFormat(t *testing.T) {
	for input, expected := range map[string]string{
		`{"orders": [{"id": 1, "item": "towel", "note": null}, {"id": 2, "item": "007"}, {"item": "a|b", "id": 12345678901234567890123, "note": {"gift": true}}], "total": 3}`: `{"orders":[3 rows:
id | item | note
1 | towel | null
2 | "007" |
12345678901234567890123 | "a|b" | {"gift":true}
],"total":3}`,
		`[{"a":"","b":"null"},{"a":"x\ny","b":" x"},{"a":"\u00e9 b","b":"1e999"}]`: "[3 rows:\na | b\n\"\" | \"null\"\n\"x\\ny\" | \" x\"\né b | \"1e999\"\n]",
		`[{"a": 1, "b": 2}, {"a": 3, "b": 4}]`:                                     `[{"a":1,"b":2},{"a":3,"b":4}]`,
		`[{"a": 1}, {"b": 2}, {"c": 3}]`:                                           `[{"a":1},{"b":2},{"c":3}]`,
		`"[{ text"`:                                                                `"[{ text"`,
	} {
		actual, hasTable, err := Format([]byte(input))
		if err != nil || string(actual) != expected || hasTable != strings.Contains(expected, " rows:") {
			t.Errorf("Format(%s) = %s, %t, %v; expected %s", input, actual, hasTable, err, expected)
		}
	}
	for _, input := range []string{`{"a":1,"a":2}`, `[1] and text`, ``} {
		if _, _, err := Format([]byte(input)); err == nil {
			t.Errorf("Format(%q) returned no error", input)
		}
	}
}

// textDecoder reverses Format.
type textDecoder struct{ rest string }

var tableStart = regexp.MustCompile(`^\[(\d+) rows:\n`)

func (d *textDecoder) skipPrefix(prefix string) (found bool) {
	d.rest, found = strings.CutPrefix(d.rest, prefix)
	return found
}

func decodeJSON(text string) (value any, length int) {
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	if err := decoder.Decode(&value); err != nil {
		panic(err)
	}
	return value, int(decoder.InputOffset())
}

func (d *textDecoder) readJSON() any {
	value, length := decodeJSON(d.rest)
	d.rest = d.rest[length:]
	return value
}

// readRow returns the cells of a line by column index.
func (d *textDecoder) readRow() map[int]any {
	cells := map[int]any{}
	for column := 0; ; column++ {
		if !strings.HasPrefix(d.rest, " |") && d.rest[0] != '\n' {
			d.skipPrefix(" ")
			line, _, _ := strings.Cut(d.rest, "\n")
			cell, _, _ := strings.Cut(line, " |")
			if strings.ContainsAny(cell[:1], `"[{`) || json.Valid([]byte(cell)) {
				cells[column] = d.readJSON()
			} else {
				cells[column], d.rest = cell, d.rest[len(cell):]
			}
		}
		if !d.skipPrefix(" |") {
			d.skipPrefix("\n")
			return cells
		}
	}
}

func (d *textDecoder) readValue() any {
	elements, members := []any{}, map[string]any{}
	switch match := tableStart.FindStringSubmatch(d.rest); {
	case match != nil:
		d.skipPrefix(match[0])
		rowCount, _ := strconv.Atoi(match[1])
		columns := d.readRow()
		for range rowCount {
			row := map[string]any{}
			for column, cell := range d.readRow() {
				row[columns[column].(string)] = cell
			}
			elements = append(elements, row)
		}
		d.skipPrefix("]")
		return elements
	case d.skipPrefix("["):
		for ; !d.skipPrefix("]"); d.skipPrefix(",") {
			elements = append(elements, d.readValue())
		}
		return elements
	case d.skipPrefix("{"):
		for ; !d.skipPrefix("}"); d.skipPrefix(",") {
			key := d.readJSON().(string)
			d.skipPrefix(":")
			members[key] = d.readValue()
		}
		return members
	}
	return d.readJSON()
}

func assertRoundTrip(t *testing.T, data []byte) (hasTable bool) {
	t.Helper()
	text, hasTable, err := Format(data)
	if err != nil {
		return false
	}
	expected, _ := decodeJSON(string(data))
	decoder := textDecoder{string(text)}
	if actual := decoder.readValue(); !reflect.DeepEqual(actual, expected) || decoder.rest != "" {
		t.Fatalf("%s became %s, which decodes to %v", data, text, actual)
	}
	return hasTable
}

func generateString(random *rand.Rand) string {
	fragments := []string{"", "a", "b c", " ", "|", " | ", "\n", "\r", `"`, `\`, "1", "-0", "1e999", ".5", "null", "true", "[", "]", "{", "[3 rows:", "é", "\u2028", "\u00a0", ","}
	return fragments[random.IntN(len(fragments))] + fragments[random.IntN(len(fragments))*random.IntN(2)]
}

func generateValue(random *rand.Rand, depth int) any {
	switch kind := random.IntN(8); {
	case depth > 0 && kind < 3:
		keys, rows := []string{generateString(random), generateString(random), generateString(random), "id"}, make([]any, random.IntN(6))
		for i := range rows {
			row := map[string]any{}
			for _, key := range keys {
				row[key] = generateValue(random, random.IntN(depth))
			}
			delete(row, keys[random.IntN(len(keys))]+strings.Repeat("absent", random.IntN(2)))
			rows[i] = row
		}
		return rows
	case depth > 0 && kind == 3:
		return map[string]any{generateString(random): generateValue(random, depth-1), "list": []any{generateValue(random, depth-1)}}
	case kind < 6:
		return generateString(random)
	}
	scalars := []any{nil, true, false, json.Number("-0.10"), json.Number("123456789012345678901234567890"), json.Number("1e999")}
	return scalars[random.IntN(len(scalars))]
}

func TestRoundTrip(t *testing.T) {
	random, tableCount := rand.New(rand.NewPCG(1, 2)), 0
	for range 1500 {
		data, _ := json.MarshalIndent(generateValue(random, 3), "", " ")
		if assertRoundTrip(t, data) {
			tableCount++
		}
	}
	if tableCount < 200 {
		t.Errorf("only %d values had a table, expected at least 200", tableCount)
	}
}

func FuzzRoundTrip(f *testing.F) {
	f.Add([]byte(`{"r":[{"a":1,"b":"x"},{"a":"2","b":[{}]},{"b":null}]}`))
	f.Fuzz(func(t *testing.T, data []byte) { assertRoundTrip(t, bytes.Clone(data)) })
}
