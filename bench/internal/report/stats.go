// Package report has the statistics, tables and charts of the benchmarks.
package report

import (
	"math"
	"slices"
)

// NaN means "not measured". It propagates to every derived figure, so that no
// aggregate is computed from incomplete data.

// ComputeMedian returns NaN for no values.
func ComputeMedian(values []float64) float64 {
	if len(values) == 0 {
		return math.NaN()
	}
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

// ComputeP95 is by nearest rank, so of fewer than 20 values it is the largest.
func ComputeP95(values []float64) float64 {
	if len(values) == 0 {
		return math.NaN()
	}
	return slices.Sorted(slices.Values(values))[(95*len(values)+99)/100-1]
}

// ComputeMean returns NaN for no values.
func ComputeMean(values []float64) float64 {
	sum := 0.0
	for _, v := range values {
		sum += v
	}
	return sum / float64(len(values))
}

// ComputeGeometricMean returns NaN if any value is NaN.
func ComputeGeometricMean(values []float64) float64 {
	logs := make([]float64, len(values))
	for i, v := range values {
		logs[i] = math.Log(v)
	}
	return math.Exp(ComputeMean(logs))
}
