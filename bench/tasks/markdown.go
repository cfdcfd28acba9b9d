package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"hearth/bench/internal/harness"
	"hearth/bench/internal/report"
)

// writeReport prints the Markdown report, and writes it and the chart beside the results.
func (r results) writeReport(stem string) error {
	if len(r.Rounds) == 0 {
		return fmt.Errorf("%s.json has no results", stem)
	}
	markdown := r.renderMarkdown()
	fmt.Print(markdown)
	harness.LogProgress("writing %s.md and .svg", stem)
	return errors.Join(os.WriteFile(stem+".md", []byte(markdown), 0o644), os.WriteFile(stem+".svg", []byte(r.renderChart()), 0o644))
}

func (r results) listMeasuredSystems() []system {
	return slices.DeleteFunc(slices.Clone(systems), func(s system) bool {
		return !slices.ContainsFunc(r.Rounds, func(other round) bool { return other.System == s.name })
	})
}

func (c cell) format() string {
	text := fmt.Sprintf("%s (%.0f + %.0f)", report.FormatNumber(c.seconds, " s"), c.prefilledTokens, c.decodedTokens)
	switch c.correctCount {
	case 0:
		if c.taskCount == 0 {
			return "not run"
		}
		return fmt.Sprintf("0 of %d correct", c.taskCount)
	case c.taskCount:
		return text
	}
	return fmt.Sprintf("%s, %d of %d correct", text, c.correctCount, c.taskCount)
}

func (r results) renderMarkdown() string {
	columns := r.listMeasuredSystems()
	header := []string{"Workload"}
	for _, s := range columns {
		header = append(header, s.title)
	}
	rows := [][]string{append(header, "Speedup")}
	var speedups []float64
	for _, w := range workloads {
		row := []string{w.title}
		for _, s := range columns {
			row = append(row, r.summarizeCell(s.name, w.name).format())
		}
		speedup := r.computeSpeedup(w.name)
		speedups = append(speedups, speedup)
		rows = append(rows, append(row, report.FormatNumber(speedup, "x")))
	}
	mean := cmp.Or(report.FormatNumber(report.ComputeGeometricMean(speedups), "x"), "incomplete")
	rows = append(rows, slices.Concat([]string{"**Geometric mean**"}, make([]string, len(columns)), []string{"**" + mean + "**"}))
	return report.FormatTable(rows) + "\n\n" + r.describeRun() + "\n"
}

func (r results) describeRun() string {
	var builds []string
	roundCount := 0
	for _, round := range r.Rounds {
		builds, roundCount = append(builds, round.Build), max(roundCount, round.Index+1)
	}
	slices.Sort(builds)
	s := r.Settings
	text := fmt.Sprintf("%s on %s; %s. Rounds: %d. Pause before a task: %s. Tool latency: %s.",
		s.Model, s.Machine, strings.Join(slices.Compact(builds), ", "), roundCount, s.Pause, s.ToolLatency)
	if matchCount, taskCount := r.countMatchingPrompts(); taskCount > 0 {
		text += fmt.Sprintf(" Ollama's prompts had the token count of llama-server's in %d of %d tasks.", matchCount, taskCount)
	}
	return text
}

func (r results) renderChart() string {
	chart := report.Chart{Title: "Time to a correct answer", Subtitle: r.Settings.Model + " on " + r.Settings.Machine, Linear: true}
	for _, w := range workloads {
		chart.Groups = append(chart.Groups, w.title)
	}
	for _, s := range r.listMeasuredSystems() {
		series := report.Series{Title: s.title, Color: s.color}
		for _, w := range workloads {
			series.Seconds = append(series.Seconds, r.summarizeCell(s.name, w.name).seconds)
		}
		chart.Series = append(chart.Series, series)
	}
	return chart.RenderSVG()
}
