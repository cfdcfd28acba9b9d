package agent

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"hearth/internal/conversation"
	"hearth/internal/engine"
	"hearth/internal/engine/enginetest"
	"hearth/internal/tools"
)

const testContextSize = 4096

// fixture runs the turns of one conversation and records them as a session does.
type fixture struct {
	t            *testing.T
	agent        *Agent
	conversation Conversation
	// outputs are the next model calls. When it is empty, the model answers "ok".
	outputs  []modelOutput
	requests []engine.Request
	events   []conversation.Event // of the last turn
	// onEvent, if set, receives each event while the turn runs.
	onEvent func(conversation.Event)
	answers answerQueue
	cancel  context.CancelCauseFunc
}

type modelOutput struct {
	reasoning, text string
	done            engine.Done
	err             error
}

// answerQueue is an AnswerSource for one reader.
type answerQueue chan Answer

func (q answerQueue) NextAnswer(ctx context.Context) (Answer, bool) {
	select {
	case answer := <-q:
		return answer, true
	case <-ctx.Done():
		if len(q) > 0 {
			return <-q, true
		}
		return Answer{}, false
	}
}

func newFixture(t *testing.T, config Config) *fixture {
	f := &fixture{t: t, answers: make(answerQueue, 8)}
	config.ClientTimeout = 5 * time.Minute
	if config.MaxTurns == 0 {
		config.MaxTurns = 10
	}
	f.agent = New(enginetest.New(testContextSize, f.generateOutput), config)
	return f
}

func (f *fixture) generateOutput(_ context.Context, request engine.Request, emit func(engine.Output) bool) (engine.Done, error) {
	f.requests = append(f.requests, request)
	output := modelOutput{text: "ok"}
	if len(f.outputs) > 0 {
		output, f.outputs = f.outputs[0], f.outputs[1:]
	}
	if output.reasoning != "" {
		emit(engine.Reasoning(output.reasoning))
	}
	if output.text != "" {
		emit(engine.Text(output.text))
	}
	return output.done, output.err
}

// runTurn runs a turn with message. Each of options may change the turn first.
func (f *fixture) runTurn(message string, options ...func(*Turn)) Result {
	f.t.Helper()
	turn := Turn{Conversation: f.conversation, ID: fmt.Sprint("t", len(f.conversation.History)), HistoryBudget: 8 << 20, Answers: f.answers}
	turn.Message = conversation.NewTextContent(conversation.User, message)
	turn.Message.TurnID = turn.ID
	for _, option := range options {
		option(&turn)
	}
	ctx, cancel := context.WithCancelCause(f.t.Context())
	defer cancel(nil)
	f.events, f.cancel = nil, cancel
	for event := range f.agent.RunTurn(ctx, turn) {
		f.events = append(f.events, event)
		if f.onEvent != nil {
			f.onEvent(event)
		}
	}
	finished := f.events[len(f.events)-1].(Result)
	f.conversation.History = append(slices.Clip(f.conversation.History), finished.Entries...)
	f.conversation.Window = finished.Window
	return finished
}

func (f *fixture) compactIdle() {
	f.conversation.Window = f.agent.CompactIfNearLimit(f.t.Context(), f.conversation)
}

func (f *fixture) rewindHistory(length int) {
	f.conversation.Window = f.conversation.Window.Truncate(f.conversation.History, length)
	f.conversation.History = f.conversation.History[:length]
}

func (f *fixture) lastPrompt() engine.Prompt { return f.requests[len(f.requests)-1].Prompt }

// assertPromptContains checks the text, arguments and results of the last prompt.
func (f *fixture) assertPromptContains(expected ...string) {
	f.t.Helper()
	var prompt strings.Builder
	for _, entry := range f.lastPrompt().Contents {
		for _, part := range entry.Parts {
			switch part := part.(type) {
			case conversation.Text:
				prompt.WriteString(string(part))
			case conversation.Call:
				prompt.Write(part.Args)
			case conversation.Response:
				prompt.Write(part.Body)
			}
		}
	}
	for _, text := range expected {
		if !strings.Contains(prompt.String(), text) {
			f.t.Errorf("the prompt of %d bytes lacks %.60q", prompt.Len(), text)
		}
	}
}

// assertWarnings checks the codes of the last turn's warnings, in order.
func (f *fixture) assertWarnings(expected ...string) {
	f.t.Helper()
	var actual []string
	for _, warning := range filterEvents[conversation.Warning](f.events) {
		actual = append(actual, warning.Code)
	}
	if !slices.Equal(actual, expected) {
		f.t.Errorf("warnings = %v, expected %v", filterEvents[conversation.Warning](f.events), expected)
	}
}

func filterEvents[T conversation.Event](events []conversation.Event) (matches []T) {
	for _, event := range events {
		if match, ok := event.(T); ok {
			matches = append(matches, match)
		}
	}
	return matches
}

// callTools is a model call that calls each named tool without arguments.
func callTools(names ...string) (output modelOutput) {
	for _, name := range names {
		output.done.Calls = append(output.done.Calls, conversation.Call{Name: name})
	}
	return output
}

// declareTool returns a tool that Hearth runs and that returns body, or a client-run tool if body is "".
func declareTool(t testing.TB, spec tools.Spec, body string) *tools.Tool {
	declared, err := tools.Declare([]tools.Spec{spec})
	if err != nil {
		t.Fatal(err)
	}
	if body != "" {
		declared[0].Run = func(context.Context, json.RawMessage) tools.Result { return tools.Result{Body: []byte(body)} }
	}
	return declared[0]
}

// generateText returns about tokenCount tokens between "FIRST" and "LAST".
func generateText(tokenCount int) string {
	return "FIRST " + strings.Repeat("abc ", tokenCount) + "LAST"
}
