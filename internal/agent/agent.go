// Package agent runs the loop of model calls and tool calls that answers a
// message, and fits a conversation into the model's context. It stores no
// conversation: each turn brings one, and returns the entries to record.
package agent

import (
	"context"
	"iter"
	"slices"
	"sync/atomic"
	"time"

	"hearth/internal/conversation"
	"hearth/internal/engine"
	"hearth/internal/tools"
	"hearth/internal/tools/schema"
)

// Config holds the settings of the agent file.
type Config struct {
	Name         string
	Description  string // for clients; the model does not see it
	Instructions string
	Tools        []*tools.Tool
	// ServerTools lists the tools of the MCP servers once they have connected, and
	// ServerFaults the servers' faults; both may be nil. ServerToolNames are known at start-up.
	ServerTools     func(context.Context) ([]*tools.Tool, error)
	ServerFaults    func(context.Context) []tools.ServerFault
	ServerToolNames []string
	MaxTurns        int // model calls in a turn
	Summarize       bool
	Options         Options
	// ClientTimeout is how long a call waits for a client's result or approval.
	ClientTimeout time.Duration
	ToolSelection ToolSelection
	CallChecks    CallChecks
}

// ToolSelection is which of its tools a turn offers to the model.
type ToolSelection string

// The values of the agent file's toolSelection.
const (
	ToolSelectionAuto ToolSelection = ""
	ToolSelectionAll  ToolSelection = "all"
)

// CallChecks is whether the model's calls are checked against the conversation before they run.
type CallChecks string

// The values of the agent file's callChecks.
const (
	CallChecksAuto CallChecks = ""
	CallChecksOn   CallChecks = "on"
	CallChecksOff  CallChecks = "off"
)

// Conversation is a session as the agent sees it. The agent never changes History.
type Conversation struct {
	Key          engine.Key
	Instructions *string // nil for the agent file's
	Tools        []*tools.Tool
	History      []conversation.Content
	Window       Window
}

// Turn is a message to answer.
type Turn struct {
	Conversation
	ID      string
	Message conversation.Content
	// TurnTools follow the conversation's tools, for this turn only.
	TurnTools []*tools.Tool
	Options   Options
	Schema    *schema.Schema // of the answer; may be nil
	// HistoryBudget is how many bytes, as exported, the turn may add after its message.
	HistoryBudget int
	// Unattended withholds the tools that would wait for the client.
	Unattended bool
	Answers    AnswerSource
	// Tracer, if not nil, makes the trace readable while the turn runs.
	Tracer *Tracer
	// OnStep, if not nil, is called just before each Step that is not ReportOnly, on the goroutine that yields it.
	OnStep func(Checkpoint)
	// Resume, if not nil, is where an earlier run of the turn stopped while it waited for the client.
	Resume *Resumption
}

// AnswerSource delivers a client's results and approvals to a running turn.
type AnswerSource interface {
	// NextAnswer waits for an answer to a call of a Step. It returns false only
	// if ctx has ended and no accepted answer remains.
	NextAnswer(ctx context.Context) (Answer, bool)
}

// Answer is a client's result for a call or, if Result is nil, its approval or denial.
type Answer struct {
	CallID   string
	Result   *tools.Result
	Approved bool
}

// Runner runs turns. Agent and Direct implement it, and are safe for concurrent use.
type Runner interface {
	// CheckTurn rejects a turn that cannot succeed, as far as is known without waiting for the model.
	CheckTurn(ctx context.Context, t Turn) error
	// RunTurn yields the events of t. The last is always Finished; cancelling ctx ends the turn early.
	RunTurn(ctx context.Context, t Turn) iter.Seq[conversation.Event]
}

// Agent is the Runner of sessions and single turns.
type Agent struct {
	engine engine.Engine
	config Config
	// fileTools are the agent file's tools. Until its servers have connected, their
	// tools have only a name, so that a duplicate name is already rejected.
	fileTools    atomic.Pointer[[]*tools.Tool]
	sharedPrefix sharedPrefix
	isDirect     bool // prompts have the history and tools as they are
}

// New returns an agent. Call PrepareSharedPrefix to have its instructions prefilled.
func New(e engine.Engine, config Config) *Agent {
	a := &Agent{engine: e, config: config}
	fileTools := slices.Clone(config.Tools)
	for _, name := range config.ServerToolNames {
		fileTools = append(fileTools, &tools.Tool{Spec: tools.Spec{Name: name}})
	}
	a.fileTools.Store(&fileTools)
	return a
}

// Name is the agent's name in its Registry.
func (a *Agent) Name() string { return a.config.Name }

// ClientTimeout is how long a call waits for a client's result or approval.
func (a *Agent) ClientTimeout() time.Duration { return a.config.ClientTimeout }

// Engine is the engine that the agent runs on.
func (a *Agent) Engine() engine.Engine { return a.engine }

// RunTurn implements Runner.
func (a *Agent) RunTurn(ctx context.Context, t Turn) iter.Seq[conversation.Event] {
	return a.runTurn(ctx, t, (*turnRunner).waitForToolServers)
}

// CheckTurn implements Runner. It ignores t.History, which compaction can drop.
func (a *Agent) CheckTurn(ctx context.Context, t Turn) error {
	t.History = nil
	return a.checkPrompt(ctx, t)
}

// checkPrompt rejects t if its tools are invalid, or its whole prompt exceeds the context size.
func (a *Agent) checkPrompt(ctx context.Context, t Turn) error {
	r := a.newTurnRunner(t)
	if err := r.selectTools(); err != nil {
		return err
	}
	prompt, contextSize := r.context.buildPrompt(Window{}, r.current), r.context.contextSize
	canCount := a.engine.Status().State == engine.StateReady && len(prompt.Contents) > 0
	if !canCount && !exceedsMaxPromptBytes(prompt, contextSize) {
		return nil
	}
	limit := contextSize - minOutputTokens
	if tokenCount := r.context.countTokens(ctx, Window{}, r.current, limit); tokenCount > limit {
		return newOverflowError(tokenCount, contextSize)
	}
	return nil // an engine that cannot count fails the turn with the cause
}
