package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"slices"
	"time"

	"hearth/api"
	"hearth/test/reliability/probe"
)

const (
	mib              = 1 << 20
	residentMetric   = "process_resident_memory_bytes"
	goroutinesMetric = "go_goroutines"
	openFilesMetric  = "process_open_fds"
	// Keys of purged sessions stay 5 minutes, so memory may grow for that long.
	minSteadyStateDuration = 10 * time.Minute
	// Idle connections to a remote engine close after 90 s.
	baselineTimeout = 2 * time.Minute
)

type sample struct {
	api.Status
	metrics map[string]float64
}

// serverMonitor samples /status and /metrics, over one connection.
type serverMonitor struct {
	*probe.Client
	*report
	baseline sample
	samples  []sample
}

func (m *serverMonitor) readSample() (currentSample sample, err error) {
	if currentSample.Status, err = m.FetchStatus(); err == nil {
		currentSample.metrics, err = m.FetchMetrics()
	}
	return currentSample, err
}

// recordBaseline samples an idle server that has served one turn.
func (m *serverMonitor) recordBaseline() error {
	turn, err := probe.DoJSON[api.Turn](m.Client, "POST /single-turn/wait", message{text: "Hello"}.requestBody())
	if err != nil {
		return err
	}
	if turn.Error != nil {
		return errors.New(turn.Error.Detail)
	}
	m.incrementCounter(acceptedCounter)
	time.Sleep(time.Second) // for the idle work that follows a turn
	if m.baseline, err = m.readSample(); err == nil && m.baseline.metrics[residentMetric] == 0 {
		err = errors.New("this system does not report a process's memory")
	}
	return err
}

// collectSamples samples until ctx ends, and checks the configured limits on each sample.
func (m *serverMonitor) collectSamples(ctx context.Context) {
	ticker := time.NewTicker(min(time.Second, *duration/40))
	defer ticker.Stop()
	for ctx.Err() == nil {
		currentSample, err := m.readSample()
		if err != nil {
			m.recordFailure(err)
			return
		}
		m.checkCondition(currentSample.Sessions.Count <= currentSample.Sessions.MaxCount && currentSample.Sessions.Bytes <= currentSample.Sessions.MaxBytes, "sessions exceed their limits: %+v", currentSample.Sessions)
		m.checkCondition(currentSample.Cache.Bytes <= currentSample.Cache.MaxBytes, "the cache exceeds its limit: %+v", currentSample.Cache)
		m.samples = append(m.samples, currentSample)
		if len(m.samples)%60 == 0 {
			log.Printf("%d turns, %.0f MiB resident, %.0f goroutines", m.readCounter(acceptedCounter), currentSample.metrics[residentMetric]/mib, currentSample.metrics[goroutinesMetric])
		}
		<-ticker.C
	}
}

// sortedValues returns the result of extractValue for each sample, sorted.
func sortedValues(samples []sample, extractValue func(sample) float64) (values []float64) {
	for _, currentSample := range samples {
		values = append(values, extractValue(currentSample))
	}
	slices.Sort(values)
	return values
}

func selectMetric(name string) func(sample) float64 {
	return func(currentSample sample) float64 { return currentSample.metrics[name] }
}

func (m *serverMonitor) findPeak(extractValue func(sample) float64) float64 {
	return slices.Max(sortedValues(m.samples, extractValue))
}

