package mcp

import (
	"bufio"
	"bytes"
	"context"
	"net/http"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
)

const (
	// sessionlessVersion is the first protocol version in which the SDK subscribes to notifications with a request.
	sessionlessVersion = "2026-07-28"
	maxListenBackoff   = time.Minute
)

// listenForToolChanges holds the GET stream of a streamable HTTP server until ctx ends, and signals toolsChanged when
// the list may have changed. The SDK opens that stream only for a connection that nothing wraps.
func (r *httpTransport) listenForToolChanges(ctx context.Context, sessionID string, toolsChanged chan struct{}) {
	for backoff := initialBackoff; ; backoff = min(2*backoff, maxListenBackoff) {
		startTime := time.Now()
		isOffered := r.readNotifications(ctx, sessionID, toolsChanged)
		if !isOffered {
			signalChannel(toolsChanged) // if the session has expired, the request for the list finds that out
			return
		}
		if time.Since(startTime) >= backoffResetUptime {
			backoff = initialBackoff
		}
		if !sleepContext(ctx, backoff) {
			return
		}
	}
}

// readNotifications reads one stream to its end. It returns false if the server rejects the request for it.
func (r *httpTransport) readNotifications(ctx context.Context, sessionID string, toolsChanged chan struct{}) (isOffered bool) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, r.getOrigin(), nil)
	if err != nil {
		return false
	}
	req.Header.Set("Accept", "text/event-stream")
	if sessionID != "" {
		req.Header.Set(sessionHeader, sessionID)
	}
	resp, err := (&http.Client{Transport: r}).Do(req)
	if err != nil {
		return true
	}
	defer func() { _ = resp.Body.Close() }()
	if resp.StatusCode != http.StatusOK {
		return resp.StatusCode >= http.StatusInternalServerError || resp.StatusCode == http.StatusConflict // the last stream may still be open
	}
	signalChannel(toolsChanged) // a change may have preceded the stream
	lines := bufio.NewScanner(resp.Body)
	lines.Buffer(nil, sdk.DefaultMaxLineLength)
	for lines.Scan() {
		if bytes.Contains(lines.Bytes(), []byte("list_changed")) { // a false match costs one request
			signalChannel(toolsChanged)
		}
	}
	return true
}

// sleepContext returns false if ctx ends before duration has passed.
func sleepContext(ctx context.Context, duration time.Duration) bool {
	select {
	case <-time.After(duration):
		return true
	case <-ctx.Done():
		return false
	}
}
