package main

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"

	"hearth/bench/internal/harness"
)

// compareSystems runs every selected workload on every selected system. A cell that
// fails is recorded, and the remaining ones run on a new server.
func (b *benchmark) compareSystems(ctx context.Context) error {
	runResults := results{Settings: b.settings}
	if err := runResults.writeJSON(b.outputStem); err != nil {
		return err
	}
	if slices.Contains(b.systems, hearth) || slices.Contains(b.systems, hearthDrafts) {
		if err := b.harness.BuildHearth(); err != nil {
			return err
		}
	}
	if slices.Contains(b.systems, ollama) {
		if err := b.harness.PrepareOllama(ctx, b.ollamaPath); err != nil {
			return err
		}
	}
	harness.LogProgress("%s on %s; results go to %s.json", b.Model, b.Machine, b.outputStem)
	var runners []*systemRunner
	for _, s := range systems {
		if slices.Contains(b.systems, s.name) {
			r := &systemRunner{benchmark: b, system: s}
			defer r.stopServer()
			runners = append(runners, r)
		}
	}
	for _, w := range workloads {
		if !slices.Contains(b.workloads, w.name) {
			continue
		}
		var jobs []job
		for _, r := range runners {
			if r.system.supportsWorkload(w.name) {
				jobs = append(jobs, func(yield func()) { runResults.Cells = append(runResults.Cells, r.measureWorkload(ctx, w, yield)) })
			}
		}
		interleaveJobs(jobs)
		if ctx.Err() != nil {
			return fmt.Errorf("interrupted; the finished workloads are in %s.json", b.outputStem)
		}
		if err := runResults.writeJSON(b.outputStem); err != nil {
			return err
		}
	}
	errs := []error{runResults.writeReport(b.outputStem)}
	for _, c := range runResults.Cells {
		if c.Error != "" {
			errs = append(errs, fmt.Errorf("%s failed on %s: %s", c.System, c.Workload, c.Error))
		}
	}
	return errors.Join(errs...)
}

// job is a coroutine that calls yield at each point where other jobs may run.
type job func(yield func())

// interleaveJobs runs the jobs one at a time, each up to its next yield, so that
// variation in machine speed affects all. Every round reverses their order.
func interleaveJobs(jobs []job) {
	var steps []func() (struct{}, bool)
	for _, j := range jobs {
		step, stop := iter.Pull(func(suspend func(struct{}) bool) { j(func() { suspend(struct{}{}) }) })
		defer stop()
		steps = append(steps, step)
	}
	for len(steps) > 0 {
		var unfinished []func() (struct{}, bool)
		for _, step := range steps {
			if _, hasMore := step(); hasMore {
				unfinished = append(unfinished, step)
			}
		}
		steps = unfinished
		slices.Reverse(steps)
	}
}
