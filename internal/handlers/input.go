package handlers

import (
	"bytes"
	"cmp"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/go-chi/chi/v5"

	"hearth/internal/apierror"
	"hearth/internal/rawjson"
	"hearth/internal/sessions"
)

// This file rejects input that an operation does not declare. Ignoring it would
// turn DELETE /sessions?id=a into the deletion of every session.

// findOperation returns the contract's operation for a routed request.
func findOperation(contract *openapi3.T, r *http.Request) *openapi3.Operation {
	return contract.Paths.Value(chi.RouteContext(r.Context()).RoutePattern()).GetOperation(r.Method)
}

// validateURL is middleware that rejects an invalid session id or query.
func (s *server) validateURL(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if err := cmp.Or(validateSessionID(r), validateQuery(s.contract, r)); err != nil {
			writeProblem(w, r, err)
			return
		}
		next.ServeHTTP(w, r)
	})
}

func validateSessionID(r *http.Request) error {
	if !strings.HasPrefix(chi.RouteContext(r.Context()).RoutePattern(), "/sessions/{id}") {
		return nil
	}
	id := chi.URLParam(r, "id")
	if r.URL.RawPath != "" { // chi has routed on the escaped path
		id, _ = url.PathUnescape(id) // if that fails, id is empty
	}
	return sessions.ValidateID(id)
}

func listQueryParameters(contract *openapi3.T, operation *openapi3.Operation) (names []string) {
	for _, parameter := range operation.Parameters {
		if parameter.Value.In == openapi3.ParameterInQuery {
			names = append(names, parameter.Value.Name)
		}
	}
	for _, requirement := range valueOrZero(operation.Security) {
		for name := range requirement {
			if scheme := contract.Components.SecuritySchemes[name].Value; scheme.In == openapi3.ParameterInQuery {
				names = append(names, scheme.Name)
			}
		}
	}
	return names
}

func validateQuery(contract *openapi3.T, r *http.Request) error {
	if r.URL.RawQuery == "" {
		return nil
	}
	query, err := url.ParseQuery(r.URL.RawQuery)
	if err != nil {
		return apierror.New(apierror.InvalidRequest, "The query string is malformed: %.200v.", err)
	}
	declared := listQueryParameters(contract, findOperation(contract, r))
	for _, name := range slices.Sorted(maps.Keys(query)) {
		if !slices.Contains(declared, name) {
			return apierror.New(apierror.InvalidRequest, "Unknown query parameter %.100q. This operation accepts: %s.", name, cmp.Or(strings.Join(declared, ", "), "none"))
		}
	}
	return nil
}

// prepareBody returns body as the generated types decode it, or nil for none. It rejects
// one that is not JSON or violates the contract. Some clients always send a body, so
// null counts as none, and so does {} where the operation declares none.
func prepareBody(body []byte, operation *openapi3.Operation) ([]byte, error) {
	body = bytes.TrimPrefix(body, []byte(byteOrderMark))
	declared := operation.RequestBody
	if trimmed := bytes.TrimSpace(body); len(trimmed) == 0 || string(trimmed) == "null" {
		if declared != nil && declared.Value.Required {
			return nil, apierror.New(apierror.InvalidRequest, "The request body: it is required.")
		}
		return nil, nil
	}
	if err := rawjson.Validate(body, rawjson.MaxDepth); err != nil {
		return nil, newInvalidJSONError(err)
	}
	if declared == nil {
		if string(rawjson.Compact(body)) != "{}" {
			return nil, apierror.New(apierror.InvalidRequest, "This operation accepts no request body, but one of %d bytes was sent.", len(body))
		}
		return nil, nil
	}
	body, err := conformToSchema(body, declared.Value.Content["application/json"].Schema)
	if err != nil {
		return nil, describeViolation(err)
	}
	return body, nil
}

func newInvalidJSONError(cause error) error {
	return apierror.New(apierror.InvalidJSON, "The request body is not valid UTF-8 JSON: %v.", cause)
}
