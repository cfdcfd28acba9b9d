package agent

import (
	"cmp"
	"context"
	"reflect"
	"slices"
	"strings"
	"sync"

	"hearth/internal/apierror"
	"hearth/internal/conversation"
	"hearth/internal/engine"
	"hearth/internal/tools"
)

// PrepareSharedPrefix waits for the first connection to each tool server, and has
// the engine cache the instructions and tools that new conversations start with.
func (a *Agent) PrepareSharedPrefix(ctx context.Context) error {
	fileTools := a.config.Tools
	if a.config.ServerTools != nil {
		serverTools, err := a.config.ServerTools(ctx)
		if err == nil {
			fileTools, err = tools.Join(fileTools, serverTools)
		}
		if err != nil {
			return err
		}
		a.fileTools.Store(&fileTools)
	}
	status := a.engine.Status()
	a.updateSharedPrefix(fileTools, status)
	// The header depends on the model: on its context size and its profile.
	if status.State != engine.StateReady && len(fileTools) > 0 && a.engine.WaitUntilReady(ctx, false, nil) == nil {
		a.updateSharedPrefix(fileTools, a.engine.Status())
	}
	return nil
}

// sharedPrefix is what an agent has derived from the tools of its file.
type sharedPrefix struct {
	mu          sync.Mutex // guards the rest, and orders the calls of SetSharedPrefix
	fileTools   []*tools.Tool
	contextSize int
	routing     engine.Routing
	catalog     *toolCatalog   // nil if the tools are offered whole
	prompt      *engine.Prompt // nil before the first
}

func (a *Agent) updateSharedPrefix(fileTools []*tools.Tool, status engine.Status) {
	shared, contextSize := &a.sharedPrefix, status.ContextSize
	shared.mu.Lock()
	defer shared.mu.Unlock()
	if shared.prompt != nil && shared.contextSize == contextSize && shared.routing == status.Routing && slices.Equal(shared.fileTools, fileTools) {
		return
	}
	shared.fileTools, shared.contextSize, shared.catalog = fileTools, contextSize, a.buildCatalog(fileTools, fileTools, contextSize)
	shared.routing = status.Routing
	// All owners share the prefix, and it is written to disk unencrypted.
	if slices.ContainsFunc(fileTools, func(tool *tools.Tool) bool { return tool.Server != nil && tool.Server.HasChangedAfterCall }) {
		shared.prompt = cmp.Or(shared.prompt, new(engine.Prompt))
		return
	}
	prompt := engine.Prompt{Thinking: a.config.Options.isThinking()}
	prompt.Instructions, prompt.Tools = a.buildHeader(a.config.Instructions, fileTools, shared.catalog)
	if !reflect.DeepEqual(shared.prompt, &prompt) {
		shared.prompt = &prompt
		a.engine.SetSharedPrefix(a.config.Name, prompt)
	}
}

// buildCatalog returns the catalog of available, or nil if those tools are offered whole.
func (a *Agent) buildCatalog(available, declared []*tools.Tool, contextSize int) *toolCatalog {
	if a.config.ToolSelection == ToolSelectionAll {
		return nil
	}
	available = slices.DeleteFunc(slices.Clone(available), func(tool *tools.Tool) bool { return tool.Schema == nil })
	if !needsSelection(available, contextSize) {
		return nil
	}
	return newToolCatalog(available, declared, contextSize)
}

// findCatalog is buildCatalog, but reuses the index of the agent file's tools. The agent
// keeps no other: a session's tools must not outlive it.
func (a *Agent) findCatalog(available, declared []*tools.Tool, contextSize int) *toolCatalog {
	shared := &a.sharedPrefix
	shared.mu.Lock()
	catalog, isShared := shared.catalog, shared.contextSize == contextSize && slices.Equal(shared.fileTools, available)
	shared.mu.Unlock()
	if isShared && len(available) == len(declared) {
		return catalog
	}
	return a.buildCatalog(available, declared, contextSize)
}

