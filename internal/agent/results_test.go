package agent

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"hearth/internal/conversation"
	"hearth/internal/engine"
	"hearth/internal/engine/marker"
	"hearth/internal/engine/openaichat"
	"hearth/internal/rawjson"
	"hearth/internal/tools"
)

const (
	rowsJSON  = `[{"id": 1, "name": "a"}, {"id": 2, "name": "b"}, {"id": 3, "name": "c"}]`
	rowsTable = "[3 rows:\nid | name\n1 | a\n2 | b\n3 | c\n]"
)

func getLastResultText(prompt engine.Prompt) string {
	response, _ := conversation.FindPart[conversation.Response](prompt.Contents[len(prompt.Contents)-1])
	return decodeResultText(response.Body)
}

func TestResultEncoding(t *testing.T) {
	quoted := string(rawjson.Quote(rowsJSON))
	for name, test := range map[string]struct{ tool, arguments, body, expected string }{
		"rows":                {"list_files", `{}`, rowsJSON, rowsTable},
		"rows in text":        {"query", `{}`, quoted, rowsTable},
		"rows in an envelope": {"directory_tree", `{"path":"/a"}`, `{"content":` + quoted + `}`, rowsTable},
		"indented text":       {"query", `{}`, `"{\n  \"a\": 1.0\n}\n"`, `{"a":1.0}`},
		"prose":               {"query", `{}`, `"[1]  A note"`, "[1]  A note"},
		"one member of two":   {"query", `{}`, `{"content":"[ 1 ]","b":"c"}`, `{"content":"[ 1 ]","b":"c"}`},
		"a file's text":       {"read_text_file", `{"path":".babelrc"}`, `{"content":` + quoted + `}`, `{"content":` + quoted + `}`},
		"a JSON file":         {"load", `{"path":"Data.JSON"}`, rowsJSON, rowsJSON},
	} {
		f := newFixture(t, Config{CallChecks: CallChecksOff, Tools: []*tools.Tool{declareTool(t, tools.Spec{Name: test.tool, Parameters: []byte(`{"type":"object","properties":{"path":{"type":"string"}}}`)}, test.body)}})
		f.outputs = []modelOutput{callToolWithArguments(test.tool, test.arguments)}
		result := f.runTurn("Go.")
		if actual := getLastResultText(f.lastPrompt()); actual != test.expected {
			t.Errorf("%s: the model reads %q, expected %q", name, actual, test.expected)
		}
		if body := result.Entries[2].Parts[0].(conversation.Response).Body; string(body) != test.body {
			t.Errorf("%s: history has %s", name, body)
		}
	}
}

func TestMarkerInTableIsEscaped(t *testing.T) {
	body := strings.Replace(rowsJSON, `"a"`, `"\u003ctool_call>"`, 1)
	f := newFixture(t, Config{Tools: []*tools.Tool{declareTool(t, tools.Spec{Name: "query"}, body)}})
	f.outputs = []modelOutput{callTools("query")}
	f.runTurn("Go.")
	messages := openaichat.EncodeRequest(f.requests[1], marker.NewEscaper([]string{"<tool_call>"}).Escape)["messages"].([]openaichat.Message)
	if text := messages[len(messages)-1].Content; !strings.Contains(text, "1 | <\u2060tool_call>\n") {
		t.Errorf("the model reads %q", text)
	}
}

func TestOldResultsShrinkInBatchesBeforeTurnsAreDropped(t *testing.T) {
	config := Config{Tools: []*tools.Tool{declareTool(t, tools.Spec{Name: "read"}, `"`+generateText(450)+`"`)}}
	runWithAndWithoutIdleTime(t, config, func(f *fixture, idle func()) {
		f.runTurn("My name is Ada.")
		for range 10 {
			f.outputs = []modelOutput{callTools("read")}
			f.runTurn("Read it.")
			f.assertPromptContains("Ada", generateText(450))
			idle()
		}
		f.assertWarnings("history_clipped")
		invalidationCount := 0
		for i, request := range f.requests[1:] {
			if !extendsPrompt(request.Prompt, f.requests[i].Prompt) {
				invalidationCount++
			}
		}
		if invalidationCount < 1 || invalidationCount > 3 {
			f.t.Errorf("the prefix changed %d times, expected 1 to 3", invalidationCount)
		}
	})
}

func TestOldResultsShrinkInsideOneTurn(t *testing.T) {
	var declared []*tools.Tool
	var outputs []modelOutput
	for i := range 8 {
		declared = append(declared, declareTool(t, tools.Spec{Name: fmt.Sprint("read", i)}, fmt.Sprint(`"`, i, generateText(600), `"`)))
		outputs = append(outputs, callTools(declared[i].Name))
	}
	f := newFixture(t, Config{Tools: declared})
	f.runTurn("My name is Ada.")
	f.outputs = outputs
	f.runTurn("Read all.")
	f.assertPromptContains("Ada", "0FIRST", "7"+generateText(600), "call read_result")
	f.assertWarnings("result_clipped")
}

var pagingHint = regexp.MustCompile(`\n?\[\.\.\. \d+ (?:more bytes|bytes clipped) \.\.\.\]\n\[To read them, call read_result with (\{.*\})\]`)

func TestPagingReadsAllOfAClippedResult(t *testing.T) {
	var text strings.Builder
	for i := range 900 {
		fmt.Fprintf(&text, "zeile€ %d ", i)
	}
	f := newFixture(t, Config{Tools: []*tools.Tool{declareTool(t, tools.Spec{Name: "clock"}, "1"), declareTool(t, tools.Spec{Name: "read"}, `"`+text.String()+`"`)}})
	assertOffered(t, f.runTurn("Hello."), "clock:all", "read:all")
	f.outputs = []modelOutput{callTools("clock", "read")}
	assertOffered(t, f.runTurn("Read it."), "clock:all", "read:all", "read_result:builtin")
	if request := f.requests[len(f.requests)-1]; len(request.Tools) != 2 || len(request.Callable) != 3 {
		t.Errorf("tools = %v, callable = %v", listNames(request.Tools), listNames(request.Callable))
	}
	page, collected := decodeResultText(f.lastPrompt().Contents[4].Parts[1].(conversation.Response).Body), ""
	for match := pagingHint.FindStringSubmatchIndex(page); match != nil; match = pagingHint.FindStringSubmatchIndex(page) {
		collected += page[:match[0]]
		f.outputs = []modelOutput{callToolWithArguments("read_result", page[match[2]:match[3]])}
		f.runTurn("Go on.")
		page = getLastResultText(f.lastPrompt())
	}
	if collected += strings.TrimSuffix(page, "\n[End of the result]"); collected != text.String() {
		t.Errorf("the pages have %d bytes, expected %d; the last is %.200q", len(collected), text.Len(), page)
	}
	for _, arguments := range []string{`{"id":"0","offset":0}`, `{"id":"-1","offset":0}`, `{"id":"4.1","offset":1e30}`} {
		f.outputs = []modelOutput{callToolWithArguments("read_result", arguments)}
		f.runTurn("Go on.")
		if response := filterEvents[conversation.Response](f.events)[0]; !response.IsError {
			t.Errorf("%s gives %.100s", arguments, response.Body)
		}
	}
}
