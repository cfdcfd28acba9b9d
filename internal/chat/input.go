package chat

import (
	"bufio"
	"context"
	"errors"
	"io"
	"os"
	"strings"
	"unicode/utf8"
)

var (
	// errEndOfInput is not io.EOF, which a lost connection also reports.
	errEndOfInput  = errors.New("the input has ended")
	errInterrupted = errors.New("interrupted")
	errNotUTF8     = errors.New("the input is not UTF-8; save or convert it as UTF-8")
)

// input reads messages from a terminal or a pipe.
type input struct {
	editor *editor // nil for a pipe
	pipe   *bufio.Reader
	// pending is a read that its caller stopped waiting for. A blocked Read
	// cannot be cancelled, so the next caller inherits it; the last one ends
	// with the input.
	pending chan readResult
}

type readResult struct {
	line string
	err  error
}

func newInput(in io.Reader, out io.Writer) *input {
	if editor := newEditor(in, out); editor != nil {
		return &input{editor: editor}
	}
	return &input{pipe: bufio.NewReader(in)}
}

func (in *input) isInteractive() bool { return in.editor != nil }

// readMessage returns the next message. Only a terminal is shown the prompt.
func (in *input) readMessage(ctx context.Context, prompt string, interrupts <-chan os.Signal) (string, error) {
	readNext := in.readPipe
	if in.isInteractive() {
		restore, err := in.editor.enterRawMode(prompt)
		if err != nil {
			return "", err
		}
		defer restore()
		readNext = in.editor.readMessage
		if in.pending != nil {
			_, _ = in.editor.terminal.Write(nil) // redraws the inherited read with the new prompt
		}
	}
	if in.pending == nil {
		result := make(chan readResult, 1)
		in.pending = result
		go func() {
			line, err := readNext()
			result <- readResult{line, err}
		}()
	}
	select {
	case r := <-in.pending:
		in.pending = nil
		if errors.Is(r.err, io.EOF) {
			return "", errEndOfInput
		}
		return r.line, r.err
	case <-interrupts:
		return "", errInterrupted
	case <-ctx.Done():
		return "", ctx.Err()
	}
}

// unreadMessage makes line, which readMessage just returned, the next message again.
func (in *input) unreadMessage(line string) {
	in.pending = make(chan readResult, 1)
	in.pending <- readResult{line: line}
}

func (in *input) readPipe() (string, error) {
	line, err := in.pipe.ReadString('\n')
	if line == "" || (err != nil && !errors.Is(err, io.EOF)) {
		return "", err
	}
	if !utf8.ValidString(line) {
		return "", errNotUTF8
	}
	return strings.TrimRight(strings.TrimPrefix(line, "\uFEFF"), "\r\n"), nil
}
