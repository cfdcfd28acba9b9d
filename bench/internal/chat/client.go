package chat

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"

	"hearth/internal/engine/openaichat"
	"hearth/sdk/go/sse"
)

const maxEventBytes = 1 << 20

// ErrModelCall marks a request that reached the server and was rejected or failed
// there, as opposed to a connection failure.
var ErrModelCall = errors.New("the model call failed")

// DoJSON sends a request and decodes the JSON response into out, unless that is nil.
// A body that is neither nil nor a reader is sent as JSON.
func DoJSON(ctx context.Context, method, url string, body, out any) error {
	res, err := sendRequest(ctx, method, url, body)
	if err != nil {
		return err
	}
	defer func() { _ = res.Close() }()
	if out == nil {
		_, err := io.Copy(io.Discard, res)
		return err
	}
	return json.NewDecoder(res).Decode(out)
}

func sendRequest(ctx context.Context, method, url string, body any) (io.ReadCloser, error) {
	reader, raw := body.(io.Reader)
	if !raw && body != nil {
		data, err := json.Marshal(body)
		if err != nil {
			return nil, err
		}
		reader = bytes.NewReader(data)
	}
	req, err := http.NewRequestWithContext(ctx, method, url, reader)
	if err != nil {
		return nil, err
	}
	req.Header.Set("Content-Type", "application/json")
	// llama-server closes idle connections after about the length of a pause, and
	// net/http does not retry a POST that races with the close.
	req.Close = true
	res, err := http.DefaultClient.Do(req)
	if err != nil {
		return nil, err
	}
	if res.StatusCode >= http.StatusMultipleChoices {
		detail, _ := io.ReadAll(io.LimitReader(res.Body, 500))
		_ = res.Body.Close()
		return nil, fmt.Errorf("%w: %s: %s: %s", ErrModelCall, url, res.Status, detail)
	}
	return res.Body, nil
}

// readStream accumulates a streamed completion into one message and adds its usage
// to the turnTimer's result.
func readStream(body io.Reader, timer *turnTimer) (openaichat.Message, error) {
	answer := openaichat.Message{Role: "assistant"}
	events := sse.NewReader(body, maxEventBytes)
	for {
		event, err := events.Next()
		if errors.Is(err, io.EOF) {
			err = io.ErrUnexpectedEOF
		}
		if err != nil {
			return answer, fmt.Errorf("read the stream until [DONE]: %w", err)
		}
		if string(event.Data) == "[DONE]" {
			// A tool call counts as output once it is complete, which is when Hearth reports it.
			if len(answer.ToolCalls) > 0 {
				timer.recordOutput()
			}
			return answer, nil
		}
		var c openaichat.Chunk
		if err := json.Unmarshal(event.Data, &c); err != nil {
			return answer, fmt.Errorf("decode a chunk: %w", err)
		}
		if c.Error != nil {
			return answer, fmt.Errorf("%w: %s", ErrModelCall, c.Error)
		}
		if c.Usage != nil {
			timer.result.PromptTokens += c.Usage.Prompt
			timer.result.CachedTokens += c.Usage.Details.Cached
			timer.result.OutputTokens += c.Usage.Output
		}
		for _, choice := range c.Choices {
			timer.recordText(choice.Delta.Content)
			answer.Content += choice.Delta.Content
			for _, part := range choice.Delta.ToolCalls {
				if part.Index >= len(answer.ToolCalls) {
					answer.ToolCalls = append(answer.ToolCalls, openaichat.ToolCall{ID: part.ID, Type: "function"})
				}
				last := &answer.ToolCalls[len(answer.ToolCalls)-1].Function
				last.Name += part.Function.Name
				last.Arguments += part.Function.Arguments
			}
		}
	}
}
