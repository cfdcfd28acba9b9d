package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"regexp"
	"syscall"

	"hearth/internal/agentfile"
	"hearth/internal/engine"
	"hearth/internal/eval"
	"hearth/internal/models"
	"hearth/internal/proc"
)

// defaultEvalParallel is enough for batched decoding to pay on a CPU.
const defaultEvalParallel = 4

var errScoreTooLow = errors.New("the score is below --min-score")

type evalCommand struct {
	Cases    []string `arg:"" placeholder:"CASES.yaml" help:"YAML files of cases."`
	Agent    string   `type:"path" placeholder:"FILE" help:"The agent file to score. Default: a plain assistant."`
	Name     string   `env:"-" placeholder:"REGEXP" help:"Run only the cases whose name matches."`
	Tag      []string `env:"-" placeholder:"TAG" help:"Run only the cases that have this tag. Repeatable."`
	MinScore float64  `default:"1" help:"Exit with status 2 if the share of cases that pass, from 0 to 1, is lower."`
	Seed     *int     `placeholder:"N" help:"The sampling seed. Default: that of the case file or agent file, else 1."`
	NoCache  bool     `help:"Neither read nor write cached model replies."`
	JSON     bool     `env:"-" help:"Print the report as JSON, with every transcript."`
	Verbose  bool     `short:"v" help:"Print the transcript of each failure."`

	engineFlags `set:"autoParallel=4"`
}

func (c *evalCommand) Run() error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	if isInRange := c.MinScore >= 0 && c.MinScore <= 1; !isInRange {
		return fmt.Errorf("--min-score must be from 0 to 1, such as 0.9 (got %g)", c.MinScore)
	}
	suites, err := c.loadSuites()
	if err = cmp.Or(err, c.validateEngineFlags(), proc.DisableCoreDumps()); err != nil {
		return err
	}
	report, err := c.runSuites(ctx, suites)
	if ctx.Err() != nil {
		return fmt.Errorf("interrupted after %d cases; the same command resumes from the reply cache", report.CaseCount)
	}
	if err != nil {
		return err
	}
	output := []byte("\n" + report.FormatSummary())
	if c.JSON {
		output, err = eval.EncodeJSON(report)
	}
	if err == nil {
		_, err = os.Stdout.Write(output)
	}
	if err == nil && report.Score < c.MinScore {
		err = fmt.Errorf("%w %g: %d of %d cases passed", errScoreTooLow, c.MinScore, report.PassedCount, report.CaseCount)
	}
	return err
}

func (c *evalCommand) loadSuites() (suites []eval.Suite, err error) {
	namePattern, err := regexp.Compile(c.Name)
	if err != nil {
		return nil, fmt.Errorf("--name: %w", err)
	}
	agent := agentfile.Default()
	if c.Agent != "" {
		if agent, err = agentfile.Load(c.Agent); err != nil {
			return nil, err
		}
	}
	for _, path := range c.Cases {
		file, err := eval.Load(path)
		if err != nil {
			return nil, err
		}
		file.FilterCases(namePattern, c.Tag)
		suites = append(suites, eval.Suite{File: file, Agent: agent})
	}
	return suites, nil
}

func (c *evalCommand) runSuites(ctx context.Context, suites []eval.Suite) (eval.Report, error) {
	c.Parallel = cmp.Or(c.Parallel, defaultEvalParallel)
	var progress io.Writer = os.Stdout
	if c.JSON {
		progress = os.Stderr
	}
	runner := eval.Runner{StartLoop: eval.StartHearth, Parallel: int(c.Parallel), Seed: c.Seed, Log: newLogger(os.Stderr, "warn")}
	runner.OnResult = func(result eval.CaseResult, doneCount, totalCount int) {
		_, _ = fmt.Fprintf(progress, "%d/%d %s\n", doneCount, totalCount, eval.FormatResult(result, c.Verbose))
	}
	runner.StartEngine = func(ctx context.Context) (backend engine.Engine, cache eval.ReplyCache, err error) {
		if backend, err = c.startEngine(runner.Log); err != nil {
			return nil, cache, err
		}
		if err = backend.WaitUntilReady(ctx, true, nil); err == nil && !c.NoCache {
			cache, err = c.openReplyCache(ctx, backend.Status())
		}
		if err != nil {
			backend.Close()
		}
		return backend, cache, err
	}
	return runner.Run(ctx, suites)
}

func (c *evalCommand) openReplyCache(ctx context.Context, status engine.Status) (cache eval.ReplyCache, err error) {
	installer, model := c.newInstaller(), c.EngineURL+" "+status.Model
	if c.EngineURL == "" {
		path, _, err := models.Store{Installer: &installer}.Open(ctx, c.Model)
		if err != nil {
			return cache, err
		}
		if model, err = eval.DescribeModel(path, c.ChatTemplate); err != nil {
			return cache, err
		}
	}
	cache.Namespace = fmt.Sprintf("%q %q %q", version, model, c.LlamaArg)
	cache.Directory, err = installer.CachePath("eval", "replies")
	return cache, err
}
