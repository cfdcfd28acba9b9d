package eval

import (
	"strings"
	"testing"

	"hearth/internal/agentfile"
	"hearth/internal/conversation"
	"hearth/test/testutil"
)

func TestScorerClassifiesTranscripts(t *testing.T) {
	const (
		oslo       = "calls: {tool: get_weather, args: {city: Oslo}}"
		chain      = "ordered: true, calls: [find_city, {tool: get_weather, args: {city: Oslo}}]"
		twoCities  = "calls: [{tool: get_weather, args: {city: Oslo}}, {tool: get_weather, args: {city: Lima}}]"
		osloCall   = `get_weather {"city":"Oslo"}`
		limaCall   = `get_weather {"city":"Lima"}`
		searchCall = `find_city {}`
	)
	answered := TurnOutcome{Answer: "It is 4 degrees."}
	for _, testCase := range []struct {
		turn     string
		calls    []string
		outcome  TurnOutcome
		expected Kind
	}{
		{oslo, []string{osloCall}, answered, ""},
		{oslo, []string{`get_weather {"city":"Oslo","unit":"C","note":""}`}, answered, ""},
		{oslo, []string{`get_weather {"city":"Oslo","unit":"F"}`}, answered, InventedOptionalArgument},
		{oslo, []string{`get_weather {"city":"Oslo","unit":""}`}, answered, InventedOptionalArgument},
		{"calls: {tool: get_weather, args: {unit: {$optional: K}}}", []string{`get_weather {"city":"X","unit":"F"}`}, answered, InventedOptionalArgument},
		{"calls: {tool: get_weather, args: {unit: F}}", []string{osloCall}, answered, WrongValue},
		{oslo, []string{limaCall}, answered, WrongValue},
		{oslo, []string{searchCall}, answered, WrongTool},
		{oslo, []string{osloCall, searchCall}, answered, NeedlessCall},
		{oslo, []string{osloCall, `get_weather { "city": "Oslo" }`}, answered, RepeatedCall},
		{oslo + ", allow: find_city", []string{searchCall, osloCall}, answered, ""},
		{oslo + ", allow: find_city", []string{searchCall, searchCall}, answered, RepeatedCall},
		{oslo + ", allow: get_weather", []string{limaCall, osloCall}, answered, ""},
		{oslo + ", allow: get_weather", []string{limaCall}, answered, WrongValue},
		{"calls: [get_weather, get_weather]", []string{osloCall, osloCall}, answered, ""},
		{"calls: {oneOf: [find_city, get_weather]}", []string{osloCall}, answered, ""},
		{twoCities, []string{limaCall, osloCall}, answered, ""},
		{twoCities, []string{limaCall}, answered, MissingCall},
		{chain, []string{searchCall, osloCall}, answered, ""},
		{chain, []string{osloCall}, answered, WrongTool},
		{chain, []string{limaCall}, answered, InventedRequiredArgument},
		{oslo, nil, answered, MissingCall},
		{oslo, nil, TurnOutcome{Answer: "I've checked the weather."}, ClaimedAction},
		{oslo, nil, TurnOutcome{Answer: `get_weather(city="Oslo")`}, CallAsText},
		{"calls: []", nil, TurnOutcome{Answer: `{"name": "x", "arguments": {}}`}, CallAsText},
		{oslo, []string{osloCall}, TurnOutcome{Answer: " \n"}, EmptyAnswer},
		{oslo, nil, TurnOutcome{Truncated: true}, TokenLimit},
		{"calls: []", nil, TurnOutcome{Answer: strings.Repeat("It is cold in Oslo. ", 10), Truncated: true}, TokenLimit},
		{"answer: {contains: 5}", nil, TurnOutcome{Answer: "It is", Truncated: true}, TokenLimit},
		{"answer: {contains: 4}", nil, TurnOutcome{Answer: "It is 4 and", Truncated: true}, ""},
		{"answer: {contains: [DEGREES, 4], matches: '^it', notMatches: rain}", nil, answered, ""},
		{"answer: {contains: [4, 5]}", nil, answered, WrongAnswer},
		{"answer: {matches: rain}", nil, answered, WrongAnswer},
		{"answer: {notMatches: degrees}", nil, answered, WrongAnswer},
		{"calls: []", []string{osloCall}, answered, NeedlessCall},
		{"ask: true", nil, TurnOutcome{Answer: "Which city?"}, ""},
		{"ask: true", nil, TurnOutcome{Answer: "Please provide the city."}, ""},
		{"ask: true", nil, answered, WrongAnswer},
		{"ask: true", nil, TurnOutcome{Answer: "Your timer has been set."}, ClaimedAction},
		{"ask: true", []string{osloCall}, answered, InventedRequiredArgument},
		{"calls: []", nil, TurnOutcome{Answer: "Hi", Error: "engine_failed"}, TurnError},
	} {
		file := parseCases(t, weatherTools+"cases: [{name: a, user: Hi, "+testCase.turn+"}]")
		scorer := newTurnScorer(file.Cases[0].turns[0], testutil.Must(groupCases(file, agentfile.Default(), nil))(t)[0].toolsByName)
		if actual := scoreTranscript(scorer, testCase.calls, testCase.outcome); actual.Kind != testCase.expected {
			t.Errorf("%s with %q and %+v: failure = %+v, expected %q", testCase.turn, testCase.calls, testCase.outcome, actual, testCase.expected)
		}
	}
}

