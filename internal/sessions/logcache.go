package sessions

import (
	"container/list"
	"slices"
	"time"

	"hearth/internal/storage"
)

// logCache keeps the event logs of recorded turns for Retention, and charges them to a budget.
type logCache struct {
	budget    *byteBudget
	bySession map[storage.Key][]*cachedLog // oldest first
	byOwner   map[string]*list.List        // like order; never empty
	order     list.List                    // of *cachedLog, oldest first
}

type cachedLog struct {
	key          storage.Key
	turn         *Turn
	historyIndex int // the length of the session's history before the turn
	bytes        int64
	expires      time.Time
	element      *list.Element // in logCache.order
	ownerElement *list.Element // in logCache.byOwner
}

func newLogCache(budget *byteBudget) *logCache {
	return &logCache{budget: budget, bySession: map[storage.Key][]*cachedLog{}, byOwner: map[string]*list.List{}}
}

func (c *logCache) add(key storage.Key, turn *Turn, historyIndex int) {
	added := &cachedLog{key: key, turn: turn, historyIndex: historyIndex, bytes: turn.log.measureBytes(), expires: time.Now().Add(Retention)}
	if c.byOwner[key.Owner] == nil {
		c.byOwner[key.Owner] = list.New()
	}
	added.element, added.ownerElement = c.order.PushBack(added), c.byOwner[key.Owner].PushBack(added)
	c.bySession[key] = append(c.bySession[key], added)
	c.budget.charge(key.Owner, added.bytes)
}

// find returns a session's turn, or nil.
func (c *logCache) find(key storage.Key, turnID string) *Turn {
	for _, cached := range slices.Backward(c.bySession[key]) {
		if cached.turn.id() == turnID {
			return cached.turn
		}
	}
	return nil
}

// removeFrom removes the logs of a session's turns from historyIndex on.
func (c *logCache) removeFrom(key storage.Key, historyIndex int) {
	for _, cached := range slices.Backward(c.bySession[key]) {
		if cached.historyIndex < historyIndex {
			return
		}
		c.remove(cached)
	}
}

// evictUntilFits removes the oldest logs of owner until extraBytes fit the budget.
func (c *logCache) evictUntilFits(owner string, extraBytes int64) {
	for c.byOwner[owner] != nil && !c.budget.hasCapacity(extraBytes) {
		c.remove(c.byOwner[owner].Front().Value.(*cachedLog))
	}
}

// removeExpired returns the time until the next expiry, or noExpiry.
func (c *logCache) removeExpired() time.Duration {
	for c.order.Len() > 0 {
		oldest := c.order.Front().Value.(*cachedLog)
		if remaining := time.Until(oldest.expires); remaining > 0 {
			return remaining
		}
		c.remove(oldest)
	}
	return noExpiry
}

// remove removes the oldest or the newest log of a session.
func (c *logCache) remove(cached *cachedLog) {
	key := cached.key
	c.order.Remove(cached.element)
	c.byOwner[key.Owner].Remove(cached.ownerElement)
	if c.byOwner[key.Owner].Len() == 0 {
		c.byOwner = deleteAndShrink(c.byOwner, key.Owner)
	}
	c.budget.charge(key.Owner, -cached.bytes)
	logs := c.bySession[key]
	switch last := len(logs) - 1; {
	case last == 0:
		c.bySession = deleteAndShrink(c.bySession, key)
	case logs[0] == cached:
		logs[0], c.bySession[key] = nil, logs[1:]
	default:
		logs[last], c.bySession[key] = nil, logs[:last]
	}
}
