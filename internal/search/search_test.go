package search

import (
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"hearth/internal/conversation"
)

func TestMatchSession(t *testing.T) {
	for _, c := range []struct {
		text, query string
		expected    bool
	}{
		{"Where is my Refund?", "REFUND where", true},
		{"Where is my refund?", "ref", true},
		{"Where is my refund?", "fund", false},
		{"Where is my refund?", "refund order", false},
		{"Where is my refund?", `"refund"`, true},
		{"Where is my refund?", "refund OR order", false},
		{"Where is my refund?", "*", false},
		{"2 * 3", "*", true},
		{"I write C++ daily", "c++", true},
		{"I write C daily", "c++", false},
		{"Order A-1042", "a-1042", true},
		{"I don’t know", "don't", true},
		{"Straße zum Café", "STRASSE cafe", true},
		{"Привет, МИР", "мир", true},
		{"ＡＢＣ１２３", "abc123", true},
		{"ｶﾞｲﾄﾞを読む", "ガイド", true},
		{"ガイドを読む", "カイト", false},
		{"東京都の猫が好き", "猫", true},
		{"東京都の猫が好き", "京都", true},
		{"東京都の猫が好き", "き", true},
		{"東京と京都", "東京都", false},
		{"新しいiPhoneを買う", "iphone", true},
		{"আমি বাংলাদেশে থাকি।", "বাংলা", true},
		{"আমি বাংলাদেশে থাকি।", "বেলা", false},
		{"বা\u09dcি", "বা\u09a1\u09bcি", true},
		{"ভাল\u09c7\u09be", "ভাল\u09cb", true},
		{"ฉันชอบแมวมาก", "แมว", true},
		{"서울에서 만나요", "서울", true},
		{"thanks ❤️", "❤", true},
	} {
		query := ParseQuery(c.query)
		snippet, matches := query.MatchSession("", []conversation.Content{conversation.NewTextContent(conversation.User, c.text)})
		if matches != c.expected || matches && snippet != c.text {
			t.Errorf("query %q on %q = %q, %t, expected %t", c.query, c.text, snippet, matches, c.expected)
		}
		checkIndexSelectsMatch(t, c.text, c.query)
	}
}

func TestTermsMayBeInDifferentTexts(t *testing.T) {
	history := []conversation.Content{
		conversation.NewTextContent(conversation.User, "a red bicycle"),
		conversation.NewTextContent(conversation.Model, "a red bicycle with a bell"),
	}
	snippet, matches := ParseQuery("gift bell red").MatchSession("Gift ideas", history)
	if !matches || snippet != "a red bicycle with a bell" {
		t.Errorf("MatchSession = %q, %t, expected the entry with the most terms", snippet, matches)
	}
}

func TestSnippetSurroundsMatch(t *testing.T) {
	for _, padding := range []string{"Ｗｉｄｅ words\n", "ﬃ㍿", "বাংলা "} {
		text := strings.Repeat(padding, 200) + " Needle " + strings.Repeat(padding, 200)
		snippet, _ := ParseQuery("needle").MatchSession(text, nil)
		isCut := strings.HasPrefix(snippet, "…") && strings.HasSuffix(snippet, "…")
		if !isCut || !strings.Contains(snippet, "Needle") || strings.Contains(snippet, "\n") || utf8.RuneCountInString(snippet) > snippetRunes+2 {
			t.Errorf("snippet = %q", snippet)
		}
	}
}

func TestFastPathAgreesWithNormalization(t *testing.T) {
	for r := range rune(0x10000) {
		if segment := string(r); isUncasedAndNormal(segment) && normalizeSegment(segment) != segment {
			t.Errorf("%U is normalized to %+q", r, normalizeSegment(segment))
		}
	}
}

// checkIndexSelectsMatch checks the contract between ListTokens and ListPrefixes.
func checkIndexSelectsMatch(t *testing.T, text, queryText string) {
	t.Helper()
	query, tokens := ParseQuery(queryText), ListTokens(text)
	if _, matches := query.MatchSession(text, nil); !matches {
		return
	}
	for _, prefix := range query.ListPrefixes() {
		if !slices.ContainsFunc(tokens, func(token string) bool { return strings.HasPrefix(token, prefix.Text) }) {
			t.Errorf("%q matches %q, but none of its tokens %q has the prefix %q", queryText, text, tokens, prefix.Text)
		}
	}
}

func FuzzIndexSelectsEveryMatch(f *testing.F) {
	f.Add("東京都のiPhone15、বাংলা c++", uint8(3), uint8(20))
	f.Add(strings.Repeat("আ", 40)+"\xff", uint8(0), uint8(90))
	f.Fuzz(func(t *testing.T, text string, start, length uint8) {
		query := text[min(int(start), len(text)):]
		checkIndexSelectsMatch(t, text, query[:min(int(length), len(query))])
	})
}
