package chat

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"time"

	"hearth/internal/engine/openaichat"
)

// Endpoint is an OpenAI-style server.
type Endpoint struct {
	URL   string // without /v1
	Model string
	// Slot pins the conversation to a slot of llama-server.
	Slot *int
	// ContextSize, if set, makes the client drop its oldest turns until prompt and
	// answer fit, as llama-server rejects longer prompts. The counting is not timed.
	ContextSize int
}

// Plain is the loop that an agent framework runs: it sends the whole history
// with every model call, runs each call and appends the result.
type Plain struct {
	endpoint Endpoint
	config   Config
	turns    [][]openaichat.Message
}

// NewPlain starts a conversation. It sends nothing.
func NewPlain(endpoint Endpoint, config Config) *Plain {
	p := &Plain{endpoint: endpoint, config: config}
	for i, e := range config.History {
		turn := []openaichat.Message{{Role: "user", Content: e.Question}}
		if e.Call != nil {
			call := openaichat.ToolCall{ID: formatHistoryCallID(i), Type: "function", Function: openaichat.Function{Name: e.Call.Name, Arguments: e.Call.Args}}
			turn = append(turn,
				openaichat.Message{Role: "assistant", ToolCalls: []openaichat.ToolCall{call}},
				openaichat.Message{Role: "tool", ToolCallID: call.ID, Content: string(e.Response)})
		}
		if e.Answer != "" {
			turn = append(turn, openaichat.Message{Role: "assistant", Content: e.Answer})
		}
		p.turns = append(p.turns, turn)
	}
	return p
}

func formatHistoryCallID(i int) string { return fmt.Sprintf("seed%05d", i) }

// RunTurn implements Conversation.
func (p *Plain) RunTurn(ctx context.Context, text string, forceCall bool) (Result, error) {
	var result Result
	timer := turnTimer{result: &result}
	p.turns = append(p.turns, []openaichat.Message{{Role: "user", Content: text}})
	for step := range cmp.Or(p.config.MaxModelCalls, MaxModelCalls) {
		answer, err := p.requestCompletion(ctx, &timer, forceCall && step == 0)
		if err != nil {
			return result, err
		}
		turn := &p.turns[len(p.turns)-1]
		*turn = append(*turn, answer)
		if len(answer.ToolCalls) == 0 {
			break
		}
		for _, c := range answer.ToolCalls {
			call := Call{Name: c.Function.Name, Args: c.Function.Arguments}
			result.Calls = append(result.Calls, call)
			*turn = append(*turn, openaichat.Message{Role: "tool", ToolCallID: c.ID, Content: string(p.config.RunTool(call))})
		}
	}
	timer.finishTurn()
	return result, nil
}

func (p *Plain) requestCompletion(ctx context.Context, timer *turnTimer, forceCall bool) (openaichat.Message, error) {
	if err := p.dropTurnsToFitContext(ctx); err != nil {
		return openaichat.Message{}, fmt.Errorf("count tokens: %w", err)
	}
	request := p.buildRequest()
	request["stream"] = true
	request["stream_options"] = map[string]bool{"include_usage": true}
	if forceCall {
		request["tool_choice"] = "required"
	}
	timer.startModelCall(time.Now())
	body, err := sendRequest(ctx, http.MethodPost, p.endpoint.URL+"/v1/chat/completions", request)
	if err != nil {
		return openaichat.Message{}, err
	}
	defer func() { _ = body.Close() }()
	return readStream(body, timer)
}

func (p *Plain) buildRequest() map[string]any {
	system := []openaichat.Message{{Role: "system", Content: p.config.Instructions}}
	request := map[string]any{
		"model":                p.endpoint.Model,
		"messages":             append(system, slices.Concat(p.turns...)...),
		"max_tokens":           p.config.MaxTokens,
		"temperature":          0,
		"reasoning_effort":     "none",                                    // Ollama's switch
		"chat_template_kwargs": map[string]bool{"enable_thinking": false}, // llama-server's
	}
	if p.endpoint.Slot != nil {
		request["id_slot"] = *p.endpoint.Slot
	}
	var tools []any
	for _, tool := range p.config.Tools {
		tools = append(tools, map[string]any{"type": "function", "function": tool})
	}
	if tools != nil {
		request["tools"] = tools
	}
	return request
}

// RenderPrompt returns llama-server's prompt for the history.
func (p *Plain) RenderPrompt(ctx context.Context) (string, error) {
	var rendered struct{ Prompt string }
	err := DoJSON(ctx, http.MethodPost, p.endpoint.URL+"/apply-template", p.buildRequest(), &rendered)
	return rendered.Prompt, err
}

func (p *Plain) dropTurnsToFitContext(ctx context.Context) error {
	for p.endpoint.ContextSize > 0 && len(p.turns) > 1 {
		prompt, err := p.RenderPrompt(ctx)
		if err != nil {
			return err
		}
		var tokenized struct{ Tokens []int }
		request := map[string]any{"content": prompt, "add_special": true}
		if err := DoJSON(ctx, http.MethodPost, p.endpoint.URL+"/tokenize", request, &tokenized); err != nil {
			return err
		}
		if len(tokenized.Tokens)+p.config.MaxTokens < p.endpoint.ContextSize {
			break
		}
		p.turns = p.turns[1:]
	}
	return nil
}
