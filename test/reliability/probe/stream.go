package probe

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"

	"hearth/api"
	"hearth/sdk/go/sse"
)

const maxEventBytes = 64 << 20

// Event has the fields of the event types that tests inspect.
type Event struct {
	Data []byte `json:"-"`

	Type, SessionID, TurnID, Text, CallID, Status string
	SessionCreated, IsPartial, NeedsApproval      bool
	Usage                                         api.Usage
	Error                                         *api.TurnError
}

// Stream reads a turn's events, and fails on any that is out of order.
type Stream struct {
	StartEvent Event
	Text       string // the concatenated deltas
	Cursor     string

	body      io.Closer
	reader    *sse.Reader
	sequence  int
	lastEvent Event
}

// OpenStream sends a streaming request and reads the turn_started event.
func (c *Client) OpenStream(route string, body any, headers ...string) (*Stream, error) {
	response, err := c.SendRequest(context.Background(), route, body, headers...)
	if err != nil {
		return nil, err
	}
	stream := &Stream{body: response.Body, reader: sse.NewReader(response.Body, maxEventBytes)}
	if _, err := stream.ReadEvent(); err != nil {
		stream.Close()
		return nil, err
	}
	return stream, nil
}

// FormatRoute returns the route of the turn, with a suffix such as "/cancel" appended.
func (s *Stream) FormatRoute(method, suffix string) string {
	return method + " /sessions/" + s.StartEvent.SessionID + "/turns/" + s.StartEvent.TurnID + suffix
}

// Rejoin resumes the stream after Cursor on a new connection.
func (s *Stream) Rejoin(client *Client) error {
	s.Close()
	response, err := client.SendRequest(context.Background(), s.FormatRoute(http.MethodGet, "/events"), nil, "Last-Event-ID", s.Cursor)
	if err == nil {
		s.body, s.reader = response.Body, sse.NewReader(response.Body, maxEventBytes)
	}
	return err
}

// Close closes the connection.
func (s *Stream) Close() { _ = s.body.Close() }

// ReadEvent returns the next event.
func (s *Stream) ReadEvent() (Event, error) {
	var event Event
	rawEvent, err := s.reader.Next()
	if err != nil {
		return event, fmt.Errorf("stream ended after cursor %q: %w", s.Cursor, err)
	}
	event.Data = rawEvent.Data
	if err := json.Unmarshal(event.Data, &event); err != nil {
		return event, err
	}
	if (event.Type == "turn_started") != (s.sequence == 0) {
		return event, fmt.Errorf("unexpected %s event after cursor %q", event.Type, s.Cursor)
	}
	if s.sequence == 0 {
		s.StartEvent = event
	}
	sequence, err := strconv.Atoi(strings.TrimPrefix(rawEvent.ID, s.StartEvent.TurnID+":"))
	if err != nil || sequence <= s.sequence || rawEvent.Type != event.Type {
		return event, fmt.Errorf("event with id %q, name %q and type %q is invalid after cursor %q", rawEvent.ID, rawEvent.Type, event.Type, s.Cursor)
	}
	s.sequence, s.Cursor, s.lastEvent = sequence, rawEvent.ID, event
	if event.IsPartial {
		s.Text += event.Text
	}
	return event, nil
}

// ReadUntil returns the next event of eventType.
func (s *Stream) ReadUntil(eventType string) (Event, error) {
	for {
		event, err := s.ReadEvent()
		if err != nil || event.Type == eventType {
			return event, err
		}
		if event.Type == "turn_finished" {
			return event, fmt.Errorf("no %s before %s", eventType, event.Data)
		}
	}
}

// ReadToEnd reads to turn_finished, which must be the last event and contain Text.
func (s *Stream) ReadToEnd() (Event, error) {
	defer s.Close()
	for s.lastEvent.Type != "turn_finished" {
		if event, err := s.ReadEvent(); err != nil {
			return event, err
		}
	}
	event := s.lastEvent
	if event.Text != s.Text {
		return event, fmt.Errorf("concatenated deltas are %.200q, but turn_finished.text is %.200q", s.Text, event.Text)
	}
	if extraEvent, err := s.reader.Next(); !errors.Is(err, io.EOF) {
		return event, errors.Join(fmt.Errorf("unexpected event after turn_finished: %.200q", extraEvent.Data), err)
	}
	return event, nil
}
