package openaichat

import (
	"bytes"
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"strings"

	"hearth/internal/conversation"
	"hearth/internal/engine"
	"hearth/internal/rawjson"
)

// Body is a chat completion request. It is a map so that an engine can add the
// fields that only its server knows.
type Body map[string]any

// Message is one entry of a request's messages.
type Message struct {
	Role       string     `json:"role"`
	Content    string     `json:"content"`
	Reasoning  string     `json:"reasoning_content,omitempty"`
	ToolCalls  []ToolCall `json:"tool_calls,omitempty"`
	ToolCallID string     `json:"tool_call_id,omitempty"`
	Name       string     `json:"name,omitempty"`
}

// ToolCall is a call in an assistant Message.
type ToolCall struct {
	ID       string   `json:"id"`
	Type     string   `json:"type"`
	Function Function `json:"function"`
}

// Function is the name and the arguments of a ToolCall.
type Function struct {
	Name      string `json:"name"`
	Arguments string `json:"arguments"`
}

type tool struct {
	Type     string `json:"type"`
	Function struct {
		Name        string          `json:"name"`
		Description string          `json:"description"`
		Parameters  json.RawMessage `json:"parameters"`
	} `json:"function"`
}

// EncodeRequest encodes a streaming model call. Every string from a user, tool or model passes
// through escape.
func EncodeRequest(r engine.Request, escape func(string) string) Body {
	p := r.Prompt
	body := Body{
		"messages":             encodeMessages(p, escape),
		"chat_template_kwargs": map[string]any{"enable_thinking": p.Thinking},
	}
	if len(r.CallableTools()) > 0 {
		body["tools"] = encodeTools(r.CallableTools(), escape)
		body["parallel_tool_calls"] = true
	}
	body["stream"] = true
	body["stream_options"] = map[string]bool{"include_usage": true}
	maps.Insert(body, r.ChatFields())
	if r.RequireCall {
		body["tool_choice"] = "required"
	} else if r.ForbidCall && len(r.CallableTools()) > 0 {
		body["tool_choice"] = "none"
	}
	if r.Schema != nil {
		body["response_format"] = Body{"type": "json_schema", "json_schema": Body{
			"name": "response", "schema": json.RawMessage(rawjson.MapStrings(r.Schema, escape)),
		}}
	}
	return body
}

func encodeTools(declarations []conversation.Tool, escape func(string) string) []tool {
	tools := make([]tool, len(declarations))
	for i, t := range declarations {
		tools[i].Type = "function"
		tools[i].Function.Name = t.Name
		tools[i].Function.Description = escape(t.Description)
		tools[i].Function.Parameters = rawjson.MapStrings(t.Parameters, escape)
	}
	return tools
}

// SetRenderedTools makes llama-server render tools in place of the request's own, which still
// define the grammar: a kwarg overrides the template variable of the same name.
func (b Body) SetRenderedTools(tools []conversation.Tool, escape func(string) string) {
	if len(tools) == 0 {
		b.SetTemplateKwarg("tools", nil)
		return
	}
	b.SetTemplateKwarg("tools", encodeTools(tools, escape))
}

// PrefillAnswer makes the model continue reasoning and text, on a server that
// treats a last assistant message as the start of the answer.
func (b Body) PrefillAnswer(reasoning, text string) {
	b["messages"] = append(b["messages"].([]Message), Message{Role: "assistant", Reasoning: reasoning, Content: text})
}

// AddStopSequences adds to the request's own stop sequences.
func (b Body) AddStopSequences(sequences ...string) {
	if existing, _ := b["stop"].([]string); len(sequences) > 0 {
		b["stop"] = slices.Concat(existing, sequences)
	}
}

// RequestRawFields makes llama-server add these fields of its native response, under "__verbose".
func (b Body) RequestRawFields(names ...string) {
	b["verbose"], b["response_fields"] = true, names
}

// SetTemplateKwarg passes a variable to the chat template.
func (b Body) SetTemplateKwarg(name string, value any) {
	b["chat_template_kwargs"].(map[string]any)[name] = value
}

// NumberUserMessages gives each user message a distinct name, so that no two are equal.
func (b Body) NumberUserMessages() {
	messages := b["messages"].([]Message)
	for i := range messages {
		if messages[i].Role == "user" {
			messages[i].Name = strconv.Itoa(i)
		}
	}
}

// encodeMessages makes user and assistant messages alternate, user first, which some templates
// require and an imported history need not do.
func encodeMessages(p engine.Prompt, escape func(string) string) []Message {
	out := make([]Message, 0, len(p.Contents)+1)
	if p.Instructions != "" {
		out = append(out, Message{Role: "system", Content: escape(p.Instructions)})
	}
	last := ""
	var merged strings.Builder // the last message's content, once another has joined it
	appendMessage := func(m Message) {
		switch {
		case m.Role == last && m.Role != "tool":
			previous := &out[len(out)-1]
			if merged.Len() == 0 {
				merged.WriteString(previous.Content)
			}
			merged.WriteString("\n\n" + m.Content)
			previous.Content, previous.Reasoning, previous.ToolCalls = merged.String(), m.Reasoning, m.ToolCalls
			return
		case m.Role == "assistant" && last == "":
			out = append(out, Message{Role: "user"})
		case m.Role == "user" && last == "tool":
			out = append(out, Message{Role: "assistant"})
		}
		out, last = append(out, m), m.Role
		merged.Reset()
	}
	for _, c := range p.Contents {
		switch {
		case c.IsMessage():
			appendMessage(Message{Role: "user", Content: escape(c.Text())})
		case c.Role == conversation.Model:
			appendMessage(Message{Role: "assistant", Content: escape(c.Text()), Reasoning: escape(c.Reasoning), ToolCalls: encodeToolCalls(c, escape)})
		default:
			for r := range conversation.FilterParts[conversation.Response](c) {
				appendMessage(Message{Role: "tool", ToolCallID: escape(r.ID), Name: escape(r.Name), Content: formatResult(r, escape)})
			}
		}
	}
	return out
}

func encodeToolCalls(c conversation.Content, escape func(string) string) []ToolCall {
	var calls []ToolCall
	for call := range conversation.FilterParts[conversation.Call](c) {
		calls = append(calls, ToolCall{ID: escape(call.ID), Type: "function", Function: Function{
			Name: escape(call.Name), Arguments: string(rawjson.MapStrings(rawjson.QuoteOverflowingNumbers(call.Args), escape)),
		}})
	}
	return calls
}

// formatResult renders a string result as its text and any other as JSON. The
// format has no error flag, so an error has to say that it is one.
func formatResult(r conversation.Response, escape func(string) string) string {
	body := rawjson.MapStrings(r.Body, escape)
	text := string(body)
	if bytes.HasPrefix(body, []byte(`"`)) {
		_ = json.Unmarshal(body, &text) // a valid string, as MapStrings wrote it
	}
	if r.IsError && !bytes.HasPrefix(body, []byte(`{"error"`)) {
		return "Error: " + text
	}
	return text
}
