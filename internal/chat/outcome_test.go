package chat

import (
	"encoding/json"
	"strings"
	"testing"

	"hearth/api"
)

func TestToolOutcomesAreDistinguished(t *testing.T) {
	for response, expected := range map[string]string{
		`{"error":"denied","executed":false,"detail":"The user denied it."}`: "[refund did not run: The user denied it.]\n",
		`{"error":"No function.","executed":false}`:                          "[refund did not run: No function.]\n",
		`{"error":"outcome_unknown","detail":"No result arrived."}`:          "[refund may or may not have run: No result arrived.]\n",
		`{"error":"cancelled"}`:                                              "[refund may or may not have run: cancelled]\n",
		`{"error":"no stock"}`:                                               "[refund ran and failed: {\"error\":\"no stock\"}]\n",
		`"no stock"`:                                                         "[refund ran and failed: \"no stock\"]\n",
	} {
		var live, stored strings.Builder
		(&screen{out: &live}).printEvent(api.FunctionResponseEvent{Name: "refund", Response: json.RawMessage(response), IsError: true})
		part := api.Part{FunctionResponse: &api.FunctionResponse{Name: "refund", Response: json.RawMessage(response), IsError: new(true)}}
		(&screen{out: &stored}).printHistory([]api.Content{{Parts: []api.Part{part}}})
		if live.String() != expected || stored.String() != expected {
			t.Errorf("%s: got %q live and %q in history, expected %q", response, &live, &stored, expected)
		}
	}
}

func TestHistoryShowsFinishReasonsAndUnknownParts(t *testing.T) {
	var history []api.Content
	if err := json.Unmarshal([]byte(`[
		{"role":"MODEL","parts":[{"futurePart":{}},{"text":"a"}],"status":"completed","finishReason":"length"},
		{"role":"MODEL","parts":[],"status":"failed","finishReason":"error","error":{"code":"engine_failed","detail":"It broke."}},
		{"role":"MODEL","parts":[],"status":"cancelled"},
		{"role":"MODEL","parts":[],"status":"completed","finishReason":"future_reason"}]`), &history); err != nil {
		t.Fatal(err)
	}
	var output strings.Builder
	(&screen{out: &output}).printHistory(history)
	expected := `[This version of hearth chat cannot show one part of the message.]
Hearth: a
[The answer reached its length limit.]
[Failed: It broke. (engine_failed)]
[Stopped.]
[The turn ended with the finish reason future_reason.]
`
	if output.String() != expected {
		t.Errorf("got %q, expected %q", &output, expected)
	}
}
