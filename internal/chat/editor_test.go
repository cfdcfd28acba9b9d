package chat

import (
	"errors"
	"io"
	"strings"
	"testing"
)

func TestEditor(t *testing.T) {
	steps := []struct {
		keys, expected string
		err            error
	}{
		{keys: "hé🧭\r", expected: "hé🧭"},
		{keys: "\x1b[A!\r", expected: "hé🧭!"},
		{keys: "typo\x03kept\r", expected: "kept"},
		{keys: "see: " + pasteStart + "a\r\rb" + pasteEnd + "?\r", expected: "see: a\n\nb?"},
		{keys: "\x03", err: errInterrupted},
		{keys: "after\r", expected: "after"},
		{keys: "\x04", err: io.EOF},
		{keys: "y\r", expected: "y"},
		{keys: "\x1b[A\x01\x04\r", expected: "fter"},
		{keys: "", err: io.EOF},
	}
	var typed strings.Builder
	for _, step := range steps {
		typed.WriteString(step.keys)
	}
	e := newEditorOn(strings.NewReader(typed.String()), io.Discard, -1, -1)
	for _, step := range steps {
		if actual, err := e.readMessage(); actual != step.expected || !errors.Is(err, step.err) {
			t.Errorf("%q: got %q, %v; expected %q, %v", step.keys, actual, err, step.expected, step.err)
		}
	}
}
