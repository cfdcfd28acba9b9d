// Storage measures the binary on data directories with few and with many sessions, and
// without one, on the mock engine. docs/storage.md describes the workload.
package main

import (
	"errors"
	"flag"
	"fmt"
	"log"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"hearth/api"
	"hearth/bench/internal/report"
	"hearth/bench/internal/usage"
	"hearth/internal/storage/datakey"
	"hearth/test/binary"
	"hearth/test/reliability/probe"
)

var keyText = strings.Repeat("42", 32)

func main() {
	directory := flag.String("directory", filepath.Join(os.TempDir(), "hearth-storage-bench"), "where the seeded data directories are kept between runs")
	smallCount := flag.Int("small", 1000, "sessions in the small database")
	largeCount := flag.Int("large", 100_000, "sessions in the large database")
	sampleCount := flag.Int("samples", 40, "requests for each figure")
	flag.Parse()
	if err := runBenchmark(*directory, []int{0, *smallCount, *largeCount}, *sampleCount); err != nil {
		log.Fatal(err)
	}
}

// target is one column of the result. A sessionCount of 0 means no data directory.
type target struct {
	sessionCount int
	args         []string
	client       *probe.Client
	text         corpus
}

func (t *target) startServer(program string) error {
	server, err := binary.Start(program, []string{datakey.Variable + "=" + keyText}, t.args...)
	if err == nil {
		t.client = probe.New(server, time.Minute)
	}
	return err
}

func (t *target) stopServer() {
	if t.client != nil {
		t.client.Stop()
	}
}

func runBenchmark(directory string, sessionCounts []int, sampleCount int) error {
	program, err := binary.Build("./cmd/server")
	if err != nil {
		return err
	}
	engineURL, stopEngine, err := binary.StartMock()
	if err != nil {
		return err
	}
	defer stopEngine()
	header := []string{"median (95th percentile)"}
	var targets []*target
	for _, count := range sessionCounts {
		t := &target{sessionCount: count, args: []string{"--engine-url", engineURL, "--model", "mock"}, text: newCorpus(1)}
		defer t.stopServer()
		targets = append(targets, t)
		if count == 0 {
			header = append(header, "no data directory")
			continue
		}
		path := filepath.Join(directory, fmt.Sprint(count))
		if err := seedDirectory(path, datakey.ParseKey(keyText, ""), count); err != nil {
			return err
		}
		t.args, header = append(t.args, "--data-dir", path), append(header, fmt.Sprint(count, " sessions"))
	}
	rows := [][]string{header}
	for _, w := range listWorkloads(program) {
		row, err := w.measure(targets, sampleCount)
		if err != nil {
			return fmt.Errorf("%s: %w", w.name, err)
		}
		rows = append(rows, row)
	}
	memoryRow := []string{"resident memory afterwards"}
	for _, t := range targets {
		memoryRow = append(memoryRow, report.FormatNumber(float64(usage.ReadResidentBytes(t.client.Pid, nil))/(1<<20), " MiB"))
	}
	_, err = fmt.Println(report.FormatTable(append(rows, memoryRow)))
	return err
}

// workload is one row of the result.
type workload struct {
	name                string
	needsStoredSessions bool
	prepare             func(t *target) // not timed; may be nil
	run                 func(t *target, sample int) error
}

// measure alternates between the targets, so that a change in the machine's load affects all alike.
func (w workload) measure(targets []*target, sampleCount int) ([]string, error) {
	milliseconds := make([][]float64, len(targets))
	for sample := range sampleCount {
		for i, t := range targets {
			if w.needsStoredSessions && t.sessionCount == 0 {
				continue
			}
			if w.prepare != nil {
				w.prepare(t)
			}
			startTime := time.Now()
			if err := w.run(t, sample); err != nil {
				return nil, err
			}
			milliseconds[i] = append(milliseconds[i], time.Since(startTime).Seconds()*1000)
		}
	}
	row := []string{w.name}
	for _, values := range milliseconds {
		cell := ""
		if len(values) > 0 {
			cell = fmt.Sprintf("%s ms (%s)", report.FormatNumber(report.ComputeMedian(values), ""), report.FormatNumber(report.ComputeP95(values), ""))
		}
		row = append(row, cell)
	}
	return row, nil
}

func listWorkloads(program string) []workload {
	common, rare := formatWord(0, false), formatWord(20_000, false)
	return []workload{
		{name: "start-up", prepare: (*target).stopServer, run: func(t *target, _ int) error { return t.startServer(program) }},
		newSearchWorkload("list 50 sessions", "", true),
		{name: "open a session", needsStoredSessions: true, run: func(t *target, sample int) error {
			_, err := t.client.DoRequest("GET /sessions/"+formatSessionID(sample*7919%t.sessionCount), nil)
			return err
		}},
		newSearchWorkload("search: the most common word", common, true),
		newSearchWorkload("search: one letter", common[:1], true),
		newSearchWorkload("search: the 500th word", formatWord(500, false), true),
		newSearchWorkload("search: a rare word", rare, false),
		newSearchWorkload("search: an absent word", "quixotic", false),
		newSearchWorkload("search: a common and a rare word", common+" "+rare, false),
		newSearchWorkload("search: a word in the older half only", oldWord, true),
		newSearchWorkload("search: one Japanese character", "丈", true),
		{name: "a turn", run: runTurn},
		{name: "delete a session", run: func(t *target, sample int) error {
			_, err := t.client.DoRequest(fmt.Sprint("DELETE /sessions/new", sample), nil)
			return err
		}},
	}
}

func newSearchWorkload(name, query string, expectsResults bool) workload {
	return workload{name: name, needsStoredSessions: true, run: func(t *target, _ int) error {
		list, err := probe.DoJSON[api.SessionList](t.client, "GET /sessions?pageSize=50&q="+url.QueryEscape(query), nil)
		if err == nil && expectsResults && len(list.Sessions) == 0 {
			return errors.New("the list is empty")
		}
		return err
	}}
}

func runTurn(t *target, sample int) error {
	body := probe.Object{"text": "say " + t.text.generateText(answerWords, false)}
	turn, err := probe.DoJSON[api.Turn](t.client, fmt.Sprint("POST /sessions/new", sample, "/turns/wait"), body)
	if err == nil && turn.Status != "completed" {
		return fmt.Errorf("the turn's status is %s", turn.Status)
	}
	return err
}
