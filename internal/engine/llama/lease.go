package llama

import (
	"context"
	"slices"
	"time"

	"hearth/internal/conversation"
	"hearth/internal/engine"
)

// lease is the exclusive use of a slot. Its holder may read the slot's state
// without the pool's lock, and takes the lock to change it.
type lease struct {
	pool        *pool
	slot        *slot
	source      *snapshot // to restore first
	key         engine.Key
	fingerprint promptFingerprint
	date        time.Time // of the prompt
	tokens      []int32   // the prompt, if it was tokenized
	idle        bool
	round       uint64 // orders the queue; see enqueueLease

	uncountedTokens int    // tokens that the slot's state does not count yet
	decoding        bool   // the first token has come
	jumpsForward    bool   // a callDecoder generates the calls
	stopSequence    string // the one that ended the last stream, if any
	preempt         func() // ends idle generation; guarded by the pool's lock
}

// loadState saves the conversation that the lease displaces and restores l.source. Either may
// fail: the runtime then recomputes the uncached tokens.
func (l *lease) loadState() {
	p, s := l.pool, l.slot
	if s.isPrivate() && s.key != l.key && !s.saved {
		p.saveSnapshot(s, s.cacheState)
	}
	next := s.cacheState
	if l.source != nil {
		next = p.restoreSnapshot(l.source, s)
	}
	if !next.isReusableBy(l.key) { // the runtime would reuse any common prefix, and report its length
		p.runtime.eraseSlot(s.id)
		next = cacheState{}
	}
	p.updateState(func() {
		p.useCounter++
		next.isWritten = false
		s.cacheState, s.saved = next, false
		s.key, s.lastUse, s.usedAt, s.date = l.key, p.useCounter, p.now().Round(0), l.date
		if s.fingerprint == nil {
			s.fingerprint = l.fingerprint
		}
	})
}

// estimateCachedTokens estimates how many of tokens, the rendering of l.fingerprint, the slot holds.
func (l *lease) estimateCachedTokens(tokens []int32) int {
	if l.pool.runtime.traits.movesPrefix { // equal entries need not render to equal tokens
		return commonPrefixLength(l.slot.tokens, tokens)
	}
	return l.slot.estimateCachedTokens(l.fingerprint, tokens)
}

// prefill brings the slot to the first n of tokens, the rendering of l.fingerprint.
// It returns how many of them were cached.
func (l *lease) prefill(tokens []int32, n int) (cached int, err error) {
	c := l.pool.runtime
	expected := commonPrefixLength(l.slot.tokens, tokens[:n])
	if l.slot.tokensExact && slices.Equal(l.slot.tokens, tokens[:n]) {
		cached = n // the runtime would recompute the last token
	} else if cached, err = c.prefill(l.slot.id, tokens[:n]); err == nil && expected > 64 && cached == 0 {
		c.truncationRecomputes.Store(true)
	}
	l.recordPrefill(tokens, n, err)
	return cached, err
}

// recordPrefill records a request for the first n of tokens, which ended with err.
func (l *lease) recordPrefill(tokens []int32, n int, err error) {
	l.pool.updateState(func() {
		s := l.slot
		if s.tokensExact = err == nil; err != nil {
			s.previousKeys = append(s.previousKeys, s.key) // its contents are now unknown
			return
		}
		s.cachedBlocks = s.countMatchedBlocks(l.fingerprint)
		if n == len(tokens) {
			s.cachedBlocks = len(l.fingerprint)
		}
		s.fingerprint, s.tokens, s.promptTokens, s.reusableTokens, s.maxHeldTokens, s.previousKeys = l.fingerprint, tokens[:n], n, 0, n, nil
	})
}

// recordOutput records that a model call has generated about tokens tokens. By the first, the
// runtime has truncated the slot to the prompt and computed all of it.
func (l *lease) recordOutput(tokens int) {
	if l.uncountedTokens = tokens; l.decoding {
		return
	}
	l.pool.updateState(func() {
		s := l.slot
		// Until usage comes, these counts are upper bounds.
		s.promptTokens += l.fingerprint.maxTokensAfter(s.countMatchedBlocks(l.fingerprint))
		s.reusableTokens, s.maxHeldTokens = 0, s.promptTokens
		if len(s.previousKeys) > 0 || l.tokens != nil { // the old ones may be another conversation's
			s.tokens = l.tokens
		}
		s.fingerprint, s.cachedBlocks, s.previousKeys = l.fingerprint, len(l.fingerprint), nil
		if l.decoding = true; !l.idle {
			l.pool.prefillingTurns--
		}
	})
}

