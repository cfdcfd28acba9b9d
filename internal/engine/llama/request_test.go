package llama

import (
	"encoding/json/jsontext"
	"slices"
	"strings"
	"testing"
)

func TestAddArrayItems(t *testing.T) {
	for schema, expected := range map[string]string{
		`{"type":"array"}`:                                 `{"type":"array","items":{}}`,
		`{"items":{"type":"array"},"type":"array"}`:        `{"items":{"type":"array","items":{}},"type":"array"}`,
		`{"properties":{"default":{"type":"array"}}}`:      `{"properties":{"default":{"type":"array","items":{}}}}`,
		`{"type":"object","default":{"type":"array"}}`:     `{"type":"object","default":{"type":"array"}}`,
		`{"type":"string","title":"array","x":["type"]}`:   `{"type":"string","title":"array","x":["type"]}`,
		`{"anyOf":[{"type":"array"},{"type":"integer"}]} `: `{"anyOf":[{"type":"array","items":{}},{"type":"integer"}]} `,
	} {
		if actual := string(addArrayItems([]byte(schema))); actual != expected {
			t.Errorf("%s: got %s", schema, actual)
		}
	}
}

func FuzzAddArrayItems(f *testing.F) {
	f.Add([]byte(`{"type":"array","enum":[{"type":"array"}],"properties":{"a":{"type":"array"}}}`))
	f.Fuzz(func(t *testing.T, schema []byte) {
		once := addArrayItems(schema)
		if jsontext.Value(schema).IsValid() && (!jsontext.Value(once).IsValid() || !slices.Equal(addArrayItems(once), once)) {
			t.Errorf("%s became %s", schema, once)
		}
	})
}

func TestOnlyTokensThatTheTemplateUsesAreMarkers(t *testing.T) {
	const source = `{#- <comment> -#}{{ '<start_of_turn>' + messages[0].content + '<function=' + name + '>%%end[/INST]' }}`
	markers := findMarkers(source, []string{"<table>", "<b>", "%%end"})
	if expected := []string{"%%end", "<start_of_turn>", "<function", "[/INST]"}; !slices.Equal(markers, expected) {
		t.Errorf("got %q, expected %q", markers, expected)
	}
}

// FuzzCallFilter checks that the filter removes at most a suffix that starts with a call, however the text is split.
func FuzzCallFilter(f *testing.F) {
	f.Add("A <tool_call> é.\n<tool_call>\n{\"name\": \"get_order\", \"arguments\": {}}\n</tool_call>", 5)
	f.Add("<tool_<tool_call>{\"name\":\"get_order\"} is one", 1)
	syntax := newCallSyntax("<tool_call>\n{\"name\": \"")
	f.Fuzz(func(t *testing.T, text string, chunkSize int) {
		filter := callFilter{syntax: syntax, prompt: newPrompt("a")}
		var output strings.Builder
		for chunk := range slices.Chunk([]byte(text), max(chunkSize, 1)) {
			output.WriteString(filter.write(string(chunk)))
		}
		removed, isPrefix := strings.CutPrefix(text, output.String()+filter.flush())
		isCall := strings.HasPrefix(removed, syntax.marker) && strings.Contains(removed, orderTool.Name)
		if !isPrefix || removed != "" && !isCall {
			t.Errorf("%q was removed from %q", removed, text)
		}
	})
}
