package hearth

import (
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"time"

	"hearth/sdk/go/api"
)

// Error is an error response of the server or, with Status 0, a turn that failed.
// Code is empty if the response came from something else, such as a proxy.
type Error struct {
	api.Problem
	// RetryAfter is the delay that a 429 or 503 asks for.
	RetryAfter time.Duration
}

func (e *Error) Error() string {
	if e.Code == "" {
		return e.Detail
	}
	return fmt.Sprintf("%s (%s)", e.Detail, e.Code)
}

// ErrorCode returns the stable code of an *Error in err's chain, such as
// "session_not_found", or "".
func ErrorCode(err error) string {
	if e, ok := errors.AsType[*Error](err); ok {
		return e.Code
	}
	return ""
}

func decodeError(res *http.Response) *Error {
	problem, err := Decode[api.Problem](res, nil)
	if err != nil || problem.Code == "" {
		problem = api.Problem{Detail: fmt.Sprintf("%s returned %s without a Hearth problem document.", res.Request.URL.Host, res.Status)}
	}
	problem.Status = res.StatusCode
	seconds, _ := strconv.Atoi(res.Header.Get("Retry-After")) // absent is 0
	return &Error{Problem: problem, RetryAfter: time.Duration(seconds) * time.Second}
}
