package behaviour

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"hearth/api"
	"hearth/internal/engine"
	"hearth/internal/engine/enginetest"
	"hearth/internal/sessions"
)

// newPacedModel returns a model that emits wordCount words, one per interval.
func newPacedModel(wordCount int, interval time.Duration) enginetest.Model {
	return func(ctx context.Context, _ engine.Request, emit func(engine.Output) bool) (engine.Done, error) {
		for _, word := range generateWords(wordCount) {
			select {
			case <-time.After(interval):
			case <-ctx.Done():
			}
			if !emit(engine.Text(word)) {
				break
			}
		}
		return engine.Done{}, nil
	}
}

func TestRejoinAtEveryEvent(t *testing.T) {
	runScripted(t, newPacedModel(8, time.Second), serverConfig{}, func(t *testing.T, server *testServer) {
		referenceStream := server.startTurn("unbroken", newTextObject("hi"))
		expected := referenceStream.readToEnd().Text
		for eventCount := 1; eventCount < len(referenceStream.events); eventCount++ {
			id := fmt.Sprint("cut", eventCount)
			stream := server.startTurn(id, newTextObject("hi"))
			for len(stream.events) < eventCount {
				stream.readEvent()
			}
			stream.closeConnection()
			time.Sleep(2500 * time.Millisecond)
			// Last-Event-ID takes precedence over ?after=, as EventSource requires.
			getStream := server.openStream("GET "+stream.turnPath()+"/events?after="+stream.events[0].ID, nil, "Last-Event-ID", stream.lastEventID())
			postStream := server.openStream("POST /sessions/"+id+"/turns", newTextObject("hi"), "Last-Event-ID", stream.lastEventID())
			for _, resumedStream := range []*eventStream{getStream, postStream} {
				resumedStream.readToEnd()
				assertEqual(t, "text", stream.text+resumedStream.text, expected)
				assertTrue(t, len(resumedStream.filterEvents("turn_started")) == 0, "turn_started was repeated")
			}
			server.doRequest(204, "GET "+stream.turnPath()+"/events", nil, "Last-Event-ID", getStream.lastEventID())
			assertEqual(t, "history", server.formatHistory(id), []string{"USER hi", "MODEL/completed " + expected})
		}
	})
}

func TestActiveTurnAndItsCursorGiveTheFullText(t *testing.T) {
	runOnBothEngines(t, serverConfig{}, func(t *testing.T, server *testServer) {
		originalStream := server.startPausedTurn("a")
		originalStream.closeConnection()
		activeTurn := server.fetchSession("a").ActiveTurn
		assertTrue(t, activeTurn.Status == "running" && activeTurn.Text != "", "%+v", activeTurn)
		assertEqual(t, "history meanwhile", server.formatHistory("a"), []string{"USER hold on. " + longAnswerPrompt})
		resumedStream := server.openStream("GET "+originalStream.turnPath()+"/events?after="+activeTurn.Cursor, nil)
		close(server.engine.release)
		finishEvent := resumedStream.readToEnd()
		assertEqual(t, "text", activeTurn.Text+resumedStream.text, finishEvent.Text)
		assertEqual(t, "status", finishEvent.Status, "completed")
	})
}

func TestLongPoll(t *testing.T) {
	runScripted(t, newPacedModel(10, time.Second), serverConfig{}, func(t *testing.T, server *testServer) {
		stream := server.startTurn("a", newTextObject("hi"))
		stream.closeConnection()
		pendingTurn := decodeJSON[api.Turn](server, server.doRequest(200, "GET "+stream.turnPath()+"?wait=2.5", nil))
		assertEqual(t, "after the wait", []string{string(pendingTurn.Status), pendingTurn.Text}, []string{"running", "w0 w1 "})
		startTime := time.Now()
		assertEqual(t, "status", decodeJSON[api.Turn](server, server.doRequest(200, "GET "+stream.turnPath()+"?wait=60", nil)).Status, "completed")
		assertEqual(t, "waited", time.Since(startTime), 7500*time.Millisecond)
	})
}

