package llama

import (
	"fmt"
	"regexp"
	"strings"
)

var (
	strftimeCall = regexp.MustCompile(`\bstrftime_now\(\s*("[^"\\]*"|'[^'\\]*')\s*\)`)
	timeOfDay    = regexp.MustCompile(`%[-_0^EO]?[HIklMSTRXcprs+]`)
	// fixedPrefixParser matches the templates of gpt-oss, LFM2 and Ministral. Their
	// parsers in llama.cpp read a generation prompt that ends in the start of a
	// call. An assistant prefill would put it in another channel or after <think>.
	fixedPrefixParser = regexp.MustCompile(`<\|channel\|>|<\|tool_call_start\|>|\[ARGS\]`)
)

// These make a template print hearth_answer after the generation prompt, even without
// add_generation_prompt. llama.cpp feeds its grammar what add_generation_prompt adds to the prompt,
// which is then hearth_grammar_text.
const (
	answerPatchStart = "{% set hearth_for_grammar = add_generation_prompt %}{% if hearth_answer is defined %}{% set add_generation_prompt = true %}{% endif %}"
	answerPatchEnd   = "{% if hearth_answer is defined %}{{ hearth_answer }}{% if hearth_for_grammar %}{{ hearth_grammar_text }}{% endif %}{% endif %}"
)

// patchTemplate returns source with optional kwargs: hearth_dates replaces the results of
// strftime_now, and hearth_prefill or hearth_answer extends the generation prompt.
func patchTemplate(source string) string {
	source = addCallRendering(source)
	patched := strftimeCall.ReplaceAllStringFunc(source, func(call string) string {
		if timeOfDay.MatchString(call) {
			return call
		}
		return fmt.Sprintf("(hearth_dates[%s] if hearth_dates is defined else %s)", strftimeCall.FindStringSubmatch(call)[1], call)
	})
	if fixedPrefixParser.MatchString(source) && !strings.Contains(source, "[CALL_ID]") {
		patched = strings.TrimSuffix(patched, "\n") + "{% if add_generation_prompt and hearth_prefill is defined %}{{ hearth_prefill }}{% endif %}"
	} else if strings.Contains(source, "<think>") && strings.Contains(source, "tool_calls") {
		patched = answerPatchStart + strings.TrimSuffix(patched, "\n") + answerPatchEnd
	}
	return patched
}

// callPatches are for the templates of LFM2 and Granite 3, which list tools but
// leave it to the client to write a call into the message's content.
var callPatches = []struct{ signature, content, macro string }{
	{
		signature: `List of tools: `, content: `content + "<|im_end|>`,
		macro: `<|tool_call_start|>[{% for call in calls %}{{ call.function.name }}(` +
			`{% for key, value in call.function.arguments.items() %}{{ key }}={{ value | tojson }}{{ '' if loop.last else ', ' }}{% endfor %}` +
			`){{ '' if loop.last else ', ' }}{% endfor %}]<|tool_call_end|>`,
	},
	{
		signature: `<|start_of_role|>available_tools`, content: `message['content'] + '<|end_of_text|>`,
		macro: `<|tool_call|>[{% for call in calls %}{"name": "{{ call.function.name }}", "arguments": {{ call.function.arguments | tojson }}` +
			`{{ '}' if loop.last else '}, ' }}{% endfor %}]`,
	},
}

// addCallRendering makes a template in callPatches render tool_calls after the content.
func addCallRendering(source string) string {
	for _, patch := range callPatches {
		if strings.Contains(source, patch.signature) && strings.Contains(source, patch.content) && !strings.Contains(source, "tool_calls") {
			withCalls := strings.Replace(patch.content, " + ", " + (hearth_calls(message.tool_calls) if message.tool_calls else '') + ", 1)
			return "{% macro hearth_calls(calls) %}" + patch.macro + "{% endmacro %}" + strings.ReplaceAll(source, patch.content, withCalls)
		}
	}
	return source
}