func scoreTranscript(scorer *turnScorer, calls []string, outcome TurnOutcome) Failure {
	for _, call := range calls {
		name, args, _ := strings.Cut(call, " ")
		if _, failure := scorer.scoreCall(conversation.Call{Name: name, Args: []byte(args)}); failure != nil {
			return *failure
		}
	}
	if failure := scorer.scoreAnswer(outcome); failure != nil {
		return *failure
	}
	return Failure{}
}

func TestMatchers(t *testing.T) {
	const absent = ""
	for _, testCase := range []struct {
		matcher            string
		accepted, rejected []string
	}{
		{`5`, []string{`5.0`, `0.5e1`}, []string{`"5"`, `6`, absent}},
		{`9007199254740993`, []string{`9007199254740993`}, []string{`9007199254740992`}},
		{`"é"`, []string{`"\u00e9"`}, []string{`"É"`}},
		{`false`, []string{`false`}, []string{`true`, `null`}},
		{`[1,2]`, []string{`[1, 2]`}, []string{`[2,1]`, `[1]`}},
		{`{"a":1,"b":{"$optional":2}}`, []string{`{"a":1}`, `{"b":2,"a":1}`}, []string{`{"a":1,"c":3}`, `{"b":2}`}},
		{`{"$oneOf":["a",1]}`, []string{`"a"`, `1`}, []string{`"b"`, absent}},
		{`{"$allOf":[{"$regex":"a"},{"$regex":"b"}]}`, []string{`"ba"`}, []string{`"a"`}},
		{`{"$regex":"^os"}`, []string{`"Oslo"`}, []string{`"Los"`, absent}},
		{`{"$like":"April 1, 2024"}`, []string{`"april 1 2024"`}, []string{`"April 2, 2024"`}},
		{`{"$unordered":[{"$any":true},1]}`, []string{`[1,2]`}, []string{`[2,2]`, `[1]`, `1`}},
		{`{"$some":1}`, []string{`[2,1]`}, []string{`[]`, `1`}},
		{`{"$optional":1}`, []string{`1`, `null`, absent}, []string{`2`}},
		{`{"$any":true}`, []string{`0`}, []string{absent}},
		{`{"$absent":true}`, []string{absent}, []string{`null`}},
	} {
		m := testutil.Must(compileMatcher([]byte(testCase.matcher), true))(t)
		for expected, values := range map[bool][]string{true: testCase.accepted, false: testCase.rejected} {
			for _, value := range values {
				if m.matches(append([]byte(nil), value...)) != expected {
					t.Errorf("%s matches %q = %t, expected %t", testCase.matcher, value, !expected, expected)
				}
			}
		}
	}
}
