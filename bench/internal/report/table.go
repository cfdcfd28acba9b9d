package report

import (
	"math"
	"slices"
	"strconv"
	"strings"
)

// FormatTable returns a Markdown table whose first row is the header.
func FormatTable(rows [][]string) string {
	var lines []string
	for _, cells := range rows {
		lines = append(lines, "| "+strings.Join(cells, " | ")+" |")
	}
	return strings.Join(slices.Insert(lines, 1, "|---|"+strings.Repeat("--:|", len(rows[0])-1)), "\n")
}

// FormatNumber formats v with about three significant digits. It returns "" for NaN.
func FormatNumber(v float64, unit string) string {
	if math.IsNaN(v) {
		return ""
	}
	decimals := 0
	for _, limit := range []float64{100, 10, 1} {
		if v < limit {
			decimals++
		}
	}
	return strconv.FormatFloat(v, 'f', decimals, 64) + unit
}
