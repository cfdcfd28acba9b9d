package openaichat

import "strings"

const (
	thinkStartTag = "<think>"
	thinkEndTag   = "</think>"
	whitespace    = " \t\r\n"
)

type thinkState uint8

const (
	beforeThinkBlock thinkState = iota // the content so far may be the start of a block
	inThinkBlock
	afterThinkBlock // skipping the whitespace that follows it
	inAnswer
)

// thinkSplitter extracts a <think> block from the start of the content, where a server without a
// reasoning parser leaves it.
type thinkSplitter struct {
	state    thinkState
	buffered string // may be part of a tag
	hasText  bool   // the block has more than whitespace
}

// write returns the reasoning and the text that delta completes.
func (s *thinkSplitter) write(delta string) (reasoning, text string) {
	s.buffered += delta
	if s.state == beforeThinkBlock {
		trimmed := strings.TrimLeft(s.buffered, whitespace)
		if rest, found := strings.CutPrefix(trimmed, thinkStartTag); found {
			s.state, s.buffered = inThinkBlock, rest
		} else if !strings.HasPrefix(thinkStartTag, trimmed) || len(s.buffered) > maxWhitespaceBytes {
			s.state = inAnswer
		}
	}
	if s.state == inThinkBlock {
		var closed bool
		if reasoning, s.buffered, closed = strings.Cut(s.buffered, thinkEndTag); closed {
			s.state = afterThinkBlock
		} else if i := strings.LastIndexByte(reasoning, '<'); i >= 0 && strings.HasPrefix(thinkEndTag, reasoning[i:]) {
			reasoning, s.buffered = reasoning[:i], reasoning[i:]
		}
		if !s.hasText {
			reasoning = strings.TrimLeft(reasoning, whitespace)
			s.hasText = reasoning != ""
		}
	}
	if s.state == afterThinkBlock {
		if s.buffered = strings.TrimLeft(s.buffered, whitespace); s.buffered != "" {
			s.state = inAnswer
		}
	}
	if s.state == inAnswer {
		text, s.buffered = s.buffered, ""
	}
	return reasoning, text
}

// flush returns what is still buffered at the end of the content.
func (s *thinkSplitter) flush() (reasoning, text string) {
	if s.state == inThinkBlock {
		return s.buffered, ""
	}
	return "", s.buffered
}
