package agent

import (
	"encoding/json"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"hearth/internal/conversation"
	"hearth/internal/tools"
)

func TestCallOutcomes(t *testing.T) {
	const unknown = `{"error":"outcome_unknown","detail":`
	formatNotExecutedPrefix := func(code string) string { return `{"error":"` + code + `","executed":false,"detail":` }
	for _, c := range []struct {
		name, tool string
		cancel     bool
		answer     *Answer
		expected   string
		elapsed    time.Duration
	}{
		{"cancel before approval", "refund", true, nil, formatNotExecutedPrefix("cancelled"), 0},
		{"approval after cancel", "refund", true, &Answer{Approved: true}, formatNotExecutedPrefix("cancelled"), 0},
		{"approval", "refund", false, &Answer{Approved: true}, `"paid"`, 0},
		{"denial", "refund", false, &Answer{}, formatNotExecutedPrefix("denied"), 0},
		{"approval timeout", "refund", false, nil, formatNotExecutedPrefix("approval_timeout"), 5 * time.Minute},
		{"unknown tool", "absent", false, nil, formatNotExecutedPrefix("invalid_call"), 0},
		{"cancel during a client call", "client", true, nil, unknown, 500 * time.Millisecond},
		{"client result after cancel", "client", true, &Answer{Result: &tools.Result{Body: []byte("7")}}, "7", 0},
		{"client denial after cancel", "client", true, &Answer{}, formatNotExecutedPrefix("denied"), 0},
		{"client timeout", "client", false, nil, unknown, 5 * time.Minute},
	} {
		t.Run(c.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				f := newFixture(t, Config{Tools: []*tools.Tool{
					declareTool(t, tools.Spec{Name: "refund", NeedsApproval: true}, `"paid"`), declareTool(t, tools.Spec{Name: "client"}, ""),
				}})
				f.outputs = []modelOutput{callTools(c.tool)}
				f.onEvent = func(event conversation.Event) {
					step, isStep := event.(conversation.Step)
					if isStep && c.cancel {
						f.cancel(nil)
					}
					if isStep && c.answer != nil {
						c.answer.CallID = step.Calls[0].ID
						f.answers <- *c.answer
					}
				}
				start := time.Now()
				recorded := f.runTurn("go").Entries[2].Parts[0].(conversation.Response)
				if !strings.HasPrefix(string(recorded.Body), c.expected) || time.Since(start) != c.elapsed {
					t.Errorf("response = %s after %s, expected %s after %s", recorded.Body, time.Since(start), c.expected, c.elapsed)
				}
				if sent := filterEvents[conversation.Response](f.events); len(sent) != 1 || string(sent[0].Body) != string(recorded.Body) {
					t.Errorf("response events = %v", sent)
				}
			})
		})
	}
}

func TestResultThatHistoryCannotHoldIsNotAFailure(t *testing.T) {
	for name, c := range map[string]struct {
		body     string
		warnings []string
	}{
		"too large":      {`"` + generateText(5000) + `"`, []string{"history_full"}},
		"too deep":       {strings.Repeat("[", 100) + `"FIRST LAST"` + strings.Repeat("]", 100), nil},
		"duplicate keys": {`{"a":"FIRST","a":"LAST"}`, nil},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, Config{Tools: []*tools.Tool{declareTool(t, tools.Spec{Name: "refund"}, c.body)}})
			f.outputs = []modelOutput{callTools("refund")}
			recorded := f.runTurn("go", func(turn *Turn) { turn.HistoryBudget = 8 << 10 }).Entries[2].Parts[0].(conversation.Response)
			if recorded.IsError || !json.Valid(recorded.Body) || len(recorded.Body) > 8<<10 {
				t.Errorf("response = %.100s, isError %v", recorded.Body, recorded.IsError)
			}
			f.assertPromptContains("FIRST", "LAST")
			f.assertWarnings(c.warnings...)
		})
	}
}