func TestRetryDoesNotDuplicateATurn(t *testing.T) {
	runOnBothEngines(t, serverConfig{}, func(t *testing.T, server *testServer) {
		key := []string{"Idempotency-Key", "k1"}
		originalStream, concurrentRetry := server.startPausedTurn("a", key...), server.startPausedTurn("a", key...)
		server.assertAPIError(422, "idempotency_key_reused", "POST /sessions/a/turns", newTextObject("other"), key...)
		close(server.engine.release)
		answer := originalStream.readToEnd().Text
		laterRetry := server.postAndWait("/sessions/a/turns", `{ "text" : "hold on. `+longAnswerPrompt+`" }`, key...)
		assertEqual(t, "answers", []string{concurrentRetry.readToEnd().Text, laterRetry.Text}, []string{answer, answer})
		assertEqual(t, "entries, model calls", []int{len(server.formatHistory("a")), len(server.engine.listRequests())}, []int{2, 1})

		server.doRequest(204, "DELETE /sessions", nil)
		server.assertAPIError(410, "events_gone", "POST /sessions/a/turns", newTextObject("hold on. "+longAnswerPrompt), key...)
		assertEqual(t, "sessions", server.listSessionIDs(), []string{})
	})
}

func TestExpiredAndDeletedEvents(t *testing.T) {
	runScripted(t, runDefaultModel, serverConfig{}, func(t *testing.T, server *testServer) {
		firstTurn, secondTurn := server.postAndWait("/sessions/a/turns", newTextObject("one"), "Idempotency-Key", "k"), server.completeTurn("a", "two")
		deletedTurn := server.postAndWait("/sessions/b/turns", newTextObject("hi"), "Idempotency-Key", "k")
		server.doRequest(204, "DELETE /sessions/b", nil)
		formatEventsRoute := func(turn api.Turn) string { return "GET " + formatTurnPath(turn.SessionId, turn.TurnId) + "/events" }
		server.assertAPIError(410, "events_gone", formatEventsRoute(secondTurn), nil, "Last-Event-ID", firstTurn.TurnId+":1")
		server.assertAPIError(410, "events_gone", formatEventsRoute(secondTurn), nil, "Last-Event-ID", secondTurn.TurnId+":9999")
		server.assertAPIError(410, "events_gone", formatEventsRoute(deletedTurn), nil, "Last-Event-ID", deletedTurn.Cursor)
		server.assertAPIError(410, "events_gone", "POST /sessions/c/turns", newTextObject("hi"), "Last-Event-ID", "tfromlastweek:3")
		server.assertAPIError(410, "events_gone", "POST /sessions/c/turns", newTextObject("hi"), "Last-Event-ID", firstTurn.TurnId+":1")
		server.assertAPIError(400, "invalid_request", formatEventsRoute(secondTurn)+"?after=7", nil)
		server.assertAPIError(404, "turn_not_found", "GET /sessions/a/turns/never/events", nil)

		time.Sleep(sessions.Retention - time.Second)
		server.openStream(formatEventsRoute(firstTurn), nil).readToEnd()
		time.Sleep(3 * time.Second)
		server.assertAPIError(410, "events_gone", formatEventsRoute(firstTurn), nil)
		server.assertAPIError(410, "events_gone", "POST /sessions/a/turns", newTextObject("one"), "Idempotency-Key", "k")
		assertTrue(t, server.postAndWait("/sessions/b/turns", newTextObject("hi"), "Idempotency-Key", "k").SessionCreated, "the deleted key was kept")
		assertEqual(t, "entries", len(server.formatHistory("a")), 4)
	})
}

