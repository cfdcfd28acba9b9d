package llama

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"hearth/internal/conversation"
	"hearth/internal/engine"
)

// parseFingerprint reads "instructions message message …".
func parseFingerprint(words string) promptFingerprint {
	fields := strings.Fields(words)
	p := engine.Prompt{Instructions: fields[0]}
	for _, message := range fields[1:] {
		p.Contents = append(p.Contents, conversation.NewTextContent(conversation.User, message))
	}
	return fingerprintPrompt(p)
}

// parseState reads "owner: instructions message …"; "" is empty, and no owner is the shared state.
func parseState(spec string, used int) cacheState {
	owner, words, ok := strings.Cut(spec, ":")
	if !ok {
		return cacheState{}
	}
	o := parseFingerprint(words)
	return cacheState{key: engine.Key{Session: owner}, fingerprint: o, cachedBlocks: len(o), maxHeldTokens: 100 * len(o), lastUse: uint64(used)}
}

// parseSlots lists slots from least to most recently used; a * marks one that is busy.
func parseSlots(specs ...string) (slots []*slot) {
	for i, spec := range specs {
		spec, busy := strings.CutPrefix(spec, "*")
		slots = append(slots, &slot{id: i, cacheState: parseState(spec, i), busy: busy})
	}
	return slots
}

func TestSelectSlot(t *testing.T) {
	for _, c := range []struct {
		name             string
		slots, snapshots []string
		prompt           string
		maxSavableTokens int
		expected         string // the slot, then the snapshot's index or -1
	}{
		{"its own slot", []string{"b: I b1", "a: I a1"}, []string{": I"}, "a: I a1 a2", 999, "1 -1"},
		{"its own slot after compaction", []string{"", "a: I a1 a2"}, []string{": I"}, "a: I a2 a3", 999, "1 -1"},
		{"the slot with the instructions", []string{"", ": I"}, []string{": I"}, "a: I a1", 999, "1 -1"},
		{"an empty slot, with the instructions restored", []string{"b: I b1", ""}, []string{": I"}, "a: I a1", 999, "1 0"},
		{"the oldest slot, truncated in place", []string{"b: I b1", "c: I c1"}, []string{": I"}, "a: I a1", 999, "0 -1"},
		{"a recurrent model has the instructions restored instead", []string{"b: I b1", "c: I c1"}, []string{": I"}, "a: I a1", 999, "0 0"},
		{"a recurrent model continues in its own slot", []string{"a: I a1"}, []string{": I", "a: I a1"}, "a: I a1 a2", 999, "0 -1"},
		{"a recurrent model keeps its draft", []string{"a: I one", ": I"}, []string{": I"}, "a: I one-two", 999, "0 -1"},
		{"a recurrent model has them restored after compaction", []string{"a: I a1 a2"}, []string{": I"}, "a: I a2 a3", 999, "0 0"},
		{"the better of its own two slots", []string{"a: I a1 a2", "a: I a2"}, nil, "a: I a2 a3", 0, "1 -1"},
		{"the oldest slot has other instructions", []string{"b: J b1", "c: I c1"}, []string{": I"}, "a: I a1", 999, "0 0"},
		{"its own snapshot", []string{"b: I b1", "c: I c1"}, []string{": I", "a: I a1"}, "a: I a1 a2", 999, "0 1"},
		{"a fork takes its parent's snapshot", []string{"b: I b1"}, []string{"a: I a1", ": I"}, "f: I a1 f1", 999, "0 0"},
		{"a fork takes its parent's slot", []string{"", "a: I a1"}, []string{": I"}, "f: I a1 f1", 999, "1 -1"},
		{"but not if the parent would be lost", []string{"", "a: I a1"}, []string{": I"}, "f: I a1 f1", 150, "0 0"},
		{"a busy slot is skipped", []string{"*a: I a1", "b: I b1"}, nil, "f: I a1", 999, "1 -1"},
		{"no slot is free", []string{"*a: I a1"}, nil, "b: I b1", 999, "none"},
	} {
		var snapshots []*snapshot
		for i, spec := range c.snapshots {
			snapshots = append(snapshots, &snapshot{cacheState: parseState(spec, i)})
		}
		expected, actual := parseState(c.prompt, 0), "none"
		if s, source := selectSlot(parseSlots(c.slots...), snapshots, expected.key, expected.fingerprint, c.maxSavableTokens, strings.Contains(c.name, "recurrent")); s != nil {
			actual = fmt.Sprint(s.id, slices.Index(snapshots, source))
		}
		if actual != c.expected {
			t.Errorf("%s: got %s, expected %s", c.name, actual, c.expected)
		}
	}
}

