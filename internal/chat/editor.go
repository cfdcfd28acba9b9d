package chat

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"os"
	"strings"
	"unicode/utf8"

	"golang.org/x/term"
)

const (
	// term.Terminal takes Ctrl-C and Ctrl-D for a permanent EOF, so it
	// is passed these keys instead, which it leaves to its callback.
	ctrlC, clearKey  = 0x03, 0x1c
	ctrlD, deleteKey = 0x04, 0x1d

	pasteStart = "\x1b[200~"
	pasteEnd   = "\x1b[201~"
)

// editor is a prompt with line editing and history. The terminal is raw only at
// the prompt, so during an answer Ctrl-C is an ordinary interrupt.
type editor struct {
	in, out  int // descriptors
	terminal *term.Terminal
	keys     *keyReader
}

// newEditor returns nil unless both ends are a terminal.
func newEditor(in io.Reader, out io.Writer) *editor {
	inFile, _ := in.(*os.File)
	outFile, _ := out.(*os.File)
	if inFile == nil || outFile == nil || !term.IsTerminal(int(inFile.Fd())) || !term.IsTerminal(int(outFile.Fd())) {
		return nil
	}
	return newEditorOn(in, out, int(inFile.Fd()), int(outFile.Fd()))
}

func newEditorOn(in io.Reader, out io.Writer, inFd, outFd int) *editor {
	e := &editor{in: inFd, out: outFd, keys: &keyReader{Writer: out, source: bufio.NewReader(in)}}
	e.terminal = term.NewTerminal(e.keys, "")
	e.terminal.AutoCompleteCallback = e.handleControlKey
	e.terminal.History = filteredHistory{e.terminal.History}
	return e
}

// handleControlKey handles Ctrl-C and Ctrl-D: they edit a line, and end an empty one.
func (e *editor) handleControlKey(line string, pos int, key rune) (newLine string, newPos int, handled bool) {
	switch {
	case key == clearKey && line == "":
		e.keys.abortErr = errInterrupted
	case key == deleteKey && line == "":
		e.keys.abortErr = io.EOF
	case key == deleteKey:
		_, size := utf8.DecodeRuneInString(line[pos:])
		return line[:pos] + line[pos+size:], pos, true
	}
	return "", 0, key == clearKey || key == deleteKey
}

// filteredHistory leaves out blank lines and one-letter answers to questions.
type filteredHistory struct{ term.History }

func (h filteredHistory) Add(line string) {
	if len(strings.TrimSpace(line)) > 1 {
		h.History.Add(line)
	}
}

// enterRawMode prepares the terminal for readMessage. Errors past MakeRaw are only cosmetic.
func (e *editor) enterRawMode(prompt string) (restore func(), err error) {
	state, err := term.MakeRaw(e.in)
	if err != nil {
		return nil, err
	}
	if width, height, err := term.GetSize(e.out); err == nil && width > 0 {
		_ = e.terminal.SetSize(width, height)
	}
	e.terminal.SetPrompt(prompt)
	e.terminal.SetBracketedPasteMode(true)
	return func() {
		e.terminal.SetBracketedPasteMode(false)
		_ = term.Restore(e.in, state)
	}, nil
}

// readMessage returns one message: a line, or all the lines of a paste.
func (e *editor) readMessage() (string, error) {
	var lines []string
	for {
		line, err := e.terminal.ReadLine()
		if err != nil && !errors.Is(err, term.ErrPasteIndicator) {
			e.finishLine()
			return "", err
		}
		if lines = append(lines, line); !e.keys.isPasting {
			return strings.Join(lines, "\n"), nil
		}
		e.terminal.SetPrompt("  ")
	}
}

// finishLine presses Enter on an abandoned prompt, so that the next is drawn on a new line.
func (e *editor) finishLine() {
	e.keys.abortErr, e.keys.injectEnter = nil, true
	_, _ = e.terminal.ReadLine()
}

// keyReader passes the terminal one byte at a time, so that its flags describe the
// key that is being handled.
type keyReader struct {
	io.Writer
	source      *bufio.Reader
	recentBytes []byte
	isPasting   bool
	abortErr    error // why the prompt was abandoned
	injectEnter bool  // the next key is Enter
}

func (k *keyReader) Read(p []byte) (int, error) {
	if k.abortErr != nil {
		return 0, k.abortErr
	}
	if k.injectEnter {
		k.injectEnter = false
		return copy(p, "\r"), nil
	}
	b, err := k.source.ReadByte()
	if err != nil {
		return 0, err
	}
	k.recentBytes = append(k.recentBytes[max(0, len(k.recentBytes)+1-len(pasteStart)):], b)
	k.isPasting = bytes.Equal(k.recentBytes, []byte(pasteStart)) || k.isPasting && !bytes.Equal(k.recentBytes, []byte(pasteEnd))
	switch b {
	case ctrlC:
		p[0] = clearKey
	case ctrlD:
		p[0] = deleteKey
	default:
		p[0] = b
	}
	return 1, nil
}
