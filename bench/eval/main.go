// Command eval runs the task suite, or BFCL, through Hearth and through a plain loop
// on a bare llama-server, with the same model, template, sampling and scoring. Run
// it from the root of the checkout. docs/evaluation.md has the method.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/rs/zerolog"

	"hearth/bench/internal/harness"
	"hearth/internal/agentfile"
	"hearth/internal/engine"
	"hearth/internal/engine/llama"
	"hearth/internal/eval"
	"hearth/internal/install"
	"hearth/test/binary"
)

const (
	plainSystem  = "plain"
	hearthSystem = "hearth"
)

type evaluation struct {
	harness   harness.Harness
	installer install.Installer

	system, suitePaths, namePattern, tags, agentPath, outputPath string
	bfclCategories                                               string
	bfclLimit                                                    int
	seed, parallel, plainContextSize                             int
	sharesCache, isVerbose                                       bool
}

func main() { harness.RunCommand("eval", runEvaluation) }

func (e *evaluation) parseFlags() error {
	e.harness.RegisterFlags(flag.CommandLine)
	flag.StringVar(&e.system, "system", "both", "plain, hearth or both")
	flag.StringVar(&e.suitePaths, "suite", "tune", "tune, report, or case files; separated by commas")
	flag.StringVar(&e.namePattern, "name", "", "a regular expression for the names of the cases to run")
	flag.StringVar(&e.tags, "tag", "", "tags that a case must all have, separated by commas")
	flag.StringVar(&e.agentPath, "agent", "", "an agent file; empty for the default settings")
	flag.StringVar(&e.bfclCategories, "bfcl", "", "BFCL categories to run instead of -suite, separated by commas")
	flag.IntVar(&e.bfclLimit, "limit", 20, "entries to sample from each BFCL category; 0 for all")
	flag.IntVar(&e.seed, "seed", eval.DefaultSeed, "the seed of the model's sampling and of the BFCL sample")
	flag.IntVar(&e.parallel, "parallel", 4, "cases that run at once")
	flag.IntVar(&e.plainContextSize, "plain-context-size", 10240, "the plain loop's context size, which must hold all tools; -context-size is Hearth's")
	flag.BoolVar(&e.sharesCache, "share-cache", false, "for tuning: let Hearth replay the plain loop's reply to an identical request")
	flag.StringVar(&e.outputPath, "out", "bin/bench/eval.json", "the file for the reports, with transcripts")
	flag.BoolVar(&e.isVerbose, "v", false, "print the transcript of each failure")
	flag.Parse()
	switch {
	case flag.NArg() > 0:
		return fmt.Errorf("unexpected argument %q: this command takes only flags", flag.Arg(0))
	case e.system != "both" && e.system != plainSystem && e.system != hearthSystem:
		return fmt.Errorf("-system must be plain, hearth or both (got %q)", e.system)
	case e.parallel < 1 || e.bfclLimit < 0:
		return errors.New("-parallel must be at least 1, and -limit at least 0")
	}
	return nil
}

func runEvaluation(ctx context.Context) error {
	e := evaluation{harness: harness.Harness{ContextSize: 4096}, installer: binary.NewInstaller()}
	if err := e.parseFlags(); err != nil {
		return err
	}
	suites, err := e.loadSuites(ctx)
	if err != nil {
		return err
	}
	for i, suite := range suites {
		if suite.File.UsesRealTools() && len(suite.File.Cases) > 0 && len(suite.Agent.MCPServers) == 0 {
			unlock, err := attachWorkspace(ctx, &e.installer, &suites[i])
			if err != nil {
				return err
			}
			defer unlock()
			break // there is one workspace
		}
	}
	defer e.harness.Close()
	if err := e.harness.Prepare(ctx); err != nil {
		return err
	}
	systems, reports := []string{e.system}, map[string]eval.Report{}
	if e.system == "both" {
		systems = []string{plainSystem, hearthSystem}
	}
	for _, system := range systems {
		if reports[system], err = e.runSystem(ctx, system, suites); err != nil {
			break
		}
	}
	fmt.Print(formatComparison(systems, reports))
	return errors.Join(err, writeReports(e.outputPath, reports))
}

