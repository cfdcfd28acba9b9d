package behaviour

import (
	"fmt"
	"io"
	"net/http"
	"runtime"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"hearth/api"
	"hearth/internal/sessions"
)

// newImportBody returns a PUT body with turnCount turns of turnBytes each.
func newImportBody(turnCount, turnBytes int) string {
	turn := `{"role":"USER","parts":[{"text":"hi"}]},{"role":"MODEL","parts":[{"text":"` + strings.Repeat("x", turnBytes) + `"}]}`
	return `{"history":[` + strings.Join(slices.Repeat([]string{turn}, turnCount), ",") + `]}`
}

// startStalledUpload sends byteCount bytes of a chunked body, and no more until the test ends.
func startStalledUpload(t *testing.T, server *testServer, byteCount int) {
	reader, writer := io.Pipe()
	request, err := http.NewRequest(http.MethodPut, "http://localhost/sessions/stalled", reader)
	assertTrue(t, err == nil, "%v", err)
	request.Header.Set("Authorization", "Bearer "+testToken)
	go func() {
		if response, err := server.client.Do(request); err == nil {
			_ = response.Body.Close()
		}
	}()
	t.Cleanup(func() { _ = writer.CloseWithError(io.ErrClosedPipe) })
	_, err = io.WriteString(writer, `{"instructions":"`+strings.Repeat("x", byteCount))
	assertTrue(t, err == nil, "%v", err)
}

func assertLargeImportIsNotDelayed(t *testing.T, server *testServer) {
	t.Helper()
	synctest.Wait()
	startTime := time.Now()
	server.doRequest(201, "PUT /sessions/large", newImportBody(50, 100_000))
	assertEqual(t, "wait time", time.Since(startTime), 0)
}

func TestStalledUploadsBlockNoOtherRequest(t *testing.T) {
	for _, testCase := range []struct{ uploadCount, byteCount int }{{40, 68_000}, {2, 8_000_000}} {
		runScripted(t, runDefaultModel, serverConfig{}, func(t *testing.T, server *testServer) {
			for range testCase.uploadCount {
				startStalledUpload(t, server, testCase.byteCount)
			}
			assertLargeImportIsNotDelayed(t, server)
		})
	}
}

func TestUnreadResponsesBlockNoOtherRequest(t *testing.T) {
	runScripted(t, runDefaultModel, serverConfig{}, func(t *testing.T, server *testServer) {
		for i := range 3 {
			response := server.sendRequest(fmt.Sprint("PUT /sessions/s", i), newImportBody(50, 110_000))
			t.Cleanup(func() { _ = response.Body.Close() })
		}
		assertLargeImportIsNotDelayed(t, server)
	})
}

func TestOpenWaitsBlockNoOtherRequest(t *testing.T) {
	runScripted(t, runDefaultModel, serverConfig{}, func(t *testing.T, server *testServer) {
		for i := range 2 {
			go func() {
				server.doRequest(200, fmt.Sprintf("POST /sessions/s%d/turns/wait", i), `{"text":"hold"}`+strings.Repeat(" ", 8_000_000))
			}()
		}
		assertLargeImportIsNotDelayed(t, server)
		close(server.engine.release)
		synctest.Wait()
	})
}

func TestUnreadResponsesHoldNoCopyOfHistory(t *testing.T) {
	runScripted(t, runDefaultModel, serverConfig{}, func(t *testing.T, server *testServer) {
		server.doRequest(201, "PUT /sessions/a", newImportBody(1000, 5000))
		heapBefore := measureHeapBytes()
		for _, route := range slices.Repeat([]string{"GET /sessions/a", "GET /sessions/a/export"}, 10) {
			response := server.sendRequest(route, nil)
			t.Cleanup(func() { _ = response.Body.Close() })
		}
		heapAfter := measureHeapBytes()
		assertTrue(t, heapAfter < heapBefore+5<<20, "20 unread responses hold %d bytes", heapAfter-heapBefore)
	})
}

