package sessions

import (
	"math"
	"slices"
	"time"

	"hearth/internal/apierror"
	"hearth/internal/tools"
)

// DeleteSession returns once nothing is left of a session and its /generate calls.
func (o Owner) DeleteSession(id string) error { return o.startDeletion(id).wait() }

// DeleteAllSessions returns once nothing is left of any session or ephemeral turn of the owner.
func (o Owner) DeleteAllSessions() error { return o.startDeletion("").wait() }

// ReleaseSession is DeleteSession, except that turns stop and KV cache is evicted in the background.
func (o Owner) ReleaseSession(id string) error { return o.startDeletion(id).erased.wait() }

// deletion is a deletion in progress.
type deletion struct {
	purged barrier
	erased *write
}

func (d deletion) wait() error {
	d.purged.wait()
	return d.erased.wait()
}

// startDeletion removes the session id, or all of the owner's if id is empty.
func (o Owner) startDeletion(id string) deletion {
	if id != "" { // the load provides the idempotency keys to retire; its failure prevents nothing
		defer o.openHandle(id).close()
	}
	o.m.lockWhenAvailable()
	defer o.m.unlockAndReport()
	return o.m.startDeletionLocked(scope{owner: o.name, id: id})
}

// startDeletionLocked removes the sessions of target. The caller releases m.mu with unlockAndReport.
func (m *Manager) startDeletionLocked(target scope) (d deletion) {
	var stopped barrier
	for _, s := range m.lru.listSessions(target) {
		stopped = append(stopped, m.removeSessionLocked(s, apierror.Deleted)...)
	}
	if target.id == "" {
		m.tombstones.markAllDeleted(target.owner)
		m.listings.forgetMoves(target.owner)
		if target.owner != "" { // nothing is kept of a purged owner
			delete(m.evictionCounts, target.owner)
		}
	} else {
		m.tombstones.add(target.toKey(), apierror.Deleted)
	}
	for key, p := range m.pins {
		p.isDeleted = p.isDeleted || target.contains(key)
	}
	for _, j := range m.jobs {
		if target.contains(j.session.storageKey()) {
			stopped = append(stopped, m.cancelJobsLocked(tools.ErrResultDiscarded, j)...)
		}
	}
	if m.IsPersistent() {
		d.erased = m.writer.submit(&write{scope: target})
	}
	d.purged = m.purger.purgeSessions(target, stopped)
	return d
}

// removeSessionLocked removes everything of s from memory but its jobs and KV cache, and returns the barrier of its idle work.
func (m *Manager) removeSessionLocked(s *session, reason apierror.Reason) barrier {
	m.lru.remove(s)
	m.logs.removeFrom(s.storageKey(), 0)
	m.tombstones.add(s.storageKey(), reason)
	m.retiredKeys.add(s.idempotencyKeys)
	m.scheduleExpiryLocked(Retention)
	return m.idle.cancel(s)
}

// reserveCapacityLocked lets s grow by extraBytes, and lets a new s be stored. It evicts event logs,
// then drafts, then sessions other than s and kept; no session unless that frees enough.
func (m *Manager) reserveCapacityLocked(s *session, extraBytes int64, kept *session) error {
	if total := s.measureTotalBytes() + extraBytes; total > m.budget.limit {
		return apierror.New(apierror.HistoryFull, "The session would take %d bytes, and the limit for all sessions is %d. Start a new session, or raise --history-bytes.", total, m.budget.limit)
	}
	request := evictionRequest{owner: s.key.Owner, extraBytes: extraBytes, isOptional: true}
	request.isEvictable = func(other *session) bool { return other != s && other != kept && other.isEvictable() }
	if s.state == sessionNew {
		request.extraCount = 1
		request.extraBytes += s.measureOwnBytes() + s.listAllocations().measureGrowth(allocations{})
	}
	m.evictTransientStateLocked(request.owner, request.extraBytes)
	candidates, isSufficient := m.lru.selectEvictionCandidates(request)
	if !isSufficient {
		return apierror.New(apierror.Overloaded, "Sessions are at the limit of --max-sessions (%d) or --history-bytes (%d), and too many are in use to evict enough. Retry shortly, or raise the limit.", m.lru.maxCount, m.budget.limit)
	}
	m.evictSessionsLocked(slices.DeleteFunc(candidates, m.isPinnedLocked)) // the end of their requests enforces the budget
	return nil
}

// enforceBudgetLocked evicts what it can after s, which may be nil, has grown in a way that cannot be rejected.
func (m *Manager) enforceBudgetLocked(s *session) {
	m.evictTransientStateLocked("", 0)
	candidates, _ := m.lru.selectEvictionCandidates(evictionRequest{isEvictable: func(other *session) bool { return other != s && other.isEvictable() && !m.isPinnedLocked(other) }})
	m.evictSessionsLocked(candidates)
}

func (m *Manager) isPinnedLocked(s *session) bool { return m.pins[s.storageKey()] != nil }

// isEvictable reports whether s has no turn, or one that can be suspended.
func (s *session) isEvictable() bool {
	if len(s.queue) == 0 {
		return true
	}
	first := s.queue[0]
	return s.isPersistent() && !first.isInterrupted && s.isIdleWaiting() && time.Now().Before(first.progress.Deadline)
}

// evictTransientStateLocked evicts event logs and drafts until extraBytes of requester fit the budget.
// An owner within an equal share of the budget keeps its own, whatever the others do.
func (m *Manager) evictTransientStateLocked(requester string, extraBytes int64) {
	if m.budget.hasCapacity(extraBytes) {
		return
	}
	for _, owner := range m.budget.listHeavyOwners(requester, extraBytes) {
		m.logs.evictUntilFits(owner, extraBytes)
		m.lru.evictDraftsUntilFits(owner, extraBytes)
	}
}

func (m *Manager) evictSessionsLocked(sessions []*session) {
	for _, s := range sessions {
		m.evictionCount++
		m.evictionCounts[s.key.Owner]++
		if !m.IsPersistent() {
			stopped := m.removeSessionLocked(s, apierror.Evicted)
			m.purger.purgeKey(s.key, stopped)
			continue
		}
		if len(s.queue) > 0 {
			m.suspendSessionLocked(s, tools.ErrResultDiscarded)
		}
		m.unloadSessionLocked(s)
	}
}

// noExpiry is the time until the next expiry of an empty collection.
const noExpiry time.Duration = math.MaxInt64

// scheduleExpiryLocked starts the timer for logs and retired keys, unless it is running.
func (m *Manager) scheduleExpiryLocked(delay time.Duration) {
	if delay == noExpiry || m.expiryTimer != nil || m.ctx.Err() != nil {
		return
	}
	m.expiryTimer = time.AfterFunc(max(delay, time.Second), func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.expiryTimer = nil
		next := min(m.logs.removeExpired(), m.retiredKeys.removeExpired())
		m.scheduleExpiryLocked(next)
	})
}
