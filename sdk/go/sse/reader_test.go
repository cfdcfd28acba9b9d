package sse_test

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"hearth/sdk/go/sse"
)

const maxEventBytes = 64

// readAll returns each event as "id|type|data", and the error that ended the stream.
func readAll(source io.Reader) ([]string, error) {
	reader := sse.NewReader(source, maxEventBytes)
	var events []string
	for {
		event, err := reader.Next()
		if err != nil {
			return events, err
		}
		events = append(events, fmt.Sprintf("%s|%s|%s", event.ID, event.Type, event.Data))
	}
}

var parseCases = map[string]struct {
	stream   string
	expected []string
	err      error
}{
	"LF":                  {"id: 1\nevent: a\ndata: x\n\n", []string{"1|a|x"}, io.EOF},
	"CR":                  {"data: x\r\rdata: y\r\r", []string{"||x", "||y"}, io.EOF},
	"CRLF":                {"data: x\r\ndata: y\r\n\r\n", []string{"||x\ny"}, io.EOF},
	"leading BOM only":    {"\uFEFFdata: x\n\n\uFEFFdata: y\n\n", []string{"||x"}, io.EOF},
	"comments":            {": a\n\ndata: x\n: b\nretry: 1\n\n:\n", []string{"||x"}, io.EOF},
	"one space is cut":    {"data:x\ndata:  y\ndata\n\n", []string{"||x\n y\n"}, io.EOF},
	"empty data":          {"data:\n\n", []string{"||"}, io.EOF},
	"id persists":         {"id: 1\nevent: a\n\nid: \x00\ndata: x\n\n", []string{"1||x"}, io.EOF},
	"Unicode separators":  {"data: a\u2028b\u0085c\n\n", []string{"||a\u2028b\u0085c"}, io.EOF},
	"EOF in a line":       {"data: x\n\ndata: y", []string{"||x"}, io.ErrUnexpectedEOF},
	"EOF before dispatch": {"data: x\r\n", nil, io.ErrUnexpectedEOF},
	"long line":           {"data: " + strings.Repeat("x", maxEventBytes), nil, sse.ErrEventTooLarge},
	"many data lines":     {strings.Repeat("data:\n", maxEventBytes), nil, sse.ErrEventTooLarge},
	"limit is per event":  {strings.Repeat(": ping\n", 99) + strings.Repeat("data: x\n\n", 99), slices.Repeat([]string{"||x"}, 99), io.EOF},
}

func TestParse(t *testing.T) {
	for name, c := range parseCases {
		actual, err := readAll(strings.NewReader(c.stream))
		if !slices.Equal(actual, c.expected) || !errors.Is(err, c.err) {
			t.Errorf("%s: got %q, %v; expected %q, %v", name, actual, err, c.expected, c.err)
		}
	}
}

func TestDispatchDoesNotReadPastCR(t *testing.T) {
	readErr := errors.New("connection reset")
	reader := sse.NewReader(io.MultiReader(strings.NewReader(": ping\rdata: x\r\r"), iotest.ErrReader(readErr)), maxEventBytes)
	var comment string
	reader.OnComment = func(text string) { comment = text }
	if event, err := reader.Next(); string(event.Data) != "x" || comment != "ping" || err != nil {
		t.Errorf("got data %q, comment %q, error %v", event.Data, comment, err)
	}
	if _, err := reader.Next(); !errors.Is(err, readErr) {
		t.Errorf("got %v, expected %v", err, readErr)
	}
}

func FuzzReader(f *testing.F) {
	for _, c := range parseCases {
		f.Add(c.stream, uint(len(c.stream)/2))
	}
	f.Fuzz(func(t *testing.T, stream string, offset uint) {
		expected, _ := readAll(strings.NewReader(stream))
		normalized := strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(stream)
		for _, ending := range []string{"\n", "\r", "\r\n"} {
			actual, _ := readAll(iotest.OneByteReader(strings.NewReader(strings.ReplaceAll(normalized, "\n", ending))))
			if !slices.Equal(actual, expected) {
				t.Fatalf("line ending %q: got %q, expected %q", ending, actual, expected)
			}
		}
		actual, _ := readAll(strings.NewReader(stream[:offset%uint(len(stream)+1)]))
		if len(actual) > len(expected) || !slices.Equal(actual, expected[:len(actual)]) {
			t.Fatalf("truncated stream: got %q, expected a prefix of %q", actual, expected)
		}
	})
}
