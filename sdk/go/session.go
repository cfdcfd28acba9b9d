package hearth

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"slices"

	"hearth/sdk/go/api"
)

// SessionConfig is what a session is opened with. Zero fields leave an existing
// session as it is.
type SessionConfig struct {
	// Instructions replace the agent file's.
	Instructions string
	// History is imported. An existing session whose history does not start with
	// it is the error session_exists.
	History []api.Content
	Toolbox Toolbox
	// Agent is the agent of a new session; "" is the default. An existing session
	// with another agent is an error.
	Agent string
	Title string
	// Metadata is the app's own JSON object, which the model never sees.
	Metadata json.RawMessage
}

// Session is an open conversation. Once the server has evicted or deleted it,
// its turns fail with the code session_not_found instead of creating an empty one.
type Session struct {
	client     *Client
	id         string
	created    bool
	dispatcher *callDispatcher
}

// GetOrCreateSession opens a session and prefills its KV cache.
func (c *Client) GetOrCreateSession(ctx context.Context, id string, cfg SessionConfig) (*Session, error) {
	if err := validateSessionID(id); err != nil {
		return nil, err
	}
	req := api.SessionRequest{
		Instructions: nilIfEmpty(cfg.Instructions), Tools: cfg.Toolbox.buildDeclarations(),
		Agent: nilIfEmpty(cfg.Agent), Title: nilIfEmpty(cfg.Title), Metadata: cfg.Metadata,
	}
	if cfg.History != nil {
		req.History = &cfg.History
	}
	res, err := c.REST.GetOrCreateSession(ctx, id, req)
	return c.newSession(id, cfg.Toolbox, res, err)
}

// ImportSession creates a session from a document of Session.Export, and can be
// repeated. The document declares the tools; toolbox supplies their functions.
func (c *Client) ImportSession(ctx context.Context, id string, document []byte, toolbox Toolbox) (*Session, error) {
	if err := validateSessionID(id); err != nil {
		return nil, err
	}
	if len(bytes.TrimSpace(document)) == 0 { // the server would create an empty session
		return nil, &Error{Problem: api.Problem{Status: http.StatusBadRequest, Code: "invalid_request", Detail: "The document to import is empty."}}
	}
	res, err := c.REST.GetOrCreateSessionWithBody(ctx, id, "application/json", bytes.NewReader(document))
	return c.newSession(id, toolbox, res, err)
}

func (c *Client) newSession(id string, toolbox Toolbox, res *http.Response, err error) (*Session, error) {
	if err := Discard(res, err); err != nil {
		return nil, err
	}
	return &Session{client: c, id: id, created: res.StatusCode == http.StatusCreated, dispatcher: &callDispatcher{client: c, toolbox: toolbox}}, nil
}

// RunSingleTurn runs one turn that stores nothing, with toolbox's tools
// after req's. It ends with its connection: leaving the loop stops the model,
// and a dropped connection is an error.
func (c *Client) RunSingleTurn(ctx context.Context, req api.SingleTurnRequest, toolbox Toolbox) Stream {
	if tools := toolbox.buildDeclarations(); tools != nil {
		if req.Tools != nil {
			*tools = slices.Concat(*req.Tools, *tools)
		}
		req.Tools = tools
	}
	stream := streamEvents(ctx, "", false, func(ctx context.Context, _ string) (*http.Response, error) {
		return c.REST.RunSingleTurn(ctx, req)
	})
	return (&callDispatcher{client: c, toolbox: toolbox, isEphemeral: true}).answerCalls(ctx, stream, true)
}

// ID is the session's id.
func (s *Session) ID() string { return s.id }

// Created reports whether opening the session created it.
func (s *Session) Created() bool { return s.created }

// Run sends text and streams the turn, answering its calls from the Toolbox.
// Leaving the loop leaves the turn running; Cancel stops it.
func (s *Session) Run(ctx context.Context, text string) Stream {
	return s.RunRequest(ctx, api.TurnRequest{Text: &text})
}

