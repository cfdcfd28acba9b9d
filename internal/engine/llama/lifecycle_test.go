package llama

import (
	"context"
	"os"
	"path/filepath"
	"runtime"
	"sync"
	"testing"
	"time"

	"hearth/internal/engine"
)

func newChatRequest(session, message string) engine.Request {
	return engine.Request{Key: engine.Key{Session: session}, Contents: newPrompt(session, userText(message)).Contents}
}

func TestUnloadCompletesUnderSteadyTraffic(t *testing.T) {
	e := startEngine(t, Config{})
	first := e.currentPool()
	trafficContext, stopTraffic := context.WithCancel(t.Context())
	var clients sync.WaitGroup
	for _, session := range []string{"a", "b", "c", "d"} { // more than there are slots, so one always waits
		clients.Go(func() {
			for trafficContext.Err() == nil {
				if _, _, err := generateText(t.Context(), e, newChatRequest(session, "Count."), 2); err != nil {
					t.Errorf("a request failed during the trim: %v", err)
					return
				}
			}
		})
	}
	waitUntil(t, "requests are queued", func() bool {
		first.mu.Lock()
		defer first.mu.Unlock()
		return len(first.waiting) == 2
	})
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
	defer cancel()
	err := e.Trim(ctx, true)
	stopTraffic()
	clients.Wait()
	if err != nil || first.isOpen() || e.Status().Restarts != 0 {
		t.Errorf("Trim: error %v, first runtime open = %t, %d restarts", err, first.isOpen(), e.Status().Restarts)
	}
}

func TestCancelledUnloadResumesRequests(t *testing.T) {
	e := startEngine(t, Config{})
	for output, err := range e.Generate(t.Context(), newChatRequest("a", "Write a long story.")) {
		if err != nil {
			t.Fatal(err)
		}
		if _, ok := output.(engine.Text); ok {
			ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
			if e.Trim(ctx, true) == nil {
				t.Error("Trim returned while a request held a slot")
			}
			cancel()
			mustGenerate(t, e, newChatRequest("b", "Hi."), 1)
			break
		}
	}
}

func TestTemporaryDirectoryIsRemoved(t *testing.T) {
	directory, err := os.MkdirTemp("", "t") // t.TempDir is too long for a socket
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = os.RemoveAll(directory) })
	t.Setenv("TMPDIR", directory)
	e := startEngine(t, Config{})
	request := newChatRequest("a", "Name the capital of France.")
	expected, _ := mustGenerate(t, e, request, 4)
	if err := os.RemoveAll(directory); err != nil {
		t.Fatal(err)
	}
	for _, session := range []string{"b", "c", "d"} { // a is saved to a snapshot
		mustGenerate(t, e, newChatRequest(session, "Hi, "+session), 1)
	}
	text, done := mustGenerate(t, e, request, 4)
	if text != expected {
		t.Errorf("got %q, expected %q", text, expected)
	}
	if runtime.GOOS == "linux" && (e.Status().Restarts != 0 || done.Usage.Cached < done.Usage.Prompt-1) {
		t.Errorf("the KV cache was lost: %d restarts, usage %+v", e.Status().Restarts, done.Usage)
	}

	if err := os.RemoveAll(directory); err != nil {
		t.Fatal(err)
	}
	if err := e.Trim(t.Context(), true); err != nil {
		t.Fatal(err)
	}
	mustGenerate(t, e, request, 1) // a new runtime starts without TMPDIR
}

// Without a pinned socket, as on macOS and Windows, the runtime is replaced.
func TestUnlinkedSocketRestartsTheRuntime(t *testing.T) {
	e := startEngine(t, Config{})
	s := e.currentPool().runtime.socket
	s.mu.Lock()
	s.path = filepath.Join(t.TempDir(), socketName)
	s.mu.Unlock()
	mustGenerate(t, e, newChatRequest("a", "Hi."), 1)
	if restarts := e.Status().Restarts; restarts != 1 {
		t.Errorf("got %d restarts, expected 1", restarts)
	}
}

func TestTrimPausesAWaitingSharedPrefill(t *testing.T) {
	e := startEngine(t, Config{})
	p := e.currentPool()
	p.updateState(func() { p.lastTurnEnd = time.Now().Add(time.Hour) }) // idle work waits for a slot
	e.SetSharedPrefix("shop", newPrompt(""))
	waitUntil(t, "the shared prefill starts", func() bool { return len(p.idleSemaphore) == 1 })
	if err := e.Trim(t.Context(), false); err != nil {
		t.Fatal(err)
	}
	p.updateState(func() { p.lastTurnEnd = time.Time{} })
	waitUntil(t, "the shared prefill ends", func() bool { return len(p.idleSemaphore) == 0 })
	if _, done := mustGenerate(t, e, engine.Request{Prompt: newPrompt("a", userText("Hi."))}, 1); done.Usage.Cached != 0 {
		t.Errorf("%d tokens were cached after a trim", done.Usage.Cached)
	}
}
