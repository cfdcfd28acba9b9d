package llama

import (
	"strings"
	"testing"

	"hearth/internal/conversation"
	"hearth/internal/engine"
)

func TestOwnersShareOnlyTheSharedPrefixes(t *testing.T) {
	e := startEngine(t, Config{})
	buildPrompt := func(owner, session, instructions string) engine.Request {
		prompt := engine.Prompt{Key: engine.Key{Owner: owner, Session: session}, Instructions: instructions}
		prompt.Contents = []conversation.Content{userText("My code is 4711.")}
		return engine.Request{Prompt: prompt}
	}
	const shop, bank = "You serve the lamp shop.", "You serve the bank."
	e.SetSharedPrefix("shop", engine.Prompt{Instructions: shop})
	e.SetSharedPrefix("bank", engine.Prompt{Instructions: bank})
	p := e.currentPool()
	hasSnapshot := func(instructions string) bool {
		return p.findSharedSnapshot(fingerprintPrompt(engine.Prompt{Instructions: instructions})) != nil
	}
	waitUntil(t, "both prefixes have a snapshot", func() bool { return hasSnapshot(shop) && hasSnapshot(bank) && len(p.idleSemaphore) == 0 })

	for _, instructions := range []string{shop, bank, "These are one session's instructions."} {
		_, first := mustGenerate(t, e, buildPrompt("a", instructions, instructions), 1)
		if isShared := instructions == shop || instructions == bank; isShared && first.Usage.Cached < 10 {
			t.Errorf("%q: %d tokens were cached", instructions, first.Usage.Cached)
		}
		for _, owner := range []string{"b", ""} { // more owners than slots
			if _, done := mustGenerate(t, e, buildPrompt(owner, instructions, instructions), 1); done.Usage.Cached > first.Usage.Cached {
				t.Errorf("%q: owner %q had %d tokens cached, and the first owner %d", instructions, owner, done.Usage.Cached, first.Usage.Cached)
			}
		}
	}
	if _, fork := mustGenerate(t, e, buildPrompt("a", "fork", shop), 1); fork.Usage.Cached < fork.Usage.Prompt-1 {
		t.Errorf("a session of the same owner had the usage %+v", fork.Usage)
	}
	if status := e.OwnerCacheStatus("b"); status.WarmSessions != 3 {
		t.Errorf("the status of an owner with 3 sessions is %+v", status)
	}
	if status := e.OwnerCacheStatus("unknown"); status.WarmSessions != 0 || status.Bytes != 0 {
		t.Errorf("the status of an owner without sessions is %+v", status)
	}
	e.RemoveSharedPrefix("bank")
	waitUntil(t, "only the removed prefix is evicted", func() bool { return hasSnapshot(shop) && !hasSnapshot(bank) })
}

func TestQueueAlternatesOwners(t *testing.T) {
	var queue []*lease
	for name := range strings.FieldsSeq("a1 a2 a3 b1 b2 c1") {
		queue = enqueueLease(queue, &lease{key: engine.Key{Owner: name[:1], Session: name}}, 7)
	}
	var order []string
	for _, l := range queue {
		order = append(order, l.key.Session)
	}
	if actual, expected := strings.Join(order, " "), "a1 b1 c1 a2 b2 a3"; actual != expected {
		t.Errorf("the order is %s, expected %s", actual, expected)
	}
}

func TestCallableToolsChangeOnlyTheGrammar(t *testing.T) {
	e := startEngine(t, Config{ChatTemplate: "../../models/templates/smollm3.jinja"})
	hidden := conversation.Tool{Name: "list_lamps", Parameters: []byte(`{"type":"object","properties":{},"additionalProperties":false}`)}
	request := engine.Request{Prompt: newPrompt("a", userText("Where is order 7?")), RequireCall: true}
	_, first := mustGenerate(t, e, request, 1)
	request.Callable = []conversation.Tool{hidden}
	_, done := mustGenerate(t, e, request, 40)
	if len(done.Calls) != 1 || done.Calls[0].Name != hidden.Name {
		t.Errorf("the calls are %s, expected one of %s", done.Calls, hidden.Name)
	}
	if promptTokens, _ := e.CountTokens(t.Context(), request.Prompt, 0); done.Usage.Cached < promptTokens-1 {
		t.Errorf("the usage is %+v after %+v", done.Usage, first.Usage)
	}
}
