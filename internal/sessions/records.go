package sessions

import (
	"encoding/json/jsontext"
	"time"

	"hearth/internal/agent"
	"hearth/internal/conversation"
	"hearth/internal/storage"
	"hearth/internal/tools"
)

// This file is the stored form of everything but history. The field names of its
// types, and of those that they contain, are JSON names and so part of the schema.

// storedState is storage.Header.State.
type storedState struct {
	Epoch  uint64
	Title  string // the client's own
	Window agent.Window
}

// The streams of a session.
const (
	configurationStream = "configuration"
	keyStreamPrefix     = "key/"   // and a turn id: its idempotency key
	usageStreamPrefix   = "usage/" // and a turn id: its usage, while the turn is in history
	turnStreamPrefix    = "turn/"  // and a turn id: its journal, until the turn is in history
)

// record is a storage.Record.
type record struct {
	Configuration *configurationRecord
	Key           *keyRecord
	Usage         *conversation.Usage

	// The other fields belong to a turn's journal, and apply in this order.
	Request    *requestRecord // only in its first record
	Checkpoint *checkpointRecord
	Events     []eventRecord
	Answers    []answerRecord
	// HasReplaced means that the turn has removed those that it replaces.
	HasReplaced bool
	IsCancelled bool
}

type configurationRecord struct {
	Instructions *string
	Tools        []toolRecord
}

// toolRecord has Parameters as a string, like all raw JSON here, which preserves its bytes.
type toolRecord struct {
	Name, Description, Parameters string
	NeedsApproval                 bool
}

func encodeTools(declared []*tools.Tool) (records []toolRecord) {
	for _, t := range declared {
		records = append(records, toolRecord{t.Name, t.Description, string(t.Parameters), t.NeedsApproval})
	}
	return records
}

func decodeTools(records []toolRecord) ([]*tools.Tool, error) {
	specs := make([]tools.Spec, len(records))
	for i, r := range records {
		specs[i] = tools.Spec{Name: r.Name, Description: r.Description, NeedsApproval: r.NeedsApproval}
		if r.Parameters != "" {
			specs[i].Parameters = jsontext.Value(r.Parameters)
		}
	}
	return tools.Declare(specs)
}

type keyRecord struct {
	Key, Body      digest
	TurnID         string
	CreatedSession bool
}

type requestRecord struct {
	Started       conversation.Started
	Message       entryList
	Tools         []toolRecord
	Options       agent.Options
	Schema        string
	ReplaceTurnID string
}

// checkpointRecord is an agent.Checkpoint, with only the entries that are new since the previous one.
type checkpointRecord struct {
	NewEntries       entryList
	Deadline         time.Time
	Usage            conversation.Usage
	FreeHistoryBytes int
	Window           agent.Window
}

// entryList is history entries in the encoding of package storage.
type entryList []conversation.Content

// MarshalJSON implements json.Marshaler.
func (l entryList) MarshalJSON() ([]byte, error) { return storage.MarshalEntries(l...) }

// UnmarshalJSON implements json.Unmarshaler.
func (l *entryList) UnmarshalJSON(data []byte) (err error) {
	*l, err = storage.UnmarshalEntries(data)
	return err
}

// eventRecord is an event that follows Started and precedes Finished. One field is set.
type eventRecord struct {
	Progress  *conversation.Progress
	Delta     *conversation.Delta
	Message   *conversation.Message
	Reasoning *conversation.Reasoning
	Compacted *conversation.Compacted
	Warning   *conversation.Warning
	Step      []callRecord
	Response  *responseRecord
}

type callRecord struct {
	ID, Name, Args          string
	ByClient, NeedsApproval bool
}

type responseRecord struct {
	ID, Name, Body string
	IsError        bool
}

func encodeEvent(event conversation.Event) (r eventRecord) {
	switch e := event.(type) {
	case conversation.Progress:
		r.Progress = &e
	case conversation.Delta:
		r.Delta = &e
	case conversation.Message:
		r.Message = &e
	case conversation.Reasoning:
		r.Reasoning = &e
	case conversation.Compacted:
		r.Compacted = &e
	case conversation.Warning:
		r.Warning = &e
	case conversation.Step:
		for _, c := range e.Calls {
			r.Step = append(r.Step, callRecord{c.ID, c.Name, string(c.Args), c.ByClient, c.NeedsApproval})
		}
	case conversation.Response:
		r.Response = &responseRecord{e.ID, e.Name, string(e.Body), e.IsError}
	}
	return r
}

// decode returns the event. One of a type that encodeEvent lacks becomes a Progress, which keeps the later cursors valid.
func (r eventRecord) decode() conversation.Event {
	switch {
	case r.Progress != nil:
		return *r.Progress
	case r.Delta != nil:
		return *r.Delta
	case r.Message != nil:
		return *r.Message
	case r.Reasoning != nil:
		return *r.Reasoning
	case r.Compacted != nil:
		return *r.Compacted
	case r.Warning != nil:
		return *r.Warning
	case r.Response != nil:
		return conversation.Response{ID: r.Response.ID, Name: r.Response.Name, Body: []byte(r.Response.Body), IsError: r.Response.IsError}
	case r.Step != nil:
		var step conversation.Step
		for _, c := range r.Step {
			step.Calls = append(step.Calls, conversation.CallRequest{ID: c.ID, Name: c.Name, Args: []byte(c.Args), ByClient: c.ByClient, NeedsApproval: c.NeedsApproval})
		}
		return step
	}
	return conversation.Progress{Stage: conversation.StagePrefill}
}

type answerRecord struct {
	CallID            string
	Body              *string // nil for an approval or a denial
	IsError, Approved bool
}

func encodeAnswers(answers []agent.Answer) (records []answerRecord) {
	for _, a := range answers {
		r := answerRecord{CallID: a.CallID, Approved: a.Approved}
		if a.Result != nil {
			r.Body, r.IsError = new(string(a.Result.Body)), a.Result.IsError
		}
		records = append(records, r)
	}
	return records
}

func decodeAnswers(records []answerRecord) (answers []agent.Answer) {
	for _, r := range records {
		a := agent.Answer{CallID: r.CallID, Approved: r.Approved}
		if r.Body != nil {
			a.Result = &tools.Result{Body: []byte(*r.Body), IsError: r.IsError}
		}
		answers = append(answers, a)
	}
	return answers
}
