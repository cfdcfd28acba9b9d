package main

import (
	"fmt"
	"strings"

	"hearth/internal/eval"
)

// formatComparison returns a Markdown table with a column for each system.
func formatComparison(systems []string, reports map[string]eval.Report) string {
	var table strings.Builder
	writeRow := func(label string, getCell func(eval.Report) any) {
		fmt.Fprintf(&table, "| %-30s |", label)
		for _, system := range systems {
			fmt.Fprintf(&table, " %18v |", getCell(reports[system]))
		}
		table.WriteString("\n")
	}
	fmt.Fprintf(&table, "| %-30s |", "")
	for _, system := range systems {
		fmt.Fprintf(&table, " %18s |", system)
	}
	table.WriteString("\n|---|" + strings.Repeat("--:|", len(systems)) + "\n")
	for _, kind := range eval.Kinds {
		writeRow(string(kind), func(r eval.Report) any { return r.Failures[kind] })
	}
	writeRow("failed", func(r eval.Report) any { return fmt.Sprintf("%d of %d", countFailures(r), r.CaseCount) })
	writeRow("score (95% interval)", func(r eval.Report) any { return r.FormatScore() })
	writeRow("model calls", func(r eval.Report) any { return r.Usage.ModelCalls })
	writeRow("prefilled tokens", func(r eval.Report) any { return r.Usage.Prefilled })
	writeRow("cached tokens", func(r eval.Report) any { return r.Usage.Cached })
	writeRow("decoded tokens", func(r eval.Report) any { return r.Usage.Decoded })
	writeRow("tokens computed in this run", func(r eval.Report) any { return r.Usage.Computed })
	writeRow("seconds of this run", func(r eval.Report) any { return fmt.Sprintf("%.0f", r.Seconds) })
	if plain, hearth := reports[plainSystem], reports[hearthSystem]; plain.CaseCount == hearth.CaseCount && countFailures(plain) > 0 {
		hearthOnly, plainOnly := 0, 0
		for i, result := range hearth.Cases {
			switch plainPassed := plain.Cases[i].Passed; {
			case plainPassed && !result.Passed:
				hearthOnly++
			case !plainPassed && result.Passed:
				plainOnly++
			}
		}
		fmt.Fprintf(&table, "\nHearth's failures are %.2fx the plain loop's. Cases that only Hearth fails: %d. Only the plain loop: %d.\n",
			float64(countFailures(hearth))/float64(countFailures(plain)), hearthOnly, plainOnly)
	}
	return table.String()
}

func countFailures(r eval.Report) int { return r.CaseCount - r.PassedCount }
