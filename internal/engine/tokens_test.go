package engine

import "testing"

func TestEstimateTextTokens(t *testing.T) {
	for text, expected := range map[string]int{"": 0, "a": 1, "Four words of text": 5, "12345": 5, `{"a":1}`: 7, "日本語": 5} {
		if actual := EstimateTextTokens(text); actual != expected {
			t.Errorf("EstimateTextTokens(%q) = %d, expected %d", text, actual, expected)
		}
	}
}
