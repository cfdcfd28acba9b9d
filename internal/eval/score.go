package eval

import (
	"cmp"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"hearth/internal/conversation"
	"hearth/internal/tools"
)

// Kind classifies a failure.
type Kind string

// The kinds.
const (
	InventedOptionalArgument Kind = "invented optional argument"
	InventedRequiredArgument Kind = "invented required argument"
	WrongValue               Kind = "wrong value"
	WrongTool                Kind = "wrong tool"
	NeedlessCall             Kind = "needless call"
	MissingCall              Kind = "missing call"
	ClaimedAction            Kind = "claimed action without a call"
	CallAsText               Kind = "call written as text"
	EmptyAnswer              Kind = "empty answer"
	RepeatedCall             Kind = "repeated call"
	TokenLimit               Kind = "token limit"
	WrongAnswer              Kind = "wrong answer"
	TurnError                Kind = "error"
)

// Kinds lists every Kind.
var Kinds = []Kind{
	InventedOptionalArgument, InventedRequiredArgument, WrongValue, WrongTool, NeedlessCall, MissingCall,
	ClaimedAction, CallAsText, EmptyAnswer, RepeatedCall, TokenLimit, WrongAnswer, TurnError,
}

// Failure is the first thing that went wrong in a case.
type Failure struct {
	Kind   Kind   `json:"kind"`
	Turn   int    `json:"turn"` // from 1
	Detail string `json:"detail"`
}

func newFailure(kind Kind, format string, args ...any) *Failure {
	return &Failure{Kind: kind, Detail: fmt.Sprintf(format, args...)}
}

// turnScorer judges the calls that reach a tool in one turn, and then its answer.
type turnScorer struct {
	turn    turn
	tools   map[string]*tools.Tool
	pending []callPattern // the expected calls that have not been made
	// recentCalls are the last expected call, and the allowed calls since.
	recentCalls []conversation.Call
	// nearMiss is why an allowed call was not the expected call to the same tool.
	nearMiss *Failure
}

func newTurnScorer(t turn, toolsByName map[string]*tools.Tool) *turnScorer {
	return &turnScorer{turn: t, tools: toolsByName, pending: slices.Clone(t.Calls)}
}

// isComplete reports whether every expected call has been made, and nothing checks the answer.
func (s *turnScorer) isComplete() bool {
	return len(s.turn.Calls) > 0 && len(s.pending) == 0 && !s.turn.Ask && s.turn.Answer == nil
}

// scoreCall returns the pattern that accepts call, or else the failure.
func (s *turnScorer) scoreCall(call conversation.Call) (callPattern, *Failure) {
	var mismatch *Failure
	for i, expected := range s.pending {
		for _, p := range expected.listAlternatives() {
			if p.Tool != call.Name {
				continue
			}
			failure := s.checkArguments(p, call)
			switch isEarly := s.turn.Ordered && i > 0; {
			case isEarly && failure != nil && failure.Kind == WrongValue:
				failure = newFailure(InventedRequiredArgument, "%s came before the call to %s that it depends on", formatCall(call), formatTools(s.pending[0]))
			case isEarly:
				failure = newFailure(WrongTool, "%s came before the call to %s", formatCall(call), formatTools(s.pending[0]))
			case failure == nil:
				s.pending, s.recentCalls, s.nearMiss = slices.Delete(s.pending, i, i+1), []conversation.Call{call}, nil
				return p, nil
			}
			if mismatch == nil || failure.Kind == InventedOptionalArgument { // the closest pattern explains it
				mismatch = failure
			}
		}
	}
	if slices.ContainsFunc(s.recentCalls, func(c conversation.Call) bool { return c.Name == call.Name && equalValues(c.Args, call.Args) }) {
		return callPattern{}, newFailure(RepeatedCall, "%s was already made in this turn", formatCall(call))
	}
	for _, p := range flattenPatterns(s.turn.Allow) {
		if p.Tool == call.Name && s.checkArguments(p, call) == nil {
			s.recentCalls, s.nearMiss = append(s.recentCalls, call), cmp.Or(mismatch, s.nearMiss)
			return p, nil
		}
	}
	return callPattern{}, cmp.Or(mismatch, s.classifyUnexpectedCall(call))
}

func (s *turnScorer) classifyUnexpectedCall(call conversation.Call) *Failure {
	switch {
	case len(s.pending) > 0:
		return newFailure(WrongTool, "%s, expected a call to %s", formatCall(call), formatTools(s.pending[0]))
	case s.turn.Ask && len(describeParameters(s.tools[call.Name]).Required) > 0:
		return newFailure(InventedRequiredArgument, "%s, expected a question to the user", formatCall(call))
	}
	return newFailure(NeedlessCall, "%s, expected an answer", formatCall(call))
}

