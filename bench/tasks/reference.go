package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"hearth/bench/internal/chat"
	"hearth/test/binary"
)

const (
	referenceVersion = "2026.8.31"
	noteCount        = 8
)

// referenceAgent has the 36 tools of MCP's filesystem, memory and everything servers.
var referenceAgent = &agent{
	name: "reference", contextSize: 16384, slotCount: 1, openTools: openReferenceTools,
	instructions: "You are a desktop assistant. Use the tools to look up facts. Paths are relative to the user's notes. Answer in one short sentence.",
}

func describeNote(index int) (name, doorCode string) {
	return fmt.Sprintf("office-%d.txt", index+1), fmt.Sprint(4817 + 613*index)
}

// openReferenceTools installs the servers into the cache with npm, and starts them.
func openReferenceTools(ctx context.Context) (set toolSet, err error) {
	directory, err := new(binary.NewInstaller()).CachePath("bench", "mcp-"+referenceVersion)
	if err != nil {
		return set, err
	}
	notesDirectory := filepath.Join(directory, "notes")
	err = os.MkdirAll(notesDirectory, 0o755)
	for index := range noteCount {
		name, code := describeNote(index)
		err = errors.Join(err, os.WriteFile(filepath.Join(notesDirectory, name), []byte("Door code: "+code+"\n"), 0o644))
	}
	if err != nil {
		return set, err
	}
	sessions := map[string]*mcp.ClientSession{} // by tool name
	set.close = func() {
		for _, session := range sessions {
			_ = session.Close() // it is closed once for each of its tools
		}
	}
	for _, server := range [][2]string{{"filesystem", notesDirectory}, {"memory", ""}, {"everything", "stdio"}} {
		session, tools, err := startReferenceServer(ctx, directory, server[0], server[1])
		if err != nil {
			set.close()
			return set, fmt.Errorf("start the MCP server %s: %w", server[0], err)
		}
		for _, tool := range tools {
			sessions[tool.Name] = session
		}
		set.tools = append(set.tools, tools...)
	}
	set.call = func(ctx context.Context, call chat.Call) (string, error) {
		return forwardCall(ctx, sessions[call.Name], call)
	}
	return set, nil
}

func startReferenceServer(ctx context.Context, directory, name, argument string) (*mcp.ClientSession, []chat.Tool, error) {
	packageName := "@modelcontextprotocol/server-" + name
	script := filepath.Join(directory, "node_modules", packageName, "dist", "index.js")
	if _, err := os.Stat(script); err != nil {
		cmd := exec.CommandContext(ctx, "npm", "install", "--prefix", directory, "--ignore-scripts", "--no-audit", "--no-fund", packageName+"@"+referenceVersion)
		if output, err := cmd.CombinedOutput(); err != nil {
			return nil, nil, fmt.Errorf("npm install: %w\n%s", err, output)
		}
	}
	cmd := exec.Command("node", script, argument)
	cmd.Env = []string{} // one of the tools returns the environment
	client := mcp.NewClient(&mcp.Implementation{Name: "tasks"}, &mcp.ClientOptions{Capabilities: new(mcp.ClientCapabilities)})
	session, err := client.Connect(ctx, &mcp.CommandTransport{Command: cmd}, nil)
	if err != nil {
		return nil, nil, err
	}
	var tools []chat.Tool
	for tool, err := range session.Tools(ctx, nil) {
		var schema []byte
		if err == nil {
			schema, err = json.Marshal(tool.InputSchema)
		}
		if err != nil {
			return nil, nil, errors.Join(err, session.Close())
		}
		tools = append(tools, chat.Tool{Name: tool.Name, Description: tool.Description, Parameters: schema})
	}
	return session, tools, nil
}

// forwardCall runs only the tools that read files. Others can write files or fetch a URL that the
// model names, and no task needs them.
func forwardCall(ctx context.Context, session *mcp.ClientSession, call chat.Call) (text string, err error) {
	switch call.Name {
	case "read_file", "read_text_file", "read_multiple_files", "list_directory", "list_allowed_directories", "search_files":
	default:
		return "", errors.New("permission denied")
	}
	result, err := session.CallTool(ctx, &mcp.CallToolParams{Name: call.Name, Arguments: json.RawMessage(call.Args)})
	if err != nil {
		return "", err
	}
	for _, content := range result.Content {
		if content, ok := content.(*mcp.TextContent); ok {
			text += content.Text
		}
	}
	if result.IsError {
		return "", errors.New(text)
	}
	return text, nil
}
