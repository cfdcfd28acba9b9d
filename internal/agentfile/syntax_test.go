package agentfile

import (
	"fmt"
	"strings"
	"testing"
)

func TestTextThatACommentTruncatesIsRejected(t *testing.T) {
	const parameter = "tools:\n  - name: a\n    parameters:\n      properties:\n        x:\n          "
	for text, line := range map[string]int{
		"instructions: Ask about ticket #123 first":                                     1,
		"instructions: Ask about ticket #123 first\r\nmaxTurns: 2\r\n":                  1,
		"instructions: Tell them to press # to continue":                                1,
		"instructions: #1 rule is to be brief":                                          1,
		"instructions: Ask about\n  ticket #123 first":                                  2,
		"instructions: Ask about ticket\n  #123 first\nmaxTurns: 2":                     2,
		"instructions:\n  # Role\n  You help with orders.":                              2,
		"tools:\n  - name: a\n    description: Posts to #general":                       3,
		parameter + "description: The # of items":                                       6,
		parameter + "default: #fff":                                                     6,
		serverPrefix + "    command: x\n    args:\n      - --channel\n      - #general": 7,
		serverPrefix + "    command: x\n    env:\n      KEY: abc #def":                  6,
		"options:\n  stop:\n    - ###":                                                  3,
	} {
		_, err := loadText(t, t.TempDir(), text)
		if err == nil || !strings.Contains(err.Error(), fmt.Sprintf("agent.yaml:%d: ", line)) || !strings.Contains(err.Error(), "quotes") {
			t.Errorf("%q: error = %v, expected one for line %d", text, err, line)
		}
	}
}

func TestCommentsAndEscapesAreAccepted(t *testing.T) {
	for text, expected := range map[string]string{
		"instructions: Be brief. # the default":                                   "Be brief.",
		"#top\ninstructions: Use C#  # aligned\n#maxTurns: 2\n":                   "Use C#",
		"instructions: 'Ticket #1' #note\nmaxTurns: 2 #note\ntoolUse: auto #note": "Ticket #1",
		"instructions: | # note\n  # Role\n  Ticket #1":                           "# Role\nTicket #1",
		"instructions: a\ntools: #none yet\noptions:\n  #seed: 1\n":               "a",
		"instructions: a\ntools:\n  - name: a\n    description: b\n    #needsApproval: true\n    parameters: #schema\n      type: object #note": "a",
		"instructions: a\n" + serverPrefix + "    command: x # note\n    args:\n      - a # note\n      #- b":                                   "a",
		`{"instructions": "\ud83d\ude00 \uD83D\uDE00 \\ud83d\\ude00 \/ #1"}`:                                                                    `😀 😀 \ud83d\ude00 / #1`,
		"\uFEFF{\r\n\t\"instructions\"\r\n\t:\"\\ud83d\\ude00\"\r\n}":                                                                           "😀",
		"{\"instructions\": \"a\u0085b \u2028 c\u007f\"}":                                                                                       "a\u0085b \u2028 c\u007f",
		`instructions: '\ud83d\ude00'`: `\ud83d\ude00`,
	} {
		if file, err := loadText(t, t.TempDir(), text); err != nil || file.Instructions != expected {
			t.Errorf("%q: instructions = %q, error = %v, expected %q", text, file.Instructions, err, expected)
		}
	}
}

func TestSurrogateEscapeInYAMLSuggestsTheFix(t *testing.T) {
	if _, err := loadText(t, t.TempDir(), "\n"+`instructions: "\ud83d\ude00"`); err == nil || !strings.Contains(err.Error(), ":2: ") || !strings.Contains(err.Error(), `\U0001F600`) {
		t.Errorf("error = %v", err)
	}
}

func TestJSONKeepsItsTypes(t *testing.T) {
	const parameters = `{"type":"object","properties":{"a":{"enum":[null,"null",true,"true",1.50,"7",1e2,"<<"]}},"additionalProperties":false}`
	text := `{"instructions": null, "maxTurns": 3.0, "options": {"temperature": null, "thinking": true},` + "\n" + `"tools": [{"name": "a", "parameters": ` + parameters + "}]}"
	file, err := loadText(t, t.TempDir(), text)
	if err != nil {
		t.Fatal(err)
	}
	if string(file.Tools[0].Parameters) != parameters || file.Instructions != Default().Instructions || file.MaxTurns != 3 || !*file.Options.Thinking {
		t.Errorf("file = %+v with the parameters %s", file, file.Tools[0].Parameters)
	}
	if _, err := loadText(t, t.TempDir(), strings.Replace(text, `"name"`, `"nam"`, 1)); err == nil || !strings.Contains(err.Error(), ":2: tools[0].nam") {
		t.Errorf("error = %v, expected one for line 2", err)
	}
}
