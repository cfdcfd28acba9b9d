package sessions

import (
	"slices"
	"sync"
	"testing"
	"testing/synctest"

	"hearth/internal/engine"
)

func TestPurgeWaitsForOverlappingWorkAndKeepsLaterEpochs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var cached sync.Map
		p := newPurger(func(matches func(engine.Key) bool) {
			for key := range cached.Range {
				if matches(key.(engine.Key)) {
					cached.Delete(key)
				}
			}
		})
		addKey := func(key engine.Key) engine.Key {
			key.Epoch = p.currentEpoch()
			cached.Store(key, true)
			return key
		}
		assertCached := func(expected ...engine.Key) {
			t.Helper()
			count := 0
			for key := range cached.Range {
				assertEqual(t, "a cached key is expected", slices.Contains(expected, key.(engine.Key)), true)
				count++
			}
			assertEqual(t, "the cached key count", count, len(expected))
		}
		first, direct := addKey(engine.Key{Session: "a"}), addKey(engine.Key{Session: "a", Direct: true})
		addKey(engine.Key{Session: "b"})

		stopped := make(chan struct{})
		p.purgeKey(first, barrier{stopped})
		deleted := p.purgeSessions(scope{id: "a"}, nil)
		recreated := addKey(engine.Key{Session: "a"})
		p.purgeSessions(scope{id: "b"}, nil).wait()
		synctest.Wait()
		assertCached(first, direct, recreated)
		close(stopped)
		deleted.wait()
		assertCached(recreated)
		p.purgeSessions(everything, nil).wait()
		assertCached()
	})
}
