package llama

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"hearth/internal/conversation"
	"hearth/internal/engine"
	"hearth/internal/rawjson"
)

// templateCase is a chat template and what is expected of it.
type templateCase struct {
	file    string
	markers []string
	// noTools, singleCall and reasoning describe the template.
	noTools, singleCall, reasoning bool
	// recomputesCall is set if history omits part of the generation prompt before a call.
	recomputesCall bool
	// dateLayout is the format of the date that it prints without instructions.
	dateLayout string
}

func TestTemplateTraits(t *testing.T) {
	for _, c := range []templateCase{
		{file: "single-call.jinja", markers: []string{"<|im_end|>"}, singleCall: true, dateLayout: "02 Jan 2006"},
		{file: "moving-tools.jinja", markers: []string{"[CALLS]", "[/USER]", "[RESULT]"}},
		{file: "channels.jinja", markers: []string{"<|start|>", "<|channel|>", "<|call|>"}, singleCall: true, reasoning: true, dateLayout: "2006-01-02"},
		{file: "../../../models/templates/smollm3.jinja", markers: []string{"<tool_call>", "<tool_response>", "<tools>"}, singleCall: true, reasoning: true, dateLayout: "02 January 2006"},
		{file: "no-calls.jinja", markers: []string{"<|tool_call_start|>"}},
		{file: "thinking.jinja", markers: []string{"<tool_call>", "</tool_call>", "</think>"}, reasoning: true},
	} {
		t.Run(filepath.Base(c.file), func(t *testing.T) { checkTemplate(t, "testdata/"+c.file, c) })
	}
}

func checkTemplate(t *testing.T, path string, c templateCase) {
	e := startEngine(t, Config{ChatTemplate: path})
	if e.Status().SupportsTools == c.noTools {
		t.Fatalf("SupportsTools = %t", c.noTools)
	}
	t.Run("markers", func(t *testing.T) { checkMarkers(t, e, c) })
	if !c.noTools {
		t.Run("imported tool loop", func(t *testing.T) { checkImportedToolLoop(t, e, c) })
		t.Run("schemas", func(t *testing.T) { checkSchemas(t, e) })
	}
	t.Run("conversation", func(t *testing.T) { checkConversation(t, e, c) })
	if c.dateLayout != "" {
		t.Run("date", func(t *testing.T) { checkDate(t, e, c.dateLayout) })
	}
}

func checkMarkers(t *testing.T, e *Engine, c templateCase) {
	renderPrompt := func(text string) string {
		prompt := newPrompt("a", userText(text), modelText(text), userText("Go on."))
		if !c.noTools {
			prompt.Contents = append(prompt.Contents, orderCall("c00000000", `{"id":7}`), orderResult("c00000000", string(rawjson.Quote(text))))
		}
		return mustRender(t, e, prompt)
	}
	const html = "<table><tr><td><b>[1]</b> [TODO]</td></tr></table>"
	baseline := renderPrompt(html)
	if strings.ContainsRune(baseline, '\u2060') || !strings.Contains(baseline, html) {
		t.Errorf("HTML was escaped: %q", baseline)
	}
	for _, marker := range c.markers {
		if added := strings.Count(renderPrompt("a "+marker+" b"), marker) - strings.Count(baseline, marker); added != 0 {
			t.Errorf("input text added %d of the marker %s to the prompt", added, marker)
		}
	}
}

func checkImportedToolLoop(t *testing.T, e *Engine, c templateCase) {
	calls, results := orderCall("call_abc", `{"id":4101}`), orderResult("toolu_01A09q90qw90lq917835lq9", `"result-two"`)
	calls.Parts = append(calls.Parts, orderCall("toolu_01A09q90qw90lq917835lq9", `{"id":4102}`).Parts...)
	results.Parts = append(results.Parts, orderResult("call_abc", `"result-one"`).Parts...)
	calls.Reasoning = "Both orders are needed."
	prompt := newPrompt("a", userText("Yes."), modelText("Sure?"), userText("Yes."), calls, results)
	prompt.Thinking = c.reasoning
	expected := []string{prompt.Instructions, orderTool.Description, "4101", "4102", "result-one", "result-two"}
	if c.reasoning {
		expected = append(expected, calls.Reasoning)
	}
	text := mustRender(t, e, prompt)
	for _, part := range expected {
		if count := strings.Count(text, part); count != 1 {
			t.Errorf("%q occurs %d times in %q", part, count, text)
		}
	}
	if sequential := strings.Index(text, "result-one") < strings.Index(text, "4102"); sequential != c.singleCall {
		t.Errorf("one call per message = %t in %q", sequential, text)
	}
}

func checkSchemas(t *testing.T, e *Engine) {
	for _, property := range []string{
		`{"type":"array"}`,
		`{"type":"array","items":{"type":"array"}}`,
		`{"type":"object","properties":{"type":{"type":"array"}}}`,
		`{"type":"integer","enum":[1,2],"default":1}`,
	} {
		prompt := newPrompt("a", userText("Hi."))
		prompt.Tools = []conversation.Tool{{Name: "tag", Parameters: []byte(`{"type":"object","properties":{"labels":` + property + `}}`)}}
		if _, err := e.CountTokens(t.Context(), prompt, 0); err != nil {
			t.Errorf("%s: %v", property, err)
		}
	}
}

// checkConversation runs a forced call, its result and a follow-up, and counts the tokens that each reuses.
func checkConversation(t *testing.T, e *Engine, c templateCase) {
	prompt := newPrompt("a", userText("Where is order 7?"))
	if c.noTools {
		prompt.Tools = nil
	} else {
		text, done := mustGenerate(t, e, engine.Request{Prompt: prompt, RequireCall: true}, 32)
		if text != "" || len(done.Calls) == 0 || done.Calls[0].Name != orderTool.Name {
			t.Fatalf("a required call gave the text %q and the calls %s", text, done.Calls)
		}
		if c.singleCall && len(done.Calls) > 1 {
			t.Errorf("got %d calls in one message", len(done.Calls))
		}
		prompt.Contents = append(prompt.Contents, orderCall("c00000000", `{"id":7}`), orderResult("c00000000", `"shipped"`))
		_, next := mustGenerate(t, e, engine.Request{Prompt: prompt}, 1)
		t.Logf("after the result: %d of %d tokens cached", next.Usage.Cached, next.Usage.Prompt)
		// The last token of the forced call's prompt may merge with what follows it.
		if recomputed := next.Usage.Cached < done.Usage.Prompt-1; recomputed != c.recomputesCall {
			t.Errorf("%d tokens were cached after a forced call with a prompt of %d", next.Usage.Cached, done.Usage.Prompt)
		}
	}
	prompt.Contents = append(prompt.Contents, modelText("It has shipped."))
	e.Prefill(t.Context(), prompt, "")
	prompt.Contents = append(slices.Clip(prompt.Contents), userText("Thanks."))
	_, done := mustGenerate(t, e, engine.Request{Prompt: prompt}, 1)
	t.Logf("follow-up: %d of %d tokens cached", done.Usage.Cached, done.Usage.Prompt)
	// The test model's vocabulary spells other families' markers in many tokens.
	if computed := done.Usage.Prompt - done.Usage.Cached; computed > 40 {
		t.Errorf("a follow-up after idle time computed %d tokens: %+v", computed, done.Usage)
	}
}
