package behaviour

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"hearth/api"
	"hearth/internal/agent"
	"hearth/internal/engine/llama"
)

// These tests need llama-server, and Linux for snapshots. They count tokens, never time.

var configWithInstructions = serverConfig{agent: agent.Config{Instructions: generateFillerText(150)}}

func countComputedTokens(turn api.Turn) int { return turn.Usage.PromptTokens - turn.Usage.CachedTokens }

// Token counts of a short message with the template's suffix, and of the previous answer if idle prefill has not cached it.
const (
	shortMessageTokens = 16
	lastAnswerTokens   = 24
)

func (s *testServer) waitForSharedPrefix() {
	waitUntil(s.t, "the shared prefix is cached", func() bool { return s.fetchStatus().Cache.Bytes > 0 })
}

// waitForIdlePrefill waits for the idle prefill of session id with entryCount entries and draft.
func (s *testServer) waitForIdlePrefill(id string, entryCount int, draft string) {
	s.t.Helper()
	waitUntil(s.t, "idle prefill completes for "+id, func() bool {
		s.engine.mu.Lock()
		defer s.engine.mu.Unlock()
		return s.engine.lastPrefill == fmt.Sprint(id, entryCount, draft)
	})
}

func assertMaxComputedTokens(t *testing.T, description string, turn api.Turn, limit int) {
	t.Helper()
	assertTrue(t, countComputedTokens(turn) <= limit, "%s computed %d tokens, expected at most %d: %+v", description, countComputedTokens(turn), limit, *turn.Usage)
}

func TestRealModelKVCacheIsSharedSavedAndRestored(t *testing.T) {
	server := startRealModelServer(t, llama.Config{Parallel: 1}, configWithInstructions)
	server.waitForSharedPrefix()
	assertMaxComputedTokens(t, "the first turn", server.completeTurn("a", "Hello there."), shortMessageTokens)
	server.completeTurn("a", generateFillerText(100))
	assertMaxComputedTokens(t, "a single turn", server.postAndWait("/single-turn", newTextObject("Give a title.")), shortMessageTokens)
	assertMaxComputedTokens(t, "the turn after it", server.completeTurn("a", "Go on."), shortMessageTokens+lastAnswerTokens)

	contents := []object{newTextEntry("USER", "Mind this. "+generateFillerText(100))}
	postGenerate := func() api.Turn {
		return server.postAndWait("/generate", object{"contents": contents, "sessionId": "g", "options": object{"maxOutputTokens": 1}})
	}
	postGenerate()
	server.doRequest(201, "POST /sessions/a/fork", object{"newId": "b"})
	assertMaxComputedTokens(t, "a fork", server.completeTurn("b", "Or not."), shortMessageTokens+lastAnswerTokens)
	assertMaxComputedTokens(t, "/generate by sessionId", postGenerate(), 1)

	lastTurn := server.completeTurn("a", "And more.")
	assertMaxComputedTokens(t, "a displaced session", lastTurn, shortMessageTokens+lastAnswerTokens)
	server.doRequest(200, "POST /sessions/a/rewind", object{"turnId": lastTurn.TurnId})
	regeneratedTurn := server.completeTurn("a", "And more.")
	assertMaxComputedTokens(t, "a regenerated turn", regeneratedTurn, shortMessageTokens+lastAnswerTokens)
	assertTrue(t, countComputedTokens(regeneratedTurn) > 4, "the rewound message was still cached: %+v", *regeneratedTurn.Usage)
}

func TestRealModelCompactionAndPrefillRunWhenIdle(t *testing.T) {
	server := startRealModelServer(t, llama.Config{ContextSize: 512}, configWithInstructions)
	var history []object
	for i := range 12 {
		history = append(history, newTextEntry("USER", formatQuestion(i)), newTextEntry("MODEL", generateFillerText(20)))
	}
	server.doRequest(201, "PUT /sessions/a", object{"history": history})
	waitUntil(t, "history is compacted", func() bool { return server.fetchSession("a").DroppedTurns > 0 })
	droppedTurns := server.fetchSession("a").DroppedTurns
	server.waitForIdlePrefill("a", 2*(12-droppedTurns), "")
	stream := server.startTurn("a", newTextObject("Go on."))
	usage := stream.readToEnd().Usage
	assertMaxComputedTokens(t, "an import beyond the context size", api.Turn{Usage: &usage}, shortMessageTokens)
	assertEqual(t, "announced", stream.filterEvents("compacted")[0].DroppedTurns, droppedTurns)
}

func TestRealModelDraftsArePrefilled(t *testing.T) {
	server := startRealModelServer(t, llama.Config{}, configWithInstructions)
	server.assertAPIError(404, "session_not_found", "PUT /sessions/a/draft", newTextObject("hi"))
	const message = "What is the capital of France? Answer in one word."
	controlTurn := server.completeTurn("control", message)
	server.doRequest(204, "DELETE /sessions", nil)

	server.doRequest(201, "PUT /sessions/a", nil)
	for _, draft := range []string{"What is the capital of Italy", "What is the capital of Spain?", "", "Name a colour."} {
		server.doRequest(202, "PUT /sessions/a/draft", newTextObject(draft))
		server.waitForIdlePrefill("a", 0, draft)
	}
	assertEqual(t, "history", server.formatHistory("a"), []string{})
	assertEqual(t, "the answer", server.completeTurn("a", message).Text[:5], controlTurn.Text[:5])

	for i, draft := range []string{formatQuestion(1), "and with no full stop"} {
		server.doRequest(202, "PUT /sessions/a/draft", newTextObject(draft))
		server.waitForIdlePrefill("a", 2+2*i, draft)
		assertMaxComputedTokens(t, "a message sent as drafted", server.completeTurn("a", draft), 1)
	}
}

