package llama

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"hearth/internal/engine"
)

// errClosed means that the runtime stopped before the work began.
var errClosed = errors.New("the runtime has stopped")

// errPrefillPaused means that a trim came while a prefill of the shared prefix waited for a slot.
var errPrefillPaused = errors.New("prefill of the shared prefix is paused")

// idleDelay is how long idle work waits after a turn, in case another follows.
const idleDelay = 60 * time.Millisecond

// pool schedules the slots of one runtime process, and holds its snapshots. Turns get slots
// round-robin by owner. Idle work gets one only while no turn holds or awaits any, and a turn waits
// for that one chunk of idle work to end.
type pool struct {
	runtime       *runtimeProcess
	maxBytes      int64
	disk          diskCache
	prefixLoadMu  sync.Mutex    // taken before mu; keeps two turns from loading one shared prefix
	idleSemaphore chan struct{} // held by the one idle job that may run
	closed        chan struct{} // closed when the pool takes no more work

	mu                  sync.Mutex    // guards the fields below, and the slots and snapshots
	changed             chan struct{} // closed and replaced on every change below
	slots               []*slot
	snapshots           []*snapshot
	sharedPrefixes      map[engine.Key]sharedPrefix // each is set once it is tokenized
	sharedVersion       uint64                      // the Engine.sharedVersion that sharedPrefixes reflects
	useCounter          uint64
	waiting             []*lease // turns without a slot yet, in order
	round               uint64   // of the last turn that was granted a slot
	activeTurns         int      // slots that turns hold
	prefillingTurns     int      // those of them that have no first token yet
	lastTurnEnd         time.Time
	idleLease           *lease // the idle work in progress
	now                 func() time.Time
	draining            int  // callers of drain; while there are any, no slot is granted
	sharedPrefillPaused bool // from a trim until a conversation is used
}

func newPool(c *runtimeProcess, slots int, maxBytes int64, disk diskCache) *pool {
	p := &pool{runtime: c, maxBytes: maxBytes, disk: disk, idleSemaphore: make(chan struct{}, 1), closed: make(chan struct{}), changed: make(chan struct{}), now: time.Now}
	p.sharedPrefixes = map[engine.Key]sharedPrefix{}
	if c.transport == nil {
		p.maxBytes = 0
	}
	for id := range slots {
		p.slots = append(p.slots, &slot{id: id})
	}
	return p
}

// updateState runs f under the lock and wakes all waiters.
func (p *pool) updateState(f func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	f()
	p.notifyWaiters()
}

func (p *pool) notifyWaiters() {
	close(p.changed)
	p.changed = make(chan struct{})
}

