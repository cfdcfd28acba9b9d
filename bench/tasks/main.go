// Command tasks times whole agent tasks, from sending the message to the last token of a correct
// answer, on Hearth, llama-server and Ollama. Run it from the root of the checkout, on an idle
// Linux machine with Node.js.
//
//	tasks -quick -prepare   compute and save the warm-up state; nothing is timed
//	tasks -quick            one round of each workload
//	tasks                   five rounds
//	tasks -report           print the report of the saved results
//
// A run continues from the results that -out already has.
package main

import (
	"context"
	"errors"
	"flag"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"hearth/bench/internal/harness"
)

// benchmark is one invocation.
type benchmark struct {
	harness            harness.Harness
	results            results
	systems, workloads []string
	roundCount         int
	quick              bool
	ollamaPath         string
	outputStem         string
	ollamaAgent        *agent // the one whose template Ollama has
}

func main() { harness.RunCommand("tasks", runBenchmark) }

func runBenchmark(ctx context.Context) (err error) {
	b := new(benchmark)
	var current settings
	b.harness.RegisterFlags(flag.CommandLine)
	systemList := flag.String("systems", strings.Join(listSystemNames(), ","), "the systems to measure")
	workloadList := flag.String("workloads", strings.Join(listWorkloadNames(), ","), "the workloads to run")
	prepareOnly := flag.Bool("prepare", false, "only compute the warm-up state that later runs on the same day reuse")
	reportOnly := flag.Bool("report", false, "only write the report of the results in -out")
	repeat := flag.Bool("repeat", false, "discard the saved results of the selected systems and workloads")
	flag.BoolVar(&b.quick, "quick", false, "one round, and only the tuned llama-server as a peer on the 36 tools")
	flag.IntVar(&b.roundCount, "rounds", 0, "rounds of each workload; 0 for 5, or 1 with -quick")
	flag.DurationVar(&current.Pause, "pause", 2*time.Second, "pause before each task")
	flag.DurationVar(&current.ToolLatency, "tool-latency", 200*time.Millisecond, "added duration of each tool call")
	flag.StringVar(&b.ollamaPath, "ollama", "", "the Ollama program; installed from conda-forge if empty")
	flag.StringVar(&b.outputStem, "out", "bin/bench/tasks", "read and write this path with .json, and write it with .md and .svg")
	flag.Parse()
	if b.results, err = loadResults(b.outputStem); err != nil {
		return err
	}
	if *reportOnly {
		return b.results.writeReport(b.outputStem)
	}
	if b.systems, err = harness.ParseNameList("-systems", *systemList, listSystemNames(), nil); err != nil {
		return err
	}
	if b.workloads, err = harness.ParseNameList("-workloads", *workloadList, listWorkloadNames(), nil); err != nil {
		return err
	}
	switch {
	case runtime.GOOS != "linux":
		return errors.New("CPU time is read from /proc: run this on Linux")
	case b.roundCount < 0 || flag.NArg() > 0:
		return errors.New("expected only flags, and -rounds of at least 0")
	case b.roundCount == 0 && b.quick:
		b.roundCount = 1
	case b.roundCount == 0:
		b.roundCount = 5
	}

	if err := b.harness.Prepare(ctx); err != nil {
		return err
	}
	defer b.harness.Close()
	if *prepareOnly {
		return b.prepareWarmState(ctx)
	}
	current.Model, current.Machine, current.ContextSize = filepath.Base(b.harness.Model), b.harness.DescribeMachine(), b.harness.ContextSize
	if err := b.results.adoptSettings(current, b.outputStem); err != nil {
		return err
	}
	b.results.Rounds = slices.DeleteFunc(b.results.Rounds, func(r round) bool {
		return *repeat && slices.Contains(b.systems, r.System) && slices.Contains(b.workloads, r.Workload)
	})
	err = b.compareSystems(ctx)
	return errors.Join(err, b.results.writeReport(b.outputStem))
}
