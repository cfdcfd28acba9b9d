package agent

import (
	"encoding/json/jsontext"
	"encoding/json/v2"
	"regexp"
	"slices"
	"strings"

	"hearth/internal/conversation"
	"hearth/internal/engine"
	"hearth/internal/engine/marker"
	"hearth/internal/rawjson"
	"hearth/internal/tools"
)

// This file handles a tool call that the model has written as its answer.

// maxCallOpenerBytes bounds the text before the tool's name.
const maxCallOpenerBytes = 256

var (
	// wrapperWords may precede the tool's name.
	wrapperWords = []string{
		"json", "xml", "type", "name", "action", "function", "function_call", "function_name",
		"tool", "tools", "tool_call", "tool_calls", "tool_code", "tool_name", "tool_response",
	}
	identifierPattern = regexp.MustCompile(`[\pL\pN_.-]+`)
	codeFencePattern  = regexp.MustCompile("(?s)^\\s*```\\w*\\s(.*?)```\\s*$")
	outerTagsPattern  = regexp.MustCompile(`^(\s*</?\w+>)+|(</?\w+>\s*)+$`)
	// syntaxRequestPattern matches a message that asks to see a call, not to have it made. A file's extension or a domain is no such word.
	syntaxRequestPattern = regexp.MustCompile(`(?i)(^|[^.@\w])(json|example|syntax|payload|look like)\b`)
)

// findCallOpener reports whether text, the start of an answer, may be a call
// of one of offered. The tool is nil until its name is complete.
func findCallOpener(text string, offered []*tools.Tool) (tool *tools.Tool, mayBeCall bool) {
	text = strings.TrimLeft(text[:min(len(text), maxCallOpenerBytes)], " \t\r\n")
	isWrapped := text != "" && strings.Contains("{[<`", text[:1])
	for _, span := range identifierPattern.FindAllStringIndex(text, -1) {
		word, rest := text[span[0]:span[1]], text[span[1]:]
		if rest == "" { // the word may continue
			startsTool := slices.ContainsFunc(offered, func(tool *tools.Tool) bool { return strings.HasPrefix(tool.Name, word) })
			startsWrapper := slices.ContainsFunc(wrapperWords, func(wrapper string) bool { return strings.HasPrefix(wrapper, word) })
			return nil, len(text) < maxCallOpenerBytes && (startsTool || isWrapped && startsWrapper)
		}
		if tool := findTool(offered, word); tool != nil && (rest[0] == '(' || isWrapped && strings.Contains(`"'`, rest[:1])) {
			return tool, true
		}
		if !isWrapped || !slices.Contains(wrapperWords, word) {
			return nil, false
		}
	}
	return nil, isWrapped && len(text) < maxCallOpenerBytes
}

// mustWithhold reports whether the client must not yet see text, which is all of a model call's text so far.
func (r *turnRunner) mustWithhold(text string) bool {
	if r.turn.Schema != nil && strings.HasPrefix(strings.TrimLeft(text, " \t\r\n"), "`") {
		return true
	}
	if len(r.offeredTools) == 0 {
		return false
	}
	tool, mayBeCall := findCallOpener(text, r.listNamedTools())
	return isBlank(text) || mayBeCall && (tool == nil || !r.isCallQuoted(tool))
}

// listNamedTools returns the tools whose names may start a written call.
func (r *turnRunner) listNamedTools() []*tools.Tool {
	if r.context.replyToolName == "" {
		return r.offeredTools
	}
	return append(slices.Clip(r.offeredTools), &tools.Tool{Spec: tools.Spec{Name: r.context.replyToolName}})
}