// waitUntil calls condition under the lock, after each change, until it returns true.
func (p *pool) waitUntil(ctx context.Context, condition func() bool) error {
	for {
		p.mu.Lock()
		changed, err := p.changed, context.Cause(ctx)
		if err == nil && !p.isOpen() {
			err = errClosed
		}
		done := err != nil || condition()
		p.mu.Unlock()
		if done {
			return err
		}
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
}

// acquireSlot leases the best slot for a prompt, with the best state in it. It calls onQueued if a
// turn has to wait for other turns.
func (p *pool) acquireSlot(ctx context.Context, prompt engine.Prompt, fingerprint promptFingerprint, idle bool, onQueued func()) (*lease, error) {
	l := &lease{pool: p, key: prompt.Key, date: prompt.Date, fingerprint: fingerprint, idle: idle}
	var err error
	if idle {
		err = p.waitUntilIdle(ctx, l)
	} else {
		err = p.waitForSlot(ctx, l, onQueued)
	}
	if err != nil {
		return nil, err
	}
	l.loadState()
	return l, nil
}

func (p *pool) waitForSlot(ctx context.Context, l *lease, onQueued func()) error {
	var mustQueue bool
	p.updateState(func() {
		p.waiting = enqueueLease(p.waiting, l, p.round)
		mustQueue = p.activeTurns+len(p.waiting) > len(p.slots)
		if p.idleLease != nil && p.idleLease.preempt != nil {
			p.idleLease.preempt()
		}
	})
	defer p.updateState(func() { p.waiting = slices.DeleteFunc(p.waiting, func(w *lease) bool { return w == l }) })
	if mustQueue {
		onQueued()
	}
	return p.waitUntil(ctx, func() bool { return p.waiting[0] == l && p.idleLease == nil && p.tryGrantSlot(l) })
}

func (p *pool) waitUntilIdle(ctx context.Context, l *lease) error {
	for {
		var remaining time.Duration
		var paused bool
		err := p.waitUntil(ctx, func() bool {
			if paused = p.sharedPrefillPaused && l.key.Shared; paused {
				return true
			}
			if p.activeTurns+len(p.waiting) > 0 || p.idleLease != nil {
				return false
			}
			remaining = idleDelay - time.Since(p.lastTurnEnd)
			return remaining > 0 || p.tryGrantSlot(l)
		})
		if paused {
			return errPrefillPaused
		}
		if err != nil || remaining <= 0 {
			return err
		}
		select {
		case <-time.After(min(remaining, idleDelay)):
		case <-ctx.Done():
		}
	}
}

// tryGrantSlot gives l a slot if it can. The caller holds the lock.
func (p *pool) tryGrantSlot(l *lease) bool {
	availableBytes := p.maxBytes
	if shared := p.findSharedSnapshotLocked(l.fingerprint); shared != nil {
		availableBytes -= shared.bytes
	}
	s, source := selectSlot(p.slots, p.snapshots, l.key, l.fingerprint, p.runtime.estimateSnapshotTokens(availableBytes), p.runtime.needsCheckpoints)
	if p.draining > 0 || s == nil || source != nil && source.busy {
		return false
	}
	l.slot, l.source, s.busy = s, source, true
	if s.isPrivate() && s.key != l.key {
		s.previousKeys = append(s.previousKeys, s.key)
	}
	if source != nil {
		source.busy = true
		if source.isPrivate() && source.key != l.key {
			s.previousKeys = append(s.previousKeys, source.key)
		}
	}
	p.sharedPrefillPaused = p.sharedPrefillPaused && l.key.Shared
	if l.idle {
		p.idleLease = l
	} else {
		p.round = l.round
		p.activeTurns++
		p.prefillingTurns++
	}
	return true
}

// estimateMaxTokens returns the least upper bound on the prompt's tokens that a state gives which key may reuse.
func (p *pool) estimateMaxTokens(key engine.Key, fingerprint promptFingerprint) (minimum int, ok bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, s := range p.listStates() {
		if n, known := s.estimateMaxTokens(fingerprint); known && s.isReusableBy(key) && (!ok || n < minimum) {
			minimum, ok = n, true
		}
	}
	return minimum, ok
}

// isResident reports whether a slot holds the whole prompt for key. The caller holds the lock.
func (p *pool) isResident(key engine.Key, fingerprint promptFingerprint) bool {
	return slices.ContainsFunc(p.slots, func(s *slot) bool { return s.key == key && s.countMatchedBlocks(fingerprint) == len(fingerprint) })
}

func (p *pool) listStates() []*cacheState {
	all := make([]*cacheState, 0, len(p.slots)+len(p.snapshots))
	for _, s := range p.slots {
		all = append(all, &s.cacheState)
	}
	for _, s := range p.snapshots {
		all = append(all, &s.cacheState)
	}
	return all
}

// evictKeys erases every slot and snapshot whose key shouldEvict selects. It skips slots that are
// in use unless waitForBusySlots is set.
func (p *pool) evictKeys(shouldEvict func(engine.Key) bool, waitForBusySlots bool) {
	var slots []*slot
	var removed []*snapshot
	holdsEvictedKey := func(s *slot) bool {
		return s.fingerprint != nil && shouldEvict(s.key) || slices.ContainsFunc(s.previousKeys, shouldEvict)
	}
	err := p.waitUntil(context.Background(), func() bool {
		if slices.ContainsFunc(p.slots, func(s *slot) bool { return s.busy && waitForBusySlots && holdsEvictedKey(s) }) ||
			slices.ContainsFunc(p.snapshots, func(s *snapshot) bool { return s.busy && shouldEvict(s.key) }) {
			return false
		}
		for _, s := range p.slots {
			if !s.busy && holdsEvictedKey(s) {
				s.busy, slots = true, append(slots, s)
			}
		}
		removed = p.removeSnapshots(func(s *snapshot) bool { return shouldEvict(s.key) })
		return true
	})
	if err != nil {
		<-p.runtime.process.Done() // the slots end with it
		p.close()
		return
	}
	closeSnapshots(removed)
	for _, s := range slots {
		p.runtime.eraseSlot(s.id)
		p.updateState(func() { *s = slot{id: s.id} })
	}
}

// removeSnapshots takes snapshots out of the pool. The caller holds the lock, and closes them
// after releasing it.
func (p *pool) removeSnapshots(shouldEvict func(*snapshot) bool) (removed []*snapshot) {
	p.snapshots = slices.DeleteFunc(p.snapshots, func(s *snapshot) bool {
		if s.busy || !shouldEvict(s) {
			return false
		}
		for _, slot := range p.slots {
			slot.saved = slot.saved && slot.key != s.key
		}
		removed = append(removed, s)
		return true
	})
	return removed
}

func closeSnapshots(snapshots []*snapshot) {
	for _, s := range snapshots {
		s.file.close()
	}
}

// trimCache drops all state that no turn is using.
func (p *pool) trimCache() {
	p.updateState(func() { p.sharedPrefillPaused = true })
	_ = p.waitUntil(context.Background(), func() bool { return p.idleLease == nil }) // if closed, evictKeys sees that too
	p.evictKeys(func(engine.Key) bool { return true }, false)
}

// drainLeases closes the pool to new work once no turn holds a slot. Turns that wait
// for one meanwhile get errClosed, and go to the next runtime.
func (p *pool) drainLeases(ctx context.Context) error {
	p.updateState(func() { p.draining++ })
	defer p.updateState(func() { p.draining-- })
	return p.waitUntil(ctx, func() bool {
		if p.activeTurns > 0 {
			return false
		}
		close(p.closed)
		p.notifyWaiters()
		return true
	})
}

// isOpen reports whether the pool accepts work.
func (p *pool) isOpen() bool {
	select {
	case <-p.runtime.process.Done():
		return false
	default:
		return !p.isDrained()
	}
}

// isUnloadError reports whether err came from a trim that unloaded the runtime under a request
// that holds no slot. Such a request can be retried.
func (p *pool) isUnloadError(err error) bool {
	return err != nil && (errors.Is(err, errClosed) || p.isDrained())
}

func (p *pool) isDrained() bool {
	select {
	case <-p.closed:
		return true
	default:
		return false
	}
}

// close frees the snapshots, once the runtime has exited and none is busy.
func (p *pool) close() {
	p.updateState(func() {}) // wakes all waiters, which return errClosed
	for {
		p.mu.Lock()
		changed, removed := p.changed, []*snapshot(nil)
		noneBusy := !slices.ContainsFunc(p.snapshots, func(s *snapshot) bool { return s.busy })
		if noneBusy {
			removed = p.removeSnapshots(func(*snapshot) bool { return true })
		}
		p.mu.Unlock()
		if noneBusy {
			closeSnapshots(removed)
			return
		}
		<-changed
	}
}

// summarizeCache describes the state of the keys that isIncluded selects.
func (p *pool) summarizeCache(isIncluded func(engine.Key) bool) (status engine.CacheStatus) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, s := range p.snapshots {
		if !isIncluded(s.key) {
			continue
		}
		status.Bytes += s.bytes
		if s.isPrivate() {
			status.Snapshots++
		}
	}
	cachedKeys := map[engine.Key]bool{}
	for _, s := range p.listStates() {
		if s.isPrivate() && isIncluded(s.key) {
			cachedKeys[s.key] = true
		}
	}
	status.WarmSessions = len(cachedKeys)
	return status
}
