package behaviour

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"reflect"
	"strings"
	"time"

	"hearth/api"
	"hearth/sdk/go/sse"
)

type object = map[string]any

func newTextObject(content string) object { return object{"text": content} }

func newTextEntry(role, content string) object {
	return object{"role": role, "parts": []object{newTextObject(content)}}
}

func assertEqual[T any](t testingT, description string, actual, expected T) {
	t.Helper()
	if !reflect.DeepEqual(actual, expected) {
		t.Fatalf("%s:\n  actual %+v\nexpected %+v", description, actual, expected)
	}
}

func assertTrue(t testingT, condition bool, format string, args ...any) {
	t.Helper()
	if !condition {
		t.Fatalf(format, args...)
	}
}

// waitUntil polls condition for up to a minute. The runtime's idle work has no completion signal.
func waitUntil(t testingT, description string, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !condition(); time.Sleep(10 * time.Millisecond) {
		assertTrue(t, time.Now().Before(deadline), "timed out waiting until %s", description)
	}
}

// sendRequest sends a request to route, such as "GET /status". A string body is sent
// unchanged. headers alternates names and values.
func (s *testServer) sendRequest(route string, body any, headers ...string) *http.Response {
	s.t.Helper()
	method, path, _ := strings.Cut(route, " ")
	payload, isString := body.(string)
	if !isString && body != nil {
		encoded, _ := json.Marshal(body)
		payload = string(encoded)
	}
	request, err := http.NewRequest(method, "http://localhost"+path, strings.NewReader(payload))
	assertTrue(s.t, err == nil, "%s: %v", route, err)
	request.Header.Set("Authorization", "Bearer "+testToken)
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
		if headers[i] == "Host" {
			request.Host = headers[i+1]
		}
	}
	response, err := s.client.Do(request)
	assertTrue(s.t, err == nil, "%s: %v", route, err)
	return response
}

func (s *testServer) readBody(response *http.Response, status int) []byte {
	s.t.Helper()
	data, err := io.ReadAll(response.Body)
	_ = response.Body.Close()
	assertTrue(s.t, err == nil && response.StatusCode == status, "%s %s: %s (%v), expected %d: %.400s", response.Request.Method, response.Request.URL.Path, response.Status, err, status, data)
	return data
}

// doRequest sends a request, asserts the response status and returns the body.
func (s *testServer) doRequest(status int, route string, body any, headers ...string) []byte {
	s.t.Helper()
	return s.readBody(s.sendRequest(route, body, headers...), status)
}

func decodeJSON[T any](server *testServer, data []byte) (value T) {
	server.t.Helper()
	err := json.Unmarshal(data, &value)
	assertTrue(server.t, err == nil, "%v in %s", err, data)
	return value
}

// assertAPIError sends a request and asserts that the response is a problem with status and code.
func (s *testServer) assertAPIError(status int, code, route string, body any, headers ...string) api.Problem {
	s.t.Helper()
	response := s.sendRequest(route, body, headers...)
	problem := decodeJSON[api.Problem](s, s.readBody(response, status))
	assertEqual(s.t, route+": code", problem.Code, code)
	assertEqual(s.t, "Content-Type", response.Header.Get("Content-Type"), "application/problem+json")
	assertEqual(s.t, "has Retry-After", response.Header.Get("Retry-After") != "", status == 429 || status == 503)
	return problem
}

func (s *testServer) postAndWait(path string, body any, headers ...string) api.Turn {
	s.t.Helper()
	return decodeJSON[api.Turn](s, s.doRequest(200, "POST "+path+"/wait", body, headers...))
}

// completeTurn runs a turn that must complete.
func (s *testServer) completeTurn(id, message string) api.Turn {
	s.t.Helper()
	turn := s.postAndWait("/sessions/"+id+"/turns", newTextObject(message))
	assertTrue(s.t, turn.Status == "completed", "turn status = %s, expected completed: %+v", turn.Status, turn.Error)
	return turn
}

func formatTurnPath(id, turnID string) string { return "/sessions/" + id + "/turns/" + turnID }

// submitToolResults posts results and returns the turn when it next ends or waits.
func (s *testServer) submitToolResults(turn api.Turn, results ...any) api.Turn {
	s.t.Helper()
	path := formatTurnPath(turn.SessionId, turn.TurnId)
	s.doRequest(200, "POST "+path+"/tool-results", object{"results": results})
	return decodeJSON[api.Turn](s, s.doRequest(200, "GET "+path+"?wait=120", nil))
}

func (s *testServer) fetchSession(id string) api.Session {
	s.t.Helper()
	return decodeJSON[api.Session](s, s.doRequest(200, "GET /sessions/"+id, nil))
}

func (s *testServer) fetchStatus() api.Status {
	return decodeJSON[api.Status](s, s.doRequest(200, "GET /status", nil))
}

