package main

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"hearth/bench/internal/report"
	"hearth/bench/internal/usage"
)

// pausedWorkloads are the timed workloads with pauses, in the order of the report.
var pausedWorkloads = slices.Concat(chatWorkloads, []string{"tool", "paste"})

func (r results) renderMarkdown() string {
	sections := []string{
		"## Summary", r.formatSummaryTable(),
		"## Seconds to the first token", "Median, then p95 in brackets. A ratio is the best baseline's median over Hearth's.", r.formatLatencyTable(pausedWorkloads),
	}
	if len(r.listMeasuredSystems(addNoPausePrefix(chatWorkloads))) > 0 {
		sections = append(sections, "## With no pauses", r.formatLatencyTable(addNoPausePrefix(chatWorkloads)))
	}
	sections = append(sections,
		"## Cost", "CPU seconds are the mean for a timed turn, from the start of its pause to the end of its answer. The first turn's include loading.", r.formatCostTable(),
		"## Ratios", r.formatRatioTable())
	if missing := r.findMissingBaselines(); missing != nil {
		sections = append(sections, "The ratios omit these baselines, which have no samples: "+strings.Join(missing, ", ")+".")
	}
	return strings.Join(append(sections, "## Method", r.describeMethod()), "\n\n") + "\n"
}

// listMeasuredSystems returns the systems that have a cell for any of the workloads.
func (r results) listMeasuredSystems(workloads []string) []system {
	return slices.DeleteFunc(slices.Clone(systems), func(s system) bool {
		return !slices.ContainsFunc(workloads, func(w string) bool { return r.findCell(s.name, w).System != "" })
	})
}

// formatSummaryTable compares Hearth, without drafts, with the fastest baseline of each row.
func (r results) formatSummaryTable() string {
	formatSpeedup := func(workloads ...string) string {
		return report.FormatNumber(report.ComputeGeometricMean(r.computeSpeedups(hearth, exactBaselines, workloads...)), "x")
	}
	rows := [][]string{{"Workload", "Fastest peer", "Hearth", "Speedup", "With no pause"}}
	for index, w := range pausedWorkloads {
		seconds := report.ComputeMedian(r.findCell(hearth, w).firstTokenSeconds())
		peerSeconds := seconds * r.computeSpeedups(hearth, exactBaselines, w)[0]
		rows = append(rows, []string{workloadTitles[w], report.FormatNumber(peerSeconds, " s"), report.FormatNumber(seconds, " s"), formatSpeedup(w), formatSpeedup(noPausePrefix + w)})
		if index == len(chatWorkloads)-1 {
			rows = append(rows, []string{"**Geometric mean of these 5**", "", "", formatSpeedup(chatWorkloads...), formatSpeedup(addNoPausePrefix(chatWorkloads)...)})
		}
	}
	text := report.FormatTable(rows)
	if ratio := r.getPeakMiB(hearth) / r.getPeakMiB(llamaTuned); !math.IsNaN(ratio) {
		text += fmt.Sprintf("\n\nWith %d sessions, Hearth's peak memory is %.0f MiB, %.2fx that of llama-server with a slot each and Hearth's flags.", memorySessionCount, r.getPeakMiB(hearth), ratio)
	}
	return text + fmt.Sprintf("\n\n%s on %s.", r.Settings.Model, r.Settings.Machine)
}

func (r results) formatLatencyTable(workloads []string) string {
	columns := r.listMeasuredSystems(workloads)
	hearthColumns := slices.DeleteFunc(slices.Clone(columns), func(s system) bool { return slices.Contains(allBaselines, s.name) })
	header := buildRow("Workload", columns, func(s system) string { return s.title })
	rows := [][]string{append(header, buildRow("", hearthColumns, func(s system) string { return "Ratio, " + s.title })[1:]...)}
	for i, w := range workloads {
		latencies := buildRow(workloadTitles[strings.TrimPrefix(w, noPausePrefix)], columns, func(s system) string {
			c := r.findCell(s.name, w)
			if c.Error != "" {
				return "failed"
			} else if c.firstTokenSeconds() == nil {
				return ""
			}
			return fmt.Sprintf("%s (%s)", report.FormatNumber(report.ComputeMedian(c.firstTokenSeconds()), ""), report.FormatNumber(report.ComputeP95(c.firstTokenSeconds()), ""))
		})
		rows = append(rows, append(latencies, buildRow("", hearthColumns, func(s system) string {
			return report.FormatNumber(r.computeSpeedups(s.name, exactBaselines, w)[0], "x")
		})[1:]...))
		if i == len(chatWorkloads)-1 {
			means := buildRow("", hearthColumns, func(s system) string {
				return report.FormatNumber(report.ComputeGeometricMean(r.computeSpeedups(s.name, exactBaselines, workloads[:len(chatWorkloads)]...)), "x")
			})
			rows = append(rows, slices.Concat([]string{"**Geometric mean of these 5**"}, make([]string, len(columns)), means[1:]))
		}
	}
	text := report.FormatTable(rows)
	for _, s := range hearthColumns {
		if c := r.findCell(s.name, workloads[len(chatWorkloads)-1]); c.firstTokenSeconds() != nil {
			text += fmt.Sprintf("\n\n%s had %d timed turns beyond the context size. Compactions among them: %d.", s.title, len(c.Samples), c.countCompactions())
		}
	}
	return text
}

