package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"hearth/bench/internal/chat"
	"hearth/bench/internal/harness"
	"hearth/bench/internal/usage"
)

const turnTimeout = 5 * time.Minute

// systemRunner runs the workloads on one system.
type systemRunner struct {
	*benchmark
	system system
	cell   cell   // being measured
	yield  func() // lets the other systems run; call it only while this one is idle

	// These live as long as the server. Workloads share seeded conversations,
	// since seeding takes longer than most timed turns.
	server           *server
	conversations    []chat.Conversation
	longConversation chat.Conversation
}

// measureWorkload runs a workload, and returns once the system is idle again.
func (r *systemRunner) measureWorkload(ctx context.Context, w workload, yield func()) cell {
	r.cell, r.yield = cell{System: r.system.name, Workload: w.name}, yield
	err := w.run(r, ctx)
	if err == nil && r.server != nil {
		_, err = usage.WaitUntilIdle(ctx, r.readCPUSeconds, time.Now().Add(turnTimeout))
	}
	if err == nil {
		harness.LogProgress("%s %s: %s", r.system.name, w.name, r.cell.formatSummary())
		return r.cell
	}
	r.cell.Error = err.Error()
	if ctx.Err() == nil {
		harness.LogProgress("%s %s FAILED: %v", r.system.name, w.name, err)
		if r.server != nil {
			harness.LogProgress("last lines of the server log:\n%s", r.server.ReadLog())
		}
	}
	r.stopServer()
	return r.cell
}

func (r *systemRunner) stopServer() {
	if r.server != nil {
		r.server.Stop()
	}
	r.server, r.conversations, r.longConversation = nil, nil, nil
}

// ensureServer starts the server if none is running.
func (r *systemRunner) ensureServer(ctx context.Context) (err error) {
	if r.server == nil {
		r.server, err = r.startServer(ctx, r.system.name)
	}
	return err
}

func (r *systemRunner) openConversation(ctx context.Context, config chat.Config) (chat.Conversation, error) {
	if err := r.ensureServer(ctx); err != nil {
		return nil, err
	}
	config.MaxTokens = max(config.MaxTokens, r.AnswerTokens)
	return r.server.openConversation(config), nil
}

// seedConversation opens a conversation and runs one untimed turn in it.
func (r *systemRunner) seedConversation(ctx context.Context, config chat.Config, text string) (chat.Conversation, error) {
	c, err := r.openConversation(ctx, config)
	if err != nil {
		return nil, err
	}
	_, err = runTurn(ctx, c, text, len(config.Tools) > 0)
	return c, err
}

func runTurn(ctx context.Context, c chat.Conversation, text string, forceCall bool) (chat.Result, error) {
	ctx, cancel := context.WithTimeout(ctx, turnTimeout)
	defer cancel()
	return c.RunTurn(ctx, text, forceCall)
}

func (r *systemRunner) isUnpaused() bool { return strings.HasPrefix(r.cell.Workload, noPausePrefix) }

// runWarmupTurn runs an untimed turn that a timed one follows immediately.
func (r *systemRunner) runWarmupTurn(ctx context.Context, c chat.Conversation) error {
	_, err := runTurn(ctx, c, generateMessage(fmt.Sprint(r.cell.Workload, " lead-in ", len(r.cell.Samples)), r.MessageWords), false)
	return err
}

// generateNextMessage returns the message of the next timed turn.
func (r *systemRunner) generateNextMessage() string {
	return generateMessage(fmt.Sprint(r.cell.Workload, len(r.cell.Samples)), r.MessageWords)
}

// runTimedTurn pauses, sends pasted and typed as one message, and records the turn.
func (r *systemRunner) runTimedTurn(ctx context.Context, c chat.Conversation, pause time.Duration, pasted, typed string) error {
	cpuBefore := r.readCPUSeconds()
	if r.isUnpaused() {
		pause = 0
	}
	var err error
	if h, ok := c.(*chat.Hearth); ok && r.system.name == hearthDrafts {
		err = r.newPauser().simulateTyping(ctx, pause, pasted, typed, h.SendDraft)
	} else {
		err = r.newPauser().waitForPause(ctx, pause)
	}
	if err != nil {
		return err
	}
	result, err := runTurn(ctx, c, pasted+typed, false)
	if err != nil {
		return err
	}
	if len(result.FirstOutputLatencies) == 0 {
		return errors.New("the model returned an empty answer")
	}
	r.recordSample(result, result.FirstOutputLatencies[0], r.readCPUSeconds()-cpuBefore)
	return nil
}

func (r *systemRunner) recordSample(result chat.Result, latency time.Duration, cpuSeconds float64) {
	r.cell.Build = r.server.Build
	s := sample{
		FirstToken: latency.Seconds(), DecodeSpeed: result.DecodeSpeed(), CPU: cpuSeconds, CompactionCount: result.CompactionCount,
		PromptTokens: result.PromptTokens, CachedTokens: result.CachedTokens, OutputTokens: result.OutputTokens,
	}
	r.cell.Samples = append(r.cell.Samples, s)
	harness.LogProgress("  %s %s %d: %.3f s; prompt %d, cached %d, output %d; %.0f tok/s; CPU %.1f s%s", r.system.name, r.cell.Workload, len(r.cell.Samples),
		s.FirstToken, s.PromptTokens, s.CachedTokens, s.OutputTokens, s.DecodeSpeed, s.CPU, strings.Repeat("; compacted", s.CompactionCount))
}

func (r *systemRunner) readCPUSeconds() float64 { return usage.ReadTreeCPUSeconds(r.server.Pid) }

func (r *systemRunner) newPauser() pauser {
	return pauser{skipIdle: r.SkipIdle, keystrokeInterval: time.Duration(float64(time.Second) / r.TypingSpeed), readCPUSeconds: r.readCPUSeconds, yield: r.yield}
}
