// Package llama is the engine that runs llama-server as a child process, and keeps the KV cache of
// conversations in its slots and in memory snapshots.
//
// launch.go and supervise.go start and restart the process, and runtime.go is its client.
// template.go probes the chat template, and request.go adapts requests to it. pool.go schedules
// slots as policy.go decides. generate.go runs turns, calldecoder.go their calls, and idle.go and
// shared.go run background prefill. transport.go moves snapshots to memory, and disk.go to disk.
package llama

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/rs/zerolog"

	"hearth/internal/engine"
	"hearth/internal/install"
	"hearth/internal/models"
)

// Config says what to run and how.
type Config struct {
	Model           string // a name that models.ParseReference takes
	ChatTemplate    string // an absolute path; empty for the profile's or the model's own
	Installer       install.Installer
	Device          string // "auto" or empty, "cpu", or a name that the runtime lists
	ContextSize     int    // 0 chooses it from the model and the memory
	SkipMemoryCheck bool
	Parallel        int // 0 chooses it from the device
	Threads         int // 0 leaves it to the runtime
	CacheBytes      int64
	ExtraArgs       []string
	// PrefixDirectory holds the KV cache of the shared prefixes, unless it is empty.
	PrefixDirectory string
	// SnapshotDirectory holds the KV cache of stored sessions, encrypted with the 32 bytes of
	// SnapshotKey. If it is empty, no conversation is written to disk.
	SnapshotDirectory string
	SnapshotKey       []byte
	Log               zerolog.Logger

	transport snapshotTransport // replaces the system's own in tests
}

// Engine implements engine.Engine.
type Engine struct {
	config        Config
	disk          diskCache
	stop          context.CancelFunc
	done          chan struct{}
	loadRequested chan struct{} // asks an unloaded or failed engine to load
	sharedChanged chan struct{} // signals that sharedPrompts has changed

	launch launchState // only the supervisor uses it

	mu            sync.Mutex    // guards the fields below
	changed       chan struct{} // closed and replaced when status.State or pool changes
	status        engine.Status
	pool          *pool                     // nil unless a runtime is serving
	sharedPrompts map[string]*engine.Prompt // by agent name
	sharedVersion uint64                    // counts the changes of sharedPrompts
	retryAt       time.Time                 // when a failed engine may try again
}

// Start returns at once; the runtime and the model are fetched and loaded in
// the background.
func Start(config Config) *Engine {
	ctx, stop := context.WithCancel(context.Background())
	e := &Engine{
		config: config, disk: openDiskCache(config), stop: stop, done: make(chan struct{}), changed: make(chan struct{}),
		loadRequested: make(chan struct{}, 1), sharedChanged: make(chan struct{}, 1),
		sharedPrompts: map[string]*engine.Prompt{},
		status: engine.Status{
			CanPredict: true,
			Model:      cmp.Or(config.Model, models.Catalog[0].Name), State: engine.StateLoading, ExactCounts: true,
			ContextSize: cmp.Or(config.ContextSize, models.MaxAutoContextSize), ContextSizePending: config.ContextSize == 0,
		},
	}
	go func() {
		defer close(e.done)
		e.superviseRuntime(ctx)
	}()
	return e
}

// Close stops the runtime and waits until it is gone.
func (e *Engine) Close() {
	e.stop()
	<-e.done
}

// Status implements engine.Engine.
func (e *Engine) Status() engine.Status {
	e.mu.Lock()
	status, p := e.status, e.pool
	e.mu.Unlock()
	if p != nil {
		status.Cache = p.summarizeCache(func(engine.Key) bool { return true })
	}
	status.Cache.MaxBytes = e.config.CacheBytes
	return status
}

// OwnerCacheStatus implements engine.Cache.
func (e *Engine) OwnerCacheStatus(owner string) (status engine.CacheStatus) {
	if p := e.currentPool(); p != nil {
		status = p.summarizeCache(func(k engine.Key) bool { return k.Owner == owner })
	}
	status.MaxBytes = e.config.CacheBytes
	return status
}

