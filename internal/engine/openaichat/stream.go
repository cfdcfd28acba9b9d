package openaichat

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"slices"
	"strings"
	"unicode/utf8"

	"hearth/internal/apierror"
	"hearth/internal/conversation"
	"hearth/internal/engine"
	"hearth/internal/rawjson"
	"hearth/sdk/go/sse"
)

const (
	// maxOutputBytes bounds what one call may send in text and arguments, so that a
	// broken server cannot fill memory.
	maxOutputBytes = 8 << 20
	maxCalls       = 64
	// maxBlankDeltas is how many consecutive deltas of whitespace may follow a complete call.
	maxBlankDeltas = 6
)

var errOutputTooLarge = apierror.New(apierror.EngineFailed, "The engine sent more than 8 MiB or %d calls in one answer.", maxCalls)

// Chunk is one event of a streamed completion.
type Chunk struct {
	Error   json.RawMessage
	Choices []struct {
		FinishReason string `json:"finish_reason"`
		Delta        struct {
			Content          string
			Reasoning        string // vLLM and Ollama
			ReasoningContent string `json:"reasoning_content"` // llama-server
			ToolCalls        []struct {
				Index    int
				ID       string
				Function Function
			} `json:"tool_calls"`
		}
	}
	Usage *struct {
		Prompt  int `json:"prompt_tokens"`
		Output  int `json:"completion_tokens"`
		Details struct {
			Cached int `json:"cached_tokens"`
		} `json:"prompt_tokens_details"`
	}
	// Only llama-server sends these; see Body.RequestRawFields.
	Timings Timings
	Raw     struct {
		StopSequence string `json:"stopping_word"`
	} `json:"__verbose"`
}

// Timings is llama-server's account of a request.
type Timings struct {
	CachedTokens    int     `json:"cache_n"`
	PrefilledTokens int     `json:"prompt_n"`
	PrefillMillis   float64 `json:"prompt_ms"`
	DecodedTokens   int     `json:"predicted_n"`
	DecodeMillis    float64 `json:"predicted_ms"`
}

// streamAccumulator collects what only the end of a stream can report.
type streamAccumulator struct {
	done        engine.Done
	finished    bool
	size        int
	ids         []string    // the server's id of each call
	callIndexes map[int]int // the server's index of a call to its index in done.Calls

	think                                  thinkSplitter
	textLoop, reasoningLoop, argumentsLoop *LoopDetector
	deltaCount, blankDeltaCount            int
	stopped                                bool // the output is degenerate
}

// readStream passes a stream's output to emit until that returns false, and calls onChunk for each
// event.
func (c *Client) readStream(body io.Reader, request Body, onChunk func(Chunk), emit func(engine.Output) bool) error {
	a := streamAccumulator{
		callIndexes: map[int]int{}, textLoop: request.NewLoopDetector(request["response_format"] != nil),
		reasoningLoop: request.NewLoopDetector(false), argumentsLoop: request.NewLoopDetector(true),
	}
	events := sse.NewReader(body, maxOutputBytes)
	for !a.stopped {
		received, err := events.Next()
		if errors.Is(err, sse.ErrEventTooLarge) || len(received.Data)+a.size > maxOutputBytes || len(a.ids) > maxCalls {
			return errOutputTooLarge
		}
		if err != nil { // the check of a.finished reports it
			break
		}
		event := bytes.TrimSpace(received.Data)
		if len(event) == 0 {
			continue
		}
		if string(event) == "[DONE]" {
			a.finished = true
			break
		}
		if !utf8.Valid(event) { // decoding would silently replace the bytes
			return apierror.New(apierror.EngineFailed, "The engine sent an event that is not UTF-8. Check that it implements the OpenAI chat format.")
		}
		var next Chunk
		if err := json.Unmarshal(event, &next); err != nil {
			return apierror.New(apierror.EngineFailed, "The engine sent an event that is not a chat completion chunk. Check that it implements the OpenAI chat format.")
		}
		if len(next.Error) > 0 && string(next.Error) != "null" {
			return c.parseAPIError("failed", event)
		}
		if len(next.Choices) > 0 && slices.Contains([]string{"abort", "error"}, next.Choices[0].FinishReason) {
			return apierror.New(apierror.EngineFailed, "The engine aborted the answer (finish_reason %q). Try again.", next.Choices[0].FinishReason)
		}
		onChunk(next)
		if !a.addChunk(next, emit) {
			return nil
		}
	}
	if !a.finished && !a.stopped {
		return apierror.New(apierror.EngineFailed, "The engine's stream ended before its answer did. It may have stopped, or may not implement the OpenAI chat format. Try again.")
	}
	if reasoning, text := a.think.flush(); emitDeltas(reasoning, text, emit) {
		emit(a.done)
	}
	return nil
}

