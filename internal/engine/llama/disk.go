package llama

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/rs/zerolog"

	"hearth/internal/engine"
	"hearth/internal/engine/snapshotstore"
)

// This file moves snapshots between the pool and the disk: shared prefixes in the cache directory,
// and stored sessions in the data directory.

const (
	maxPrefixStoreBytes  = 1 << 30
	maxSessionStoreBytes = 2 << 30
	// minStoredTokens is the least gain for which a snapshot is written or restored.
	minStoredTokens = 32
	// minSessionTokens keeps conversations that add less to their shared prefix off the disk.
	minSessionTokens = 64
	// sessionWriteDelay is the idle time before conversations are written. A snapshot is large, so
	// one that is still growing is not written after every turn.
	sessionWriteDelay = 30 * time.Second
	// shutdownWriteTimeout is how long after a shutdown begins a write may still start.
	shutdownWriteTimeout = 2 * time.Second
)

// diskCache is the stores of an engine. Each is nil if it is disabled.
type diskCache struct {
	prefixes, sessions *snapshotstore.Store
	log                zerolog.Logger
}

func openDiskCache(config Config) diskCache {
	disk := diskCache{log: config.Log}
	if config.PrefixDirectory != "" {
		disk.prefixes = snapshotstore.Open(config.PrefixDirectory, nil, maxPrefixStoreBytes)
	}
	if config.SnapshotDirectory != "" && len(config.SnapshotKey) > 0 {
		disk.sessions = snapshotstore.Open(config.SnapshotDirectory, config.SnapshotKey, maxSessionStoreBytes)
	}
	return disk
}

func (d diskCache) deleteSessions(shouldDelete func(engine.Key) bool) {
	if err := d.sessions.Delete(shouldDelete); err != nil {
		d.log.Error().Err(err).Msg("a session's KV cache could not be deleted from the data directory")
	}
}

// describeConfiguration returns all that the KV cache of given tokens depends on.
func (c *runtimeProcess) describeConfiguration(modelPath string) (string, error) {
	info, err := os.Stat(modelPath)
	if err != nil {
		return "", err
	}
	return fmt.Sprintf("%q %d %d %q %q %d", modelPath, info.Size(), info.ModTime().UnixNano(), c.build, c.flags, c.slotCount), nil
}

// buildPrefixKey returns the key of a shared prefix on disk. Consecutive dates have different keys,
// and others replace them, so a template that prints the date needs two files.
func (c *runtimeProcess) buildPrefixKey(prompt engine.Prompt) engine.Key {
	hash := sha256.Sum256(fmt.Appendf(nil, "%s %q %q %t", c.configuration, prompt.Instructions, prompt.Tools, prompt.Thinking))
	day := time.Date(prompt.Date.Year(), prompt.Date.Month(), prompt.Date.Day(), 0, 0, 0, 0, time.UTC).Unix() / (24 * 60 * 60)
	return engine.Key{Session: fmt.Sprintf("%x", hash), Epoch: uint64(day & 1), Shared: true}
}

// findStoredPrefix returns the header of the shared prefix's snapshot, if the disk has it.
func (p *pool) findStoredPrefix(prefix sharedPrefix) (snapshotstore.Header, bool) {
	header, found := p.disk.prefixes.FindHeader(prefix.diskKey)
	return header, found && slices.Equal(header.Tokens, prefix.tokens)
}

// restoreLongerPrefix replaces the slot's state if the disk or a shared snapshot has more of tokens,
// the rendering of l.fingerprint. Unlike selectSlot, it compares the tokens themselves.
func (l *lease) restoreLongerPrefix(tokens []int32) {
	p := l.pool
	minTokens := l.estimateCachedTokens(tokens) + minStoredTokens
	if p.maxBytes == 0 || len(tokens) < minTokens {
		return
	}
	source := l.loadStoredSession(tokens, minTokens)
	if source == nil {
		source = p.acquireSharedSnapshot(tokens, minTokens)
	}
	if source != nil {
		l.source = source
		l.loadState()
	}
}

