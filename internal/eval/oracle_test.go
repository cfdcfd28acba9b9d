package eval

import (
	"cmp"
	"context"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"path/filepath"
	"regexp/syntax"
	"slices"
	"strings"
	"testing"

	"hearth/internal/agentfile"
	"hearth/internal/conversation"
	"hearth/internal/engine"
	"hearth/internal/rawjson"
	"hearth/internal/tools"
	"hearth/test/testutil"
)

// oracleLoop follows the expectations of one case. If it is idle, it makes no call and answers nothing useful.
type oracleLoop struct {
	turns  []turn
	tools  []*tools.Tool
	isIdle bool
}

func (l *oracleLoop) Close()              {}
func (l *oracleLoop) CloseSession(string) {}

func (l *oracleLoop) RunTurn(_ context.Context, input TurnInput) TurnOutcome {
	t := l.turns[0]
	l.turns = l.turns[1:]
	if l.isIdle {
		return TurnOutcome{Answer: "Hmm."}
	}
	for _, expected := range t.Calls {
		p := expected.listAlternatives()[0]
		call := conversation.Call{Name: p.Tool, Args: buildExampleObject(p.Args)}
		tool := l.tools[slices.IndexFunc(l.tools, func(tool *tools.Tool) bool { return tool.Name == p.Tool })]
		if err := tool.Schema.Validate(call.Args); err != nil && p.Args != nil {
			return TurnOutcome{Error: formatCall(call) + ": " + err.Error()}
		}
		if input.RunCalls([]conversation.Call{call}) == nil {
			return TurnOutcome{}
		}
	}
	words, checks := []string{"Well"}, cmp.Or(t.Answer, new(answerChecks))
	for _, expected := range checks.Contains {
		words = append(words, string(expected))
	}
	for _, p := range checks.Matches {
		words = append(words, buildExampleText(p.Regexp.String()))
	}
	if t.Ask {
		words = append(words, "which one?")
	}
	return TurnOutcome{Answer: strings.Join(words, " ")}
}

func buildExampleObject(matchers memberMatchers) jsontext.Value {
	members := map[string]jsontext.Value{}
	for name, m := range matchers {
		if !m.matches(nil) {
			members[name] = buildExampleValue(m)
		}
	}
	object, _ := json.Marshal(members) // the members are valid JSON
	return object
}

func buildExampleValue(m matcher) jsontext.Value {
	switch {
	case m.operator == "$regex":
		return rawjson.Quote(buildExampleText(m.pattern.String()))
	case m.operator == "$any":
		return []byte(`"text"`)
	case m.operator == "$oneOf" || m.operator == "$like":
		return buildExampleValue(m.operands[0])
	case m.operator == "" && m.source.Kind() == '{':
		return buildExampleObject(m.members)
	case m.operator == "" && m.source.Kind() != '[':
		return m.source
	}
	var items []jsontext.Value
	for _, operand := range m.operands {
		items = append(items, buildExampleValue(operand))
	}
	array, _ := json.Marshal(items) // the items are valid JSON
	return array
}

// buildExampleText returns a short text that pattern matches.
func buildExampleText(pattern string) string {
	var buildText func(*syntax.Regexp) string
	buildText = func(node *syntax.Regexp) (example string) {
		switch node.Op {
		case syntax.OpLiteral:
			return strings.ToLower(string(node.Rune))
		case syntax.OpCharClass:
			return string(node.Rune[0])
		case syntax.OpAnyChar:
			return "x"
		case syntax.OpAlternate, syntax.OpCapture, syntax.OpPlus:
			return buildText(node.Sub[0])
		case syntax.OpConcat:
			for _, part := range node.Sub {
				example += buildText(part)
			}
		}
		return example
	}
	parsed, _ := syntax.Parse(pattern, syntax.Perl) // it has been compiled
	return buildText(parsed.Simplify())
}

func runOracle(t *testing.T, file File, c *Case, isIdle bool) CaseResult {
	t.Helper()
	file.Cases = []*Case{c}
	runner := Runner{StartEngine: newEngineFactory(nil, ReplyCache{}), StartLoop: func(_ engine.Engine, agent agentfile.File) (Loop, error) {
		return &oracleLoop{turns: c.turns, tools: agent.Tools, isIdle: isIdle}, nil
	}}
	report, err := runner.Run(t.Context(), []Suite{{File: &file, Agent: agentfile.Default()}})
	if err != nil {
		t.Fatal(err)
	}
	return report.Cases[0]
}

// declareCalledTools stands in for the MCP servers, with tools that take any arguments.
func declareCalledTools(t *testing.T, file *File) {
	set := file.Cases[0].toolSet
	for _, c := range file.Cases {
		for _, turn := range c.turns {
			for _, p := range flattenPatterns(slices.Concat(turn.Calls, turn.Allow)) {
				if _, isDeclared := set.mocks[p.Tool]; !isDeclared {
					declared := testutil.Must(tools.Declare([]tools.Spec{{Name: p.Tool, Parameters: []byte(`{"type":"object","additionalProperties":true}`)}}))(t)
					set.tools, set.mocks[p.Tool] = append(set.tools, declared...), nil
				}
			}
		}
	}
}

func TestSuiteCasesPassWithOracleAndFailWithoutCalls(t *testing.T) {
	paths, _ := filepath.Glob("../../bench/eval/suite/*/*.cases.yaml") // the pattern is valid
	if len(paths) != 4 {
		t.Fatalf("suite files = %v, expected 4 domains", paths)
	}
	for _, path := range paths {
		file, err := Load(path)
		if err != nil {
			t.Fatal(err)
		}
		if file.UsesRealTools() {
			declareCalledTools(t, file)
		}
		if len(file.Cases) < 30 {
			t.Errorf("%s has %d cases, expected at least 30", path, len(file.Cases))
		}
		for _, c := range file.Cases {
			if len(c.history)+len(c.turns) < 2 {
				t.Errorf("%s has only one turn", c.Name)
			}
			for tag, expectedCount := range map[string]int{"tools36": 36, "tools120": 120} {
				if slices.Contains(c.Tags, tag) && len(c.toolSet.tools) != expectedCount {
					t.Errorf("%s has %d tools, expected %d", c.Name, len(c.toolSet.tools), expectedCount)
				}
			}
			if result := runOracle(t, *file, c, false); !result.Passed {
				t.Error("oracle:", FormatResult(result, true))
			}
			if result := runOracle(t, *file, c, true); result.Passed && !slices.Contains(c.Tags, "no-call") {
				t.Errorf("%s passes without a call or an answer", c.Name)
			}
		}
	}
}
