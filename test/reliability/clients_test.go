//go:build linux

package reliability

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"hearth/test/reliability/probe"
	"hearth/test/testutil"
)

var clientTools = []object{{"name": "look", "parameters": object{"type": "object"}}}

func dialServer(t *testing.T, client *probe.Client) *net.TCPConn {
	conn := testutil.Must(net.Dial("tcp", strings.TrimPrefix(client.URL, "http://")))(t)
	t.Cleanup(func() { _ = conn.Close() }) // Hearth may have closed it first
	testutil.RequireNoError(t, conn.SetDeadline(time.Now().Add(3*requestTimeout)))
	return conn.(*net.TCPConn)
}

// sendRequestHeaders sends a request's headers, and leaves its body to the caller.
func sendRequestHeaders(t *testing.T, client *probe.Client, route string, contentLength int) *net.TCPConn {
	conn := dialServer(t, client)
	testutil.Must(fmt.Fprintf(conn, "%s HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer %s\r\nContent-Length: %d\r\n\r\n", route, client.Token, contentLength))(t)
	return conn
}

func readResponse(t *testing.T, conn net.Conn) *http.Response {
	return testutil.Must(http.ReadResponse(bufio.NewReader(conn), nil))(t)
}

func TestBodySentInSingleByteWrites(t *testing.T) {
	t.Parallel()
	client := startWithMockEngine(t)
	const body = `{"text":"say é界🧭"}`
	conn := sendRequestHeaders(t, client, "POST /sessions/a/turns/wait", len(body))
	for i := range len(body) {
		assertTurnCompletes(t, client, "b") // also separates the writes in time
		testutil.Must(client.DoRequest("DELETE /sessions", nil))(t)
		testutil.Must(conn.Write([]byte{body[i]}))(t)
	}
	if response := readResponse(t, conn); response.StatusCode != http.StatusOK {
		t.Fatal(probe.ParseAPIError(response))
	}
	assertLastEntry(t, client, "a", "completed", "é界🧭")
}

func TestTruncatedBodyChangesNothing(t *testing.T) {
	t.Parallel()
	client := startWithMockEngine(t)
	assertControlUnchanged := createControlSession(t, client)
	conn := sendRequestHeaders(t, client, "POST /sessions/control/turns", 100)
	testutil.Must(io.WriteString(conn, `{"text":"Hello"}`))(t)
	testutil.RequireNoError(t, conn.CloseWrite())
	assertAPIError(t, probe.ParseAPIError(readResponse(t, conn)), "invalid_request", "cut short")
	assertControlUnchanged()
}

// newChunkedBody hides the length of body, so that it is sent without Content-Length.
func newChunkedBody(body string) io.Reader { return io.MultiReader(strings.NewReader(body)) }

func TestOpenStreamsDoNotExhaustTheBodyBudget(t *testing.T) {
	t.Parallel()
	client := startWithMockEngine(t)
	body := `{"text":"call look {}","tools":[{"name":"look"}]}` + strings.Repeat(" ", 100<<10)
	for i := range 8 {
		t.Cleanup(testutil.Must(client.OpenStream(fmt.Sprintf("POST /sessions/s%d/turns", i), newChunkedBody(body)))(t).Close)
	}
}
