package agent

import (
	"slices"
	"strings"
	"testing"

	"hearth/internal/conversation"
	"hearth/internal/engine"
	"hearth/internal/engine/enginetest"
	"hearth/internal/tools"
)

// newShopFixture returns a fixture whose model predicts null for the parameters in nullProbabilities.
// checked receives the name of each parameter that the model is asked about.
func newShopFixture(t *testing.T, config Config, nullProbabilities map[string]float64) (f *fixture, checked *[]string) {
	config.Tools = append(config.Tools,
		declareTool(t, tools.Spec{Name: "find_customer", Parameters: []byte(`{"type":"object","properties":{"name":{"type":"string"}},"required":["name"]}`)}, `{"id":47}`),
		declareTool(t, tools.Spec{Name: "send_coupon", Parameters: []byte(`{"type":"object","required":["customer_id","percent"],"properties":{
			"customer_id":{"type":"integer"},"percent":{"type":"integer"},"days":{"type":"integer","default":30},"note":{"type":"string"},"code":{"type":"string"}}}`)}, `"sent"`))
	f, checked = newFixture(t, config), new([]string)
	f.agent.engine.(*enginetest.Engine).Predict = func(_ engine.Prompt, answerPrefix string) map[string]float64 {
		parameter := strings.Trim(answerPrefix, `{":`)
		*checked = append(*checked, parameter)
		return map[string]float64{" null": nullProbabilities[parameter]}
	}
	return f, checked
}

func callCoupon(arguments string) modelOutput { return callToolWithArguments("send_coupon", arguments) }

// assertCalls checks the calls that the last turn announced.
func (f *fixture) assertCalls(expected ...string) {
	f.t.Helper()
	var actual []string
	for _, step := range filterEvents[conversation.Step](f.events) {
		for _, call := range step.Calls {
			actual = append(actual, call.Name+string(call.Args))
		}
	}
	if !slices.Equal(actual, expected) {
		f.t.Errorf("calls = %q, expected %q", actual, expected)
	}
}

// assertAnswer checks that the deltas after the last step, and the last entry of history, are expected.
func (f *fixture) assertAnswer(expected string) {
	f.t.Helper()
	var streamed string
	for _, event := range f.events {
		switch event := event.(type) {
		case conversation.Delta:
			streamed += string(event)
		case conversation.Step:
			streamed = ""
		}
	}
	history := f.conversation.History
	if recorded := history[len(history)-1].Text(); streamed != expected || recorded != expected {
		f.t.Errorf("deltas = %q, history = %q, expected %q", streamed, recorded, expected)
	}
}

func TestGivenAndDefaultValuesNeedNoCheck(t *testing.T) {
	f, checked := newShopFixture(t, Config{}, nil)
	const arguments = `{"customer_id":1047,"percent":15,"days":30,"note":"Happy birthday"}`
	f.outputs = []modelOutput{callCoupon(arguments)}
	f.runTurn("15% for customer 1,047, and say happy birthday")
	f.assertCalls("send_coupon" + arguments)
	if len(*checked) > 0 {
		t.Errorf("checked parameters = %v, expected none", *checked)
	}
}

func TestDerivedValueRuns(t *testing.T) {
	f, checked := newShopFixture(t, Config{}, map[string]float64{"percent": 0.1})
	f.outputs = []modelOutput{callCoupon(`{"customer_id":47,"percent":50}`)}
	result := f.runTurn("Half price for customer 47")
	f.assertCalls(`send_coupon{"customer_id":47,"percent":50}`)
	if !slices.Equal(*checked, []string{"percent"}) || result.Trace.ModelCalls[1].Purpose != purposeArgumentCheck {
		t.Errorf("checked parameters = %v, trace = %+v", *checked, result.Trace.ModelCalls)
	}
}

