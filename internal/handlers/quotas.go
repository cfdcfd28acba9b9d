package handlers

import (
	"net/http"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/semaphore"

	"hearth/internal/apierror"
	"hearth/internal/auth"
)

// The owner of an issued token gets a share of each limit, so that it cannot exhaust one for the others.
const (
	// maxReaders bounds the open streams and waits of all owners together.
	maxReaders      = 4096
	maxOwnerReaders = maxReaders / 16
	// maxOwnerUploads bounds an owner's bodies of minChargedBytes or more, from arrival until they are decoded.
	maxOwnerUploads = 1
)

// ownerUsage is what the requests of one owner hold.
type ownerUsage struct {
	requestCount int // guarded by quotas.mu
	readerCount  atomic.Int64
	uploads      *semaphore.Weighted // nil for the main owner, which has no share
}

// quotas tracks the owners that have a request in progress. The zero value is ready to use.
type quotas struct {
	readerCount atomic.Int64

	mu      sync.Mutex // guards byOwner
	byOwner map[string]*ownerUsage
}

// acquireUsage returns the usage of owner. The caller must call releaseUsage.
func (q *quotas) acquireUsage(owner string) *ownerUsage {
	q.mu.Lock()
	defer q.mu.Unlock()
	usage := q.byOwner[owner]
	if usage == nil {
		usage = &ownerUsage{}
		if owner != auth.MainOwner {
			usage.uploads = semaphore.NewWeighted(maxOwnerUploads)
		}
		if q.byOwner == nil {
			q.byOwner = map[string]*ownerUsage{}
		}
		q.byOwner[owner] = usage
	}
	usage.requestCount++
	return usage
}

func (q *quotas) releaseUsage(owner string) {
	q.mu.Lock()
	defer q.mu.Unlock()
	usage := q.byOwner[owner]
	usage.requestCount--
	if usage.requestCount == 0 {
		delete(q.byOwner, owner)
	}
}

// readerOperationIDs are the operations that stream or wait for a turn.
var readerOperationIDs = []string{"runTurn", "runTurnWait", "getTurn", "getTurnEvents", "runSingleTurn", "runSingleTurnWait", "generate", "generateWait"}

// limitReaders is middleware that enforces maxReaders and maxOwnerReaders. It runs
// before the operation, so that no turn starts for a request that is then rejected.
func (s *server) limitReaders(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !slices.Contains(readerOperationIDs, findOperation(s.contract, r).OperationID) {
			next.ServeHTTP(w, r)
			return
		}
		c := getCaller(r.Context())
		defer c.usage.readerCount.Add(-1)
		if c.usage.readerCount.Add(1) > maxOwnerReaders && !c.grant.IsMain() {
			writeProblem(w, r, apierror.New(apierror.QueueFull, "The limit of %d open streams and waits for one owner is reached. Close some.", maxOwnerReaders))
			return
		}
		defer s.quotas.readerCount.Add(-1)
		if s.quotas.readerCount.Add(1) > maxReaders {
			writeProblem(w, r, apierror.New(apierror.Overloaded, "The limit of %d open streams and waits is reached. Retry shortly.", maxReaders))
			return
		}
		next.ServeHTTP(w, r)
	})
}
