// Package conversation defines the entries of a conversation and the events of a
// turn as plain values. It imports no other package of Hearth.
package conversation

import (
	"encoding/json"
	"iter"
	"strings"
)

// Role is the author of a Content.
type Role string

// The roles. Tool results are the USER's.
const (
	User  Role = "USER"
	Model Role = "MODEL"
)

// Outcome is how a turn ended.
type Outcome string

// The outcomes.
const (
	Completed Outcome = "completed"
	Cancelled Outcome = "cancelled"
	Failed    Outcome = "failed"
)

// Content is one entry of a conversation. It is immutable, so histories, forks
// and prompts share entries.
type Content struct {
	Role   Role
	TurnID string
	// Status, FinishReason and Error are on a turn's last MODEL entry.
	Status       Outcome
	FinishReason FinishReason
	Error        *TurnError
	Parts        []Part
	// Reasoning is the thinking that preceded a MODEL entry's tool calls. It is
	// set only in the prompts of the entry's own turn, never in stored history.
	Reasoning string
}

// TurnError is why a turn failed.
type TurnError struct{ Code, Detail string }

// Part is a Text, Call or Response.
type Part interface {
	// size is the number of bytes of the part that the model reads.
	size() int
}

// Text is a part of plain text.
type Text string

// Call is the model's request to run a tool.
type Call struct {
	ID, Name string
	Args     json.RawMessage
}

// Response is the result of a Call. It is also an Event: every call that is not
// Step.ReportOnly gets exactly one.
type Response struct {
	ID, Name string
	Body     json.RawMessage
	IsError  bool
}

func (t Text) size() int     { return len(t) }
func (c Call) size() int     { return len(c.Name) + len(c.Args) }
func (r Response) size() int { return len(r.Name) + len(r.Body) }

// Tool is a tool as the model sees it.
type Tool struct {
	Name, Description string
	Parameters        json.RawMessage
}

// NewTextContent returns an entry with one Text part.
func NewTextContent(role Role, text string) Content {
	return Content{Role: role, Parts: []Part{Text(text)}}
}

// FilterParts yields the parts of c that have type T.
func FilterParts[T Part](c Content) iter.Seq[T] {
	return func(yield func(T) bool) {
		for _, part := range c.Parts {
			if typed, ok := part.(T); ok && !yield(typed) {
				return
			}
		}
	}
}

// FindPart returns the first part of c that has type T.
func FindPart[T Part](c Content) (first T, found bool) {
	for part := range FilterParts[T](c) {
		return part, true
	}
	return first, false
}

// Text joins the entry's non-empty Text parts with newlines.
func (c Content) Text() string {
	texts := make([]string, 0, 1) // on the stack for the usual single part
	for text := range FilterParts[Text](c) {
		if text != "" {
			texts = append(texts, string(text))
		}
	}
	return strings.Join(texts, "\n")
}

// IsMessage reports whether the entry is the user's input, not model output or tool results.
func (c Content) IsMessage() bool {
	_, hasResponse := FindPart[Response](c)
	return c.Role == User && !hasResponse
}

// Size is the number of bytes of the entry that the model reads.
func (c Content) Size() int {
	size := len(c.Reasoning)
	for _, part := range c.Parts {
		size += part.size()
	}
	return size
}