func TestTurnQueueOrderAndCapacity(t *testing.T) {
	runScripted(t, newPacedModel(2, time.Second), serverConfig{}, func(t *testing.T, server *testServer) {
		responses := make([]*http.Response, 20)
		var posts sync.WaitGroup
		for i := range responses {
			posts.Go(func() { responses[i] = server.sendRequest("POST /sessions/a/turns", newTextObject(fmt.Sprint(i))) })
		}
		posts.Wait()
		server.assertAPIError(409, "session_busy", "POST /sessions/a/turns", object{"text": "hi", "ifBusy": "reject"})
		snapshot := server.fetchSession("a")
		order := []string{snapshot.ActiveTurn.TurnId}
		for _, queued := range *snapshot.QueuedTurns {
			order = append(order, queued.TurnId)
		}
		acceptedCount := 0
		for _, response := range responses {
			if response.StatusCode == 200 {
				acceptedCount++
				assertEqual(t, "status", server.newEventStream(response).readToEnd().Status, "completed")
			} else {
				server.readBody(response, 429)
			}
		}
		history := server.fetchSession("a").History
		assertEqual(t, "accepted, entries", []int{acceptedCount, len(history)}, []int{9, 18})
		for i, entry := range history {
			assertEqual(t, "entry", []string{string(entry.Role), *entry.TurnId}, []string{[]string{"USER", "MODEL"}[i%2], order[i/2]})
		}
	})
}

func TestSessionIsIdleWhenTurnFinishedArrives(t *testing.T) {
	server := startServer(t, enginetest.New(4096, enginetest.NewTextModel("ok")), serverConfig{})
	for range 300 {
		server.startTurn("a", object{"text": "hi", "ifBusy": "reject"}).readUntil("turn_finished")
	}
	assertEqual(t, "entries", len(server.formatHistory("a")), 600)
}

func TestCancelRetainsStreamedText(t *testing.T) {
	runOnBothEngines(t, serverConfig{}, func(t *testing.T, server *testServer) {
		stream := server.startPausedTurn("a")
		secondReader := server.openStream("GET "+stream.turnPath()+"/events", nil)
		queuedStream := server.startTurn("a", newTextObject("never mind"))
		server.doRequest(200, "POST "+queuedStream.turnPath()+"/cancel", nil)
		cancelled := decodeJSON[api.Turn](server, server.doRequest(200, "POST "+stream.turnPath()+"/cancel", nil))
		assertEqual(t, "status", []string{string(cancelled.Status), stream.readToEnd().Status, secondReader.readToEnd().Status}, []string{"cancelled", "cancelled", "cancelled"})
		assertEqual(t, "texts", []string{cancelled.Text, secondReader.text, stream.events[len(stream.events)-2].Text}, []string{stream.text, stream.text, stream.text})
		assertEqual(t, "history", server.formatHistory("a"), []string{"USER hold on. " + longAnswerPrompt, "MODEL/cancelled " + stream.text, "USER never mind", "MODEL/cancelled"})

		nextTurn := server.startPausedTurn("a")
		server.doRequest(200, "POST "+stream.turnPath()+"/cancel", nil)
		close(server.engine.release)
		assertEqual(t, "after a late cancel", nextTurn.readToEnd().Status, "completed")
	})
}

func TestInterrupt(t *testing.T) {
	runOnBothEngines(t, serverConfig{}, func(t *testing.T, server *testServer) {
		runningStream, queuedStream := server.startPausedTurn("a"), server.startTurn("a", newTextObject("queued"))
		turn := server.postAndWait("/sessions/a/turns", object{"text": "Stop.", "ifBusy": "interrupt"})
		assertEqual(t, "outcomes", []string{runningStream.readToEnd().Status, queuedStream.readToEnd().Status, string(turn.Status)}, []string{"cancelled", "cancelled", "completed"})
		assertEqual(t, "prompt", listEntryTexts(server.engine.lastRequest().Prompt), []string{"hold on. " + longAnswerPrompt, runningStream.text, "queued", "", "Stop."})
	})
}

func TestEngineFailure(t *testing.T) {
	generateOutput := func(ctx context.Context, request engine.Request, emit func(engine.Output) bool) (engine.Done, error) {
		var wordCount int
		if _, err := fmt.Sscanf(request.Contents[len(request.Contents)-1].Text(), "fail at %d", &wordCount); err != nil {
			return enginetest.NewTextModel("fine")(ctx, request, emit)
		}
		_, _ = enginetest.NewTextModel(generateWords(wordCount)...)(ctx, request, emit)
		return engine.Done{}, errors.New("broken")
	}
	runScripted(t, generateOutput, serverConfig{}, func(t *testing.T, server *testServer) {
		for _, message := range []string{"fail at 5", "fail at 0"} {
			finishEvent := server.startTurn("a", newTextObject(message)).readToEnd()
			assertEqual(t, "outcome", []string{finishEvent.Status, finishEvent.Error.Code}, []string{"failed", "engine_failed"})
		}
		server.completeTurn("a", "again")
		assertEqual(t, "history", server.formatHistory("a"), []string{"USER fail at 5", "MODEL/failed w0 w1 w2 w3 w4 ", "USER again", "MODEL/completed fine"})
	})
}

