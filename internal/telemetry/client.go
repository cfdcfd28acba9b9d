package telemetry

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"
	"time"

	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/protobuf/proto"
)

const (
	attemptTimeout = 10 * time.Second
	maxAttempts    = 3
	retryDelay     = 500 * time.Millisecond
)

// retryableStatuses are those that the OTLP specification lists.
var retryableStatuses = []int{http.StatusTooManyRequests, http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout}

// client is an otlptrace.Client for OTLP over HTTP. The library's own, otlptracehttp, links all of gRPC.
type client struct {
	url    string
	header http.Header
	http   *http.Client
	ctx    context.Context // ends the uploads that outlast Exporter.Close
	cancel context.CancelFunc
}

func getVariable(name string) string { return strings.TrimSpace(os.Getenv(name)) }

// getTracesVariable returns OTEL_EXPORTER_OTLP_TRACES_<suffix>, or else OTEL_EXPORTER_OTLP_<suffix>.
func getTracesVariable(suffix string) string {
	return cmp.Or(getVariable("OTEL_EXPORTER_OTLP_TRACES_"+suffix), getVariable("OTEL_EXPORTER_OTLP_"+suffix))
}

// newClientFromEnvironment returns nil, nil if traces are off. Its errors quote no value that may hold a credential.
func newClientFromEnvironment() (*client, error) {
	endpoint := getTracesVariable("ENDPOINT")
	if endpoint == "" || strings.EqualFold(getVariable("OTEL_SDK_DISABLED"), "true") || strings.EqualFold(getVariable("OTEL_TRACES_EXPORTER"), "none") {
		return nil, nil
	}
	if strings.EqualFold(getTracesVariable("PROTOCOL"), "grpc") {
		return nil, errors.New("OTEL_EXPORTER_OTLP_PROTOCOL is grpc, but Hearth sends http/protobuf, usually to port 4318")
	}
	target, err := url.Parse(endpoint)
	if err != nil || target.Host == "" || target.Scheme != "http" && target.Scheme != "https" {
		return nil, errors.New("OTEL_EXPORTER_OTLP_ENDPOINT is not an HTTP URL such as http://127.0.0.1:4318")
	}
	if getVariable("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT") == "" {
		target = target.JoinPath("v1", "traces")
	}
	header, err := parseHeaders(getTracesVariable("HEADERS"))
	if err != nil {
		return nil, err
	}
	header.Set("Content-Type", "application/x-protobuf")
	c := &client{url: target.String(), header: header, http: &http.Client{Timeout: attemptTimeout}}
	c.ctx, c.cancel = context.WithCancel(context.Background())
	return c, nil
}

func parseHeaders(list string) (http.Header, error) {
	header := http.Header{}
	for index, pair := range strings.FieldsFunc(list, func(r rune) bool { return r == ',' }) {
		name, escaped, hasValue := strings.Cut(pair, "=")
		value, err := url.PathUnescape(escaped)
		if err != nil || !hasValue {
			return nil, fmt.Errorf("item %d of OTEL_EXPORTER_OTLP_HEADERS is not name=value with a percent-encoded value", index+1)
		}
		header.Add(strings.TrimSpace(name), strings.TrimSpace(value))
	}
	return header, nil
}

// Start implements otlptrace.Client.
func (c *client) Start(context.Context) error { return nil }

// Stop implements otlptrace.Client.
func (c *client) Stop(context.Context) error {
	c.http.CloseIdleConnections()
	return nil
}

// UploadTraces implements otlptrace.Client.
func (c *client) UploadTraces(ctx context.Context, spans []*tracepb.ResourceSpans) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(c.ctx, cancel)()
	// TracesData has the wire format of ExportTraceServiceRequest, whose package imports gRPC.
	body, err := proto.Marshal(&tracepb.TracesData{ResourceSpans: spans})
	if err != nil {
		return err
	}
	for attempt := 1; ; attempt++ {
		isRetryable, err := c.postBody(ctx, body)
		if !isRetryable || attempt == maxAttempts {
			return err
		}
		select {
		case <-time.After(time.Duration(attempt) * retryDelay):
		case <-ctx.Done():
			return err
		}
	}
}

func (c *client) postBody(ctx context.Context, body []byte) (isRetryable bool, err error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, c.url, bytes.NewReader(body))
	if err != nil {
		return false, err
	}
	request.Header = c.header.Clone()
	response, err := c.http.Do(request)
	if err != nil {
		return true, fmt.Errorf("send to %s: %w", request.URL.Host, errors.Unwrap(err)) // a *url.Error quotes the query
	}
	defer func() { _ = response.Body.Close() }()       // read only
	_, _ = io.CopyN(io.Discard, response.Body, 64<<10) // so that the connection is reused
	if response.StatusCode >= http.StatusMultipleChoices {
		return slices.Contains(retryableStatuses, response.StatusCode), fmt.Errorf("%s returned %s", request.URL.Host, response.Status)
	}
	return false, nil
}
