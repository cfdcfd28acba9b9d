package sessions

import (
	"context"
	"slices"
	"sync"
)

type idlePriority uint8

const (
	priorityBackground  idlePriority = iota
	priorityInteractive              // a user has the session open, so it preempts other sessions
)

// maxIdleQueueLength keeps a burst of turns from leaving minutes of idle work behind.
const maxIdleQueueLength = 8

// idleScheduler calls work for one session at a time, the last scheduled first.
// It reads no field of a session. Its goroutine exists only while there is work.
type idleScheduler struct {
	ctx context.Context
	// work is called without a lock. draftCtx is a child of ctx that cancelDraft also cancels.
	work func(ctx, draftCtx context.Context, s *session)

	mu      sync.Mutex
	queue   []*session // the last is next
	current *idleRun   // nil if the goroutine is not running
}

// idleRun is one call of idleScheduler.work.
type idleRun struct {
	session             *session
	ctx, draftCtx       context.Context
	cancel, cancelDraft context.CancelFunc
	done                chan struct{}
}

// schedule queues work for s. Work that it preempts is queued again, to run after that.
func (i *idleScheduler) schedule(s *session, priority idlePriority) {
	i.mu.Lock()
	defer i.mu.Unlock()
	if run := i.current; priority == priorityInteractive && run != nil && run.session != s && run.ctx.Err() == nil {
		run.cancel()
		i.pushLocked(run.session)
	}
	i.pushLocked(s)
	if i.current == nil {
		go i.runQueue(i.startNextLocked())
	}
}

// cancel drops or stops the work for s, and returns its barrier.
func (i *idleScheduler) cancel(s *session) barrier {
	return i.cancelMatching(func(other *session) bool { return other == s })
}

// cancelAll is cancel for every session.
func (i *idleScheduler) cancelAll() barrier {
	return i.cancelMatching(func(*session) bool { return true })
}

func (i *idleScheduler) cancelMatching(matches func(*session) bool) barrier {
	i.mu.Lock()
	defer i.mu.Unlock()
	i.queue = slices.DeleteFunc(i.queue, matches)
	if i.current == nil || !matches(i.current.session) {
		return nil
	}
	i.current.cancel()
	return barrier{i.current.done}
}

// cancelDraft cancels draftCtx of the running work for s, if there is any.
func (i *idleScheduler) cancelDraft(s *session) {
	i.mu.Lock()
	defer i.mu.Unlock()
	if i.current != nil && i.current.session == s {
		i.current.cancelDraft()
	}
}

func (i *idleScheduler) pushLocked(s *session) {
	i.removeLocked(s)
	i.queue = append(i.queue, s)
	if len(i.queue) > maxIdleQueueLength {
		i.removeLocked(i.queue[0])
	}
}

func (i *idleScheduler) removeLocked(s *session) {
	i.queue = slices.DeleteFunc(i.queue, func(other *session) bool { return other == s })
}

// startNextLocked sets and returns i.current, which is nil if the queue is empty.
func (i *idleScheduler) startNextLocked() *idleRun {
	i.current = nil
	if len(i.queue) > 0 {
		run := &idleRun{session: i.queue[len(i.queue)-1], done: make(chan struct{})}
		run.ctx, run.cancel = context.WithCancel(i.ctx)
		run.draftCtx, run.cancelDraft = context.WithCancel(run.ctx)
		i.removeLocked(run.session)
		i.current = run
	}
	return i.current
}

func (i *idleScheduler) runQueue(run *idleRun) {
	for run != nil {
		i.work(run.ctx, run.draftCtx, run.session)
		i.mu.Lock()
		run.cancel()
		close(run.done)
		run = i.startNextLocked()
		i.mu.Unlock()
	}
}
