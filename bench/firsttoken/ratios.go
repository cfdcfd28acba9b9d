package main

import (
	"math"
	"slices"

	"hearth/bench/internal/report"
	"hearth/bench/internal/usage"
)

var (
	// exactBaselines answer the exact prompt that they are sent.
	exactBaselines = []string{llamaDefault, llamaSlots, llamaTuned, ollama}
	allBaselines   = append(slices.Clip(exactBaselines), llamaReuse)
)

// computeSpeedups returns, for each workload, the lowest median time to the first
// token among the measured baselines, divided by that of system.
func (r results) computeSpeedups(system string, baselines []string, workloads ...string) (ratios []float64) {
	for _, w := range workloads {
		minLatency := math.NaN()
		for _, baseline := range baselines {
			if m := report.ComputeMedian(r.findCell(baseline, w).firstTokenSeconds()); math.IsNaN(minLatency) || m < minLatency {
				minLatency = m
			}
		}
		ratios = append(ratios, minLatency/report.ComputeMedian(r.findCell(system, w).firstTokenSeconds()))
	}
	return ratios
}

func (r results) getPeakMiB(system string) float64 {
	c := r.findCell(system, "memory")
	if c.Error != "" || c.PeakBytes == 0 {
		return math.NaN()
	}
	return float64(c.PeakBytes) / usage.Mebibyte
}

type summaryRatio struct {
	title string
	value float64
}

// computeSummaryRatios aggregates the chat workloads and the memory workload.
func (r results) computeSummaryRatios() []summaryRatio {
	noDrafts := r.computeSpeedups(hearth, exactBaselines, chatWorkloads...)
	ratios := []summaryRatio{
		{"No drafts: geometric mean of the chat workloads", report.ComputeGeometricMean(noDrafts)},
		{"No drafts: lowest of the chat workloads", slices.Min(noDrafts)},
		{"Drafts: lowest of the chat workloads", slices.Min(r.computeSpeedups(hearthDrafts, exactBaselines, chatWorkloads...))},
		{"No pauses: lowest of the chat workloads", slices.Min(r.computeSpeedups(hearth, exactBaselines, addNoPausePrefix(chatWorkloads)...))},
		{"Peak memory over that of a slot each", r.getPeakMiB(hearth) / r.getPeakMiB(llamaSlots)},
		{"Peak memory over that of a slot each with Hearth's flags", r.getPeakMiB(hearth) / r.getPeakMiB(llamaTuned)},
	}
	if r.findCell(llamaReuse, "past").firstTokenSeconds() == nil {
		return ratios
	}
	return append(ratios,
		summaryRatio{"No drafts: geometric mean, counting --cache-reuse", report.ComputeGeometricMean(r.computeSpeedups(hearth, allBaselines, chatWorkloads...))},
		summaryRatio{"Drafts: lowest, counting --cache-reuse", slices.Min(r.computeSpeedups(hearthDrafts, allBaselines, chatWorkloads...))})
}

// findMissingBaselines returns the baseline cells that a ratio needs and that have no samples.
func (r results) findMissingBaselines() (missing []string) {
	for _, s := range systems {
		for _, w := range slices.Concat(chatWorkloads, addNoPausePrefix(chatWorkloads)) {
			if slices.Contains(exactBaselines, s.name) && s.supportsWorkload(w) && r.findCell(s.name, w).firstTokenSeconds() == nil && r.findCell(hearth, w).firstTokenSeconds() != nil {
				missing = append(missing, s.name+" on "+w)
			}
		}
	}
	return missing
}
