package remote

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"hearth/internal/apierror"
	"hearth/internal/conversation"
	"hearth/internal/engine"
)

func newTestEngine(t *testing.T, handler http.HandlerFunc) *Engine {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	e, err := New(Config{URL: server.URL + "/v1/", APIKey: "secret", Model: "m", ContextSize: 4096, IdleTimeout: time.Minute})
	if err != nil {
		t.Fatal(err)
	}
	return e
}

var helloRequest = engine.Request{Prompt: engine.Prompt{Key: engine.Key{Session: "a"}, Contents: []conversation.Content{conversation.NewTextContent(conversation.User, strings.Repeat("hello ", 200))}}}

func collectOutput(t *testing.T, e *Engine) (summary string, err error) {
	for out, failure := range e.Generate(t.Context(), helloRequest) {
		if done, ok := out.(engine.Done); ok {
			out = nil
			for _, call := range done.Calls {
				summary += fmt.Sprintf("%s%s ", call.Name, call.Args)
			}
		}
		if err = failure; out != nil {
			summary += fmt.Sprintf("%T:%v ", out, out)
		}
	}
	return summary, err
}

func TestDialects(t *testing.T) {
	formatDeltaEvent := func(d string) string { return `data: {"choices":[{"delta":` + d + `}]}` + "\n\n" }
	for name, c := range map[string][2]string{
		"calls in chunks": {
			formatDeltaEvent(`{"tool_calls":[{"index":0,"id":"a","function":{"name":"f"}}]}`) + formatDeltaEvent(`{"tool_calls":[{"index":0,"function":{"arguments":"{\"x\""}}]}`) +
				formatDeltaEvent(`{"tool_calls":[{"index":1,"id":"b","function":{"name":"g","arguments":"{}"}},{"index":0,"function":{"arguments":":1}"}}]}`),
			`f{"x":1} g{} `,
		},
		"whole calls under one index": {
			formatDeltaEvent(`{"tool_calls":[{"index":0,"id":"a","function":{"name":"f","arguments":"{}"}},{"index":0,"id":"b","function":{"name":"g","arguments":"{}"}}]}`),
			"f{} g{} ",
		},
		"either name for reasoning": {
			formatDeltaEvent(`{"reasoning":"a"}`) + formatDeltaEvent(`{"reasoning_content":"b","content":null}`) + formatDeltaEvent(`{"content":"c"}`),
			"engine.Reasoning:a engine.Reasoning:b engine.Text:c ",
		},
		"CRLF, comments and data over two lines": {": ping\r\n\r\ndata:{\"choices\":\r\ndata: [{\"delta\":{\"content\":\"a\"}}]}\r\n\r\n", "engine.Text:a "},
	} {
		actual, err := collectOutput(t, newTestEngine(t, func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, c[0]+"data: [DONE]\n\n") }))
		if actual != c[1] || err != nil {
			t.Errorf("%s: actual %q, %v; expected %q", name, actual, err, c[1])
		}
	}
}

func TestRejectedExtensionIsDropped(t *testing.T) {
	requests := 0
	e := newTestEngine(t, func(w http.ResponseWriter, r *http.Request) {
		var body map[string]any
		requests++
		if _ = json.NewDecoder(r.Body).Decode(&body); body["reasoning_effort"] != nil {
			http.Error(w, `{"error":{"message":"Unknown parameter: reasoning_effort"}}`, http.StatusBadRequest)
		} else if r.URL.Path == "/v1/chat/completions" && r.Header.Get("Authorization") == "Bearer secret" && body["model"] == "m" {
			_, _ = io.WriteString(w, "data: [DONE]\n\n")
		}
	})
	for range 2 {
		if _, err := collectOutput(t, e); err != nil {
			t.Fatal(err)
		}
	}
	if requests != 3 {
		t.Errorf("%d requests, expected 3", requests)
	}
}

func TestRejectedMaxTokensIsDropped(t *testing.T) {
	e := newTestEngine(t, func(w http.ResponseWriter, r *http.Request) {
		if body, _ := io.ReadAll(r.Body); strings.Contains(string(body), "max_tokens") {
			http.Error(w, `{"error":{"message":"'max_tokens' is too large. This model's maximum context length is 4096."}}`, http.StatusBadRequest)
			return
		}
		_, _ = io.WriteString(w, "data: [DONE]\n\n")
	})
	if _, err := collectOutput(t, e); err != nil {
		t.Error(err)
	}
}

func TestErrorResponses(t *testing.T) {
	for body, code := range map[string]apierror.Code{
		`{"object":"error","message":"This model's maximum context length is 2048 tokens."}`: apierror.ContextOverflow,
		`{"error":"the key secret is wrong"}`:                                                apierror.EngineFailed,
	} {
		_, err := collectOutput(t, newTestEngine(t, func(w http.ResponseWriter, _ *http.Request) { http.Error(w, body, http.StatusBadRequest) }))
		if !apierror.Is(err, code) || strings.Contains(err.Error(), "secret") {
			t.Errorf("%s: actual %v, expected %s", body, err, code)
		}
	}
}
