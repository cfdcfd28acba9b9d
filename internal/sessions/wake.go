package sessions

import (
	"time"

	"hearth/internal/storage"
)

const (
	wakeBatchLength = 64
	// wakeRetryDelay follows a failure of the repository.
	wakeRetryDelay = time.Minute
	// wakeTurnTimeout is how long a turn that a deadline has woken runs before the next one is woken.
	// It keeps the deadlines that passed during a long downtime from starting all their turns at once.
	wakeTurnTimeout = 10 * time.Second
)

// waker loads the stored sessions that need no request to make progress: those whose
// turns a crash has interrupted, and those whose wait for the client has reached its deadline.
type waker struct {
	m        *Manager
	requests chan struct{}
}

// schedule has runLoop read the repository again. It does not block, and needs no lock.
func (w waker) schedule() {
	select {
	case w.requests <- struct{}{}:
	default:
	}
}

// runLoop returns when the manager closes.
func (w waker) runLoop() {
	for w.m.ctx.Err() == nil {
		var due <-chan time.Time
		requests := w.requests
		next, err := w.wakeDueSessions()
		if err != nil {
			due, requests = time.After(wakeRetryDelay), nil
		} else if next != 0 {
			due = time.After(time.Until(time.Unix(0, next)))
		}
		select {
		case <-due:
		case <-requests:
		case <-w.m.ctx.Done():
		}
	}
}

// wakeDueSessions returns the next storage.Header.WakeAt, or 0.
func (w waker) wakeDueSessions() (next int64, err error) {
	m := w.m
	now := time.Now().UnixNano()
	for isComplete := false; !isComplete && m.ctx.Err() == nil; {
		m.lockWhenAvailable()
		limit := len(m.jobs) + wakeBatchLength // a session in memory with a turn in progress is due as well
		m.mu.Unlock()
		keys, err := m.repository.ListDueSessions(now, limit)
		if err != nil {
			return 0, err
		}
		wokenCount := 0
		for _, key := range keys {
			isWoken, wakeErr := w.wakeSession(key, now)
			if wakeErr != nil { // it must not keep the others from waking
				err = wakeErr
			} else if isWoken {
				wokenCount++
			}
		}
		if isComplete = len(keys) < limit || wokenCount == 0 && err != nil; isComplete && err != nil {
			return 0, err
		}
	}
	return m.repository.FindNextWakeAt(now)
}

// wakeSession loads a session, and saves what that has recovered. It reports false if the session needs neither.
func (w waker) wakeSession(key storage.Key, now int64) (bool, error) {
	m := w.m
	m.mu.Lock()
	s := m.lru.get(key)
	isRunning := s != nil && len(s.queue) > 0
	m.mu.Unlock()
	if isRunning {
		return false, nil
	}
	owner := Owner{m: m, name: key.Owner}
	rows, err := owner.listRows(storage.ListRequest{Owner: key.Owner, ID: key.ID, Limit: 1})
	if len(rows) == 0 || rows[0].WakeAt == 0 || rows[0].WakeAt > now { // its turn has ended or been suspended since it was listed
		return false, err
	}
	h := owner.openHandle(key.ID)
	defer h.close()
	m.mu.Lock()
	s, err = h.lookUpLocked()
	var saved *write
	var timedOut *job
	if s != nil {
		saved = m.saveLocked(s, nil)
		if len(s.queue) > 0 && !time.Now().Before(s.queue[0].progress.Deadline) {
			timedOut = s.queue[0]
		}
	}
	m.mu.Unlock()
	if err != nil {
		return false, err
	}
	if timedOut != nil {
		select {
		case <-timedOut.done:
		case <-time.After(wakeTurnTimeout):
		}
	}
	return true, saved.wait()
}
