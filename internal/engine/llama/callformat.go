package llama

import (
	"encoding/json/jsontext"
	"encoding/json/v2"
	"regexp"
	"slices"
	"strings"

	"hearth/internal/conversation"
	"hearth/internal/rawjson"
)

// This file predicts the text that the grammar forces in a call. It does no I/O.

// callFormat is how a template renders a call as JSON in tags, such as
// <tool_call>{"name": "NAME", "arguments": ARGUMENTS}</tool_call>.
type callFormat struct {
	afterText    string // between the answer's text and opener
	opener       string // up to the name
	middle       string // from the name to the arguments
	closer       string // from the arguments to the end of the closing tag
	betweenCalls string // if the template renders several
}

const probeArguments = `{"key": "value"}`

// findCallFormat parses the rendering of an answer with probeAnswer and two probe calls. It returns
// nil for any format but callFormat's.
func findCallFormat(rendered string, syntax *callSyntax, parallel bool) *callFormat {
	quote := regexp.QuoteMeta
	callPattern := `(\s*)(` + quote(syntax.marker) + `\s*\{"\w+": ")` + probeToolName + `(", "\w+": )` + quote(probeArguments) + `(\}\s*` + quote(syntax.closingTag) + `)`
	pattern := probeAnswer + callPattern
	if parallel {
		pattern += callPattern
	}
	match := regexp.MustCompile(pattern).FindStringSubmatch(rendered)
	if match == nil || syntax.closingTag == "" {
		return nil
	}
	format := &callFormat{afterText: match[1], opener: match[2], middle: match[3], closer: match[4]}
	if parallel {
		format.betweenCalls = match[5]
	}
	return format
}

// callProgress is what the text of a call determines.
type callProgress struct {
	// text is the call's text with the forced continuation. That ends where tokenizers split, so
	// that the model's next token is one that it would have generated anyway.
	text       string
	candidates []conversation.Tool // the tools that it can still be a call of
	arguments  string
	state      callState
}

type callState uint8

const (
	decodingName           callState = iota
	decodingRequiredMember           // a required member follows this one
	decodingArguments
	callComplete
)

// extendCall appends the forced continuation to text, which is what follows f.opener in a call.
func (f *callFormat) extendCall(text string, tools []conversation.Tool) callProgress {
	name, rest, isNamed := strings.Cut(text, `"`)
	progress := callProgress{text: text}
	for _, tool := range tools {
		if tool.Name == name || !isNamed && strings.HasPrefix(tool.Name, name) {
			progress.candidates = append(progress.candidates, tool)
		}
	}
	if len(progress.candidates) != 1 {
		if prefix := findCommonWords(progress.candidates); len(prefix) > len(text) {
			progress.text = prefix
		}
		return progress
	}
	tool := progress.candidates[0]
	if start := strings.IndexByte(rest, '{'); start >= 0 {
		progress.arguments = rest[start:]
	}
	progress.arguments, progress.state = extendArguments(progress.arguments, tool.Parameters)
	progress.text = tool.Name + f.middle + progress.arguments
	if progress.arguments == "" { // the space belongs to the next token
		progress.text = strings.TrimRight(progress.text, " ")
	}
	return progress
}

// findCommonWords returns the prefix that the names of tools have in common, up to a separator.
func findCommonWords(tools []conversation.Tool) string {
	if len(tools) == 0 {
		return ""
	}
	prefix := tools[0].Name
	for _, tool := range tools {
		prefix = prefix[:commonPrefixLength([]byte(prefix), []byte(tool.Name))]
	}
	return strings.TrimRight(prefix[:max(strings.LastIndexAny(prefix, "_-."), 0)], "_-.")
}

// extendArguments appends the next required key to arguments, a prefix of a JSON object, if that
// key is all that can follow. It cuts what follows a complete object.
func extendArguments(arguments string, schema []byte) (string, callState) {
	keys, isEmpty := listRequiredKeys(schema)
	if arguments == "" && isEmpty {
		return "{}", callComplete
	}
	end, commaCount, lastComma := scanObject(arguments)
	switch {
	case end > 0:
		return arguments[:end], callComplete
	case commaCount >= len(keys):
	case arguments == "":
		arguments = `{"` + keys[0] + `":`
	case commaCount > 0 && strings.TrimSpace(arguments[lastComma+1:]) == "":
		arguments = arguments[:lastComma] + `, "` + keys[commaCount] + `":`
	}
	if commaCount+1 < len(keys) {
		return arguments, decodingRequiredMember
	}
	return arguments, decodingArguments
}

// scanObject scans a prefix of a JSON object. end is its length if it is complete, and otherwise 0.
// The commas are those between its own members.
func scanObject(text string) (end, commaCount, lastComma int) {
	depth, inString := 0, false
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '\\':
			i++
		case c == '"':
			inString = !inString
		case inString:
		case c == '{' || c == '[':
			depth++
		case c == '}' || c == ']':
			if depth--; depth == 0 {
				return i + 1, commaCount, lastComma
			}
		case c == ',' && depth == 1:
			commaCount, lastComma = commaCount+1, i
		}
	}
	return 0, commaCount, lastComma
}

var plainKey = regexp.MustCompile(`^[\pL\pN_.-]+$`)

// listRequiredKeys returns the keys with which llama.cpp's grammar starts an object: the required
// ones, in the order of "properties". isEmpty says that it admits only {}.
func listRequiredKeys(schema []byte) (keys []string, isEmpty bool) {
	var members map[string]jsontext.Value
	if json.Unmarshal(schema, &members) != nil || members["properties"].Kind() != '{' {
		return nil, false
	}
	for _, keyword := range []string{"$ref", "allOf", "anyOf", "oneOf", "const", "enum"} {
		if members[keyword] != nil {
			return nil, false
		}
	}
	var required []string
	_ = json.Unmarshal(members["required"], &required) // if it is absent, no key is required
	decoder := jsontext.NewDecoder(strings.NewReader(string(members["properties"])))
	_, err := decoder.ReadToken()
	for err == nil && decoder.PeekKind() == '"' {
		token, _ := decoder.ReadToken() // an error recurs in SkipValue
		if key := token.String(); slices.Contains(required, key) {
			if !plainKey.MatchString(key) {
				return keys, false
			}
			keys = append(keys, key)
		}
		err = decoder.SkipValue()
	}
	isClosed := members["additionalProperties"] == nil || members["additionalProperties"].Kind() == 'f'
	return keys, isClosed && string(rawjson.Compact(members["properties"])) == "{}"
}
