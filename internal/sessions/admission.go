package sessions

import "hearth/internal/apierror"

// load is the capacity that turns in progress hold, and that eviction cannot free.
type load struct{ turns, sessions, bytes int64 }

// measureLoadLocked returns the load of all owners and that of one. Turns that
// wait for the client hold no more than their session, and nothing if it can be unloaded.
func (m *Manager) measureLoadLocked(owner string) (total, owned load) {
	add := func(s *session, added load) {
		total = load{total.turns + added.turns, total.sessions + added.sessions, total.bytes + added.bytes}
		if s.key.Owner == owner {
			owned = load{owned.turns + added.turns, owned.sessions + added.sessions, owned.bytes + added.bytes}
		}
	}
	for _, j := range m.jobs {
		s := j.session
		if s.state != sessionStored {
			add(s, load{turns: 1})
			continue
		}
		isIdle := s.isIdleWaiting()
		if !isIdle {
			add(s, load{turns: 1})
		}
		if isIdle && m.IsPersistent() {
			continue
		}
		add(s, load{bytes: j.bytes})
		if j == s.queue[0] {
			add(s, load{sessions: 1, bytes: s.measureTotalBytes()})
		}
	}
	return total, owned
}

// maxShareRatio is how many times the free capacity one owner may hold. An owner alone gets
// three quarters of a limit, and each of n owners under load gets 3/(3n+1), so some is always free.
const maxShareRatio = 3

// exceedsShare reports whether an owner that holds owned of total may not add to it. Its first request always may.
func exceedsShare(owned, added, total, limit int64) bool {
	return owned > 0 && added > 0 && owned+added > maxShareRatio*(limit-total-added)
}

// checkTurnAdmissionLocked rejects a turn of s that takes requestBytes: during shutdown,
// beyond MaxTurns, or if the server is shared and the owner has its share of a limit.
func (m *Manager) checkTurnAdmissionLocked(s *session, requestBytes int64) error {
	isShared := m.isShared.Load()
	if err := m.checkNotClosed(); err != nil || !isShared && len(m.jobs) < MaxTurns {
		return err
	}
	total, owned := m.measureLoadLocked(s.key.Owner)
	if total.turns >= MaxTurns {
		return apierror.New(apierror.Overloaded, "The server is at its limit of %d turns in progress. Retry shortly.", MaxTurns)
	}
	added := load{turns: 1}
	if s.state != sessionEphemeral {
		added.bytes = requestBytes
		if len(s.queue) == 0 || m.IsPersistent() && s.isIdleWaiting() {
			added.sessions, added.bytes = 1, requestBytes+s.measureTotalBytes()
		}
	}
	if isShared && (exceedsShare(owned.turns, added.turns, total.turns, MaxTurns) ||
		exceedsShare(owned.sessions, added.sessions, total.sessions, int64(m.lru.maxCount)) ||
		exceedsShare(owned.bytes, added.bytes, total.bytes, m.budget.limit)) {
		return errShareExceeded
	}
	return nil
}

var errShareExceeded = apierror.New(apierror.Overloaded, "This owner's turns in progress take its share of the server. Retry when some have ended.")

// checkEphemeralBudgetLocked rejects extraBytes more for an ephemeral turn of owner.
func (m *Manager) checkEphemeralBudgetLocked(owner string, extraBytes int64) error {
	budget := m.ephemeralBudget
	if !budget.hasCapacity(extraBytes) {
		return apierror.New(apierror.Overloaded, "Single turns and /generate calls in progress are at their limit of %d bytes. Retry shortly.", maxEphemeralBytes)
	}
	if m.isShared.Load() && exceedsShare(budget.usedByOwner[owner], extraBytes, budget.used, budget.limit) {
		return errShareExceeded
	}
	return nil
}
