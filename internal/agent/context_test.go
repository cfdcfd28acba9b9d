package agent

import (
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"unicode/utf8"

	"hearth/internal/conversation"
	"hearth/internal/engine"
	"hearth/internal/engine/enginetest"
	"hearth/internal/tools"
)

// runWithAndWithoutIdleTime runs test with compaction in idle time, and with compaction in the turn.
func runWithAndWithoutIdleTime(t *testing.T, config Config, test func(f *fixture, idle func())) {
	t.Run("busy", func(t *testing.T) { test(newFixture(t, config), func() {}) })
	t.Run("idle", func(t *testing.T) {
		f := newFixture(t, config)
		test(f, f.compactIdle)
	})
}

func TestPreviousTurnIsClippedInTheMiddle(t *testing.T) {
	runWithAndWithoutIdleTime(t, Config{}, func(f *fixture, idle func()) {
		f.outputs = []modelOutput{{text: "the answer"}}
		f.runTurn(generateText(3200))
		f.assertPromptContains(generateText(3200))
		f.assertWarnings()
		for _, question := range []string{"and the first line?", "and the last line?"} {
			idle()
			f.runTurn(question)
			f.assertPromptContains("FIRST abc", "abc LAST", "clipped", "the answer", question)
			f.assertWarnings("history_clipped")
			if tokenCount := engine.EstimateTokens(f.lastPrompt()); tokenCount < 2400 {
				f.t.Errorf("the prompt has only %d tokens", tokenCount)
			}
		}
		if f.conversation.History[0].Text() != generateText(3200) {
			f.t.Error("clipping changed the history")
		}
	})
}

func TestPreviousTurnThatFitsIsNotClipped(t *testing.T) {
	runWithAndWithoutIdleTime(t, Config{}, func(f *fixture, idle func()) {
		f.runTurn(generateText(2950))
		idle()
		f.runTurn("and the first line?")
		f.assertPromptContains(generateText(2950))
		f.assertWarnings()
	})
}

func TestContinueAfterLength(t *testing.T) {
	runWithAndWithoutIdleTime(t, Config{}, func(f *fixture, idle func()) {
		f.outputs = []modelOutput{{text: generateText(4000), done: engine.Done{Truncated: true}}}
		f.runTurn("Write a story.")
		idle()
		f.runTurn("continue")
		f.assertPromptContains("Write a story.", "FIRST abc", "abc LAST")
	})
}

func TestLongMessageKeepsPreviousTurn(t *testing.T) {
	runWithAndWithoutIdleTime(t, Config{}, func(f *fixture, idle func()) {
		f.runTurn("Translate what I send next." + strings.Repeat(" xyz", 1000))
		idle()
		f.runTurn(generateText(3200))
		f.assertPromptContains("Translate what I send next.", generateText(3200))

		// The low clip limit of the first turn must not apply to the second.
		idle()
		f.runTurn("and the first line?")
		f.assertPromptContains(strings.Repeat("abc ", 1000))
	})
}

func TestToolResultIsClippedOnlyIfItMustBe(t *testing.T) {
	for tokenCount, expectedWarnings := range map[int][]string{2500: nil, 100_000: {"result_clipped"}} {
		readTool := declareTool(t, tools.Spec{Name: "read"}, `"`+generateText(tokenCount)+`"`)
		runWithAndWithoutIdleTime(t, Config{Tools: []*tools.Tool{readTool}}, func(f *fixture, idle func()) {
			f.runTurn("My name is Ada.")
			f.runTurn("Hello.")
			f.outputs = []modelOutput{callTools("read")}
			f.runTurn("Read it.")
			f.assertPromptContains("Ada", "FIRST abc", "abc LAST")
			f.assertWarnings(expectedWarnings...)
			if expectedWarnings == nil {
				f.assertPromptContains(generateText(tokenCount))
			}
			idle()
			f.runTurn("Thanks.")
			f.assertPromptContains("Ada", "FIRST abc", "abc LAST")
		})
	}
}

func TestLongCallArgumentsAreClippedToValidJSON(t *testing.T) {
	for _, args := range []string{`{"text":"` + generateText(3800) + `"}`, `{"FIRST":[` + strings.Repeat("1,", 3000) + `"LAST"]}`} {
		f := newFixture(t, Config{Tools: []*tools.Tool{declareTool(t, tools.Spec{Name: "save"}, "1")}})
		f.outputs = []modelOutput{{done: engine.Done{Calls: []conversation.Call{{Name: "save", Args: []byte(args)}}}}}
		if finished := f.runTurn("Save it."); finished.Err != nil {
			t.Fatal(finished.Err)
		}
		f.assertPromptContains("FIRST", "LAST")
		if clipped := f.lastPrompt().Contents[1].Parts[0].(conversation.Call).Args; clipped[0] != '{' || !json.Valid(clipped) {
			t.Errorf("args = %.80s", clipped)
		}
	}
}

func TestRewindRefillsTheContext(t *testing.T) {
	runWithAndWithoutIdleTime(t, Config{}, func(f *fixture, idle func()) {
		for range 40 {
			f.runTurn(generateText(280))
			idle()
		}
		f.rewindHistory(f.conversation.Window.Start + 2)
		idle()
		f.runTurn("next")
		if turnCount := len(f.lastPrompt().Contents) / 2; turnCount < 9 {
			f.t.Errorf("the prompt has %d previous turns, expected at least 9", turnCount)
		}
		if compacted := filterEvents[conversation.Compacted](f.events); len(compacted) != 1 || int(compacted[0]) != f.conversation.Window.Start/2 {
			f.t.Errorf("compacted events = %v with the window at entry %d", compacted, f.conversation.Window.Start)
		}
	})
}