func TestStalledReaderBlocksNoOtherReader(t *testing.T) {
	runScripted(t, newPacedModel(2000, time.Millisecond), serverConfig{}, func(t *testing.T, server *testServer) {
		startTime := time.Now()
		stalledStream := server.startTurn("a", newTextObject("hi"))
		secondReader := server.openStream("GET "+stalledStream.turnPath()+"/events", nil)
		expected := secondReader.readToEnd().Text
		assertEqual(t, "time", time.Since(startTime), 2*time.Second)
		time.Sleep(30 * time.Second)
		stalledStream.readToEnd()
		assertEqual(t, "the stalled reader's text", stalledStream.text, expected)

		server.startTurn("b", newTextObject("hi"))
		time.Sleep(2 * time.Minute)
		assertEqual(t, "readers after the write timeout", server.fetchStatus().Sessions.Readers, 0)
	})
}

func TestHeartbeatsKeepAnIdleStreamOpen(t *testing.T) {
	runScripted(t, newPacedModel(7, 26*time.Second), serverConfig{}, func(t *testing.T, server *testServer) {
		response := server.sendRequest("POST /sessions/a/turns", newTextObject("hi"))
		assertEqual(t, "X-Accel-Buffering", response.Header.Get("X-Accel-Buffering"), "no")
		body := response.Body
		timeout := time.AfterFunc(10*time.Second, func() { _ = body.Close() })
		defer timeout.Stop()
		response.Body = io.NopCloser(readFunc(func(p []byte) (int, error) {
			timeout.Reset(10 * time.Second)
			return body.Read(p)
		}))
		stream := server.newEventStream(response)
		assertEqual(t, "status", stream.readToEnd().Status, "completed")
		assertEqual(t, "comments", stream.commentCount, 7*5)
	})
}

type readFunc func([]byte) (int, error)

func (f readFunc) Read(p []byte) (int, error) { return f(p) }

func TestEventLogsAreEvictedBeforeSessions(t *testing.T) {
	const maxBytes = 64 << 10
	runScripted(t, runDefaultModel, serverConfig{sessions: sessions.Config{MaxBytes: maxBytes}}, func(t *testing.T, server *testServer) {
		firstTurn := server.completeTurn("s0", "hi")
		for i := 1; server.fetchStatus().Sessions.Evictions == 0; i++ {
			server.completeTurn(fmt.Sprint("s", i), strings.Repeat("x", 500))
			synctest.Wait()
			assertTrue(t, server.fetchStatus().Sessions.Bytes <= maxBytes, "%d bytes", server.fetchStatus().Sessions.Bytes)
			if i == 25 {
				server.assertAPIError(410, "events_gone", "GET "+formatTurnPath("s0", firstTurn.TurnId), nil)
				assertEqual(t, "sessions", len(server.listSessionIDs()), 26)
			}
		}
		if usesDataDirectory {
			assertEqual(t, "the first entry of an evicted session", server.formatHistory("s0")[0], "USER hi")
		} else {
			server.assertAPIError(404, "session_not_found", "GET /sessions/s0", nil)
		}
		assertTrue(t, len(server.listSessionIDs()) > 25, "only %d sessions", len(server.listSessionIDs()))

		sessionIDs := server.listSessionIDs()
		oversizedHistory := []object{newTextEntry("USER", strings.Repeat("x", maxBytes))}
		server.assertAPIError(413, "history_full", "PUT /sessions/huge", object{"history": oversizedHistory})
		assertEqual(t, "sessions after the rejection", server.listSessionIDs(), sessionIDs)
	})
}
