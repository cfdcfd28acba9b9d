package main

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"hearth/internal/eval"
)

// These are in BFCL's format, and are not its data.
const (
	entryFormat = `{"id": "e%d", "question": [[{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}, {"role": "user", "content": "Plot it"}]], ` +
		`"function": [{"name": %q, "description": "Plots.", "parameters": {"type": "dict", "required": ["title"], "properties": {"title": {"type": "string"}, "type": {"type": "any", "default": "line"}, ` +
		`"scale": {"type": "float"}, "axes": {"type": "tuple", "items": {"type": "string"}}, "style": {"type": "dict"}}}}]}` + "\n"
	answerLine = `{"ground_truth": [{"chart.plot": {"title": ["New York", "NYC"], "scale": ["", 2.0], "axes": ["", ["X-axis", "y"]], "style": ["", {"color": ["red"], "width": ["", 1]}]}}]}` + "\n"
)

func newWheel(toolNames ...string) fstest.MapFS {
	var entries []byte
	for i, name := range toolNames {
		entries = fmt.Appendf(entries, entryFormat, i, name)
	}
	return fstest.MapFS{
		"bfcl_eval/data/BFCL_v4_multiple.json":                 {Data: entries},
		"bfcl_eval/data/BFCL_v4_irrelevance.json":              {Data: entries},
		"bfcl_eval/data/BFCL_v4_live_relevance.json":           {Data: entries},
		"bfcl_eval/data/possible_answer/BFCL_v4_multiple.json": {Data: []byte(strings.Repeat(answerLine, len(toolNames)))},
	}
}

func TestBFCLMatchingRules(t *testing.T) {
	for _, testCase := range []struct {
		category, reply string
		expected        eval.Kind
	}{
		{"multiple", `chart.plot {"title":"new-york"}`, ""},
		{"multiple", `chart.plot {"title":"NYC","scale":2,"axes":["x axis","Y"],"style":{"color":"Red"}}`, ""},
		{"multiple", `chart.plot {"title":"Boston"}`, eval.WrongValue},
		{"multiple", `chart.plot {"title":"NYC","scale":3}`, eval.InventedOptionalArgument},
		{"multiple", `chart.plot {"title":"NYC","type":"line"}`, eval.InventedOptionalArgument},
		{"multiple", `chart.plot {"title":"NYC","axes":["y","X-axis"]}`, eval.InventedOptionalArgument},
		{"multiple", `chart.plot {"title":"NYC","style":{"width":1}}`, eval.InventedOptionalArgument},
		{"multiple", "No.", eval.MissingCall},
		{"irrelevance", "No.", ""},
		{"irrelevance", `chart.plot {"title":"x"}`, eval.NeedlessCall},
		{"live_relevance", `chart.plot {"title":"x"}`, ""},
		{"live_relevance", "No.", eval.MissingCall},
	} {
		files, _, err := sampleBFCL(newWheel("chart.plot"), testCase.category, 1, 1)
		if len(files) != 1 {
			t.Fatalf("%s: %d files, error %v", testCase.category, len(files), err)
		}
		report, request := runPlainLoop(t, files[0], testCase.reply)
		if result := report.Cases[0]; result.Passed != (testCase.expected == "") || !result.Passed && result.Failure.Kind != testCase.expected {
			t.Errorf("%s: %s, expected %q", testCase.reply, eval.FormatResult(result, false), testCase.expected)
		}
		if request.Instructions != "Be brief." || len(request.Contents) != 3 {
			t.Errorf("request = %+v, expected the entry's system message and history", request)
		}
	}
}

func TestBFCLSampleIsSeededAndSkipsInvalidEntries(t *testing.T) {
	wheel := newWheel(append(slices.Repeat([]string{"chart.plot"}, 20), "not a name")...)
	sampleNames := func(limit, seed int) (names []string) {
		files, _, _ := sampleBFCL(wheel, "multiple", limit, seed)
		for _, file := range files {
			names = append(names, file.Cases[0].Name)
		}
		return names
	}
	if sample := sampleNames(5, 1); !slices.Equal(sample, sampleNames(10, 1)[:5]) || slices.Equal(sample, sampleNames(5, 2)) {
		t.Errorf("sample = %v, expected a prefix of a larger one that depends on the seed", sample)
	}
	if files, skippedCount, err := sampleBFCL(wheel, "multiple", 0, 1); len(files) != 20 || skippedCount != 1 || err != nil {
		t.Errorf("%d files, %d skipped, error %v; expected 20 and 1", len(files), skippedCount, err)
	}
	if _, _, err := sampleBFCL(wheel, "simple_java", 0, 1); err == nil {
		t.Error("an unsupported category was accepted")
	}
}
