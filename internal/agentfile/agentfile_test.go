package agentfile

import (
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"
	"time"

	"hearth/internal/agent"
	"hearth/internal/engine"
	"hearth/internal/tools/mcp"
)

const completeFile = `instructions: |
  Be brief.
  Keep ${KEY} as it is.
tools:
  - name: pay
    description: Pays.
    needsApproval: true
    parameters:
      type: object
      properties:
        z: &money {type: number, default: 1.50}
        a: {<<: *money, default: 123456789012345678901234567890}
        m: {type: [string, null], enum: [no, "7", 2027-01-04, null]}
  - name: now
mcpServers:
  zed:
    command: bin/server
    args: [--port, 8080, 1.10, "$${KEY}"]
    env: {KEY: "${KEY}", PRICE: "$5 $${KEY}"}
    tools: [a, b]
    trusted: true
    timeout: 90s
    required: true
  abe:
    url: https://example.com/mcp?key=${KEY}
    headers:
      Authorization: Bearer ${KEY}
    tools: [c, d]
    trusted: [d]
  mid: {command: npx, tools: [e], trusted: false}
maxTurns: 3
compaction: summarize
toolUse: auto
name: shop
description: Sells.
toolSelection: All
callChecks: off
clientTimeout: 3d
options: {temperature: 0, topP: 0.9, topK: 40, minP: 0.05, presencePenalty: -1.5, repetitionPenalty: 1.1,
  seed: 7, maxOutputTokens: 99, stop: ["\n\n"], thinking: off}
`

func loadText(t *testing.T, dir, text string) (File, error) {
	t.Helper()
	path := filepath.Join(dir, "agent.yaml")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return Load(path)
}

func TestCompleteFile(t *testing.T) {
	t.Setenv("KEY", "k${X}")
	dir := t.TempDir()
	expected := File{
		Instructions: "Be brief.\nKeep ${KEY} as it is.", MaxTurns: 3, Compaction: "summarize",
		Name: "shop", Description: "Sells.", ToolSelection: agent.ToolSelectionAll, CallChecks: agent.CallChecksOff, ClientTimeout: 72 * time.Hour,
		MCPServers: []mcp.Config{
			{
				Name: "zed", Command: filepath.Join(dir, "bin", "server"), Dir: dir, Args: []string{"--port", "8080", "1.10", "${KEY}"},
				Env: map[string]string{"KEY": "k${X}", "PRICE": "$5 ${KEY}"}, Tools: []string{"a", "b"}, Trusted: []string{"*"}, Timeout: 90 * time.Second, Required: true,
			},
			{
				Name: "abe", URL: "https://example.com/mcp?key=k${X}", Headers: map[string]string{"Authorization": "Bearer k${X}"},
				Tools: []string{"c", "d"}, Trusted: []string{"d"},
			},
			{Name: "mid", Command: "npx", Dir: dir, Tools: []string{"e"}},
		},
		Options: agent.Options{Thinking: new(false), Sampling: engine.Sampling{
			Temperature: new(0.0), TopP: new(0.9), TopK: new(40), MinP: new(0.05), PresencePenalty: new(-1.5), RepetitionPenalty: new(1.1),
			Seed: new(7), MaxOutputTokens: new(99), Stop: []string{"\n\n"},
		}},
	}
	const parameters = `{"type":"object","properties":{"z":{"type":"number","default":1.50},` +
		`"a":{"default":123456789012345678901234567890,"type":"number"},"m":{"type":["string","null"],"enum":["no","7","2027-01-04",null]}}}`
	for name, text := range map[string]string{
		"clean":            completeFile,
		"BOM and CRLF":     "\uFEFF" + strings.ReplaceAll(completeFile, "\n", "\r\n"),
		"document markers": "---\n" + completeFile + "---\n",
		"trailing spaces":  strings.ReplaceAll(completeFile, "\n", " \n"),
	} {
		actual, err := loadText(t, dir, text)
		if err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		if paymentTool := actual.Tools[0]; len(actual.Tools) != 2 || !paymentTool.NeedsApproval || paymentTool.Description != "Pays." || string(paymentTool.Parameters) != parameters {
			t.Errorf("%s: %d tools, the first with %s", name, len(actual.Tools), paymentTool.Parameters)
		}
		actual.Tools, actual.Instructions = nil, strings.ReplaceAll(actual.Instructions, " \n", "\n")
		if !reflect.DeepEqual(actual, expected) {
			t.Errorf("%s:\n actual %+v\nexpected %+v", name, actual, expected)
		}
	}
}

