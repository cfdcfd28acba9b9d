// Package search matches a query against the title and messages of a session, and
// tokenizes text for an index. An index only selects candidates: MatchSession decides.
package search

import (
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"hearth/internal/conversation"
)

// The number of characters of a snippet before the match, and in all.
const (
	snippetLeadRunes = 40
	snippetRunes     = 160
)

// Query is a parsed query. The zero value is empty. It is safe for concurrent use.
type Query struct{ terms []string }

// ParseQuery splits text into terms at white space. No character is an operator.
// Punctuation around a term is ignored, unless the query has nothing else.
func ParseQuery(text string) Query {
	fields := strings.FieldsFunc(normalize(text), func(r rune) bool { return classifyRune(r) == classSpace })
	var terms []string
	for _, field := range fields {
		term := strings.TrimFunc(field, func(r rune) bool { return unicode.IsPunct(r) && r != '#' && r != '%' })
		if term != "" && !slices.Contains(terms, term) {
			terms = append(terms, term)
		}
	}
	if len(terms) == 0 {
		return Query{fields}
	}
	return Query{terms}
}

// IsEmpty reports whether q has no term.
func (q Query) IsEmpty() bool { return len(q.terms) == 0 }

// Prefix starts a token of every session that matches a query.
type Prefix struct {
	Text      string
	TermIndex int // for Matcher.HasFoundTerm
}

// ListPrefixes returns what to look up in an index of ListTokens.
func (q Query) ListPrefixes() (prefixes []Prefix) {
	for i, term := range q.terms {
		for _, token := range collectTokens(term) {
			prefixes = append(prefixes, Prefix{token, i})
		}
	}
	return prefixes
}

// MatchSession reports whether every term of q occurs in title or in the text of an entry:
// at the start of a word or, in a script without spaces, anywhere. The snippet is plain
// text on one line, from the first of those texts that has the most terms.
func (q Query) MatchSession(title string, history []conversation.Content) (snippet string, matches bool) {
	matcher := q.NewMatcher()
	isFinal := matcher.AddText(title)
	for i := 0; i < len(history) && !isFinal; i++ {
		isFinal = matcher.AddText(history[i].Text())
	}
	return matcher.Result()
}

// Matcher is MatchSession for a caller that reads one text at a time.
type Matcher struct {
	terms     []string
	found     []bool // for each term
	bestText  string
	bestCount int
	bestIndex int // of the first match in normalize(bestText)
}

// NewMatcher returns a matcher for one session.
func (q Query) NewMatcher() *Matcher {
	return &Matcher{terms: q.terms, found: make([]bool, len(q.terms))}
}

// AddText matches the next text, and reports whether later ones cannot change the result.
func (m *Matcher) AddText(text string) (isFinal bool) {
	normalized := normalize(text)
	count, firstIndex := 0, len(normalized)
	for i, term := range m.terms {
		if index := findTerm(normalized, term); index >= 0 {
			m.found[i] = true
			count, firstIndex = count+1, min(firstIndex, index)
		}
	}
	if count > m.bestCount {
		m.bestText, m.bestCount, m.bestIndex = text, count, firstIndex
	}
	return m.bestCount == len(m.terms)
}

// HasFoundTerm reports whether one of the texts so far has a term.
func (m *Matcher) HasFoundTerm(index int) bool { return m.found[index] }

// Result returns the result of MatchSession for the texts so far.
func (m *Matcher) Result() (snippet string, matches bool) {
	if slices.Contains(m.found, false) {
		return "", false
	}
	return formatSnippet(m.bestText, findSourceOffset(m.bestText, m.bestIndex)), true
}

// findTerm returns the index of the first occurrence of term that does not start inside a word, or -1.
func findTerm(normalized, term string) int {
	first, size := utf8.DecodeRuneInString(term)
	for offset := 0; ; offset += size {
		index := strings.Index(normalized[offset:], term)
		if index < 0 {
			return -1
		}
		offset += index
		previous, _ := utf8.DecodeLastRuneInString(normalized[:offset])
		if classifyRune(first) != classWord || classifyRune(previous) != classWord {
			return offset
		}
	}
}

// findSourceOffset converts an index in normalize(text) to an offset in text.
func findSourceOffset(text string, index int) int {
	for offset, segment := range normalizeSegments(text) {
		if index -= len(segment); index < 0 {
			return offset
		}
	}
	return 0
}

// formatSnippet returns the text around offset, with an ellipsis where it is cut.
func formatSnippet(text string, offset int) string {
	start := offset
	for range snippetLeadRunes {
		_, size := utf8.DecodeLastRuneInString(text[:start])
		start -= size
	}
	end := start
	for range snippetRunes {
		_, size := utf8.DecodeRuneInString(text[end:])
		end += size
	}
	prefix, suffix := "", ""
	if start > 0 {
		prefix = "…"
		start += max(strings.IndexFunc(text[start:offset], unicode.IsSpace), 0)
	}
	if end < len(text) {
		suffix = "…"
		if space := strings.LastIndexFunc(text[offset:end], unicode.IsSpace); space > (end-offset)/2 {
			end = offset + space
		}
	}
	return prefix + strings.Join(strings.Fields(text[start:end]), " ") + suffix
}
