package main

import (
	"hearth/bench/internal/report"
)

// renderChart draws the median of each paused workload.
func (r results) renderChart() string {
	chart := report.Chart{Title: "Median time to the first token", Subtitle: r.Settings.Model + " on " + r.Settings.Machine}
	for _, w := range pausedWorkloads {
		chart.Groups = append(chart.Groups, workloadTitles[w])
	}
	for _, s := range r.listMeasuredSystems(pausedWorkloads) {
		series := report.Series{Title: s.title, Color: s.color}
		for _, w := range pausedWorkloads {
			series.Seconds = append(series.Seconds, report.ComputeMedian(r.findCell(s.name, w).firstTokenSeconds()))
		}
		chart.Series = append(chart.Series, series)
	}
	return chart.RenderSVG()
}
