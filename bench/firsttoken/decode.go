package main

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"hearth/bench/internal/chat"
	"hearth/bench/internal/harness"
	"hearth/bench/internal/report"
	"hearth/bench/internal/usage"
)

var decodeTopics = []string{
	"how bread is made", "why the seasons change", "how to plan a long walk", "the history of the railway",
	"how bees live", "how to learn a language", "why the sea is salty",
}

// measureDecode compares decode speed on long answers. Both servers stay up and
// alternate, so that variation in machine speed affects both.
func (b *benchmark) measureDecode(ctx context.Context) error {
	names := []string{llamaDefault, hearth}
	servers := map[string]*server{}
	for _, name := range names {
		s, err := b.startServer(ctx, name)
		if err != nil {
			return err
		}
		defer s.Stop()
		servers[name] = s
	}
	const copyInstruction = "\n\nRepeat the text above word for word, from start to end."
	example := generateStory("example", 40)
	scenarios := []struct {
		title   string
		history []chat.Exchange
		prompt  func(round int) string
	}{
		{"Ordinary chat", nil, func(round int) string {
			return "Explain " + decodeTopics[round%len(decodeTopics)] + ", at length and in detail."
		}},
		// A small model copies only after an example in the history.
		{"Copying from the prompt", []chat.Exchange{{Question: example + copyInstruction, Answer: example}}, func(round int) string {
			return generateStory(fmt.Sprint("copy", round), b.decodeTokens) + copyInstruction
		}},
	}
	readCPUSeconds := func() float64 {
		return usage.ReadTreeCPUSeconds(servers[hearth].Pid) + usage.ReadTreeCPUSeconds(servers[llamaDefault].Pid)
	}
	rows := [][]string{{"Median tokens per second", "llama-server", "Hearth", "Ratio", "Rounds", "Same answers", "Copied"}}
	for _, scenario := range scenarios {
		speeds, identicalCount := map[string][]float64{}, 0
		var copied []float64
		for round := range b.turnCount {
			answers := map[string]chat.Result{}
			for _, name := range names {
				if _, err := usage.WaitUntilIdle(ctx, readCPUSeconds, time.Now().Add(b.ReadyPause)); err != nil {
					return err
				}
				c := servers[name].openConversation(chat.Config{Instructions: "You are a helpful assistant.", History: scenario.history, MaxTokens: b.decodeTokens})
				result, err := runTurn(ctx, c, scenario.prompt(round), false)
				if err != nil {
					return fmt.Errorf("%s: %w\n%s", name, err, servers[name].ReadLog())
				}
				answers[name] = result
				harness.LogProgress("%s, %s %d: %.1f tok/s over %d tokens", scenario.title, name, round+1, result.DecodeSpeed(), result.OutputTokens)
			}
			slices.Reverse(names)
			if answers[hearth].DecodeSpeed() == 0 || answers[llamaDefault].DecodeSpeed() == 0 {
				continue // too short to time
			}
			for name, result := range answers {
				speeds[name] = append(speeds[name], result.DecodeSpeed())
			}
			copied = append(copied, 100*computeCopiedFraction(scenario.prompt(round), answers[hearth].Text))
			if answers[hearth].Text == answers[llamaDefault].Text {
				identicalCount++
			}
		}
		baselineSpeed, hearthSpeed := report.ComputeMedian(speeds[llamaDefault]), report.ComputeMedian(speeds[hearth])
		rows = append(rows, []string{
			scenario.title, report.FormatNumber(baselineSpeed, ""), report.FormatNumber(hearthSpeed, ""), report.FormatNumber(hearthSpeed/baselineSpeed, "x"),
			fmt.Sprint(len(speeds[hearth])), fmt.Sprint(identicalCount), fmt.Sprintf("%.0f%%", report.ComputeMean(copied)),
		})
	}
	fmt.Printf("%s\n\n%s on %s; %s, %s. Greedy answers of up to %d tokens.\n",
		report.FormatTable(rows), b.Model, b.Machine, servers[llamaDefault].Build, servers[hearth].Build, b.decodeTokens)
	return nil
}

// computeCopiedFraction returns the fraction of answer's word 8-grams that occur in prompt.
func computeCopiedFraction(prompt, answer string) float64 {
	const n = 8
	words := strings.Fields(answer)
	ngramCount, matchCount := max(1, len(words)-n+1), 0
	for i := 0; i+n <= len(words); i++ {
		if strings.Contains(prompt, strings.Join(words[i:i+n], " ")) {
			matchCount++
		}
	}
	return float64(matchCount) / float64(ngramCount)
}
