package hearth

import (
	"context"
	"encoding/json"
	"encoding/json/jsontext"
	jsonv2 "encoding/json/v2"
	"fmt"
	"slices"

	"hearth/sdk/go/api"
)

// Tool is a function of the app that the model may call.
type Tool struct {
	Name        string
	Description string
	// Parameters is a JSON Schema for an object; nil means no arguments.
	Parameters    json.RawMessage
	NeedsApproval bool
	// Run gets arguments that match Parameters. The model is shown its result as
	// JSON, or the text of its error.
	Run func(ctx context.Context, args json.RawMessage) (any, error)
}

// Toolbox answers a turn's calls, one at a time, on the goroutine that ranges
// over the stream.
type Toolbox struct {
	Tools []Tool
	// Approve decides on calls that need approval, the server's included. Nil
	// denies them all. An error ends the stream and leaves the call open.
	Approve func(ctx context.Context, call api.FunctionCallEvent) (bool, error)
}

func (b Toolbox) buildDeclarations() *api.Tools {
	if b.Tools == nil {
		return nil
	}
	declarations := make(api.Tools, len(b.Tools))
	for i, t := range b.Tools {
		declarations[i] = api.Tool{Name: t.Name, Description: &t.Description, Parameters: t.Parameters, NeedsApproval: &t.NeedsApproval}
	}
	return &declarations
}

func (b Toolbox) findTool(name string) int {
	return slices.IndexFunc(b.Tools, func(t Tool) bool { return t.Name == name && t.Run != nil })
}

// canAnswer reports whether b has every function that call requires.
func (b Toolbox) canAnswer(call api.FunctionCallEvent) bool {
	return (!call.NeedsApproval || b.Approve != nil) && (call.RunBy != api.FunctionCallEventRunByClient || b.findTool(call.Name) >= 0)
}

// runTool returns an error only if ctx ended the tool, which leaves call open.
func (b Toolbox) runTool(ctx context.Context, call api.FunctionCallEvent) (toolResult, error) {
	index := b.findTool(call.Name)
	if index < 0 {
		response, err := encodeJSON(map[string]any{"error": fmt.Sprintf("This client has no function for the tool %s.", call.Name), "executed": false})
		return toolResult{CallID: call.CallId, Response: response, IsError: true}, err
	}
	value, err := b.Tools[index].Run(ctx, call.Args)
	if err != nil && ctx.Err() != nil {
		return toolResult{}, ctx.Err()
	}
	result := toolResult{CallID: call.CallId}
	if err == nil {
		result.Response, err = encodeJSON(value)
	}
	if err != nil {
		result.IsError = true
		result.Response, err = encodeJSON(map[string]string{"error": err.Error()})
	}
	return result, err
}

// toolResult is api.ToolResult without its "response":null, which would answer
// a call that is only being approved or denied.
type toolResult struct {
	CallID   string          `json:"callId"`
	Response json.RawMessage `json:"response,omitempty"`
	IsError  bool            `json:"isError,omitempty"`
	Approved *bool           `json:"approved,omitempty"`
}

// encodeJSON does not escape <, > and &: the model reads the JSON as written.
func encodeJSON(value any) ([]byte, error) {
	return jsonv2.Marshal(value, json.DefaultOptionsV1(), jsontext.EscapeForHTML(false))
}
