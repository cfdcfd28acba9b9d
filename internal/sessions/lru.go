package sessions

import (
	"container/list"

	"hearth/internal/storage"
)

// byteBudget counts memory against a limit.
type byteBudget struct {
	used, limit int64
	usedByOwner map[string]int64 // without zeros
}

func newByteBudget(limit int64) *byteBudget {
	return &byteBudget{limit: limit, usedByOwner: map[string]int64{}}
}

// hasCapacity reports whether extraBytes more would be within the limit.
func (b *byteBudget) hasCapacity(extraBytes int64) bool { return b.used+extraBytes <= b.limit }

// charge adds bytes, which may be negative, to the memory of owner.
func (b *byteBudget) charge(owner string, bytes int64) {
	b.used += bytes
	if owned := b.usedByOwner[owner] + bytes; owned != 0 {
		b.usedByOwner[owner] = owned
	} else {
		delete(b.usedByOwner, owner)
	}
}

// listHeavyOwners returns the owners that would hold more than an equal share of the limit if
// requester had extraBytes more.
func (b *byteBudget) listHeavyOwners(requester string, extraBytes int64) (owners []string) {
	ownerCount := int64(len(b.usedByOwner))
	if b.usedByOwner[requester] == 0 && extraBytes > 0 {
		ownerCount++
	}
	for owner, ownedBytes := range b.usedByOwner {
		if owner == requester {
			ownedBytes += extraBytes
		}
		if ownedBytes > b.limit/ownerCount {
			owners = append(owners, owner)
		}
	}
	return owners
}

// sessionLRU holds the sessions in memory in order of use, and charges them to a budget. Every
// lookup by id goes through get, and every change of a session through put, updateSize or remove.
type sessionLRU struct {
	maxCount int
	budget   *byteBudget
	entries  map[storage.Key]*lruEntry
	orders   map[string]*list.List // of each owner's *lruEntry, most recently used first; never empty
	putCount uint64
	drafts   *byteBudget // the part of budget that drafts take; it has no limit
}

// lruEntry is a session with what it was last charged.
type lruEntry struct {
	session     *session
	element     *list.Element
	lastPut     uint64 // orders the sessions of different owners
	ownBytes    int64
	draftBytes  int
	allocations allocations
}

func newSessionLRU(maxCount int, budget *byteBudget) *sessionLRU {
	return &sessionLRU{maxCount: maxCount, budget: budget, drafts: newByteBudget(0), entries: map[storage.Key]*lruEntry{}, orders: map[string]*list.List{}}
}

// get returns a session, or nil. It does not change the order.
func (l *sessionLRU) get(key storage.Key) *session {
	if entry := l.entries[key]; entry != nil {
		return entry.session
	}
	return nil
}

// countSessions returns the number of sessions of owner.
func (l *sessionLRU) countSessions(owner string) int {
	if order := l.orders[owner]; order != nil {
		return order.Len()
	}
	return 0
}

// iterateSessions yields the sessions of owner, most recently used first.
func (l *sessionLRU) iterateSessions(owner string, yield func(*session) bool) {
	if order := l.orders[owner]; order != nil {
		for e := order.Front(); e != nil && yield(e.Value.(*lruEntry).session); {
			e = e.Next()
		}
	}
}

// listSessions returns the sessions of target, each owner's most recently used first.
func (l *sessionLRU) listSessions(target scope) (sessions []*session) {
	add := func(s *session) bool {
		sessions = append(sessions, s)
		return true
	}
	switch {
	case target.isEverything:
		for owner := range l.orders {
			l.iterateSessions(owner, add)
		}
	case target.id == "":
		l.iterateSessions(target.owner, add)
	default:
		if s := l.get(target.toKey()); s != nil {
			add(s)
		}
	}
	return sessions
}

// listUnusedKeys returns up to limit sessions whose last use precedes usedBefore. No session may have been loaded.
func (l *sessionLRU) listUnusedKeys(usedBefore int64, limit int) (keys []storage.Key) {
	for _, order := range l.orders {
		for e := order.Back(); e != nil && len(keys) < limit && e.Value.(*lruEntry).session.used < usedBefore; e = e.Prev() {
			keys = append(keys, e.Value.(*lruEntry).session.storageKey())
		}
	}
	return keys
}

// put makes s, which is new or stored, the most recently used session, and updates its size.
func (l *sessionLRU) put(s *session) {
	order := l.orders[s.key.Owner]
	if order == nil {
		order = list.New()
		l.orders[s.key.Owner] = order
	}
	entry := l.entries[s.storageKey()]
	if s.state == sessionNew {
		entry = &lruEntry{session: s}
		entry.element = order.PushFront(entry)
		l.entries[s.storageKey()], s.state = entry, sessionStored
	}
	order.MoveToFront(entry.element)
	l.putCount++
	entry.lastPut = l.putCount
	l.setCharge(entry, s.measureOwnBytes(), len(s.draft), s.listAllocations())
}

