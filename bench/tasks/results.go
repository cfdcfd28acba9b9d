package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"slices"
	"time"

	"hearth/bench/internal/chat"
	"hearth/bench/internal/report"
)

// settings must be equal for a run to continue another.
type settings struct {
	Model       string        `json:"model"`
	Machine     string        `json:"machine"`
	ContextSize int           `json:"contextSize"` // 0 for each agent's own
	Pause       time.Duration `json:"pauseNanoseconds"`
	ToolLatency time.Duration `json:"toolLatencyNanoseconds"`
}

type results struct {
	Settings settings `json:"settings"`
	Rounds   []round  `json:"rounds"`
}

// round has one task for each user of a workload. Equal indexes have equal tasks.
type round struct {
	System   string       `json:"system"`
	Workload string       `json:"workload"`
	Index    int          `json:"index"`
	Build    string       `json:"build"`
	Tasks    []taskResult `json:"tasks"`
}

// taskResult has token counts that are summed over the task's model calls.
type taskResult struct {
	Seconds         float64     `json:"seconds"`
	Correct         bool        `json:"correct"`
	Calls           []chat.Call `json:"calls"`
	Answer          string      `json:"answer"`
	PromptTokens    int         `json:"promptTokens"`
	PrefilledTokens int         `json:"prefilledTokens"`
	DecodedTokens   int         `json:"decodedTokens"`
}

// loadResults returns empty results if stem.json does not exist.
func loadResults(stem string) (r results, err error) {
	data, err := os.ReadFile(stem + ".json")
	if errors.Is(err, fs.ErrNotExist) {
		return r, nil
	}
	if err == nil {
		err = json.Unmarshal(data, &r)
	}
	if err != nil {
		return r, fmt.Errorf("read %s.json: %w", stem, err)
	}
	return r, nil
}

func (r *results) adoptSettings(current settings, stem string) error {
	if len(r.Rounds) > 0 && r.Settings != current {
		return fmt.Errorf("%s.json has the settings %+v, and this run has %+v: choose another -out", stem, r.Settings, current)
	}
	r.Settings = current
	return nil
}

func (r results) listRounds(system, workload string) []round {
	return slices.DeleteFunc(slices.Clone(r.Rounds), func(other round) bool { return other.System != system || other.Workload != workload })
}

// cell summarizes one workload on one system. Its means are over the correct tasks, and NaN if there are none.
type cell struct {
	taskCount, correctCount                 int
	seconds, prefilledTokens, decodedTokens float64
}

func (r results) summarizeCell(system, workload string) (c cell) {
	var seconds, prefilled, decoded []float64
	for _, round := range r.listRounds(system, workload) {
		c.taskCount += len(round.Tasks)
		for _, t := range round.Tasks {
			if t.Correct {
				seconds = append(seconds, t.Seconds)
				prefilled = append(prefilled, float64(t.PrefilledTokens))
				decoded = append(decoded, float64(t.DecodedTokens))
			}
		}
	}
	c.correctCount = len(seconds)
	c.seconds, c.prefilledTokens, c.decodedTokens = report.ComputeMean(seconds), report.ComputeMean(prefilled), report.ComputeMean(decoded)
	return c
}

// computeSpeedup returns the fastest peer's time over Hearth's, or NaN if either has no correct answer.
func (r results) computeSpeedup(workload string) float64 {
	minSeconds := math.NaN()
	for _, s := range systems {
		if seconds := r.summarizeCell(s.name, workload).seconds; s.name != hearth && (math.IsNaN(minSeconds) || seconds < minSeconds) {
			minSeconds = seconds
		}
	}
	return minSeconds / r.summarizeCell(hearth, workload).seconds
}

// countMatchingPrompts returns how many tasks both Ollama and llama-server ran, and in how many of
// those their prompts had the same number of tokens.
func (r results) countMatchingPrompts() (matchCount, taskCount int) {
	for _, w := range workloads {
		references := slices.Concat(r.listRounds(llamaDefault, w.name), r.listRounds(llamaTuned, w.name))
		for _, actual := range r.listRounds(ollama, w.name) {
			index := slices.IndexFunc(references, func(other round) bool { return other.Index == actual.Index })
			if index < 0 {
				continue
			}
			for user, t := range actual.Tasks {
				taskCount++
				if t.PromptTokens == references[index].Tasks[user].PromptTokens {
					matchCount++
				}
			}
		}
	}
	return matchCount, taskCount
}
