package handlers

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/getkin/kin-openapi/openapi3filter"
	validator "github.com/oapi-codegen/nethttp-middleware"

	"hearth/api"
	"hearth/internal/apierror"
	"hearth/internal/sessions"
)

// codesByStatus has the error codes of each HTTP status. Any other code is a 500.
var codesByStatus = map[int][]apierror.Code{
	http.StatusBadRequest: {
		apierror.InvalidRequest, apierror.InvalidJSON, apierror.InvalidSessionID, apierror.InvalidHistory,
		apierror.InvalidTool, apierror.InvalidSchema, apierror.ToolsUnsupported,
	},
	http.StatusUnauthorized:          {apierror.Unauthorized},
	http.StatusForbidden:             {apierror.Forbidden, apierror.ForbiddenHost, apierror.ForbiddenOrigin},
	http.StatusNotFound:              {apierror.NotFound, apierror.SessionNotFound, apierror.TurnNotFound, apierror.CallNotFound, apierror.AgentNotFound},
	http.StatusMethodNotAllowed:      {apierror.MethodNotAllowed},
	http.StatusRequestTimeout:        {apierror.RequestTimeout},
	http.StatusConflict:              {apierror.SessionExists, apierror.SessionBusy},
	http.StatusGone:                  {apierror.EventsGone},
	http.StatusRequestEntityTooLarge: {apierror.BodyTooLarge, apierror.ContextOverflow, apierror.HistoryFull},
	http.StatusUnprocessableEntity:   {apierror.KeyReused},
	http.StatusTooManyRequests:       {apierror.QueueFull},
	http.StatusServiceUnavailable:    {apierror.Overloaded, apierror.ModelNotReady, apierror.ModelFailed, apierror.EngineFailed, apierror.StorageFailed, apierror.ShuttingDown},
	http.StatusInsufficientStorage:   {apierror.StorageFull},
}

func findHTTPStatus(code apierror.Code) int {
	for status, codes := range codesByStatus {
		if slices.Contains(codes, code) {
			return status
		}
	}
	return http.StatusInternalServerError
}

// writeProblem responds with err as an RFC 9457 problem.
func writeProblem(w http.ResponseWriter, r *http.Request, err error) {
	e := apierror.From(cmp.Or(findTokenError(r.Context()), err), apierror.Internal)
	if e.Code == apierror.Internal && r.Context().Err() != nil { // the client has disconnected
		return
	}
	status := findHTTPStatus(e.Code)
	problem := api.Problem{Type: "about:blank", Title: http.StatusText(status), Status: status, Code: string(e.Code), Detail: e.Detail}
	if e.PromptTokens > 0 {
		problem.PromptTokens, problem.ContextSize = &e.PromptTokens, &e.ContextSize
	}
	problem.Reason, problem.InstanceId = nilIfZero(api.ProblemReason(e.Reason)), nilIfZero(e.InstanceID)
	if status == http.StatusTooManyRequests || status == http.StatusServiceUnavailable {
		w.Header().Set("Retry-After", "1")
	}
	if status == http.StatusUnauthorized {
		w.Header().Set("WWW-Authenticate", "Bearer")
	}
	w.Header().Set("Content-Type", "application/problem+json")
	text, _ := json.Marshal(problem) // cannot fail: it has only strings and integers
	w.Header().Set("Content-Length", strconv.Itoa(len(text)+1))
	w.WriteHeader(status)
	_, _ = w.Write(append(text, '\n')) // a failure cannot be reported to the client
}

// rejectUndecodable reports a parameter or body that does not fit its Go type.
func rejectUndecodable(w http.ResponseWriter, r *http.Request, err error) {
	if param, ok := errors.AsType[*api.InvalidParamFormatError](err); ok && param.ParamName == "id" && strings.HasPrefix(r.URL.Path, "/sessions/") {
		err = sessions.ValidateID("")
	} else if ok {
		err = apierror.New(apierror.InvalidRequest, "%s does not have the type that /openapi.yaml declares.", param.ParamName)
	} else if field, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		err = apierror.New(apierror.InvalidRequest, "%s is outside the range of %s.", field.Field, field.Type)
	}
	writeProblem(w, r, apierror.From(err, apierror.InvalidRequest))
}

// rejectInvalid reports a parameter that violates the contract.
func rejectInvalid(_ context.Context, err error, w http.ResponseWriter, r *http.Request, _ validator.ErrorHandlerOpts) {
	writeProblem(w, r, describeViolation(err))
}

// describeViolation converts a validator's error, which would quote the whole value, to a field and a reason.
func describeViolation(err error) error {
	field, reason := "The request body", "does not match the contract"
	if request, ok := errors.AsType[*openapi3filter.RequestError](err); ok && request.Parameter != nil {
		field = request.Parameter.Name
	}
	if errors.Is(err, openapi3filter.ErrInvalidRequired) {
		reason = "it is required"
	}
	if mismatch, ok := errors.AsType[*openapi3.SchemaError](err); ok {
		item, _ := errors.AsType[itemError](err)
		if path := append(slices.Collect(item.pointer.Tokens()), mismatch.JSONPointer()...); len(path) > 0 {
			field = strings.Join(path, ".")
		}
		reason = mismatch.Reason
		if mismatch.SchemaField == "nullable" {
			reason = "it must not be null"
		} else if mismatch.SchemaField == "properties" && mismatch.Schema != nil {
			reason += "; the accepted properties are " + strings.Join(slices.Sorted(maps.Keys(mismatch.Schema.Properties)), ", ")
		}
	}
	if field == "newId" || field == "sessionId" {
		return sessions.ValidateID("")
	}
	return apierror.New(apierror.InvalidRequest, "%.200s: %.400s.", field, reason)
}
