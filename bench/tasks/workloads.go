package main

import (
	"fmt"
	"regexp"
	"slices"
)

// task is one user's message. The values in expected come only from tool results.
type task struct {
	message string
	// A correct answer has each of expected and none of rejected, as whole words.
	expected, rejected []string
}

func (t task) isCorrect(answer string) bool {
	isPresent := func(value string) bool {
		return regexp.MustCompile(`(?i)\b` + regexp.QuoteMeta(value) + `\b`).MatchString(answer)
	}
	isMissing := func(value string) bool { return !isPresent(value) }
	return !slices.ContainsFunc(t.expected, isMissing) && !slices.ContainsFunc(t.rejected, isPresent)
}

type workload struct {
	name, title string
	agent       *agent
	// userCount tasks are sent at the same time, each in a new conversation.
	userCount int
	// createTask returns a different task for each index.
	createTask func(index int) task
}

const (
	restartWorkload = "restart"
	choiceWorkload  = "choice"
)

// workloads are in the order of the report.
var workloads = []workload{
	{"call", "One call, short result", shopAgent, 1, func(index int) task { return createStockTask("KETTLE", index) }},
	{"rows", "One call, 20-row result", shopAgent, 1, createInvoiceTask},
	{"chain", "Chain of three calls", shopAgent, 1, createParcelTask},
	{choiceWorkload, "Choice among 36 MCP tools", referenceAgent, 1, createFileTask},
	{"users", "Four users at once", shopAgent, 4, func(index int) task { return createStockTask("LAMP", index) }},
	{restartWorkload, "First task after a restart", shopAgent, 1, func(index int) task { return createStockTask("MUG", index) }},
}

func listWorkloadNames() (names []string) {
	for _, w := range workloads {
		names = append(names, w.name)
	}
	return names
}

func createStockTask(product string, index int) task {
	sku := fmt.Sprint(product, "-", index+1)
	return task{message: "How many units of " + sku + " are in stock?", expected: []string{fmt.Sprint(countStock(sku))}}
}

func createInvoiceTask(index int) task {
	month := months[index%len(months)]
	overdueIndex := findOverdueIndex(month)
	return task{
		message:  "Which customer has an overdue invoice from " + month + "?",
		expected: []string{customers[overdueIndex]}, rejected: slices.Concat(customers[:overdueIndex], customers[overdueIndex+1:]),
	}
}

func createParcelTask(index int) task {
	index %= len(customers)
	// In a plain loop the default model invents a location, unless the message and each result name the next step.
	message := "Where is the parcel of " + customers[index] + "'s latest order? Start with find_customer, and reply only with tool calls until you have the location."
	return task{message: message, expected: []string{cities[index%len(cities)]}}
}

func createFileTask(index int) task {
	index %= noteCount
	name, code := describeNote(index)
	return task{message: "Read the file " + name + " and tell me the door code.", expected: []string{code}}
}