func (e *evaluation) loadSuites(ctx context.Context) (suites []eval.Suite, err error) {
	namePattern, err := regexp.Compile(e.namePattern)
	if err != nil {
		return nil, fmt.Errorf("-name: %w", err)
	}
	agent := agentfile.Default()
	if e.agentPath != "" {
		if agent, err = agentfile.Load(e.agentPath); err != nil {
			return nil, err
		}
	}
	var files []*eval.File
	if e.bfclCategories != "" {
		files, err = e.loadBFCL(ctx)
	} else {
		files, err = e.loadCaseFiles()
	}
	if err != nil {
		return nil, err
	}
	for _, file := range files {
		file.FilterCases(namePattern, splitList(e.tags))
		suites = append(suites, eval.Suite{File: file, Agent: agent})
	}
	return suites, nil
}

func (e *evaluation) loadBFCL(ctx context.Context) (files []*eval.File, err error) {
	wheel, err := fetchBFCL(ctx, &e.installer)
	if err != nil {
		return nil, err
	}
	for _, category := range splitList(e.bfclCategories) {
		sample, skippedCount, err := sampleBFCL(wheel, category, e.bfclLimit, e.seed)
		if err != nil {
			return nil, err
		}
		fmt.Fprintf(os.Stderr, "%s: %d entries sampled, %d skipped as invalid\n", category, len(sample), skippedCount)
		files = append(files, sample...)
	}
	return files, nil
}

func (e *evaluation) loadCaseFiles() (files []*eval.File, err error) {
	for _, name := range splitList(e.suitePaths) {
		paths, _ := filepath.Glob(filepath.Join("bench/eval/suite", name, "*.cases.yaml")) // an invalid pattern matches nothing
		if len(paths) == 0 {
			paths = []string{name}
		}
		for _, path := range paths {
			file, err := eval.Load(path)
			if err != nil {
				return nil, err
			}
			files = append(files, file)
		}
	}
	return files, nil
}

func splitList(list string) []string { return strings.Fields(strings.ReplaceAll(list, ",", " ")) }

func (e *evaluation) runSystem(ctx context.Context, system string, suites []eval.Suite) (eval.Report, error) {
	runner := eval.Runner{StartLoop: eval.StartHearth, Parallel: e.parallel, Seed: &e.seed, Log: zerolog.Nop()}
	if system == plainSystem {
		runner.StartLoop = startPlainLoop
	}
	runner.StartEngine = func(ctx context.Context) (engine.Engine, eval.ReplyCache, error) { return e.startEngine(ctx, system) }
	runner.OnResult = func(result eval.CaseResult, doneCount, totalCount int) {
		fmt.Fprintf(os.Stderr, "%s %d/%d %s\n", system, doneCount, totalCount, eval.FormatResult(result, e.isVerbose))
	}
	return runner.Run(ctx, suites)
}

func (e *evaluation) startEngine(ctx context.Context, system string) (backend engine.Engine, cache eval.ReplyCache, err error) {
	h := &e.harness
	model, err := eval.DescribeModel(h.Model, h.Template)
	if err == nil {
		cache.Directory, err = e.installer.CachePath("eval", "replies")
	}
	if err != nil {
		return nil, cache, err
	}
	cache.Namespace = model + system + h.LlamaArgs
	if system == plainSystem {
		backend, err = startBareServer(ctx, h, e.plainContextSize, e.parallel)
		return backend, cache, err
	}
	if e.sharesCache {
		cache.FallbackNamespace = model + plainSystem + h.LlamaArgs
	}
	return llama.Start(llama.Config{
		Model: h.Model, ChatTemplate: h.Template, Installer: e.installer, ContextSize: h.ContextSize, Parallel: e.parallel,
		Device: h.Device, Threads: h.Threads, CacheBytes: 1 << 30, ExtraArgs: strings.Fields(h.LlamaArgs), Log: zerolog.Nop(),
	}), cache, nil
}

func writeReports(path string, reports map[string]eval.Report) error {
	data, err := eval.EncodeJSON(reports)
	if err = errors.Join(err, os.MkdirAll(filepath.Dir(path), 0o755)); err != nil {
		return err
	}
	return os.WriteFile(path, data, 0o644)
}