// recordUsage records the usage of a model call. answerReusable says that the next prompt will
// have the answer exactly as it was generated.
func (l *lease) recordUsage(u conversation.Usage, answerReusable bool) {
	l.uncountedTokens = 0
	l.pool.updateState(func() {
		s := l.slot
		if s.promptTokens, s.reusableTokens, s.maxHeldTokens = u.Prompt, u.Prompt, u.Prompt+u.Output; answerReusable {
			s.reusableTokens = s.maxHeldTokens
		}
	})
}

// newPreemptibleContext returns a context that ends when a turn requests a slot.
func (l *lease) newPreemptibleContext(ctx context.Context) (context.Context, context.CancelCauseFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	l.pool.updateState(func() {
		if l.preempt = func() { cancel(engine.ErrPreempted) }; len(l.pool.waiting) > 0 {
			l.preempt()
		}
	})
	return ctx, cancel
}

// release frees the slot. A slot that may still hold another key's tokens
// is erased, so that a free slot only ever holds its owner's.
func (l *lease) release() {
	p, s := l.pool, l.slot
	holdsOtherKeys := len(s.previousKeys) > 0
	if holdsOtherKeys {
		p.runtime.eraseSlot(s.id)
	}
	var outdated []*snapshot
	p.updateState(func() {
		if holdsOtherKeys {
			*s = slot{id: s.id}
		} else if s.isPrivate() {
			outdated = p.removeSnapshots(func(old *snapshot) bool { return old.key == l.key })
		}
		s.busy, s.maxHeldTokens = false, min(s.maxHeldTokens+l.uncountedTokens, p.runtime.contextSize)
		if l.idle {
			p.idleLease = nil
			return
		}
		p.activeTurns--
		p.lastTurnEnd = time.Now()
		if !l.decoding {
			p.prefillingTurns--
		}
	})
	closeSnapshots(outdated)
}

// reserveBytes evicts snapshots to add neededBytes to s, which is busy, before the memory is
// allocated.
func (p *pool) reserveBytes(s *snapshot, neededBytes int64) (fits bool) {
	var removed []*snapshot
	p.updateState(func() {
		var evicted []*snapshot
		evicted, fits = selectEvictionCandidates(p.snapshots, neededBytes, p.maxBytes)
		if fits = fits && p.isOpen(); fits {
			removed = p.removeSnapshots(func(old *snapshot) bool { return slices.Contains(evicted, old) })
			s.bytes += neededBytes
		}
	})
	closeSnapshots(removed)
	return fits
}

// addBusySnapshot replaces the snapshot of content.key with one that has no file yet.
func (p *pool) addBusySnapshot(content cacheState) *snapshot {
	target := &snapshot{cacheState: content, busy: true}
	var removed []*snapshot
	p.updateState(func() {
		removed = p.removeSnapshots(func(old *snapshot) bool { return old.key == content.key })
		p.snapshots = append(p.snapshots, target)
	})
	closeSnapshots(removed)
	return target
}

// undoDeduplication makes s, which is busy, whole again, and reports whether that succeeded.
func (p *pool) undoDeduplication(s *snapshot) bool {
	return !s.deduplicated || p.reserveBytes(s, s.file.deduplicatedBytes()) && s.file.restorePrefix() == nil
}

// saveSnapshot saves a slot that the caller has exclusive use of, described by content.
func (p *pool) saveSnapshot(s *slot, content cacheState) {
	target := p.addBusySnapshot(content)
	var file *memFile
	var size int64
	if p.reserveBytes(target, p.runtime.estimateSnapshotBytes(content.maxHeldTokens)) {
		file, size = p.runtime.saveSlot(s.id)
	}
	if excess := size - target.bytes; excess > 0 { // the estimate was low
		if p.runtime.needsCheckpoints {
			p.runtime.fixedBytes.Add(excess)
		}
		if !p.reserveBytes(target, excess) {
			file.close()
			file = nil
		}
	}
	p.updateState(func() {
		target.file, target.bytes, target.busy = file, size, false
		if file == nil {
			p.snapshots = slices.DeleteFunc(p.snapshots, func(other *snapshot) bool { return other == target })
		}
		s.saved = s.key == content.key
	})
}

// restoreSnapshot loads target, which is busy, into s and returns the resulting state of s.
func (p *pool) restoreSnapshot(target *snapshot, s *slot) cacheState {
	restored, content := false, s.cacheState
	if p.undoDeduplication(target) {
		if restored = p.runtime.restoreSlot(s.id, target.file) == nil; restored {
			content = target.cacheState
		} else {
			p.runtime.eraseSlot(s.id)
			content = cacheState{}
		}
	}
	var removed []*snapshot
	p.updateState(func() {
		p.useCounter++
		target.busy, target.deduplicated, target.lastUse = false, target.deduplicated && !restored, p.useCounter
		if !restored {
			removed = p.removeSnapshots(func(other *snapshot) bool { return other == target })
		}
	})
	closeSnapshots(removed)
	return content
}