func (s *testServer) listSessionIDs() []string {
	ids := []string{}
	for _, summary := range decodeJSON[api.SessionList](s, s.doRequest(200, "GET /sessions", nil)).Sessions {
		ids = append(ids, summary.Id)
	}
	return ids
}

// formatHistory returns one line per history entry: "USER hi", "MODEL/completed hello".
func (s *testServer) formatHistory(id string) []string {
	s.t.Helper()
	lines := []string{}
	for _, entry := range s.fetchSession(id).History {
		line := string(entry.Role)
		if entry.Status != nil {
			line += "/" + string(*entry.Status)
		}
		for _, part := range entry.Parts {
			switch {
			case part.FunctionCall != nil:
				line += fmt.Sprintf(" %s(%s)", part.FunctionCall.Name, part.FunctionCall.Args)
			case part.FunctionResponse != nil:
				line += fmt.Sprintf(" %s=%s", part.FunctionResponse.Name, part.FunctionResponse.Response)
			default:
				line += " " + *part.Text
			}
		}
		lines = append(lines, line)
	}
	return lines
}

// streamEvent has the fields of every type of event.
type streamEvent struct {
	ID                                 string `json:"-"`
	Type, SessionID, TurnID, Text      string
	Status, FinishReason, Stage        string
	CallID, Name, RunBy                string
	SessionCreated, IsPartial, IsError bool
	NeedsApproval                      bool
	DroppedTurns, Done, Total          int
	Args, Response                     json.RawMessage
	Usage                              api.Usage
	Error                              *api.TurnError
}

// eventStream reads SSE and accumulates the events and text.
type eventStream struct {
	server       *testServer
	body         io.ReadCloser
	reader       *sse.Reader
	events       []streamEvent
	text         string // the deltas, joined
	commentCount int
}

func (s *testServer) openStream(route string, body any, headers ...string) *eventStream {
	s.t.Helper()
	return s.newEventStream(s.sendRequest(route, body, headers...))
}

func (s *testServer) newEventStream(response *http.Response) *eventStream {
	s.t.Helper()
	if response.StatusCode != 200 {
		s.readBody(response, 200)
	}
	assertEqual(s.t, "Content-Type", response.Header.Get("Content-Type"), "text/event-stream")
	stream := &eventStream{server: s, body: response.Body, reader: sse.NewReader(response.Body, 64<<20)}
	stream.reader.OnComment = func(string) { stream.commentCount++ }
	s.t.Cleanup(stream.closeConnection)
	return stream
}

// startTurn posts a turn and reads its first event.
func (s *testServer) startTurn(id string, body any, headers ...string) *eventStream {
	s.t.Helper()
	stream := s.openStream("POST /sessions/"+id+"/turns", body, headers...)
	assertEqual(s.t, "first event", stream.readEvent().Type, "turn_started")
	return stream
}

// startPausedTurn starts a turn and returns after its first text event.
func (s *testServer) startPausedTurn(id string, headers ...string) *eventStream {
	s.t.Helper()
	stream := s.startTurn(id, newTextObject("hold on. "+longAnswerPrompt), headers...)
	stream.readUntil("text_message")
	return stream
}

func (s *eventStream) closeConnection() { _ = s.body.Close() }
func (s *eventStream) turnPath() string {
	return formatTurnPath(s.events[0].SessionID, s.events[0].TurnID)
}
func (s *eventStream) lastEventID() string { return s.events[len(s.events)-1].ID }

func (s *eventStream) readEvent() streamEvent {
	s.server.t.Helper()
	rawEvent, err := s.reader.Next()
	assertTrue(s.server.t, err == nil, "the stream ended early: %v, after %+v", err, s.events)
	event := decodeJSON[streamEvent](s.server, rawEvent.Data)
	assertEqual(s.server.t, "event name", rawEvent.Type, event.Type)
	event.ID = rawEvent.ID
	if event.IsPartial {
		s.text += event.Text
	}
	s.events = append(s.events, event)
	return event
}

func (s *eventStream) readUntil(eventType string) streamEvent {
	s.server.t.Helper()
	for {
		if event := s.readEvent(); event.Type == eventType {
			return event
		}
	}
}

// readToEnd reads to turn_finished, which must be the last event.
func (s *eventStream) readToEnd() streamEvent {
	s.server.t.Helper()
	finishEvent := s.readUntil("turn_finished")
	extraEvent, err := s.reader.Next()
	assertTrue(s.server.t, errors.Is(err, io.EOF), "after turn_finished: %q, %v", extraEvent.Data, err)
	s.closeConnection()
	return finishEvent
}

func (s *eventStream) filterEvents(eventType string) (matches []streamEvent) {
	for _, event := range s.events {
		if event.Type == eventType {
			matches = append(matches, event)
		}
	}
	return matches
}
