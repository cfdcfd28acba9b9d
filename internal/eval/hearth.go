package eval

import (
	"context"

	"github.com/rs/zerolog"

	"hearth/internal/agent"
	"hearth/internal/agentfile"
	"hearth/internal/app"
	"hearth/internal/conversation"
	"hearth/internal/engine"
	"hearth/internal/sessions"
	"hearth/internal/tools"
)

// Loop is an agent loop under evaluation. It is safe for concurrent use.
type Loop interface {
	// RunTurn answers one message. Its model calls have turn.SessionID as their Key.Session.
	RunTurn(ctx context.Context, turn TurnInput) TurnOutcome
	// CloseSession releases a session, and ends a turn that RunCalls has stopped.
	CloseSession(sessionID string)
	Close()
}

// LoopFactory starts a Loop on model. The client runs all of file's tools, and it has no MCP servers.
type LoopFactory func(model engine.Engine, file agentfile.File) (Loop, error)

// TurnInput is a message to a session.
type TurnInput struct {
	SessionID string
	// History is set on a session's first turn only.
	History []conversation.Content
	Message string
	// RunCalls returns the results of the valid calls of one model call, or nil to stop the turn.
	RunCalls func([]conversation.Call) []tools.Result
}

// TurnOutcome is how a turn ended.
type TurnOutcome struct {
	Answer    string // the text after the last call
	Truncated bool
	Error     string
	Warnings  []string
}

// hearthLoop is Hearth's session layer and agent loop, with the evaluation as its client.
type hearthLoop struct{ app *app.App }

// StartHearth is the LoopFactory of Hearth itself.
func StartHearth(model engine.Engine, file agentfile.File) (Loop, error) {
	hearth, err := app.New(app.Config{
		Engine: model, Agent: file.BuildAgentConfig(), Log: zerolog.Nop(),
		Sessions: sessions.Config{MaxSessions: sessions.MaxTurns, MaxBytes: 1 << 30},
	})
	return hearthLoop{hearth}, err
}

func (l hearthLoop) Close() { l.app.Close() }

func (l hearthLoop) CloseSession(sessionID string) {
	_ = l.app.Sessions.ForOwner("").DeleteSession(sessionID) // only a repository can fail
}

func (l hearthLoop) RunTurn(ctx context.Context, input TurnInput) (outcome TurnOutcome) {
	if err := l.followTurn(ctx, input, &outcome); err != nil {
		outcome.Error = err.Error()
	}
	return outcome
}

func (l hearthLoop) followTurn(ctx context.Context, input TurnInput, outcome *TurnOutcome) error {
	manager := l.app.Sessions.ForOwner("")
	if len(input.History) > 0 {
		if _, _, err := manager.OpenSession(ctx, input.SessionID, sessions.Setup{History: &input.History}); err != nil {
			return err
		}
	}
	message := conversation.NewTextContent(conversation.User, input.Message)
	turn, err := manager.StartTurn(ctx, input.SessionID, sessions.TurnRequest{Turn: agent.Turn{Message: message}})
	if err != nil {
		return err
	}
	for cursor := (sessions.Cursor{}); ; {
		events, changed := turn.Read(cursor.Seq)
		var calls []conversation.Call
		for _, event := range events {
			cursor = event.Cursor
			outcome.applyEvent(event.Event)
			if request, isCall := event.Event.(conversation.CallRequest); isCall && request.ByClient {
				calls = append(calls, request.Call)
			}
		}
		if changed == nil {
			return nil
		}
		if len(calls) > 0 {
			var answers []agent.Answer
			for i, result := range input.RunCalls(calls) {
				answers = append(answers, agent.Answer{CallID: calls[i].ID, Result: &result})
			}
			if answers == nil {
				return nil
			}
			if _, err := manager.SubmitAnswers(input.SessionID, cursor.TurnID, answers); err != nil {
				return err
			}
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

func (o *TurnOutcome) applyEvent(event conversation.Event) {
	switch event := event.(type) {
	case conversation.Delta:
		o.Answer += string(event)
	case conversation.CallRequest:
		o.Answer = ""
	case conversation.Warning:
		o.Warnings = append(o.Warnings, event.Code+": "+event.Detail)
	case conversation.Finished:
		o.Truncated = event.Reason == conversation.ReasonLength
		if event.Err != nil {
			o.Error = event.Err.Code + ": " + event.Err.Detail
		}
	}
}
