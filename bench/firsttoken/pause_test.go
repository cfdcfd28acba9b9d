package main

import (
	"context"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"hearth/bench/internal/usage"
)

func TestPause(t *testing.T) {
	const s = time.Second
	for name, c := range map[string]struct {
		skipIdle              bool
		busy, pause, expected time.Duration
		typed                 string
		yieldCount            int
	}{
		"idle":                     {true, 0, 10 * s, usage.IdleThreshold, "", 1},
		"busy for a while":         {true, 3 * s, 10 * s, 3*s + usage.IdleThreshold, "", 1},
		"always busy":              {true, time.Hour, 10 * s, 10 * s, "", 0},
		"no pause":                 {true, 0, 0, 0, "", 0},
		"in full":                  {false, 0, 10 * s, 10 * s, "", 1},
		"typing in full":           {false, 0, 10 * s, 10 * s, "abc", 1},
		"typing is not shortened":  {true, 0, 10 * s, 3*s + usage.IdleThreshold, "abc", 1},
		"typing extends the pause": {true, 0, 2 * s, 3 * s, "abc", 0},
	} {
		synctest.Test(t, func(t *testing.T) {
			start := time.Now()
			p := pauser{skipIdle: c.skipIdle, keystrokeInterval: s, readCPUSeconds: func() float64 { return min(time.Since(start), c.busy).Seconds() }}
			yieldCount := 0
			p.yield = func() { yieldCount++ }
			var drafts []string
			err := p.simulateTyping(t.Context(), c.pause, "", c.typed, func(_ context.Context, text string) error {
				drafts = append(drafts, text)
				return nil
			})
			if elapsed := time.Since(start); err != nil || elapsed != c.expected {
				t.Errorf("%s: took %v, expected %v; error %v", name, elapsed, c.expected, err)
			}
			if yieldCount != c.yieldCount {
				t.Errorf("%s: %d yields, expected %d", name, yieldCount, c.yieldCount)
			}
			if c.typed != "" && !slices.Equal(drafts, []string{"a", "ab", "abc"}) {
				t.Errorf("%s: drafts %q", name, drafts)
			}
		})
	}
}

func TestInterleave(t *testing.T) {
	var order string
	newJob := func(name string, n int) job {
		return func(yield func()) {
			for range n - 1 {
				order += name
				yield()
			}
			order += name
		}
	}
	interleaveJobs([]job{newJob("a", 4), newJob("b", 1), newJob("c", 3), newJob("d", 3)})
	if expected := "abcd" + "dca" + "acd" + "a"; order != expected {
		t.Errorf("ran %s, expected %s", order, expected)
	}
}
