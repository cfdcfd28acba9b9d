package llama

import (
	"context"
	"errors"
	"sync"
	"time"

	"hearth/internal/apierror"
	"hearth/internal/conversation"
	"hearth/internal/engine"
)

const (
	// After this many consecutive crashes, each within minStableUptime of the start, the runtime is
	// restarted only when a turn needs it.
	maxConsecutiveCrashes = 3
	minStableUptime       = 10 * time.Second
	// retryDelay is the minimum time between attempts to load after a failure.
	retryDelay = 2 * time.Second
)

var errUnloaded = errors.New("the model is not loaded")

// superviseRuntime keeps a runtime alive until ctx ends.
func (e *Engine) superviseRuntime(ctx context.Context) {
	crashCount := 0
	for {
		c, err := e.launchRuntime(ctx)
		if err == nil {
			started := time.Now()
			err = e.serveRuntime(ctx, c)
			e.launch.recordExit(c, err)
			if err != nil {
				e.config.Log.Warn().Err(err).Msg("the runtime died")
				if crashCount++; time.Since(started) > minStableUptime {
					crashCount = 1
				}
				e.updateState(func() { e.pool, e.status.State, e.status.Restarts = nil, engine.StateLoading, e.status.Restarts+1 })
				if crashCount <= maxConsecutiveCrashes {
					continue
				}
			}
		}
		if ctx.Err() != nil {
			err = apierror.New(apierror.ShuttingDown, "Hearth is shutting down")
		} else if err != nil {
			e.config.Log.Error().Err(err).Msg("the model is unavailable")
		}
		e.updateState(func() {
			e.pool, e.status.State = nil, engine.StateUnloaded
			if err != nil {
				e.status.State, e.status.Error, e.retryAt = engine.StateFailed, err.Error(), time.Now().Add(retryDelay)
			}
		})
		select {
		case <-e.loadRequested:
		case <-ctx.Done():
			return
		}
	}
}

// serveRuntime offers c to callers until it dies, which is an error, or is unloaded,
// or ctx ends. By then the process and its KV cache are gone.
func (e *Engine) serveRuntime(ctx context.Context, c *runtimeProcess) (err error) {
	p := newPool(c, c.slotCount, e.config.CacheBytes, e.disk)
	e.updateState(func() {
		e.pool, e.status.State = p, engine.StateReady
		e.status.ContextSize, e.status.SupportsTools = c.contextSize, c.traits.supportsTools
		e.status.Routing = c.traits.routing
	})
	e.config.Log.Info().Int("pid", c.process.Pid()).Str("device", e.Status().Device).Int("slots", c.slotCount).Int("contextSize", c.contextSize).Bool("supportsTools", c.traits.supportsTools).Msg("the model is ready")

	var background sync.WaitGroup
	background.Go(func() { p.runCacheMaintenance(ctx) })
	background.Go(func() { p.runDiskWrites(ctx) })
	// The shared prefixes outlive ctx, for the last writes to disk.
	sharedContext, stopSharedPrefixes := context.WithCancel(context.WithoutCancel(ctx))
	background.Go(func() { e.runSharedPrefixes(sharedContext, p) })
	select {
	case <-c.process.Done():
		err = errors.Join(errors.New("llama-server stopped"), c.process.Err())
	case <-p.closed:
	case <-ctx.Done():
		p.flushToDisk(shutdownWriteTimeout)
	}
	stopSharedPrefixes()
	c.process.Stop(0)
	p.close()
	background.Wait()
	return err
}

func (e *Engine) updateState(change func()) {
	e.mu.Lock()
	defer e.mu.Unlock()
	change()
	close(e.changed)
	e.changed = make(chan struct{})
}

// waitForPool waits for a runtime that is starting. If load is set, it also starts an unloaded one
// or retries a failed one.
func (e *Engine) waitForPool(ctx context.Context, load bool, report func(engine.Progress)) (*pool, error) {
	var reported engine.Progress
	for {
		e.mu.Lock()
		if s := &e.status; load && (s.State == engine.StateUnloaded || s.State == engine.StateFailed && time.Now().After(e.retryAt)) {
			s.State, s.Error = engine.StateLoading, ""
			signalChannel(e.loadRequested)
		}
		status, p, changed := e.status, e.pool, e.changed
		e.mu.Unlock()
		switch {
		case p != nil && p.isOpen():
			return p, nil
		case status.State == engine.StateFailed:
			return nil, apierror.New(apierror.ModelFailed, "The model is unavailable: %s. The next turn tries again.", status.Error)
		case status.State == engine.StateUnloaded:
			return nil, errUnloaded
		}
		progress := engine.Progress{Stage: conversation.StageLoading, Done: status.Download.Done, Total: status.Download.Total}
		if report != nil && progress != reported {
			report(progress)
			reported = progress
		}
		select {
		case <-changed:
		case <-time.After(time.Second): // downloads advance without a signal
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		case <-e.done:
			return nil, apierror.New(apierror.ShuttingDown, "Hearth is shutting down.")
		}
	}
}
