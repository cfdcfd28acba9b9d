package search

import (
	"iter"
	"unicode"
	"unicode/utf8"
)

// maxTokenBytes bounds a token. Longer words are indexed by their prefix.
const maxTokenBytes = 48

type runeClass uint8

const (
	classSpace    runeClass = iota
	classWord               // a letter, digit or mark of a script that separates words
	classUnspaced           // the same, of a script that does not
	classSymbol
)

// unspacedScripts have no spaces between words or, in Hangul, before particles.
var unspacedScripts = []*unicode.RangeTable{
	unicode.Han, unicode.Hiragana, unicode.Katakana, unicode.Hangul, unicode.Bopomofo, unicode.Yi,
	unicode.Thai, unicode.Lao, unicode.Khmer, unicode.Myanmar, unicode.Tibetan, unicode.Javanese, unicode.Balinese,
}

func classifyRune(r rune) runeClass {
	switch {
	case unicode.IsSpace(r), unicode.IsControl(r):
		return classSpace
	case !unicode.IsLetter(r) && !unicode.IsNumber(r) && !unicode.IsMark(r):
		return classSymbol
	case r >= 0x0E00 && (r == 'ー' || unicode.In(r, unspacedScripts...)):
		return classUnspaced
	}
	return classWord
}

// splitTokens yields the tokens of normalized text: each word, each symbol, and
// each unspaced character together with the next one, if that is unspaced too.
func splitTokens(text string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for text != "" {
			first, consumed := utf8.DecodeRuneInString(text)
			class, length := classifyRune(first), consumed
			for class == classWord || class == classUnspaced && length == consumed {
				next, size := utf8.DecodeRuneInString(text[length:])
				if classifyRune(next) != class { // the end of text decodes as a symbol
					break
				}
				length += size
			}
			if class == classWord {
				consumed = length
			}
			if class != classSpace && !yield(text[:alignToRune(text, min(length, maxTokenBytes))]) {
				return
			}
			text = text[consumed:]
		}
	}
}

// alignToRune returns the start of the rune that contains text[offset].
func alignToRune(text string, offset int) int {
	for offset > 0 && offset < len(text) && !utf8.RuneStart(text[offset]) {
		offset--
	}
	return offset
}

// ListTokens returns the distinct tokens under which an index stores text.
func ListTokens(text string) []string { return collectTokens(normalize(text)) }

func collectTokens(normalized string) (tokens []string) {
	seen := map[string]bool{}
	for token := range splitTokens(normalized) {
		if !seen[token] {
			seen[token] = true
			tokens = append(tokens, token)
		}
	}
	return tokens
}
