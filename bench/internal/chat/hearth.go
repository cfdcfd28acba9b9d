package chat

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"hearth/api"
	hearth "hearth/sdk/go"
)

// Hearth is a session of a Hearth server. Unless its Config has instructions,
// history or tools, or a draft is sent, the first turn is its first request.
type Hearth struct {
	client  *hearth.Client
	id      string
	config  Config
	session *hearth.Session

	lastResultAt time.Time // when the last call returned
}

// NewHearth starts a conversation. It sends nothing. Empty instructions select
// those of the agent file.
func NewHearth(client *hearth.Client, id string, config Config) *Hearth {
	return &Hearth{client: client, id: id, config: config}
}

// SendDraft sends the text typed so far.
func (h *Hearth) SendDraft(ctx context.Context, text string) error {
	if err := h.ensureSession(ctx); err != nil {
		return err
	}
	return h.session.Draft(ctx, text)
}

// RunTurn implements Conversation.
func (h *Hearth) RunTurn(ctx context.Context, text string, forceCall bool) (Result, error) {
	if h.config.Instructions != "" || len(h.config.History) > 0 || len(h.config.Tools) > 0 {
		if err := h.ensureSession(ctx); err != nil {
			return Result{}, err
		}
	}
	request := api.TurnRequest{Text: &text, Options: &api.Options{Temperature: new(0.0), MaxOutputTokens: &h.config.MaxTokens}}
	if forceCall {
		request.Options.ToolChoice = new(api.OptionsToolChoiceRequired)
	}
	stream := h.client.Run(ctx, h.id, request)
	if h.session != nil {
		stream = h.session.RunRequest(ctx, request)
	}

	var result Result
	timer := turnTimer{result: &result}
	timer.startModelCall(time.Now())
	for event, err := range stream {
		if _, rejected := errors.AsType[*hearth.Error](err); rejected {
			return result, fmt.Errorf("%w: %w", ErrModelCall, err)
		} else if err != nil {
			return result, err
		}
		switch e := event.Data.(type) {
		case api.TextMessageEvent:
			if e.IsPartial {
				timer.recordText(e.Text)
			}
		case api.FunctionCallEvent:
			timer.recordOutput()
			result.Calls = append(result.Calls, Call{Name: e.Name, Args: string(e.Args)})
			h.lastResultAt = time.Now() // overwritten unless Hearth answers the call itself
		case api.FunctionResponseEvent:
			timer.startModelCall(h.lastResultAt)
		case api.CompactedEvent:
			result.CompactionCount++
		case api.TurnFinishedEvent:
			timer.finishTurn()
			result.PromptTokens, result.CachedTokens, result.OutputTokens = e.Usage.PromptTokens, e.Usage.CachedTokens, e.Usage.OutputTokens
		}
	}
	return result, nil
}

func (h *Hearth) ensureSession(ctx context.Context) (err error) {
	if h.session != nil {
		return nil
	}
	sessionConfig := hearth.SessionConfig{Instructions: h.config.Instructions, History: convertHistory(h.config.History)}
	for _, tool := range h.config.Tools {
		sessionConfig.Toolbox.Tools = append(sessionConfig.Toolbox.Tools, hearth.Tool{
			Name: tool.Name, Description: tool.Description, Parameters: tool.Parameters,
			Run: func(_ context.Context, args json.RawMessage) (any, error) {
				call := Call{Name: tool.Name, Args: string(args)}
				response := h.config.RunTool(call)
				h.lastResultAt = time.Now()
				return response, nil
			},
		})
	}
	h.session, err = h.client.GetOrCreateSession(ctx, h.id, sessionConfig)
	return err
}

func convertHistory(history []Exchange) []api.Content {
	var contents []api.Content
	addEntry := func(role api.ContentRole, part api.Part) {
		contents = append(contents, api.Content{Role: role, Parts: []api.Part{part}})
	}
	for i, e := range history {
		addEntry(api.ContentRoleUSER, api.Part{Text: &e.Question})
		if e.Call != nil {
			id := formatHistoryCallID(i)
			addEntry(api.ContentRoleMODEL, api.Part{FunctionCall: &api.FunctionCall{CallId: id, Name: e.Call.Name, Args: json.RawMessage(e.Call.Args)}})
			addEntry(api.ContentRoleUSER, api.Part{FunctionResponse: &api.FunctionResponse{CallId: id, Name: e.Call.Name, Response: e.Response}})
		}
		addEntry(api.ContentRoleMODEL, api.Part{Text: &e.Answer})
	}
	return contents
}
