package llama

import (
	"regexp"
	"slices"
	"strings"

	"hearth/internal/conversation"
	"hearth/internal/engine"
	"hearth/internal/engine/marker"
)

// This file distinguishes a tool call from text that quotes the syntax of one.

// callSyntax is how a call starts in the model's output.
type callSyntax struct {
	marker      string         // its first tag, or its first word if it has none
	tagged      bool           // marker is a tag
	closingTag  string         // the marker's closing tag, if a call ends with one
	markerToken int            // the id of marker if it is one token, or 0
	prefill     string         // the text that starts the model on a call
	pattern     *regexp.Regexp // matches from marker to the tool's name, which it captures
}

// newCallSyntax takes the text that precedes the tool's name in a call.
func newCallSyntax(opener string) *callSyntax {
	syntax := &callSyntax{marker: strings.Fields(opener)[0]}
	afterName := `"\s*,\s*"(?:parameters|arguments)"` // tells an untagged call from other JSON with a name
	if tags := findMarkers(opener, nil); len(tags) > 0 {
		syntax.marker, syntax.tagged = tags[0], true
	}
	if syntax.tagged || syntax.marker[0] != '{' {
		afterName = ""
	}
	_, rest, _ := strings.Cut(opener, syntax.marker)
	words := slices.Concat([]string{regexp.QuoteMeta(syntax.marker)}, marker.SplitWords(rest), []string{`([\w.-]+)`})
	syntax.pattern = regexp.MustCompile(strings.Join(words, `[\W_]*?`) + afterName)
	return syntax
}

// listRunawayStops returns stop sequences for whitespace after a call, which the runtime's grammar
// admits without limit and its parser does not stream.
func (s *callSyntax) listRunawayStops() (stops []string) {
	const whitespace = " \t\n"
	if s.closingTag == "" {
		return nil
	}
	for i := range 27 {
		stops = append(stops, s.closingTag+string([]byte{whitespace[i%3], whitespace[i/3%3], whitespace[i/9]}))
	}
	return stops
}

// isQuotation reports whether the calls that the runtime parsed after text are
// text too: one repeats a call that is written in the input, or the user asked
// about the marker and it came within a sentence or a code block.
func (s *callSyntax) isQuotation(contents []conversation.Content, text string, calls []conversation.Call) bool {
	if s.hasQuotedCall(contents, calls) {
		return true
	}
	i := findLastMessage(contents)
	if !s.tagged || len(calls) == 0 || i < 0 || !strings.Contains(contents[i].Text(), strings.TrimRight(s.marker, ">]")) {
		return false
	}
	return openSentence.MatchString(text) || strings.Count(text, "```")%2 == 1
}

// hasQuotedCall reports whether one of calls repeats a call that is written in contents.
func (s *callSyntax) hasQuotedCall(contents []conversation.Content, calls []conversation.Call) bool {
	return slices.ContainsFunc(calls, func(call conversation.Call) bool { return marker.IsQuotedCall(s.pattern, contents, call) })
}

var openSentence = regexp.MustCompile(`[^.!?。！？\s] *$`)

// callFilter removes the call with which a model ends an answer that may have
// none. The runtime parses no calls then. Any other use of the marker is kept.
type callFilter struct {
	syntax   *callSyntax
	prompt   engine.Prompt
	buffered string // text from a marker, or from what may be the start of one
	toolName string // set once buffered starts with a call of that known tool
}

// maxCallHeaderBytes bounds the text from a marker to the end of a tool's name.
const maxCallHeaderBytes = 128

// write returns the text that is now known to belong to the answer.
func (f *callFilter) write(delta string) string {
	f.buffered += delta
	start := 0
	for ; f.toolName == "" && start < len(f.buffered); start++ {
		rest := f.buffered[start:]
		if strings.HasPrefix(f.syntax.marker, rest) {
			break
		}
		if strings.HasPrefix(rest, f.syntax.marker) {
			f.toolName = f.parseToolName(rest)
			if f.toolName != "" || len(rest) < maxCallHeaderBytes {
				break
			}
		}
	}
	released := f.buffered[:start]
	f.buffered = f.buffered[start:]
	return released
}

// parseToolName returns the tool whose call text starts with, or "".
func (f *callFilter) parseToolName(text string) string {
	match := f.syntax.pattern.FindStringSubmatchIndex(text)
	if match == nil || match[0] != 0 || match[3] == len(text) {
		return ""
	}
	name := text[match[2]:match[3]]
	isKnown := slices.ContainsFunc(f.prompt.Tools, func(tool conversation.Tool) bool { return tool.Name == name })
	for _, entry := range f.prompt.Contents {
		for call := range conversation.FilterParts[conversation.Call](entry) {
			isKnown = isKnown || call.Name == name
		}
	}
	if !isKnown || len(marker.FindExcerpts(f.syntax.pattern, f.prompt.Contents, name)) > 0 {
		return ""
	}
	return name
}

// flush returns the rest of the answer, which is nothing if that is a call.
func (f *callFilter) flush() string {
	if trimmed := strings.TrimSpace(f.buffered); f.toolName != "" && strings.ContainsAny(trimmed[len(trimmed)-1:], ">]}") {
		return ""
	}
	return f.buffered
}
