package handlers

import (
	"net/http"
	"time"

	"github.com/go-chi/chi/v5"
	"github.com/rs/zerolog"
)

// writeTimeout is how long a client may leave a response unread. The whole
// response has no timeout, because the duration of a turn is unbounded.
const writeTimeout = time.Minute

// responseRecorder records the status, and renews the write deadline before writes.
type responseRecorder struct {
	http.ResponseWriter
	status    int
	renewedAt time.Time
}

func (r *responseRecorder) Unwrap() http.ResponseWriter { return r.ResponseWriter }

func (r *responseRecorder) WriteHeader(status int) {
	r.status = status
	r.ResponseWriter.WriteHeader(status)
}

func (r *responseRecorder) Write(p []byte) (int, error) {
	if time.Since(r.renewedAt) > time.Second {
		r.renewedAt = time.Now()
		_ = http.NewResponseController(r.ResponseWriter).SetWriteDeadline(r.renewedAt.Add(writeTimeout)) // on a dead connection the write fails too
	}
	return r.ResponseWriter.Write(p)
}

// newRequestLogger returns middleware that logs each request by its route pattern
// only: a path may contain a sensitive session id, and a query the token.
func newRequestLogger(log zerolog.Logger) func(http.Handler) http.Handler {
	return func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			start, out := time.Now(), &responseRecorder{ResponseWriter: w, status: http.StatusOK}
			next.ServeHTTP(out, r)
			event := log.Debug()
			if out.status == http.StatusInternalServerError {
				event = log.Error()
			}
			if event.Enabled() {
				if route := chi.RouteContext(r.Context()).RoutePattern(); route != "" { // without a route, the method is arbitrary text
					event.Str("method", r.Method).Str("route", route)
				}
				event.Int("status", out.status).Dur("ms", time.Since(start)).Msg("request")
			}
		})
	}
}
