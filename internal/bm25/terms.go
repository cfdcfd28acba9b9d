package bm25

import (
	"strings"
	"unicode"

	"github.com/clipperhouse/uax29/v2/words"
	"github.com/kljensen/snowball/english"
	"golang.org/x/text/unicode/norm"
)

// maxWordBytes excludes encoded data, which no query repeats.
const maxWordBytes = 64

// Analyzer turns text into terms, and remembers those of each word. It is not safe for concurrent use.
type Analyzer struct{ termsByWord map[string][]string }

// ExtractTerms returns the terms of text in order: its Unicode words in lower case, without
// accents and English stop words, and stemmed. An identifier yields its parts and itself.
func (a *Analyzer) ExtractTerms(text string) (terms []string) {
	if a.termsByWord == nil {
		a.termsByWord = map[string][]string{}
	}
	for segments := words.FromString(text); segments.Next(); {
		word := segments.Value()
		if word == " " || len(word) > maxWordBytes {
			continue
		}
		wordTerms, found := a.termsByWord[word]
		if !found {
			wordTerms = analyzeWord(word)
			a.termsByWord[word] = wordTerms
		}
		terms = append(terms, wordTerms...)
	}
	return terms
}

func analyzeWord(word string) (terms []string) {
	word = strings.Map(dropAccent, norm.NFKD.String(word))
	if i := strings.IndexAny(word, "'’"); i > 0 && len(word)-i <= len("’ll") { // a possessive or a contraction
		word = word[:i]
	}
	parts := splitIdentifier(word)
	for _, part := range parts {
		if part = strings.ToLower(part); !english.IsStopWord(part) {
			terms = append(terms, english.Stem(part, true))
		}
	}
	if len(parts) > 1 {
		terms = append(terms, strings.ToLower(strings.Join(parts, "")))
	}
	return terms
}

// dropAccent removes the combining marks of Latin, Greek and Cyrillic letters.
func dropAccent(r rune) rune {
	if '\u0300' <= r && r <= '\u036f' {
		return -1
	}
	return r
}

// splitIdentifier splits word at punctuation, and where a capital starts a part, as in getHTTPStatus.
func splitIdentifier(word string) (parts []string) {
	for field := range strings.FieldsFuncSeq(word, func(r rune) bool { return !unicode.In(r, unicode.L, unicode.M, unicode.N) }) {
		runes, start := []rune(field), 0
		for i := 1; i < len(runes); i++ {
			endsAcronym := i+2 < len(runes) && unicode.IsLower(runes[i+1]) // but not as the plural in URLs
			if unicode.IsUpper(runes[i]) && (!unicode.IsUpper(runes[i-1]) || endsAcronym) {
				parts, start = append(parts, string(runes[start:i])), i
			}
		}
		parts = append(parts, string(runes[start:]))
	}
	return parts
}
