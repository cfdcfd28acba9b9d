package hearth_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	hearth "hearth/sdk/go"
	"hearth/sdk/go/api"
)

var frames = []string{
	formatFrame(1, "turn_started", `"sessionId":"a","turnId":"t","sessionCreated":true`),
	formatFrame(2, "text_message", `"text":"🧭 a\n\n","isPartial":true`),
	": keep-alive\n\n" + formatFrame(3, "from_a_newer_server", `"x":1`),
	formatFrame(4, "text_message", `"text":"b","isPartial":true`),
	formatFrame(5, "text_message", `"text":"🧭 a\n\nb","isPartial":false`),
	formatFrame(6, "turn_finished", `"status":"completed","finishReason":"stop","text":"🧭 a\n\nb"`),
}

func formatFrame(seq int, kind, fields string) string {
	return fmt.Sprintf("id: t:%d\ndata: {\"type\":%q,%s}\nevent: %s\n\n", seq, kind, fields, kind)
}

// replayFrames returns what a server sends for req.
func replayFrames(req *http.Request) string {
	seq := 0
	_, _ = fmt.Sscanf(req.Header.Get("Last-Event-ID"), "t:%d", &seq) // absent is 0
	return strings.Join(frames[seq:], "")
}

// stubServer responds to its nth request, counted from 0.
type stubServer struct {
	respond  func(n int, req *http.Request) (status int, body io.Reader, err error)
	requests []*http.Request
}

func (s *stubServer) RoundTrip(req *http.Request) (*http.Response, error) {
	s.requests = append(s.requests, req)
	status, body, err := s.respond(len(s.requests)-1, req)
	if err != nil {
		return nil, err
	}
	return &http.Response{StatusCode: status, Body: io.NopCloser(body), Request: req, Header: http.Header{"Retry-After": {"3"}}}, nil
}

func (s *stubServer) newClient(t *testing.T) *hearth.Client {
	t.Helper()
	client, err := hearth.New("http://127.0.0.1:1", "secret", hearth.WithHTTPClient(&http.Client{Transport: s}))
	if err != nil {
		t.Fatal(err)
	}
	return client
}

func (s *stubServer) runTurn(t *testing.T) hearth.Stream {
	return s.newClient(t).Run(t.Context(), "a", api.TurnRequest{Text: new("hi")})
}

func assertCompleteTurn(t *testing.T, stream hearth.Stream) {
	t.Helper()
	var ids []string
	for event, err := range stream {
		if err != nil {
			t.Fatal(err)
		}
		ids = append(ids, event.ID)
	}
	if expected := []string{"t:1", "t:2", "t:4", "t:5", "t:6"}; !slices.Equal(ids, expected) {
		t.Fatalf("events %v, expected %v", ids, expected)
	}
}

func TestDisconnectAtAnyByteLosesAndRepeatsNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for cutOffset := range len(strings.Join(frames, "")) {
			s := &stubServer{respond: func(n int, req *http.Request) (int, io.Reader, error) {
				if n == 0 {
					return 200, strings.NewReader(replayFrames(req)[:cutOffset]), nil
				}
				return 200, strings.NewReader(replayFrames(req)), nil
			}}
			assertCompleteTurn(t, s.runTurn(t))
			key, second := s.requests[0].Header.Get("Idempotency-Key"), s.requests[1]
			if cutOffset < len(frames[0]) && (key == "" || second.Header.Get("Idempotency-Key") != key) {
				t.Fatalf("cut at %d: the retry has another key", cutOffset)
			}
			if cutOffset >= len(frames[0]) && second.URL.Path != "/sessions/a/turns/t/events" {
				t.Fatalf("cut at %d: rejoined at %s", cutOffset, second.URL.Path)
			}
		}
	})
}

// stalledBody blocks as the body of a dead connection does.
type stalledBody struct{ ctx context.Context }

