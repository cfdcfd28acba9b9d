package main

import (
	"context"
	"fmt"
	"slices"
	"time"

	"hearth/bench/internal/harness"
	"hearth/bench/internal/report"
	"hearth/bench/internal/usage"
)

// measureStartup measures Hearth's time to listen and to be ready, and its idle memory.
func (b *benchmark) measureStartup(ctx context.Context) error {
	labels := []string{"Milliseconds to the ready line", "Milliseconds to a ready model", "Hearth's own RSS when idle, MiB", "With its runtime and snapshots, MiB"}
	measurements := make([][]float64, len(labels))
	for round := range b.turnCount {
		h, err := b.harness.StartHearth(ctx, generateInstructions(b.InstructionTokens))
		if err != nil {
			return err
		}
		_, err = usage.WaitUntilIdle(ctx, func() float64 { return usage.ReadTreeCPUSeconds(h.Pid) }, time.Now().Add(b.ReadyPause))
		actual := []float64{
			h.ListenLatency.Seconds() * 1000, h.ReadyLatency.Seconds() * 1000,
			float64(usage.ReadResidentBytes(h.Pid, nil)) / usage.Mebibyte, float64(usage.ReadTreeMemoryBytes(h.Pid)) / usage.Mebibyte,
		}
		h.Stop()
		if err != nil {
			return err
		}
		harness.LogProgress("start %d: listening in %.1f ms, ready in %.0f ms; %.1f MiB, %.0f MiB in total", round+1, actual[0], actual[1], actual[2], actual[3])
		for i, v := range actual {
			measurements[i] = append(measurements[i], v)
		}
	}
	rows := [][]string{{"", "Median", "Maximum"}}
	for i, label := range labels {
		rows = append(rows, []string{label, report.FormatNumber(report.ComputeMedian(measurements[i]), ""), report.FormatNumber(slices.Max(measurements[i]), "")})
	}
	fmt.Printf("%s\n\n%s on %s; %d starts.\n", report.FormatTable(rows), b.Model, b.Machine, b.turnCount)
	return nil
}