func TestInventedOptionalArgumentIsLeftOutOfTheGrammar(t *testing.T) {
	f, _ := newShopFixture(t, Config{}, map[string]float64{"days": 0.9})
	f.outputs = []modelOutput{callCoupon(`{"customer_id":47,"percent":5,"days":7,"note":"sorry"}`), callCoupon(`{"customer_id":47,"percent":5,"note":"sorry"}`)}
	f.runTurn("Say sorry to customer 47 with 5%")
	f.assertCalls(`send_coupon{"customer_id":47,"percent":5,"note":"sorry"}`)
	retry := f.requests[1]
	parameters := string(retry.Callable[0].Parameters)
	if !retry.RequireCall || strings.Contains(parameters, "days") || strings.Contains(parameters, "code") || !strings.Contains(parameters, "note") {
		t.Errorf("the retry has RequireCall = %v and parameters %s", retry.RequireCall, parameters)
	}
	if !extendsPrompt(retry.Prompt, f.requests[0].Prompt) {
		t.Error("the retry changed the cached prompt")
	}
}

func TestInventedIdentifierIsLookedUp(t *testing.T) {
	f, _ := newShopFixture(t, Config{}, map[string]float64{"customer_id": 0.05})
	f.outputs = []modelOutput{callCoupon(`{"customer_id":123,"percent":5}`), callToolWithArguments("find_customer", `{"name":"Ben"}`), callCoupon(`{"customer_id":47,"percent":5}`)}
	f.runTurn("Send Ben 5%")
	f.assertCalls(`find_customer{"name":"Ben"}`, `send_coupon{"customer_id":47,"percent":5}`)
	if names := listNames(f.requests[1].Callable); !slices.Equal(names, []string{"find_customer"}) {
		t.Errorf("callable tools of the retry = %v, expected only the lookup", names)
	}
	if text := f.requests[2].Contents[0].Text(); text != "Send Ben 5%" || len(f.requests[2].Contents) != 3 {
		t.Errorf("the next step's prompt is %+v, expected no note", f.requests[2].Contents)
	}
}

func TestMissingValueIsRequestedFromTheUser(t *testing.T) {
	f, _ := newShopFixture(t, Config{}, map[string]float64{"customer_id": 0.9, "name": 0.9})
	first := callCoupon(`{"customer_id":123,"percent":5}`)
	first.text = "Sure."
	f.outputs = []modelOutput{first, callToolWithArguments("find_customer", `{"name":"John Doe"}`), {text: "For whom?"}}
	f.runTurn("Send a 5% coupon")
	f.assertCalls()
	f.assertAnswer("Sure.\n\nFor whom?")
	f.assertPromptContains("customer_id")
	if !f.requests[2].ForbidCall {
		t.Error("the last retry may call a tool")
	}
}

func TestSoundCallRunsBesideAnInventedOne(t *testing.T) {
	f, _ := newShopFixture(t, Config{}, map[string]float64{"customer_id": 0.9})
	both := callToolWithArguments("find_customer", `{"name":"Ben"}`)
	both.done.Calls = append(both.done.Calls, callCoupon(`{"customer_id":1,"percent":5}`).done.Calls...)
	f.outputs = []modelOutput{both}
	f.runTurn("Send Ben 5%")
	f.assertCalls(`find_customer{"name":"Ben"}`)
	f.assertWarnings("call_dropped")
}

func TestRepeatedCallRunsOnlyIfTheModelInsists(t *testing.T) {
	const call = `send_coupon{"customer_id":47,"percent":5}`
	first, again := callCoupon(`{"customer_id":47,"percent":5}`), callCoupon(`{"percent": 5, "customer_id": 47}`)
	f, _ := newShopFixture(t, Config{}, nil)
	f.outputs = []modelOutput{first, again, {text: "Sent."}}
	f.runTurn("5% for 47")
	f.assertCalls(call)
	f.assertAnswer("Sent.")

	f.outputs = []modelOutput{first, again, first}
	f.runTurn("Twice more")
	f.assertCalls(call, call)
}

