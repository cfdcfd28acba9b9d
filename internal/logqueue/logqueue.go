// Package logqueue provides a writer for logs that never blocks its caller.
//
// zerolog's diode is unsuitable: it reports drops only once its output is
// read again, and its writers report collisions on stderr, which may block them.
package logqueue

import (
	"bytes"
	"io"
	"sync/atomic"
	"time"
)

// Writer passes writes to an output in order, and drops them while its
// queue is full. It is safe for concurrent use.
type Writer struct {
	queue        chan []byte
	closing      chan struct{}
	flushed      chan struct{}
	droppedCount atomic.Int64
}

// New returns a Writer that queues up to capacity writes for output. Close it.
func New(output io.Writer, capacity int) *Writer {
	w := &Writer{queue: make(chan []byte, capacity), closing: make(chan struct{}), flushed: make(chan struct{})}
	go w.drainQueue(output)
	return w
}

// Write implements io.Writer. It never fails.
func (w *Writer) Write(p []byte) (int, error) {
	select {
	case w.queue <- bytes.Clone(p):
	default:
		w.droppedCount.Add(1)
	}
	return len(p), nil
}

// DroppedCount is the number of writes that did not reach the output.
func (w *Writer) DroppedCount() int64 { return w.droppedCount.Load() }

// Close waits up to timeout for the queued writes to reach the output.
func (w *Writer) Close(timeout time.Duration) {
	close(w.closing)
	select {
	case <-w.flushed:
	case <-time.After(timeout):
	}
}

func (w *Writer) drainQueue(output io.Writer) {
	defer close(w.flushed)
	for {
		select {
		case line := <-w.queue:
			if _, err := output.Write(line); err != nil {
				w.droppedCount.Add(1)
			}
		case <-w.closing:
			if len(w.queue) == 0 {
				return
			}
		}
	}
}