func TestSelectEvictionCandidates(t *testing.T) {
	snapshots := []*snapshot{
		{cacheState: parseState("new: I", 9), bytes: 30}, {cacheState: parseState(": I", 0), bytes: 10},
		{cacheState: parseState("busy: I", 1), bytes: 20, busy: true}, {cacheState: parseState("old: I", 2), bytes: 30},
	}
	for requiredBytes, expected := range map[int64]string{10: "[] true", 11: "[old] true", 41: "[old new] true", 70: "[old new] true", 71: "[] false"} {
		out, fits := selectEvictionCandidates(snapshots, requiredBytes, 100)
		var names []string
		for _, s := range out {
			names = append(names, s.key.Session)
		}
		if actual := fmt.Sprint(names, fits); actual != expected {
			t.Errorf("for %d more bytes: got %s, expected %s", requiredBytes, actual, expected)
		}
	}
}

func TestFindSlotToSave(t *testing.T) {
	for _, c := range []struct {
		slots    []string
		expected int
	}{
		{[]string{"a: I a1", "b: I b1"}, 0},
		{[]string{"a: I a1", "*b: I b1"}, 0},
		{[]string{"a: I a1", ": I"}, -1},
		{[]string{"*a: I a1", "b: I b1"}, -1},
		{[]string{"a: I a1"}, -1},
	} {
		slots := parseSlots(c.slots...)
		if actual := slices.Index(slots, findSlotToSave(slots)); actual != c.expected {
			t.Errorf("%q: got %d, expected %d", c.slots, actual, c.expected)
		}
	}
}

func TestEstimateCachedTokens(t *testing.T) {
	longText := strings.Repeat("x", 900)
	tokens := make([]int32, 1000)
	s := parseState("a: I a1", 0)
	s.tokens, s.reusableTokens = tokens[:100], 500
	for _, c := range []struct {
		name, prompt string
		expected     int
	}{
		{"a follow-up", "I a1 " + longText + " a2", 500},
		{"another first message", "I " + longText, 100},
		{"the same prompt", "I a1", 1000},
	} {
		if actual := s.estimateCachedTokens(parseFingerprint(c.prompt), tokens); actual != c.expected {
			t.Errorf("%s: got %d, expected %d", c.name, actual, c.expected)
		}
	}
}

func TestEstimateUncachedTokens(t *testing.T) {
	repeatWords := func(tokens int) string { return " " + strings.Repeat("word", tokens) }
	for _, c := range []struct {
		name, prompt       string
		answered, expected int
	}{
		{"the same prompt", "I q", 0, 0},
		{"a message after its answer", "I q" + repeatWords(50) + repeatWords(7), 48, 7},
		{"an answer that the template renders anew", "I q" + repeatWords(50) + repeatWords(7), 0, 57},
		{"an entry too long to be its answer", "I q" + repeatWords(500) + repeatWords(7), 48, 507},
		{"another conversation", "I" + repeatWords(50) + repeatWords(7), 48, 57},
	} {
		s := parseState("a: I q", 0)
		s.promptTokens, s.reusableTokens = 100, 100+c.answered
		if actual := s.estimateUncachedTokens(parseFingerprint(c.prompt)); actual < c.expected || actual > c.expected+2 { // roles count too
			t.Errorf("%s: got %d uncached tokens, expected %d", c.name, actual, c.expected)
		}
	}
}
