package behaviour

import (
	"net/url"
	"testing"

	"hearth/api"
	"hearth/internal/engine/enginetest"
)

func (s *testServer) searchSessions(query string, headers ...string) (results []string) {
	s.t.Helper()
	for _, summary := range decodeJSON[api.SessionList](s, s.doRequest(200, "GET /sessions?q="+url.QueryEscape(query), nil, headers...)).Sessions {
		results = append(results, summary.Id+": "+*summary.Snippet)
	}
	return results
}

func TestSearchFindsTitlesAndMessagesInAnyScript(t *testing.T) {
	runScripted(t, enginetest.NewTextModel("Noted."), serverConfig{}, func(t *testing.T, server *testServer) {
		server.completeTurn("japanese", "来週東京タワーに行きます")
		server.completeTurn("bengali", "আমি ঢাকায় থাকি")
		server.completeTurn("english", "hello")
		secret := server.completeTurn("english", `Is "NEAR" a keyword in Dublin?`)
		server.doRequest(200, "PATCH /sessions/bengali", object{"title": "Dublin or Dhaka"})
		for query, expected := range map[string][]string{
			"東京":             {"japanese: 来週東京タワーに行きます"},
			"ঢাকা":           {"bengali: আমি ঢাকায় থাকি"},
			"DUBL":           {`english: Is "NEAR" a keyword in Dublin?`, "bengali: Dublin or Dhaka"},
			`"near (keyword`: {`english: Is "NEAR" a keyword in Dublin?`},
			"hello NOT":      {"english: hello"}, // NOT is the start of the answer
			"hello AND":      nil,
			"*":              nil,
		} {
			assertEqual(t, "the results of "+query, server.searchSessions(query), expected)
		}
		_, otherOwner := server.issueToken(object{"owner": "ann"})
		assertEqual(t, "another owner's results", server.searchSessions("Dublin", otherOwner...), nil)

		server.doRequest(200, "POST /sessions/english/rewind", object{"turnId": secret.TurnId})
		server.doRequest(200, "PATCH /sessions/bengali", object{"title": ""})
		assertEqual(t, "the results after a rewind and a rename", server.searchSessions("Dublin"), nil)
	})
}
