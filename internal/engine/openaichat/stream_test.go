package openaichat

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"hearth/internal/engine"
	"hearth/internal/rawjson"
)

type streamResult struct {
	text, reasoning string
	done            engine.Done
	chunkCount      int
}

// readDeltas reads a stream of deltas that ends at the token limit.
func readDeltas(t *testing.T, question string, deltas []string) (result streamResult) {
	t.Helper()
	var stream strings.Builder
	for _, delta := range deltas {
		fmt.Fprintf(&stream, "data: {\"choices\":[{\"delta\":%s}]}\n\n", delta)
	}
	stream.WriteString(`data: {"choices":[{"finish_reason":"length"}]}` + "\n\n")
	request := Body{"messages": []Message{{Role: "user", Content: question}}}
	err := new(Client).readStream(strings.NewReader(stream.String()), request, func(Chunk) { result.chunkCount++ }, func(output engine.Output) bool {
		switch output := output.(type) {
		case engine.Text:
			result.text += string(output)
		case engine.Reasoning:
			result.reasoning += string(output)
		case engine.Done:
			result.done = output
		}
		return true
	})
	if err != nil {
		t.Fatal(err)
	}
	return result
}

func splitContent(content string, size int) (deltas []string) {
	for chunk := range slices.Chunk([]rune(content), size) {
		deltas = append(deltas, fmt.Sprintf(`{"content":%s}`, rawjson.Quote(string(chunk))))
	}
	return deltas
}

func encodeCallDelta(index int, arguments string) []string {
	return []string{fmt.Sprintf(`{"tool_calls":[{"index":%d,"function":{"name":"list","arguments":%s}}]}`, index, rawjson.Quote(arguments))}
}

func TestThinkBlockBecomesReasoning(t *testing.T) {
	for content, expected := range map[string][2]string{
		"\n<think>\na < b</t\n</think>\n\n{}": {"a < b</t\n", "{}"},
		"<think>\n\n</think>\nHi.":            {"", "Hi."},
		"<think>unclosed </thi":               {"unclosed </thi", ""},
		"Use <think>a</think>.":               {"", "Use <think>a</think>."},
		" <thing>":                            {"", " <thing>"},
		"<thi":                                {"", "<thi"},
	} {
		for size := 1; size <= len(content); size++ {
			if result := readDeltas(t, "", splitContent(content, size)); [2]string{result.reasoning, result.text} != expected {
				t.Errorf("%q in deltas of %d gives %q and %q", content, size, result.reasoning, result.text)
			}
		}
	}
}

func TestDegenerateCallsAreStopped(t *testing.T) {
	blanks := splitContent(strings.Repeat("\n ", 500), 2)
	for name, c := range map[string]struct {
		deltas               []string
		callCount, maxChunks int
		isLooping            bool
	}{
		"written twice":         {slices.Concat(encodeCallDelta(0, `{"a":1}`), encodeCallDelta(1, `{"a": 1}`), blanks), 1, 2, false},
		"whitespace after two":  {slices.Concat(encodeCallDelta(0, `{"a":1}`), encodeCallDelta(1, `{"a":2}`), blanks), 2, 8, false},
		"whitespace in the end": {slices.Concat(encodeCallDelta(0, `{}`), slices.Repeat(encodeCallDelta(0, " "), 500)), 1, 7, false},
		"whitespace inside":     {slices.Concat(encodeCallDelta(0, `{"a":`), slices.Repeat(encodeCallDelta(0, "        "), 500)), 1, 40, true},
	} {
		result := readDeltas(t, "", c.deltas)
		if done := result.done; len(done.Calls) != c.callCount || done.Looping != c.isLooping || done.Truncated != c.isLooping || result.chunkCount > c.maxChunks {
			t.Errorf("%s: %+v after %d chunks", name, done, result.chunkCount)
		}
		if hasDuplicate := result.done.DuplicateName != ""; hasDuplicate != (name == "written twice") {
			t.Errorf("%s: DuplicateName = %q", name, result.done.DuplicateName)
		}
	}
}

func TestOnlyUnrequestedRepetitionIsALoop(t *testing.T) {
	const sentence = "I will now check the status of your parcel. "
	var numbered strings.Builder
	for i := range 200 {
		fmt.Fprintf(&numbered, "%d. %s\n", i, sentence)
	}
	for name, c := range map[string]struct {
		question, answer string
		isLooping        bool
	}{
		"a sentence":         {"Where is order 4711?", "Sure. " + strings.Repeat(sentence, 50), true},
		"a word":             {"Hi.", strings.Repeat("very ", 400), true},
		"Japanese":           {"こんにちは", strings.Repeat("確認しています。", 100), true},
		"whitespace":         {"Order 4711?", "Yes." + strings.Repeat("\n", 1000), true},
		"an unbounded table": {"Hi.", strings.Repeat("| lamp | 1 | shipped |\n", 400), true},
		"a table":            {"Hi.", strings.Repeat("| lamp | 1 | shipped |\n", 60), false},
		"code":               {"Hi.", "```\n" + strings.Repeat("0, ", 512), false},
		"a numbered list":    {"Hi.", numbered.String(), false},
		"a count in words":   {"Write 'I will not talk in class' fifty times.", strings.Repeat("I will not talk in class.\n", 50), false},
		"a described unit":   {"Print 1,000 zeros.", strings.Repeat("0 ", 1000), false},
		"a copy":             {"Copy: " + strings.Repeat(sentence, 200), strings.Repeat(sentence, 200), false},
	} {
		result := readDeltas(t, c.question, splitContent(c.answer, 4))
		if result.done.Looping != c.isLooping || c.isLooping && len(result.text) > len(c.answer)/2 || !c.isLooping && result.text != c.answer {
			t.Errorf("%s: Looping is %t after %d of %d bytes", name, result.done.Looping, len(result.text), len(c.answer))
		}
	}
}
