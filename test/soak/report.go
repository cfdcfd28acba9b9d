package main

import (
	"fmt"
	"log"
	"maps"
	"slices"
	"sync"
	"time"
)

// The counters that checks depend on.
const (
	acceptedCounter = "turns accepted"
	evictedCounter  = "sessions found evicted"
)

// report collects the run's statistics and failures. mu guards all fields.
type report struct {
	mu           sync.Mutex
	counts       map[string]int
	latencies    map[string][]time.Duration
	summaryLines []string
	failureCount int
}

func newReport() *report {
	return &report{counts: map[string]int{}, latencies: map[string][]time.Duration{}}
}

func (r *report) incrementCounter(name string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.counts[name]++
}

func (r *report) readCounter(name string) int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.counts[name]
}

func (r *report) recordLatency(name string, startTime time.Time) {
	elapsed := time.Since(startTime)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.latencies[name] = append(r.latencies[name], elapsed)
}

func (r *report) addSummaryLine(format string, args ...any) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.summaryLines = append(r.summaryLines, fmt.Sprintf(format, args...))
}

// recordFailure counts a failed check, and logs the first 20.
func (r *report) recordFailure(err error) {
	r.mu.Lock()
	r.failureCount++
	shouldLog := r.failureCount <= 20
	r.mu.Unlock()
	if shouldLog {
		log.Printf("FAIL %.1000v", err)
	}
}

func (r *report) checkCondition(condition bool, format string, args ...any) {
	if !condition {
		r.recordFailure(fmt.Errorf(format, args...))
	}
}

// printResults must be called after all goroutines have ended. It reports whether every check passed.
func (r *report) printResults() bool {
	fmt.Printf("%d clients on %d ids for %s, seed %d\n", *clientCount, *sessionCount, *duration, *seed)
	for _, name := range slices.Sorted(maps.Keys(r.counts)) {
		fmt.Printf("%9d  %s\n", r.counts[name], name)
	}
	for _, name := range slices.Sorted(maps.Keys(r.latencies)) {
		latencies := slices.Sorted(slices.Values(r.latencies[name]))
		computePercentile := func(percent int) time.Duration {
			return latencies[(len(latencies)-1)*percent/100].Round(100 * time.Microsecond)
		}
		fmt.Printf("%s: median %s, 99th percentile %s, maximum %s\n", name, computePercentile(50), computePercentile(99), computePercentile(100))
	}
	for _, line := range r.summaryLines {
		fmt.Println(line)
	}
	fmt.Printf("failed checks: %d\n", r.failureCount)
	return r.failureCount == 0
}