// RunRequest is Run with any field of the request, such as Options, or
// ReplaceTurnId to edit or regenerate a turn.
func (s *Session) RunRequest(ctx context.Context, req api.TurnRequest) Stream {
	req.MustExist = new(true)
	return s.dispatcher.answerCalls(ctx, s.client.Run(ctx, s.id, req), true)
}

// Rejoin is Observe, but answers the calls for which the Toolbox has the
// functions. It leaves all others to the client that started the turn.
func (s *Session) Rejoin(ctx context.Context, turn api.Turn) Stream {
	return s.dispatcher.answerCalls(ctx, s.Observe(ctx, turn), false)
}

// Observe streams the ActiveTurn that Get returned, and answers no call: the
// turn's start, its warnings, the text so far as one delta, the open calls and
// then the rest.
func (s *Session) Observe(ctx context.Context, turn api.Turn) Stream {
	replayed := []any{api.TurnStartedEvent{
		Type: api.TurnStartedEventTypeTurnStarted, SessionId: s.id, TurnId: turn.TurnId, SessionCreated: turn.SessionCreated,
	}}
	if turn.Warnings != nil {
		for _, warning := range *turn.Warnings {
			replayed = append(replayed, warning)
		}
	}
	if turn.Text != "" {
		replayed = append(replayed, api.TextMessageEvent{Type: api.TextMessageEventTypeTextMessage, Text: turn.Text, IsPartial: true})
	}
	for _, call := range turn.PendingCalls {
		replayed = append(replayed, call)
	}
	return func(yield func(Event, error) bool) {
		for _, data := range replayed {
			if !yield(Event{ID: turn.Cursor, Data: data}, nil) {
				return
			}
		}
		s.client.Events(ctx, s.id, turn.TurnId, turn.Cursor)(yield)
	}
}

// Get reads the history and the active turn as of one instant.
func (s *Session) Get(ctx context.Context) (api.Session, error) {
	return Decode[api.Session](s.client.REST.GetSession(ctx, s.id))
}

// Update replaces the title or the metadata, where update has them, and returns the session.
func (s *Session) Update(ctx context.Context, update api.SessionUpdate) (api.Session, error) {
	return Decode[api.Session](s.client.REST.UpdateSession(ctx, s.id, update))
}

// PreviewPrompt returns what the model would be sent for req, and changes nothing.
func (s *Session) PreviewPrompt(ctx context.Context, req api.TurnRequest) (api.Prompt, error) {
	req.MustExist = new(true)
	return Decode[api.Prompt](s.client.REST.PreviewPrompt(ctx, s.id, req))
}

// GetTrace returns the timings of a running or recent turn's model calls and tool calls.
func (s *Session) GetTrace(ctx context.Context, turnID string) (api.Trace, error) {
	return Decode[api.Trace](s.client.REST.GetTurnTrace(ctx, s.id, turnID))
}

// Export returns the session as one JSON document for ImportSession. It is not
// decoded, so it keeps what only a newer server knows.
func (s *Session) Export(ctx context.Context) ([]byte, error) {
	return readBody(s.client.REST.ExportSession(ctx, s.id))
}

// Draft sends what the user has typed so far, to be prefilled in idle time.
func (s *Session) Draft(ctx context.Context, text string) error {
	return Discard(s.client.REST.PutDraft(ctx, s.id, api.Draft{Text: text}))
}

// Cancel stops a turn and keeps the session. It returns once the turn has ended.
func (s *Session) Cancel(ctx context.Context, turnID string) error {
	err := s.dispatcher.denyUnstartedCalls(ctx, turnID)
	return errors.Join(err, Discard(s.client.REST.CancelTurn(ctx, s.id, turnID)))
}

// Close cancels running work and frees the id; the purge follows in the background.
func (s *Session) Close(ctx context.Context) error {
	return Discard(s.client.REST.CloseSession(ctx, s.id))
}

// Delete returns once the session and all its state are gone.
func (s *Session) Delete(ctx context.Context) error {
	return s.client.DeleteSession(ctx, s.id)
}