// checkTotals checks the run as a whole, once the clients have stopped.
func (m *serverMonitor) checkTotals() error {
	var finalSample sample
	var err error
	isIdle := probe.WaitUntil(time.Minute, func() bool { finalSample, err = m.readSample(); return err != nil || finalSample.Sessions.Turns == 0 })
	if err != nil || len(m.samples) < 4 {
		return errors.Join(fmt.Errorf("there are %d samples", len(m.samples)), err)
	}
	endedTurnCount := int(finalSample.metrics["hearth_turns_total"])
	m.checkCondition(isIdle && endedTurnCount == m.readCounter(acceptedCounter), "%d turns were accepted; Hearth has ended %d and has %d left", m.readCounter(acceptedCounter), endedTurnCount, finalSample.Sessions.Turns)
	m.checkCondition(m.readCounter(evictedCounter) <= int(finalSample.Sessions.Evictions), "%d sessions were lost, and only %d were evicted", m.readCounter(evictedCounter), finalSample.Sessions.Evictions)
	m.checkCondition(m.readCounter("histories compared") > 0, "no history was compared")
	m.checkCondition(finalSample.Model.Restarts == 0, "the runtime restarted %d times", finalSample.Model.Restarts)
	m.addSummaryLine("Hearth counts %d turns, %d evictions and %.0f s of its own CPU", endedTurnCount, finalSample.Sessions.Evictions, finalSample.metrics["process_cpu_seconds_total"])

	var quarterMedians [4]float64
	for i := range quarterMedians {
		values := sortedValues(m.samples[i*len(m.samples)/4:(i+1)*len(m.samples)/4], selectMetric(residentMetric))
		quarterMedians[i] = values[len(values)/2] / mib
	}
	// The garbage collector lets the heap reach twice its live size: history, 12 MiB of
	// retired keys, and each client's connections.
	peakMiB := m.findPeak(selectMetric(residentMetric)) / mib
	limitMiB := (m.baseline.metrics[residentMetric] + 2*float64(finalSample.Sessions.MaxBytes+12*mib+int64(*clientCount)*128<<10)) / mib
	m.checkCondition(peakMiB <= limitMiB, "resident memory reached %.0f MiB, above the limit of %.0f", peakMiB, limitMiB)
	m.checkCondition(*duration < minSteadyStateDuration || quarterMedians[3] <= 1.1*quarterMedians[2], "resident memory is still growing: %.0f MiB", quarterMedians)
	m.addSummaryLine("resident MiB: %.0f idle, medians by quarter %.0f, peak %.0f, limit %.0f", m.baseline.metrics[residentMetric]/mib, quarterMedians, peakMiB, limitMiB)
	m.addSummaryLine("history: peak %.2f of %d MiB", m.findPeak(selectMetric("hearth_history_bytes"))/mib, finalSample.Sessions.MaxBytes/mib)
	if *model != "" {
		peakSnapshots := m.findPeak(func(currentSample sample) float64 { return float64(currentSample.Cache.Snapshots) })
		m.addSummaryLine("cache: peak %.1f of %d MiB, up to %.0f snapshots; %.0f%% of prompt tokens were cached", m.findPeak(selectMetric("hearth_cache_bytes"))/mib,
			finalSample.Cache.MaxBytes/mib, peakSnapshots, 100*finalSample.metrics["hearth_cached_tokens_total"]/finalSample.metrics["hearth_prompt_tokens_total"])
	}
	return nil
}

// waitForBaseline checks that a server with no sessions and no clients has released its resources.
func (m *serverMonitor) waitForBaseline() (err error) {
	var finalSample sample
	atBaseline := probe.WaitUntil(baselineTimeout, func() bool {
		finalSample, err = m.readSample()
		return err != nil || finalSample.metrics[goroutinesMetric] <= m.baseline.metrics[goroutinesMetric] && finalSample.metrics[openFilesMetric] <= m.baseline.metrics[openFilesMetric]
	})
	if err != nil {
		return err
	}
	m.checkCondition(atBaseline, "goroutines or descriptors did not return to the baseline")
	sessions := finalSample.Sessions
	m.checkCondition(sessions.Count+sessions.Turns+sessions.QueuedTurns+sessions.Readers+finalSample.Cache.WarmSessions == 0 && sessions.Bytes == 0, "after DELETE /sessions: %+v, %+v", sessions, finalSample.Cache)
	for _, name := range []string{goroutinesMetric, openFilesMetric} {
		m.addSummaryLine("%s: %.0f idle, peak %.0f, %.0f at the end", name, m.baseline.metrics[name], m.findPeak(selectMetric(name)), finalSample.metrics[name])
	}
	return nil
}
