package eval

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"hearth/internal/agentfile"
	"hearth/test/testutil"
)

// invalidFiles maps a file to the start of its error after the file's name.
var invalidFiles = map[string]string{
	"":                                      "1: the file is empty",
	"tags: x":                               "1: cases: the file has no cases",
	"cases:\n  - name: a\n   user: b":       "3: not valid YAML",
	"cases: []\n---\ncases: []":             "2: a second YAML document",
	"cases:\n  - name: a\n    usr: b":       "3: cases[0].usr: unknown key; use one of name,",
	"cases:\n  - name: a\n    name: b":      "3: cases[0].name: is given twice",
	"cases:\n  - user: b":                   "2: cases[0]: a case needs a name",
	"cases:\n  - name: a":                   "2: cases[0]: a turn needs user",
	"cases:\n  - name: a\n    user: {b: c}": "3: cases[0].user: must be text",
	"cases:\n  - name: a\n    ask: maybe":   "3: cases[0].ask: must be true or false",
	"x: &a [*a]":                            "1: with its aliases expanded",
	"include: absent.yaml":                  "1: include:",
	"{\n\"cases\": [\n{\"nam\": 1}]}":       "3: cases[0].nam: unknown key",
	"cases:\n- {name: a, user: b}\n- {name: a, user: c}":                                       "3: cases[1].name: an earlier case",
	"cases:\n- {name: a, user: b, turns: [{user: c}]}":                                         "2: cases[0]: a case has either turns",
	"cases:\n- name: a\n  user: b\n  history: {user: c}":                                       "4: cases[0].history[0]: a turn of history needs",
	"cases:\n- name: a\n  user: b\n  tools: big":                                               `4: cases[0].tools: no tool set is named "big"`,
	"cases:\n- name: a\n  user: b\n  answer:\n    matches: '('":                                "5: cases[0].answer.matches: error parsing regexp",
	"cases:\n- name: a\n  user: b\n  calls:\n  - args: {}":                                     "5: cases[0].calls[0]: a call has either a tool",
	"cases:\n- name: a\n  user: b\n  calls:\n  - tool: f\n    arg: {}":                         "6: cases[0].calls[0].arg: unknown key; use one of tool, args,",
	"cases:\n- name: a\n  user: b\n  calls:\n  - tool: f\n    args: {x: {$re: a}}":             "6: cases[0].calls[0].args.x: unknown operator $re",
	"tools:\n- name: f\n- name: f\ncases: [{name: a, user: b}]":                                `3: tools[1]: the tool "f" is declared twice`,
	"tools:\n- name: f g\ncases: [{name: a, user: b}]":                                         `2: tools[0]: tool "f g"`,
	"realTools: '['\ncases: [{name: a, user: b}]":                                              `1: realTools: "[" is not a valid glob`,
	"cases:\n- name: a\n  user: b\n  calls: f":                                                 `4: cases[0].calls: neither the case nor the agent file has a tool "f"`,
	"mocks:\n  f: {result: 1}\ncases: [{name: a, user: b}]":                                    `2: mocks.f: neither the case file nor the agent file has a tool "f"`,
	weatherTools + "cases:\n- {name: a, user: b, calls: {tool: get_weather, args: {town: c}}}": "13: cases[0].calls.args.town: get_weather has no such parameter",
}

func validateText(text []byte) error {
	file, err := Parse("cases.yaml", text)
	if err == nil {
		_, err = groupCases(file, agentfile.Default(), nil)
	}
	return err
}

func TestInvalidFileErrorsNameLineAndField(t *testing.T) {
	for text, expected := range invalidFiles {
		if err := validateText([]byte(text)); err == nil || !strings.HasPrefix(err.Error(), "cases.yaml:"+expected) {
			t.Errorf("%q: error = %v, expected cases.yaml:%s", text, err, expected)
		}
	}
}

func TestFileLoadsWithBOMAndCRLF(t *testing.T) {
	file := parseCases(t, "\uFEFFcases:\r\n  - name: 7\r\n    user: 0042\r\n    tags:\r\n    answer:\r\n")
	if c := file.Cases[0]; c.Name != "7" || c.turns[0].User != "0042" || len(c.Tags) != 0 {
		t.Errorf("case = %+v", c)
	}
}

func TestIncludedToolSetsAreSharedAndOrderedBySize(t *testing.T) {
	directory := t.TempDir()
	for name, text := range map[string]string{
		"tools.yaml": "include: cases.yaml\ntoolSets: {small: [{name: f}], large: [small, large, {name: g}]}",
		"cases.yaml": "include: tools.yaml\ntools: small\ncases: [{name: a, user: x, tools: large}, {name: b, user: x}, {name: c, user: x, tools: [small]}]",
	} {
		testutil.RequireNoError(t, os.WriteFile(filepath.Join(directory, name), []byte(text), 0o600))
	}
	groups := testutil.Must(groupCases(testutil.Must(Load(filepath.Join(directory, "cases.yaml")))(t), agentfile.Default(), nil))(t)
	if len(groups) != 2 || len(groups[0].cases) != 2 || len(groups[0].agent.Tools) != 1 || groups[1].agent.Tools[1].Name != "g" {
		t.Errorf("groups = %+v, expected b and c with f, then a with f and g", groups)
	}
}

func TestFilterCasesByNameAndTags(t *testing.T) {
	file := testutil.Must(Load("../../examples/orders/cases.yaml"))(t)
	file.FilterCases(regexp.MustCompile("^(order|refund)-"), []string{"refund"})
	if !slices.EqualFunc(file.Cases, []string{"refund-fails"}, func(c *Case, name string) bool { return c.Name == name }) {
		t.Errorf("%d cases remain, expected only refund-fails", len(file.Cases))
	}
}

func FuzzParse(f *testing.F) {
	f.Add([]byte(weatherCases))
	for text := range invalidFiles {
		f.Add([]byte(text))
	}
	located := regexp.MustCompile(`^cases\.yaml:\d+: `)
	f.Fuzz(func(t *testing.T, text []byte) {
		if err := validateText(text); err != nil && !located.MatchString(err.Error()) && !strings.Contains(string(text), "include") {
			t.Errorf("the error has no line: %v", err)
		}
	})
}
