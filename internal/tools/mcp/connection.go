package mcp

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"hearth/internal/proc"
	"hearth/internal/tools"
)

const (
	maxOutputBytes = 1500
	// outputLabel precedes a server's stderr, and the lines of its stdout that are not MCP, in a start-up error.
	outputLabel = "; its stderr ends with: "
)

// endpoint is the transport to one server.
type endpoint struct {
	transport sdk.Transport
	// disconnect releases the transport without waiting for the server, and returns a server process's exit error.
	disconnect func() error
	output     *proc.OutputTail // nil unless the server is a process
}

type dialer func(Config) (endpoint, error)

func dial(config Config) (endpoint, error) {
	if config.URL != "" {
		return dialHTTP(config)
	}
	return dialStdio(config)
}

// connection is one initialised connection.
type connection struct {
	session      *sdk.ClientSession
	ctx          context.Context
	cancel       context.CancelFunc
	disconnect   func() error
	http         *httpTransport // nil unless the server has a URL
	callTimedOut chan struct{}  // signalled when a call times out
	toolsChanged chan struct{}  // signalled when the list of tools may have changed
	callCount    atomic.Int32   // in flight
	isRetired    atomic.Bool
}

// connect initialises a connection and lists its tools. As the specification describes
// for backwards compatibility, it tries HTTP+SSE on a URL that rejects the first POST.
func connect(ctx context.Context, config Config, dial dialer) (*connection, *catalog, error) {
	conn, listed, err := connectOnce(ctx, config, dial)
	if err != nil && !config.IsSSE && conn != nil && conn.session == nil && conn.http != nil && conn.http.hasRejectedPost.Load() {
		config.IsSSE = true
		if fallback, listed, fallbackErr := connectOnce(ctx, config, dial); fallbackErr == nil {
			return fallback, listed, nil
		}
	}
	return conn, listed, err
}

func connectOnce(ctx context.Context, config Config, dial dialer) (*connection, *catalog, error) {
	target, err := dial(config)
	if err != nil {
		return nil, nil, err
	}
	conn := &connection{
		disconnect: sync.OnceValue(target.disconnect), callTimedOut: make(chan struct{}, 1), toolsChanged: make(chan struct{}, 1),
	}
	conn.http, _ = target.transport.(*httpTransport)
	conn.ctx, conn.cancel = context.WithCancel(ctx)

	ctx, cancel := context.WithTimeout(ctx, config.getStartTimeout())
	defer cancel()
	// The SDK can wait on a silent server past the end of ctx; disconnecting unblocks it.
	stop := context.AfterFunc(ctx, func() { _ = conn.disconnect() })
	defer stop()

	client := sdk.NewClient(&sdk.Implementation{Name: "hearth", Version: "1"}, &sdk.ClientOptions{
		Capabilities:           &sdk.ClientCapabilities{},
		ToolListChangedHandler: func(context.Context, *sdk.ToolListChangedRequest) { signalChannel(conn.toolsChanged) },
	})
	var listed *catalog
	if conn.session, err = client.Connect(ctx, capturingTransport{target.transport}, nil); err == nil {
		listed, err = conn.readCatalog(ctx)
	}
	if err != nil && ctx.Err() != nil {
		err = fmt.Errorf("the server did not initialise within %s; check that it implements MCP, or raise startTimeout", config.getStartTimeout())
	}
	if err != nil {
		err = conn.close(conn.http.redactURL(err))
	}
	if target.output != nil {
		secrets := maps.Collect(maps.All(config.Variables))
		maps.Copy(secrets, config.Env)
		if tail := target.output.Stop(maxOutputBytes, secrets); tail != "" && err != nil {
			err = fmt.Errorf("%w%s%s", err, outputLabel, tail)
		}
	}
	return conn, listed, err
}

