// Package eventstream writes the events of a turn as server-sent events. Each
// protocol supplies an Encoder; batching, heartbeats and disconnects are handled here.
package eventstream

import (
	"bytes"
	"context"
	"encoding/json"
	"net/http"
	"net/url"
	"slices"
	"sync/atomic"
	"time"

	"github.com/r3labs/sse/v2"

	"hearth/internal/sessions"
)

const (
	heartbeatInterval = 5 * time.Second
	streamID          = "turn"
)

var (
	streamURL     = &url.URL{RawQuery: "stream=" + streamID}
	streamHeaders = map[string]string{"Cache-Control": "no-store, no-transform", "X-Accel-Buffering": "no"}
)

// Encoder appends any number of frames for event, each with non-empty Data. It
// is called in event order and never concurrently. An error aborts the response.
type Encoder func(frames []*sse.Event, event sessions.Event) ([]*sse.Event, error)

// AppendJSON appends a frame whose data is value as one line of JSON.
func AppendJSON(frames []*sse.Event, id, eventType string, value any) ([]*sse.Event, error) {
	data, err := json.Marshal(value)
	// json.Marshal escapes every other character at which a line reader may split.
	if nextLine := []byte("\u0085"); bytes.Contains(data, nextLine) { // ReplaceAll always copies
		data = bytes.ReplaceAll(data, nextLine, []byte(`\u0085`))
	}
	return append(frames, &sse.Event{ID: []byte(id), Event: []byte(eventType), Data: data}), err
}

// Write streams the events of turn after sequence number afterSeq, or responds
// with 204 if the turn has ended and has none. If ctx ends, a write fails or the turn is suspended before
// the last event, it panics with http.ErrAbortHandler, so that the client sees a broken connection.
//
// Each response has its own sse.Server. A shared one would let one stalled reader
// block the others, and the turn's event log already numbers and replays events.
func Write(ctx context.Context, w http.ResponseWriter, turn *sessions.Turn, afterSeq int, encode Encoder) {
	ctx, abort := context.WithCancel(ctx)
	defer abort()
	s := &stream{ResponseWriter: w, turn: turn, lastSeq: afterSeq, encode: encode, abort: abort}
	s.pendingFlushes.Add(1) // the headers
	s.readBatch()
	if s.lastSeq == afterSeq && s.more == nil && !turn.IsSuspended() {
		w.WriteHeader(http.StatusNoContent)
		return
	}

	var isComplete bool
	unsubscribed := make(chan struct{})
	server := sse.New()
	server.AutoReplay, server.BufferSize, server.Headers = false, 8, streamHeaders
	server.OnSubscribe = func(string, *sse.Subscriber) {
		isComplete = s.publishFrames(ctx, server)
		server.Publish(streamID, &sse.Event{}) // ends ServeHTTP
	}
	server.OnUnsubscribe = func(string, *sse.Subscriber) { close(unsubscribed) }
	server.CreateStream(streamID)

	// The subscription outlives ctx: otherwise ServeHTTP would stop receiving while publishFrames still sends.
	subscription, unsubscribe := context.WithCancel(context.Background())
	server.ServeHTTP(s, (&http.Request{URL: streamURL}).WithContext(subscription))
	unsubscribe()
	<-unsubscribed
	server.Close()
	if !isComplete || s.writeErr != nil {
		panic(http.ErrAbortHandler)
	}
}

// stream is one response. As the ResponseWriter of sse.Server, it replaces the flush
// after each frame with one after each batch, and discards writes after a failure.
type stream struct {
	http.ResponseWriter
	abort          context.CancelFunc
	pendingFlushes atomic.Int64 // the calls of Flush that remain until the end of the batch
	writeErr       error        // only ServeHTTP's goroutine uses it

	// Once ServeHTTP runs, only the goroutine of publishFrames uses these.
	turn      *sessions.Turn
	encode    Encoder
	encodeErr error
	frames    []*sse.Event
	lastSeq   int
	more      <-chan struct{} // nil after the turn's last event
}

// readBatch encodes the events after lastSeq into frames.
func (s *stream) readBatch() {
	var events []sessions.Event
	events, s.more = s.turn.Read(s.lastSeq)
	for _, event := range events {
		s.lastSeq = event.Cursor.Seq
		if s.frames, s.encodeErr = s.encode(s.frames, event); s.encodeErr != nil {
			return
		}
	}
	s.pendingFlushes.Add(int64(len(s.frames)))
	if s.more == nil && !s.turn.IsSuspended() { // the end of the response flushes the last batch
		s.pendingFlushes.Add(1)
	}
}

// publishFrames publishes batches, and reports whether it reached the turn's last event.
func (s *stream) publishFrames(ctx context.Context, server *sse.Server) bool {
	heartbeat := time.NewTimer(heartbeatInterval)
	defer heartbeat.Stop()
	for s.encodeErr == nil {
		for _, frame := range s.frames {
			server.Publish(streamID, frame)
			heartbeat.Reset(heartbeatInterval)
		}
		if s.more == nil {
			return !s.turn.IsSuspended()
		}
		s.frames = slices.Delete(s.frames, 0, len(s.frames))
		select {
		case <-s.more:
			if ctx.Err() != nil { // select picks at random, and a revoked token must get no further event
				return false
			}
			s.readBatch()
		case <-heartbeat.C:
			s.frames = append(s.frames, &sse.Event{Comment: []byte("alive")})
			s.pendingFlushes.Add(1)
		case <-ctx.Done():
			return false
		}
	}
	return false
}

func (s *stream) Write(p []byte) (int, error) {
	if s.writeErr == nil {
		_, s.writeErr = s.ResponseWriter.Write(p)
	}
	return len(p), nil
}

// Flush, which sse.Server calls after each frame, also aborts the stream after a failure.
func (s *stream) Flush() {
	if s.pendingFlushes.Add(-1) == 0 && s.writeErr == nil {
		s.writeErr = http.NewResponseController(s.ResponseWriter).Flush()
	}
	if s.writeErr != nil {
		s.abort()
	}
}
