package remote

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"hearth/internal/conversation"
	"hearth/internal/engine"
)

func TestUsageCorrectsOnlyTheReportedText(t *testing.T) {
	const reported = 900
	e := newTestEngine(t, func(w http.ResponseWriter, _ *http.Request) {
		_, _ = fmt.Fprintf(w, "data: {\"usage\":{\"prompt_tokens\":%d}}\n\ndata: [DONE]\n\n", reported)
	})
	countTokens := func(session string, contents ...conversation.Content) int {
		count, _ := e.CountTokens(t.Context(), engine.Prompt{Key: engine.Key{Session: session}, Contents: contents}, 0)
		return count
	}
	message := conversation.NewTextContent(conversation.User, strings.Repeat("word ", 1600))
	history := append(slices.Clone(helloRequest.Contents), conversation.NewTextContent(conversation.Model, ""))
	historyEstimate, messageEstimate := countTokens("a", history...), countTokens("a", message)
	if _, err := collectOutput(t, e); err != nil {
		t.Fatal(err)
	}
	if actual := countTokens("a", history...); actual < reported || actual > reported*11/10 {
		t.Errorf("the estimate of the reported text is %d, expected about %d", actual, reported)
	}
	if actual := countTokens("b", history...); actual != historyEstimate {
		t.Errorf("another session's estimate changed from %d to %d", historyEstimate, actual)
	}
	if actual := countTokens("a", message); actual > messageEstimate+50 {
		t.Errorf("the estimate of a new message changed from %d to %d", messageEstimate, actual)
	}
	e.RekeyCache(t.Context(), engine.Prompt{Key: engine.Key{Session: "a", Epoch: 1}})
	e.EvictKeys(func(key engine.Key) bool { return key.Epoch == 0 })
	if actual := countTokens("a", history...); actual != historyEstimate {
		t.Errorf("the estimate of a deleted session is %d, expected %d", actual, historyEstimate)
	}
	if actual, _ := e.CountTokens(t.Context(), engine.Prompt{Key: engine.Key{Session: "a", Epoch: 1}, Contents: history}, 0); actual < reported {
		t.Errorf("the estimate after a rewind is %d, expected at least %d", actual, reported)
	}
}
