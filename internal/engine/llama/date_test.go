package llama

import (
	"strings"
	"testing"
	"time"

	"hearth/internal/conversation"
	"hearth/internal/engine"
)

// checkDate moves the clock past midnight. layout is the template's date format.
func checkDate(t *testing.T, e *Engine, layout string) {
	p := e.currentPool()
	beforeMidnight := time.Date(2031, 3, 4, 23, 50, 0, 0, time.Local)
	afterMidnight := beforeMidnight.Add(20 * time.Minute)
	buildPrompt := func(session string, contents ...conversation.Content) engine.Prompt {
		prompt := newPrompt(session, contents...)
		prompt.Instructions = "" // some templates print the date only in their default instructions
		if !e.Status().SupportsTools {
			prompt.Tools = nil
		}
		return prompt
	}
	setClock := func(now time.Time) {
		p.updateState(func() { p.now = func() time.Time { return now } })
	}
	waitForSharedPrefix := func() {
		expected := fingerprintPrompt(p.preparePrompt(buildPrompt("")))
		waitUntil(t, "the shared prefix has today's date", func() bool {
			p.mu.Lock()
			defer p.mu.Unlock()
			shared := p.findSharedSnapshotLocked(expected)
			return shared != nil && !shared.busy && shared.countMatchedBlocks(expected) == len(expected)
		})
	}
	assertDate := func(description string, prompt engine.Prompt, expected time.Time) {
		t.Helper()
		if text := mustRender(t, e, p.preparePrompt(prompt)); !strings.Contains(text, expected.Format(layout)) {
			t.Errorf("%s does not have the date %s: %.300q", description, expected.Format(layout), text)
		}
	}

	setClock(beforeMidnight)
	e.SetSharedPrefix("shop", buildPrompt(""))
	waitForSharedPrefix()
	question := userText("Which lamps do you sell?")
	_, first := mustGenerate(t, e, engine.Request{Prompt: buildPrompt("a", question)}, 1)

	setClock(afterMidnight)
	waitForSharedPrefix()
	running := buildPrompt("a", question, modelText("Oil lamps."), userText("Thanks."))
	assertDate("a running conversation", running, beforeMidnight)
	assertDate("its fork", buildPrompt("fork", running.Contents...), beforeMidnight)
	assertDate("a new conversation", buildPrompt("b", question), afterMidnight)
	_, done := mustGenerate(t, e, engine.Request{Prompt: running}, 1)
	if !p.runtime.traits.movesPrefix && done.Usage.Cached < first.Usage.Prompt-8 { // less a generation prompt
		t.Errorf("a running conversation had %d of its %d tokens cached", done.Usage.Cached, first.Usage.Prompt)
	}
	_, done = mustGenerate(t, e, engine.Request{Prompt: buildPrompt("b", question)}, 1)
	if done.Usage.Cached < first.Usage.Cached {
		t.Errorf("a new conversation had %d tokens cached, and %d before midnight", done.Usage.Cached, first.Usage.Cached)
	}
	assertDate("the new conversation's second turn", buildPrompt("b", running.Contents...), afterMidnight)

	setClock(afterMidnight.Add(dateRetention))
	assertDate("a conversation after a pause", running, afterMidnight)
}
