package sessions

import (
	"slices"
	"sync"

	"hearth/internal/storage"
)

// write is one change or deletion in the repository. A nil *write has succeeded.
type write struct {
	scope  scope
	change *encodableChange // nil for the deletion of scope
	// onDone may be nil. It is called in the order of the writes, before done is closed.
	onDone func(error)
	done   chan struct{}
	err    error
}

// wait returns the outcome of w. The caller holds no lock.
func (w *write) wait() error {
	if w == nil {
		return nil
	}
	<-w.done
	return w.err
}

// sharesBatchWith reports whether one call of the repository can make both writes. A truncation
// stays alone because it can fail after its commit, when a retry would append its entries twice.
func (w *write) sharesBatchWith(other *write) bool {
	if w.change == nil || other.change == nil {
		return w.change == other.change && w.scope.id != "" && other.scope.id != ""
	}
	return w.change.TruncateTo == nil && other.change.TruncateTo == nil
}

// maxBatchLength bounds the writes of one transaction.
const maxBatchLength = 256

// writer makes writes in the order of their submission, several to a transaction.
// Its goroutine exists only while there are writes.
type writer struct {
	repository storage.SessionRepository
	// onFailure must stop the submission of changes that depend on a failed write of
	// the scope. Those already submitted then fail too. It is called without a lock.
	onFailure func(scope, error)

	mu    sync.Mutex
	queue []*write // the batch in progress, then those that wait
}

// submit queues added, and returns it.
func (w *writer) submit(added *write) *write {
	added.done = make(chan struct{})
	w.mu.Lock()
	defer w.mu.Unlock()
	w.queue = append(w.queue, added)
	if len(w.queue) == 1 {
		go w.runQueue()
	}
	return added
}

// findBarrier returns the barrier of the submitted writes that overlap target.
func (w *writer) findBarrier(target scope) (pending barrier) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, candidate := range w.queue {
		if candidate.scope.overlaps(target) {
			pending = append(pending, candidate.done)
		}
	}
	return pending
}

func (w *writer) runQueue() {
	retryCount := 0 // the writes of a failed batch that remain to be made singly
	for isEmpty := false; !isEmpty; {
		batchLength := maxBatchLength
		if retryCount > 0 {
			batchLength, retryCount = 1, retryCount-1
		}
		batch := w.selectBatch(batchLength)
		err := w.executeBatch(batch)
		if err != nil && len(batch) > 1 {
			retryCount = len(batch)
			continue
		}
		if err != nil {
			w.onFailure(batch[0].scope, err)
			batch = append(batch, w.listDependents(batch[0].scope)...)
		}
		isEmpty = w.completeBatch(batch, err)
	}
}

func (w *writer) selectBatch(maxLength int) []*write {
	w.mu.Lock()
	defer w.mu.Unlock()
	length := 1
	for length < min(maxLength, len(w.queue)) && w.queue[0].sharesBatchWith(w.queue[length]) {
		length++
	}
	return slices.Clone(w.queue[:length])
}

func (w *writer) executeBatch(batch []*write) error {
	if first := batch[0]; first.change == nil && first.scope.id == "" {
		return w.repository.DeleteAllSessions(first.scope.owner)
	}
	var keys []storage.Key
	var changes []storage.Change
	for _, next := range batch {
		if next.change == nil {
			keys = append(keys, next.scope.toKey())
			continue
		}
		change, err := next.change.encode()
		if err != nil {
			return err
		}
		changes = append(changes, change)
	}
	if len(keys) > 0 {
		return w.repository.DeleteSessions(keys...)
	}
	return w.repository.ApplyChanges(changes...)
}

// listDependents returns the changes of failed that wait behind the first write.
func (w *writer) listDependents(failed scope) []*write {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(w.queue[1:]), func(next *write) bool { return next.change == nil || !failed.overlaps(next.scope) })
}

// completeBatch gives batch the outcome err, and reports whether the queue is empty now.
func (w *writer) completeBatch(batch []*write, err error) bool {
	for _, completed := range batch {
		if completed.onDone != nil {
			completed.onDone(err)
		}
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.queue = slices.DeleteFunc(w.queue, func(next *write) bool { return slices.Contains(batch, next) })
	for _, completed := range batch {
		completed.err = err
		close(completed.done)
	}
	return len(w.queue) == 0
}
