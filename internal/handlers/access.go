package handlers

import (
	"net"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/go-chi/cors"

	"hearth/internal/apierror"
)

// AccessPolicy decides which requests are served. The Host check prevents DNS
// rebinding, and the Origin check prevents cross-origin requests from web pages.
type AccessPolicy struct {
	Token   string   // the main token; empty for none
	Hosts   []string // besides loopback names; each a name, or a name and port
	Origins []string // besides Hearth's own
}

// IsLoopback reports whether a host name or address is a loopback one.
func IsLoopback(host string) bool {
	return strings.EqualFold(host, "localhost") || net.ParseIP(host).IsLoopback()
}

func (p AccessPolicy) allowsHost(host string) bool {
	name := (&url.URL{Host: host}).Hostname()
	return IsLoopback(name) || slices.ContainsFunc(p.Hosts, func(h string) bool {
		return strings.EqualFold(h, host) || strings.EqualFold(strings.Trim(h, "[]"), name)
	})
}

func (p AccessPolicy) allowsOrigin(r *http.Request, origin string) bool {
	isOrigin := func(other string) bool { return strings.EqualFold(origin, other) }
	return slices.ContainsFunc(p.Origins, isOrigin) || p.allowsHost(r.Host) && (isOrigin("http://"+r.Host) || isOrigin("https://"+r.Host))
}

// isPublicRoute reports whether r needs no token.
func isPublicRoute(r *http.Request) bool {
	route := r.URL.EscapedPath()
	return route == "/" || route == "/healthz" || route == "/openapi.yaml" || strings.HasPrefix(route, "/assets/")
}

// readBearerToken returns the token of r, or "".
func readBearerToken(r *http.Request) string {
	if scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		return strings.TrimSpace(token)
	}
	if isEventsRoute, _ := path.Match("/sessions/*/turns/*/events", r.URL.EscapedPath()); isEventsRoute && r.Method == http.MethodGet {
		return strings.TrimSpace(r.URL.Query().Get("access_token"))
	}
	return ""
}

func (p AccessPolicy) wrapHandler(next http.Handler) http.Handler {
	enforce := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Cache-Control", "no-store") // browsers write their cache to disk
		w.Header().Set("X-Content-Type-Options", "nosniff")
		switch origin := r.Header.Get("Origin"); {
		case !p.allowsHost(r.Host):
			writeProblem(w, r, apierror.New(apierror.ForbiddenHost, "The Host %.200q is not allowed. Start Hearth with --allow-host to serve it.", r.Host))
		case origin != "" && !p.allowsOrigin(r, origin):
			writeProblem(w, r, apierror.New(apierror.ForbiddenOrigin, "The Origin %.200q is not allowed. Start Hearth with --allow-origin to serve it.", origin))
		case origin != "" && r.Method == http.MethodOptions && r.Header.Get("Access-Control-Request-Method") != "":
			w.WriteHeader(http.StatusNoContent)
		default:
			next.ServeHTTP(w, r)
		}
	})
	return cors.Handler(cors.Options{
		AllowOriginFunc:    p.allowsOrigin,
		AllowedMethods:     []string{http.MethodGet, http.MethodHead, http.MethodPut, http.MethodPatch, http.MethodPost, http.MethodDelete},
		AllowedHeaders:     []string{"*"},
		ExposedHeaders:     []string{"Retry-After"},
		MaxAge:             600,
		OptionsPassthrough: true,
	})(enforce)
}