func TestFailingCallIsRepeatedOnce(t *testing.T) {
	f, _ := newShopFixture(t, Config{Tools: []*tools.Tool{declareTool(t, tools.Spec{Name: "ping"}, "")}}, nil)
	f.onEvent = func(event conversation.Event) {
		if step, isStep := event.(conversation.Step); isStep {
			f.answers <- Answer{CallID: step.Calls[0].ID, Result: new(tools.NewErrorResult("timeout"))}
		}
	}
	f.outputs = []modelOutput{callTools("ping"), callTools("ping"), callTools("ping"), {text: "It times out."}}
	f.runTurn("Ping")
	f.assertCalls("ping{}", "ping{}")
	f.assertAnswer("It times out.")
}

func TestCallChecksOff(t *testing.T) {
	f, checked := newShopFixture(t, Config{CallChecks: CallChecksOff, Instructions: "Be brief."}, map[string]float64{"customer_id": 1})
	f.outputs = []modelOutput{callCoupon(`{"customer_id":123,"percent":5}`)}
	f.runTurn("Send a coupon")
	f.assertCalls(`send_coupon{"customer_id":123,"percent":5}`)
	if len(*checked) > 0 || f.lastPrompt().Instructions != "Be brief." {
		t.Errorf("checked parameters = %v, instructions = %q", *checked, f.lastPrompt().Instructions)
	}
}

func TestEmptyAnswerAfterAResult(t *testing.T) {
	f := newFixture(t, Config{Tools: []*tools.Tool{declareTool(t, tools.Spec{Name: "look"}, "1")}})
	f.outputs = []modelOutput{callTools("look"), {text: "\n"}, {text: "One."}}
	f.runTurn("Look")
	f.assertAnswer("One.")

	f.outputs = []modelOutput{callTools("look"), {}, {}}
	if result := f.runTurn("Look"); result.Status != conversation.Failed || len(result.Entries) != 4 {
		t.Errorf("status = %s with %d entries, expected a failed turn that keeps its step", result.Status, len(result.Entries))
	}
}

func TestEvidence(t *testing.T) {
	sources := collectEvidence("The shop is in Oslo.", []conversation.Content{
		conversation.NewTextContent(conversation.User, "Pay 1.234,50 for the rugs, orders 7,8 to 東京都"),
		{Role: conversation.Model, Parts: []conversation.Part{conversation.Call{ID: "a", Args: []byte(`{"id":"X99"}`)}}},
		{Role: conversation.User, Parts: []conversation.Part{conversation.Response{ID: "a", IsError: true, Body: []byte(`{"error":"Try\nL12", "code":404}`)}}},
	})
	for value, expected := range map[string]bool{
		`1234.5`: true, `"rug"`: true, `[7,8]`: true, `"東京"`: true, `"OSLO"`: true, `"L12"`: true, `404`: true, `null`: true,
		`"L1"`: false, `"X99"`: false, `23`: false, `{"a":7,"b":"Bergen"}`: false, `true`: false,
	} {
		if actual := sources.supportsValue([]byte(value)); actual != expected {
			t.Errorf("supportsValue(%s) = %v, expected %v", value, actual, expected)
		}
	}
	for value, expected := range map[string]bool{`"L12"`: true, `7`: true, `"code"`: true, `"oslo_shop"`: false, `"rugs"`: false} {
		if actual := sources.supportsIdentifier([]byte(value)); actual != expected {
			t.Errorf("supportsIdentifier(%s) = %v, expected %v", value, actual, expected)
		}
	}
}

func TestIdentifierInTheUsersWordsHasTheUsualThreshold(t *testing.T) {
	ban := declareTool(t, tools.Spec{Name: "ban", Parameters: []byte(`{"type":"object","properties":{"user_id":{"type":"string"}},"required":["user_id"]}`)}, "1")
	f, _ := newShopFixture(t, Config{Tools: []*tools.Tool{ban}}, map[string]float64{"user_id": 0.1})
	f.outputs = []modelOutput{callToolWithArguments("ban", `{"user_id":"alice"}`)}
	f.runTurn("Ban the user id alice")
	f.assertCalls(`ban{"user_id":"alice"}`)
}
