package hearth

import (
	"context"
	"errors"
	"net"
	"net/http"
	"net/url"
	"time"
)

// ErrCut marks a response that ended early, such as a stream that ended before
// its turn did and was not rejoined.
var ErrCut = errors.New("the connection closed before the response was complete")

// The delays add up to about 30 s, which spans a restart of the server.
const (
	maxRetries   = 20
	initialDelay = 50 * time.Millisecond
	maxDelay     = 2 * time.Second
)

// backoff delays the attempts at an idempotent request.
type backoff struct {
	failureCount int
	connected    bool // the server has been reached, so a failed dial is transient
}

// waitToRetry sleeps and returns nil if the attempt that ended in err should be
// repeated. Otherwise it returns the error to report.
func (b *backoff) waitToRetry(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if b.failureCount == maxRetries || !b.isTransient(err) {
		return err
	}
	select {
	case <-time.After(min(initialDelay<<b.failureCount, maxDelay)):
		b.failureCount++
		b.connected = true
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (b *backoff) isTransient(err error) bool {
	if e, ok := errors.AsType[*Error](err); ok {
		isFromProxy := e.Code == "" && e.Status >= http.StatusBadGateway // one without its upstream
		return isFromProxy || e.Code == "shutting_down" && b.connected
	}
	if e, ok := errors.AsType[*net.OpError](err); ok && e.Op == "dial" {
		return b.connected
	}
	_, isTransportError := errors.AsType[*url.Error](err)
	return isTransportError || errors.Is(err, ErrCut)
}
