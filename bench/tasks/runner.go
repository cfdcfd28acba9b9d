package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"hearth/bench/internal/chat"
	"hearth/bench/internal/harness"
	"hearth/bench/internal/usage"
)

const (
	taskTimeout = 15 * time.Minute
	// maxOtherCPUSeconds is what the idle systems together may use while one is timed.
	maxOtherCPUSeconds = 0.5
)

// listSystems returns the selected systems that run w.
func (b *benchmark) listSystems(w workload) []string {
	return slices.DeleteFunc(slices.Clone(b.systems), func(name string) bool {
		// Each would compute 4,300 tokens first, and Ollama cannot save them.
		return b.quick && w.name == choiceWorkload && (name == ollama || name == llamaDefault)
	})
}

// forEachAgent calls run with each agent that the selected workloads use, and those workloads. The
// restart comes first, so that the others can use its servers.
func (b *benchmark) forEachAgent(ctx context.Context, run func(*runningAgent, []workload) error) error {
	if slices.Contains(b.systems, hearth) {
		if err := b.harness.BuildHearth(); err != nil {
			return err
		}
	}
	var errs []error
	for _, a := range []*agent{shopAgent, referenceAgent} {
		var selected []workload
		for _, w := range workloads {
			switch {
			case w.agent != a || !slices.Contains(b.workloads, w.name):
			case w.name == restartWorkload:
				selected = slices.Insert(selected, 0, w)
			default:
				selected = append(selected, w)
			}
		}
		if selected == nil || ctx.Err() != nil {
			continue
		}
		running, err := startAgent(ctx, a, b.results.Settings.ToolLatency)
		if err == nil {
			err = run(running, selected)
			running.stop()
		}
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}

// prepareWarmState has each system that can save the agents' prefixes compute them.
func (b *benchmark) prepareWarmState(ctx context.Context) error {
	return b.forEachAgent(ctx, func(a *runningAgent, selected []workload) error {
		for _, name := range b.listSystems(selected[0]) {
			if name == ollama {
				continue
			}
			harness.LogProgress("%s: preparing the %d tools of the %s agent", name, len(a.tools), a.name)
			if err := b.runOnce(ctx, name, a); err != nil {
				return fmt.Errorf("%s: %w", name, err)
			}
		}
		return nil
	})
}

// runOnce starts a server, warms it up and stops it.
func (b *benchmark) runOnce(ctx context.Context, name string, a *runningAgent) error {
	s, err := b.startServer(ctx, name, a)
	if err != nil {
		return err
	}
	defer s.Stop()
	return s.warmUp(ctx, 1)
}

// compareSystems runs the rounds that have no result yet. The systems alternate, and only one is
// busy at a time. A round that fails is not saved, and the next runs on a new server.
func (b *benchmark) compareSystems(ctx context.Context) error {
	if slices.Contains(b.systems, ollama) {
		if err := b.harness.PrepareOllama(ctx, b.ollamaPath); err != nil {
			return err
		}
	}
	return b.forEachAgent(ctx, func(a *runningAgent, selected []workload) error {
		r := agentRunner{benchmark: b, agent: a, servers: map[string]*server{}}
		defer func() {
			for name := range r.servers {
				r.stopServer(name)
			}
		}()
		var errs []error
		for _, w := range selected {
			names := b.listSystems(w)
			for index := range b.roundCount {
				for _, name := range names {
					if err := r.ensureRound(ctx, name, w, index); ctx.Err() != nil {
						return errors.New("interrupted; run the same command to resume")
					} else if err != nil {
						harness.LogProgress("%s %s FAILED: %v", name, w.name, err)
						errs = append(errs, fmt.Errorf("%s failed on %s: %w", name, w.name, err))
						r.stopServer(name)
					}
				}
				slices.Reverse(names)
			}
		}
		return errors.Join(errs...)
	})
}

// agentRunner runs the workloads of one agent.
type agentRunner struct {
	*benchmark
	agent   *runningAgent
	servers map[string]*server // by system
}

func (r *agentRunner) stopServer(name string) {
	if s := r.servers[name]; s != nil {
		s.Stop()
	}
	delete(r.servers, name)
}

func (r *agentRunner) ensureRound(ctx context.Context, name string, w workload, index int) error {
	if slices.ContainsFunc(r.results.listRounds(name, w.name), func(saved round) bool { return saved.Index == index }) {
		return nil
	}
	s, err := r.prepareServer(ctx, name, w)
	if err != nil {
		return err
	}
	pauseEnd := time.Now().Add(r.results.Settings.Pause)
	// Hearth has background work, such as the next day's prefix, that starts after minutes of idle time.
	if _, err := usage.WaitUntilIdle(ctx, func() float64 { return r.readOtherCPUSeconds(name) }, time.Now().Add(warmupTimeout)); err != nil {
		return err
	}
	if err := usage.SleepUntil(ctx, pauseEnd); err != nil {
		return err
	}
	otherCPUSeconds := r.readOtherCPUSeconds(name)
	result, err := s.measureRound(ctx, w, index)
	if err != nil {
		return fmt.Errorf("%w\n%s", err, s.ReadLog())
	}
	if used := r.readOtherCPUSeconds(name) - otherCPUSeconds; used > maxOtherCPUSeconds {
		return fmt.Errorf("the other systems used %.1f s of CPU during the round; run the same command to repeat it", used)
	}
	for _, t := range result.Tasks {
		harness.LogProgress("%s %s: %.1f s, correct %t, prompts %d, prefilled %d, decoded %d: %v %q",
			name, w.name, t.Seconds, t.Correct, t.PromptTokens, t.PrefilledTokens, t.DecodedTokens, t.Calls, t.Answer)
	}
	r.results.Rounds = append(r.results.Rounds, result)
	return harness.WriteJSONFile(r.outputStem+".json", r.results)
}

// readOtherCPUSeconds returns the CPU time of the running servers other than that of the system name.
func (r *agentRunner) readOtherCPUSeconds(name string) (seconds float64) {
	for _, s := range r.servers {
		if s.system != name {
			seconds += usage.ReadTreeCPUSeconds(s.Pid)
		}
	}
	return seconds
}

// prepareServer returns a warm server or, for the restart, one that has just loaded its model.
func (r *agentRunner) prepareServer(ctx context.Context, name string, w workload) (*server, error) {
	if w.name == restartWorkload {
		if r.servers[name] == nil && name == hearth { // the peers keep nothing of the run before a restart
			if err := r.runOnce(ctx, name, r.agent); err != nil {
				return nil, err
			}
		}
		r.stopServer(name)
	}
	if r.servers[name] == nil {
		s, err := r.startServer(ctx, name, r.agent)
		if err != nil {
			return nil, err
		}
		r.servers[name] = s
	}
	if w.name == restartWorkload {
		return r.servers[name], nil
	}
	return r.servers[name], r.servers[name].warmUp(ctx, w.userCount)
}

// measureRound sends one task for each user at the same time.
func (s *server) measureRound(ctx context.Context, w workload, index int) (round, error) {
	ctx, cancel := context.WithTimeout(ctx, taskTimeout)
	defer cancel()
	result := round{System: s.system, Workload: w.name, Index: index, Build: s.Build, Tasks: make([]taskResult, w.userCount)}
	prefilledBefore := s.countLoggedPrefill()
	var users errgroup.Group
	for user := range w.userCount {
		users.Go(func() (err error) {
			result.Tasks[user], err = runTask(ctx, s.openConversation(ctx, user, maxOutputTokens), w.createTask(index*w.userCount+user))
			return err
		})
	}
	err := users.Wait()
	if s.system == ollama { // its log does not attribute tokens to requests
		prefilledTokens := s.countLoggedPrefill() - prefilledBefore
		for user := range result.Tasks {
			result.Tasks[user].PrefilledTokens = prefilledTokens / w.userCount
		}
	}
	return result, err
}

func (s *server) countLoggedPrefill() int {
	if s.system != ollama {
		return 0
	}
	return harness.CountOllamaPrefill(s.Server)
}

func runTask(ctx context.Context, c chat.Conversation, t task) (taskResult, error) {
	start := time.Now()
	result, err := c.RunTurn(ctx, t.message, false)
	return taskResult{
		Seconds: time.Since(start).Seconds(), Correct: t.isCorrect(result.Text), Calls: result.Calls, Answer: result.Text,
		PromptTokens: result.PromptTokens, PrefilledTokens: result.PromptTokens - result.CachedTokens, DecodedTokens: result.OutputTokens,
	}, err
}
