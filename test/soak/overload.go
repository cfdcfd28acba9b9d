package main

import (
	"errors"
	"fmt"
	"time"

	"hearth/test/reliability/probe"
)

// The documented limits across all sessions.
const (
	maxTurns   = 2048
	maxReaders = 4096
)

// checkOverload fills the server with turns that wait for a tool, and then with
// readers. Each limit must apply at exactly its value, and DELETE must still work.
func checkOverload(server *probe.Client, results *report) error {
	if _, err := server.DoRequest("DELETE /sessions", nil); err != nil {
		return err
	}
	var streams []*probe.Stream
	defer func() {
		for _, stream := range streams {
			stream.Close()
		}
	}()
	body := probe.Object{"text": "call look {}", "tools": clientTools}
	// openUntilRejected opens streams until there are limit of them, and expects 503 for the next.
	openUntilRejected := func(description string, limit int, openStream func(index int) (*probe.Stream, error)) error {
		for len(streams) < limit {
			stream, err := openStream(len(streams))
			if err != nil {
				return fmt.Errorf("%s, number %d: %w", description, len(streams)+1, err)
			}
			streams = append(streams, stream)
		}
		stream, err := openStream(limit)
		if err == nil {
			streams = append(streams, stream)
		}
		if probe.ErrorCode(err) != "overloaded" {
			return errors.Join(fmt.Errorf("%s, above %d: no 503 overloaded", description, limit), err)
		}
		results.addSummaryLine("overload: %s get 503 with Retry-After above %d", description, limit)
		return nil
	}
	busySessionCount := min(*maxSessions, maxTurns)
	steps := []struct {
		description string
		limit       int
		openStream  func(index int) (*probe.Stream, error)
	}{
		{"busy sessions", busySessionCount, func(index int) (*probe.Stream, error) {
			return server.OpenStream(fmt.Sprintf("POST /sessions/o%d/turns", index), body)
		}},
		{"single turns, with those of sessions,", maxTurns, func(int) (*probe.Stream, error) { return server.OpenStream("POST /single-turn", body) }},
		{"queued turns", maxTurns, func(int) (*probe.Stream, error) { return server.OpenStream("POST /sessions/o0/turns", body) }},
		{"readers", maxReaders, func(index int) (*probe.Stream, error) {
			return server.OpenStream(streams[index%busySessionCount].FormatRoute("GET", "/events"), nil)
		}},
	}
	for _, step := range steps {
		if err := openUntilRejected(step.description, step.limit, step.openStream); err != nil {
			return err
		}
	}
	metrics, err := server.FetchMetrics()
	if err != nil {
		return err
	}
	startTime := time.Now()
	if _, err := server.DoRequest("DELETE /sessions", nil); err != nil {
		return err
	}
	elapsed := time.Since(startTime)
	results.checkCondition(elapsed < 10*time.Second, "DELETE /sessions took %s", elapsed)
	results.addSummaryLine("overload: %.0f MiB resident; DELETE /sessions took %s", metrics[residentMetric]/mib, elapsed.Round(time.Millisecond))
	for _, stream := range streams {
		if finishEvent, err := stream.ReadToEnd(); err != nil || finishEvent.Status != "cancelled" {
			return errors.Join(fmt.Errorf("after DELETE /sessions a stream ended %q", finishEvent.Data), err)
		}
	}
	return nil
}