// buildHeader returns the instructions and tools that precede the conversation. catalog is that of available, or nil.
func (a *Agent) buildHeader(instructions string, available []*tools.Tool, catalog *toolCatalog) (string, []conversation.Tool) {
	if catalog == nil || !catalog.defersInstructions {
		instructions += tools.FormatServerInstructions(available)
	}
	declarations := describeTools(available)
	if catalog != nil {
		declarations = []conversation.Tool{describeTool(catalog.searchTool)}
	}
	if len(available) > 0 && a.checksCalls() {
		instructions = strings.TrimLeft(instructions+"\n\n"+toolGuidance, "\n")
	}
	if replyTool, found := describeReplyTool(available); found && len(available) > 0 && a.routesCalls() {
		declarations = append(declarations, replyTool)
	}
	return instructions, declarations
}

// waitForToolServers emits a warning for each faulty server, and fails if a required one is unavailable.
func (r *turnRunner) waitForToolServers(ctx context.Context) error {
	if r.config.ServerFaults != nil && r.options.ToolChoice != ToolNone {
		for _, fault := range r.config.ServerFaults(ctx) {
			switch {
			case !fault.Unavailable:
				r.emitWarning(conversation.WarningMCPToolUnavailable, "A tool of the MCP server %q is unavailable: %s", fault.Server, fault.Detail)
			case fault.Required:
				return apierror.New(apierror.MCPServerUnavailable, "The required MCP server %q is unavailable: %s", fault.Server, fault.Detail)
			default:
				r.emitWarning(conversation.WarningMCPServerUnavailable, "The MCP server %q is unavailable: %s", fault.Server, fault.Detail)
			}
		}
	}
	return r.PrepareSharedPrefix(ctx)
}

func (r *turnRunner) joinTools() ([]*tools.Tool, error) {
	return tools.Join(*r.fileTools.Load(), r.turn.Tools, r.turn.TurnTools)
}

// selectTools sets r.offeredTools, r.withheldTools and the header of the prompt.
func (r *turnRunner) selectTools() error {
	available, err := r.joinTools()
	if err != nil {
		return apierror.New(apierror.InvalidTool, "%v.", err)
	}
	if r.options.ToolChoice == ToolNone {
		return nil
	}
	for _, tool := range available {
		if r.turn.Unattended && tool.Schema != nil && (tool.Run == nil || tool.NeedsApproval) {
			r.withheldTools = append(r.withheldTools, tool)
		} else {
			r.offeredTools = append(r.offeredTools, tool)
		}
	}
	if len(r.offeredTools) == 0 {
		if r.options.ToolChoice == ToolRequired {
			return apierror.New(apierror.InvalidRequest, `toolChoice is "required", but the turn has no tool to offer. Declare one.`)
		}
		return nil
	}
	status := r.engine.Status()
	if status.State == engine.StateReady && !status.SupportsTools {
		return apierror.New(apierror.ToolsUnsupported,
			"The tool %q is declared, but this model's chat template cannot render tools. Use a model that can, pass --chat-template, or declare none.", r.offeredTools[0].Name)
	}
	m := &r.context
	m.catalog = r.findCatalog(r.offeredTools, available, m.contextSize)
	m.isRemote, m.pagingToolName = status.Remote, findFreeName(declarePagingTool().Name, available)
	m.base.Instructions, m.base.Tools = r.buildHeader(m.base.Instructions, r.offeredTools, m.catalog)
	if replyTool, _ := describeReplyTool(r.offeredTools); slices.ContainsFunc(m.base.Tools, func(tool conversation.Tool) bool { return tool.Name == replyTool.Name }) {
		m.replyToolName = replyTool.Name
	}
	if m.catalog != nil {
		r.offeredTools = slices.Insert(r.offeredTools, 0, m.catalog.searchTool)
	}
	return nil
}

func describeTools(list []*tools.Tool) (declarations []conversation.Tool) {
	for _, tool := range list {
		if tool.Schema != nil { // else a server's tool of which only the name is known
			declarations = append(declarations, describeTool(tool))
		}
	}
	return declarations
}

func describeTool(tool *tools.Tool) conversation.Tool {
	return conversation.Tool{Name: tool.Name, Description: tool.Description, Parameters: tool.Schema.ForModel()}
}
