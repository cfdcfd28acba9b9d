package sessions

import (
	"testing"
	"testing/synctest"
	"time"

	"hearth/internal/conversation"
)

// newFilledLogCache adds the turns a1, b1, a2 and a3 of the sessions a and b, a minute apart.
func newFilledLogCache() *logCache {
	cache := newLogCache(newByteBudget(0))
	for historyIndex, turnID := range []string{"a1", "b1", "a2", "a3"} {
		cache.add(newKey(turnID[:1]), newTurn(conversation.Started{SessionID: turnID[:1], TurnID: turnID}, ""), historyIndex)
		time.Sleep(time.Minute)
	}
	cache.budget.limit = cache.budget.used
	return cache
}

func assertCachedTurns(t *testing.T, cache *logCache, expected string) {
	t.Helper()
	actual := ""
	for _, turnID := range []string{"a1", "b1", "a2", "a3"} {
		if cache.find(newKey(turnID[:1]), turnID) != nil {
			actual += turnID
		}
	}
	assertEqual(t, "cached turns", actual, expected)
	assertEqual(t, "used bytes", cache.budget.used, cache.budget.limit/4*int64(len(expected)/2))
}

func TestLogCacheRemovesBySessionAndByAge(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cache := newFilledLogCache()
		assertEqual(t, "another session's turn", cache.find(newKey("b"), "a1"), nil)
		cache.evictUntilFits("", 1)
		assertCachedTurns(t, cache, "b1a2a3")
		cache.removeFrom(newKey("a"), 3)
		assertCachedTurns(t, cache, "b1a2")
		cache.removeFrom(newKey("a"), 0)
		assertCachedTurns(t, cache, "b1")
	})
}

func TestLogsExpireAfterRetention(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cache := newFilledLogCache()
		time.Sleep(cache.removeExpired())
		assertEqual(t, "the time until the second expiry", cache.removeExpired(), time.Minute)
		assertCachedTurns(t, cache, "b1a2a3")
		time.Sleep(Retention)
		assertEqual(t, "the expiry of an empty cache", cache.removeExpired(), noExpiry)
		assertCachedTurns(t, cache, "")
	})
}
