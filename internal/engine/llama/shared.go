package llama

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"hearth/internal/engine"
)

// This file keeps the shared prefix of each agent, its instructions and tools, in the KV cache.

// sharedPrefix is the state that a shared prefix has once it is computed.
type sharedPrefix struct {
	cacheState
	diskKey engine.Key
}

// nextDayDelay is the idle time after which tomorrow's shared prefix is computed.
const nextDayDelay = 5 * time.Minute

// waitForSharedPrefixes waits until p has tokenized the shared prefixes, so that the first turn
// finds their snapshots on disk. If ctx ends or p closes, the turn's next wait reports that.
func (e *Engine) waitForSharedPrefixes(ctx context.Context, p *pool) {
	e.mu.Lock()
	version := e.sharedVersion
	e.mu.Unlock()
	_ = p.waitUntil(ctx, func() bool { return p.sharedVersion >= version })
}

// runSharedPrefixes runs startSharedPrefix for each of e.sharedPrompts, until ctx ends.
func (e *Engine) runSharedPrefixes(ctx context.Context, p *pool) {
	stops := map[*engine.Prompt]func(){}
	for {
		e.mu.Lock()
		prompts, version := slices.Collect(maps.Values(e.sharedPrompts)), e.sharedVersion
		e.mu.Unlock()
		for prompt, stop := range stops {
			if ctx.Err() != nil || !slices.Contains(prompts, prompt) {
				stop()
				delete(stops, prompt)
			}
		}
		if ctx.Err() != nil {
			return
		}
		for _, prompt := range prompts {
			if stops[prompt] == nil {
				stops[prompt] = p.startSharedPrefix(ctx, *prompt)
			}
		}
		p.updateState(func() { p.sharedVersion = version })
		select {
		case <-e.sharedChanged:
		case <-ctx.Done():
		}
	}
}

// startSharedPrefix keeps a shared prefix in a snapshot, and in a slot if one is empty, and
// recomputes it when its date changes. stop evicts it.
func (p *pool) startSharedPrefix(ctx context.Context, prompt engine.Prompt) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	done := make(chan struct{})
	prefix, err := p.registerSharedPrefix(ctx, p.preparePrompt(prompt))
	go func() {
		defer close(done)
		for err == nil && p.holdSharedPrefix(ctx, prompt, prefix) == nil { // after an error, turns prefill it themselves
			p.evictSharedPrefix(prompt.Key)
			prefix, err = p.registerSharedPrefix(ctx, p.preparePrompt(prompt))
		}
	}()
	return func() {
		cancel()
		<-done
		p.evictSharedPrefix(prompt.Key)
	}
}

func (p *pool) evictSharedPrefix(key engine.Key) {
	p.updateState(func() { delete(p.sharedPrefixes, key) })
	p.evictKeys(func(k engine.Key) bool { return k == key }, true)
}

// registerSharedPrefix tokenizes a prepared prompt, and adds it to p.sharedPrefixes.
func (p *pool) registerSharedPrefix(ctx context.Context, prompt engine.Prompt) (sharedPrefix, error) {
	tokens, err := p.runtime.tokenizePrefix(ctx, prompt, "")
	if err != nil {
		return sharedPrefix{}, err
	}
	fingerprint := fingerprintPrompt(prompt)
	prefix := sharedPrefix{diskKey: p.runtime.buildPrefixKey(prompt), cacheState: cacheState{
		key: prompt.Key, date: prompt.Date, fingerprint: fingerprint, cachedBlocks: len(fingerprint),
		tokens: tokens, tokensExact: true, promptTokens: len(tokens), maxHeldTokens: len(tokens),
	}}
	p.updateState(func() { p.sharedPrefixes[prompt.Key] = prefix })
	return prefix, nil
}

func (p *pool) prefillSharedPrefix(ctx context.Context, prefix sharedPrefix) error {
	prompt := engine.Prompt{Key: prefix.key, Date: prefix.date}
	return p.prefillWhenIdle(ctx, prompt, prefix.fingerprint, func() ([]int32, error) { return prefix.tokens, nil })
}

