// Package handlers implements the contract over HTTP: the access policy,
// validation, errors and operations. It holds no conversation state.
package handlers

import (
	"fmt"
	"net/http"
	"strings"
	"sync"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/getkin/kin-openapi/openapi3filter"
	"github.com/go-chi/chi/v5"
	validator "github.com/oapi-codegen/nethttp-middleware"
	"github.com/rs/zerolog"

	"hearth/api"
	"hearth/internal/agent"
	"hearth/internal/apierror"
	"hearth/internal/auth"
	"hearth/internal/sessions"
)

// Config is what the handlers serve.
type Config struct {
	Sessions *sessions.Manager
	Agents   *agent.Registry
	Auth     *auth.Authenticator
	Access   AccessPolicy
	Version  string
	Page     http.Handler
	Metrics  http.Handler
	Log      zerolog.Logger
}

// server implements api.StrictServerInterface.
type server struct {
	Config
	contract *openapi3.T
	quotas   quotas
}

type loadedContract struct {
	contract        *openapi3.T
	validateRequest func(http.Handler) http.Handler
}

// loadContract parses the contract once for all the servers of a process, which only read it.
var loadContract = sync.OnceValues(func() (loadedContract, error) {
	contract, err := openapi3.NewLoader().LoadFromData([]byte(api.Contract))
	if err != nil {
		return loadedContract{}, err
	}
	return loadedContract{contract, validator.OapiRequestValidatorWithOptions(contract, &validator.Options{
		// prepareBody validates bodies.
		Options:              openapi3filter.Options{AuthenticationFunc: openapi3filter.NoopAuthenticationFunc, SkipSettingDefaults: true, ExcludeRequestBody: true},
		ErrorHandlerWithOpts: rejectInvalid,
		DoNotValidateServers: true,
	})}, nil
})

// New returns the handler of every route.
func New(config Config) (http.Handler, error) {
	loaded, err := loadContract()
	if err != nil {
		return nil, fmt.Errorf("load the contract: %w", err)
	}
	contract := loaded.contract

	s := &server{Config: config, contract: contract}

	// No middleware cleans paths: DELETE /sessions/. must never become DELETE /sessions.
	router := chi.NewRouter()
	router.Use(newRequestLogger(config.Log), config.Access.wrapHandler, s.authenticate)
	router.NotFound(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/sessions/" {
			writeProblem(w, r, sessions.ValidateID(""))
			return
		}
		writeProblem(w, r, apierror.New(apierror.NotFound, "No route matches the path. /openapi.yaml lists the routes."))
	})
	router.MethodNotAllowed(func(w http.ResponseWriter, r *http.Request) {
		var allowed []string
		route := "" // POST comes first, so that …/turns/wait does not match {turnId}
		for _, method := range []string{http.MethodPost, http.MethodGet, http.MethodHead, http.MethodPut, http.MethodPatch, http.MethodDelete} {
			if found := router.Find(chi.NewRouteContext(), method, r.URL.EscapedPath()); found != "" && (route == "" || route == found) {
				route, allowed = found, append(allowed, method)
			}
		}
		w.Header().Set("Allow", strings.Join(allowed, ", "))
		writeProblem(w, r, apierror.New(apierror.MethodNotAllowed, "This route accepts only %s.", strings.Join(allowed, " or ")))
	})
	for _, pattern := range []string{"/", "/assets/*"} {
		router.Method(http.MethodGet, pattern, config.Page)
		router.Method(http.MethodHead, pattern, config.Page)
	}
	router.Head("/healthz", func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("Content-Type", "application/json") })

	strict := api.NewStrictHandlerWithOptions(s, []api.StrictMiddlewareFunc{runUnderGrant, releaseBody}, api.StrictHTTPServerOptions{
		RequestErrorHandlerFunc:  rejectUndecodable,
		ResponseErrorHandlerFunc: writeProblem,
	})
	return api.HandlerWithOptions(strict, api.ChiServerOptions{
		BaseRouter:       router,
		Middlewares:      []api.MiddlewareFunc{s.limitReaders, loaded.validateRequest, newBodyReader(contract), s.validateURL, s.requireMainToken}, // the last runs first
		ErrorHandlerFunc: rejectUndecodable,
	}), nil
}
