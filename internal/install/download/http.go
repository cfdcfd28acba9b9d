package download

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"regexp"
	"strconv"
	"time"
)

// maxRetryAfter is the longest wait that is honoured. The hub's rate limit has a five-minute window.
const maxRetryAfter = 5 * time.Minute

// Transport keeps no idle connections, as downloads are rare.
var Transport = &http.Transport{
	Proxy:               http.ProxyFromEnvironment,
	DialContext:         (&net.Dialer{Timeout: 10 * time.Second}).DialContext,
	TLSHandshakeTimeout: 10 * time.Second,
	DisableCompression:  true, // offsets must count the file's own bytes
	DisableKeepAlives:   true,
}

// StatusError is an HTTP error response.
type StatusError struct {
	Code       int
	RetryAfter time.Duration // 0 if the server named no delay
}

// rateLimitReset matches the seconds until reset in a RateLimit header.
var rateLimitReset = regexp.MustCompile(`;\s*t=(\d+)`)

// NewStatusError reads the status and the requested delay from resp.
func NewStatusError(resp *http.Response) *StatusError {
	e := &StatusError{Code: resp.StatusCode}
	delay := resp.Header.Get("Retry-After")
	if match := rateLimitReset.FindStringSubmatch(resp.Header.Get("RateLimit")); delay == "" && match != nil && e.Code == http.StatusTooManyRequests {
		delay = match[1]
	}
	if seconds, err := strconv.ParseUint(delay, 10, 32); err == nil {
		e.RetryAfter = time.Duration(seconds) * time.Second
	} else if date, err := http.ParseTime(delay); err == nil {
		e.RetryAfter = max(time.Until(date), 0)
	}
	return e
}

func (e *StatusError) Error() string {
	text := fmt.Sprintf("the server answered %d %s", e.Code, http.StatusText(e.Code))
	if e.RetryAfter > 0 {
		text += fmt.Sprintf(" (Retry-After: %s)", e.RetryAfter.Round(time.Second))
	}
	return text
}

// RetryRateLimited repeats request while it fails with status 429, or with a
// Retry-After header, waiting as long as the server asks.
func RetryRateLimited(ctx context.Context, request func() error) error {
	for retries := 0; ; retries++ {
		err := request()
		status, ok := errors.AsType[*StatusError](err)
		if !ok || status.Code != http.StatusTooManyRequests && status.RetryAfter == 0 || status.RetryAfter > maxRetryAfter || retries == maxRetries {
			return err
		}
		if err := sleepWithContext(ctx, cmp.Or(status.RetryAfter, time.Second<<retries)); err != nil {
			return err
		}
	}
}

// StripURL removes the URL from a client's error: after a redirect it is a
// signed one, which must stay out of logs.
func StripURL(err error) error {
	if urlError, ok := errors.AsType[*url.Error](err); ok {
		return urlError.Err
	}
	return err
}

func sleepWithContext(ctx context.Context, duration time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(duration):
		return nil
	}
}
