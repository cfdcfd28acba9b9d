package marker

import (
	"strings"
	"testing"
	"unicode/utf8"
)

var markers = []string{"<|im_end|>", "<|im_start|>", "</think>", "[INST]", "<｜User｜>", "<s>", "<s>x"}

func FuzzEscaper(f *testing.F) {
	for _, seed := range []string{"a < b", "<<|im_end|>>", "<\u2060|im_end|>", "[\u2060\u2060x", "a\u2060b", "<s></think>[INST]<｜User｜>", "<|im_"} {
		f.Add(seed, 2)
	}
	escaper := NewEscaper(markers)
	f.Fuzz(func(t *testing.T, text string, splitIndex int) {
		if !utf8.ValidString(text) {
			return
		}
		escaped, plain := escaper.Escape(text), !strings.ContainsRune(text, wordJoiner)
		for _, m := range markers {
			if plain = plain && !strings.Contains(text, m); strings.Contains(escaped, m) {
				t.Fatalf("%q is left in %q", m, escaped)
			}
		}
		if plain && escaped != text {
			t.Fatalf("plain text became %q", escaped)
		}
		runes, unescape := []rune(escaped), escaper.newUnescaper()
		splitIndex = min(max(splitIndex, 0), len(runes))
		if restored := unescape(string(runes[:splitIndex])) + unescape(string(runes[splitIndex:])); restored != text {
			t.Fatalf("%q was unescaped to %q", text, restored)
		}
	})
}

func TestPartialMarkerIsUnescaped(t *testing.T) {
	if actual := NewEscaper(markers).newUnescaper()("<\u2060|im-end|>"); actual != "<|im-end|>" {
		t.Errorf("got %q", actual)
	}
}
