package tools

import (
	"fmt"
	"slices"
	"strings"
)

// Server is the MCP server that a tool runs on. It is immutable.
type Server struct {
	Name string
	// Instructions is the server's text on how to use its tools; it may be empty.
	Instructions string
	// HasChangedAfterCall means that its tools or instructions may derive from the arguments of a call.
	HasChangedAfterCall bool
}

// ServerState is the state of a server's last connection.
type ServerState string

// ServerStatus describes a server. A ready one has an Error when some allowed tool is missing or unusable.
type ServerStatus struct {
	Name  string
	State ServerState
	Error string
	Tools []string
}

// ServerFault reports that a tool server is unavailable, or lacks an allowed tool.
type ServerFault struct {
	Server, Detail        string
	Unavailable, Required bool
}

// FormatServerInstructions returns the text to append to an agent's instructions when offered are on offer:
// the instructions of each of their servers, once. It is empty, or starts with a blank line.
func FormatServerInstructions(offered []*Tool) string {
	var text strings.Builder
	var listedNames []string
	for _, tool := range offered {
		if server := tool.Server; server != nil && server.Instructions != "" && !slices.Contains(listedNames, server.Name) {
			listedNames = append(listedNames, server.Name)
			fmt.Fprintf(&text, "\n\nNotes from the tool server %q:\n%s", server.Name, server.Instructions)
		}
	}
	return text.String()
}
