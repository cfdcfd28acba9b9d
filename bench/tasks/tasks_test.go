package main

import (
	"encoding/json"
	"maps"
	"path/filepath"
	"strings"
	"testing"
	"text/template"

	"hearth/bench/internal/chat"
	"hearth/bench/internal/harness"
	"hearth/test/testutil"
)

func TestToolsLeadToTheExpectedAnswers(t *testing.T) {
	callTool := func(name, args string) string {
		return testutil.Must(callShopTool(t.Context(), chat.Call{Name: name, Args: args}))(t)
	}
	for index := range 8 {
		parcel := callTool("get_latest_order", callTool("find_customer", `{"name":"`+customers[index]+`"}`))
		if location := callTool("track_parcel", parcel); !createParcelTask(index).isCorrect(location) || createParcelTask(index+1).isCorrect(location) {
			t.Errorf("parcel task %d: %s", index, location)
		}
		var invoices []invoice
		table := callTool("list_invoices", `{"month":"`+months[index]+`"}`)
		testutil.RequireNoError(t, json.Unmarshal([]byte(table), &invoices))
		if len(invoices) != 20 || createInvoiceTask(index).isCorrect(table) {
			t.Errorf("invoice task %d has %d rows, or accepts the whole table", index, len(invoices))
		}
		for _, row := range invoices {
			if createInvoiceTask(index).isCorrect("It is "+row.Customer+".") != (row.Status == "overdue") {
				t.Errorf("invoice task %d misjudges %+v", index, row)
			}
		}
	}
	if stock := callTool("get_stock", `{"sku":"MUG-1"}`); !createStockTask("MUG", 0).isCorrect(stock) || createStockTask("MUG", 1).isCorrect(stock) {
		t.Errorf("stock task: %s", stock)
	}
}

func TestSpeedupCountsOnlyCorrectAnswersOfTheFastestPeer(t *testing.T) {
	var r results
	addRound := func(system, workload string, tasks ...taskResult) {
		r.Rounds = append(r.Rounds, round{System: system, Workload: workload, Tasks: tasks})
	}
	for _, w := range workloads {
		addRound(llamaDefault, w.name, taskResult{Seconds: 12, Correct: true})
		addRound(llamaTuned, w.name, taskResult{Seconds: 8, Correct: true, PrefilledTokens: 90, DecodedTokens: 30})
		addRound(ollama, w.name, taskResult{Seconds: 1, PromptTokens: 1})
		addRound(hearth, w.name, taskResult{Seconds: 4, Correct: true}, taskResult{Seconds: 0.1})
	}
	stem := filepath.Join(t.TempDir(), "tasks")
	testutil.RequireNoError(t, harness.WriteJSONFile(stem+".json", r))
	r = testutil.Must(loadResults(stem))(t)
	for _, expected := range []string{"| 8.00 s (90 + 30) | 0 of 1 correct | 4.00 s (0 + 0), 1 of 2 correct | 2.00x |", "**2.00x**", "in 0 of 6 tasks"} {
		if markdown := r.renderMarkdown(); !strings.Contains(markdown, expected) {
			t.Errorf("no %q in:\n%s", expected, markdown)
		}
	}
	if barCount := strings.Count(r.renderChart(), " s</text>\n<"); barCount < 18 {
		t.Errorf("the chart has %d labels, expected at least 18", barCount)
	}
	r.Rounds = r.Rounds[:len(r.Rounds)-1]
	if markdown := r.renderMarkdown(); !strings.Contains(markdown, "| not run |") || !strings.Contains(markdown, "**incomplete**") {
		t.Errorf("a missing cell has a mean:\n%s", markdown)
	}
	testutil.AssertError(t, r.adoptSettings(settings{Model: "other"}, stem), "another -out")
}

func TestOllamaTemplateReproducesThePrompt(t *testing.T) {
	const question = "<s>tools {{x}}<u>QUESTION_<a>"
	const step = `<call>{"name": "NAME_", "arguments": {"KEY_": 1}}</call><r>RESULT_</r><a>`
	source := testutil.Must(buildOllamaTemplate(question, question+step))(t)
	parsed := testutil.Must(template.New("").Funcs(template.FuncMap{"json": func(value any) (string, error) {
		text, err := json.Marshal(value)
		return string(text), err
	}}).Parse(source))(t)
	type object = map[string]any
	createMessage := func(role, content string, fields object) object {
		message := object{"Role": role, "Content": content}
		maps.Copy(message, fields)
		return message
	}
	call := createMessage("assistant", "", object{"ToolCalls": []object{{"Function": object{"Name": "f", "Arguments": object{"a": 1, "b": "x"}}}}})
	result := createMessage("tool", "ok", nil)
	var actual strings.Builder
	messages := []object{createMessage("system", "ignored", nil), createMessage("user", "Hi", nil), call, result, call, result}
	testutil.RequireNoError(t, parsed.Execute(&actual, object{"Tools": true, "Messages": messages}))
	expected := "<s>tools {{x}}<u>Hi<a>" + strings.Repeat(`<call>{"name": "f", "arguments": {"a": 1, "b": "x"}}</call><r>ok</r><a>`, 2)
	if actual.String() != expected {
		t.Errorf("got %s, expected %s", &actual, expected)
	}
	_, err := buildOllamaTemplate(question, question)
	testutil.AssertError(t, err, "omit ollama")
}
