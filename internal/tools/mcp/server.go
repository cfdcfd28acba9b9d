package mcp

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"hearth/internal/tools"
)

const (
	// minRefreshInterval limits how often a server can make Hearth list its tools.
	minRefreshInterval = 50 * time.Millisecond
	probeTimeout       = 5 * time.Second
	initialBackoff     = 250 * time.Millisecond
	// Once the backoff reaches maxBackoff, a server is tried again only on demand.
	maxBackoff = 8 * time.Second
	// backoffResetUptime is how long a connection must last to reset the backoff.
	backoffResetUptime = 30 * time.Second
	// resultGracePeriod is how long a call that has been sent outlives its turn's cancellation.
	resultGracePeriod = 2 * time.Second
)

// snapshot is the immutable state of a server. Only its supervisor replaces it.
type snapshot struct {
	state      tools.ServerState
	errorText  string
	catalog    *catalog      // the last known; nil before the first connection
	connection *connection   // nil unless ready
	replaced   chan struct{} // nil once the supervisor has stopped
}

// server is one supervised server, which the versions of an agent can share.
type server struct {
	config             Config // without its tool policy, which each Servers applies
	log                zerolog.Logger
	dial               dialer
	stop               func() // returns once the supervisor has stopped
	referenceCount     atomic.Int32
	isRequired         atomic.Bool
	hasReceivedCall    atomic.Bool
	snapshot           atomic.Pointer[snapshot]
	firstAttemptDone   chan struct{} // closed after the first attempt to connect
	reconnectRequested chan struct{}
}

func startServer(config Config, log zerolog.Logger, dial dialer) *server {
	ctx, cancel := context.WithCancel(context.Background())
	var supervisor sync.WaitGroup
	s := &server{
		config: config, log: log.With().Str("mcpServer", config.Name).Logger(), dial: dial,
		firstAttemptDone: make(chan struct{}), reconnectRequested: make(chan struct{}, 1),
	}
	s.stop = func() {
		cancel()
		supervisor.Wait()
	}
	s.snapshot.Store(&snapshot{state: Starting, replaced: make(chan struct{})})
	supervisor.Go(func() { s.superviseConnection(ctx) })
	return s
}

func (s *server) publishSnapshot(current *snapshot) {
	old := s.snapshot.Swap(current)
	close(old.replaced)
	if old.state == Starting {
		close(s.firstAttemptDone)
	}
}

func (s *server) recordFailure(err error) {
	old := s.snapshot.Load()
	logged := err.Error()
	if old.state != Starting { // a server that has run may print conversation text when it restarts
		logged, _, _ = strings.Cut(logged, outputLabel)
	}
	if old.errorText != err.Error() {
		s.log.Warn().Str("error", logged).Msg("MCP server is unavailable")
	}
	s.publishSnapshot(&snapshot{state: Failed, errorText: err.Error(), catalog: old.catalog, replaced: make(chan struct{})})
}

func (s *server) superviseConnection(ctx context.Context) {
	defer func() {
		s.publishSnapshot(&snapshot{state: Failed, errorText: "Hearth has stopped the server", catalog: s.snapshot.Load().catalog})
	}()
	for backoff := initialBackoff; ; backoff = min(2*backoff, maxBackoff) {
		startTime := time.Now()
		err := s.runConnection(ctx)
		if ctx.Err() != nil {
			return
		}
		s.recordFailure(err)
		if time.Since(startTime) >= backoffResetUptime {
			backoff = initialBackoff
		}
		delay := backoff
		if s.isRequired.Load() { // turns wait for the next attempt
			delay = initialBackoff
		}
		if !sleepContext(ctx, delay) {
			return
		}
		if backoff == maxBackoff {
			select {
			case <-s.reconnectRequested:
			case <-ctx.Done():
				return
			}
		}
	}
}

