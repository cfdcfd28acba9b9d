package sessions

import (
	"cmp"

	"hearth/internal/apierror"
	"hearth/internal/storage"
)

// pin keeps a session in memory while requests use its id. Once it is loaded,
// a session that is not in the LRU is not in the repository either.
type pin struct {
	loaded      chan struct{}
	handleCount int
	isDeleted   bool  // since the pin was created, so what the load has read is out of date
	err         error // set if the LRU no longer agrees with the repository
}

// handle is one request's access to a session id.
type handle struct {
	Owner
	key storage.Key
	pin *pin // nil without a repository
}

// openHandle loads the session id, if it is stored and not in memory. The caller must close the handle.
func (o Owner) openHandle(id string) handle {
	m, h := o.m, handle{Owner: o, key: storage.Key{Owner: o.name, ID: id}}
	if !m.IsPersistent() {
		return h
	}
	m.lockWhenAvailable()
	h.pin = m.pins[h.key]
	isFirst := h.pin == nil
	if isFirst {
		h.pin = &pin{loaded: make(chan struct{})}
		m.pins[h.key] = h.pin
	}
	h.pin.handleCount++
	isInMemory := m.lru.get(h.key) != nil
	m.mu.Unlock()
	if isFirst {
		if !isInMemory {
			h.loadSession()
		}
		close(h.pin.loaded)
	}
	<-h.pin.loaded
	return h
}

// close makes the session evictable. The caller holds no lock.
func (h handle) close() {
	if h.pin == nil {
		return
	}
	m := h.m
	m.mu.Lock()
	defer m.mu.Unlock()
	h.pin.handleCount--
	if h.pin.handleCount == 0 && m.pins[h.key] == h.pin {
		m.pins = deleteAndShrink(m.pins, h.key)
		m.enforceBudgetLocked(nil) // a load may have exceeded it
	}
}

// loadSession puts the stored session, if there is one, in the LRU.
func (h handle) loadSession() {
	m := h.m
	m.mu.Lock()
	var interrupted barrier // an earlier run of a turn that the load resumes
	for _, j := range m.jobs {
		if j.isInterrupted && j.session.storageKey() == h.key {
			interrupted = append(interrupted, j.done)
		}
	}
	m.mu.Unlock()
	interrupted.wait()
	m.writer.findBarrier(newSessionScope(h.key)).wait()
	loaded, err := readStoredSession(m.repository, h.key)

	m.mu.Lock()
	defer m.mu.Unlock()
	if err = cmp.Or(m.checkNotClosed(), h.pin.err, err); err != nil {
		h.pin.err = err
		if m.pins[h.key] == h.pin {
			delete(m.pins, h.key)
		}
	} else if loaded != nil && !h.pin.isDeleted {
		m.restoreSessionLocked(loaded)
	}
}

// lookUpLocked returns the session, or nil if there is none.
func (h handle) lookUpLocked() (*session, error) {
	if h.pin != nil && h.pin.err != nil {
		return nil, h.pin.err
	}
	return h.m.lru.get(h.key), nil
}

var notFoundDetails = map[apierror.Reason]string{
	apierror.Deleted: "It was deleted.",
	apierror.Evicted: "It was evicted to stay within --max-sessions or --history-bytes. Import its export, if you kept one.",
	apierror.Unknown: "It was never created, or Hearth has restarted. Create it, or import its export.",
}

// findLocked returns the session, or an error that says why there is none.
func (h handle) findLocked() (*session, error) {
	if s, err := h.lookUpLocked(); s != nil || err != nil {
		return s, err
	}
	if err := h.m.checkNotClosed(); err != nil {
		return nil, err
	}
	reason := h.m.tombstones.findReason(h.key)
	detail := notFoundDetails[reason]
	if reason == apierror.Unknown && h.m.IsPersistent() {
		detail = "It was never created, or it was deleted."
	}
	err := apierror.New(apierror.SessionNotFound, "Session %q does not exist. %s", h.key.ID, detail)
	err.Reason, err.InstanceID = reason, h.m.instanceID
	return nil, err
}

// findInScopeLocked is findLocked for a request that needs the right to use the session's agent.
func (h handle) findInScopeLocked() (*session, error) {
	s, err := h.findLocked()
	if err != nil {
		return nil, err
	}
	return s, h.checkAgentScope(s.labels.agent)
}

// waitUntilDurable returns once what the request has seen of the session is in the repository. The caller holds no lock.
func (h handle) waitUntilDurable() error {
	if h.pin == nil {
		return nil
	}
	h.m.writer.findBarrier(newSessionScope(h.key)).wait()
	h.m.mu.Lock()
	defer h.m.mu.Unlock()
	return h.pin.err
}
