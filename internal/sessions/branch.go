package sessions

import (
	"cmp"
	"context"
	"time"

	"hearth/internal/agent"
	"hearth/internal/apierror"
	"hearth/internal/engine"
)

// findIdleLocked returns a session that has no turn in progress.
func (h handle) findIdleLocked() (*session, error) {
	s, err := h.findLocked()
	if err == nil && len(s.queue) > 0 {
		return nil, apierror.New(apierror.SessionBusy, "Session %q has a turn in progress. Wait for it, or cancel it.", s.id())
	}
	return s, err
}

// ForkSession copies a session to forkID.
func (o Owner) ForkSession(id, forkID string) (Snapshot, error) {
	source := o.openHandle(id)
	defer source.close()
	target := o.openHandle(forkID)
	defer target.close()
	snapshot, saved, err := target.commitFork(source)
	if err != nil {
		return Snapshot{}, err
	}
	return snapshot, saved.wait()
}

func (h handle) commitFork(sourceHandle handle) (Snapshot, *write, error) {
	m := h.m
	m.mu.Lock()
	defer m.mu.Unlock()
	source, err := sourceHandle.findIdleLocked()
	if err != nil {
		return Snapshot{}, nil, err
	}
	existing, err := h.lookUpLocked()
	if existing != nil {
		err = apierror.New(apierror.SessionExists, "Session %q already exists. Choose another newId.", h.key.ID)
	}
	if err := cmp.Or(h.checkAgentScope(source.labels.agent), err, m.checkNotClosed()); err != nil {
		return Snapshot{}, nil, err
	}
	source.history = source.history.shareEntries()
	fork := h.createSession(source.labels)
	fork.history, fork.window = source.history, source.window
	fork.setConfiguration(source.configuration)
	if err := m.reserveCapacityLocked(fork, 0, source); err != nil {
		return Snapshot{}, nil, err
	}
	m.markUsedLocked(fork)
	m.schedulePrefillLocked(fork, priorityInteractive)
	return fork.takeSnapshot(), m.saveLocked(fork, nil), nil
}

// RewindSession erases a turn and all that follow it, with their events and KV cache.
func (o Owner) RewindSession(id, turnID string) (Snapshot, error) {
	m, h := o.m, o.openHandle(id)
	defer h.close()
	m.mu.Lock()
	defer m.mu.Unlock()
	s, err := h.findIdleLocked()
	if err != nil {
		return Snapshot{}, err
	}
	index := s.history.findTurn(turnID)
	if index < 0 {
		return Snapshot{}, newTurnNotFoundError(id, turnID)
	}
	rekeyed := make(chan struct{})
	purged, saved := m.commitTruncationLocked(s, s.copyTruncated(index, m.purger.advanceEpoch()), barrier{rekeyed})
	snapshot, remaining := s.takeSnapshot(), s.toConversation()

	m.mu.Unlock()
	m.rekeyCache(m.ctx, snapshot.Agent, remaining)
	close(rekeyed)
	purged.wait()
	err = saved.wait()
	m.mu.Lock()

	m.schedulePrefillLocked(s, priorityInteractive)
	return snapshot, err
}

// copyTruncated returns a copy of s with the first length entries of its history.
// Its key has a new epoch, so that the old key can be purged.
func (s *session) copyTruncated(length int, epoch uint64) *session {
	truncated := &session{key: s.key, configuration: s.configuration}
	truncated.key.Epoch = epoch
	truncated.history, truncated.window = s.history.truncate(length), s.window.Truncate(s.history.entries, length)
	return truncated
}

// commitTruncationLocked gives s the history, window and key of truncated, and saves that.
// It purges the session's other keys after keyUnused, and returns the barrier of that.
func (m *Manager) commitTruncationLocked(s, truncated *session, keyUnused barrier) (barrier, *write) {
	keyUnused = append(keyUnused, m.idle.cancel(s)...)
	kept := truncated.key
	purged := m.purger.startPurge(newSessionScope(s.storageKey()), keyUnused, func(k engine.Key) bool { return k != kept && !k.Direct })
	length := len(truncated.history.entries)
	for removed := range splitTurns(s.history.entries[length:]) {
		s.changes.deleteStream(usageStreamPrefix + removed[0].TurnID)
		delete(s.loadedUsages, removed[0].TurnID)
	}
	s.history, s.window, s.key.Epoch, s.updated = truncated.history, truncated.window, kept.Epoch, time.Now()
	s.loadedEntryCount = min(s.loadedEntryCount, length)
	s.changes.truncateHistory(length)
	m.logs.removeFrom(s.storageKey(), length)
	m.markUsedLocked(s)
	m.enforceBudgetLocked(s) // a fork no longer shares its array of entries
	return purged, m.saveLocked(s, nil)
}

// rekeyTimeout bounds the wait for the KV cache of a truncated history.
const rekeyTimeout = time.Second

// rekeyCache moves the KV cache of c.History to c.Key, which is new. The caller holds no lock.
func (m *Manager) rekeyCache(ctx context.Context, agentName string, c agent.Conversation) {
	ctx, cancel := context.WithTimeout(ctx, rekeyTimeout)
	defer cancel()
	if a, err := m.agents.Lookup(agentName); err == nil {
		a.RekeyCache(ctx, c)
	}
}