func (s stalledBody) Read([]byte) (int, error) {
	<-s.ctx.Done()
	return 0, context.Cause(s.ctx)
}

func TestIdleConnectionIsReplaced(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &stubServer{respond: func(n int, req *http.Request) (int, io.Reader, error) {
			if n == 0 {
				return 200, io.MultiReader(strings.NewReader(frames[0]), stalledBody{req.Context()}), nil
			}
			return 200, strings.NewReader(replayFrames(req)), nil
		}}
		assertCompleteTurn(t, s.runTurn(t))
	})
}

func TestSlowConsumerKeepsItsConnection(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &stubServer{respond: func(_ int, req *http.Request) (int, io.Reader, error) {
			return 200, strings.NewReader(replayFrames(req)), nil
		}}
		for _, err := range s.runTurn(t) {
			if err != nil {
				t.Fatal(err)
			}
			time.Sleep(time.Minute)
			if err := s.requests[0].Context().Err(); err != nil {
				t.Fatal(err)
			}
		}
	})
}

func TestRetryPolicy(t *testing.T) {
	dialErr := &net.OpError{Op: "dial", Err: errors.New("connection refused")}
	failed := formatFrame(2, "turn_finished", `"status":"failed","error":{"code":"engine_failed","detail":"It broke."}`)
	for name, c := range map[string]struct {
		first    string // a stream before the responses below, if any
		status   int
		body     string
		err      error
		code     string
		requests int
	}{
		"no server":      {err: dialErr, requests: 1},
		"server exited":  {first: frames[0], err: dialErr, requests: 21},
		"API error":      {status: 503, body: `{"code":"overloaded","detail":"Wait."}`, code: "overloaded", requests: 1},
		"shutting down":  {first: frames[0], status: 503, body: `{"code":"shutting_down"}`, code: "shutting_down", requests: 21},
		"events gone":    {first: frames[0], status: 410, body: `{"code":"events_gone"}`, code: "events_gone", requests: 2},
		"proxy":          {status: 502, body: "<html>", requests: 21},
		"another server": {status: 404, body: "<html>", requests: 1},
		"failed turn":    {status: 200, body: frames[0] + failed, code: "engine_failed", requests: 1},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := &stubServer{respond: func(n int, _ *http.Request) (int, io.Reader, error) {
					if n == 0 && c.first != "" {
						return 200, strings.NewReader(c.first), nil
					}
					return c.status, strings.NewReader(c.body), c.err
				}}
				_, err := hearth.Final(s.runTurn(t))
				if err == nil || hearth.ErrorCode(err) != c.code || len(s.requests) != c.requests {
					t.Errorf("got %v after %d requests, expected code %q after %d", err, len(s.requests), c.code, c.requests)
				}
				if e, ok := errors.AsType[*hearth.Error](err); c.status == 503 && (!ok || e.RetryAfter != 3*time.Second) {
					t.Errorf("Retry-After is lost: %#v", err)
				}
			})
		})
	}
}

func TestDisconnectedSingleTurnIsNotRetried(t *testing.T) {
	s := &stubServer{respond: func(int, *http.Request) (int, io.Reader, error) { return 200, strings.NewReader(frames[0]), nil }}
	_, err := hearth.Final(s.newClient(t).RunSingleTurn(t.Context(), api.SingleTurnRequest{Text: new("hi")}, hearth.Toolbox{}))
	if !errors.Is(err, hearth.ErrCut) || len(s.requests) != 1 {
		t.Errorf("got %v after %d requests", err, len(s.requests))
	}
}

func TestDotIDsNeverReachAnotherRoute(t *testing.T) {
	client := (&stubServer{}).newClient(t) // any request would panic
	for _, id := range []string{"", ".", ".."} {
		if err := client.DeleteSession(t.Context(), id); hearth.ErrorCode(err) != "invalid_session_id" {
			t.Errorf("%q: %v", id, err)
		}
	}
}
