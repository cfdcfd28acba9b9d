package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"hearth/bench/internal/chat"
	"hearth/bench/internal/usage"
)

const (
	noPausePrefix = "nopause-"
	// switchSessionCount sessions alternate, each with historyTurnCount imported turns and one seed turn.
	switchSessionCount = 6
	historyTurnCount   = 3
)

// chatWorkloads are the workloads that the geometric mean covers.
var chatWorkloads = []string{"first", "new", "follow", "switch", "past"}

var workloadTitles = map[string]string{
	"first":  "First turn after start",
	"new":    "New session, running server",
	"follow": "Follow-up",
	"switch": "Switching among 6 sessions",
	"past":   "History exceeds the context",
	"tool":   "After a tool result",
	"paste":  "Pasted document",
}

type workload struct {
	name string
	run  func(*systemRunner, context.Context) error
}

// workloads are in running order. Memory comes first on the shared server, so
// that it holds nothing but the sessions that are counted.
var workloads = []workload{
	{"first", (*systemRunner).measureFirstTurn}, {noPausePrefix + "first", (*systemRunner).measureFirstTurn},
	{"memory", (*systemRunner).measureMemory},
	{"switch", (*systemRunner).measureSwitching}, {noPausePrefix + "switch", (*systemRunner).measureSwitching},
	{"new", (*systemRunner).measureNewSession}, {noPausePrefix + "new", (*systemRunner).measureNewSession},
	{"follow", (*systemRunner).measureFollowUp}, {noPausePrefix + "follow", (*systemRunner).measureFollowUp},
	{"past", (*systemRunner).measureContextOverflow}, {noPausePrefix + "past", (*systemRunner).measureContextOverflow},
	{"tool", (*systemRunner).measureToolLoop},
	{"paste", (*systemRunner).measurePaste},
}

func listWorkloadNames() (names []string) {
	for _, w := range workloads {
		names = append(names, w.name)
	}
	return names
}

func addNoPausePrefix(names []string) (prefixed []string) {
	for _, name := range names {
		prefixed = append(prefixed, noPausePrefix+name)
	}
	return prefixed
}

func (r *systemRunner) measureFirstTurn(ctx context.Context) error {
	for range r.turnCount {
		c, err := r.openConversation(ctx, chat.Config{})
		if err != nil {
			return err
		}
		// Include the CPU time of loading, so that work before readiness is counted.
		loadCPUSeconds := r.readCPUSeconds()
		if err := r.runTimedTurn(ctx, c, r.ReadyPause, "", r.generateNextMessage()); err != nil {
			return err
		}
		r.cell.Samples[len(r.cell.Samples)-1].CPU += loadCPUSeconds
		r.stopServer()
		if r.isUnpaused() {
			r.yield()
		}
	}
	return nil
}

func (r *systemRunner) measureNewSession(ctx context.Context) error {
	if _, err := r.seedConversation(ctx, chat.Config{}, generateMessage(r.cell.Workload, r.MessageWords)); err != nil {
		return err
	}
	return r.runTimedSeries(ctx, r.getRepeatCount(3)*r.turnCount, func() chat.Conversation { return r.server.openConversation(chat.Config{MaxTokens: r.AnswerTokens}) })
}