func TestForksCountSharedBytesOnce(t *testing.T) {
	runScripted(t, runDefaultModel, serverConfig{sessions: sessions.Config{MaxBytes: 16 << 20}}, func(t *testing.T, server *testServer) {
		for i := range 50 {
			server.completeTurn(fmt.Sprint("chat", i), "hi")
		}
		server.doRequest(201, "PUT /sessions/source", newImportBody(1000, 5300))
		withSource := server.fetchStatus().Sessions.Bytes
		for i := range 6 {
			server.doRequest(201, "POST /sessions/source/fork", object{"newId": fmt.Sprint("fork", i)})
			server.completeTurn(fmt.Sprint("fork", i), "hi")
		}
		assertEqual(t, "evictions", server.fetchStatus().Sessions.Evictions, 0)
		server.doRequest(204, "DELETE /sessions/source", nil)
		assertTrue(t, server.fetchStatus().Sessions.Bytes >= withSource, "the forks' history is no longer counted")
		for i := range 6 {
			server.doRequest(204, fmt.Sprint("DELETE /sessions/fork", i), nil)
		}
		assertTrue(t, server.fetchStatus().Sessions.Bytes < withSource-5_300_000, "deleted history is still counted")
		server.doRequest(204, "DELETE /sessions", nil)
		assertEqual(t, "bytes", server.fetchStatus().Sessions.Bytes, 0)
	})
}

func TestPutThatWouldBreakAQueuedTurnIsRejected(t *testing.T) {
	runScripted(t, runCommandModel, serverConfig{}, func(t *testing.T, server *testServer) {
		clientTools := []object{{"name": "look"}}
		server.startTurn("a", newTextObject("delay one"))
		withTool := server.startTurn("a", object{"text": "two", "tools": clientTools})
		longTurn := server.startTurn("a", newTextObject(strings.Repeat("word ", 2000)))
		problem := server.assertAPIError(400, "invalid_tool", "PUT /sessions/a", object{"tools": clientTools})
		assertTrue(t, strings.Contains(problem.Detail, withTool.events[0].TurnID), "%q does not name the queued turn", problem.Detail)
		server.assertAPIError(413, "context_overflow", "PUT /sessions/a", object{"instructions": strings.Repeat("word ", 2000)})
		assertEqual(t, "statuses", []string{withTool.readToEnd().Status, longTurn.readToEnd().Status}, []string{"completed", "completed"})
		server.doRequest(200, "PUT /sessions/a", object{"tools": clientTools})
	})
}

func TestPutsThatTogetherExceedTheContextAreRejected(t *testing.T) {
	runScripted(t, runCommandModel, serverConfig{}, func(t *testing.T, server *testServer) {
		longText := strings.Repeat("word ", 2000)
		server.doRequest(201, "PUT /sessions/a", object{"instructions": longText})
		server.assertAPIError(413, "context_overflow", "PUT /sessions/a", object{"tools": []object{{"name": "look", "description": longText}}})
		server.completeTurn("a", "hi")
	})
}

func TestLargeToolSetIsRejectedBeforeCompilation(t *testing.T) {
	runScripted(t, runDefaultModel, serverConfig{}, func(t *testing.T, server *testServer) {
		properties := make([]string, 1000)
		for i := range properties {
			properties[i] = fmt.Sprintf(`"p%d":{}`, i)
		}
		toolDeclarations := make([]string, 128)
		for i := range toolDeclarations {
			toolDeclarations[i] = fmt.Sprintf(`{"name":"t%d","parameters":{"type":"object","properties":{%s}}}`, i, strings.Join(properties, ","))
		}
		body := `{"text":"hi","tools":[` + strings.Join(toolDeclarations, ",") + `]}`
		var statsBefore, statsAfter runtime.MemStats
		runtime.ReadMemStats(&statsBefore)
		response := server.sendRequest("POST /sessions/a/turns", body)
		_ = response.Body.Close()
		runtime.ReadMemStats(&statsAfter)
		allocatedBytes := statsAfter.TotalAlloc - statsBefore.TotalAlloc
		assertTrue(t, allocatedBytes < 64<<20, "a request of %d bytes allocated %d bytes", len(body), allocatedBytes)
		assertEqual(t, "status", response.StatusCode, 400)
	})
}

