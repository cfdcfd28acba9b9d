package sessions

import (
	"strings"
	"testing"

	"hearth/internal/storage"
)

func newKey(id string) storage.Key { return storage.Key{ID: id} }

func joinIDs(sessions []*session) string {
	var ids []string
	for _, s := range sessions {
		ids = append(ids, s.id())
	}
	return strings.Join(ids, " ")
}

// newFullLRU returns an LRU that is at its count and byte limits, with the last id most recently used.
func newFullLRU(ids ...string) *sessionLRU {
	lru := newSessionLRU(len(ids), newByteBudget(0))
	for _, id := range ids {
		lru.put(newSession(newKey(id), 1))
	}
	lru.budget.limit = lru.budget.used
	return lru
}

func TestLRUOrdersByPutAndReleasesAllBytes(t *testing.T) {
	lru := newFullLRU("a", "b", "c")
	a := lru.get(newKey("a"))
	assertEqual(t, "the order after get", joinIDs(lru.listSessions(everything)), "c b a")
	a.draft, a.history = "draft", a.history.appendTurns(newTurnEntries("t"))
	lru.put(a)
	assertEqual(t, "the order after put", joinIDs(lru.listSessions(everything)), "a c b")
	assertEqual(t, "growth", lru.budget.used-lru.budget.limit, int64(len(a.draft))+a.history.totalBytes())
	for _, s := range lru.listSessions(everything) {
		assertEqual(t, "the state before remove", s.state, sessionStored)
		lru.remove(s)
		assertEqual(t, "the state after remove", s.state, sessionRemoved)
	}
	assertEqual(t, "a removed session", lru.get(newKey("a")), nil)
	assertEqual(t, "used bytes", lru.budget.used, 0)
	assertEqual(t, "draft bytes", lru.drafts.used, 0)
}

func TestEvictionSkipsUnevictableSessions(t *testing.T) {
	lru := newFullLRU("a", "b", "c", "d")
	sessionBytes := lru.budget.used / 4
	for _, c := range []struct {
		extraBytes   int64
		extraCount   int
		expectedIDs  string
		isSufficient bool
	}{{0, 0, "", true}, {0, 1, "c", true}, {sessionBytes + 1, 0, "c d", true}, {0, 3, "c d", false}} {
		candidates, isSufficient := lru.selectEvictionCandidates(evictionRequest{extraBytes: c.extraBytes, extraCount: c.extraCount, isEvictable: func(s *session) bool { return s.id() > "b" }})
		assertEqual(t, "candidates", joinIDs(candidates), c.expectedIDs)
		assertEqual(t, "sufficient", isSufficient, c.isSufficient)
	}
}

func TestEvictionFreesSharedHistoryWithItsLastSession(t *testing.T) {
	lru := newFullLRU("a", "b", "c")
	shared := history{}.appendTurns(newTurnEntries("t")).shareEntries()
	for _, id := range []string{"a", "b"} {
		lru.get(newKey(id)).history = shared
		lru.updateSize(lru.get(newKey(id)))
	}
	assertEqual(t, "growth", lru.budget.used-lru.budget.limit, shared.totalBytes())
	lru.budget.limit = lru.budget.used
	for range 2 { // a selection leaves the reference counts unchanged
		candidates, _ := lru.selectEvictionCandidates(evictionRequest{extraBytes: lru.get(newKey("a")).measureTotalBytes(), isEvictable: func(*session) bool { return true }})
		assertEqual(t, "candidates", joinIDs(candidates), "a b")
	}
}

func TestLeastRecentlyUsedDraftIsEvictedFirst(t *testing.T) {
	lru := newFullLRU("a", "b")
	for _, s := range lru.listSessions(everything) {
		s.draft = "draft"
		lru.updateSize(s)
	}
	lru.budget.limit = lru.budget.used
	lru.evictDraftsUntilFits("", 1)
	assertEqual(t, "the draft of a", lru.get(newKey("a")).draft, "")
	assertEqual(t, "the draft of b", lru.get(newKey("b")).draft, "draft")
}
