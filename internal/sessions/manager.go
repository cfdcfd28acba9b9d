// Package sessions holds every conversation, its turns and their event logs,
// within limits on count and bytes.
//
// Requests come through an Owner, and reach a session through a handle. Manager
// coordinates types that own their state and never refer to it: sessionLRU, turnQueue,
// eventLog, logCache, idempotencyKeys, listings, purger, writer and idleScheduler. A turn is
// accepted in start.go, waits in queue.go, runs and is recorded in run.go, and is read through eventlog.go.
//
// With a repository, a change is made in memory and submitted to the writer under the same
// lock, and is acknowledged once it is written. If the write fails, the session leaves memory
// (unload.go), and its next load recovers it as after a crash (restore.go).
//
// Manager.mu guards every session, job and pin, and the types that have no mutex.
// eventLog, purger, writer and idleScheduler each have one, which may be acquired while
// Manager.mu is held, and never the reverse. A method whose name ends in Locked
// requires its receiver's mutex. No mutex is held across I/O, a turn's work or a callback.
package sessions

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"hearth/internal/agent"
	"hearth/internal/apierror"
	"hearth/internal/conversation"
	"hearth/internal/engine"
	"hearth/internal/storage"
	"hearth/internal/tools"
)

// Limits that no flag changes.
const (
	// MaxHistoryBytes bounds one session's history as exported, so that it fits a request.
	MaxHistoryBytes = 6 << 20
	// MaxConfigurationBytes bounds one session's instructions and tools as exported, for the same reason.
	MaxConfigurationBytes = 5 << 20
	// MaxQueuedTurns is how many turns may wait behind a session's running one.
	MaxQueuedTurns = 8
	// MaxTurns bounds the turns in progress in all sessions, ephemeral turns included. Those that wait for the client do not count.
	MaxTurns = 2048
	// Retention is how long a finished turn's events and a removed session's idempotency keys are kept.
	Retention = 5 * time.Minute
	// maxEphemeralBytes is the budget of ephemeral turns. It is separate so that they evict no session.
	maxEphemeralBytes = 64 << 20
)

// Config holds a Manager's limits.
type Config struct {
	MaxSessions int
	MaxBytes    int64
	// Repository, if set, stores the sessions, and memory is its cache. Close it after the Manager.
	Repository storage.SessionRepository
	// Retention, unless it is 0, is how long after its last use a session is deleted.
	Retention time.Duration
	// OnTurn, if set, is called for each turn that ends, without any lock held.
	OnTurn func(TurnReport)
}

// TurnReport summarizes a turn, without any of its text.
type TurnReport struct {
	Status conversation.Outcome
	Code   apierror.Code // if it failed
	Usage  conversation.Usage
	// FirstOutput is the time from the request to the model's first output; 0 if there was none.
	FirstOutput time.Duration

	TurnID      string
	Agent       string // "" for /generate
	TraceParent string // the request's
	Start, End  time.Time
	Trace       conversation.Trace
}

// Manager is the session layer of every protocol. It is safe for concurrent use.
type Manager struct {
	agents     *agent.Registry
	repository storage.SessionRepository // nil if sessions live only in memory
	writer     *writer                   // likewise
	onTurn     func(TurnReport)
	instanceID string
	ctx        context.Context // ends at Close
	cancel     context.CancelFunc
	workers    sync.WaitGroup
	purger     *purger
	idle       *idleScheduler
	waker      waker
	isShared   atomic.Bool // an owner other than the main token's has made a request

	mu               sync.Mutex
	budget           *byteBudget // of lru, logs and the jobs of stored sessions
	ephemeralBudget  *byteBudget
	lru              *sessionLRU
	pins             map[storage.Key]*pin
	logs             *logCache
	jobs             map[string]*job // the queued and running, by turn id
	retiredKeys      retiredKeys
	tombstones       tombstones
	listings         listings
	lastUsed         int64                // the greatest session.used
	usedDuringExpiry map[storage.Key]bool // nil unless deleteUnusedSessions is reading its keys
	storageReplaced  chan struct{}        // nil unless ReplaceStorage is in progress
	expiryTimer      *time.Timer          // nil if nothing is due to expire
	pendingReports   []TurnReport         // for unlockAndReport
	evictionCounts   map[string]int64     // by owner
	evictionCount    int64
}