// listenForToolChanges receives, until conn ends, the notifications that the SDK's transport does not.
func (conn *connection) listenForToolChanges() {
	capabilities := conn.getToolCapabilities()
	if conn.http == nil || conn.http.isSSE || capabilities == nil || !capabilities.ListChanged {
		return
	}
	if conn.session.InitializeResult().ProtocolVersion < sessionlessVersion {
		conn.http.listenForToolChanges(conn.ctx, conn.http.conn.Load().SessionID(), conn.toolsChanged)
	}
}

func (conn *connection) isUsable() bool { return conn.ctx.Err() == nil && !conn.isRetired.Load() }

// retire ends conn once its calls in flight have ended, so that each learns whether it was delivered.
func (conn *connection) retire() {
	conn.isRetired.Store(true)
	if conn.callCount.Load() == 0 {
		conn.cancel()
		return
	}
	timer := time.AfterFunc(probeTimeout, conn.cancel)
	context.AfterFunc(conn.ctx, func() { timer.Stop() })
}

// waitUntilClosed waits for the connection to fail or end, then closes it. Its error is logged,
// so it never quotes the server, whose output may hold conversation text.
func (conn *connection) waitUntilClosed() error {
	var waiting sync.WaitGroup
	defer waiting.Wait()
	waiting.Go(func() {
		_ = conn.session.Wait()
		conn.cancel()
	})
	for {
		select {
		case <-conn.ctx.Done():
			return conn.close(errors.New("the connection ended"))
		case <-conn.callTimedOut:
			if !conn.respondsToPing(conn.ctx) && conn.ctx.Err() == nil {
				return conn.close(errors.New("the server stopped responding"))
			}
		}
	}
}

// respondsToPing reports whether the server responds to a ping, even with an error.
func (conn *connection) respondsToPing(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	ctx, capture := captureResponse(ctx)
	err := conn.session.Ping(ctx, nil)
	// Servers of the sessionless protocol have no ping, and reject it with an HTTP status.
	var rpcErr *jsonrpc.Error
	return capture.Load() != nil || (errors.As(err, &rpcErr) && rpcErr.Code == jsonrpc.CodeMethodNotFound)
}

func (conn *connection) close(cause error) error {
	conn.cancel()
	exit := conn.disconnect()
	if conn.session != nil {
		_ = conn.session.Close() // it only reports the disconnect
	}
	if exit != nil {
		return fmt.Errorf("%w (%w)", cause, exit)
	}
	return cause
}

var (
	errUndelivered = errors.New("the call was not delivered")
	errNoResponse  = errors.New("the server did not respond to the call")
)

// callTool returns an error only if the server sent no response.
func (conn *connection) callTool(ctx context.Context, name string, args json.RawMessage) (tools.Result, error) {
	conn.callCount.Add(1)
	defer func() {
		if conn.callCount.Add(-1) == 0 && conn.isRetired.Load() {
			conn.cancel()
		}
	}()
	if !conn.isUsable() {
		return tools.Result{}, errUndelivered
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(conn.ctx, cancel)()
	params := &sdk.CallToolParams{Name: name}
	if len(args) > 0 {
		params.Arguments = args
	}
	ctx, capture := captureResponse(ctx)
	_, err := conn.session.CallTool(ctx, params)
	rpcErr, isRPCError := errors.AsType[*jsonrpc.Error](err)
	switch response := capture.Load(); {
	case response == nil && isRPCError && rpcErr.Code == jsonrpc.CodeInvalidParams: // the body of an HTTP error
		return tools.NewErrorResult(rpcErr.Message), nil
	case response == nil && !capture.delivered.Load():
		return tools.Result{}, errUndelivered
	case response == nil:
		return tools.Result{}, errNoResponse
	case response.Error != nil:
		if rpcErr, ok := errors.AsType[*jsonrpc.Error](response.Error); ok && len(rpcErr.Data) > 0 {
			return tools.NewErrorResult(fmt.Sprintf("%s: %s", rpcErr.Message, rpcErr.Data)), nil
		}
		return tools.NewErrorResult(response.Error.Error()), nil
	default:
		return decodeResult(response.Result), nil
	}
}
