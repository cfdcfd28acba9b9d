package search

import (
	"iter"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/cases"
	"golang.org/x/text/unicode/norm"
)

// caseFolder is stateless, and so safe for concurrent use.
var caseFolder = cases.Fold()

// normalize returns text without differences of case, width and Latin or Greek accents.
// Stored indexes hold its output: a change to it needs a migration that rebuilds them.
func normalize(text string) string {
	var normalized strings.Builder
	normalized.Grow(len(text))
	for _, segment := range normalizeSegments(text) {
		normalized.WriteString(segment)
	}
	return normalized.String()
}

// normalizeSegments yields the offset in text and the normal form of each character with its marks.
func normalizeSegments(text string) iter.Seq2[int, string] {
	return func(yield func(int, string) bool) {
		for offset, length := 0, 0; offset < len(text); offset += length {
			var segment string
			if text[offset] < utf8.RuneSelf && (offset+1 == len(text) || text[offset+1] < utf8.RuneSelf) {
				length, segment = 1, lowercaseASCII[text[offset]:][:1]
			} else {
				length = max(norm.NFKC.NextBoundaryInString(text[offset:], true), 1)
				if segment = text[offset : offset+length]; !isUncasedAndNormal(segment) {
					segment = normalizeSegment(segment)
				}
			}
			if !yield(offset, segment) {
				return
			}
		}
	}
}

var lowercaseASCII = func() string {
	var table [utf8.RuneSelf]byte
	for i := range table {
		table[i] = byte(unicode.ToLower(rune(i)))
	}
	return string(table[:])
}()

// isUncasedAndNormal reports whether segment is one letter without case, in normal form, as most of CJK and Indic text is.
func isUncasedAndNormal(segment string) bool {
	r, size := utf8.DecodeRuneInString(segment)
	return size == len(segment) && unicode.In(r, unicode.Lo, unicode.Mc) && norm.NFKC.QuickSpanString(segment) == size
}

func normalizeSegment(segment string) string {
	decomposed := caseFolder.String(norm.NFKD.String(segment))
	base, _ := utf8.DecodeRuneInString(decomposed)
	dropsAccents := unicode.In(base, unicode.Latin, unicode.Greek)
	return norm.NFC.String(strings.Map(func(r rune) rune {
		switch {
		case r == '’':
			return '\''
		case r == 'ı': // its uppercase is I
			return 'i'
		case unicode.In(r, unicode.Cf, unicode.Variation_Selector), dropsAccents && unicode.Is(unicode.Mn, r):
			return -1
		}
		return r
	}, decomposed))
}