// isCallQuoted reports whether a written call of tool is text: the user asked to see
// one, or a message or result has one that the model may be repeating.
func (r *turnRunner) isCallQuoted(tool *tools.Tool) bool {
	if isQuoted, isKnown := r.quotedTools[tool.Name]; isKnown {
		return isQuoted
	}
	name, entries := regexp.QuoteMeta(tool.Name), r.listVisibleEntries()
	isQuoted := slices.ContainsFunc([]string{`(?:name|tool|function|action)\W{1,8}(` + name + `)\W`, `\b(` + name + `)\(`}, func(pattern string) bool {
		return len(marker.FindExcerpts(regexp.MustCompile(pattern), entries, tool.Name)) > 0
	})
	for _, entry := range slices.Backward(entries) {
		if entry.IsMessage() {
			isQuoted = isQuoted || syntaxRequestPattern.MatchString(entry.Text())
			break
		}
	}
	r.quotedTools[tool.Name] = isQuoted
	return isQuoted
}

// reviewWithheldText turns the withheld text of output into calls, returns a retry that
// makes the model write its call properly, or else gives the text to the client.
func (r *turnRunner) reviewWithheldText(output *modelResponse, canCall, canRetry bool) *modelCall {
	if !output.isWithheld {
		return nil
	}
	schema := r.turn.Schema
	tool, _ := findCallOpener(output.text, r.listNamedTools())
	isCall := tool != nil && len(output.Calls) == 0 && !output.HasQuotation && !r.isCallQuoted(tool)
	canCall = canCall && isCall && tool.Name != r.context.replyToolName
	if canCall && (schema == nil || schema.Validate([]byte(removeCodeFence(output.text))) != nil) {
		output.Calls = parseWrittenCalls(output.text)
		hasQuotedCall := slices.ContainsFunc(output.Calls, func(call conversation.Call) bool {
			called := findTool(r.offeredTools, call.Name)
			return called != nil && r.isCallQuoted(called)
		})
		if len(output.Calls) > 0 && !output.Truncated && !hasQuotedCall {
			output.text = ""
			return nil
		}
		output.Calls = nil
		if canRetry {
			return &modelCall{Request: engine.Request{RequireCall: true, Callable: describeTools([]*tools.Tool{tool})}, purpose: purposeCallAsText}
		}
	}
	if isCall && !canCall && canRetry {
		return &modelCall{Request: engine.Request{ForbidCall: true}, purpose: purposeCallAsText, note: replyNote}
	}
	if isCall && tool.Name == r.context.replyToolName {
		output.text = ""
	}
	if schema == nil && !isBlank(output.text) {
		r.emitText(output.text)
	}
	return nil
}

// writtenCall is a call in any of the JSON forms that chat formats use.
type writtenCall struct {
	Type       string         `json:"type"`
	Name       string         `json:"name"`
	Arguments  jsontext.Value `json:"arguments"`
	Parameters jsontext.Value `json:"parameters"`
	Function   *writtenCall   `json:"function"`
	// Description marks a tool's definition.
	Description string `json:"description"`
}

// parseWrittenCalls returns the calls of text if it is nothing but calls in valid JSON, within a code fence or tags.
func parseWrittenCalls(text string) (calls []conversation.Call) {
	data := []byte(strings.TrimSpace(outerTagsPattern.ReplaceAllString(removeCodeFence(text), "")))
	if rawjson.Validate(data, rawjson.MaxValueDepth) != nil {
		return nil
	}
	if data[0] != '[' {
		data = slices.Concat([]byte("["), data, []byte("]"))
	}
	var written []writtenCall
	if json.Unmarshal(data, &written, json.RejectUnknownMembers(true)) != nil {
		return nil
	}
	for _, call := range written {
		if call.Function != nil {
			call = *call.Function
		}
		args := call.Arguments
		if args == nil {
			args = call.Parameters
		}
		if args.Kind() == '"' {
			args = jsontext.Value(decodeResultText(args))
		}
		if call.Name == "" || call.Description != "" || args.Kind() != '{' {
			return nil
		}
		calls = append(calls, conversation.Call{Name: call.Name, Args: args})
	}
	return calls
}

// removeCodeFence returns the content of text if all of it is one Markdown code block, and otherwise text.
func removeCodeFence(text string) string {
	if match := codeFencePattern.FindStringSubmatch(text); match != nil {
		return strings.TrimSpace(match[1])
	}
	return text
}

func isBlank(text string) bool { return strings.TrimSpace(text) == "" }
