// Godriver is the Go SDK's driver for the conformance suite; see ../README.md.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"os"

	hearth "hearth/sdk/go"
	"hearth/sdk/go/api"
)

type command struct {
	Op, URL, Token, Session, Instructions, Document, Text, LeaveAt, CancelAt string
	Agent, Title, ID, Owner                                                  string

	Approver, TextOnly bool
	Tools              []hearth.Tool
	History            []api.Content
	Request, Metadata  json.RawMessage
}

type driver struct {
	input    *json.Decoder
	client   *hearth.Client
	sessions map[string]*hearth.Session
	turnID   string // of the stream being read
}

func main() {
	d := driver{input: json.NewDecoder(os.Stdin), sessions: map[string]*hearth.Session{}}
	for d.input.More() {
		var cmd command
		exitOnError(d.input.Decode(&cmd))
		value, err := d.executeCommand(context.Background(), cmd)
		apiError, isAPIError := errors.AsType[*hearth.Error](err)
		switch {
		case err == nil:
			printMessage("value", value)
		case isAPIError:
			printMessage("error", apiError.Problem)
		case errors.Is(err, hearth.ErrCut):
			printMessage("error", api.Problem{Code: "connection_failed"})
		default:
			printMessage("error", err.Error())
		}
	}
}

func (d *driver) executeCommand(ctx context.Context, cmd command) (value any, err error) {
	session := d.sessions[cmd.Session]
	switch cmd.Op {
	case "connect":
		d.client, err = hearth.New(cmd.URL, cmd.Token)
		return nil, err
	case "open", "import":
		if cmd.Op == "open" {
			session, err = d.client.GetOrCreateSession(ctx, cmd.Session, hearth.SessionConfig{
				Instructions: cmd.Instructions, History: cmd.History, Toolbox: d.newToolbox(cmd), Agent: cmd.Agent, Title: cmd.Title, Metadata: cmd.Metadata,
			})
		} else {
			session, err = d.client.ImportSession(ctx, cmd.Session, []byte(cmd.Document), d.newToolbox(cmd))
		}
		d.sessions[cmd.Session] = session
		return err == nil && session.Created(), err
	case "run":
		return d.readStream(ctx, cmd, session.RunRequest(ctx, decodeRequest[api.TurnRequest](cmd)))
	case "singleTurn":
		return d.readStream(ctx, cmd, d.client.RunSingleTurn(ctx, decodeRequest[api.SingleTurnRequest](cmd), d.newToolbox(cmd)))
	case "generate":
		return d.readStream(ctx, cmd, d.client.Generate(ctx, decodeRequest[api.GenerateRequest](cmd)))
	case "rejoin", "observe":
		state, err := session.Get(ctx)
		if err != nil || state.ActiveTurn == nil {
			return nil, errors.Join(errors.New("no active turn"), err)
		}
		if cmd.Op == "observe" {
			return d.readStream(ctx, cmd, session.Observe(ctx, *state.ActiveTurn))
		}
		return d.readStream(ctx, cmd, session.Rejoin(ctx, *state.ActiveTurn))
	case "get":
		return session.Get(ctx)
	case "export":
		document, err := session.Export(ctx)
		return string(document), err
	case "list", "search":
		items := []any{}
		for summary, err := range d.client.ListSessions(ctx, cmd.Text) {
			switch {
			case err != nil:
				return nil, err
			case cmd.Op == "list":
				items = append(items, summary.Id)
			default:
				items = append(items, summary)
			}
		}
		return items, nil
	case "update":
		update := api.SessionUpdate{Metadata: cmd.Metadata}
		if cmd.Title != "" {
			update.Title = &cmd.Title
		}
		return session.Update(ctx, update)
	case "prompt":
		return session.PreviewPrompt(ctx, api.TurnRequest{Text: &cmd.Text})
	case "trace":
		return session.GetTrace(ctx, cmd.ID)
	case "agents":
		return d.client.ListAgents(ctx)
	case "createToken":
		return d.client.CreateToken(ctx, decodeRequest[api.TokenRequest](cmd))
	case "listTokens":
		return d.client.ListTokens(ctx, cmd.Owner)
	case "revokeToken":
		return nil, d.client.RevokeToken(ctx, cmd.ID)
	case "deleteOwner":
		return nil, d.client.DeleteOwner(ctx, cmd.Owner)
	case "draft":
		return nil, session.Draft(ctx, cmd.Text)
	case "close":
		return nil, session.Close(ctx)
	case "delete":
		if session == nil {
			return nil, d.client.DeleteSession(ctx, cmd.Session)
		}
		return nil, session.Delete(ctx)
	case "clear":
		return nil, d.client.ClearAllSessions(ctx)
	}
	return nil, fmt.Errorf("unknown op %q", cmd.Op)
}

func (d *driver) readStream(ctx context.Context, cmd command, stream hearth.Stream) (text string, err error) {
	if cmd.TextOnly {
		for token, tokenErr := range hearth.TextTokens(stream) {
			text, err = text+token, tokenErr
		}
		return text, err
	}
	for event, err := range stream {
		if err != nil {
			return "", err
		}
		printMessage("event", event.Data)
		if started, ok := event.Data.(api.TurnStartedEvent); ok {
			d.turnID = started.TurnId
		}
		var header struct{ Type string }
		data, _ := json.Marshal(event.Data) // printMessage has checked it
		exitOnError(json.Unmarshal(data, &header))
		switch header.Type {
		case cmd.LeaveAt:
			return "", nil
		case cmd.CancelAt:
			exitOnError(d.sessions[cmd.Session].Cancel(ctx, d.turnID))
		}
	}
	return "", nil
}

func (d *driver) newToolbox(cmd command) hearth.Toolbox {
	toolbox := hearth.Toolbox{Tools: cmd.Tools}
	for i, tool := range cmd.Tools {
		toolbox.Tools[i].Parameters = json.RawMessage(`{"type":"object"}`)
		toolbox.Tools[i].Run = func(_ context.Context, args json.RawMessage) (any, error) {
			printMessage("toolRun", tool.Name)
			switch tool.Name {
			case "broken":
				return nil, errors.New("no stock")
			case "nothing":
				return nil, nil
			}
			return args, nil
		}
	}
	if cmd.Approver {
		toolbox.Approve = func(ctx context.Context, call api.FunctionCallEvent) (bool, error) {
			printMessage("approval", call.Name)
			var reply struct{ Approved, Cancel bool }
			exitOnError(d.input.Decode(&reply))
			if reply.Cancel {
				exitOnError(d.sessions[cmd.Session].Cancel(ctx, d.turnID))
			}
			return reply.Approved, nil
		}
	}
	return toolbox
}

func decodeRequest[T any](cmd command) (request T) {
	exitOnError(json.Unmarshal(cmd.Request, &request))
	return request
}

func printMessage(key string, value any) {
	exitOnError(json.NewEncoder(os.Stdout).Encode(map[string]any{key: value}))
}

func exitOnError(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