func (a *streamAccumulator) addChunk(c Chunk, emit func(engine.Output) bool) bool {
	if u := c.Usage; u != nil {
		a.done.Usage = conversation.Usage{Prompt: u.Prompt, Cached: u.Details.Cached, Output: u.Output}
	}
	if len(c.Choices) == 0 {
		return true
	}
	choice := c.Choices[0]
	if choice.FinishReason != "" {
		a.finished, a.done.Truncated = true, choice.FinishReason == "length" || choice.FinishReason == "repetition"
	}
	reasoning, content := cmp.Or(choice.Delta.ReasoningContent, choice.Delta.Reasoning), choice.Delta.Content
	a.size += len(reasoning) + len(content)
	arguments := ""
	for _, delta := range choice.Delta.ToolCalls {
		arguments += delta.Function.Arguments
		i, ok := a.callIndexes[delta.Index]
		if !ok || delta.ID != "" && delta.ID != a.ids[i] { // Ollama may give several calls one index
			i = len(a.ids)
			a.callIndexes[delta.Index], a.ids, a.done.Calls = i, append(a.ids, delta.ID), append(a.done.Calls, conversation.Call{})
		}
		call := &a.done.Calls[i]
		call.Name = cmp.Or(delta.Function.Name, call.Name)
		call.Args = append(call.Args, delta.Function.Arguments...)
		a.size += len(delta.Function.Arguments) + 1
	}
	taggedReasoning, text := a.think.write(content)
	reasoning += taggedReasoning
	a.stopIfDegenerate(reasoning, content, arguments)
	return emitDeltas(reasoning, text, emit)
}

func emitDeltas(reasoning, text string, emit func(engine.Output) bool) bool {
	return (reasoning == "" || emit(engine.Reasoning(reasoning))) && (text == "" || emit(engine.Text(text)))
}

// stopIfDegenerate sets a.stopped if these deltas complete a duplicate call, which it removes, a
// run of whitespace after a call, or a loop.
func (a *streamAccumulator) stopIfDegenerate(reasoning, content, arguments string) {
	calls, last := a.done.Calls, len(a.done.Calls)-1
	a.deltaCount++
	if delta := reasoning + content + arguments; strings.TrimSpace(delta) != "" {
		a.blankDeltaCount = 0
	} else if delta != "" {
		a.blankDeltaCount++
	}
	// A reasoning block in the content is checked as content.
	isLooping := a.textLoop.AddDelta(content) || content == "" && a.reasoningLoop.AddDelta(reasoning) || a.argumentsLoop.AddDelta(arguments)
	isDuplicate := last > 0 && strings.Contains(arguments, "}") && ContainsCall(calls[:last], calls[last])
	if !isLooping && !isDuplicate && (last < 0 || a.blankDeltaCount != maxBlankDeltas) {
		return
	}
	callsAreComplete := last >= 0 && !slices.ContainsFunc(calls, func(call conversation.Call) bool { return !json.Valid(call.Args) })
	switch {
	case isDuplicate:
		a.done.Calls, a.done.DuplicateName, a.done.Truncated = calls[:last], calls[last].Name, false
	case callsAreComplete:
		a.done.Truncated = false
	case isLooping && !a.finished:
		a.done.Looping, a.done.Truncated = true, true
	default:
		return
	}
	if a.stopped = !a.finished; a.stopped {
		a.done.Usage.Output = max(a.done.Usage.Output, a.deltaCount)
	}
}

// ContainsCall reports whether calls has one with the name and the arguments of call.
func ContainsCall(calls []conversation.Call, call conversation.Call) bool {
	return slices.ContainsFunc(calls, func(other conversation.Call) bool {
		// Whitespace at most doubles the size, and the bound keeps a long call from being parsed often.
		return other.Name == call.Name && len(call.Args) <= 2*len(other.Args)+64 && bytes.Equal(rawjson.Compact(other.Args), rawjson.Compact(call.Args))
	})
}