// runConnection holds one connection until it ends, and returns the cause.
func (s *server) runConnection(ctx context.Context) error {
	conn, listed, err := connect(ctx, s.config, s.dial)
	if err != nil {
		return err
	}
	s.log.Info().Int("tools", len(listed.tools)).Msg("MCP server is ready")
	s.publishCatalog(conn, listed)
	var workers sync.WaitGroup
	defer workers.Wait()
	workers.Go(func() { s.refreshCatalog(conn) })
	workers.Go(conn.listenForToolChanges)
	return conn.waitUntilClosed()
}

// publishCatalog keeps the previous catalog if listed equals it, so that no tool is rebuilt.
func (s *server) publishCatalog(conn *connection, listed *catalog) {
	if previous := s.snapshot.Load().catalog; previous != nil && previous.instructions == listed.instructions && reflect.DeepEqual(previous.tools, listed.tools) {
		listed = previous
	} else {
		listed.hasChangedAfterCall = s.hasReceivedCall.Load()
	}
	s.publishSnapshot(&snapshot{state: Ready, catalog: listed, connection: conn, replaced: make(chan struct{})})
}

// refreshCatalog lists the tools again after each tools/list_changed, until conn ends. A failure
// keeps the previous list and the connection: the server may only be busy with a call.
func (s *server) refreshCatalog(conn *connection) {
	for delay := minRefreshInterval; ; {
		select {
		case <-conn.toolsChanged:
		case <-conn.ctx.Done():
			return
		}
		ctx, cancel := context.WithTimeout(conn.ctx, s.config.getStartTimeout())
		listed, err := conn.readCatalog(ctx)
		cancel()
		switch {
		case err == nil:
			s.publishCatalog(conn, listed)
			delay = minRefreshInterval
		case errors.Is(err, errSessionExpired):
			conn.retire()
		default:
			signalChannel(conn.toolsChanged)
			delay = min(4*delay, maxListenBackoff)
		}
		if !sleepContext(conn.ctx, delay) {
			return
		}
	}
}

// callTool sends nothing once ctx has ended, and waits resultGracePeriod more for the result of what it has sent.
func (s *server) callTool(ctx context.Context, name string, args json.RawMessage, timeout time.Duration) tools.Result {
	deadline := time.Now().Add(timeout)
	connectCtx, cancelConnect := context.WithDeadline(ctx, deadline)
	defer cancelConnect()
	graceCtx, cancelGrace := tools.WithGracePeriod(ctx, resultGracePeriod)
	defer cancelGrace()
	callCtx, cancelCall := context.WithDeadline(graceCtx, deadline)
	defer cancelCall()
	for range 2 { // only a call that was not delivered is sent again
		conn, err := s.waitForConnection(connectCtx)
		if err != nil || connectCtx.Err() != nil {
			break
		}
		s.hasReceivedCall.Store(true)
		result, err := conn.callTool(callCtx, name, args)
		switch {
		case err == nil:
			return result
		case graceCtx.Err() != nil:
			return tools.NewOutcomeUnknownResult("The turn was cancelled while the call was running.")
		case callCtx.Err() != nil:
			signalChannel(conn.callTimedOut)
			return tools.NewOutcomeUnknownResult(fmt.Sprintf("The tool did not respond within %s.", timeout))
		case errors.Is(err, errUndelivered):
			conn.retire()
		default:
			if !conn.respondsToPing(callCtx) && callCtx.Err() == nil { // so that the model's next call finds a working connection
				conn.cancel()
			}
			return tools.NewOutcomeUnknownResult("The MCP server failed during the call.")
		}
	}
	if ctx.Err() != nil {
		return tools.NewCancelledResult()
	}
	return tools.NewNotExecutedResult(tools.ReasonServerUnavailable, "The tool did not run because its MCP server is unavailable.")
}

// waitForConnection returns an open connection. If the server is down, it waits for one attempt to connect.
func (s *server) waitForConnection(ctx context.Context) (*connection, error) {
	for wasDown := false; ; {
		current := s.snapshot.Load()
		if current.connection != nil && current.connection.isUsable() {
			return current.connection, nil
		}
		if current.replaced == nil || (wasDown && current.state == Failed) {
			return nil, errors.New(current.errorText)
		}
		wasDown = current.state == Failed
		signalChannel(s.reconnectRequested)
		select {
		case <-current.replaced:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}
