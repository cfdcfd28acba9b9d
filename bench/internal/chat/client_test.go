package chat

import (
	"errors"
	"io"
	"reflect"
	"strings"
	"testing"

	"hearth/internal/engine/openaichat"
	"hearth/test/testutil"
)

const streamedChunks = `data: {"choices":[{"delta":{"content":"Hi"}}]}

: keep-alive

data: {"choices":[{"delta":{"tool_calls":[{"index":0,"id":"a","function":{"name":"look","arguments":"{"}}]}}]}

data: {"choices":[{"delta":{"tool_calls":[{"index":0,"function":{"arguments":"}"}}]}}]}

data: {"usage":{"prompt_tokens":9,"completion_tokens":3,"prompt_tokens_details":{"cached_tokens":5}}}

`

func TestReadStreamAccumulatesTextCallsAndUsage(t *testing.T) {
	var result Result
	actual, err := readStream(strings.NewReader(streamedChunks+"data: [DONE]\n\n"), &turnTimer{result: &result})
	testutil.RequireNoError(t, err)
	expected := openaichat.Message{Role: "assistant", Content: "Hi", ToolCalls: []openaichat.ToolCall{{ID: "a", Type: "function", Function: openaichat.Function{Name: "look", Arguments: "{}"}}}}
	if !reflect.DeepEqual(actual, expected) {
		t.Errorf("message = %+v, expected %+v", actual, expected)
	}
	if !reflect.DeepEqual(result, Result{Text: "Hi", PromptTokens: 9, CachedTokens: 5, OutputTokens: 3}) {
		t.Errorf("result = %+v", result)
	}
}

func TestReadStreamReportsIncompleteStreams(t *testing.T) {
	for suffix, expected := range map[string]error{
		"":                             io.ErrUnexpectedEOF,
		`data: {"choi`:                 io.ErrUnexpectedEOF,
		`data: {"error":"x"}` + "\n\n": ErrModelCall,
	} {
		_, err := readStream(strings.NewReader(streamedChunks+suffix), &turnTimer{result: &Result{}})
		if !errors.Is(err, expected) {
			t.Errorf("suffix %q: error = %v, expected %v", suffix, err, expected)
		}
	}
}