// loadStoredSession returns a busy snapshot of l.key with at least minTokens of tokens, or nil. It
// deletes one of another configuration or prompt.
func (l *lease) loadStoredSession(tokens []int32, minTokens int) *snapshot {
	p := l.pool
	if !l.key.Stored {
		return nil
	}
	header, found := p.disk.sessions.FindHeader(l.key)
	commonTokens := commonPrefixLength(header.Tokens, tokens)
	if found && (header.Configuration != p.runtime.configuration || commonTokens < len(header.Tokens)/2) {
		p.disk.deleteSessions(func(k engine.Key) bool { return k == l.key })
		return nil
	}
	if commonTokens < minTokens {
		return nil
	}
	return p.loadSnapshot(p.disk.sessions, header, cacheState{
		key: l.key, fingerprint: l.fingerprint, tokens: header.Tokens, tokensExact: true,
		promptTokens: len(header.Tokens), maxHeldTokens: len(header.Tokens),
	})
}

// acquireSharedSnapshot returns a busy snapshot of a shared prefix with at least minTokens of
// tokens, from memory or from the disk, or nil.
func (p *pool) acquireSharedSnapshot(tokens []int32, minTokens int) (source *snapshot) {
	p.prefixLoadMu.Lock()
	defer p.prefixLoadMu.Unlock()
	var best sharedPrefix
	err := p.waitUntil(context.Background(), func() bool {
		best, source = sharedPrefix{}, nil
		bestTokens := minTokens - 1
		for _, prefix := range p.sharedPrefixes {
			if n := commonPrefixLength(prefix.tokens, tokens); n > bestTokens {
				best, bestTokens, source = prefix, n, p.findSharedSnapshotLocked(prefix.fingerprint)
			}
		}
		if source == nil {
			return true
		}
		wasBusy := source.busy
		source.busy = true
		return !wasBusy
	})
	if err != nil || best.tokens == nil {
		return nil
	}
	if source != nil {
		return source
	}
	header, found := p.findStoredPrefix(best)
	if !found {
		return nil
	}
	return p.loadSnapshot(p.disk.prefixes, header, best.cacheState)
}

// loadSnapshot adds the snapshot that header and content describe to the pool. It returns it busy, or nil.
func (p *pool) loadSnapshot(store *snapshotstore.Store, header snapshotstore.Header, content cacheState) *snapshot {
	content.isWritten = true
	target := p.addBusySnapshot(content)
	var file *memFile
	if p.reserveBytes(target, int64(header.Size)) {
		file, _ = newMemFile(p.runtime.transport, header.Size, func(data []byte) error { return store.ReadData(header, data) }) // the tokens are recomputed
	}
	p.updateState(func() {
		if target.file = file; file == nil {
			p.snapshots = slices.DeleteFunc(p.snapshots, func(other *snapshot) bool { return other == target })
		}
	})
	if file == nil {
		return nil
	}
	return target
}

// runDiskWrites writes snapshots in idle time, until ctx ends.
func (p *pool) runDiskWrites(ctx context.Context) {
	for p.maxBytes > 0 {
		var write func()
		var delay time.Duration
		err := p.waitUntil(ctx, func() bool {
			if p.activeTurns+len(p.waiting) > 0 {
				return false
			}
			delay = sessionWriteDelay - time.Since(p.lastTurnEnd)
			write = p.acquireWriteLocked(delay <= 0)
			return write != nil || delay > 0 && slices.ContainsFunc(p.listStates(), p.needsWriteLocked)
		})
		if err != nil {
			return
		}
		if write != nil {
			write()
			continue
		}
		select {
		case <-time.After(min(delay, time.Second)): // a shared prefix may be ready sooner
		case <-ctx.Done():
		case <-p.closed:
		}
	}
}

// flushToDisk writes what is not in use, the latest first, until timeout has passed.
func (p *pool) flushToDisk(timeout time.Duration) {
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	p.updateState(func() { p.draining++ }) // stops idle prefill
	for p.maxBytes > 0 {
		var write func()
		err := p.waitUntil(ctx, func() bool {
			write = p.acquireWriteLocked(true)
			return write != nil || !slices.ContainsFunc(p.listStates(), p.needsWriteLocked)
		})
		if err != nil || write == nil {
			return
		}
		write()
	}
}

