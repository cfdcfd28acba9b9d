package sessions

import (
	"hearth/internal/apierror"
	"hearth/internal/engine"
	"hearth/internal/tools"
)

// This file removes sessions from memory and leaves them in the repository.

// interruptJobsLocked stops the jobs of s without recording them, so that the next load recovers
// them from their journals. They are suspended if err is nil or the first waits for the client,
// and fail with err if not. cause cancels the running job.
func (m *Manager) interruptJobsLocked(s *session, cause, err error) (stopped barrier) {
	isWaiting := err == nil || s.waitsForClient()
	for _, j := range s.queue {
		j.chargeBudget(-j.bytes)
		if j.state == jobEnded {
			continue
		}
		j.isInterrupted = true
		if isWaiting {
			j.turn.log.suspend()
		} else {
			j.turn.log.append(newFailure(err))
		}
		if j.state == jobRunning {
			j.cancel(cause)
			stopped = append(stopped, j.done)
		} else {
			j.markEnded(m.jobs)
		}
	}
	return stopped
}

// suspendSessionLocked stops the jobs of s, which waits for the client, and stores the deadline of the wait.
func (m *Manager) suspendSessionLocked(s *session, cause error) barrier {
	stopped := m.interruptJobsLocked(s, cause, nil)
	m.saveLocked(s, func(error) { m.waker.schedule() })
	return stopped
}

// unloadSessionLocked removes s from memory. Its KV cache stays, under the same key as after the next load.
func (m *Manager) unloadSessionLocked(s *session) {
	m.lru.remove(s)
	m.logs.removeFrom(s.storageKey(), 0)
	if stopped := m.idle.cancel(s); stopped != nil {
		m.purger.trackWork(newSessionScope(s.storageKey()), stopped)
	}
}

// invalidateLocked removes the sessions of target from memory, which no longer agrees
// with the repository. The requests that use them, and the turns that cannot be suspended, fail with err.
func (m *Manager) invalidateLocked(target scope, err error) (stopped barrier) {
	for key, p := range m.pins {
		if target.contains(key) {
			p.err = err
			delete(m.pins, key)
		}
	}
	for _, s := range m.lru.listSessions(target) {
		stopped = append(stopped, m.interruptJobsLocked(s, tools.ErrResultDiscarded, err)...)
		m.unloadSessionLocked(s)
	}
	return stopped
}

// handleWriteFailure is writer.onFailure.
func (m *Manager) handleWriteFailure(target scope, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.invalidateLocked(target, err)
	m.waker.schedule()
}

// lockWhenAvailable acquires m.mu once no ReplaceStorage is in progress.
func (m *Manager) lockWhenAvailable() {
	m.mu.Lock()
	for m.storageReplaced != nil {
		replaced := m.storageReplaced
		m.mu.Unlock()
		<-replaced
		m.mu.Lock()
	}
}

// ReplaceStorage calls replace, which may change all of the repository, while no session is in memory
// and requests wait. Turns in progress end as in a crash. The manager must be persistent.
func (m *Manager) ReplaceStorage(replace func() error) error {
	m.lockWhenAvailable()
	m.storageReplaced = make(chan struct{})
	stopped := m.invalidateLocked(everything, apierror.New(apierror.Overloaded, "The data directory is being restored from a backup. Retry shortly."))
	m.mu.Unlock()
	stopped.wait()
	m.writer.findBarrier(everything).wait()
	err := replace()
	m.purger.startPurge(everything, nil, func(k engine.Key) bool { return k.Stored }).wait()

	m.mu.Lock()
	defer m.mu.Unlock()
	m.tombstones, m.retiredKeys, m.listings = newTombstones(), retiredKeys{}, listings{}
	close(m.storageReplaced)
	m.storageReplaced = nil
	m.waker.schedule()
	return err
}
