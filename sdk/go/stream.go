package hearth

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"hearth/sdk/go/api"
	"hearth/sdk/go/sse"
)

const (
	// idleTimeout is how long a connection may deliver no bytes before it is
	// replaced. The server writes a comment every 5 s.
	idleTimeout = 20 * time.Second
	// maxEventBytes is well above the server's limit for a whole history.
	maxEventBytes = 256 << 20
)

var errIdleTimeout = fmt.Errorf("the server sent no data for %v", idleTimeout)

// Run sends a message to a session, creating it if necessary, and streams the
// turn. It answers no tool calls; Session.Run does. A retry carries the same
// idempotency key, so it never repeats the turn. Leaving the loop or ending ctx
// leaves the turn running on the server.
func (c *Client) Run(ctx context.Context, sessionID string, req api.TurnRequest) Stream {
	return func(yield func(Event, error) bool) {
		if err := validateSessionID(sessionID); err != nil {
			yield(Event{}, err)
			return
		}
		params := &api.RunTurnParams{IdempotencyKey: new(rand.Text())}
		streamEvents(ctx, "", true, func(ctx context.Context, cursor string) (*http.Response, error) {
			if cursor == "" {
				return c.REST.RunTurn(ctx, sessionID, params, req)
			}
			turnID, _, _ := strings.Cut(cursor, ":")
			return c.requestEventsAfter(ctx, sessionID, turnID, cursor)
		})(yield)
	}
}

// Events streams a turn strictly after cursor, or from its start if that is "".
func (c *Client) Events(ctx context.Context, sessionID, turnID, cursor string) Stream {
	return streamEvents(ctx, cursor, true, func(ctx context.Context, cursor string) (*http.Response, error) {
		return c.requestEventsAfter(ctx, sessionID, turnID, cursor)
	})
}

// Generate makes one model call on the caller's own contents. It ends with its
// connection, so a dropped connection is an error.
func (c *Client) Generate(ctx context.Context, req api.GenerateRequest) Stream {
	return streamEvents(ctx, "", false, func(ctx context.Context, _ string) (*http.Response, error) {
		return c.REST.Generate(ctx, req)
	})
}

func (c *Client) requestEventsAfter(ctx context.Context, sessionID, turnID, cursor string) (*http.Response, error) {
	var params api.GetTurnEventsParams
	if cursor != "" {
		params.LastEventID = &cursor
	}
	return c.REST.GetTurnEvents(ctx, sessionID, turnID, &params)
}

// streamOpener requests the events after cursor.
type streamOpener func(ctx context.Context, cursor string) (*http.Response, error)

func streamEvents(ctx context.Context, cursor string, resumable bool, open streamOpener) Stream {
	return func(yield func(Event, error) bool) {
		r := streamReader{open: open, cursor: cursor, yield: yield}
		for {
			err := r.readConnection(ctx)
			if err == nil {
				return
			}
			if resumable {
				err = r.retry.waitToRetry(ctx, err)
			}
			if err != nil {
				yield(Event{}, err)
				return
			}
		}
	}
}

// streamReader reads one turn over as many connections as it takes.
type streamReader struct {
	open   streamOpener
	cursor string // the last event that arrived whole
	yield  func(Event, error) bool
	retry  backoff
}

// readConnection reads one connection. It returns nil if nothing more is to be yielded.
func (r *streamReader) readConnection(ctx context.Context) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	idleTimer := time.AfterFunc(idleTimeout, func() { cancel(errIdleTimeout) })
	defer idleTimer.Stop()

	res, err := r.open(ctx, r.cursor)
	if err != nil {
		return err
	}
	defer func() { _ = res.Body.Close() }() // nothing is written to it
	if res.StatusCode == http.StatusNoContent {
		return nil
	}
	body := idleTimeoutReader{res.Body, idleTimer}
	frames := sse.NewReader(body, maxEventBytes)
	for {
		frame, err := frames.Next()
		if errors.Is(err, sse.ErrEventTooLarge) {
			return err
		}
		if errors.Is(err, io.EOF) {
			err = io.ErrUnexpectedEOF
		}
		if err != nil {
			return fmt.Errorf("%w: %w", ErrCut, err)
		}
		data, err := decodeEvent(frame.Data)
		if err != nil {
			return fmt.Errorf("event %s: %w", frame.ID, err)
		}
		r.cursor, r.retry = frame.ID, backoff{connected: true}
		shouldContinue := data == nil || r.yield(Event{ID: frame.ID, Data: data}, nil)
		if finished, ok := data.(api.TurnFinishedEvent); ok {
			_, _ = io.Copy(io.Discard, body) // only so that the connection is reused
			if shouldContinue && finished.Error != nil {
				return &Error{Problem: api.Problem{Code: finished.Error.Code, Detail: finished.Error.Detail}}
			}
			return nil
		}
		if !shouldContinue {
			return nil
		}
	}
}

// idleTimeoutReader runs the idleTimer only while it waits for the server, not while the
// caller handles an event.
type idleTimeoutReader struct {
	io.Reader
	idleTimer *time.Timer
}

func (r idleTimeoutReader) Read(p []byte) (int, error) {
	r.idleTimer.Reset(idleTimeout)
	defer r.idleTimer.Stop()
	return r.Reader.Read(p)
}
