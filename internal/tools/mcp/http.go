package mcp

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
)

const (
	versionHeader = "Mcp-Protocol-Version"
	sessionHeader = "Mcp-Session-Id"
	// maxErrorBodyBytes is how much of an HTTP error is read to classify it.
	maxErrorBodyBytes = 64 << 10
)

var errSessionExpired = errors.New("the server does not know the MCP session")

// httpTransport is the transport to one server with a URL.
type httpTransport struct {
	url     *url.URL
	isSSE   bool
	headers map[string]string
	base    *http.Transport
	ctx     context.Context // ends every request
	conn    atomic.Pointer[httpConn]
	version atomic.Pointer[string]
	// hasRejectedPost is set by a response that a server of the HTTP+SSE transport gives.
	hasRejectedPost atomic.Bool
}

func dialHTTP(config Config) (endpoint, error) {
	target, err := url.Parse(config.URL)
	if err != nil {
		return endpoint{}, errors.New("the url is malformed") // err would quote it, secrets included
	}
	ctx, cancel := context.WithCancel(context.Background())
	r := &httpTransport{url: target, isSSE: config.IsSSE, headers: config.Headers, ctx: ctx, base: http.DefaultTransport.(*http.Transport).Clone()}
	disconnect := func() error {
		defer time.AfterFunc(shutdownTimeout, cancel).Stop()
		if conn := r.conn.Load(); conn != nil {
			_ = conn.Close() // lets the server delete the session
		}
		cancel()
		r.base.CloseIdleConnections()
		return nil
	}
	return endpoint{transport: r, disconnect: disconnect}, nil
}

func (r *httpTransport) Connect(ctx context.Context) (sdk.Connection, error) {
	// The SDK quotes its endpoint in errors, so it gets only the origin; the rest may be a secret.
	client := &http.Client{Transport: r}
	var transport sdk.Transport = &sdk.StreamableClientTransport{Endpoint: r.getOrigin(), HTTPClient: client, DisableStandaloneSSE: true}
	if r.isSSE { // the server names its message endpoint relative to the path
		transport = &sdk.SSEClientTransport{Endpoint: r.getOrigin() + r.url.EscapedPath(), HTTPClient: client}
	}
	inner, err := transport.Connect(ctx)
	if err != nil {
		return nil, err
	}
	conn := &httpConn{inner, r}
	r.conn.Store(conn)
	return conn, nil
}

func (r *httpTransport) getOrigin() string { return r.url.Scheme + "://" + r.url.Host }

// redactURL replaces the URL in the text of err with its origin. r may be nil.
func (r *httpTransport) redactURL(err error) error {
	if urlErr, ok := errors.AsType[*url.Error](err); ok && r != nil {
		return errors.New(strings.ReplaceAll(err.Error(), urlErr.URL, r.getOrigin()))
	}
	return err
}

func (r *httpTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	if req.URL.Scheme != r.url.Scheme || req.URL.Host != r.url.Host {
		return nil, errors.New("the server redirects to another origin, which would get its headers; give the final url")
	}
	ctx, cancel := context.WithCancel(req.Context())
	stop := context.AfterFunc(r.ctx, cancel)
	release := func() {
		stop()
		cancel()
	}
	req = req.Clone(ctx)
	isPost := req.Method == http.MethodPost
	if isRedirect := req.Response != nil; !isRedirect && (!r.isSSE || !isPost) {
		req.URL = r.url
	}
	if password, ok := r.url.User.Password(); ok {
		req.SetBasicAuth(r.url.User.Username(), password)
	}
	if version := r.version.Load(); version != nil && req.Header.Get(versionHeader) == "" {
		req.Header.Set(versionHeader, *version)
	}
	for name, value := range r.headers {
		req.Header.Set(name, value)
	}
	resp, err := r.base.RoundTrip(req)
	if err != nil {
		release()
		return nil, err
	}
	if isPost { // the body of a GET is an endless stream, whose reader limits each event
		resp.Body = http.MaxBytesReader(nil, resp.Body, sdk.DefaultMaxLineLength)
	}
	resp.Body = releasingBody{resp.Body, release}
	if isPost && slices.Contains([]int{http.StatusBadRequest, http.StatusNotFound, http.StatusMethodNotAllowed}, resp.StatusCode) {
		r.hasRejectedPost.Store(true)
		if hasSession := r.isSSE || req.Header.Get(sessionHeader) != ""; hasSession && resp.StatusCode != http.StatusMethodNotAllowed {
			return checkSessionExpiry(resp)
		}
	}
	return resp, nil
}

// checkSessionExpiry returns errSessionExpired for a 400 or 404, unless its body rejects the method or its parameters.
// The specification asks for 404, and servers that follow the TypeScript SDK's examples send 400.
func checkSessionExpiry(resp *http.Response) (*http.Response, error) {
	body, _ := io.ReadAll(io.LimitReader(resp.Body, maxErrorBodyBytes)) // the status is enough
	_ = resp.Body.Close()
	var message struct{ Error jsonrpc.Error }
	if json.Unmarshal(body, &message) != nil || (message.Error.Code != jsonrpc.CodeInvalidParams && message.Error.Code != jsonrpc.CodeMethodNotFound) {
		return nil, errSessionExpired
	}
	resp.Body = io.NopCloser(bytes.NewReader(body))
	return resp, nil
}

type releasingBody struct {
	io.ReadCloser
	release func()
}

func (b releasingBody) Close() error {
	defer b.release()
	return b.ReadCloser.Close()
}

// httpConn records the protocol version that initialize negotiates, which every later request must send.
// The SDK does that itself only for a connection that nothing wraps.
type httpConn struct {
	sdk.Connection
	transport *httpTransport
}

func (c *httpConn) Read(ctx context.Context) (jsonrpc.Message, error) {
	msg, err := c.Connection.Read(ctx)
	if response, ok := msg.(*jsonrpc.Response); ok && c.transport.version.Load() == nil {
		var result struct {
			Version *string `json:"protocolVersion"`
		}
		if json.Unmarshal(response.Result, &result) == nil {
			c.transport.version.Store(result.Version)
		}
	}
	return msg, err
}