func TestPagesListEverySessionExactlyOnce(t *testing.T) {
	runScripted(t, runDefaultModel, serverConfig{}, func(t *testing.T, server *testServer) {
		for _, id := range []string{"a", "b", "c", "d", "e", "f"} {
			server.completeTurn(id, "hi")
		}
		page := decodeJSON[api.SessionList](server, server.doRequest(200, "GET /sessions?pageSize=2", nil))
		server.completeTurn("a", "not listed yet")
		server.completeTurn("f", "listed already")
		server.doRequest(204, "DELETE /sessions/c", nil)
		var ids []string
		for {
			for _, session := range page.Sessions {
				ids = append(ids, session.Id)
			}
			if page.NextPageToken == nil {
				break
			}
			page = decodeJSON[api.SessionList](server, server.doRequest(200, "GET /sessions?pageSize=2&pageToken="+*page.NextPageToken, nil))
		}
		assertEqual(t, "ids", ids, []string{"f", "e", "d", "b", "a"})
		server.assertAPIError(400, "invalid_request", "GET /sessions?pageToken=7", nil)
	})
}

func TestSessionNotFoundHasAReason(t *testing.T) {
	runScripted(t, runDefaultModel, serverConfig{sessions: sessions.Config{MaxSessions: 2}}, func(t *testing.T, server *testServer) {
		instanceID := server.fetchStatus().InstanceId
		assertReason := func(expected api.ProblemReason, ids ...string) {
			t.Helper()
			for _, id := range ids {
				problem := server.assertAPIError(404, "session_not_found", "GET /sessions/"+id, nil)
				assertEqual(t, "reason for "+id, problem.Reason, &expected)
				assertEqual(t, "instanceId", problem.InstanceId, &instanceID)
			}
		}
		assertEvicted := func(ids ...string) {
			t.Helper()
			for _, id := range ids {
				if usesDataDirectory {
					assertEqual(t, "the first entry of "+id, server.formatHistory(id)[0], "USER hi")
				} else {
					assertReason("evicted", id)
				}
			}
		}
		for _, id := range []string{"a", "b", "c", "d", "e"} {
			server.completeTurn(id, "hi")
		}
		assertEvicted("a", "b", "c")
		assertReason("unknown", "never")
		server.doRequest(204, "DELETE /sessions/a", nil)
		server.doRequest(202, "POST /sessions/d/close", nil)
		assertReason("deleted", "a", "d")
		for _, id := range []string{"a", "f", "g"} {
			server.completeTurn(id, "hi")
		}
		assertEvicted("a")
		server.doRequest(204, "DELETE /sessions", nil)
		assertReason("deleted", "a", "g")
		if usesDataDirectory { // b was not in memory, and nothing on disk records a deleted id
			assertReason("unknown", "b")
		} else {
			assertReason("deleted", "b")
		}
		assertReason("unknown", "never")

		assertEqual(t, "the list's instanceId", decodeJSON[api.SessionList](server, server.doRequest(200, "GET /sessions", nil)).InstanceId, instanceID)
		assertTrue(t, startServer(t, server.scriptedEngine(), serverConfig{}).fetchStatus().InstanceId != instanceID, "two servers have one instanceId")
	})
}

func TestDraftsAreDroppedBeforeAnySession(t *testing.T) {
	runScripted(t, runDefaultModel, serverConfig{sessions: sessions.Config{MaxBytes: 256 << 10}}, func(t *testing.T, server *testServer) {
		for _, id := range []string{"a", "b"} {
			server.completeTurn(id, "hi")
			server.doRequest(202, "PUT /sessions/"+id+"/draft", newTextObject(strings.Repeat("x", 100_000)))
		}
		server.doRequest(201, "PUT /sessions/c", newImportBody(1, 100_000))
		assertEqual(t, "sessions", server.listSessionIDs(), []string{"c", "b", "a"})
	})
}