// updateSize charges the budget for a change to s, which is stored.
func (l *sessionLRU) updateSize(s *session) {
	l.setCharge(l.entries[s.storageKey()], s.measureOwnBytes(), len(s.draft), s.listAllocations())
}

func (l *sessionLRU) setCharge(entry *lruEntry, ownBytes int64, draftBytes int, referenced allocations) {
	growth := ownBytes - entry.ownBytes + referenced.retain()
	growth -= entry.allocations.release()
	l.budget.charge(entry.session.key.Owner, growth)
	l.drafts.charge(entry.session.key.Owner, int64(draftBytes-entry.draftBytes))
	entry.ownBytes, entry.draftBytes, entry.allocations = ownBytes, draftBytes, referenced
}

func (l *sessionLRU) remove(s *session) {
	entry, order := l.entries[s.storageKey()], l.orders[s.key.Owner]
	l.setCharge(entry, 0, 0, allocations{})
	order.Remove(entry.element)
	if order.Len() == 0 {
		l.orders = deleteAndShrink(l.orders, s.key.Owner)
	}
	l.entries, s.state = deleteAndShrink(l.entries, s.storageKey()), sessionRemoved
}

// deleteAndShrink deletes key, and replaces m if that empties it, because a map never frees its buckets.
func deleteAndShrink[K comparable, V any](m map[K]V, key K) map[K]V {
	delete(m, key)
	if len(m) == 0 {
		return map[K]V{}
	}
	return m
}

// evictDraftsUntilFits drops the drafts of owner, least recently used first, until extraBytes fit the budget.
func (l *sessionLRU) evictDraftsUntilFits(owner string, extraBytes int64) {
	if l.drafts.usedByOwner[owner] == 0 {
		return
	}
	for e := l.orders[owner].Back(); l.drafts.usedByOwner[owner] > 0 && !l.budget.hasCapacity(extraBytes); e = e.Prev() {
		s := e.Value.(*lruEntry).session
		s.draft = ""
		l.updateSize(s)
	}
}

// evictionRequest is the capacity that an owner needs.
type evictionRequest struct {
	owner       string
	extraBytes  int64
	extraCount  int
	isEvictable func(*session) bool
	// isOptional means that the owner's request can be rejected. An owner that has more
	// than half of the exceeded limit then takes capacity from no other.
	isOptional bool
}

// evictionCursor is one owner's state during selectEvictionCandidates.
type evictionCursor struct {
	owner        string
	next         *list.Element // its least recently used session that has not been considered
	count, bytes int64
}

// selectEvictionCandidates returns sessions whose removal makes the capacity of r free. Each
// is the least recently used one of the owner that has the most of the exceeded limit.
func (l *sessionLRU) selectEvictionCandidates(r evictionRequest) (candidates []*session, isSufficient bool) {
	excessCount := len(l.entries) + r.extraCount - l.maxCount
	hasCapacity := func() bool { return len(candidates) >= excessCount && l.budget.hasCapacity(r.extraBytes) }
	if hasCapacity() {
		return nil, true
	}
	cursors := make([]evictionCursor, 0, len(l.orders))
	for owner, order := range l.orders {
		cursors = append(cursors, evictionCursor{owner, order.Back(), int64(order.Len()), l.budget.usedByOwner[owner]})
	}
	for !hasCapacity() {
		heaviest := l.findHeaviestOwner(cursors, r, len(candidates) < excessCount)
		if heaviest == nil {
			break
		}
		entry := heaviest.next.Value.(*lruEntry)
		heaviest.next = heaviest.next.Prev()
		if r.isEvictable(entry.session) {
			candidates = append(candidates, entry.session)
			freedBytes := entry.ownBytes + entry.allocations.release() // shared bytes are freed with their last session
			r.extraBytes, heaviest.bytes, heaviest.count = r.extraBytes-freedBytes, heaviest.bytes-freedBytes, heaviest.count-1
		}
	}
	for _, s := range candidates {
		l.entries[s.storageKey()].allocations.retain()
	}
	return candidates, hasCapacity()
}

// findHeaviestOwner returns the cursor with a session left that has the most sessions or the
// most bytes, or nil. Of equal owners it returns the one whose next session is least recently used.
func (l *sessionLRU) findHeaviestOwner(cursors []evictionCursor, r evictionRequest, byCount bool) (heaviest *evictionCursor) {
	getWeight, limit := func(c *evictionCursor) int64 { return c.bytes }, l.budget.limit
	if byCount {
		getWeight, limit = func(c *evictionCursor) int64 { return c.count }, int64(l.maxCount)
	}
	getLastPut := func(c *evictionCursor) uint64 { return c.next.Value.(*lruEntry).lastPut }
	for i := range cursors {
		switch c := &cursors[i]; {
		case c.next == nil && r.isOptional && c.owner == r.owner && getWeight(c) > limit/2:
			return nil
		case c.next == nil:
		case heaviest == nil, getWeight(c) > getWeight(heaviest), getWeight(c) == getWeight(heaviest) && getLastPut(c) < getLastPut(heaviest):
			heaviest = c
		}
	}
	return heaviest
}
