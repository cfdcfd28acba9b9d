// Package hearth is the Go client of a Hearth server.
//
// Streams are iterators that rejoin their turn after a dropped connection, so each
// event arrives once, whole and in order. Request and event types are those of
// package api.
package hearth

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"iter"
	"net/http"
	"net/url"
	"strings"

	"hearth/sdk/go/api"
	"hearth/sdk/go/rest"
)

// Client talks to one server. It is safe for concurrent use.
type Client struct {
	// REST has every route. An error response is returned as an *Error; pass
	// the results to Decode or Discard.
	REST *rest.Client
}

// Option configures a Client.
type Option func(*requestDoer)

// WithHTTPClient sends requests through client instead of http.DefaultClient.
// A Timeout on it would end long answers; streams have their own idle timeout.
func WithHTTPClient(client *http.Client) Option {
	return func(d *requestDoer) { d.http = client }
}

// New returns a client for the server at serverURL. token is empty for a
// server that runs with --no-auth.
func New(serverURL, token string, options ...Option) (*Client, error) {
	if u, err := url.Parse(serverURL); err != nil || u.Host == "" || (u.Scheme != "http" && u.Scheme != "https") {
		return nil, fmt.Errorf("%q is not a server URL; write it like http://127.0.0.1:8080", serverURL)
	}
	doer := &requestDoer{http: http.DefaultClient, token: strings.TrimSpace(token)}
	for _, option := range options {
		option(doer)
	}
	client, err := rest.NewClient(serverURL, rest.WithHTTPClient(doer))
	if err != nil {
		return nil, err
	}
	return &Client{REST: client}, nil
}

// Status returns the model's state and the server's memory use.
func (c *Client) Status(ctx context.Context) (api.Status, error) {
	return Decode[api.Status](c.REST.GetStatus(ctx))
}

// ListAgents returns the agents that the token may use.
func (c *Client) ListAgents(ctx context.Context) ([]api.Agent, error) {
	list, err := Decode[api.AgentList](c.REST.ListAgents(ctx))
	return list.Agents, err
}

// ListSessions yields the sessions, most recently used first, and requests pages as they
// are needed. Unless query is "", it yields only those whose title or messages
// match that text, each with a Snippet. An error is the last item.
func (c *Client) ListSessions(ctx context.Context, query string) iter.Seq2[api.SessionSummary, error] {
	return func(yield func(api.SessionSummary, error) bool) {
		params := api.ListSessionsParams{Q: nilIfEmpty(query)}
		for {
			page, err := Decode[api.SessionList](c.REST.ListSessions(ctx, &params))
			if err != nil {
				yield(api.SessionSummary{}, err)
				return
			}
			for _, summary := range page.Sessions {
				if !yield(summary, nil) {
					return
				}
			}
			if params.PageToken = page.NextPageToken; params.PageToken == nil {
				return
			}
		}
	}
}

// DeleteSession returns once the session and all its state are gone.
func (c *Client) DeleteSession(ctx context.Context, id string) error {
	if err := validateSessionID(id); err != nil {
		return err
	}
	return Discard(c.REST.DeleteSession(ctx, id))
}

// ClearAllSessions deletes every session of the token's owner.
func (c *Client) ClearAllSessions(ctx context.Context) error {
	return Discard(c.REST.ClearAllSessions(ctx))
}

// Decode reads the JSON response of a REST call.
func Decode[T any](res *http.Response, err error) (T, error) {
	var value T
	body, err := readBody(res, err)
	if err == nil {
		err = json.Unmarshal(body, &value)
	}
	return value, err
}

// Discard ends a REST call whose response is not needed.
func Discard(res *http.Response, err error) error {
	_, err = readBody(res, err) // so that the connection is reused
	return err
}

func readBody(res *http.Response, err error) ([]byte, error) {
	if err != nil {
		return nil, err
	}
	defer func() { _ = res.Body.Close() }() // read only
	body, err := io.ReadAll(res.Body)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrCut, err)
	}
	return body, nil
}

func nilIfEmpty(text string) *string {
	if text == "" {
		return nil
	}
	return &text
}

// validateSessionID rejects the ids that would turn a URL into that of another route.
// The server validates all others.
func validateSessionID(id string) error {
	if id != "" && id != "." && id != ".." {
		return nil
	}
	return &Error{Problem: api.Problem{
		Status: http.StatusBadRequest,
		Code:   "invalid_session_id",
		Detail: `A session id is 1 to 128 of a-z A-Z 0-9 _ . - and is not "." or "..".`,
	}}
}

// requestDoer sends every request: it adds the token, and converts an error
// response to an *Error.
type requestDoer struct {
	http  *http.Client
	token string
}

func (d *requestDoer) Do(req *http.Request) (*http.Response, error) {
	if d.token != "" {
		req.Header.Set("Authorization", "Bearer "+d.token)
	}
	res, err := d.http.Do(req)
	if err != nil || res.StatusCode < http.StatusMultipleChoices {
		return res, err
	}
	return nil, decodeError(res)
}