func (r results) formatCostTable() string {
	columns := r.listMeasuredSystems(append([]string{"memory"}, pausedWorkloads...))
	rows := [][]string{
		buildRow("", columns, func(s system) string { return s.title }),
		buildRow(fmt.Sprintf("Peak MiB with %d sessions", memorySessionCount), columns, func(s system) string { return report.FormatNumber(r.getPeakMiB(s.name), "") }),
		buildRow("Decode, tokens per second", columns, func(s system) string { return report.FormatNumber(r.computeDecodeSpeed(s.name), "") }),
	}
	for _, w := range pausedWorkloads {
		rows = append(rows, buildRow("CPU: "+strings.ToLower(workloadTitles[w]), columns, func(s system) string { return report.FormatNumber(r.findCell(s.name, w).meanCPUSeconds(), "") }))
	}
	return report.FormatTable(rows)
}

// computeDecodeSpeed returns the median over the workloads in which every system sees the same prompts.
func (r results) computeDecodeSpeed(system string) float64 {
	var speeds []float64
	for _, w := range []string{"first", "new", "follow", "switch"} {
		speeds = append(speeds, r.findCell(system, w).collectValues(func(s sample) float64 { return s.DecodeSpeed })...)
	}
	return report.ComputeMedian(slices.DeleteFunc(speeds, func(v float64) bool { return v == 0 }))
}

func (r results) formatRatioTable() string {
	rows := [][]string{{"", "Ratio"}}
	for _, ratio := range r.computeSummaryRatios() {
		if !math.IsNaN(ratio.value) {
			rows = append(rows, []string{ratio.title, report.FormatNumber(ratio.value, "x")})
		}
	}
	text := report.FormatTable(rows)
	if r.findCell(llamaReuse, "past").firstTokenSeconds() != nil {
		text += "\n\n`--cache-reuse 256` is off by default. It shifts KV cache entries that were computed with the dropped turns in context, " +
			"so the model no longer answers the exact prompt. Only the rows that name it count it as a baseline."
	}
	return text
}

func (r results) describeMethod() string {
	s := r.Settings
	var builds []string
	var counts []int
	for _, c := range r.Cells {
		if c.firstTokenSeconds() != nil {
			builds, counts = append(builds, c.Build), append(counts, len(c.Samples))
		}
	}
	slices.Sort(builds)
	text := fmt.Sprintf("%s on %s; %s. One system runs at a time: they alternate within each workload, whenever one is idle. All are greedy, with a %d-token context, instructions of about %d tokens, "+
		"%d-word messages, answers of up to %d tokens and a %d-word document. ",
		s.Model, s.Machine, strings.Join(slices.Compact(builds), ", "), s.ContextSize, s.InstructionTokens, s.MessageWords, s.AnswerTokens, s.DocumentWords)
	if counts != nil {
		text += fmt.Sprintf("A cell has %d to %d timed turns; the p95 of fewer than 20 is the slowest. ", slices.Min(counts), slices.Max(counts))
	}
	text += fmt.Sprintf("The client times from sending a request to the first text. Before a timed turn it pauses for %g s after a start and %g s otherwise. ",
		s.ReadyPause.Seconds(), s.TurnPause.Seconds())
	if s.SkipIdle {
		text += "For every system, a pause ends early once its whole process tree has used no CPU for " + usage.IdleThreshold.String() + "; typing is never shortened. "
	} else {
		text += "Pauses run in full. "
	}
	return text + fmt.Sprintf("Drafts are typed at %g characters per second and sent at each keystroke, which lengthens a pause that is too short for them and leaves no idle moment in it. "+
		"Without drafts, Hearth gets no hint of a coming turn. With no pauses, a timed turn comes straight after a start or an answer; "+
		"new sessions, follow-ups and switches then go in pairs, with a pause before each pair. Baselines get the full history each time; beyond the context size, llama-server's client "+
		"drops the oldest turns, untimed. A tool's result is posted at once; Ollama cannot force a call. Long histories are seeded in one untimed turn. "+
		"Memory is the RSS of the process tree plus its snapshots, each counted once.", s.TypingSpeed)
}

func buildRow(label string, columns []system, formatCell func(system) string) []string {
	cells := []string{label}
	for _, s := range columns {
		cells = append(cells, formatCell(s))
	}
	return cells
}
