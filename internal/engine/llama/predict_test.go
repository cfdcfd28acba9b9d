package llama

import (
	"testing"

	"hearth/internal/conversation"
	"hearth/internal/engine"
)

func TestPredictNextToken(t *testing.T) {
	e := startEngine(t, Config{})
	prompt := engine.Prompt{Key: engine.Key{Session: "a"}, Contents: []conversation.Content{userText("What is the capital of France?")}}
	first, err := e.PredictNextToken(t.Context(), prompt, "The capital of France is", func(engine.Progress) {})
	if probability := first.Probabilities[" Paris"]; err != nil || probability < 0.5 || probability >= 1 || len(first.Probabilities) != engine.PredictedTokenCount {
		t.Fatalf("the prediction is %+v, with the error %v", first, err)
	}
	second, err := e.PredictNextToken(t.Context(), prompt, "The capital of", func(engine.Progress) {})
	if err != nil || second.Probabilities[" France"] < 0.5 || second.Usage.Cached != second.Usage.Prompt-1 {
		t.Errorf("the second prediction is %+v, with the error %v", second, err)
	}
}
