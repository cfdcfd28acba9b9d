package eval

import (
	"encoding/json/jsontext"
	"encoding/json/v2"
	"fmt"
	"math"
	"strings"
	"time"
)

// CaseResult is the outcome of one case.
type CaseResult struct {
	Name       string   `json:"name"`
	File       string   `json:"file"`
	Tags       []string `json:"tags"`
	Passed     bool     `json:"passed"`
	Failure    *Failure `json:"failure,omitzero"`
	Usage      Usage    `json:"usage"`
	Seconds    float64  `json:"seconds"`
	Transcript []Entry  `json:"transcript"`
}

// FormatResult returns a line for the case and, withTranscript, those of a failed case's transcript.
func FormatResult(r CaseResult, withTranscript bool) string {
	if r.Passed {
		return fmt.Sprintf("pass  %s (%.1f s)", r.Name, r.Seconds)
	}
	lines := []string{fmt.Sprintf("FAIL  %s (%.1f s), turn %d: %s: %s", r.Name, r.Seconds, r.Failure.Turn, r.Failure.Kind, r.Failure.Detail)}
	if withTranscript {
		for _, entry := range r.Transcript {
			lines = append(lines, entry.String())
		}
	}
	return strings.Join(lines, "\n    ")
}

// Report is the outcome of a run.
type Report struct {
	Model       string  `json:"model"`
	CaseCount   int     `json:"caseCount"`
	PassedCount int     `json:"passedCount"`
	Score       float64 `json:"score"`
	// Interval is the 95% Wilson interval of Score.
	Interval [2]float64   `json:"interval"`
	Failures map[Kind]int `json:"failures"`
	Usage    Usage        `json:"usage"`
	Seconds  float64      `json:"seconds"`
	Cases    []CaseResult `json:"cases"`
}

func newReport(model string, results []CaseResult, duration time.Duration) Report {
	report := Report{Model: model, CaseCount: len(results), Failures: map[Kind]int{}, Seconds: duration.Seconds(), Cases: results}
	for _, result := range results {
		report.Usage.add(result.Usage)
		if result.Passed {
			report.PassedCount++
		} else {
			report.Failures[result.Failure.Kind]++
		}
	}
	report.Score = float64(report.PassedCount) / float64(max(report.CaseCount, 1))
	report.Interval = computeWilsonInterval(report.PassedCount, report.CaseCount)
	return report
}

// computeWilsonInterval returns the 95% interval of a proportion.
func computeWilsonInterval(successCount, trialCount int) [2]float64 {
	if trialCount == 0 {
		return [2]float64{0, 1}
	}
	const z = 1.959964
	successes, trials := float64(successCount), float64(trialCount)
	center := (successes + z*z/2) / (trials + z*z)
	margin := z * math.Sqrt(successes*(trials-successes)/trials+z*z/4) / (trials + z*z)
	return [2]float64{max(center-margin, 0), min(center+margin, 1)}
}

// FormatScore returns the score and its interval as percentages.
func (r Report) FormatScore() string {
	return fmt.Sprintf("%.0f%% (%.0f%% to %.0f%%)", 100*r.Score, 100*r.Interval[0], 100*r.Interval[1])
}

// FormatSummary returns the failures by kind, the score, the tokens and the time.
func (r Report) FormatSummary() string {
	var summary strings.Builder
	for _, kind := range Kinds {
		if count := r.Failures[kind]; count > 0 {
			fmt.Fprintf(&summary, "%5d  %s\n", count, kind)
		}
	}
	fmt.Fprintf(&summary, "Score:  %d of %d cases, %s with 95%% confidence\n", r.PassedCount, r.CaseCount, r.FormatScore())
	fmt.Fprintf(&summary, "Tokens: %d prefilled, %d cached, %d decoded\n", r.Usage.Prefilled, r.Usage.Cached, r.Usage.Decoded)
	fmt.Fprintf(&summary, "Time:   %.1f s for %d model calls, %d of them from the reply cache\n", r.Seconds, r.Usage.ModelCalls, r.Usage.ReplayedCalls)
	return summary.String()
}

// EncodeJSON returns a report, or a collection of reports, as indented JSON.
func EncodeJSON(reports any) ([]byte, error) {
	data, err := json.Marshal(reports, jsontext.WithIndent("  "), jsontext.AllowInvalidUTF8(true), json.Deterministic(true))
	return append(data, '\n'), err
}
