//go:build linux

package reliability

import (
	"fmt"
	"net/http"
	"os"
	"strings"
	"sync"
	"testing"

	"golang.org/x/sys/unix"

	"hearth/test/reliability/probe"
	"hearth/test/testutil"
)

const (
	maxBodyBytes     = 8 << 20
	memoryLimitBytes = 512 << 20
)

// readPeakResidentBytes returns the peak resident set size (VmHWM) of the process.
func readPeakResidentBytes(t *testing.T, pid int) (kibibytes int) {
	_, remainder, _ := strings.Cut(string(testutil.Must(os.ReadFile(fmt.Sprintf("/proc/%d/status", pid)))(t)), "VmHWM:")
	testutil.Must(fmt.Sscan(remainder, &kibibytes))(t)
	return kibibytes << 10
}

// startWithMemoryLimit starts Hearth under RLIMIT_DATA and asserts that it works afterwards.
// Not every kernel applies that limit to Go's heap, so it also asserts maxResidentBytes.
func startWithMemoryLimit(t *testing.T, maxResidentBytes int) *probe.Client {
	client := startWithMockEngine(t)
	testutil.RequireNoError(t, unix.Prlimit(client.Pid, unix.RLIMIT_DATA, &unix.Rlimit{Cur: memoryLimitBytes, Max: memoryLimitBytes}, nil))
	assertControlUnchanged := createControlSession(t, client)
	t.Cleanup(func() {
		peakBytes := readPeakResidentBytes(t, client.Pid)
		t.Logf("peak memory is %d MiB", peakBytes>>20)
		if peakBytes > maxResidentBytes {
			t.Errorf("peak memory exceeds %d MiB", maxResidentBytes>>20)
		}
		assertControlUnchanged()
		assertTurnCompletes(t, client, "next")
	})
	return client
}

// joinRepeated joins count copies of item with commas, replacing %d with the index.
func joinRepeated(count int, item string) string {
	if !strings.Contains(item, "%d") {
		return strings.Repeat(item+",", count-1) + item
	}
	items := make([]string, count)
	for i := range items {
		items[i] = strings.ReplaceAll(item, "%d", fmt.Sprint(i))
	}
	return strings.Join(items, ",")
}

func generateText(count int) string { return strings.Repeat("x", count) }

func newBodyWithToolSchema(schema string) string {
	return `{"text":"Hi","tools":[{"name":"t","parameters":` + schema + `}]}`
}

