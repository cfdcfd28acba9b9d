package mcp

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"hearth/internal/tools"
	"hearth/internal/tools/schema"
)

const (
	// maxInstructionBytes bounds the part of a server's instructions that goes into prompts.
	maxInstructionBytes = 2048
	// maxCatalogSize bounds a list whose pages never end.
	maxCatalogSize = 16 * tools.MaxTools
)

// catalog is what a server says about itself. It is immutable.
type catalog struct {
	instructions string
	tools        []listedTool
	// hasChangedAfterCall means that it differs from the catalog that the server had before its first call.
	hasChangedAfterCall bool
}

// listedTool is an entry of tools/list, with the schema as its author wrote it.
type listedTool struct {
	Name        string          `json:"name"`
	Title       string          `json:"title"`
	Description string          `json:"description"`
	InputSchema json.RawMessage `json:"inputSchema"`
	Annotations struct {
		ReadOnly    bool  `json:"readOnlyHint"`
		Destructive *bool `json:"destructiveHint"`
	} `json:"annotations"`
}

// isDestructive applies the specification's default: a tool that is not read-only is destructive.
func (t listedTool) isDestructive() bool {
	return !t.Annotations.ReadOnly && (t.Annotations.Destructive == nil || *t.Annotations.Destructive)
}

func (conn *connection) readCatalog(ctx context.Context) (*catalog, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	c := &catalog{instructions: schema.CompactText(conn.session.InitializeResult().Instructions)}
	if len(c.instructions) > maxInstructionBytes {
		c.instructions = strings.ToValidUTF8(c.instructions[:maxInstructionBytes], "") + "…"
	}
	for cursor := ""; len(c.tools) <= maxCatalogSize; {
		ctx, capture := captureResponse(ctx)
		_, err := conn.session.ListTools(ctx, &sdk.ListToolsParams{Cursor: cursor})
		response := capture.Load()
		if err != nil && response != nil && conn.getToolCapabilities() == nil { // it has only resources or prompts
			return c, nil
		}
		if err != nil {
			return nil, err
		}
		var page struct {
			Tools      []listedTool `json:"tools"`
			NextCursor string       `json:"nextCursor"`
		}
		if response == nil || json.Unmarshal(response.Result, &page) != nil {
			return nil, errors.New("the server's list of tools is malformed")
		}
		c.tools = append(c.tools, page.Tools...)
		if cursor = page.NextCursor; cursor == "" {
			return c, nil
		}
	}
	return nil, fmt.Errorf("the server lists more than %d tools", maxCatalogSize)
}

// getToolCapabilities returns nil if the server declares no tools.
func (conn *connection) getToolCapabilities() *sdk.ToolCapabilities {
	if capabilities := conn.session.InitializeResult().Capabilities; capabilities != nil {
		return capabilities.Tools
	}
	return nil
}
