package sessions

import (
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"hearth/internal/engine"
	"hearth/internal/storage"
)

// barrier is a set of channels, each closed when some work has ended.
type barrier []<-chan struct{}

// wait blocks until all the work has ended. The caller holds no lock.
func (b barrier) wait() {
	for _, done := range b {
		<-done
	}
}

// purger evicts KV cache in the background, once the work that could write it has ended.
// Each purge starts a new epoch, so that it cannot match a later session of the same id.
type purger struct {
	evictKeys func(matches func(engine.Key) bool)
	epoch     atomic.Uint64

	mu      sync.Mutex
	running map[chan struct{}]scope // by each purge's done channel
}

func newPurger(evictKeys func(matches func(engine.Key) bool)) *purger {
	return &purger{evictKeys: evictKeys, running: map[chan struct{}]scope{}}
}

// currentEpoch is the epoch for a new session's key.
func (p *purger) currentEpoch() uint64 { return p.epoch.Load() }

// advanceEpoch returns an epoch that no key has yet.
func (p *purger) advanceEpoch() uint64 { return p.epoch.Add(1) }

// evictKey evicts a key that nothing uses any more, synchronously. The caller holds no lock.
func (p *purger) evictKey(key engine.Key) {
	p.evictKeys(func(k engine.Key) bool { return k == key })
}

// listKeys returns the keys with KV cache that matches selects, and evicts none. The caller holds no lock.
func (p *purger) listKeys(matches func(engine.Key) bool) []engine.Key {
	keys := map[engine.Key]bool{}
	p.evictKeys(func(k engine.Key) bool {
		if matches(k) {
			keys[k] = true
		}
		return false
	})
	return slices.Collect(maps.Keys(keys))
}

// raiseEpoch makes currentEpoch at least epoch, which a stored session has.
func (p *purger) raiseEpoch(epoch uint64) {
	for current := p.epoch.Load(); current < epoch && !p.epoch.CompareAndSwap(current, epoch); {
		current = p.epoch.Load()
	}
}

// purgeKey evicts key after stopped, and returns the barrier of that.
func (p *purger) purgeKey(key engine.Key, stopped barrier) barrier {
	return p.startPurge(scope{owner: key.Owner, id: key.Session}, stopped, func(k engine.Key) bool { return k == key })
}

// purgeSessions is purgeKey for every key of target.
func (p *purger) purgeSessions(target scope, stopped barrier) barrier {
	return p.startPurge(target, stopped, func(engine.Key) bool { return true })
}

// trackWork makes later purges of target wait for stopped.
func (p *purger) trackWork(target scope, stopped barrier) { p.startPurge(target, stopped, nil) }

// startPurge evicts the present keys of target that matches, unless it is nil, selects. It
// also waits for the earlier purges of target, so that a DELETE is a barrier for them too.
func (p *purger) startPurge(target scope, stopped barrier, matches func(engine.Key) bool) barrier {
	p.mu.Lock()
	defer p.mu.Unlock()
	for earlier, earlierTarget := range p.running {
		if target.overlaps(earlierTarget) {
			stopped = append(stopped, earlier)
		}
	}
	nextEpoch, done := p.advanceEpoch(), make(chan struct{})
	p.running[done] = target
	go func() {
		stopped.wait()
		if matches != nil {
			p.evictKeys(func(k engine.Key) bool {
				isEarlier := k.Epoch < nextEpoch || k.Epoch > p.currentEpoch() // the clock of an earlier process may have been ahead
				return isEarlier && !k.Shared && target.contains(storage.Key{Owner: k.Owner, ID: k.Session}) && matches(k)
			})
		}
		p.mu.Lock()
		defer p.mu.Unlock()
		delete(p.running, done)
		close(done)
	}()
	return barrier{done}
}
