// Package chat runs one conversation, either with Hearth or in a plain loop on
// an OpenAI-style server, and times it the same way for both. Sampling is
// always greedy.
package chat

import (
	"context"
	"encoding/json"
	"time"
)

// MaxModelCalls is the number of model calls that a turn may make, in either loop.
const MaxModelCalls = 4

// Conversation is one session. It is not safe for concurrent use.
type Conversation interface {
	// RunTurn sends text and answers tool calls until the model has finished.
	// With forceCall, the first model call is required to use a tool. On an
	// error, the Result holds what happened before it.
	RunTurn(ctx context.Context, text string, forceCall bool) (Result, error)
}

// Config is the initial state and the limits of a conversation.
type Config struct {
	Instructions string
	History      []Exchange
	Tools        []Tool
	// RunTool returns the JSON result of a call.
	RunTool   func(Call) json.RawMessage
	MaxTokens int // for each model call
	// MaxModelCalls limits the plain loop; 0 selects the constant.
	MaxModelCalls int
}

// Exchange is a finished turn. If Call is set, it and its Response came
// between the question and the answer. For Plain, an empty Answer leaves the turn open.
type Exchange struct {
	Question, Answer string
	Call             *Call
	Response         json.RawMessage
}

// Tool declares a function that the client runs.
type Tool struct {
	Name        string          `json:"name"`
	Description string          `json:"description"`
	Parameters  json.RawMessage `json:"parameters"`
}

// Call is a model's use of a tool.
type Call struct {
	Name string `json:"name"`
	// Args is the text that the model wrote, which need not be valid JSON.
	Args string `json:"args"`
}

// Result is a turn as the client observed it.
type Result struct {
	Text  string // of all model calls, joined
	Calls []Call
	// FirstOutputLatencies has, for each model call with any output, the time from sending
	// the message or the tool results to the first text or the first complete tool call.
	FirstOutputLatencies []time.Duration
	// DecodeDuration is the time from the first text to the end of the turn.
	DecodeDuration                           time.Duration
	PromptTokens, CachedTokens, OutputTokens int
	CompactionCount                          int
}

// DecodeSpeed is in tokens per second. It is 0 for a turn with calls, whose
// tokens are not all streamed, and for an answer too short to time.
func (r Result) DecodeSpeed() float64 {
	if len(r.Calls) > 0 || r.OutputTokens < 8 || r.DecodeDuration <= 0 {
		return 0
	}
	return float64(r.OutputTokens-1) / r.DecodeDuration.Seconds()
}

// turnTimer times the model calls of one turn.
type turnTimer struct {
	result      *Result
	sentAt      time.Time
	waiting     bool
	firstTextAt time.Time
}

func (t *turnTimer) startModelCall(sentAt time.Time) { t.sentAt, t.waiting = sentAt, true }

func (t *turnTimer) recordOutput() {
	if t.waiting {
		t.waiting = false
		t.result.FirstOutputLatencies = append(t.result.FirstOutputLatencies, time.Since(t.sentAt))
	}
}

func (t *turnTimer) recordText(delta string) {
	if delta == "" {
		return
	}
	t.recordOutput()
	if t.firstTextAt.IsZero() {
		t.firstTextAt = time.Now()
	}
	t.result.Text += delta
}

func (t *turnTimer) finishTurn() {
	if !t.firstTextAt.IsZero() {
		t.result.DecodeDuration = time.Since(t.firstTextAt)
	}
}