// NewManager returns a manager without sessions in memory. The caller must close it.
func NewManager(agents *agent.Registry, config Config) *Manager {
	budget := newByteBudget(config.MaxBytes)
	m := &Manager{
		agents: agents, repository: config.Repository, onTurn: config.OnTurn,
		instanceID: newID("i"), purger: newPurger(agents.Engine().EvictKeys),
		budget: budget, ephemeralBudget: newByteBudget(maxEphemeralBytes),
		lru: newSessionLRU(config.MaxSessions, budget), pins: map[storage.Key]*pin{}, logs: newLogCache(budget),
		jobs: map[string]*job{}, tombstones: newTombstones(), evictionCounts: map[string]int64{},
	}
	if m.onTurn == nil {
		m.onTurn = func(TurnReport) {}
	}
	m.ctx, m.cancel = context.WithCancel(context.Background())
	m.idle = &idleScheduler{ctx: m.ctx, work: m.prefillSession}
	if m.IsPersistent() {
		m.writer = &writer{repository: m.repository, onFailure: m.handleWriteFailure}
		firstEpoch := uint64(time.Now().UnixNano()) // above those of earlier processes
		m.purger.raiseEpoch(firstEpoch)
		m.workers.Go(func() { m.purger.evictOrphanedCaches(m.ctx, m.repository, firstEpoch) })
		m.waker = waker{m, make(chan struct{}, 1)}
		m.workers.Go(m.waker.runLoop)
	}
	if config.Retention > 0 {
		m.workers.Go(retentionSweeper{m, config.Retention}.runLoop)
	}
	return m
}

// IsPersistent reports whether sessions are stored in a repository.
func (m *Manager) IsPersistent() bool { return m.repository != nil }

// Close rejects new turns, suspends those that wait for the client if they are stored, cancels the others, and waits
// for all to end. Sessions stay readable until then, so that clients get the results of running tool calls.
func (m *Manager) Close() {
	m.mu.Lock()
	m.cancel()
	if m.expiryTimer != nil {
		m.expiryTimer.Stop()
	}
	var stopped barrier
	for _, j := range m.jobs {
		if s := j.session; !j.isInterrupted && s.isPersistent() && s.waitsForClient() {
			var cause error // a running call keeps its grace period
			if s.isIdleWaiting() {
				cause = tools.ErrResultDiscarded
			}
			m.suspendSessionLocked(s, cause)
		}
		stopped = append(stopped, m.cancelJobsLocked(nil, j)...)
	}
	m.unlockAndReport()
	stopped.wait()

	m.mu.Lock()
	for _, s := range m.lru.listSessions(everything) {
		m.unloadSessionLocked(s)
	}
	m.mu.Unlock()
	m.purger.startPurge(everything, nil, func(k engine.Key) bool { return !k.Stored }).wait()
	m.workers.Wait()
	if m.IsPersistent() {
		m.writer.findBarrier(everything).wait()
	}
}

// checkNotClosed returns an error once Close has been called.
func (m *Manager) checkNotClosed() error {
	if m.ctx.Err() != nil {
		return apierror.New(apierror.ShuttingDown, "Hearth is shutting down.")
	}
	return nil
}

// InstanceID identifies this manager, so that clients can detect a restart.
func (m *Manager) InstanceID() string { return m.instanceID }

// Stats describes the sessions in memory at one instant.
type Stats struct {
	Count, MaxCount    int
	Bytes, MaxBytes    int64
	Turns, QueuedTurns int
	Evictions          int64
}

// Stats returns the counts and sizes of all owners together.
func (m *Manager) Stats() Stats {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.completeStatsLocked(everything, Stats{Count: len(m.lru.entries), Bytes: m.budget.used, Evictions: m.evictionCount})
}

// Stats returns the counts and sizes of the owner alone, with the limits of the server.
func (o Owner) Stats() Stats {
	m := o.m
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.completeStatsLocked(scope{owner: o.name}, Stats{Count: m.lru.countSessions(o.name), Bytes: m.budget.usedByOwner[o.name], Evictions: m.evictionCounts[o.name]})
}

// completeStatsLocked adds the limits, and the turns of target.
func (m *Manager) completeStatsLocked(target scope, stats Stats) Stats {
	stats.MaxCount, stats.MaxBytes = m.lru.maxCount, m.budget.limit
	for _, j := range m.jobs {
		if target.contains(j.session.storageKey()) {
			stats.Turns++
			if j.state == jobQueued {
				stats.QueuedTurns++
			}
		}
	}
	return stats
}

// TrimMemory cancels idle prefill, which would fill the KV cache again, and trims the engine.
func (m *Manager) TrimMemory(ctx context.Context, unload bool) error {
	m.idle.cancelAll().wait()
	return m.agents.Engine().Trim(ctx, unload)
}
