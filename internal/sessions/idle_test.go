package sessions

import (
	"context"
	"strconv"
	"testing"
	"testing/synctest"
	"time"
)

// newTestScheduler returns a scheduler whose work takes a second, and a function
// that waits for all work and returns the sessions whose work was not cancelled.
func newTestScheduler(t *testing.T) (*idleScheduler, func() string) {
	completed := make(chan *session, 100)
	scheduler := &idleScheduler{ctx: t.Context(), work: func(_, draftCtx context.Context, s *session) {
		select {
		case <-time.After(time.Second):
			completed <- s
		case <-draftCtx.Done():
		}
	}}
	return scheduler, func() string {
		time.Sleep(time.Hour)
		var sessions []*session
		for len(completed) > 0 {
			sessions = append(sessions, <-completed)
		}
		return joinIDs(sessions)
	}
}

func TestIdleQueueIsBoundedAndRunsTheLatestFirst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		scheduler, waitForCompleted := newTestScheduler(t)
		for i := range maxIdleQueueLength + 2 {
			scheduler.schedule(newSession(newKey(strconv.Itoa(i)), 1), priorityBackground)
		}
		assertEqual(t, "completed work", waitForCompleted(), "0 9 8 7 6 5 4 3 2")
	})
}

func TestIdleWorkIsPreemptedAndCancelled(t *testing.T) {
	a, b, c := newSession(newKey("a"), 1), newSession(newKey("b"), 1), newSession(newKey("c"), 1)
	for name, test := range map[string]struct {
		act      func(*idleScheduler)
		expected string
	}{
		"preempt":              {func(i *idleScheduler) { i.schedule(c, priorityInteractive) }, "c a b"},
		"cancel running":       {func(i *idleScheduler) { i.cancel(a).wait() }, "b"},
		"cancel queued":        {func(i *idleScheduler) { i.cancel(b).wait() }, "a"},
		"cancel all":           {func(i *idleScheduler) { i.cancelAll().wait() }, ""},
		"cancel running draft": {func(i *idleScheduler) { i.cancelDraft(a) }, "b"},
		"cancel queued draft":  {func(i *idleScheduler) { i.cancelDraft(b) }, "a b"},
		"preempt after cancel": {func(i *idleScheduler) {
			i.cancel(b)
			i.cancel(a)
			i.schedule(c, priorityInteractive)
		}, "c"},
	} {
		synctest.Test(t, func(t *testing.T) {
			scheduler, waitForCompleted := newTestScheduler(t)
			scheduler.schedule(a, priorityBackground)
			scheduler.schedule(b, priorityBackground)
			test.act(scheduler)
			assertEqual(t, "completed work after "+name, waitForCompleted(), test.expected)
		})
	}
}
