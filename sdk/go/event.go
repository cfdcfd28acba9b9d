package hearth

import (
	"encoding/json"
	"iter"

	"hearth/sdk/go/api"
)

// Event is one event of a turn.
type Event struct {
	// ID is a cursor: Client.Events resumes strictly after it.
	ID string
	// Data is a variant of api.AgentEvent, such as api.TextMessageEvent or
	// api.WarningEvent. Types that only a newer server knows are skipped.
	Data any
}

// Stream is a turn's events. Each range over it sends the request again, so
// range over it once. An error is always its last item; a turn that failed
// yields its TurnFinishedEvent and then an *Error.
type Stream = iter.Seq2[Event, error]

// TextTokens reduces a stream to its text deltas.
func TextTokens(stream Stream) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		for event, err := range stream {
			message, _ := event.Data.(api.TextMessageEvent)
			if (err != nil || message.IsPartial) && !yield(message.Text, err) {
				return
			}
		}
	}
}

// Final reads a stream to its end and returns its last event.
func Final(stream Stream) (api.TurnFinishedEvent, error) {
	var finished api.TurnFinishedEvent
	for event, err := range stream {
		if err != nil {
			return finished, err
		}
		finished, _ = event.Data.(api.TurnFinishedEvent)
	}
	return finished, nil
}

// decodeEvent returns nil, nil for an unknown event type.
func decodeEvent(data []byte) (any, error) {
	var event api.AgentEvent
	if err := json.Unmarshal(data, &event); err != nil {
		return nil, err
	}
	if value, err := event.ValueByDiscriminator(); value != nil {
		return value, err
	}
	return nil, nil
}
