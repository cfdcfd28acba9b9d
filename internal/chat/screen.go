package chat

import (
	"fmt"
	"io"
	"strings"
	"unicode"
)

// screen writes the chat. Text from elsewhere passes through sanitizeText, so the
// only escape sequence that reaches the terminal is the one in write.
type screen struct {
	out      io.Writer
	terminal bool
	midLine  bool
	onStatus bool  // the cursor is on a line that the next write replaces
	err      error // the first failed write
}

// printNotice writes a line that is not part of the conversation.
func (s *screen) printNotice(format string, args ...any) {
	s.printLine("[" + sanitizeLine(fmt.Sprintf(format, args...)) + "]")
}

func (s *screen) printLine(text string) {
	s.endLine()
	s.printText(text + "\n")
}

func (s *screen) printText(text string) {
	if text = sanitizeText(text); text != "" {
		s.writeOutput(text)
		s.midLine = !strings.HasSuffix(text, "\n")
	}
}

// printStatus shows progress until the next write.
func (s *screen) printStatus(text string) {
	if s.terminal {
		s.endLine()
		s.writeOutput(text + "…")
		s.onStatus = true
	}
}

// printSeparator writes an empty line before the next prompt.
func (s *screen) printSeparator() {
	if s.terminal {
		s.printLine("")
	}
}

// endLine leaves the cursor at the start of an empty line.
func (s *screen) endLine() {
	if s.midLine {
		s.printText("\n")
	} else if s.onStatus {
		s.writeOutput("")
	}
}

func (s *screen) writeOutput(text string) {
	if s.onStatus {
		text, s.onStatus = "\r\x1b[K"+text, false
	}
	if s.err == nil {
		_, s.err = io.WriteString(s.out, text)
	}
}

// sanitizeText replaces the characters that a terminal would interpret.
func sanitizeText(text string) string {
	return strings.Map(func(r rune) rune {
		switch {
		case r == '\r':
			return -1
		case unicode.IsControl(r) && r != '\n' && r != '\t':
			return unicode.ReplacementChar
		}
		return r
	}, text)
}

// sanitizeLine also stops text from leaving its line or being shown reordered.
func sanitizeLine(text string) string {
	return strings.Map(func(r rune) rune {
		switch {
		case r == '\n':
			return ' '
		case unicode.Is(unicode.Bidi_Control, r):
			return unicode.ReplacementChar
		}
		return r
	}, sanitizeText(text))
}