func (p *pool) needsWriteLocked(s *cacheState) bool {
	if s.key.Shared { // a slot may have only part of the prefix
		return !s.isWritten && p.disk.prefixes != nil && len(s.tokens) >= minStoredTokens && slices.ContainsFunc(p.snapshots, func(other *snapshot) bool { return &other.cacheState == s })
	}
	if s.isWritten || p.disk.sessions == nil || !s.key.Stored {
		return false
	}
	ownTokens := s.maxHeldTokens
	for _, prefix := range p.sharedPrefixes {
		if s.countMatchedBlocks(prefix.fingerprint) > 0 {
			ownTokens = s.maxHeldTokens - len(prefix.tokens)
		}
	}
	return ownTokens >= minSessionTokens
}

// acquireWriteLocked marks the latest state that needs a write as busy. It returns a function that
// saves it, if it is a slot, or writes it, and then releases it; or nil if there is no such state.
func (p *pool) acquireWriteLocked(includesSessions bool) (write func()) {
	var latest *cacheState
	var busy *bool
	selectIfLater := func(s *cacheState, isBusy *bool, action func()) {
		if !*isBusy && (includesSessions || s.key.Shared) && p.needsWriteLocked(s) && (latest == nil || s.lastUse > latest.lastUse) {
			latest, busy, write = s, isBusy, action
		}
	}
	for _, s := range p.snapshots {
		selectIfLater(&s.cacheState, &s.busy, func() { p.writeSnapshot(s) })
	}
	latestSnapshot := latest
	for _, s := range p.slots {
		if p.idleLease != nil {
			break
		}
		selectIfLater(&s.cacheState, &s.busy, func() {
			if !s.saved {
				p.saveSnapshot(s, s.cacheState)
			}
			p.updateState(func() { s.busy, s.isWritten, p.idleLease = false, true, nil }) // its snapshot is written
		})
	}
	if latest != nil {
		*busy = true
	}
	if latest != latestSnapshot { // a turn waits for its slot, rather than starting in another
		p.idleLease = &lease{}
	}
	return write
}

// writeSnapshot writes s, which is busy, and releases it.
func (p *pool) writeSnapshot(s *snapshot) {
	p.mu.Lock()
	prefix := p.sharedPrefixes[s.key]
	p.mu.Unlock()
	isWhole := p.undoDeduplication(s)
	var err error
	if isWhole {
		err = s.file.accessBytes(func(data []byte) error {
			header := snapshotstore.Header{Key: s.key, Configuration: p.runtime.configuration, Tokens: parseSnapshotTokens(data)}
			if s.key.Shared {
				header.Key = prefix.diskKey
				// The cache directory is not encrypted, so nothing but the prefix may reach it.
				if _, found := p.findStoredPrefix(prefix); found || len(prefix.tokens) == 0 || !slices.Equal(header.Tokens, prefix.tokens) {
					return nil
				}
				return p.disk.prefixes.Write(header, data)
			}
			stored, _ := p.disk.sessions.FindHeader(s.key)
			if len(header.Tokens)-commonPrefixLength(stored.Tokens, header.Tokens) < minStoredTokens && cmp.Or(stored.Configuration, header.Configuration) == header.Configuration {
				return nil
			}
			return p.disk.sessions.Write(header, data)
		})
	}
	if err != nil {
		p.disk.log.Warn().Err(err).Msg("a snapshot of the KV cache could not be written, and will be recomputed when it is needed")
	}
	p.updateState(func() { s.busy, s.isWritten, s.deduplicated = false, true, s.deduplicated && !isWhole })
}

// parseSnapshotTokens returns the tokens of a slot's file, or nil if it has another layout. The file
// starts with 32-bit words: magic, version, word count, -1, version, token count, and the tokens.
func parseSnapshotTokens(data []byte) []int32 {
	var header [6]int32
	offset, err := binary.Decode(data, binary.NativeEndian, &header)
	if err != nil || header[3] != -1 || header[5] < 0 || int(header[5]) > (len(data)-offset)/4 {
		return nil
	}
	tokens := make([]int32, header[5])
	_, _ = binary.Decode(data[offset:], binary.NativeEndian, tokens) // the length was checked
	return tokens
}