// holdSharedPrefix keeps prefix, the state of prompt, cached. It returns nil once its date has passed.
func (p *pool) holdSharedPrefix(ctx context.Context, prompt engine.Prompt, prefix sharedPrefix) error {
	isDated := !prefix.date.IsZero()
	if isDated {
		defer p.notifyEachMinute()()
	}
	needsSnapshot := p.maxBytes > 0 // one attempt at a snapshot, even if that displaces a conversation
	needsNextDay := isDated && needsSnapshot && p.disk.prefixes != nil
	start := time.Now()
	for {
		var expired, isNextDayDue bool
		err := p.waitUntil(ctx, func() bool {
			expired = isDated && !prefix.date.Equal(p.currentDate())
			needsSnapshot = needsSnapshot || p.sharedPrefillPaused && p.maxBytes > 0
			isNextDayDue = needsNextDay && p.activeTurns == 0 && min(p.now().Sub(start), p.now().Sub(p.lastTurnEnd)) >= nextDayDelay
			empty := slices.ContainsFunc(p.slots, func(s *slot) bool { return !s.busy && s.fingerprint == nil })
			needsPrefill := (needsSnapshot && p.findSharedSnapshotLocked(prefix.fingerprint) == nil || empty) && !p.isResident(prefix.key, prefix.fingerprint)
			return expired || !p.sharedPrefillPaused && (needsPrefill || isNextDayDue)
		})
		if err != nil || expired {
			return err
		}
		if isNextDayDue {
			prompt.Date = prefix.date.AddDate(0, 0, 1)
			p.storeNextDayPrefix(ctx, prompt)
			needsNextDay = false
			continue
		}
		if err := p.prefillSharedPrefix(ctx, prefix); err != nil && !errors.Is(err, errPrefillPaused) {
			return err
		}
		needsSnapshot = false
	}
}

// storeNextDayPrefix writes the prefix of prompt, which has tomorrow's date, to disk. The date is
// near the start of the text, so tomorrow's first turn would otherwise compute all of it.
func (p *pool) storeNextDayPrefix(ctx context.Context, prompt engine.Prompt) {
	prompt.Key.Epoch++
	defer p.evictSharedPrefix(prompt.Key)
	prefix, err := p.registerSharedPrefix(ctx, prompt)
	if _, found := p.findStoredPrefix(prefix); err != nil || found || p.prefillSharedPrefix(ctx, prefix) != nil {
		return
	}
	_ = p.waitUntil(ctx, func() bool { // for runDiskWrites
		s := p.findSharedSnapshotLocked(prefix.fingerprint)
		return s == nil || !p.needsWriteLocked(&s.cacheState)
	})
}

// findSharedSnapshot returns the snapshot of the shared prefix that fingerprint starts with, or nil.
func (p *pool) findSharedSnapshot(fingerprint promptFingerprint) *snapshot {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.findSharedSnapshotLocked(fingerprint)
}

func (p *pool) findSharedSnapshotLocked(fingerprint promptFingerprint) *snapshot {
	if i := slices.IndexFunc(p.snapshots, func(s *snapshot) bool { return !s.isPrivate() && s.countMatchedBlocks(fingerprint) > 0 }); i >= 0 {
		return p.snapshots[i]
	}
	return nil
}

// findUnsavedPrefix returns a shared prefix that tokens start with, and that has no snapshot yet.
func (p *pool) findUnsavedPrefix(tokens []int32) (cacheState, bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, prefix := range p.sharedPrefixes {
		if p.maxBytes > 0 && p.findSharedSnapshotLocked(prefix.fingerprint) == nil && commonPrefixLength(prefix.tokens, tokens) == len(prefix.tokens) {
			return prefix.cacheState, true
		}
	}
	return cacheState{}, false
}
