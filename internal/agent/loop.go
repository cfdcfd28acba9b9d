package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"time"

	"hearth/internal/apierror"
	"hearth/internal/conversation"
	"hearth/internal/engine"
	"hearth/internal/tools"
)

// turnRunner is one turn in progress.
type turnRunner struct {
	*Agent
	turn         Turn
	options      Options
	context      contextManager
	offeredTools []*tools.Tool // the tools that the next model call may call
	emit         func(conversation.Event)
	// callModel builds the prompt and makes one model call; handleCalls receives its
	// validated calls, and returns a reason or an error if the turn ends. Direct replaces both.
	callModel   func(ctx context.Context, call modelCall) (modelResponse, error)
	handleCalls func(ctx context.Context, callEntry conversation.Content, executions []*execution) (conversation.FinishReason, error)

	withheldTools    []*tools.Tool          // would wait for the client of an unattended turn
	warnings         []conversation.Warning // already emitted
	current          []conversation.Content // the message, and each step's calls and responses
	text             string                 // that the client has received, unless a step has it
	freeHistoryBytes int
	usage            conversation.Usage
	clientDeadline   time.Time // of the current step
	predictedTokens  int       // computed for predictions, and not yet in usage
	tracer           *Tracer
	quotedTools      map[string]bool // caches isCallQuoted for a step
	purpose          string          // of the next model call, if it is a retry
}

// modelResponse is the complete output of one model call.
type modelResponse struct {
	engine.Done
	text, reasoning string
	isWithheld      bool // the client has not received text
}

func (m modelResponse) finishReason() conversation.FinishReason {
	if m.Truncated {
		return conversation.ReasonLength
	}
	return conversation.ReasonStop
}

func (a *Agent) newTurnRunner(t Turn) *turnRunner {
	r := &turnRunner{Agent: a, turn: t, options: t.Options.mergeDefaults(a.config.Options), freeHistoryBytes: t.HistoryBudget}
	r.tracer, r.quotedTools = cmp.Or(t.Tracer, new(Tracer)), map[string]bool{}
	r.callModel, r.handleCalls = r.callWithFittedPrompt, r.executeCalls
	if len(t.Message.Parts) > 0 {
		r.current = []conversation.Content{t.Message}
	}
	r.applyResumption()
	r.context = contextManager{
		engine: a.engine, contextSize: a.engine.Status().ContextSize, summarizes: a.config.Summarize, history: t.History, window: t.Window,
		base:            engine.Prompt{Key: t.Key, Instructions: *cmp.Or(t.Instructions, &a.config.Instructions), Thinking: r.options.isThinking()},
		generateSummary: r.traceSummary, isVerbatim: a.isDirect,
	}
	return r
}

// runTurn waits for the model, which fixes the context size, calls setUp and runs the loop.
func (a *Agent) runTurn(ctx context.Context, t Turn, setUp func(*turnRunner, context.Context) error) iter.Seq[conversation.Event] {
	return func(yield func(conversation.Event) bool) {
		engine.RelayOutputs(ctx, yield, func(ctx context.Context, emit func(conversation.Event)) {
			t, err := a.completeResumedStep(ctx, t, emit)
			if err == nil {
				err = a.engine.WaitUntilReady(ctx, true, func(p engine.Progress) { emit(conversation.Progress(p)) })
			}
			r := a.newTurnRunner(t)
			r.emit = emit
			if err == nil {
				err = setUp(r, ctx)
			}
			var reason conversation.FinishReason
			if err == nil {
				reason, err = r.runLoop(ctx)
			}
			emit(r.finishTurn(ctx, reason, err))
		})
	}
}

// emitWarning emits a warning, unless the turn has emitted an equal one.
func (r *turnRunner) emitWarning(code, format string, args ...any) {
	if warning := (conversation.Warning{Code: code, Detail: fmt.Sprintf(format, args...)}); !slices.Contains(r.warnings, warning) {
		r.warnings = append(r.warnings, warning)
		r.emit(warning)
	}
}

func (r *turnRunner) warnDroppedCalls(calls []conversation.Call, cause string) {
	if calls = slices.DeleteFunc(slices.Clone(calls), r.isReplyCall); len(calls) > 0 {
		r.emitWarning(conversation.WarningCallDropped, "The model's call to %s was not executed: %s.", joinCallNames(calls), cause)
	}
}