func TestInputAtTenTimesEachLimitIsRejected(t *testing.T) {
	t.Parallel()
	client := startWithMemoryLimit(t, 192<<20)
	const turnsRoute = "POST /sessions/control/turns"
	nestedArrays := strings.Repeat("[", 640) + strings.Repeat("]", 640)
	for _, testCase := range []struct{ name, route, body, code, substring string }{
		{"depth", turnsRoute, `{"text":"Hi","responseSchema":{"const":` + nestedArrays + `}}`, "invalid_json", "64"},
		{"depth, to the body's limit", turnsRoute, strings.Repeat("[", maxBodyBytes), "invalid_json", "64"},
		{"session id", "PUT /sessions/" + generateText(1280), "", "invalid_session_id", "128"},
		{"new id", "POST /sessions/control/fork", `{"newId":"` + generateText(1280) + `"}`, "invalid_session_id", "128"},
		{"tools", turnsRoute, `{"text":"Hi","tools":[` + joinRepeated(10240, `{"name":"t%d"}`) + `]}`, "invalid_request", "1024"},
		{"tool name", turnsRoute, `{"text":"Hi","tools":[{"name":"` + generateText(640) + `"}]}`, "invalid_request", "64"},
		{"tool results", turnsRoute + "/t/tool-results", `{"results":[` + joinRepeated(1280, `{"callId":"c","response":1}`) + `]}`, "invalid_request", "128"},
		{"stops", turnsRoute, `{"text":"Hi","options":{"stop":[` + joinRepeated(160, `"x"`) + `]}}`, "invalid_request", "16"},
		{"stop", turnsRoute, `{"text":"Hi","options":{"stop":["` + generateText(2560) + `"]}}`, "invalid_request", "256"},
		{"schema bytes", turnsRoute, newBodyWithToolSchema(`{"type":"object","description":"` + generateText(640<<10) + `"}`), "invalid_tool", "65536"},
		{"subschemas", turnsRoute, newBodyWithToolSchema(`{"type":"object","anyOf":[` + joinRepeated(10240, `{}`) + `]}`), "invalid_tool", "1024"},
		{"response schema", turnsRoute, `{"text":"Hi","responseSchema":{"title":"` + generateText(640<<10) + `"}}`, "invalid_schema", "65536"},
		{"message", turnsRoute, `{"text":"` + strings.Repeat("abc ", 40960) + `"}`, "context_overflow", "4096"},
		{"message, to the body's limit", turnsRoute, `{"text":"` + generateText(maxBodyBytes-20) + `"}`, "context_overflow", "4096"},
		{"instructions", "PUT /sessions/control", `{"instructions":"` + strings.Repeat("abc ", 40960) + `"}`, "context_overflow", "4096"},
		{"draft", "PUT /sessions/control/draft", `{"text":"` + strings.Repeat("abc ", 40960) + `"}`, "context_overflow", "4096"},
		{"history, as exported", "PUT /sessions/new", `{"history":[{"role":"USER","parts":[{"text":"` + strings.Repeat("<", maxBodyBytes-100) + `"}]}]}`, "history_full", "6291456"},
		{"page size", "GET /sessions?pageSize=10000", "", "invalid_request", "1000"},
		{"wait", "GET /sessions/control/turns/t?wait=3000", "", "invalid_request", "300"},
	} {
		t.Run(testCase.name, func(t *testing.T) {
			assertMaxDuration(t, responseTimeout, "rejection", func() {
				_, err := client.DoRequest(testCase.route, testCase.body)
				assertAPIError(t, err, testCase.code, testCase.substring)
			})
		})
	}
	t.Run("body", func(t *testing.T) {
		assertMaxDuration(t, responseTimeout, "rejection", func() { // before a byte of it is sent
			assertAPIError(t, probe.ParseAPIError(readResponse(t, sendRequestHeaders(t, client, turnsRoute, 10*maxBodyBytes))), "body_too_large")
		})
	})
	t.Run("body, from a client that reads only after writing", func(t *testing.T) {
		conn := sendRequestHeaders(t, client, turnsRoute, 10*maxBodyBytes)
		testutil.Must(conn.Write(make([]byte, 10*maxBodyBytes)))(t)
		assertAPIError(t, probe.ParseAPIError(readResponse(t, conn)), "body_too_large")
	})
	t.Run("body in chunks", func(t *testing.T) {
		body := newChunkedBody(`{"text":"` + generateText(10*maxBodyBytes))
		assertMaxDuration(t, responseTimeout, "rejection", func() {
			_, err := client.DoRequest(turnsRoute, body)
			assertAPIError(t, err, "body_too_large")
		})
	})
	t.Run("idempotency key", func(t *testing.T) {
		_, err := client.DoRequest(turnsRoute, `{"text":"Hi"}`, "Idempotency-Key", generateText(2560))
		assertAPIError(t, err, "invalid_request", "256")
	})
	t.Run("headers", func(t *testing.T) {
		conn := dialServer(t, client)
		_, _ = fmt.Fprintf(conn, "GET /status HTTP/1.1\r\nHost: localhost\r\nCookie: %s\r\n\r\n", generateText(640<<10)) // Hearth stops reading
		if response := readResponse(t, conn); response.StatusCode != http.StatusRequestHeaderFieldsTooLarge {
			t.Errorf("status = %s, expected 431", response.Status)
		}
	})
	t.Run("queue", func(t *testing.T) {
		for turnIndex := range 80 {
			stream, err := client.OpenStream("POST /sessions/busy/turns", object{"text": "call look {}", "tools": clientTools})
			if turnIndex > 8 {
				assertAPIError(t, err, "queue_full")
			} else {
				testutil.Must(stream, err)(t).Close()
			}
		}
	})
}

