// Package marker keeps text that has a chat template's markers from becoming a turn boundary or a tool call.
package marker

import (
	"slices"
	"strings"
	"unicode/utf8"

	"hearth/internal/engine"
	"hearth/internal/rawjson"
)

// wordJoiner is invisible, and keeps the tokenizer from seeing a marker.
const wordJoiner = '\u2060'

// Escaper keeps template markers, such as <|im_end|>, from acting as control tokens when
// they occur in text. It inserts wordJoiner after a marker's first character, and removes one
// after any such character in the output, so none is left when the model repeats only part of a
// marker. A wordJoiner that the input has there is doubled, and so survives.
type Escaper struct {
	markers    []string // sorted
	firstRunes string   // their first characters
}

// NewEscaper returns an Escaper of all text that starts with one of markers.
func NewEscaper(markers []string) *Escaper {
	e := &Escaper{}
	for _, m := range markers {
		first, size := utf8.DecodeRuneInString(m)
		if size == len(m) || first == utf8.RuneError { // one character cannot be split
			continue
		}
		if e.markers = append(e.markers, m); !strings.ContainsRune(e.firstRunes, first) {
			e.firstRunes += string(first)
		}
	}
	slices.Sort(e.markers)
	return e
}

// startsWithMarker narrows the candidates by one byte of s at a time.
func (e *Escaper) startsWithMarker(s string) bool {
	candidates := e.markers
	for n := 1; n <= len(s); n++ {
		i, found := slices.BinarySearch(candidates, s[:n])
		if candidates = candidates[i:]; found || len(candidates) == 0 || !strings.HasPrefix(candidates[0], s[:n]) {
			return found
		}
	}
	return false
}

// Escape escapes the markers in s.
func (e *Escaper) Escape(s string) string {
	if !strings.ContainsAny(s, e.firstRunes) {
		return s
	}
	var out strings.Builder
	out.Grow(len(s))
	for i, r := range s {
		out.WriteRune(r)
		if strings.ContainsRune(e.firstRunes, r) && (e.startsWithMarker(s[i:]) || strings.HasPrefix(s[i+utf8.RuneLen(r):], string(wordJoiner))) {
			out.WriteRune(wordJoiner)
		}
	}
	return out.String()
}

// NewOutputUnescaper returns a function that reverses Escape on the outputs of one model call.
func (e *Escaper) NewOutputUnescaper() func(engine.Output) engine.Output {
	unescapeText, unescapeReasoning := e.newUnescaper(), e.newUnescaper()
	return func(output engine.Output) engine.Output {
		switch output := output.(type) {
		case engine.Text:
			return engine.Text(unescapeText(string(output)))
		case engine.Reasoning:
			return engine.Reasoning(unescapeReasoning(string(output)))
		case engine.Done:
			for i, call := range output.Calls {
				output.Calls[i].Args = rawjson.MapStrings(call.Args, func(s string) string { return e.newUnescaper()(s) })
			}
		}
		return output
	}
}

// newUnescaper returns a function that reverses Escape on a stream of deltas.
func (e *Escaper) newUnescaper() func(delta string) string {
	var last rune
	dropJoiner := func(r rune) rune {
		before := last
		if last = r; r == wordJoiner && strings.ContainsRune(e.firstRunes, before) {
			return -1
		}
		return r
	}
	return func(delta string) string { return strings.Map(dropJoiner, delta) }
}