func TestRegenerateKeepsThePrefix(t *testing.T) {
	f := newFixture(t, Config{})
	for f.conversation.Window.Start == 0 {
		f.runTurn(generateText(280))
	}
	f.runTurn("last")
	expected := f.lastPrompt().Size()
	f.rewindHistory(len(f.conversation.History) - 2)
	f.runTurn("last")
	if actual := f.lastPrompt().Size(); actual != expected {
		t.Errorf("the prompt has %d bytes, expected %d", actual, expected)
	}
}

func TestRewindKeepsOnlyASummaryOfRemainingTurns(t *testing.T) {
	f := newFixture(t, Config{Summarize: true})
	for f.conversation.Window.Start < 30 {
		f.runTurn(generateText(280))
	}
	f.conversation.Window.Summary = "GIST"
	summarized := f.conversation
	f.rewindHistory(summarized.Window.Start + 2)
	f.runTurn("next")
	f.assertPromptContains("GIST")
	f.assertWarnings()

	f.conversation = summarized
	f.rewindHistory(summarized.Window.Start - 2)
	f.runTurn("next")
	if first := f.lastPrompt().Contents[0].Text(); strings.Contains(first, "GIST") {
		t.Errorf("the prompt starts with a summary of removed turns: %q", first)
	}
}

func TestFailedSummaryIsAnnounced(t *testing.T) {
	f := newFixture(t, Config{Summarize: true})
	f.runTurn(generateText(1400))
	f.runTurn(generateText(1400))
	f.outputs = []modelOutput{{err: errors.New("broken")}}
	f.runTurn(generateText(400))
	f.assertWarnings("summary_failed")
}

// truncatingEngine accepts a prompt that exceeds the context size, as Ollama does.
type truncatingEngine struct{ engine.Engine }

func (e truncatingEngine) Status() engine.Status {
	status := e.Engine.Status()
	status.ContextSize = testContextSize
	return status
}

func TestSummaryPromptBeyondTheContextIsNotSent(t *testing.T) {
	f := newFixture(t, Config{})
	for range 30 {
		f.runTurn(generateText(300))
	}
	f.agent = New(truncatingEngine{enginetest.New(8*testContextSize, f.generateOutput)}, Config{Summarize: true, MaxTurns: 1})
	f.conversation.Window, f.requests = Window{}, nil // as after an import
	f.runTurn("next")
	f.assertWarnings("summary_failed")
	if len(f.requests) != 1 {
		t.Errorf("%d model calls, expected only the turn's", len(f.requests))
	}
}

// TestContextInvariants runs turns of random sizes, with tool calls, idle time and rewinds.
func TestContextInvariants(t *testing.T) {
	for seed := range uint64(6) {
		random := rand.New(rand.NewPCG(seed, 0))
		generateOutput := func(maxTokens int) string {
			return strings.Repeat("é€ab ", random.IntN(1+maxTokens>>random.IntN(8))*4/13)
		}
		readTool := declareTool(t, tools.Spec{Name: "read"}, `"`+generateOutput(20_000)+`"`)
		f := newFixture(t, Config{Tools: []*tools.Tool{readTool}, Summarize: seed%3 == 0})
		announced := 0
		for i := range 30 {
			history, message := f.conversation.History, fmt.Sprint("Q", i, " ", generateOutput(3400))
			f.outputs = []modelOutput{callTools("read", "read"), {text: generateOutput(4000)}}[random.IntN(2):]
			if finished := f.runTurn(message); finished.Err != nil {
				t.Fatalf("seed %d, turn %d: %v", seed, i, finished.Err)
			}
			for _, compacted := range filterEvents[conversation.Compacted](f.events) {
				announced = int(compacted)
			}
			visible, total, isClipped := 0, 0, false
			for _, entry := range f.lastPrompt().Contents {
				isClipped = isClipped || strings.Contains(entry.Text(), "clipped")
				if !utf8.ValidString(entry.Text()) {
					t.Fatalf("seed %d, turn %d: invalid UTF-8", seed, i)
				}
				if strings.HasPrefix(entry.Text(), "Q") {
					visible++
				}
			}
			for _, entry := range history {
				if entry.IsMessage() {
					total++
				}
			}
			f.assertPromptContains(message)
			if visible-1 != total-announced || visible < 2 && total > 0 && engine.EstimateTextTokens(message) < 3000 {
				t.Fatalf("seed %d, turn %d: %d of %d previous turns are visible, %d were announced as dropped", seed, i, visible-1, total, announced)
			}
			if isClipped && len(filterEvents[conversation.Warning](f.events)) == 0 {
				t.Fatalf("seed %d, turn %d: clipped without a warning", seed, i)
			}
			if index := random.IntN(4 * len(f.conversation.History)); index < len(f.conversation.History) && f.conversation.History[index].IsMessage() {
				f.rewindHistory(index)
			}
			if f.outputs = nil; random.IntN(2) == 0 {
				f.compactIdle()
			}
		}
	}
}
