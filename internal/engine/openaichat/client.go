// Package openaichat is a client of the OpenAI chat completions API, for the managed runtime and
// for remote servers.
package openaichat

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"time"

	"hearth/internal/apierror"
	"hearth/internal/engine"
)

// Client calls one server.
type Client struct {
	HTTP    *http.Client
	BaseURL string
	APIKey  string
	// IdleTimeout is the longest wait for the next chunk of a model call.
	IdleTimeout time.Duration
}

// DoJSON posts body, or sends a GET if body is nil, and decodes the response into out.
func (c *Client) DoJSON(ctx context.Context, path string, body, out any) error {
	resp, err := c.sendRequest(ctx, path, body)
	if err != nil {
		return err
	}
	defer resp.Body.Close() //nolint:errcheck // only read
	data, err := io.ReadAll(resp.Body)
	if err == nil && out != nil {
		err = json.Unmarshal(data, out)
	}
	if err != nil {
		return apierror.New(apierror.EngineFailed, "The engine's response could not be read: %v. Try again.", err)
	}
	return nil
}

// StreamChat streams one model call. It calls onEvent with 0 and an empty chunk once the server has
// accepted the request, and then with each event and its number. It disconnects from degenerate
// output, and Done then has no usage but an estimate of the output.
func (c *Client) StreamChat(ctx context.Context, path string, body Body, onEvent func(events int, chunk Chunk)) iter.Seq2[engine.Output, error] {
	return func(yield func(engine.Output, error) bool) {
		ctx, cancel := context.WithCancelCause(ctx)
		defer cancel(nil)
		idleTimer := time.AfterFunc(c.IdleTimeout, func() {
			cancel(apierror.New(apierror.EngineFailed, "The engine sent nothing for %s. Check that it is running, and try again.", c.IdleTimeout))
		})
		defer idleTimer.Stop()

		resp, err := c.sendRequest(ctx, path, body)
		if err == nil {
			defer resp.Body.Close() //nolint:errcheck // only read
			events := 0
			onEvent(events, Chunk{})
			onChunk := func(chunk Chunk) {
				idleTimer.Reset(c.IdleTimeout)
				events++
				onEvent(events, chunk)
			}
			err = c.readStream(resp.Body, body, onChunk, func(o engine.Output) bool { return yield(o, nil) })
		}
		if err != nil {
			yield(nil, cmp.Or(context.Cause(ctx), err))
		}
	}
}

func (c *Client) sendRequest(ctx context.Context, path string, body any) (*http.Response, error) {
	method, payload := http.MethodGet, new(bytes.Buffer)
	if body != nil {
		method = http.MethodPost
		if err := json.NewEncoder(payload).Encode(body); err != nil {
			return nil, err
		}
	}
	req, err := http.NewRequestWithContext(ctx, method, c.BaseURL+path, payload)
	if err != nil {
		return nil, err
	}
	req.Header.Set("Content-Type", "application/json")
	if c.APIKey != "" {
		req.Header.Set("Authorization", "Bearer "+c.APIKey)
	}
	resp, err := c.HTTP.Do(req)
	if err != nil {
		if ctx.Err() != nil {
			return nil, context.Cause(ctx)
		}
		if urlError, ok := errors.AsType[*url.Error](err); ok {
			err = urlError.Err // the URL may hold a password
		}
		return nil, apierror.New(apierror.EngineFailed, "The engine did not respond: %v. Check that it is running, and try again.", err)
	}
	if resp.StatusCode != http.StatusOK {
		defer resp.Body.Close() //nolint:errcheck // only read
		data, _ := io.ReadAll(io.LimitReader(resp.Body, 64<<10))
		return nil, c.parseAPIError(fmt.Sprintf("returned %s", resp.Status), data)
	}
	return resp, nil
}

// contextOverflowPattern matches how llama-server, vLLM and OpenAI reject a long prompt.
var contextOverflowPattern = regexp.MustCompile(`exceed_context_size|context_length_exceeded|maximum (context|model) length|context length is only`)

// parseAPIError decodes a server's error, which is {"error":{"message":…}}, {"error":"…"} or
// {"message":…}, depending on the server.
func (c *Client) parseAPIError(summary string, data []byte) error {
	var outer, inner struct {
		Error       json.RawMessage
		Message     string
		Prompt      int `json:"n_prompt_tokens"`
		ContextSize int `json:"n_ctx"`
	}
	_ = json.Unmarshal(data, &outer) // each shape that does not fit leaves its fields empty
	_ = json.Unmarshal(outer.Error, &inner)
	_ = json.Unmarshal(outer.Error, &outer.Message)
	reason := cmp.Or(inner.Message, outer.Message, strings.TrimSpace(string(data)), "no reason given")
	if c.APIKey != "" {
		reason = strings.ReplaceAll(reason, c.APIKey, "[key]")
	}
	e := apierror.New(apierror.EngineFailed, "The engine %s: %.500s", summary, reason)
	if contextOverflowPattern.Match(data) {
		e.Code, e.PromptTokens, e.ContextSize = apierror.ContextOverflow, inner.Prompt, inner.ContextSize
	}
	return e
}