func (r *systemRunner) measureFollowUp(ctx context.Context) error {
	for i := range r.getRepeatCount(2) {
		c, err := r.seedConversation(ctx, chat.Config{}, generateMessage(fmt.Sprint(r.cell.Workload, " opening ", i), r.MessageWords))
		if err == nil {
			err = r.runTimedSeries(ctx, r.turnCount, func() chat.Conversation { return c })
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (r *systemRunner) measureSwitching(ctx context.Context) error {
	if err := r.seedConversations(ctx, switchSessionCount); err != nil {
		return err
	}
	i := -1
	return r.runTimedSeries(ctx, max(r.getRepeatCount(2)*r.turnCount, switchSessionCount), func() chat.Conversation {
		i++
		return r.conversations[len(r.conversations)-switchSessionCount+i%switchSessionCount]
	})
}

// getRepeatCount returns n, for a workload that needs more samples to distinguish the
// systems. With drafts it returns 1: the difference is large and typing is slow.
func (r *systemRunner) getRepeatCount(n int) int {
	if r.system.name == hearthDrafts {
		return 1
	}
	return n
}

// runTimedSeries times n turns, each in the conversation that next returns. Without
// pauses the other systems run between pairs of turns, of which the second is timed.
func (r *systemRunner) runTimedSeries(ctx context.Context, n int, next func() chat.Conversation) error {
	for range n {
		if r.isUnpaused() {
			if err := r.newPauser().waitForPause(ctx, r.TurnPause); err != nil {
				return err
			}
			if err := r.runWarmupTurn(ctx, next()); err != nil {
				return err
			}
		}
		if err := r.runTimedTurn(ctx, next(), r.TurnPause, "", r.generateNextMessage()); err != nil {
			return err
		}
	}
	return nil
}

// seedConversations seeds conversations until r.conversations has n.
func (r *systemRunner) seedConversations(ctx context.Context, n int) error {
	for len(r.conversations) < n {
		label := fmt.Sprint("crowd", n-len(r.conversations)) // the last ones are the same whatever n is
		c, err := r.seedConversation(ctx, chat.Config{History: r.generateHistory(label, historyTurnCount)}, generateMessage(label, r.MessageWords))
		if err != nil {
			return err
		}
		r.conversations = append(r.conversations, c)
	}
	return nil
}

func (r *systemRunner) measureMemory(ctx context.Context) error {
	if err := r.ensureServer(ctx); err != nil {
		return err
	}
	peak, err := usage.MeasurePeakMemory(r.server.Pid, func() error {
		if err := r.seedConversations(ctx, memorySessionCount); err != nil {
			return err
		}
		return r.newPauser().waitForPause(ctx, r.TurnPause)
	})
	r.cell.PeakBytes = peak
	return err
}

// measureContextOverflow runs Hearth until a timed turn reports a compaction. A baseline
// drops old turns on every turn, so it needs no extra samples.
func (r *systemRunner) measureContextOverflow(ctx context.Context) (err error) {
	turnsPerContext := (r.ContextSize-r.InstructionTokens)/(r.MessageWords+r.AnswerTokens) + 1
	if r.longConversation == nil {
		if r.longConversation, err = r.seedConversation(ctx, chat.Config{History: r.generateHistory("long", turnsPerContext)}, generateMessage("long", r.MessageWords)); err != nil {
			return err
		}
	}
	if r.isUnpaused() { // consecutive turns, so that a turn has to do the compaction
		if err := r.runWarmupTurn(ctx, r.longConversation); err != nil {
			return err
		}
	}
	_, supportsCompaction := r.longConversation.(*chat.Hearth)
	for i := 0; i < r.turnCount || supportsCompaction && r.cell.countCompactions() == 0 && i < turnsPerContext; i++ {
		if err := r.runTimedTurn(ctx, r.longConversation, r.TurnPause, "", r.generateNextMessage()); err != nil {
			return err
		}
	}
	return nil
}

func (r *systemRunner) measurePaste(ctx context.Context) error {
	for i := range r.turnCount {
		c, err := r.seedConversation(ctx, chat.Config{Instructions: shortInstructions}, "I will paste a document. Just say OK.")
		if err != nil {
			return err
		}
		document := generateStory(fmt.Sprint("paste", i), r.DocumentWords)
		if err := r.runTimedTurn(ctx, c, r.TurnPause, document+"\n\n", "Tell me at length what happens in this text."); err != nil {
			return err
		}
	}
	return nil
}

// measureToolLoop times the model call that follows a result, which is posted at once.
// llama-server lets a model write text before a required call, and a small one
// never reaches the call unless the history has examples.
func (r *systemRunner) measureToolLoop(ctx context.Context) error {
	formatQuestion := func(i int) string {
		return "Look up the news from the " + locations[i%len(locations)] + " and tell me all of it."
	}
	generateToolResult := func(i int) json.RawMessage {
		return fmt.Appendf(nil, `{"news":%q}`, generateStory(fmt.Sprint("news", i), r.MessageWords))
	}
	const exampleCount, callTokens = 2, 48
	questionIndex := exampleCount
	config := chat.Config{
		Tools: []chat.Tool{{
			Name: "news", Description: "Get the news from a place.",
			Parameters: fmt.Appendf(nil, `{"type":"object","properties":{"place":{"type":"string","enum":["%s"]}},"required":["place"]}`, strings.Join(locations, `","`)),
		}},
		RunTool:   func(chat.Call) json.RawMessage { return generateToolResult(questionIndex) },
		MaxTokens: callTokens,
	}
	for i := range exampleCount {
		config.History = append(config.History, chat.Exchange{
			Question: formatQuestion(i), Call: &chat.Call{Name: "news", Args: fmt.Sprintf(`{"place": %q}`, locations[i])},
			Response: generateToolResult(i), Answer: generateStory(fmt.Sprint("news", i), r.MessageWords),
		})
	}
	c, err := r.seedConversation(ctx, config, formatQuestion(questionIndex))
	if err != nil {
		return err
	}
	for len(r.cell.Samples) < r.turnCount {
		questionIndex++
		if questionIndex > exampleCount+2*r.turnCount {
			return errors.New("the model does not call the tool and then answer, though a call is required")
		}
		cpuBefore := r.readCPUSeconds()
		if err := r.newPauser().waitForPause(ctx, r.TurnPause); err != nil {
			return err
		}
		result, err := runTurn(ctx, c, formatQuestion(questionIndex), true)
		if err != nil {
			return err
		}
		if len(result.Calls) > 0 && len(result.FirstOutputLatencies) > 1 {
			r.recordSample(result, result.FirstOutputLatencies[1], r.readCPUSeconds()-cpuBefore)
		}
	}
	return nil
}
