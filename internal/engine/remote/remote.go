// Package remote is the engine behind --engine-url: any server with an
// OpenAI-style POST /chat/completions.
package remote

import (
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"
	"iter"
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"sync"
	"time"

	"hearth/internal/apierror"
	"hearth/internal/engine"
	"hearth/internal/engine/openaichat"
)

// Config names the server and its model.
type Config struct {
	URL, APIKey, Model string
	ContextSize        int
	// IdleTimeout is how long a model call may send no data.
	IdleTimeout time.Duration
}

// extensions are fields that some servers need, and that others reject with an error that matches
// the pattern. An error that quotes the request matches all, so the one that isolates owners is last.
var extensions = []struct {
	field   string
	pattern *regexp.Regexp
}{
	{"reasoning_effort", regexp.MustCompile(`reasoning_effort|(think|reasoning) value`)},
	{"repeat_penalty", regexp.MustCompile(`repeat_penalty`)},
	{"chat_template_kwargs", regexp.MustCompile(`chat_template_kwargs`)},
	{"cache_salt", regexp.MustCompile(`cache_salt`)},
}

// Engine implements engine.Engine. The server's own cache is not accessible.
type Engine struct {
	calibration
	config         Config
	client         openaichat.Client
	saltKey        string
	rejectedFields sync.Map // the extensions that this server has rejected
}

// New validates the URL, and sends no request.
func New(config Config) (*Engine, error) {
	base := strings.TrimRight(strings.TrimSpace(config.URL), "/")
	u, err := url.Parse(base)
	if err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" || u.RawQuery != "" {
		return nil, fmt.Errorf("--engine-url must be a base URL such as http://127.0.0.1:11434/v1")
	}
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.MaxIdleConnsPerHost = 64
	client := &http.Client{
		Transport: transport,
		// A conversation goes to the server that was named and to no other.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	return &Engine{
		calibration: calibration{excess: map[engine.Key]float64{}}, config: config, saltKey: rand.Text(),
		client: openaichat.Client{HTTP: client, BaseURL: base, APIKey: config.APIKey, IdleTimeout: config.IdleTimeout},
	}, nil
}

// Close drops idle connections.
func (e *Engine) Close() { e.client.HTTP.CloseIdleConnections() }

// Status is always ready: only a model call can tell otherwise.
func (e *Engine) Status() engine.Status {
	return engine.Status{
		Model: e.config.Model, Runtime: "remote", Remote: true, State: engine.StateReady,
		ContextSize: e.config.ContextSize, SupportsTools: true,
	}
}

// WaitUntilReady returns at once.
func (e *Engine) WaitUntilReady(context.Context, bool, func(engine.Progress)) error { return nil }

// CountTokens returns an estimate.
func (e *Engine) CountTokens(_ context.Context, p engine.Prompt, _ int) (int, error) {
	return e.estimateTokens(p), nil
}

// RenderPrompt returns the messages and tools of the request, as JSON.
func (e *Engine) RenderPrompt(_ context.Context, p engine.Prompt) (string, error) {
	body := openaichat.EncodeRequest(engine.Request{Prompt: p}, escaper.Escape)
	maps.DeleteFunc(body, func(field string, _ any) bool { return field != "messages" && field != "tools" })
	text, err := json.Marshal(body, json.Deterministic(true), jsontext.AllowInvalidUTF8(true))
	return string(text), err
}

// PredictNextToken is unsupported: the chat format has no portable way to continue an answer.
func (e *Engine) PredictNextToken(context.Context, engine.Prompt, string, func(engine.Progress)) (engine.Prediction, error) {
	return engine.Prediction{}, errors.ErrUnsupported
}

// Generate implements engine.Engine.
func (e *Engine) Generate(ctx context.Context, r engine.Request) iter.Seq2[engine.Output, error] {
	return func(yield func(engine.Output, error) bool) {
		// Without max_tokens some servers exceed the context by dropping its start.
		// Others reject a max_tokens that exceeds the remaining context, and need none.
		requestedMaxTokens := r.MaxOutputTokens
		if remainingTokens := max(e.config.ContextSize-e.estimateTokens(r.Prompt), 1); r.MaxOutputTokens == nil || *r.MaxOutputTokens > remainingTokens {
			r.MaxOutputTokens = &remainingTokens
		}
		body := openaichat.EncodeRequest(r, escaper.Escape)
		body["model"] = e.config.Model
		if !r.Thinking {
			body["reasoning_effort"] = "none"
		}
		if r.Key.Owner != "" {
			body["cache_salt"] = e.deriveCacheSalt(r.Key.Owner)
		}
		e.rejectedFields.Range(func(field, _ any) bool { delete(body, field.(string)); return true })

		var droppedFields []string
		for retry := true; retry; {
			retry = false
			accepted, unescape := false, escaper.NewOutputUnescaper()
			for output, err := range e.client.StreamChat(ctx, "/chat/completions", body, func(int, openaichat.Chunk) { accepted = true }) {
				if !accepted && apierror.Is(err, apierror.EngineFailed) {
					if field := findRejectedField(body, err); field != "" {
						droppedFields, retry = append(droppedFields, field), true
						delete(body, field)
					}
				} else if !accepted && apierror.Is(err, apierror.ContextOverflow) && r.MaxOutputTokens != requestedMaxTokens {
					r.MaxOutputTokens, retry = requestedMaxTokens, true
					delete(body, "max_tokens")
				}
				if retry {
					break
				}
				// Later requests omit the fields only if that was the remedy. Otherwise one owner's invalid request could remove cache_salt for all.
				for ; err == nil && len(droppedFields) > 0; droppedFields = droppedFields[1:] {
					e.rejectedFields.Store(droppedFields[0], true)
				}
				output = unescape(output)
				if done, ok := output.(engine.Done); ok {
					e.recordUsage(r.Prompt, done.Usage.Prompt)
					if done.Usage.Prompt == 0 && done.Usage.Output > 0 { // stopped before the server's usage came
						done.Usage.Prompt = e.estimateTokens(r.Prompt)
					}
					text := extractQuotations(&done, r)
					if text != "" && !yield(text, nil) {
						return
					}
					output = done
				}
				if output != engine.Text("") && !yield(output, err) {
					return
				}
			}
		}
	}
}

// findRejectedField returns the extension of body that err names, or "".
func findRejectedField(body openaichat.Body, err error) string {
	for _, extension := range extensions {
		if _, isSent := body[extension.field]; isSent && extension.pattern.MatchString(err.Error()) {
			return extension.field
		}
	}
	return ""
}

// deriveCacheSalt returns the value that keeps other owners from matching the prefix cache of owner in vLLM and SGLang.
func (e *Engine) deriveCacheSalt(owner string) string {
	mac := hmac.New(sha256.New, []byte(e.saltKey))
	mac.Write([]byte(owner))
	return hex.EncodeToString(mac.Sum(nil))
}
