package behaviour

import (
	"encoding/json"
	"flag"
	"net/url"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"hearth/api"
	"hearth/internal/agent"
	"hearth/internal/engine/enginetest"
	"hearth/internal/storage/sqlite"
	"hearth/internal/storage/storagetest"
	"hearth/internal/tools"
	"hearth/test/testutil"
)

// testdata/databases has a directory for each released schema version, with a
// database whose key is storagetest.Key and what its server returned. None ever changes.

var newFixtureName = flag.String("write-database", "", "the name of a directory to add to testdata/databases")

// databaseManifest describes the database of a fixture.
type databaseManifest struct {
	Sessions     map[string]api.Session // the main token's, by id
	KeyedTurnID  string
	Token        string // of the owner "ann"
	RevokedToken string
}

func startFixtureServer(t *testing.T, directory string) *testServer {
	t.Cleanup(func() { time.Sleep(time.Second) })
	refund := newServerTool(t, "refund", true, newConstantHandler(`"refunded"`))
	config := serverConfig{agent: agent.Config{Tools: []*tools.Tool{refund}, ClientTimeout: 72 * time.Hour, Summarize: true}}
	config.sessions.Repository = storagetest.OpenDirectory(t, directory)
	return startServer(t, enginetest.New(1024, newCallingModel(newCallOutput("refund", `{}`))), config)
}

func writeDatabaseFixture(t *testing.T, fixtureDirectory string) {
	directory := t.TempDir()
	server := startFixtureServer(t, directory)
	manifest := databaseManifest{Sessions: map[string]api.Session{}}
	server.doRequest(201, "PUT /sessions/configured", object{"title": "返品 ফেরত", "metadata": object{"pinned": true}, "instructions": "Be brief.", "tools": []any{orderTool}})
	manifest.KeyedTurnID = server.postAndWait("/sessions/configured/turns", newTextObject("東京の猫 and বাংলাদেশ"), "Idempotency-Key", "k").TurnId
	approved := server.postAndWait("/sessions/configured/turns", newTextObject("go"))
	server.submitToolResults(approved, object{"callId": approved.PendingCalls[0].CallId, "approved": true})
	for server.completeTurn("compacted", "hi"); server.fetchSession("compacted").DroppedTurns == 0; synctest.Wait() {
		server.completeTurn("compacted", generateFillerText(60))
	}
	server.postAndWait("/sessions/waiting/turns", newTextObject("go"))
	issued, header := server.issueToken(object{"owner": "ann"})
	server.postAndWait("/sessions/private/turns", newTextObject("Ann's note"), header...)
	revoked, _ := server.issueToken(object{"owner": "ann"})
	server.doRequest(204, "DELETE /tokens/"+revoked.Id, nil)
	manifest.Token, manifest.RevokedToken = issued.Token, revoked.Token
	for _, id := range server.listSessionIDs() {
		manifest.Sessions[id] = server.fetchSession(id)
	}
	server.manager.Close()

	testutil.RequireNoError(t, os.MkdirAll(fixtureDirectory, 0o755))
	testutil.Must(sqlite.Backup(directory, storagetest.Key, sqlite.DatabasePath(fixtureDirectory)))(t)
	data := testutil.Must(json.MarshalIndent(manifest, "", "  "))(t)
	testutil.RequireNoError(t, os.WriteFile(filepath.Join(fixtureDirectory, "manifest.json"), append(data, '\n'), 0o644))
}

func TestDatabasesOfEverySchemaVersionOpenWhole(t *testing.T) {
	const root = "testdata/databases"
	if *newFixtureName != "" {
		synctest.Test(t, func(t *testing.T) { writeDatabaseFixture(t, filepath.Join(root, *newFixtureName)) })
	}
	fixtures := testutil.Must(os.ReadDir(root))(t)
	assertTrue(t, len(fixtures) > 0, "%s is empty", root)
	for _, fixture := range fixtures {
		t.Run(fixture.Name(), func(t *testing.T) {
			// The clock of a bubble starts when the fixture was written, so no deadline has passed.
			synctest.Test(t, func(t *testing.T) { checkDatabaseFixture(t, filepath.Join(root, fixture.Name())) })
		})
	}
}

func checkDatabaseFixture(t *testing.T, fixtureDirectory string) {
	directory := t.TempDir()
	testutil.RequireNoError(t, os.CopyFS(directory, os.DirFS(fixtureDirectory)))
	time.Sleep(time.Hour)
	server := startFixtureServer(t, directory)
	manifest := decodeJSON[databaseManifest](server, testutil.Must(os.ReadFile(filepath.Join(directory, "manifest.json")))(t))
	assertEqual(t, "sessions", server.listSessionIDs(), []string{"waiting", "compacted", "configured"})
	for id, expected := range manifest.Sessions {
		// Encoding removes the indentation of the manifest's raw JSON.
		assertEqual(t, "session "+id, string(testutil.Must(json.Marshal(server.fetchSession(id)))(t)), string(testutil.Must(json.Marshal(expected))(t)))
	}
	countResults := func(query string, header ...string) int {
		return len(decodeJSON[api.SessionList](server, server.doRequest(200, "GET /sessions?q="+url.QueryEscape(query), nil, header...)).Sessions)
	}
	assertEqual(t, "search results", []int{countResults("猫 বাংলা"), countResults("返品"), countResults("note")}, []int{1, 1, 0})
	assertEqual(t, "ann's search results", countResults("note", "Authorization", "Bearer "+manifest.Token), 1)
	server.assertAPIError(401, "unauthorized", "GET /sessions", nil, "Authorization", "Bearer "+manifest.RevokedToken)
	retried := server.postAndWait("/sessions/configured/turns", newTextObject("東京の猫 and বাংলাদেশ"), "Idempotency-Key", "k")
	assertEqual(t, "the retry's turn", retried.TurnId, manifest.KeyedTurnID)

	waiting := *manifest.Sessions["waiting"].ActiveTurn
	server.submitToolResults(waiting, object{"callId": waiting.PendingCalls[0].CallId, "approved": true})
	assertEqual(t, "history", server.formatHistory("waiting"), []string{"USER go", "MODEL refund({})", `USER refund="refunded"`, "MODEL/completed done"})
	server.completeTurn("compacted", "again")
	server.doRequest(204, "DELETE /sessions/configured", nil)
	assertEqual(t, "search results after the delete", countResults("猫"), 0)
}
