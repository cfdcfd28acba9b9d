package auth

import (
	"context"
	"slices"
	"sync"
	"time"

	"hearth/internal/apierror"
)

// MainOwner is the owner of the main token. ValidateOwner rejects it, so no issued token has it.
const MainOwner = ""

var (
	errRevoked = apierror.New(apierror.Unauthorized, "The bearer token has been revoked. Obtain a new one.")
	errExpired = apierror.New(apierror.Unauthorized, "The bearer token has expired. Obtain a new one.")
)

// Grant is what a valid token permits. It is safe for concurrent use.
type Grant struct {
	token  Token           // the zero Token for the main token
	ctx    context.Context // ends at revocation
	cancel context.CancelFunc

	mu         sync.Mutex // orders operations.Add before cancel
	operations sync.WaitGroup
}

func newGrant(token Token) *Grant {
	g := &Grant{token: token}
	g.ctx, g.cancel = context.WithCancel(context.Background())
	return g
}

// Owner returns the owner whose sessions the token sees.
func (g *Grant) Owner() string { return g.token.Owner }

// IsMain reports whether this is the main token, which also administers the server.
func (g *Grant) IsMain() bool { return g.token.Owner == MainOwner }

// Agents returns the names of the agents that the token may use, or nil for all. It is read-only.
func (g *Grant) Agents() []string { return g.token.Agents }

// AllowsAgent reports whether the token may use the agent.
func (g *Grant) AllowsAgent(name string) bool {
	return g.token.Agents == nil || slices.Contains(g.token.Agents, name)
}

// BindContext returns a child of ctx that also ends when the token is revoked or
// expires. Its cause is then an apierror.Unauthorized. The caller must call release.
func (g *Grant) BindContext(ctx context.Context) (_ context.Context, release func()) {
	if g.IsMain() {
		return ctx, func() {}
	}
	cancelDeadline := func() {}
	if !g.token.Expires.IsZero() {
		ctx, cancelDeadline = context.WithDeadlineCause(ctx, g.token.Expires, errExpired)
	}
	ctx, cancel := context.WithCancelCause(ctx)
	stop := context.AfterFunc(g.ctx, func() { cancel(errRevoked) })
	return ctx, func() {
		stop()
		cancel(nil)
		cancelDeadline()
	}
}

// RunOperation calls operation unless the token has been revoked or has expired. A
// revocation waits for it, so that no request of the token changes state afterwards.
// operation must return soon after the context of BindContext ends.
func (g *Grant) RunOperation(operation func() error) error {
	if err := g.beginOperation(); err != nil {
		return err
	}
	defer g.operations.Done()
	return operation()
}

func (g *Grant) beginOperation() error {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.ctx.Err() != nil {
		return errRevoked
	}
	if isExpired(g.token, time.Now()) {
		return errExpired
	}
	g.operations.Add(1)
	return nil
}

// revoke ends the bound contexts, and rejects further operations.
func (g *Grant) revoke() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.cancel()
}

func isExpired(token Token, now time.Time) bool {
	return !token.Expires.IsZero() && !now.Before(token.Expires)
}
