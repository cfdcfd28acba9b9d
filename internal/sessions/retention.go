package sessions

import (
	"time"

	"hearth/internal/storage"
)

// expiryBatchLength is how many sessions expire together.
const expiryBatchLength = maxBatchLength

// retentionSweeper deletes the sessions that have not been used for maxAge, at most a minute late.
type retentionSweeper struct {
	m      *Manager
	maxAge time.Duration
}

// runLoop returns when the manager closes.
func (r retentionSweeper) runLoop() {
	ticker := time.NewTicker(min(max(r.maxAge/20, 100*time.Millisecond), time.Minute))
	defer ticker.Stop()
	for r.m.ctx.Err() == nil {
		if r.deleteUnusedSessions(time.Now().Add(-r.maxAge).UnixNano()) > 0 {
			continue
		}
		select {
		case <-ticker.C:
		case <-r.m.ctx.Done():
		}
	}
}

// deleteUnusedSessions deletes some of the sessions whose last use precedes usedBefore, and returns their count.
// A turn that is running defers that, and one that waits for the client does not.
func (r retentionSweeper) deleteUnusedSessions(usedBefore int64) (deletedCount int) {
	m := r.m
	m.lockWhenAvailable()
	m.usedDuringExpiry = map[storage.Key]bool{}
	limit := len(m.jobs) + expiryBatchLength // some may have a running turn
	var keys []storage.Key
	if !m.IsPersistent() {
		keys = m.lru.listUnusedKeys(usedBefore, limit)
	}
	m.mu.Unlock()
	if m.IsPersistent() {
		m.writer.findBarrier(everything).wait()
		keys, _ = m.repository.ListUnusedSessions(usedBefore, limit) // the repository logs a failure, and the next tick retries
	}

	var deletions []deletion
	m.lockWhenAvailable()
	for _, key := range keys {
		s := m.lru.get(key)
		if isRunning := s != nil && len(s.queue) > 0 && !s.waitsForClient(); !isRunning && !m.usedDuringExpiry[key] {
			deletions = append(deletions, m.startDeletionLocked(newSessionScope(key)))
		}
	}
	m.usedDuringExpiry = nil
	m.unlockAndReport()
	for _, d := range deletions {
		if d.wait() == nil {
			deletedCount++
		}
	}
	return deletedCount
}
