package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"hearth/bench/internal/harness"
	"hearth/bench/internal/report"
	"hearth/bench/internal/usage"
)

// settings are what must be equal for two runs to be merged.
type settings struct {
	Model             string        `json:"model"`
	Machine           string        `json:"machine"`
	ContextSize       int           `json:"window"`
	InstructionTokens int           `json:"instructionTokens"`
	MessageWords      int           `json:"messageWords"`
	AnswerTokens      int           `json:"answerTokens"`
	DocumentWords     int           `json:"documentWords"`
	TypingSpeed       float64       `json:"typingSpeed"`
	ReadyPause        time.Duration `json:"readyPauseNanoseconds"`
	TurnPause         time.Duration `json:"turnPauseNanoseconds"`
	SkipIdle          bool          `json:"skipIdle"`
}

type results struct {
	Settings settings `json:"settings"`
	Cells    []cell   `json:"cells"`
}

// cell is one workload on one system.
type cell struct {
	System    string   `json:"system"`
	Workload  string   `json:"workload"`
	Build     string   `json:"build,omitempty"`
	Samples   []sample `json:"samples,omitempty"`
	PeakBytes int64    `json:"peakBytes,omitempty"`
	Error     string   `json:"error,omitempty"`
}

// sample is one timed turn. Times are in seconds.
type sample struct {
	FirstToken      float64 `json:"firstToken"`
	DecodeSpeed     float64 `json:"decodeSpeed"` // 0 if unknown
	CPU             float64 `json:"cpu"`         // from the start of the pause to the end of the answer
	PromptTokens    int     `json:"promptTokens"`
	CachedTokens    int     `json:"cachedTokens"`
	OutputTokens    int     `json:"outputTokens"`
	CompactionCount int     `json:"compactions"`
}

// collectValues applies getValue to every sample. A failed cell has none.
func (c cell) collectValues(getValue func(sample) float64) (values []float64) {
	if c.Error != "" {
		return nil
	}
	for _, s := range c.Samples {
		values = append(values, getValue(s))
	}
	return values
}

func (c cell) firstTokenSeconds() []float64 {
	return c.collectValues(func(s sample) float64 { return s.FirstToken })
}

func (c cell) meanCPUSeconds() float64 {
	return report.ComputeMean(c.collectValues(func(s sample) float64 { return s.CPU }))
}

func (c cell) countCompactions() (n int) {
	for _, s := range c.Samples {
		n += s.CompactionCount
	}
	return n
}

func (c cell) formatSummary() string {
	if c.PeakBytes > 0 {
		return fmt.Sprintf("peak %d MiB", c.PeakBytes/usage.Mebibyte)
	}
	return fmt.Sprintf("median %.3f s, p95 %.3f s, %d turns, %d compactions", report.ComputeMedian(c.firstTokenSeconds()), report.ComputeP95(c.firstTokenSeconds()), len(c.Samples), c.countCompactions())
}

// findCell returns the last cell for system and workload, or an empty one.
func (r results) findCell(system, workload string) cell {
	for _, c := range slices.Backward(r.Cells) {
		if c.System == system && c.Workload == workload {
			return c
		}
	}
	return cell{}
}

func loadResults(paths []string) (results, error) {
	var merged results
	if len(paths) == 0 {
		return merged, errors.New("-report needs the JSON files of one or more runs")
	}
	for i, path := range paths {
		data, err := os.ReadFile(path)
		if err != nil {
			return merged, err
		}
		var r results
		if err := json.Unmarshal(data, &r); err != nil {
			return merged, fmt.Errorf("%s is not a result file of this command: %w", path, err)
		}
		if i > 0 && r.Settings != merged.Settings {
			return merged, fmt.Errorf("%s has different settings from %s and cannot be merged with it:\n%+v\n%+v", path, paths[0], r.Settings, merged.Settings)
		}
		merged.Settings = r.Settings
		for _, c := range r.Cells {
			merged.Cells = slices.DeleteFunc(merged.Cells, func(old cell) bool { return old.System == c.System && old.Workload == c.Workload })
			merged.Cells = append(merged.Cells, c)
		}
	}
	return merged, nil
}

// writeJSON writes stem.json.
func (r results) writeJSON(stem string) error { return harness.WriteJSONFile(stem+".json", r) }

// writeReport prints the report, and writes it with the chart and the raw results.
func (r results) writeReport(stem string) error {
	markdown := r.renderMarkdown()
	fmt.Print(markdown)
	if err := r.writeJSON(stem); err != nil {
		return err
	}
	if err := errors.Join(os.WriteFile(stem+".md", []byte(markdown), 0o644), os.WriteFile(stem+".svg", []byte(r.renderChart()), 0o644)); err != nil {
		return err
	}
	harness.LogProgress("wrote %s.json, .md and .svg", stem)
	return nil
}
