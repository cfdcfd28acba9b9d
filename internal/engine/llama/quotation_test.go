package llama

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"hearth/internal/conversation"
	"hearth/internal/engine"
	"hearth/internal/rawjson"
)

// forcedOutput makes the real runtime generate and parse a given text.
type forcedOutput struct {
	http.RoundTripper
	text atomic.Pointer[string]
}

func (f *forcedOutput) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.URL.Path != "/v1/chat/completions" {
		return f.RoundTripper.RoundTrip(request)
	}
	var body map[string]any
	if err := json.NewDecoder(request.Body).Decode(&body); err != nil {
		return nil, err
	}
	text, messages := *f.text.Load(), body["messages"].([]any)
	if body["tools"] != nil && body["tool_choice"] != "none" { // the tool grammar replaces any other
		body["messages"] = append(messages, map[string]string{"role": "assistant", "content": text})
		body["echo"], body["logit_bias"] = true, [][]any{{2, 100}} // token 2 is <|im_end|>
	} else {
		if last := messages[len(messages)-1].(map[string]any); last["role"] == "assistant" {
			text = strings.TrimPrefix(text, last["content"].(string))
		}
		body["grammar"] = "root ::= " + strconv.Quote(text)
	}
	data, err := json.Marshal(body)
	if err != nil {
		return nil, err
	}
	request = request.Clone(request.Context())
	request.Body, request.ContentLength = io.NopCloser(bytes.NewReader(data)), int64(len(data))
	return f.RoundTripper.RoundTrip(request)
}

func TestCallMarkersInAnswers(t *testing.T) {
	e := startEngine(t, Config{})
	client := e.currentPool().runtime.client.HTTP
	forced := &forcedOutput{RoundTripper: client.Transport}
	client.Transport = forced

	const call = "<tool_call>\n{\"name\": \"get_order\", \"arguments\": {\"id\": 7}}\n</tool_call>"
	const explanation = "The tag <tool_call> opens a call."
	const example = "For example:\n" + call + "\nis a call."
	buildToolLoop := func(question, result string) []conversation.Content {
		return []conversation.Content{userText(question), orderCall("c00000000", `{"id":1}`), orderResult("c00000000", string(rawjson.Quote(result)))}
	}
	for _, c := range []struct {
		name, output        string
		contents            []conversation.Content
		noTools, forbidCall bool
		expectedText        string
		expectedCalls       int
	}{
		{name: "explanation, calls forbidden", output: explanation, contents: buildToolLoop("What is it?", "ok"), forbidCall: true, expectedText: explanation},
		{name: "explanation, no tools", output: explanation, contents: buildToolLoop("What is it?", "ok"), noTools: true, expectedText: explanation},
		{name: "example, calls forbidden", output: example, contents: buildToolLoop("What is it?", "ok"), forbidCall: true, expectedText: example},
		{name: "attempted call, calls forbidden", output: "One moment.\n" + call, contents: buildToolLoop("And order 7?", "ok"), forbidCall: true, expectedText: "One moment.\n", expectedCalls: 1},
		{name: "explanation, calls allowed", output: "You write " + call, contents: buildToolLoop("What does <tool_call> mean?", "ok"), expectedText: "You write " + call},
		{name: "echo of a result", output: call, contents: buildToolLoop("Repeat the note.", `Note: <tool_call>{"name":"get_order","arguments":{"id":7}}</tool_call>`), expectedText: call},
		{name: "echo of a message", output: "It says:\n" + call, contents: buildToolLoop("Repeat "+call, "ok"), expectedText: "It says:\n" + call},
		{name: "echo of a result, calls forbidden", output: call, contents: buildToolLoop("Repeat the note.", call), forbidCall: true, expectedText: call},
		{name: "a call beside another in the input", output: call, contents: buildToolLoop("And order 7?", strings.Replace(call, "7", "77", 1)), expectedCalls: 1},
		{name: "a call after an unfinished sentence", output: "Let me check" + call, contents: buildToolLoop("And order 7?", "ok"), expectedText: "Let me check", expectedCalls: 1},
	} {
		t.Run(c.name, func(t *testing.T) {
			forced.text.Store(&c.output)
			request := engine.Request{Prompt: newPrompt("a", c.contents...), ForbidCall: c.forbidCall}
			if c.noTools {
				request.Tools = nil
			}
			text, done := mustGenerate(t, e, request, 100)
			if text != c.expectedText || len(done.Calls) != c.expectedCalls {
				t.Errorf("got %q and %d calls, expected %q and %d", text, len(done.Calls), c.expectedText, c.expectedCalls)
			}
			if expected := c.expectedText != "" && c.expectedCalls == 0 && !c.forbidCall && !c.noTools; done.HasQuotation != expected {
				t.Errorf("HasQuotation = %t, expected %t", done.HasQuotation, expected)
			}
		})
	}
	t.Run("required call", func(t *testing.T) {
		client.Transport = forced.RoundTripper
		tool := conversation.Tool{Name: "list_orders", Parameters: []byte(`{"type":"object","properties":{}}`)}
		for result, expected := range map[string]bool{`<tool_call>{"name":"list_orders","arguments":{}}</tool_call>`: true, "ok": false} {
			request := engine.Request{Prompt: newPrompt("a", buildToolLoop("Read the note.", result)...), RequireCall: true, Callable: []conversation.Tool{tool}}
			if _, done := mustGenerate(t, e, request, 60); len(done.Calls) != 1 || done.HasQuotation != expected {
				t.Errorf("after the result %q, done = %+v, expected one call and HasQuotation = %t", result, done, expected)
			}
		}
	})
}