// A body within its limit can still hold millions of values, each of which
// costs far more to decode than it takes to send.
func TestDenseBodiesStayUnderTheMemoryLimit(t *testing.T) {
	for _, testCase := range []struct{ name, route, bodyFormat, item, code string }{
		{"numbers", "PUT /sessions/a", `{"history":[%s]}`, `0`, "invalid_request"},
		{"entries", "PUT /sessions/a", `{"history":[%s]}`, `{"role":"MODEL","parts":[]}`, "history_full"},
		{"parts", "PUT /sessions/a", `{"history":[{"role":"USER","parts":[%s]}]}`, `{"text":""}`, "history_full"},
		{"a result", "POST /sessions/a/turns/t/tool-results", `{"results":[{"callId":"c","response":[%s]}]}`, `{"":0}`, "session_not_found"},
	} {
		t.Run(testCase.name, func(t *testing.T) {
			t.Parallel()
			client := startWithMemoryLimit(t, memoryLimitBytes)
			body := fmt.Sprintf(testCase.bodyFormat, joinRepeated((maxBodyBytes-100)/(len(testCase.item)+1), testCase.item))
			assertMaxDuration(t, requestTimeout, "four concurrent requests", func() {
				var senders sync.WaitGroup
				for range 4 {
					senders.Go(func() {
						if _, err := client.DoRequest(testCase.route, body); probe.ErrorCode(err) != testCase.code && probe.ErrorCode(err) != "overloaded" {
							t.Errorf("expected error code %s, got %v", testCase.code, err)
						}
					})
				}
				senders.Wait()
			})
		})
	}
}

func TestAllocationIsLinearInInputSize(t *testing.T) {
	t.Parallel()
	client := startWithMockEngine(t, "--context-size", "100000")
	turnEntries := `{"role":"USER","parts":[{"text":"Question %d, ` + generateText(100) + `"}]},{"role":"MODEL","parts":[{"text":"` + generateText(300) + `"}]}`
	tool := `{"name":"t%d","parameters":{"type":"object","properties":{"id":{"type":"integer"},"note":{"type":"string"}}}}`
	const turnsRoute = "POST /sessions/a/turns"
	for _, testCase := range []struct {
		name          string
		size          int
		buildRequests func(size int) [][2]string
	}{
		{"message bytes", 20_000, func(size int) [][2]string {
			return [][2]string{{turnsRoute, `{"text":"count 1 0 ` + generateText(size) + `"}`}}
		}},
		{"answer tokens", 1000, func(size int) [][2]string {
			return [][2]string{{turnsRoute + "/wait", fmt.Sprintf(`{"text":"count %d 0"}`, size)}}
		}},
		{"turns imported, exported and continued", 500, func(size int) [][2]string {
			return [][2]string{{"PUT /sessions/a", `{"history":[` + joinRepeated(size, turnEntries) + `]}`}, {"GET /sessions/a"}, {turnsRoute, `{"text":"Hi"}`}}
		}},
		{"tools", 12, func(size int) [][2]string {
			return [][2]string{{turnsRoute, `{"text":"Hi","tools":[` + joinRepeated(size, tool) + `]}`}}
		}},
	} {
		// Allocated bytes measure the cost: unlike time, they do not depend on CPU load.
		measureAllocatedBytes := func(size int) float64 {
			const allocationMetric = "go_memstats_alloc_bytes_total"
			requests := testCase.buildRequests(size)
			firstScrape, secondScrape := testutil.Must(client.FetchMetrics())(t)[allocationMetric], testutil.Must(client.FetchMetrics())(t)[allocationMetric]
			assertMaxDuration(t, requestTimeout, fmt.Sprintf("%d %s", size, testCase.name), func() {
				for range 5 { // the allocations of a scrape vary by about as much as one small request has
					for _, request := range requests {
						testutil.Must(client.DoRequest(request[0], request[1]))(t)
					}
					testutil.Must(client.DoRequest("DELETE /sessions", nil))(t)
				}
			})
			return testutil.Must(client.FetchMetrics())(t)[allocationMetric] - secondScrape - (secondScrape - firstScrape) // minus the allocations of one scrape
		}
		measureAllocatedBytes(testCase.size) // the first use of a route sets up caches
		smallInputBytes, largeInputBytes := measureAllocatedBytes(testCase.size), measureAllocatedBytes(10*testCase.size)
		t.Logf("%s: %.0f KiB, then %.0f KiB: %.1f times", testCase.name, smallInputBytes/1024, largeInputBytes/1024, largeInputBytes/smallInputBytes)
		if smallInputBytes <= 0 || largeInputBytes > 15*smallInputBytes {
			t.Errorf("ten times the %s cost more than 15 times as much", testCase.name)
		}
	}
}
