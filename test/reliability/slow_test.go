//go:build linux && slow

package reliability

import (
	"io"
	"strings"
	"testing"
	"time"

	"hearth/test/reliability/probe"
	"hearth/test/testutil"
)

// assertTimesOut asserts that operation takes timeout, within a margin.
func assertTimesOut(t *testing.T, timeout time.Duration, description string, operation func()) {
	t.Helper()
	startTime := time.Now()
	assertMaxDuration(t, timeout+2*responseTimeout, description, operation)
	if time.Since(startTime) < timeout-time.Second {
		t.Errorf("%s occurred before the timeout of %s", description, timeout)
	}
}

func TestSlowStalledEngineFailsTheTurn(t *testing.T) {
	t.Parallel()
	var clients []*probe.Client
	var streams []*probe.Stream
	for _, prefix := range []string{"", textEvent} {
		client := startHearth(t, nil, buildRemoteEngineArgs(startFaultyEngine(t, newStallingHandler(prefix)).URL)...)
		client.HTTPClient.Timeout = 3 * requestTimeout
		defer createControlSession(t, client)()
		clients, streams = append(clients, client), append(streams, testutil.Must(client.OpenStream("POST /sessions/a/turns", object{"text": "break"}))(t))
	}
	assertTimesOut(t, 2*time.Minute, "turn failure", func() {
		for _, stream := range streams {
			assertTurnError(t, testutil.Must(stream.ReadToEnd())(t).Error, "engine_failed", "sent nothing for 2m")
		}
	})
	assertLastEntry(t, clients[1], "a", "failed", "Hel")
	for _, client := range clients {
		assertTurnCompletes(t, client, "a")
	}
}

func TestSlowBodyIsRejected(t *testing.T) {
	t.Parallel()
	client := startWithMockEngine(t)
	assertControlUnchanged := createControlSession(t, client)
	assertTimesOut(t, 30*time.Second, "rejection", func() {
		conn := sendRequestHeaders(t, client, "POST /sessions/control/turns", 1000)
		for range 28 {
			testutil.Must(io.WriteString(conn, " "))(t)
			time.Sleep(time.Second)
		}
		assertAPIError(t, probe.ParseAPIError(readResponse(t, conn)), "request_timeout")
	})
	assertControlUnchanged()
}

func TestSlowHeadersCloseTheConnection(t *testing.T) {
	t.Parallel()
	conn := dialServer(t, startWithMockEngine(t))
	testutil.Must(io.WriteString(conn, "GET /healthz HTTP/1.1\r\n"))(t)
	assertTimesOut(t, 10*time.Second, "disconnect", func() { testutil.Must(io.ReadAll(conn))(t) })
}

func TestSlowReaderIsDisconnectedAndRejoins(t *testing.T) {
	t.Parallel()
	// The stream must exceed the socket buffers.
	const chunkBytes = 1400 << 10
	chunk := `data: {"choices":[{"delta":{"content":"` + strings.Repeat("x", chunkBytes) + `"}}]}` + "\n\n"
	client := startHearth(t, nil, buildRemoteEngineArgs(startFaultyEngine(t, newStaticHandler(200, chunk+chunk+finishEvents)).URL)...)
	client.HTTPClient.Timeout = 3 * requestTimeout
	stream := testutil.Must(client.OpenStream("POST /sessions/a/turns", object{"text": "break"}))(t)
	assertTimesOut(t, time.Minute, "reader disconnect", func() {
		probe.WaitUntil(2*time.Minute, func() bool { return testutil.Must(client.FetchStatus())(t).Sessions.Readers == 0 })
	})
	testutil.RequireNoError(t, stream.Rejoin(client))
	if finishEvent := testutil.Must(stream.ReadToEnd())(t); finishEvent.Status != "completed" || len(finishEvent.Text) != 2*chunkBytes {
		t.Errorf("the turn ended %s with %d bytes", finishEvent.Status, len(finishEvent.Text))
	}
}