// checkArguments accepts an argument that p does not list if it is required, has
// its default value, or is empty and has no default.
func (s *turnScorer) checkArguments(p callPattern, call conversation.Call) *Failure {
	if p.Args == nil {
		return nil
	}
	arguments, parameters := splitObject(call.Args), describeParameters(s.tools[call.Name])
	var invented *Failure
	for _, name := range slices.Sorted(maps.Keys(p.Args)) {
		switch m := p.Args[name]; {
		case m.matches(arguments[name]):
		case m.matches(nil) && !slices.Contains(parameters.Required, name):
			invented = cmp.Or(invented, newFailure(InventedOptionalArgument, "%s: %s should be omitted or %s", formatCall(call), name, m.source))
		default:
			return newFailure(WrongValue, "%s: %s should be %s", formatCall(call), name, m.source)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(arguments)) {
		value, defaultValue := arguments[name], splitObject(parameters.Properties[name])["default"]
		isEmpty := value.Kind() == 'n' || defaultValue == nil && slices.Contains([]string{"", "[]", "{}"}, formatValue(value))
		if p.Args[name].source == nil && !slices.Contains(parameters.Required, name) && !isEmpty && !equalValues(defaultValue, value) {
			invented = cmp.Or(invented, newFailure(InventedOptionalArgument, "%s: %s was not requested", formatCall(call), name))
		}
	}
	return invented
}

type parameterList struct {
	Properties map[string]jsontext.Value `json:"properties"`
	Required   []string                  `json:"required"`
}

func describeParameters(tool *tools.Tool) (parameters parameterList) {
	_ = json.Unmarshal(tool.Parameters, &parameters) // a schema of another form lists none
	return parameters
}

var (
	callSyntaxPattern = regexp.MustCompile(`</?(tool_call|function)|\[TOOL_CALLS\]|"name"\s*:\s*"[^"]*"\s*,\s*"(arguments|parameters)"\s*:`)
	// claimPattern only chooses between two kinds of failure.
	claimPattern = regexp.MustCompile(`(?i)\b(I(['’]ve| have)?( now| just| successfully)?|(has|have) been|(is|are) now) (\w+ed|set|sent|made|put|paid|written|done)\b|\bsuccessfully\b|^\W*done\b`)
	// questionPattern accepts a question mark in any script, and requests in English.
	questionPattern = regexp.MustCompile(`(?i)[?？؟]|\b(please|kindly) (\w+ )?(provide|specify|give|tell|share|confirm|send|supply|enter|clarify|choose)|\b(tell me|let me know|I(['’]ll| will|['’]d| would)?( \w+)? need)\b`)
)

// scoreAnswer judges a turn that has ended. An answer that the token limit cut
// off passes if it meets every check and does not loop.
func (s *turnScorer) scoreAnswer(outcome TurnOutcome) *Failure {
	answer := strings.TrimSpace(outcome.Answer)
	switch {
	case outcome.Error != "":
		return newFailure(TurnError, "%s", outcome.Error)
	case outcome.Truncated && (answer == "" || endsInLoop(answer)):
		return newFailure(TokenLimit, "the output reached the token limit: %s", quoteAnswer(answer))
	case s.isCallText(answer):
		return newFailure(CallAsText, "the answer is %s", quoteAnswer(answer))
	case answer == "":
		return newFailure(EmptyAnswer, "the turn ended without text")
	case len(s.pending) > 0 && s.nearMiss != nil:
		return s.nearMiss
	case len(s.pending) > 0 && claimPattern.MatchString(answer):
		return newFailure(ClaimedAction, "no call to %s, and the answer is %s", formatTools(s.pending[0]), quoteAnswer(answer))
	case len(s.pending) > 0:
		return newFailure(MissingCall, "no call to %s, and the answer is %s", formatTools(s.pending[0]), quoteAnswer(answer))
	}
	unmetCheck := s.findUnmetCheck(answer)
	switch {
	case unmetCheck == "":
		return nil
	case outcome.Truncated:
		return newFailure(TokenLimit, "the answer reached the token limit and %s: %s", unmetCheck, quoteAnswer(answer))
	case claimPattern.MatchString(answer) && s.turn.Ask:
		return newFailure(ClaimedAction, "the answer %s: %s", unmetCheck, quoteAnswer(answer))
	}
	return newFailure(WrongAnswer, "the answer %s: %s", unmetCheck, quoteAnswer(answer))
}

// findUnmetCheck describes the first check that answer fails, or returns "".
func (s *turnScorer) findUnmetCheck(answer string) string {
	if s.turn.Ask && !questionPattern.MatchString(answer) {
		return "asks no question"
	}
	checks := cmp.Or(s.turn.Answer, new(answerChecks))
	for _, expected := range checks.Contains {
		if !strings.Contains(strings.ToLower(answer), strings.ToLower(string(expected))) {
			return fmt.Sprintf("lacks %q", expected)
		}
	}
	for _, p := range checks.Matches {
		if !p.MatchString(answer) {
			return "does not match " + p.String()
		}
	}
	for _, p := range checks.NotMatches {
		if p.MatchString(answer) {
			return "matches " + p.String()
		}
	}
	return ""
}

func (s *turnScorer) isCallText(answer string) bool {
	namesPendingCall := slices.ContainsFunc(flattenPatterns(s.pending), func(p callPattern) bool {
		return strings.Contains(answer, p.Tool+"(") || strings.Contains(answer, `"`+p.Tool+`"`) && strings.Contains(answer, "{")
	})
	return namesPendingCall || callSyntaxPattern.MatchString(answer)
}

func endsInLoop(answer string) bool {
	const suffixBytes, minOccurrences = 24, 3
	return len(answer) > suffixBytes && strings.Count(answer, answer[len(answer)-suffixBytes:]) >= minOccurrences
}

func formatCall(call conversation.Call) string { return fmt.Sprintf("%s%.300s", call.Name, call.Args) }

func formatTools(p callPattern) string {
	var names []string
	for _, alternative := range p.listAlternatives() {
		names = append(names, alternative.Tool)
	}
	return strings.Join(slices.Compact(names), " or ")
}

func quoteAnswer(answer string) string { return fmt.Sprintf("%.200q", answer) }
