package main

import (
	"context"
	"time"

	"hearth/bench/internal/usage"
)

// pauser simulates a user's reading and typing time.
type pauser struct {
	skipIdle          bool
	keystrokeInterval time.Duration
	readCPUSeconds    func() float64 // the server's cumulative CPU time
	yield             func()
}

// waitForPause sleeps for pause or, with skipIdle, until the server is idle. An idle
// server gains nothing from more time, so it yields to the other systems.
func (p pauser) waitForPause(ctx context.Context, pause time.Duration) error {
	end := time.Now().Add(pause)
	idle, err := usage.WaitUntilIdle(ctx, p.readCPUSeconds, end)
	if idle {
		p.yield()
	}
	if err != nil || idle && p.skipIdle {
		return err
	}
	return usage.SleepUntil(ctx, end)
}

// simulateTyping ends the pause with keystrokes: one draft for pasted, one for each
// character of typed, then Enter. It extends a pause that is too short for them.
func (p pauser) simulateTyping(ctx context.Context, pause time.Duration, pasted, typed string, sendDraft func(context.Context, string) error) error {
	var drafts []string
	if pasted != "" {
		drafts = append(drafts, pasted)
	}
	text := pasted
	for _, r := range typed {
		text += string(r)
		drafts = append(drafts, text)
	}
	if err := p.waitForPause(ctx, pause-time.Duration(len(drafts))*p.keystrokeInterval); err != nil {
		return err
	}
	start := time.Now()
	for i, text := range drafts {
		if err := sendDraft(ctx, text); err != nil {
			return err
		}
		if err := usage.SleepUntil(ctx, start.Add(time.Duration(i+1)*p.keystrokeInterval)); err != nil {
			return err
		}
	}
	return nil
}