func TestRealModelLongPrefillIsPreempted(t *testing.T) {
	server := startRealModelServer(t, llama.Config{ContextSize: 4096}, configWithInstructions)
	server.waitForSharedPrefix()
	longTurn := server.startTurn("a", newTextObject(generateFillerText(3000)))
	firstProgress := longTurn.readUntil("progress")
	assertTrue(t, firstProgress.Stage == "prefill" && firstProgress.Total > 2500, "%+v", firstProgress)
	server.doRequest(204, "DELETE /sessions/a", nil)
	assertEqual(t, "status", longTurn.readToEnd().Status, "cancelled")
	chunks := longTurn.filterEvents("progress")
	assertTrue(t, len(chunks) <= 3 && chunks[len(chunks)-1].Done < firstProgress.Total/2, "DELETE waited for %+v", chunks)

	// Neither idle prefill nor another turn's prefill blocks a turn.
	server.doRequest(201, "PUT /sessions/idle", object{"history": []object{newTextEntry("USER", "Idle. "+generateFillerText(2500))}})
	waitUntil(t, "idle work starts", func() bool { return server.fetchStatus().Cache.WarmSessions == 1 })
	assertMaxComputedTokens(t, "a turn during idle work", server.completeTurn("b", "Hello."), shortMessageTokens)
	busyTurn := server.startTurn("idle", newTextObject("Go on."))
	progress := busyTurn.readUntil("progress")
	assertTrue(t, progress.Done < progress.Total/2, "the turn waited for idle work: %+v", progress)
	server.postAndWait("/sessions/c/turns", object{"text": "Hello.", "options": object{"maxOutputTokens": 1}})
	assertEqual(t, "the long turn's text by then", server.fetchSession("idle").ActiveTurn.Text, "")
}

func TestRealModelNoKVCacheOutlivesDeletion(t *testing.T) {
	server := startRealModelServer(t, llama.Config{}, configWithInstructions)
	server.waitForSharedPrefix()
	const secret = "The code of the safe is 4 8 15 16 23 42."
	sharedTokens := server.completeTurn("a", secret).Usage.CachedTokens
	for _, id := range []string{"x", "y", "a"} {
		server.completeTurn(id, "Remember this, "+id)
	}
	assertTrue(t, server.fetchStatus().Cache.Snapshots > 0, "there is no snapshot to delete")
	server.doRequest(204, "DELETE /sessions", nil)
	cache := server.fetchStatus().Cache
	assertEqual(t, "snapshots, cached sessions", []int{cache.Snapshots, cache.WarmSessions}, []int{0, 0})
	assertEqual(t, "cached tokens", server.completeTurn("b", secret).Usage.CachedTokens, sharedTokens)
}

func TestRealModelSessionsRotateThroughASmallCache(t *testing.T) {
	const maxCacheBytes = 64 << 20
	config := configWithInstructions
	config.agent.Instructions, config.agent.Options.MaxOutputTokens = generateFillerText(400), new(1)
	server := startRealModelServer(t, llama.Config{CacheBytes: maxCacheBytes}, config)
	server.waitForSharedPrefix()
	stop, peakResult := make(chan struct{}), make(chan int64)
	go func() {
		var peakBytes int64
		for {
			select {
			case <-stop:
				peakResult <- peakBytes
				return
			case <-time.After(time.Millisecond):
				peakBytes = max(peakBytes, server.engine.Status().Cache.Bytes, measureSnapshotMemory())
			}
		}
	}()
	indexToLetter := func(i int) string { return string(rune('A' + i%26)) }
	for i := range 50 {
		server.doRequest(201, fmt.Sprint("PUT /sessions/s", i), object{"history": []object{
			newTextEntry("USER", fmt.Sprintf("Say %s%d.", indexToLetter(i), i)), newTextEntry("MODEL", indexToLetter(i)),
		}})
		server.completeTurn(fmt.Sprint("s", i), "Again.")
	}
	// Deduplicated snapshots are why the budget holds more than six of these sessions.
	assertTrue(t, server.fetchStatus().Cache.Snapshots > 20, "%+v", server.fetchStatus().Cache)
	restoredAnswers := map[int]string{}
	for i := 40; i < 48; i++ {
		turn := server.completeTurn(fmt.Sprint("s", i), "Again.")
		assertMaxComputedTokens(t, "a restored session", turn, shortMessageTokens+lastAnswerTokens)
		restoredAnswers[i] = turn.Text
		server.doRequest(200, fmt.Sprint("POST /sessions/s", i, "/rewind"), object{"turnId": turn.TurnId})
	}
	close(stop)
	peakBytes := <-peakResult
	assertTrue(t, peakBytes <= maxCacheBytes && peakBytes > maxCacheBytes/2, "the cache reached %d bytes", peakBytes)

	server.doRequest(204, "POST /memory/trim", object{"level": "cache"})
	assertEqual(t, "memory after a trim", measureSnapshotMemory(), 0)
	for i, answer := range restoredAnswers {
		assertEqual(t, "the answer without a KV cache", server.completeTurn(fmt.Sprint("s", i), "Again.").Text, answer)
	}
}

// measureSnapshotMemory returns the bytes that the kernel has allocated for this process's snapshots.
func measureSnapshotMemory() (bytes int64) {
	fds, _ := filepath.Glob("/proc/self/fd/*")
	for _, fd := range fds {
		var stat syscall.Stat_t
		if target, _ := os.Readlink(fd); strings.Contains(target, "hearth-snapshot") && syscall.Stat(fd, &stat) == nil {
			bytes += stat.Blocks * 512
		}
	}
	return bytes
}
