package handlers

import (
	"context"
	"net/http"

	"hearth/api"
	"hearth/internal/apierror"
	"hearth/internal/auth"
	"hearth/internal/sessions"
)

// maxTraceParentBytes is above the 55 bytes of version 00 of the header.
const maxTraceParentBytes = 128

// caller is the authenticated client of one request.
type caller struct {
	grant       *auth.Grant
	usage       *ownerUsage
	traceParent string
}

type callerKey struct{}

// getCaller returns nil for an operation that needs no token.
func getCaller(ctx context.Context) *caller {
	c, _ := ctx.Value(callerKey{}).(*caller)
	return c
}

// getSessions returns the session layer as the request's token sees it.
func (s *server) getSessions(ctx context.Context) sessions.Owner {
	grant := getCaller(ctx).grant
	return s.Sessions.ForOwner(grant.Owner()).WithAgents(grant.Agents())
}

// authenticate is middleware that rejects a request without a valid token. The
// request's context gets its caller, and ends when the token is revoked or expires.
func (s *server) authenticate(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if isPublicRoute(r) {
			next.ServeHTTP(w, r)
			return
		}
		grant := s.Auth.Authenticate(readBearerToken(r))
		if grant == nil {
			writeProblem(w, r, apierror.New(apierror.Unauthorized,
				"The bearer token is missing, invalid, revoked or expired. Send \"Authorization: Bearer\" with the token that `hearth token` prints, or an issued one."))
			return
		}
		ctx, release := grant.BindContext(r.Context())
		defer release()
		c := &caller{grant: grant, usage: s.quotas.acquireUsage(grant.Owner())}
		defer s.quotas.releaseUsage(grant.Owner())
		if header := r.Header.Get("Traceparent"); len(header) <= maxTraceParentBytes {
			c.traceParent = header
		}
		next.ServeHTTP(w, r.WithContext(context.WithValue(ctx, callerKey{}, c)))
	})
}

// requireMainToken is middleware that enforces the contract's x-requires-main-token.
func (s *server) requireMainToken(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if findOperation(s.contract, r).Extensions["x-requires-main-token"] == true && !getCaller(r.Context()).grant.IsMain() {
			writeProblem(w, r, apierror.New(apierror.Forbidden, "This operation requires the main token, and the request has an owner's token."))
			return
		}
		next.ServeHTTP(w, r)
	})
}

// runUnderGrant is strict middleware. A body can arrive long after its token was
// checked, so it checks again, and makes a revocation wait for the operation.
func runUnderGrant(next api.StrictHandlerFunc, _ string) api.StrictHandlerFunc {
	return func(ctx context.Context, w http.ResponseWriter, r *http.Request, request any) (response any, err error) {
		c := getCaller(ctx)
		if c == nil {
			return next(ctx, w, r, request)
		}
		err = c.grant.RunOperation(func() (err error) {
			response, err = next(ctx, w, r, request)
			return err
		})
		return response, err
	}
}

// findTokenError returns the error of a token that was revoked or expired during the request, or nil.
func findTokenError(ctx context.Context) error {
	if cause := context.Cause(ctx); apierror.Is(cause, apierror.Unauthorized) {
		return cause
	}
	return nil
}
