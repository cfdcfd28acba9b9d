// Command firsttoken measures the time to the first token of Hearth, llama-server
// and Ollama, one at a time on the same model. Run it from the root of the
// checkout, on an idle Linux machine.
//
//	firsttoken -model NAME             the comparison
//	firsttoken -model NAME decode      decode speed against the bare llama-server
//	firsttoken -model NAME startup     Hearth's start time and idle memory
//	firsttoken -report a.json b.json   merge results into a table and a chart
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"hearth/bench/internal/harness"
)

// benchmark is one invocation.
type benchmark struct {
	settings
	harness                harness.Harness
	systems, workloads     []string
	turnCount              int
	decodeTokens           int
	ollamaPath, outputStem string
}

// quickArgs are the flags and values that -quick stands for.
var quickArgs = []string{
	"-turns", "2", "-answer-tokens", "16", "-document-words", "600", "-systems", "llama-slots,llama-tuned,ollama,hearth",
	"-workloads", "chat,tool,paste,memory,nopause-first,nopause-new,nopause-follow,nopause-switch",
}

func main() { harness.RunCommand("firsttoken", runBenchmark) }

func runBenchmark(ctx context.Context) (err error) {
	b := &benchmark{harness: harness.Harness{Template: "examples/templates/chatml-tools.jinja", ContextSize: 2048}}
	flags := flag.NewFlagSet("firsttoken [decode|startup]", flag.ExitOnError)
	b.harness.RegisterFlags(flags)
	systemList := flags.String("systems", strings.Join(listSystemNames(), ","), "the systems to measure")
	workloadList := flags.String("workloads", strings.Join(listWorkloadNames(), ","), `the workloads to run; "chat" and "nopause" are groups of five`)
	mergesReports := flags.Bool("report", false, "merge the given JSON files without measuring; later cells override earlier ones")
	flags.IntVar(&b.turnCount, "turns", 5, "minimum timed turns per workload; rounds of decode and startup")
	flags.IntVar(&b.InstructionTokens, "instruction-tokens", 600, "approximate length of the instructions")
	flags.IntVar(&b.MessageWords, "message-words", 22, "length of a message")
	flags.IntVar(&b.AnswerTokens, "answer-tokens", 48, "length of an answer")
	flags.IntVar(&b.DocumentWords, "document-words", 1000, "length of the pasted document")
	flags.IntVar(&b.decodeTokens, "decode-tokens", 256, "length of an answer in decode mode")
	flags.Float64Var(&b.TypingSpeed, "typing-speed", 5, "characters per second")
	flags.DurationVar(&b.ReadyPause, "ready-pause", 20*time.Second, "pause after a server is ready")
	flags.DurationVar(&b.TurnPause, "turn-pause", 10*time.Second, "pause before any other timed turn")
	flags.BoolVar(&b.SkipIdle, "skip-idle", true, "end a pause once the server is idle")
	flags.StringVar(&b.ollamaPath, "ollama", "", "the Ollama program; installed from conda-forge if empty")
	flags.StringVar(&b.outputStem, "out", "bin/bench/firsttoken-"+time.Now().Format("20060102-150405"), "write this path with .json, .md and .svg")
	flags.BoolFunc("quick", "about 6 minutes on smollm2-135m: "+strings.Join(quickArgs, " ")+"; later flags override these", func(string) (err error) {
		for pair := range slices.Chunk(quickArgs, 2) {
			err = errors.Join(err, flags.Set(pair[0][1:], pair[1]))
		}
		return err
	})
	var positional []string // flags may follow them
	for _ = flags.Parse(os.Args[1:]); flags.NArg() > 0; _ = flags.Parse(flags.Args()[1:]) {
		positional = append(positional, flags.Arg(0))
	}
	if ext := filepath.Ext(b.outputStem); slices.Contains([]string{".json", ".md", ".svg"}, ext) {
		b.outputStem = strings.TrimSuffix(b.outputStem, ext)
	}
	if *mergesReports {
		merged, err := loadResults(positional)
		if err != nil {
			return err
		}
		return merged.writeReport(b.outputStem)
	}

	mode, ok := map[string]func(context.Context) error{"": b.compareSystems, "decode": b.measureDecode, "startup": b.measureStartup}[strings.Join(positional, " ")]
	if !ok {
		return fmt.Errorf("unknown mode %q: expected decode, startup or no mode", strings.Join(positional, " "))
	}
	if b.systems, err = harness.ParseNameList("-systems", *systemList, listSystemNames(), nil); err != nil {
		return err
	}
	groups := map[string][]string{"chat": chatWorkloads, "nopause": addNoPausePrefix(chatWorkloads)}
	if b.workloads, err = harness.ParseNameList("-workloads", *workloadList, listWorkloadNames(), groups); err != nil {
		return err
	}
	if min(b.turnCount, b.InstructionTokens, b.MessageWords, b.AnswerTokens, b.DocumentWords, b.decodeTokens) < 1 || b.TypingSpeed <= 0 {
		return errors.New("-turns, -typing-speed and every length must be positive")
	}
	if minContextSize := b.InstructionTokens + 3*(b.MessageWords+b.AnswerTokens); minContextSize > b.harness.ContextSize {
		return fmt.Errorf("-context-size must be at least %d for these lengths (got %d)", minContextSize, b.harness.ContextSize)
	}
	if runtime.GOOS != "linux" {
		return errors.New("CPU time and memory are read from /proc: run this on Linux")
	}
	if err := b.harness.Prepare(ctx); err != nil {
		return err
	}
	defer b.harness.Close()
	b.Model, b.ContextSize, b.Machine = filepath.Base(b.harness.Model), b.harness.ContextSize, b.harness.DescribeMachine()
	return mode(ctx)
}
