// Package sse reads server-sent events as the HTML standard defines them.
package sse

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
)

// ErrEventTooLarge reports an event that exceeds the Reader's maxEventBytes.
var ErrEventTooLarge = errors.New("server-sent event exceeds the size limit")

// Event is one dispatched event. The caller owns Data.
type Event struct {
	// ID is the last "id" field of the stream so far.
	ID string
	// Type is the "event" field, or "" if the event has none.
	Type string
	// Data is the "data" fields joined by "\n". It is not validated as UTF-8.
	Data []byte
}

// Reader parses a stream with CR, LF or CRLF line endings and an optional BOM.
type Reader struct {
	// OnComment, if set, is called with the text of each comment line.
	OnComment func(text string)

	source        *bufio.Reader
	maxEventBytes int
	line          []byte
	lastID        string
	pastFirstLine bool
	afterCR       bool // an LF that follows belongs to the previous line ending
}

// NewReader returns a Reader that buffers at most maxEventBytes for the data of
// one event plus the line being parsed.
func NewReader(source io.Reader, maxEventBytes int) *Reader {
	return &Reader{source: bufio.NewReader(source), maxEventBytes: maxEventBytes}
}

// Next returns an event once its terminating blank line has arrived, and never
// a partial one. At the end of the stream the error is io.EOF, or
// io.ErrUnexpectedEOF inside an event. Do not call Next again after an error.
func (r *Reader) Next() (Event, error) {
	var event Event
	for {
		line, err := r.readLine(r.maxEventBytes - len(event.Data))
		if errors.Is(err, io.EOF) && (len(line) > 0 || event.Data != nil || event.Type != "") {
			err = io.ErrUnexpectedEOF
		}
		if err != nil {
			return Event{}, err
		}
		name, value, _ := bytes.Cut(line, []byte(":"))
		value = bytes.TrimPrefix(value, []byte(" "))
		switch {
		case len(line) == 0 && event.Data != nil:
			return Event{ID: r.lastID, Type: event.Type, Data: event.Data[:len(event.Data)-1]}, nil
		case len(line) == 0:
			event = Event{}
		case len(name) == 0 && r.OnComment != nil:
			r.OnComment(string(value))
		case string(name) == "data":
			event.Data = append(append(event.Data, value...), '\n')
		case string(name) == "event":
			event.Type = string(value)
		case string(name) == "id" && bytes.IndexByte(value, 0) < 0:
			r.lastID = string(value)
		}
	}
}

// readLine returns at a CR without waiting for a possible LF. The result is
// valid until the next call.
func (r *Reader) readLine(maxBytes int) ([]byte, error) {
	r.line = r.line[:0]
	for {
		b, err := r.source.ReadByte()
		if err != nil {
			return r.line, err
		}
		endsCRLF := r.afterCR && b == '\n'
		r.afterCR = b == '\r'
		switch {
		case endsCRLF:
		case b == '\r' || b == '\n':
			if r.pastFirstLine {
				return r.line, nil
			}
			r.pastFirstLine = true
			return bytes.TrimPrefix(r.line, []byte("\uFEFF")), nil
		case len(r.line) >= maxBytes:
			return nil, fmt.Errorf("%w of %d bytes", ErrEventTooLarge, r.maxEventBytes)
		default:
			r.line = append(r.line, b)
		}
	}
}
