package main

import (
	"encoding/xml"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"hearth/bench/internal/report"
)

func newTimedCell(system, workload string, seconds float64) cell {
	return cell{System: system, Workload: workload, Samples: []sample{{FirstToken: seconds}}}
}

// newCompleteResults has every cell: the best baseline takes 5 s and Hearth 1 s.
func newCompleteResults() results {
	r := results{Cells: []cell{
		{System: hearth, Workload: "memory", PeakBytes: 600},
		{System: llamaSlots, Workload: "memory", PeakBytes: 2000}, {System: llamaTuned, Workload: "memory", PeakBytes: 1000},
	}}
	for _, w := range slices.Concat(chatWorkloads, addNoPausePrefix(chatWorkloads)) {
		for system, seconds := range map[string]float64{llamaDefault: 9, llamaSlots: 5, llamaTuned: 8, ollama: 7, hearth: 1, hearthDrafts: 1} {
			r.Cells = append(r.Cells, newTimedCell(system, w, seconds))
		}
	}
	return r
}

func TestSummaryRatios(t *testing.T) {
	failed := newTimedCell(hearth, "new", 1)
	failed.Error = "connection refused"
	// The order is that of computeSummaryRatios: report.ComputeMean, lowest, drafts, no pauses, two for memory, two with --cache-reuse.
	for name, c := range map[string]struct {
		override cell
		expected string
	}{
		"no override":               {cell{}, "5.00,5.00,5.00,5.00,0.300,0.600"},
		"one slow workload":         {newTimedCell(hearth, "new", 6), "3.49,0.833,5.00,5.00,0.300,0.600"},
		"the best baseline counts":  {newTimedCell(ollama, "past", 0.1), "2.29,0.100,0.100,5.00,0.300,0.600"},
		"the tuned baseline counts": {newTimedCell(llamaTuned, noPausePrefix+"new", 0.9), "5.00,5.00,5.00,0.900,0.300,0.600"},
		"slow with drafts":          {newTimedCell(hearthDrafts, "new", 1.25), "5.00,5.00,4.00,5.00,0.300,0.600"},
		"slow without pauses":       {newTimedCell(hearth, noPausePrefix+"past", 5.3), "5.00,5.00,5.00,0.943,0.300,0.600"},
		"more memory":               {cell{System: hearth, Workload: "memory", PeakBytes: 800}, "5.00,5.00,5.00,5.00,0.400,0.800"},
		"a smaller baseline":        {cell{System: llamaSlots, Workload: "memory", PeakBytes: 1200}, "5.00,5.00,5.00,5.00,0.500,0.600"},
		"a failed cell":             {failed, ",,5.00,5.00,0.300,0.600"},
		"cache reuse is separate":   {newTimedCell(llamaReuse, "past", 1), "5.00,5.00,5.00,5.00,0.300,0.600,3.62,1.00"},
	} {
		r := newCompleteResults()
		r.Cells = append(r.Cells, c.override)
		var values []string
		for _, ratio := range r.computeSummaryRatios() {
			values = append(values, report.FormatNumber(ratio.value, ""))
		}
		if actual := strings.Join(values, ","); actual != c.expected {
			t.Errorf("%s: got %s, expected %s", name, actual, c.expected)
		}
	}
}

func TestReportNamesAFailedBaseline(t *testing.T) {
	r := newCompleteResults()
	r.Settings.Model = "a<b&c.gguf"
	r.Cells = append(r.Cells, cell{System: llamaSlots, Workload: "new", Error: "connection refused"})
	for _, expected := range []string{"| 9.00 (9.00) | failed | 8.00 (8.00) | 7.00 (7.00) | 1.00 (1.00) | 1.00 (1.00) | 7.00x | 7.00x |", "have no samples: llama-slots on new."} {
		if !strings.Contains(r.renderMarkdown(), expected) {
			t.Errorf("no %q in\n%s", expected, r.renderMarkdown())
		}
	}
	var chart struct {
		Rects []struct{} `xml:"rect"`
	}
	const background, legend, bars = 1, 6, 29
	if err := xml.Unmarshal([]byte(r.renderChart()), &chart); err != nil || len(chart.Rects) != background+legend+bars {
		t.Errorf("the chart has %d rectangles; error %v", len(chart.Rects), err)
	}
}

func TestMerge(t *testing.T) {
	writeResults := func(r results) string {
		stem := filepath.Join(t.TempDir(), "run")
		if err := r.writeJSON(stem); err != nil {
			t.Fatal(err)
		}
		return stem + ".json"
	}
	first := writeResults(newCompleteResults())
	merged, err := loadResults([]string{first, writeResults(results{Cells: []cell{newTimedCell(hearth, "new", 2)}})})
	if actual := merged.computeSpeedups(hearth, exactBaselines, "new", "past"); err != nil || !slices.Equal(actual, []float64{2.5, 5}) || len(merged.Cells) != len(newCompleteResults().Cells) {
		t.Errorf("ratios %v of %d cells; error %v", actual, len(merged.Cells), err)
	}
	if _, err := loadResults([]string{first, writeResults(results{Settings: settings{ContextSize: 512}})}); err == nil {
		t.Error("runs with different context sizes were merged")
	}
}
