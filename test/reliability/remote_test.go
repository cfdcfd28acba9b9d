//go:build linux

package reliability

import (
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"hearth/test/reliability/probe"
	"hearth/test/testutil"
)

const (
	textEvent    = `data: {"choices":[{"delta":{"content":"Hel"}}]}` + "\n\n"
	finishEvents = `data: {"choices":[{"delta":{},"finish_reason":"stop"}]}` + "\n\ndata: [DONE]\n\n"
)

// startFaultyEngine calls fault for a prompt that ends with "break", and answers any other normally.
func startFaultyEngine(t *testing.T, fault http.HandlerFunc) *httptest.Server {
	engine := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if body, _ := io.ReadAll(r.Body); bytes.Contains(body, []byte(`break"}]`)) {
			fault(w, r)
			return
		}
		newStaticHandler(http.StatusOK, textEvent+finishEvents)(w, r)
	}))
	t.Cleanup(engine.Close)
	return engine
}

func newStaticHandler(status int, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	}
}

// newStallingHandler sends prefix and then blocks until the request is cancelled.
func newStallingHandler(prefix string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if prefix != "" {
			_, _ = io.WriteString(w, prefix)
			_ = http.NewResponseController(w).Flush()
		}
		<-r.Context().Done()
	}
}

// newUnboundedHandler repeats text until Hearth disconnects.
func newUnboundedHandler(text string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		for err := error(nil); err == nil; {
			_, err = io.WriteString(w, text)
		}
	}
}

func abortConnection(w http.ResponseWriter, _ *http.Request) {
	_, _ = io.WriteString(w, textEvent)
	_ = http.NewResponseController(w).Flush()
	panic(http.ErrAbortHandler)
}

func TestRemoteEngineFaults(t *testing.T) {
	for _, testCase := range []struct {
		name         string
		fault        http.HandlerFunc
		detail, text string
	}{
		{"429", newStaticHandler(429, `{"error":{"message":"Slow down."}}`), "429 Too Many Requests: Slow down.", ""},
		{"500", newStaticHandler(500, `{"error":"out of memory"}`), "500 Internal Server Error: out of memory", ""},
		{"502 from a proxy", newStaticHandler(502, "<html>\xff\xfe"+strings.Repeat("x", 1<<20)), "502 Bad Gateway", ""},
		{"a redirect", func(w http.ResponseWriter, r *http.Request) {
			http.Redirect(w, r, "/other", http.StatusTemporaryRedirect)
		}, "307", ""},
		{"a web page", newStaticHandler(200, "<html>Sign in</html>"), "OpenAI chat format", ""},
		{"an empty body", newStaticHandler(200, ""), "ended before its answer", ""},
		{"binary events", newStaticHandler(200, textEvent+"data: \x00\x01\x02\n\n"), "not a chat completion chunk", "Hel"},
		{"invalid UTF-8", newStaticHandler(200, textEvent+`data: {"choices":[{"delta":{"content":"`+"\xe9"+`"}}]}`+"\n\n"+finishEvents), "UTF-8", "Hel"},
		{"an error in mid-stream", newStaticHandler(200, textEvent+`data: {"error":{"message":"GPU device lost."}}`+"\n\n"), "GPU device lost.", "Hel"},
		{"an early end", newStaticHandler(200, textEvent), "ended before its answer", "Hel"},
		{"half an event", newStaticHandler(200, textEvent+textEvent[:20]), "ended before its answer", "Hel"},
		{"a dropped connection", abortConnection, "ended before its answer", "Hel"},
		{"an unbounded line", newUnboundedHandler(strings.Repeat("x", 1<<16)), "8 MiB", ""},
		{"unbounded reasoning", newUnboundedHandler(`data: {"choices":[{"delta":{"reasoning":"` + fmt.Sprint(rand.Perm(1<<13)) + `"}}]}` + "\n\n"), "8 MiB", ""},
	} {
		t.Run(testCase.name, func(t *testing.T) {
			t.Parallel()
			client := startHearth(t, nil, buildRemoteEngineArgs(startFaultyEngine(t, testCase.fault).URL)...)
			assertControlUnchanged, sessionID := createControlSession(t, client), "a"
			if testCase.text == "" { // then the turn must not change history
				sessionID = "control"
			}
			assertMaxDuration(t, 2*responseTimeout, "turn failure", func() {
				turn := runShortTurn(t, client, sessionID, "break")
				assertTurnError(t, turn.Error, "engine_failed", testCase.detail)
				if turn.Text != testCase.text || len(turn.Error.Detail) > 1000 {
					t.Errorf("the text is %q, and the detail has %d bytes", turn.Text, len(turn.Error.Detail))
				}
			})
			if testCase.text != "" {
				assertLastEntry(t, client, sessionID, "failed", testCase.text)
			}
			assertControlUnchanged()
			assertTurnCompletes(t, client, sessionID)
		})
	}
}

func TestRemoteEngineUnreachable(t *testing.T) {
	t.Parallel()
	engine := startFaultyEngine(t, nil)
	client := startHearth(t, nil, buildRemoteEngineArgs(engine.URL)...)
	assertControlUnchanged := createControlSession(t, client)
	assertTurnCompletes(t, client, "a")
	engine.Close()
	assertTurnError(t, runShortTurn(t, client, "control", "Hello").Error, "engine_failed", "Check that it is running")
	assertControlUnchanged()
}

func TestStalledEngineBlocksNeitherCancelNorDelete(t *testing.T) {
	for name, prefix := range map[string]string{"before its headers": "", "in mid-stream": textEvent} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			requests, disconnects := make(chan bool, 2), make(chan bool, 2)
			client := startHearth(t, nil, buildRemoteEngineArgs(startFaultyEngine(t, func(w http.ResponseWriter, r *http.Request) {
				requests <- true
				newStallingHandler(prefix)(w, r)
				disconnects <- true
			}).URL)...)
			assertControlUnchanged := createControlSession(t, client)
			for index, operation := range []string{"cancel", "DELETE"} {
				stream := testutil.Must(client.OpenStream("POST /sessions/a/turns", object{"text": "break"}))(t)
				if !probe.WaitUntil(responseTimeout, func() bool { return len(requests) > index }) {
					t.Fatal("the engine received no request")
				}
				route := []string{stream.FormatRoute("POST", "/cancel"), "DELETE /sessions/a"}[index]
				assertMaxDuration(t, responseTimeout, operation, func() { testutil.Must(client.DoRequest(route, nil))(t) })
				if finishEvent := testutil.Must(stream.ReadToEnd())(t); finishEvent.Status != "cancelled" || !probe.WaitUntil(responseTimeout, func() bool { return len(disconnects) > index }) {
					t.Errorf("turn_finished = %s, disconnect count = %d", finishEvent.Data, len(disconnects))
				}
			}
			assertControlUnchanged()
		})
	}
}
