package report

import (
	"math"
	"testing"
)

func TestStatistics(t *testing.T) {
	var descending []float64
	for i := range 40 {
		descending = append(descending, float64(40-i))
	}
	for name, c := range map[string][2]float64{
		"odd median":     {ComputeMedian([]float64{9, 1, 2}), 2},
		"even median":    {ComputeMedian([]float64{9, 1, 2, 4}), 3},
		"p95 of 5":       {ComputeP95([]float64{3, 9, 1, 2, 4}), 9},
		"p95 of 20":      {ComputeP95(descending[20:]), 19},
		"p95 of 40":      {ComputeP95(descending), 38},
		"geometric mean": {ComputeGeometricMean([]float64{0.5, 32}), 4},
	} {
		if !(math.Abs(c[0]-c[1]) < 1e-9) {
			t.Errorf("%s = %v, expected %v", name, c[0], c[1])
		}
	}
	for _, f := range []func([]float64) float64{ComputeMedian, ComputeP95, ComputeMean, ComputeGeometricMean} {
		if actual := f(nil); !math.IsNaN(actual) {
			t.Errorf("a statistic of no values is %v, expected NaN", actual)
		}
	}
}
