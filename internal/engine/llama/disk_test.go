package llama

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"hearth/internal/conversation"
	"hearth/internal/engine"
)

func countFiles(directory string) int {
	entries, _ := os.ReadDir(directory) // a missing directory has none
	return len(entries)
}

func TestSnapshotsSurviveARestart(t *testing.T) {
	config := Config{PrefixDirectory: t.TempDir(), SnapshotDirectory: t.TempDir(), SnapshotKey: bytes.Repeat([]byte{1}, 32)}
	prefix := engine.Prompt{Instructions: strings.Repeat("You serve the lamp shop. ", 8)}
	buildRequest := func(key engine.Key, contents ...conversation.Content) engine.Request {
		return engine.Request{Prompt: engine.Prompt{Key: key, Instructions: prefix.Instructions, Contents: contents}}
	}
	stored, question := engine.Key{Owner: "a", Session: "s", Epoch: 3, Stored: true}, userText(strings.Repeat("1234567890", 7))

	e := startEngine(t, config)
	e.SetSharedPrefix("shop", prefix)
	expectedText, first := mustGenerate(t, e, buildRequest(stored, question), 3)
	mustGenerate(t, e, buildRequest(engine.Key{Owner: "a", Session: "ephemeral"}, question), 1)
	e.Close()
	if first.Usage.Cached > 32 || countFiles(config.PrefixDirectory) != 1 || countFiles(config.SnapshotDirectory) != 1 {
		t.Fatalf("%d prefixes and %d sessions were written after the usage %+v", countFiles(config.PrefixDirectory), countFiles(config.SnapshotDirectory), first.Usage)
	}

	e = startEngine(t, config)
	e.SetSharedPrefix("shop", prefix)
	if _, done := mustGenerate(t, e, buildRequest(engine.Key{Owner: "b", Session: "s", Epoch: 3, Stored: true}, userText("1234")), 1); done.Usage.Cached < 50 || done.Usage.Cached > done.Usage.Prompt-8 {
		t.Errorf("another owner's first turn has the usage %+v, expected the shared prefix cached", done.Usage)
	}
	if text, done := mustGenerate(t, e, buildRequest(stored, question), 3); text != expectedText || done.Usage.Cached != done.Usage.Prompt-1 {
		t.Errorf("the reopened session gives %q with the usage %+v, expected %q", text, done.Usage, expectedText)
	}
	if err := e.Trim(t.Context(), true); err != nil {
		t.Fatal(err)
	}
	e.EvictKeys(func(k engine.Key) bool { return k == stored })
	if count := countFiles(config.SnapshotDirectory); count != 0 {
		t.Errorf("%d files remain after an eviction with the model unloaded", count)
	}
}

func TestIdleWritesAndTheNextDay(t *testing.T) {
	config := Config{ChatTemplate: "../../models/templates/smollm3.jinja", PrefixDirectory: t.TempDir(), SnapshotDirectory: t.TempDir(), SnapshotKey: []byte{1}}
	e := startEngine(t, config)
	p := e.currentPool()
	e.SetSharedPrefix("shop", engine.Prompt{})
	prompt := engine.Prompt{Key: engine.Key{Session: "s", Stored: true}, Contents: []conversation.Content{userText(strings.Repeat("1234567890", 6))}}
	mustGenerate(t, e, engine.Request{Prompt: prompt}, 1)
	countSnapshots := func(directory string) int {
		paths, _ := filepath.Glob(filepath.Join(directory, "*.kv"))
		return len(paths)
	}
	p.updateState(func() { p.lastTurnEnd = time.Now().Add(-sessionWriteDelay) })
	waitUntil(t, "the session is written", func() bool { return countSnapshots(config.SnapshotDirectory) == 1 })
	p.updateState(func() { p.now = func() time.Time { return time.Now().Add(nextDayDelay) } })
	waitUntil(t, "two days' prefixes are written", func() bool { return countSnapshots(config.PrefixDirectory) == 2 })

	prompt.Instructions, prompt.Contents = "These instructions differ.", nil
	if err := e.Trim(t.Context(), false); err != nil {
		t.Fatal(err)
	}
	e.Prefill(t.Context(), prompt, "")
	if count := countSnapshots(config.SnapshotDirectory); count != 0 {
		t.Errorf("%d snapshots of another prompt remain", count)
	}
}

// TestVolumeTransport runs the path of macOS and Windows, with an ordinary directory as the volume.
func TestVolumeTransport(t *testing.T) {
	var isUnmounted atomic.Bool
	transport := &volumeTransport{directory: t.TempDir(), release: func() {}, verify: func() error {
		if isUnmounted.Load() {
			return errors.New("the volume is not mounted")
		}
		return nil
	}}
	e := startEngine(t, Config{transport: transport})
	runTurn := func(owner string) conversation.Usage {
		prompt := engine.Prompt{Key: engine.Key{Owner: owner, Session: "s"}, Contents: []conversation.Content{userText("Hi.")}}
		_, done := mustGenerate(t, e, engine.Request{Prompt: prompt}, 1)
		return done.Usage
	}
	for _, owner := range []string{"a", "b", "c"} { // more than the slots
		runTurn(owner)
	}
	if usage := runTurn("a"); usage.Cached != usage.Prompt-1 {
		t.Errorf("a restored conversation has the usage %+v", usage)
	}
	isUnmounted.Store(true)
	if usage := runTurn("b"); usage.Cached != 0 {
		t.Errorf("the usage is %+v after a transfer through an unprotected directory", usage)
	}
	e.Close()
	if count := countFiles(transport.directory); count != 0 {
		t.Errorf("%d files remain on the volume", count)
	}
}
