// Soak runs the real binary under clients that disconnect, cancel and stall, checks every turn against
// the clients' records, and prints statistics. It exits with 1 if a check fails.
//
//	go run ./test/soak
//	go run ./test/soak -model smollm2-135m -duration 5m -clients 8 -ids 24 -cache-bytes 32MiB
package main

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"log"
	"os"
	"strconv"
	"sync"
	"time"

	"hearth/test/binary"
	"hearth/test/reliability/probe"
)

var (
	duration     = flag.Duration("duration", 10*time.Minute, "how long the clients run")
	clientCount  = flag.Int("clients", 500, "number of concurrent clients")
	sessionCount = flag.Int("ids", 10_000, "session ids, partitioned among the clients")
	meanPause    = flag.Duration("pause", time.Second, "a client's mean pause between actions")
	seed         = flag.Uint64("seed", 1, "seed of the clients' choices")
	model        = flag.String("model", "", "a GGUF file to run instead of the mock engine")
	threadCount  = flag.Int("threads", 1, "Hearth's --threads")
	maxSessions  = flag.Int("max-sessions", 1000, "Hearth's --max-sessions")
	historyBytes = flag.String("history-bytes", "16MiB", "Hearth's --history-bytes")
	cacheBytes   = flag.String("cache-bytes", "64MiB", "Hearth's --cache-bytes")
)

func main() {
	log.SetFlags(0)
	flag.Parse()
	if *clientCount < 1 || *sessionCount < *clientCount || *meanPause <= 0 || *duration < time.Second || flag.NArg() > 0 {
		log.Fatal("soak: expected -clients >= 1, -ids >= -clients, -pause > 0, -duration >= 1s and no positional argument")
	}
	results := newReport()
	if err := runSoak(results); err != nil {
		results.recordFailure(err)
	}
	if !results.printResults() {
		os.Exit(1)
	}
}

func runSoak(results *report) error {
	programPath, err := binary.Build("./cmd/server")
	if err != nil {
		return err
	}
	args := []string{
		"--model", cmp.Or(*model, "mock"), "--threads", strconv.Itoa(*threadCount),
		"--max-sessions", strconv.Itoa(*maxSessions), "--history-bytes", *historyBytes, "--cache-bytes", *cacheBytes,
	}
	if *model == "" {
		url, stop, err := binary.StartMock()
		if err != nil {
			return err
		}
		defer stop()
		args = append(args, "--engine-url", url, "--context-size", "4096")
	}
	server, err := binary.Start(programPath, nil, args...)
	if err != nil {
		return err
	}
	defer server.Stop()

	loadClient, monitor := probe.New(server, 3*time.Minute), &serverMonitor{Client: probe.New(server, 3*time.Minute), report: results}
	if err := monitor.recordBaseline(); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.Background(), *duration)
	defer cancel()
	markers := generateMarkers(*sessionCount)
	var workers sync.WaitGroup
	for index := range *clientCount {
		workers.Go(func() { newClient(index, loadClient, results, markers).runActions(ctx) })
	}
	monitor.collectSamples(ctx)
	workers.Wait()
	if err := monitor.checkTotals(); err != nil {
		return err
	}
	if *model == "" {
		if err := checkOverload(loadClient, results); err != nil {
			return fmt.Errorf("overload: %w", err)
		}
	}
	if _, err := loadClient.DoRequest("DELETE /sessions", nil); err != nil {
		return err
	}
	loadClient.HTTPClient.CloseIdleConnections()
	if err := monitor.waitForBaseline(); err != nil {
		return err
	}
	server.Stop()
	return server.Wait()
}