// RenderPrompt implements engine.Engine.
func (e *Engine) RenderPrompt(ctx context.Context, prompt engine.Prompt) (string, error) {
	for {
		p, err := e.waitForPool(ctx, !prompt.Idle, nil)
		if err != nil {
			return "", err
		}
		if text, err := p.runtime.applyTemplate(ctx, p.preparePrompt(prompt)); !p.isUnloadError(err) {
			return text, err
		}
	}
}

// WaitUntilReady implements engine.Engine.
func (e *Engine) WaitUntilReady(ctx context.Context, load bool, report func(engine.Progress)) error {
	_, err := e.waitForPool(ctx, load, report)
	return err
}

// CountTokens implements engine.Engine.
func (e *Engine) CountTokens(ctx context.Context, prompt engine.Prompt, acceptableBound int) (int, error) {
	for {
		p, err := e.waitForPool(ctx, !prompt.Idle, nil)
		if err != nil {
			return 0, err
		}
		prompt := p.preparePrompt(prompt)
		if n, ok := p.estimateMaxTokens(prompt.Key, fingerprintPrompt(prompt)); ok && n <= acceptableBound {
			return n, nil
		}
		if tokens, err := p.runtime.tokenizePrompt(ctx, prompt); !p.isUnloadError(err) {
			return len(tokens), err
		}
	}
}

// SetSharedPrefix implements engine.Cache.
func (e *Engine) SetSharedPrefix(agentName string, prompt engine.Prompt) {
	prompt.Key = engine.Key{Session: agentName, Shared: true}
	e.mu.Lock()
	e.sharedPrompts[agentName] = &prompt
	e.sharedVersion++
	e.mu.Unlock()
	signalChannel(e.sharedChanged)
}

// RemoveSharedPrefix implements engine.Cache.
func (e *Engine) RemoveSharedPrefix(agentName string) {
	e.mu.Lock()
	delete(e.sharedPrompts, agentName)
	e.mu.Unlock()
	signalChannel(e.sharedChanged)
}

// Prefill implements engine.Cache. A failure only leaves the work to the turn.
func (e *Engine) Prefill(ctx context.Context, prompt engine.Prompt, draft string) {
	if p, err := e.waitForPool(ctx, false, nil); err == nil {
		p.prefillDraft(ctx, p.preparePrompt(prompt), draft)
	}
}

// RekeyCache implements engine.Cache.
func (e *Engine) RekeyCache(ctx context.Context, prompt engine.Prompt) {
	p := e.currentPool()
	if p == nil {
		return
	}
	prompt = p.preparePrompt(prompt)
	tokens, err := p.runtime.tokenizePrefix(ctx, prompt, "")
	if err != nil || len(tokens) >= p.runtime.contextSize {
		return
	}
	l, err := p.acquireSlot(ctx, prompt, fingerprintPrompt(prompt), false, func() {})
	if err != nil {
		return
	}
	defer l.release()
	_, _ = l.prefill(tokens, p.runtime.speed.idleChunkEnd(l.estimateCachedTokens(tokens), len(tokens))) // release erases on failure
}

// EvictKeys implements engine.Cache.
func (e *Engine) EvictKeys(shouldEvict func(engine.Key) bool) {
	if p := e.currentPool(); p != nil {
		p.evictKeys(func(k engine.Key) bool { return k != engine.Key{} && !k.Shared && shouldEvict(k) }, true)
	}
	e.disk.deleteSessions(shouldEvict) // no write of those keys is in progress any more
}

// Trim implements engine.Cache.
func (e *Engine) Trim(ctx context.Context, unload bool) error {
	if !unload {
		if p := e.currentPool(); p != nil {
			p.trimCache()
		}
		return nil
	}
	if e.Status().State == engine.StateDownloading { // nothing is in memory
		return nil
	}
	p, err := e.waitForPool(ctx, false, nil)
	if err == nil {
		err = p.drainLeases(ctx)
	}
	for err == nil {
		e.mu.Lock()
		removed, changed := e.pool != p, e.changed
		e.mu.Unlock()
		if removed {
			break
		}
		<-changed
	}
	return ctx.Err()
}

func (e *Engine) currentPool() *pool {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.pool
}

func signalChannel(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
