package eventstream_test

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/r3labs/sse/v2"

	"hearth/internal/agent"
	"hearth/internal/conversation"
	"hearth/internal/engine"
	"hearth/internal/engine/enginetest"
	"hearth/internal/handlers/eventstream"
	"hearth/internal/sessions"
	"hearth/test/testutil"
)

// startTurn starts a turn that emits "a" after 1 s and "b" after 8 s.
func startTurn(t *testing.T) *sessions.Turn {
	generateOutput := func(_ context.Context, _ engine.Request, emit func(engine.Output) bool) (engine.Done, error) {
		time.Sleep(time.Second)
		emit(engine.Text("a"))
		time.Sleep(7 * time.Second)
		emit(engine.Text("b"))
		return engine.Done{}, nil
	}
	agents := agent.NewRegistry(enginetest.New(4096, generateOutput), agent.Config{MaxTurns: 1})
	t.Cleanup(agents.Close)
	manager := sessions.NewManager(agents, sessions.Config{MaxSessions: 1, MaxBytes: 1 << 20, OnTurn: func(sessions.TurnReport) {}})
	t.Cleanup(manager.Close)
	request := agent.Turn{Message: conversation.NewTextContent(conversation.User, "hi")}
	return testutil.Must(manager.ForOwner("").StartEphemeralTurn(t.Context(), sessions.EphemeralRequest{Turn: request}))(t)
}

// encodeDeltasTwice is an Encoder with two frames for each delta and none for other events.
func encodeDeltasTwice(frames []*sse.Event, event sessions.Event) ([]*sse.Event, error) {
	if delta, ok := event.Event.(conversation.Delta); ok {
		frames = append(frames, &sse.Event{Data: []byte(delta)}, &sse.Event{Data: []byte(strings.ToUpper(string(delta)))})
	}
	return frames, nil
}

// flushRecorder records the body that each flush sends.
type flushRecorder struct {
	*httptest.ResponseRecorder
	batches []string
}

func (r *flushRecorder) Flush() {
	r.batches = append(r.batches, strings.Join(strings.Fields(strings.ReplaceAll(r.Body.String(), "id: \n", "")), ""))
	r.Body.Reset()
}

func TestEachBatchOfFramesIsFlushedOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		recorder := &flushRecorder{ResponseRecorder: httptest.NewRecorder()}
		eventstream.Write(t.Context(), recorder, startTurn(t), 0, encodeDeltasTwice)
		recorder.Flush() // as net/http does at the end of the response
		const expected = "data:adata:A|:alive|data:bdata:B"
		if actual := strings.Trim(strings.Join(recorder.batches, "|"), "|"); actual != expected {
			t.Errorf("the batches are %q, expected %q", actual, expected)
		}
	})
}

func TestEncoderErrorAbortsTheResponse(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		turn := startTurn(t)
		defer turn.Wait(t.Context())
		defer func() {
			if err, _ := recover().(error); !errors.Is(err, http.ErrAbortHandler) {
				t.Errorf("the panic is %v, expected http.ErrAbortHandler", err)
			}
		}()
		eventstream.Write(t.Context(), httptest.NewRecorder(), turn, 0, func([]*sse.Event, sessions.Event) ([]*sse.Event, error) {
			return nil, errors.ErrUnsupported
		})
	})
}
