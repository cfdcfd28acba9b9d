package llama

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"hearth/internal/conversation"
	"hearth/internal/engine"
	"hearth/internal/install"
	"hearth/test/binary"
)

// This file has the helpers of the tests that run llama-server on the test model.

const chatMLTemplate = "../../../examples/templates/chatml-tools.jinja"

// startEngine returns a ready engine. config.ChatTemplate may be a relative path.
func startEngine(t *testing.T, config Config) *Engine {
	t.Helper()
	template, err := filepath.Abs(cmp.Or(config.ChatTemplate, chatMLTemplate))
	if err != nil {
		t.Fatal(err)
	}
	config.Model, config.ChatTemplate = binary.TestModel(t), template
	config.Installer = install.Installer{LlamaServer: os.Getenv("HEARTH_LLAMA_SERVER"), CacheDir: os.Getenv("HEARTH_CACHE_DIR"), RuntimeSource: os.Getenv("HEARTH_RUNTIME_SOURCE")}
	config.ContextSize, config.Parallel, config.CacheBytes, config.Threads = 2048, 2, 256<<20, 1
	e := Start(config)
	t.Cleanup(e.Close)
	if err := e.WaitUntilReady(t.Context(), true, nil); err != nil {
		t.Fatal(err)
	}
	return e
}

// generateText makes one greedy model call of up to maxTokens tokens.
func generateText(ctx context.Context, e *Engine, request engine.Request, maxTokens int) (string, engine.Done, error) {
	request.Temperature, request.MaxOutputTokens = new(0.0), &maxTokens
	var text strings.Builder
	var done engine.Done
	for output, err := range e.Generate(ctx, request) {
		switch output := output.(type) {
		case engine.Text:
			text.WriteString(string(output))
		case engine.Done:
			done = output
		case nil:
			return text.String(), done, err
		}
	}
	return text.String(), done, nil
}

func mustGenerate(t *testing.T, e *Engine, request engine.Request, maxTokens int) (string, engine.Done) {
	t.Helper()
	text, done, err := generateText(t.Context(), e, request, maxTokens)
	if err != nil {
		t.Fatalf("Generate: %v", err)
	}
	return text, done
}

// mustRender returns the text that the model is given for prompt.
func mustRender(t *testing.T, e *Engine, prompt engine.Prompt) string {
	t.Helper()
	text, err := e.currentPool().runtime.applyTemplate(t.Context(), prompt)
	if err != nil {
		t.Fatalf("the prompt does not render: %v", err)
	}
	return text
}

func waitUntil(t *testing.T, description string, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(2 * time.Minute); !condition(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("timed out waiting until %s", description)
		}
	}
}

var orderTool = conversation.Tool{
	Name: "get_order", Description: "Finds an order.",
	Parameters: []byte(`{"type":"object","properties":{"id":{"type":"integer","enum":[7]}},"required":["id"],"additionalProperties":false}`),
}

func newPrompt(session string, contents ...conversation.Content) engine.Prompt {
	return engine.Prompt{Key: engine.Key{Session: session}, Instructions: "You serve the lamp shop.", Tools: []conversation.Tool{orderTool}, Contents: contents}
}

func userText(text string) conversation.Content {
	return conversation.NewTextContent(conversation.User, text)
}
func modelText(text string) conversation.Content {
	return conversation.NewTextContent(conversation.Model, text)
}

func orderCall(id, args string) conversation.Content {
	return conversation.Content{Role: conversation.Model, Parts: []conversation.Part{conversation.Call{ID: id, Name: orderTool.Name, Args: []byte(args)}}}
}

func orderResult(id, body string) conversation.Content {
	return conversation.Content{Role: conversation.User, Parts: []conversation.Part{conversation.Response{ID: id, Name: orderTool.Name, Body: []byte(body)}}}
}
