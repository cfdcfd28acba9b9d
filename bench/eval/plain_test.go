package main

import (
	"context"
	"encoding/json"
	"strings"
	"testing"

	"hearth/internal/agentfile"
	"hearth/internal/conversation"
	"hearth/internal/engine"
	"hearth/internal/engine/enginetest"
	"hearth/internal/engine/openaichat"
	"hearth/internal/eval"
	"hearth/test/testutil"
)

// runPlainLoop runs file on a model that gives each of replies in turn: "TOOL {ARGS}" or text. It returns the last request.
func runPlainLoop(t *testing.T, file *eval.File, replies ...string) (report eval.Report, lastRequest engine.Request) {
	t.Helper()
	model := func(_ context.Context, request engine.Request, emit func(engine.Output) bool) (done engine.Done, _ error) {
		if name, args, isCall := strings.Cut(replies[0], " {"); isCall {
			done.Calls = []conversation.Call{{Name: name, Args: []byte("{" + args)}}
		} else {
			emit(engine.Text(replies[0]))
		}
		lastRequest, replies = request, replies[1:]
		return done, nil
	}
	runner := eval.Runner{StartLoop: startPlainLoop, StartEngine: func(context.Context) (engine.Engine, eval.ReplyCache, error) {
		return enginetest.New(4096, model), eval.ReplyCache{}, nil
	}}
	report = testutil.Must(runner.Run(t.Context(), []eval.Suite{{File: file, Agent: agentfile.Default()}}))(t)
	return report, lastRequest
}

func TestPlainLoopReturnsErrorsAndKeepsHistory(t *testing.T) {
	file := testutil.Must(eval.Parse("cases.yaml", []byte(`
tools: [{name: add, parameters: {type: object, title: Sum, properties: {a: {type: integer}}, required: [a]}}]
cases:
  - name: a
    history: {user: Hi, answer: Hello}
    turns: [{user: Add 1, calls: {tool: add, args: {a: 1}, result: done}}, {user: Thanks}]`)))(t)
	report, request := runPlainLoop(t, file, `sum {}`, `add {"a"`, `add {"a":"x"}`, `add {"a":1}`, "Added.", "Welcome.")
	if report.Score != 1 {
		t.Fatal(eval.FormatResult(report.Cases[0], true))
	}
	body, _ := encodePlainRequest(request)
	encoded := string(testutil.Must(json.Marshal(body))(t))
	for _, expected := range []string{`"content":"Hello"`, "unknown tool", "not valid JSON", "integer", `"content":"done"`, `"content":"Added."`, `"title":"Sum"`, `"seed":1`} {
		if !strings.Contains(encoded, expected) {
			t.Errorf("the last request lacks %s: %s", expected, encoded)
		}
	}
}

func TestBareServerComputesEachPrefixOnce(t *testing.T) {
	server := bareServer{slots: []*slot{{id: 0}, {id: 1}}}
	newMessages := func(text string) []openaichat.Message {
		return []openaichat.Message{{Content: "system"}, {Content: text}}
	}
	acquireExpecting := func(prefixKey, text string, expectedID int, expectedRestoreKey string, expectsSave bool) {
		t.Helper()
		selected, keyToRestore, needsSave := server.acquireSlot(prefixKey, newMessages(text))
		if selected.id != expectedID || keyToRestore != expectedRestoreKey || needsSave != expectsSave {
			t.Errorf("%s, %s: slot %d, restore %q, save %t; expected %d, %q, %t", prefixKey, text, selected.id, keyToRestore, needsSave, expectedID, expectedRestoreKey, expectsSave)
		}
	}
	acquireExpecting("small", "a", 0, "", true)
	server.savedKeys = []string{"small"}
	acquireExpecting("small", "b", 1, "small", false)
	server.releaseSlot(server.slots[0])
	server.releaseSlot(server.slots[1])
	acquireExpecting("small", "b", 1, "", false)
	acquireExpecting("large", "c", 0, "", true)
}

func TestComparisonHasRatioAndDiscordantCases(t *testing.T) {
	newReport := func(passed ...bool) (report eval.Report) {
		for _, isPassed := range passed {
			report.CaseCount, report.Cases = report.CaseCount+1, append(report.Cases, eval.CaseResult{Passed: isPassed})
			if isPassed {
				report.PassedCount++
			}
		}
		return report
	}
	reports := map[string]eval.Report{plainSystem: newReport(false, false, false, true), hearthSystem: newReport(true, true, false, false)}
	if table := formatComparison([]string{plainSystem, hearthSystem}, reports); !strings.Contains(table, "0.67x the plain loop's. Cases that only Hearth fails: 1. Only the plain loop: 2.") {
		t.Errorf("table = %s", table)
	}
}
