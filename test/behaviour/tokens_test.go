package behaviour

import (
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"hearth/api"
)

// issueToken returns a new token, and its header as sendRequest takes it.
func (s *testServer) issueToken(request object) (issued api.IssuedToken, header []string) {
	s.t.Helper()
	issued = decodeJSON[api.IssuedToken](s, s.doRequest(201, "POST /tokens", request))
	return issued, []string{"Authorization", "Bearer " + issued.Token}
}

// startUpload sends the first bytes of a body. finishUpload sends the rest and returns the status.
func (s *testServer) startUpload(route, token, prefix string) (finishUpload func(suffix string) int) {
	method, path, _ := strings.Cut(route, " ")
	body, bodyWriter := io.Pipe()
	request, _ := http.NewRequest(method, "http://localhost"+path, body) // the URL is valid
	request.Header.Set("Authorization", "Bearer "+token)
	status := make(chan int, 1)
	go func() {
		defer close(status)
		if response, err := s.client.Do(request); err == nil {
			_ = response.Body.Close()
			status <- response.StatusCode
		}
	}()
	_, _ = io.WriteString(bodyWriter, prefix) // a failure shows in the status
	synctest.Wait()
	return func(suffix string) int {
		_, _ = io.WriteString(bodyWriter, suffix)
		_ = bodyWriter.Close()
		return <-status
	}
}

func TestRevocationAndExpiryEndStreamsAndWaits(t *testing.T) {
	for _, cause := range []string{"revoked", "expired"} {
		runScripted(t, runDefaultModel, serverConfig{}, func(t *testing.T, server *testServer) {
			issued, header := server.issueToken(object{"owner": "ann", "expiresIn": 60})
			_, otherHeader := server.issueToken(object{"owner": "ann"})
			stream := server.startPausedTurn("a", header...)
			otherStream := server.openStream("GET "+stream.turnPath()+"/events", nil, otherHeader...)
			waitResponse := make(chan *http.Response)
			go func() { waitResponse <- server.sendRequest("GET "+stream.turnPath()+"?wait=300", nil, header...) }()
			synctest.Wait()

			expectedEnd := *issued.ExpiresAt
			if cause == "revoked" {
				expectedEnd = time.Now()
				server.doRequest(204, "DELETE /tokens/"+issued.Id, nil)
			}
			problem := decodeJSON[api.Problem](server, server.readBody(<-waitResponse, 401))
			assertTrue(t, strings.Contains(problem.Detail, cause), "the detail %q does not say %s", problem.Detail, cause)
			_, err := io.ReadAll(stream.body)
			assertTrue(t, err != nil && time.Since(expectedEnd).Abs() < time.Second, "the stream ended with %v, %v after the token", err, time.Since(expectedEnd))
			server.assertAPIError(401, "unauthorized", "GET "+stream.turnPath()+"/events?access_token="+issued.Token, nil, "Authorization", "")

			close(server.engine.release)
			assertEqual(t, "the turn's status", otherStream.readToEnd().Status, "completed")
		})
	}
}

func TestDeleteOwnerIsABarrier(t *testing.T) {
	runScripted(t, runDefaultModel, serverConfig{}, func(t *testing.T, server *testServer) {
		const owner = "team/ann%41"
		issued, header := server.issueToken(object{"owner": owner})
		_, neighbourHeader := server.issueToken(object{"owner": "team/annA"})
		server.completeTurn("a", "main")
		server.postAndWait("/sessions/a/turns", newTextObject("neighbour"), neighbourHeader...)
		server.startPausedTurn("a", header...)
		finishUpload := server.startUpload("PUT /sessions/late", issued.Token, `{"title":`)

		server.doRequest(204, "DELETE /owners/"+url.PathEscape(owner), nil)
		assertEqual(t, "status of the request that began earlier", finishUpload(`"late"}`), 401)
		for key := range server.scriptedEngine().CachedPrompts() {
			assertTrue(t, key.Owner != owner, "the KV cache still has %+v", key)
		}
		assertEqual(t, "tokens", len(decodeJSON[api.TokenList](server, server.doRequest(200, "GET /tokens", nil)).Tokens), 1)
		_, header = server.issueToken(object{"owner": owner})
		assertEqual(t, "sessions", len(decodeJSON[api.SessionList](server, server.doRequest(200, "GET /sessions", nil, header...)).Sessions), 0)
		server.doRequest(200, "GET /sessions/a", nil, neighbourHeader...)

		server.doRequest(204, "DELETE /sessions", nil) // the main token is one owner among the others
		server.doRequest(200, "GET /sessions/a", nil, neighbourHeader...)
		server.assertAPIError(400, "invalid_request", "DELETE /owners/%20", nil)
	})
}

func TestOneOwnerCannotExhaustTheReaders(t *testing.T) {
	runScripted(t, runDefaultModel, serverConfig{}, func(t *testing.T, server *testServer) {
		const maxOwnerReaders = 256
		_, header := server.issueToken(object{"owner": "ann"})
		_, otherHeader := server.issueToken(object{"owner": "bob"})
		stream := server.startPausedTurn("a", header...)
		for range maxOwnerReaders - 1 {
			server.openStream("GET "+stream.turnPath()+"/events", nil, header...)
		}
		server.assertAPIError(429, "queue_full", "GET "+stream.turnPath()+"/events", nil, header...)
		assertEqual(t, "ann's readers", decodeJSON[api.Status](server, server.doRequest(200, "GET /status", nil, header...)).Sessions.Readers, maxOwnerReaders)
		assertEqual(t, "the main owner's readers", server.fetchStatus().Sessions.Readers, 0)
		assertEqual(t, "bob's turn", server.postAndWait("/sessions/a/turns", newTextObject("hi"), otherHeader...).Status, "completed")
	})
}

func TestOneOwnerCannotExhaustTheBodyBudget(t *testing.T) {
	runScripted(t, runDefaultModel, serverConfig{}, func(t *testing.T, server *testServer) {
		issued, header := server.issueToken(object{"owner": "ann"})
		_, otherHeader := server.issueToken(object{"owner": "bob"})
		largeBody := "{" + strings.Repeat(" ", 128<<10) + "}"
		finishUpload := server.startUpload("PUT /sessions/stalled", issued.Token, largeBody[:100<<10])
		server.assertAPIError(503, "overloaded", "PUT /sessions/second", largeBody, header...)
		server.doRequest(201, "PUT /sessions/small", nil, header...)
		server.doRequest(201, "PUT /sessions/second", largeBody, otherHeader...)
		assertEqual(t, "status of the stalled upload", finishUpload("}"), 201)
		for index := range 2 {
			server.doRequest(201, fmt.Sprint("PUT /sessions/later", index), largeBody, header...)
		}
	})
}
