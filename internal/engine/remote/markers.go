package remote

import (
	"fmt"
	"regexp"
	"slices"

	"hearth/internal/conversation"
	"hearth/internal/engine"
	"hearth/internal/engine/marker"
	"hearth/internal/rawjson"
)

// The server's chat template is unknown, so these describe those of the common model families.
var (
	escaper = marker.NewEscaper([]string{
		"<|", "<｜", "<s>", "</s>", "<bos>", "<eos>", "<start_of_turn>", "<end_of_turn>", "<turn|>", "[INST]", "[/INST]", "[SYSTEM_PROMPT]",
		"<tool_call", "</tool_call", "<tool_response", "</tool_response", "[TOOL_", "[/TOOL_", "<function=", "<function name=",
	})
	callPatterns = []*regexp.Regexp{
		regexp.MustCompile(`(?:<\|?tool_call\w*\|?>|\[TOOL_CALLS\]|<function(?: name)?=|to=functions\.)(?:\W|(?:name|call|function)\b)*([\w.-]+)`),
		regexp.MustCompile(`"name"\s*:\s*"([\w.-]+)"\s*,\s*"(?:parameters|arguments)"`),
	}
)

// extractQuotations removes from done the calls that repeat one written in r.Contents, unless r.RequireCall is set, and returns them as text.
// It sets done.HasQuotation in either case.
func extractQuotations(done *engine.Done, r engine.Request) (text engine.Text) {
	done.Calls = slices.DeleteFunc(done.Calls, func(call conversation.Call) bool {
		isQuoted := slices.ContainsFunc(callPatterns, func(pattern *regexp.Regexp) bool { return marker.IsQuotedCall(pattern, r.Contents, call) })
		done.HasQuotation = done.HasQuotation || isQuoted
		if !isQuoted || r.RequireCall {
			return false
		}
		text += engine.Text(fmt.Sprintf("\n{\"name\":%s,\"arguments\":%s}", rawjson.Quote(call.Name), call.Args))
		return true
	})
	return text
}