func TestDefaults(t *testing.T) {
	if actual, err := loadText(t, t.TempDir(), "name: assistant\ntools:\noptions:\n"); err != nil || !reflect.DeepEqual(actual, Default()) {
		t.Errorf("%+v, %v", actual, err)
	}
}

func buildExponentialAliases() string {
	text := "a0: &a0 [x, x]\n"
	for i := 1; i < 40; i++ {
		text += fmt.Sprintf("a%d: &a%d [*a%d, *a%d]\n", i, i, i-1, i-1)
	}
	return text
}

const serverPrefix = "mcpServers:\n  s:\n    tools: [look]\n"

var invalidFiles = [][2]string{
	{"# nothing\n", ":1: the file is empty"},
	{"Be nice.", ":1: must be a mapping"},
	{"\nmax_turns: 3", ":2: max_turns: unknown key; did you mean maxTurns?"},
	{"options:\n  temprature: 1", ":2: options.temprature: unknown key; did you mean temperature?"},
	{"model: x", "model: unknown key; use one of callChecks, clientTimeout,"},
	{"maxTurns: 1\nmaxTurns: 2", ":2: maxTurns: is already given on line 1"},
	{"maxTurns: 11", "maxTurns: must be an integer from 1 to 10"},
	{"maxTurns: 1\n---\nmaxTurns: 2", ":2: a second YAML document"},
	{"compaction: trim", "must be slide or summarize"},
	{"options:\n  temperature: 0,7", ":2: options.temperature: must be a number"},
	{"options: {seed: 2147483648}", "from 0 to 2147483647"},
	{"options: {repetitionPenalty: 0}", "from 0.01 to 2"},
	{"options: {toolChoice: none}", "unknown key"},
	{"options:\n  topP: NaN", "must be a number from 0 to 1"},
	{"options:\n\tseed: 1", ":2: not valid YAML: the line is indented with a tab"},
	{"```yaml\nmaxTurns: 1\n```", ":1: not valid YAML: remove the Markdown fence"},
	{"options:\n  seed:\u00a01\n  topK: 1", ":2: not valid YAML: the line has a no-break space"},
	{"options:\n\u00a0\u00a0seed: 1", "no-break space"},
	{"maxTurns: 1\ninstructions: Note: be brief", ":2: not valid YAML"},
	{"instructions: !include prompt.txt", "the tag !include is not supported"},
	{"\ninstructions: caf\xe9", ":2: the text is not UTF-8"},
	{"tools:\n  pay: {}", ":2: tools: must be a list"},
	{"tools:\n  - description: x", ":2: tools[0]: a tool needs a name"},
	{"tools:\n  - name: a b", `:2: tools[0].name: tool "a b": a name is`},
	{"tools:\n  - name: a\n    needsApproval: maybe", ":3: tools[0].needsApproval: must be true or false"},
	{"tools:\n  - name: a\n    needsApproval:", ":3: tools[0].needsApproval: has no value"},
	{"tools:\n  - name: a\n    parameters:\n      properties:\n        x:\n          type: whole", `:6: tools[0].parameters.properties.x.type: tool "a": must be one of`},
	{"tools:\n  - name: a\n    parameters: {enum: [007]}", "007 is not a JSON number"},
	{"tools:\n  - name: look\n  - name: look", `:3: tools[1].name: the tool "look" is already named on line 2`},
	{"\ntoolUse: deliberate", ":2: toolUse: \"deliberate\" is not supported: deliberate has been removed, and auto is the default; delete this line"},
	{"name: a/b", "no slash"},
	{"callChecks: sometimes", "must be auto, on or off"},
	{"toolSelection: none", "must be auto or all"},
	{"clientTimeout: 30", "with a unit"},
	{"clientTimeout: 366d", "at most 365d"},
	{"servers: {}\nmcpServers: {}", ":2: mcpServers: means the same as servers"},
	{serverPrefix + "    command: x\n    type: http", ":5: mcpServers.s.type: http goes with url"},
	{serverPrefix + "    command: x\n    type: pipe", "must be stdio, http or sse"},
	{serverPrefix + "    command: x\n    args: ['${input:key}']", ":5: mcpServers.s.args[0]: Hearth cannot prompt for ${input:key}"},
	{serverPrefix + "    command: x\n    envFile: absent.env", "absent.env"},
	{serverPrefix + "    command: x\n    sandboxEnabled: true", "unknown key"},
	{serverPrefix + "    command: x\n    excludeTools: ['a[']", "not a valid glob"},
	{serverPrefix, ":2: mcpServers.s: give either command"},
	{serverPrefix + "    command: x\n    url: http://example.com", "give either command"},
	{serverPrefix + "    command: npx -y server", "write command: npx and put the rest in args"},
	{serverPrefix + "    url: localhost:3001", ":4: mcpServers.s.url: must be an http"},
	{serverPrefix + "    url: http://example.com\n    env: {A: b}", ":5: mcpServers.s.env: goes with command"},
	{serverPrefix + "    headers: {A b: c}", "not allowed there"},
	{serverPrefix + "    env:\n      A: ${HEARTH_TEST_UNSET}", ":5: mcpServers.s.env.A: the environment variable HEARTH_TEST_UNSET is not set"},
	{serverPrefix + "    env:\n      A: ${B%c}", "write ${NAME}"},
	{serverPrefix + "    command: x\n    trusted: [lok]", "did you mean look?"},
	{serverPrefix + "    command: x\n    trusted: look", "must be true, false or a list"},
	{serverPrefix + "    timeout: soon", "with a unit"},
	{"mcpServers:\n  s: {command: x, tools: []}", "is empty; remove the key"},
	{"a: &a [*a]", "aliases"},
	{buildExponentialAliases(), "aliases"},
}

