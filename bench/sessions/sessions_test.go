// Package sessions measures the session layer alone: the mock engine, over
// real HTTP on loopback. Run it with `make bench-sessions`.
package sessions

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rs/zerolog"

	"hearth/api"
	"hearth/internal/agent"
	"hearth/internal/app"
	"hearth/internal/engine"
	"hearth/internal/engine/enginetest"
	"hearth/internal/handlers"
	"hearth/internal/sessions"
)

const tokenCount = 64

var deltas = slices.Repeat([]string{"word "}, tokenCount)

func newHearthHandler(tb testing.TB, contextSize, maxSessions int, answer []string) (http.Handler, *enginetest.Engine) {
	e := enginetest.New(contextSize, enginetest.NewTextModel(answer...))
	// A count that reads no text keeps the cost of tokenizing out of the figures.
	e.CountPrompt = func(p engine.Prompt) int { return (p.Size()+3)/4 + 4*len(p.Contents) }
	server, err := app.New(app.Config{
		Engine: e, Agent: agent.Config{Instructions: "Be brief.", MaxTurns: 10},
		Sessions: sessions.Config{MaxSessions: maxSessions, MaxBytes: 64 << 20}, Access: handlers.AccessPolicy{Token: "t"}, Log: zerolog.Nop(),
	})
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(server.Close)
	return server.Handler, e
}

// serveBaseline is the baseline: it reads a message and flushes an event for each token.
func serveBaseline(w http.ResponseWriter, r *http.Request) {
	var body struct{ Text string }
	_ = json.NewDecoder(r.Body).Decode(&body)
	w.Header().Set("Content-Type", "text/event-stream")
	for i, delta := range deltas {
		_, _ = fmt.Fprintf(w, "id: t:%d\nevent: text_message\ndata: {\"isPartial\":true,\"text\":%q}\n\n", i, delta)
		w.(http.Flusher).Flush()
	}
}

func newTurnRequest(baseURL, id, message string) *http.Request {
	r, _ := http.NewRequest(http.MethodPost, baseURL+"/sessions/"+id+"/turns", strings.NewReader(`{"text":"`+message+`"}`))
	r.Header.Set("Authorization", "Bearer t")
	return r
}

// runTurn posts a message and asserts that every token arrived in a delta.
func runTurn(tb testing.TB, server *httptest.Server, id string) {
	resp, err := server.Client().Do(newTurnRequest(server.URL, id, "What should I know about lighthouses?"))
	if err != nil {
		tb.Error(err)
		return
	}
	body, err := io.ReadAll(resp.Body)
	_ = resp.Body.Close()
	receivedCount := 0
	for line := range bytes.Lines(body) {
		if bytes.Contains(line, []byte(`"isPartial":true`)) {
			receivedCount += bytes.Count(line, []byte(deltas[0]))
		}
	}
	if err != nil || receivedCount != tokenCount {
		tb.Errorf("received %d tokens, expected %d; error %v; body %.200s", receivedCount, tokenCount, err, body)
	}
}

func startServer(tb testing.TB, handler http.Handler) *httptest.Server {
	server := httptest.NewServer(handler)
	server.Client().Transport.(*http.Transport).MaxIdleConnsPerHost = 64
	tb.Cleanup(server.Close)
	return server
}

func computeMedian(values []float64) float64 {
	return slices.Sorted(slices.Values(values))[len(values)/2]
}

// BenchmarkThroughput has 64 clients post for two seconds, to each server alternately.
func BenchmarkThroughput(b *testing.B) {
	handler, _ := newHearthHandler(b, 4096, 1000, deltas)
	servers := []*httptest.Server{startServer(b, handler), startServer(b, http.HandlerFunc(serveBaseline))}
	var rates [2][]float64
	for b.Loop() {
		for i, server := range servers {
			var turnCount atomic.Int64
			var clients sync.WaitGroup
			start := time.Now()
			for client := range 64 {
				clients.Go(func() {
					for ; time.Since(start) < 2*time.Second; turnCount.Add(1) {
						runTurn(b, server, fmt.Sprint("s", client))
					}
				})
			}
			clients.Wait()
			rates[i] = append(rates[i], float64(turnCount.Load())/time.Since(start).Seconds())
		}
	}
	b.ReportMetric(computeMedian(rates[0]), "hearth-turns/s")
	b.ReportMetric(computeMedian(rates[1]), "bare-turns/s")
	b.ReportMetric(computeMedian(rates[0])/computeMedian(rates[1]), "ratio")
}

// BenchmarkLongHistory times ten turns at 10 and at 1,000 turns of history, with
// a context size that five turns fill.
func BenchmarkLongHistory(b *testing.B) {
	handler, _ := newHearthHandler(b, 640, 1000, deltas)
	server := startServer(b, handler)
	var microseconds [2][]float64
	for b.Loop() {
		for range 20 {
			ids := []string{fmt.Sprint("short", len(microseconds[0])), fmt.Sprint("long", len(microseconds[0]))}
			for i, length := range []int{1000, 10} {
				for range length {
					runTurn(b, server, ids[1-i])
				}
			}
			for i, id := range ids {
				start := time.Now()
				for range 10 {
					runTurn(b, server, id)
				}
				microseconds[i] = append(microseconds[i], float64(time.Since(start).Microseconds())/10)
			}
		}
	}
	b.ReportMetric(computeMedian(microseconds[0]), "µs-at-10")
	b.ReportMetric(computeMedian(microseconds[1]), "µs-at-1000")
	b.ReportMetric(computeMedian(microseconds[1])/computeMedian(microseconds[0]), "ratio")
}

func measureHeapBytes() int64 {
	var m runtime.MemStats
	runtime.GC()
	runtime.GC()
	runtime.ReadMemStats(&m)
	return int64(m.HeapAlloc)
}

// TestHeapBytesPerSession fills 10,000 sessions with three turns of 512 bytes each.
// It calls the handler directly, so that synctest can advance the clock past the event retention.
func TestHeapBytesPerSession(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const sessionCount = 10_000
		handler, e := newHearthHandler(t, 4096, sessionCount, []string{strings.Repeat("a", 192), strings.Repeat("b", 192)})
		before := measureHeapBytes()
		for i := range 3 * sessionCount {
			response := httptest.NewRecorder()
			handler.ServeHTTP(response, newTurnRequest("http://localhost", fmt.Sprint("session-", i%sessionCount), strings.Repeat("q", 128)))
			if response.Code != http.StatusOK {
				t.Fatal(response.Body)
			}
		}
		time.Sleep(sessions.Retention + 2*time.Second)
		_ = e.Trim(t.Context(), false) // frees the mock engine's record of prompts
		heapBytes := (measureHeapBytes() - before) / sessionCount

		response, r := httptest.NewRecorder(), newTurnRequest("", "", "")
		r.Method, r.Host, r.URL.Path = http.MethodGet, "localhost", "/status"
		r.Body, r.ContentLength = http.NoBody, 0
		handler.ServeHTTP(response, r)
		var status api.Status
		if err := json.Unmarshal(response.Body.Bytes(), &status); err != nil || status.Sessions.Count != sessionCount {
			t.Fatal(err, response.Body)
		}
		accountedBytes := status.Sessions.Bytes / sessionCount
		t.Logf("%d heap bytes per session, %d accounted for", heapBytes, accountedBytes)
		if heapBytes > 4096 || accountedBytes < heapBytes {
			t.Error("expected at most 4096 heap bytes per session, all included in sessions.bytes of /status")
		}
	})
}