// runLoop runs steps while tools are offered, and then generates the answer.
func (r *turnRunner) runLoop(ctx context.Context) (conversation.FinishReason, error) {
	if err := r.selectTools(); err != nil {
		return "", err
	}
	if len(r.withheldTools) > 0 {
		r.emitWarning(conversation.WarningToolsWithheld, "These tools need a client's result or approval, so this route does not offer them: %s. Use the streaming route or a session.", joinToolNames(r.withheldTools))
	}
	for callCount := r.countCompletedSteps() + 1; len(r.offeredTools) > 0; callCount++ {
		if callCount >= r.config.MaxTurns {
			r.offeredTools, r.context.base.Tools = nil, nil
			reason, err := r.generateAnswer(ctx)
			if reason == conversation.ReasonStop && callCount > 1 {
				reason = conversation.ReasonMaxTurns
			}
			return reason, err
		}
		if reason, err := r.runStep(ctx, callCount == 1); reason != "" || err != nil {
			return reason, err
		}
	}
	return r.generateAnswer(ctx)
}

// generateAnswer makes a model call that may call no tool.
func (r *turnRunner) generateAnswer(ctx context.Context) (conversation.FinishReason, error) {
	schema, request := r.turn.Schema, engine.Request{ForbidCall: len(r.context.base.Tools) > 0}
	if schema != nil {
		r.context.base.Tools, request = nil, engine.Request{Schema: schema.ForModel()}
	}
	output, err := r.callModel(ctx, modelCall{Request: request})
	if err != nil {
		return "", err
	}
	if output.isWithheld {
		output.text = removeCodeFence(output.text)
		r.emitText(output.text)
	}
	r.warnDroppedCalls(output.Calls, "no tool was offered in that model call")
	if schema == nil {
		return output.finishReason(), nil
	}
	switch mismatch := schema.Validate([]byte(output.text)); {
	case mismatch == nil:
		return output.finishReason(), nil
	case output.Truncated:
		return conversation.ReasonLength, apierror.New(apierror.SchemaMismatch, "The answer reached the token limit before it matched responseSchema. Raise maxOutputTokens, or request a shorter answer.")
	default:
		return "", apierror.New(apierror.SchemaMismatch, "The answer does not match responseSchema: %v", mismatch)
	}
}

// Result is the last event that a Runner yields: Finished, with the state that only the session needs.
type Result struct {
	conversation.Finished
	// Entries are for history: the message and all that followed. There are
	// none if the turn failed before any output.
	Entries []conversation.Content
	Window  Window
	Trace   conversation.Trace
}

func (r *turnRunner) finishTurn(ctx context.Context, reason conversation.FinishReason, err error) Result {
	f := Result{Window: r.context.window, Trace: r.tracer.Snapshot()}
	f.Finished = conversation.Finished{Status: conversation.Completed, Reason: reason, Usage: r.usage}
	switch {
	case err != nil && (ctx.Err() != nil || errors.Is(err, context.Canceled)):
		f.Status, f.Reason = conversation.Cancelled, conversation.ReasonCancelled
	case err != nil:
		cause := apierror.From(err, apierror.EngineFailed)
		f.Status, f.Err = conversation.Failed, &conversation.TurnError{Code: string(cause.Code), Detail: cause.Detail}
		if reason == "" {
			f.Reason = conversation.ReasonError
		}
		if r.text == "" && len(r.current) <= 1 {
			f.Window = r.turn.Window
			f.Window.Announced = r.context.window.Announced
			return f
		}
	}
	f.Entries = append(slices.Clip(r.current), NewLastEntry(r.turn.ID, f.Status, r.text))
	for i := range f.Entries {
		f.Entries[i].Reasoning = ""
	}
	return f
}

// NewLastEntry returns the MODEL entry that closes a turn in history.
func NewLastEntry(turnID string, status conversation.Outcome, text string) conversation.Content {
	entry := conversation.Content{Role: conversation.Model, TurnID: turnID, Status: status}
	if text != "" {
		entry.Parts = []conversation.Part{conversation.Text(text)}
	}
	return entry
}