func TestInvalidFiles(t *testing.T) {
	dir := t.TempDir()
	for _, c := range append(invalidFiles, [2]string{strings.Repeat("#", maxFileBytes+1), "larger than 1 MiB"}) {
		if _, err := loadText(t, dir, c[0]); err == nil || !strings.Contains(err.Error(), c[1]) || !strings.Contains(err.Error(), "agent.yaml") {
			t.Errorf("%.60q:\n actual %v\nexpected %s", c[0], err, c[1])
		}
	}
	if _, err := Load(dir); err == nil {
		t.Error("a directory loaded")
	}
}

func FuzzDecode(f *testing.F) {
	f.Add(strings.ReplaceAll(completeFile, "${KEY}", "k"))
	for _, c := range invalidFiles {
		f.Add(c[0])
	}
	hasLine := regexp.MustCompile(`^[1-9]\d*: `)
	dir := f.TempDir()
	f.Fuzz(func(t *testing.T, text string) {
		file, err := decodeFile([]byte(text), dir)
		if err != nil && !hasLine.MatchString(err.Error()) {
			t.Fatalf("no line in: %v", err)
		}
		if err == nil && (file.MaxTurns < 1 || file.MaxTurns > maxModelCalls) {
			t.Fatalf("MaxTurns = %d", file.MaxTurns)
		}
	})
}
