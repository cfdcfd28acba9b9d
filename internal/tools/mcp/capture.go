package mcp

import (
	"context"
	"errors"
	"net"
	"sync"
	"sync/atomic"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
)

// The SDK decodes results into maps and floats, which loses key order and digits. A capturingConn wraps
// the SDK's transport and gives each caller the raw response.

type responseCapture struct {
	atomic.Pointer[jsonrpc.Response]
	// delivered is false if the request was not sent, or the server rejected its session as unknown.
	delivered atomic.Bool
}

type captureKey struct{}

// captureResponse returns a context for one request, and the capture that will hold its response. ctx must end.
func captureResponse(ctx context.Context) (context.Context, *responseCapture) {
	r := new(responseCapture)
	return context.WithValue(ctx, captureKey{}, r), r
}

type capturingTransport struct{ sdk.Transport }

func (t capturingTransport) Connect(ctx context.Context) (sdk.Connection, error) {
	conn, err := t.Transport.Connect(ctx)
	if err != nil {
		return nil, err
	}
	return &capturingConn{Connection: conn}, nil
}

type capturingConn struct {
	sdk.Connection
	pending sync.Map // jsonrpc.ID to *responseCapture
}

func (t *capturingConn) Write(ctx context.Context, msg jsonrpc.Message) error {
	r, expected := ctx.Value(captureKey{}).(*responseCapture)
	request, ok := msg.(*jsonrpc.Request)
	if !ok || !expected || !request.IsCall() {
		return t.Connection.Write(ctx, msg)
	}
	t.pending.Store(request.ID, r)
	context.AfterFunc(ctx, func() { t.pending.Delete(request.ID) })
	err := t.Connection.Write(ctx, msg)
	netErr, isNetErr := errors.AsType[*net.OpError](err)
	if !errors.Is(err, errSessionExpired) && (!isNetErr || netErr.Op != "dial") {
		r.delivered.Store(true)
	}
	return err
}

func (t *capturingConn) Read(ctx context.Context) (jsonrpc.Message, error) {
	msg, err := t.Connection.Read(ctx)
	// The HTTP transport synthesizes a response when a stream is interrupted; its error is not the server's.
	var rpcErr *jsonrpc.Error
	if response, ok := msg.(*jsonrpc.Response); ok && (response.Error == nil || errors.As(response.Error, &rpcErr)) {
		if r, ok := t.pending.LoadAndDelete(response.ID); ok {
			r.(*responseCapture).Store(response)
		}
	}
	return msg, err
}
