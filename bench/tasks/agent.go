package main

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"slices"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"hearth/bench/internal/chat"
)

const (
	maxModelCalls   = 6
	maxOutputTokens = 96
)

// agent is the instructions and tools that a workload's conversations start with.
type agent struct {
	name, instructions string
	// contextSize is that of each slot unless -context-size is set. The peers have slotCount slots.
	contextSize, slotCount int
	openTools              func(context.Context) (toolSet, error)
}

type toolSet struct {
	tools []chat.Tool
	call  func(context.Context, chat.Call) (string, error)
	close func()
}

// runningAgent serves an agent's tools: to Hearth over MCP, and to the plain loop as a function.
type runningAgent struct {
	*agent
	toolSet
	toolLatency time.Duration
	mcpServer   *httptest.Server
}

func startAgent(ctx context.Context, a *agent, toolLatency time.Duration) (*runningAgent, error) {
	set, err := a.openTools(ctx)
	if err != nil {
		return nil, err
	}
	r := &runningAgent{agent: a, toolSet: set, toolLatency: toolLatency}
	server := mcp.NewServer(&mcp.Implementation{Name: a.name}, nil)
	for _, tool := range set.tools {
		declaration := &mcp.Tool{Name: tool.Name, Description: tool.Description, InputSchema: tool.Parameters}
		server.AddTool(declaration, func(ctx context.Context, request *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			text := r.runTool(ctx, chat.Call{Name: tool.Name, Args: cmp.Or(string(request.Params.Arguments), "{}")})
			return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: text}}}, nil
		})
	}
	server.AddReceivingMiddleware(r.keepToolOrder)
	r.mcpServer = httptest.NewServer(mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, nil))
	return r, nil
}

// keepToolOrder lists the tools in the order that the peers see. The SDK sorts them by name.
func (r *runningAgent) keepToolOrder(next mcp.MethodHandler) mcp.MethodHandler {
	return func(ctx context.Context, method string, request mcp.Request) (mcp.Result, error) {
		result, err := next(ctx, method, request)
		if list, ok := result.(*mcp.ListToolsResult); ok && list != nil {
			names := r.listToolNames()
			slices.SortFunc(list.Tools, func(a, b *mcp.Tool) int { return slices.Index(names, a.Name) - slices.Index(names, b.Name) })
		}
		return result, err
	}
}

func (r *runningAgent) listToolNames() (names []string) {
	for _, tool := range r.tools {
		names = append(names, tool.Name)
	}
	return names
}

func (r *runningAgent) stop() {
	r.mcpServer.CloseClientConnections()
	r.mcpServer.Close()
	r.close()
}

func (r *runningAgent) runTool(ctx context.Context, call chat.Call) string {
	time.Sleep(r.toolLatency)
	text, err := r.call(ctx, call)
	if err != nil {
		return "Error: " + err.Error()
	}
	return text
}

// buildAgentFile returns the keys of Hearth's agent file. All others have their defaults.
func (r *runningAgent) buildAgentFile() map[string]any {
	server := map[string]any{"url": r.mcpServer.URL, "tools": r.listToolNames(), "trusted": true, "required": true}
	return map[string]any{"instructions": r.instructions, "maxTurns": maxModelCalls, "mcpServers": map[string]any{r.name: server}}
}

func (r *runningAgent) buildPlainConfig(ctx context.Context, maxTokens int) chat.Config {
	return chat.Config{
		Instructions: r.instructions, Tools: r.tools, MaxTokens: maxTokens, MaxModelCalls: maxModelCalls,
		RunTool: func(call chat.Call) json.RawMessage { return json.RawMessage(r.runTool(ctx, call)) },
	}
}
