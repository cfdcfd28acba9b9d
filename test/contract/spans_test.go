package contract

import (
	"encoding/hex"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/protobuf/proto"

	"hearth/api"
	"hearth/test/reliability/probe"
	"hearth/test/testutil"
)

// collector is a mock of an OTLP/HTTP receiver. Its first response is 503.
type collector struct {
	mu           sync.Mutex // guards the fields below
	requestCount int
	payloads     string
	spans        []*tracepb.Span
}

func (c *collector) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.requestCount++
	var traces tracepb.TracesData
	body, _ := io.ReadAll(r.Body) // Unmarshal rejects a truncated one
	switch {
	case c.requestCount == 1:
		w.WriteHeader(http.StatusServiceUnavailable)
	case r.URL.Path != "/otlp/v1/traces" || r.Header.Get("X-Key") != "a b" || r.Header.Get("Content-Type") != "application/x-protobuf" || proto.Unmarshal(body, &traces) != nil:
		w.WriteHeader(http.StatusBadRequest)
	default:
		c.payloads += string(body)
		c.spans = append(c.spans, traces.ResourceSpans[0].ScopeSpans[0].Spans...)
	}
}

func findAttribute(span *tracepb.Span, key string) string {
	for _, attribute := range span.Attributes {
		if attribute.Key == key {
			return attribute.Value.String()
		}
	}
	return ""
}

func TestSpansAreFlushedAtShutdownWithoutConversationText(t *testing.T) {
	const traceID, parentID = "0af7651916cd43dd8448eb211c80319c", "b7ad6b7169203331"
	received := &collector{}
	mock := httptest.NewServer(received)
	defer mock.Close()
	admin := startServerWithEnvironment(t, []string{
		"OTEL_EXPORTER_OTLP_ENDPOINT=" + mock.URL + "/otlp/", "OTEL_EXPORTER_OTLP_HEADERS=x-key=a%20b", "OTEL_SERVICE_NAME=my-service", "OTEL_BSP_SCHEDULE_DELAY=3600000",
	})
	client, _ := issueToken(t, admin, probe.Object{"owner": "secret-owner"})
	const turnsRoute = "POST /sessions/secret-id/turns"
	message := probe.Object{"text": `call look {"a":"secret"}`, "tools": []probe.Object{{"name": "look", "description": "secret", "parameters": probe.Object{"type": "object"}}}}
	testutil.Must(client.DoRequest(turnsRoute+"/wait", message, "traceparent", "00-"+traceID+"-"+parentID+"-01"))(t)
	waiting := fetchJSON[api.Session](t, client, "GET /sessions/secret-id", nil).ActiveTurn
	results := probe.Object{"results": []probe.Object{{"callId": waiting.PendingCalls[0].CallId, "response": "secret"}}}
	testutil.Must(client.DoRequest(turnsRoute+"/"+waiting.TurnId+"/tool-results", results))(t)
	testutil.Must(client.DoRequest(turnsRoute+"/wait", probe.Object{"text": "say secret"}, "traceparent", "00-"+traceID+"-"+parentID+"-00"))(t) // not sampled
	testutil.Must(client.DoRequest("POST /single-turn/wait", probe.Object{"text": "fail"}, "traceparent", "secret"))(t)
	admin.Stop()

	received.mu.Lock()
	defer received.mu.Unlock()
	if strings.Contains(received.payloads, "secret") || !strings.Contains(received.payloads, "my-service") {
		t.Errorf("the payloads must have the service name and no secret: %q\n%s", received.payloads, admin.Stderr())
	}
	var names []string
	for _, span := range received.spans {
		names = append(names, span.Name)
	}
	expected := []string{"invoke_agent assistant", "chat mock", "chat mock", "execute_tool look", "invoke_agent assistant", "chat mock"}
	if !slices.Equal(names, expected) {
		t.Fatalf("the spans are %q, expected %q", names, expected)
	}
	root, failed := received.spans[0], received.spans[4]
	if hex.EncodeToString(root.TraceId) != traceID || hex.EncodeToString(root.ParentSpanId) != parentID || !strings.Contains(findAttribute(root, "hearth.turn.id"), waiting.TurnId) {
		t.Errorf("the turn's span is %v, expected a child of the traceparent", root)
	}
	for _, child := range received.spans[1:4] {
		if !slices.Equal(child.ParentSpanId, root.SpanId) || child.StartTimeUnixNano < root.StartTimeUnixNano || child.EndTimeUnixNano > root.EndTimeUnixNano+uint64(time.Millisecond) {
			t.Errorf("%v is not within %v", child, root)
		}
	}
	if len(failed.ParentSpanId) != 0 || failed.Status.GetCode() != tracepb.Status_STATUS_CODE_ERROR || !strings.Contains(findAttribute(failed, "error.type"), "engine_failed") {
		t.Errorf("the failed turn's span is %v, expected a root with error.type engine_failed", failed)
	}
}

func TestStalledCollectorBlocksNoTurnAndNoShutdown(t *testing.T) {
	stalled, release := make(chan struct{}, 1), make(chan struct{})
	mock := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
		stalled <- struct{}{}
		<-release
	}))
	defer mock.Close()
	defer close(release)
	client := startServerWithEnvironment(t, []string{"OTEL_EXPORTER_OTLP_ENDPOINT=" + mock.URL, "OTEL_BSP_MAX_QUEUE_SIZE=2", "OTEL_BSP_MAX_EXPORT_BATCH_SIZE=1"})
	testutil.Must(client.DoRequest("POST /single-turn/wait", probe.Object{"text": "hi"}))(t)
	<-stalled
	start := time.Now()
	for range 5 {
		testutil.Must(client.DoRequest("POST /sessions/a/turns/wait", probe.Object{"text": "hi"}))(t)
	}
	client.Stop()
	if elapsed := time.Since(start); elapsed > 8*time.Second || client.Wait() != nil { // an upload times out after 10 s
		t.Errorf("five turns and the shutdown took %v (%v)", elapsed, client.Wait())
	}
}
