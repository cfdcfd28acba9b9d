package main

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"hearth/internal/agentfile"
	"hearth/internal/conversation"
	"hearth/internal/engine"
	"hearth/internal/eval"
	"hearth/internal/rawjson"
	"hearth/internal/tools"
)

// plainLoop is an ordinary client loop. It sends every tool as declared and the
// whole history, validates arguments, and returns results and errors to the model.
type plainLoop struct {
	model engine.Engine
	file  agentfile.File

	mu        sync.Mutex // guards histories
	histories map[string][]conversation.Content
}

func startPlainLoop(model engine.Engine, file agentfile.File) (eval.Loop, error) {
	return &plainLoop{model: model, file: file, histories: map[string][]conversation.Content{}}, nil
}

func (l *plainLoop) Close() {}

func (l *plainLoop) CloseSession(sessionID string) { l.storeHistory(sessionID, nil) }

func (l *plainLoop) storeHistory(sessionID string, history []conversation.Content) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.histories[sessionID] = history
}

func (l *plainLoop) RunTurn(ctx context.Context, input eval.TurnInput) eval.TurnOutcome {
	request := engine.Request{Sampling: l.file.Options.Sampling}
	request.Key, request.Instructions = engine.Key{Session: input.SessionID}, l.file.Instructions
	for _, tool := range l.file.Tools {
		request.Tools = append(request.Tools, conversation.Tool{Name: tool.Name, Description: tool.Description, Parameters: tool.Parameters})
	}
	l.mu.Lock()
	request.Contents = slices.Concat(l.histories[input.SessionID], input.History)
	l.mu.Unlock()
	request.Contents = append(request.Contents, conversation.NewTextContent(conversation.User, input.Message))
	for range l.file.MaxTurns {
		text, done, err := collectOutput(ctx, l.model, request)
		if err != nil {
			return eval.TurnOutcome{Error: err.Error()}
		}
		if len(done.Calls) == 0 || done.Truncated {
			l.storeHistory(input.SessionID, append(request.Contents, conversation.NewTextContent(conversation.Model, text)))
			return eval.TurnOutcome{Answer: text, Truncated: done.Truncated}
		}
		entries := l.executeCalls(input, len(request.Contents), text, done.Calls)
		if entries == nil {
			break
		}
		request.Contents = append(request.Contents, entries...)
	}
	return eval.TurnOutcome{}
}

func collectOutput(ctx context.Context, model engine.Engine, request engine.Request) (text string, done engine.Done, failure error) {
	for output, err := range model.Generate(ctx, request) {
		switch output := output.(type) {
		case engine.Text:
			text += string(output)
		case engine.Done:
			done = output
		}
		failure = err
	}
	return text, done, failure
}

// executeCalls returns the entry of the calls and that of their results, or nil if the turn is stopped.
func (l *plainLoop) executeCalls(input eval.TurnInput, entryIndex int, text string, calls []conversation.Call) []conversation.Content {
	callEntry, resultEntry := conversation.Content{Role: conversation.Model}, conversation.Content{Role: conversation.User}
	if text != "" {
		callEntry.Parts = append(callEntry.Parts, conversation.Text(text))
	}
	var validCalls []conversation.Call
	results := map[string]tools.Result{}
	for i := range calls {
		call := &calls[i]
		call.ID = fmt.Sprintf("c%05d%03d", entryIndex, i)
		if err := l.validateCall(call); err != nil {
			results[call.ID] = tools.NewErrorResult(err.Error())
		} else {
			validCalls = append(validCalls, *call)
		}
	}
	if len(validCalls) > 0 {
		validResults := input.RunCalls(validCalls)
		if validResults == nil {
			return nil
		}
		for i, result := range validResults {
			results[validCalls[i].ID] = result
		}
	}
	for _, call := range calls {
		result := results[call.ID]
		callEntry.Parts = append(callEntry.Parts, call)
		resultEntry.Parts = append(resultEntry.Parts, conversation.Response{ID: call.ID, Name: call.Name, Body: result.Body, IsError: result.IsError})
	}
	return []conversation.Content{callEntry, resultEntry}
}

// validateCall replaces arguments that are not JSON, which the server would reject in the next request.
func (l *plainLoop) validateCall(call *conversation.Call) error {
	if len(call.Args) == 0 {
		call.Args = []byte("{}")
	}
	if err := rawjson.Validate(call.Args, rawjson.MaxValueDepth); err != nil {
		call.Args = []byte("{}")
		return fmt.Errorf("the arguments are not valid JSON: %w", err)
	}
	index := slices.IndexFunc(l.file.Tools, func(tool *tools.Tool) bool { return tool.Name == call.Name })
	if index < 0 {
		return fmt.Errorf("unknown tool %q", call.Name)
	}
	return l.file.Tools[index].Schema.Validate(call.Args)
}
