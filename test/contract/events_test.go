// Package contract checks the running server against api/openapi.yaml: streamed
// events here, and every route in run.sh.
package contract

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/getkin/kin-openapi/openapi3"

	"hearth/api"
	"hearth/test/binary"
	"hearth/test/reliability/probe"
	"hearth/test/testutil"
)

// eventValidator validates events and counts them by type.
type eventValidator struct {
	union        *openapi3.Schema
	countsByType map[string]int
}

func newEventValidator(t *testing.T) eventValidator {
	contract := testutil.Must(openapi3.NewLoader().LoadFromData([]byte(api.Contract)))(t)
	union := contract.Components.Schemas["AgentEvent"].Value
	for _, variant := range union.OneOf { // clients must allow for new fields, but this server must send none
		variant.Value.AdditionalProperties.Has = new(false)
	}
	return eventValidator{union, map[string]int{}}
}

func (v eventValidator) validateEvent(data []byte) error {
	var value any
	if err := json.Unmarshal(data, &value); err != nil {
		return err
	}
	return v.union.VisitJSON(value)
}

// validateStream validates a turn's events, calls onEvent on each, and asserts the final status.
func (v eventValidator) validateStream(t *testing.T, s *probe.Stream, expectedStatus string, onEvent func(probe.Event)) {
	t.Helper()
	defer s.Close()
	for e := s.StartEvent; ; e = testutil.Must(s.ReadEvent())(t) {
		if err := v.validateEvent(e.Data); err != nil {
			t.Errorf("%s: %v", e.Data, err)
		}
		v.countsByType[e.Type]++
		if onEvent != nil {
			onEvent(e)
		}
		if e.Type == "turn_finished" {
			if e.Status != expectedStatus {
				t.Errorf("expected status %s, got %s", expectedStatus, e.Data)
			}
			return
		}
	}
}

// serveReasoning is an engine that streams reasoning_content, which the mock engine does not.
func serveReasoning(w http.ResponseWriter, _ *http.Request) {
	_, _ = io.WriteString(w, `data: {"choices":[{"delta":{"reasoning_content":"Hm."}}]}`+"\n\n"+
		`data: {"choices":[{"delta":{"content":"Yes."},"finish_reason":"length"}]}`+"\n\n")
}

func TestEveryEventTypeMatchesItsSchema(t *testing.T) {
	v := newEventValidator(t)
	hearth := probe.New(binary.StartMocked(t, "--context-size", "512"), time.Minute)
	openStream := func(route string, body any) *probe.Stream { return testutil.Must(hearth.OpenStream(route, body))(t) }
	tools := []probe.Object{{"name": "look", "needsApproval": true, "parameters": probe.Object{"type": "object"}}}

	running := openStream("POST /sessions/a/turns", probe.Object{"text": "count 1000 50"})
	queued := openStream("POST /sessions/a/turns", probe.Object{"text": "say é界🧭\r\n\"<"})
	testutil.Must(hearth.DoRequest(running.FormatRoute("POST", "/cancel"), nil))(t)
	v.validateStream(t, running, "cancelled", nil)
	v.validateStream(t, queued, "completed", nil)
	v.validateStream(t, openStream(queued.FormatRoute("GET", "/events"), nil), "completed", nil)
	v.validateStream(t, openStream("POST /sessions/a/turns", probe.Object{"text": "fail"}), "failed", nil)

	for _, route := range []string{"POST /sessions/b/turns", "POST /single-turn"} {
		for _, resultFields := range []string{`"response":null`, `"response":[1,{"a":2}]`, `"response":"no","isError":true`, `"approved":false`} {
			s := openStream(route, probe.Object{"text": `call look {"n":1}`, "tools": tools})
			v.validateStream(t, s, "completed", func(e probe.Event) {
				if e.Type == "function_call" {
					testutil.Must(hearth.DoRequest(s.FormatRoute("POST", "/tool-results"), fmt.Sprintf(`{"results":[{"callId":%q,%s}]}`, e.CallID, resultFields)))(t)
				}
			})
		}
		for _, invalidCall := range []string{`call other {}`, `call look [1`, `call look null`} {
			v.validateStream(t, openStream(route, probe.Object{"text": invalidCall, "tools": tools}), "completed", nil)
		}
	}
	for _, text := range []string{"Hello", `call look {}`} {
		contents := []probe.Object{{"role": "USER", "parts": []probe.Object{{"text": text}}}}
		v.validateStream(t, openStream("POST /generate", probe.Object{"contents": contents, "tools": tools}), "completed", nil)
	}
	for range 4 {
		v.validateStream(t, openStream("POST /sessions/c/turns", probe.Object{"text": strings.Repeat("word ", 100)}), "completed", nil)
	}

	// The second turn sees only a part of the first, which is a warning.
	for range 2 {
		v.validateStream(t, openStream("POST /sessions/d/turns", probe.Object{"text": strings.Repeat("word ", 130)}), "completed", nil)
	}

	engine := httptest.NewServer(http.HandlerFunc(serveReasoning))
	defer engine.Close()
	server := testutil.Must(binary.Start(testutil.Must(binary.Build("./cmd/server"))(t), nil, "--engine-url", engine.URL, "--model", "reasoning"))(t)
	defer server.Stop()
	v.validateStream(t, testutil.Must(probe.New(server, time.Minute).OpenStream("POST /single-turn", `{"text":"Why?","options":{"thinking":true}}`))(t), "completed", nil)

	for eventType := range v.union.Discriminator.Mapping {
		if v.countsByType[eventType] == 0 {
			t.Errorf("no %s event was received", eventType)
		}
	}
}

func TestValidatorRejectsEventsOutsideTheContract(t *testing.T) {
	v := newEventValidator(t)
	for _, event := range []string{`{"type":"other"}`, `{"type":"reasoning"}`, `{"type":"reasoning","text":1}`, `{"type":"reasoning","text":"","more":1}`} {
		if v.validateEvent([]byte(event)) == nil {
			t.Errorf("%s is valid, expected an error", event)
		}
	}
}
