package eval

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"
	"golang.org/x/sync/errgroup"

	"hearth/internal/agentfile"
	"hearth/internal/engine"
	"hearth/internal/tools"
	"hearth/internal/tools/mcp"
)

// DefaultSeed is the sampling seed of a run that sets none.
const DefaultSeed = 1

// Suite is a case file and the agent to run it on.
type Suite struct {
	File  *File
	Agent agentfile.File
	// ResetState, if set, is called before each case.
	ResetState func(context.Context) error
}

// Runner runs cases on one engine.
type Runner struct {
	// StartEngine is called once the suites are known to be valid. Run closes the engine.
	StartEngine func(context.Context) (engine.Engine, ReplyCache, error)
	StartLoop   LoopFactory
	// Parallel is the number of cases that run at once. Those of a file with realTools run one at a time.
	Parallel int
	// Seed overrides the files' seed.
	Seed *int
	// OnResult, if set, is called for each case that ends, never concurrently.
	OnResult func(result CaseResult, doneCount, totalCount int)
	Log      zerolog.Logger
}

// run is one call of Runner.Run.
type run struct {
	Runner
	model        *cachingEngine
	sessionCount atomic.Int64
	totalCount   int
	modelName    string

	mu      sync.Mutex // guards results, and is held across OnResult
	results map[*Case]CaseResult
}

// Run scores every case. With an error, the report has the cases that had ended.
func (r Runner) Run(ctx context.Context, suites []Suite) (Report, error) {
	ctx, abortRun := context.WithCancelCause(ctx)
	defer abortRun(nil)
	state := &run{Runner: r, results: map[*Case]CaseResult{}}
	start := time.Now()
	err := state.runSuites(ctx, suites, abortRun)
	var results []CaseResult
	for _, suite := range suites {
		for _, c := range suite.File.Cases {
			if result, hasEnded := state.results[c]; hasEnded {
				results = append(results, result)
			}
		}
	}
	return newReport(state.modelName, results, time.Since(start)), cmp.Or(context.Cause(ctx), err)
}

// runSuites validates every suite against its agent's tools before it runs any.
func (r *run) runSuites(ctx context.Context, suites []Suite, abortRun func(error)) error {
	groups := make([][]*group, len(suites))
	for i, suite := range suites {
		if len(suite.File.Cases) == 0 {
			continue
		}
		r.totalCount += len(suite.File.Cases)
		var reservedNames []string
		for _, tool := range suite.Agent.Tools {
			reservedNames = append(reservedNames, tool.Name)
		}
		servers := mcp.Start(suite.Agent.MCPServers, r.Log, reservedNames...)
		defer servers.Close()
		serverTools, err := listServerTools(ctx, servers)
		if err != nil {
			return err
		}
		if groups[i], err = groupCases(suite.File, suite.Agent, slices.Concat(suite.Agent.Tools, serverTools)); err != nil {
			return err
		}
	}
	if r.totalCount == 0 {
		return errors.New("no case matches the name and tag filters")
	}
	backend, cache, err := r.StartEngine(ctx)
	if err != nil {
		return err
	}
	defer backend.Close()
	if err := backend.WaitUntilReady(ctx, true, nil); err != nil {
		return err
	}
	r.model, r.modelName = newCachingEngine(backend, cache, abortRun), backend.Status().Model
	for i, suite := range suites {
		for _, g := range groups[i] {
			if err := r.runGroup(ctx, suite, g); err != nil {
				return err
			}
		}
	}
	return nil
}

// listServerTools fails if a server is unavailable, because a score without its tools would mislead.
func listServerTools(ctx context.Context, servers *mcp.Servers) ([]*tools.Tool, error) {
	for _, fault := range servers.ListFaults(ctx) {
		if fault.Unavailable {
			return nil, fmt.Errorf("the MCP server %q is unavailable: %s", fault.Server, fault.Detail)
		}
	}
	return servers.ListTools(ctx)
}

func (r *run) runGroup(ctx context.Context, suite Suite, g *group) error {
	g.agent.Options.Seed = cmp.Or(r.Seed, g.agent.Options.Seed, new(DefaultSeed))
	loop, err := r.StartLoop(r.model, g.agent)
	if err != nil {
		return err
	}
	defer loop.Close()
	workers, ctx := errgroup.WithContext(ctx)
	if suite.File.UsesRealTools() {
		workers.SetLimit(1)
	} else {
		workers.SetLimit(max(r.Parallel, 1))
	}
	for _, batch := range g.splitByHistory() {
		workers.Go(func() error {
			for _, c := range batch {
				if err := r.runCase(ctx, suite, g, loop, c); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return workers.Wait()
}

func (r *run) runCase(ctx context.Context, suite Suite, g *group, loop Loop, c *Case) error {
	result, start := CaseResult{Name: c.Name, File: suite.File.Path, Tags: c.Tags}, time.Now()
	for needsRun, isRerun := true, false; needsRun && ctx.Err() == nil; isRerun = true {
		if suite.ResetState != nil {
			if err := suite.ResetState(ctx); err != nil {
				return fmt.Errorf("reset the state before case %q: %w", c.Name, err)
			}
		}
		sessionID := fmt.Sprint("case-", r.sessionCount.Add(1))
		recorder := r.model.addRecorder(sessionID, isRerun)
		result.Failure = caseRun{g, c, loop, sessionID, recorder}.runTurns(ctx)
		loop.CloseSession(sessionID)
		result.Transcript, needsRun = recorder.readTranscript()
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	result.Passed, result.Seconds = result.Failure == nil, time.Since(start).Seconds()
	for _, entry := range result.Transcript {
		result.Usage.add(entry.Usage)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.results[c] = result
	if r.OnResult != nil {
		r.OnResult(result, len(r.results), r.totalCount)
	}
	return nil
}
