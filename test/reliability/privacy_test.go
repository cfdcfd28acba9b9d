//go:build linux

package reliability

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"hearth/test/reliability/probe"
	"hearth/test/testutil"
)

const toolTemplatePath = "../../examples/templates/chatml-tools.jinja"

// privacyFixture is a server with its own home directory, and a marker string to search for.
type privacyFixture struct {
	*probe.Client
	t                     *testing.T
	marker, homeDirectory string
	markerRoutes          []string // the routes that have returned the marker
}

func newPrivacyFixture(t *testing.T) (fixture *privacyFixture, env []string) {
	fixture = &privacyFixture{t: t, marker: "M" + rand.Text()[:9], homeDirectory: createShortTempDirectory(t)}
	for _, name := range []string{"HOME", "TMPDIR", "XDG_CACHE_HOME", "XDG_CONFIG_HOME", "XDG_STATE_HOME", "HEARTH_CACHE_DIR"} {
		env = append(env, name+"="+fixture.homeDirectory)
	}
	return fixture, env
}

func (f *privacyFixture) insertMarker(text string) string {
	return strings.ReplaceAll(text, "MARK", f.marker)
}

func (f *privacyFixture) sendWithMarker(route, body string) []byte {
	f.t.Helper()
	return testutil.Must(f.DoRequest(route, f.insertMarker(body)))(f.t)
}

// assertMarkerReturned asserts that each route returns the marker, as a control for assertNoLeaks.
func (f *privacyFixture) assertMarkerReturned(routes ...string) {
	f.t.Helper()
	for _, route := range routes {
		assertContains(f.t, string(f.sendWithMarker(route, "")), f.marker)
	}
	f.markerRoutes = append(f.markerRoutes, routes...)
}

// sendMarkerInEveryField sends the marker in every client-controlled field, on any engine.
func (f *privacyFixture) sendMarkerInEveryField() {
	const shortOutputOptions = `"options":{"maxOutputTokens":4}`
	const contents = `[{"role":"USER","parts":[{"text":"MARK"}]},
		{"role":"MODEL","parts":[{"functionCall":{"callId":"c","name":"look","args":{"q":"MARK"}}}]},
		{"role":"USER","parts":[{"functionResponse":{"callId":"c","name":"look","response":"MARK"}}]}]`
	f.sendWithMarker("PUT /sessions/a", `{"instructions":"MARK","tools":[{"name":"look","description":"MARK"}],"history":`+contents+`}`)
	f.sendWithMarker("PUT /sessions/a/draft", `{"text":"MARK"}`)
	stream := testutil.Must(f.OpenStream("POST /sessions/a/turns", f.insertMarker(`{"text":"MARK","options":{"maxOutputTokens":4,"toolChoice":"none"}}`), "Idempotency-Key", f.marker))(f.t)
	testutil.Must(stream.ReadToEnd())(f.t)
	f.sendWithMarker(stream.FormatRoute("GET", "/events?access_token="+f.Token), "")
	f.sendWithMarker("POST /sessions/a/fork", `{"newId":"b"}`)
	f.sendWithMarker(f.insertMarker("POST /sessions/MARK/turns/wait"), `{"text":"MARK",`+shortOutputOptions+`}`)
	f.sendWithMarker("POST /single-turn/wait", `{"text":"MARK",`+shortOutputOptions+`}`)
	f.sendWithMarker("POST /generate/wait", `{"sessionId":"a","contents":[{"role":"USER","parts":[{"text":"MARK"}]}],`+shortOutputOptions+`}`)
	f.sendWithMarker("POST /count-tokens", `{"contents":`+contents+`}`)
	f.assertMarkerReturned("GET /sessions", "GET /sessions/a", "GET /sessions/b")
	f.markerRoutes = append(f.markerRoutes, stream.FormatRoute("GET", ""), stream.FormatRoute("GET", "/events"))

	for _, request := range [][]string{
		{"POST /sessions/a/turns", `{"text":"MARK`},
		{"POST /sessions/a/turns", `{"MARK":"MARK"}`},
		{"POST /sessions/a/turns", `{"text":"Hi","ifBusy":"MARK"}`},
		{"POST /sessions/a/turns", `{"text":"Hi","responseSchema":{"$ref":"#/MARK"}}`},
		{"POST /sessions/a/turns", `{"text":"` + strings.Repeat("MARK 1", 3000) + `"}`},
		{"POST /sessions/a/turns", `{"text":"Hi"}`, "Last-Event-ID", f.marker + ":1"},
		{"POST /sessions/a/turns", `{"text":"MARK"}`, "Authorization", "Bearer " + f.Token + f.marker},
		{"POST /sessions/a/turns", `{"text":"MARK"}`, "Origin", "http://" + f.marker},
		{"PUT /sessions/c", `{"history":[{"role":"MARK","parts":[]}]}`},
		{"GET /MARK?MARK&access_token=" + f.Token, ""},
		{"GET /sessions?pageSize=MARK", ""},
		{"MARK /sessions", ""},
	} {
		if _, err := f.DoRequest(f.insertMarker(request[0]), f.insertMarker(request[1]), request[2:]...); probe.ErrorCode(err) == "" {
			f.t.Errorf("%.200s: expected an API error, got %v", request, err)
		}
	}
}

// assertNoLeaks deletes the sessions, stops Hearth, and searches responses, logs and files at each stage.
func (f *privacyFixture) assertNoLeaks() {
	f.assertNoSecrets("/metrics", f.sendWithMarker("GET /metrics", ""))
	f.assertNoSecrets("/status", f.sendWithMarker("GET /status", ""))
	f.assertNoFiles()
	for _, sessionID := range []string{"a", "b", f.marker} {
		f.sendWithMarker("DELETE /sessions/"+sessionID, "")
	}
	for _, isRecreated := range []bool{false, true} {
		if isRecreated {
			f.sendWithMarker("PUT /sessions/a", "")
		} else if status := testutil.Must(f.FetchStatus())(f.t); status.Sessions.Bytes != 0 || status.Cache.WarmSessions != 0 {
			f.t.Errorf("after DELETE: %+v, %+v", status.Sessions, status.Cache)
		}
		for _, route := range f.markerRoutes {
			body, err := f.DoRequest(route, nil)
			f.assertNoSecrets(route, fmt.Append(body, err))
		}
	}
	f.Stop()
	f.assertNoSecrets("the log", []byte(f.Stderr()))
	f.assertNoFiles()
}

func (f *privacyFixture) assertNoSecrets(location string, text []byte) {
	f.t.Helper()
	for secretName, secret := range map[string]string{"marker": f.marker, "token": f.Token} {
		if offset := bytes.Index(text, []byte(secret)); offset >= 0 {
			f.t.Errorf("%s contains the %s: %.300s", location, secretName, text[max(offset-100, 0):])
		}
	}
}

// assertNoFiles fails on any file, because a snapshot holds a conversation as token ids.
func (f *privacyFixture) assertNoFiles() {
	testutil.RequireNoError(f.t, filepath.WalkDir(f.homeDirectory, func(path string, entry fs.DirEntry, err error) error {
		f.assertNoSecrets("a file's name", []byte(path))
		if err == nil && entry.Type().IsRegular() {
			f.t.Errorf("%s was written", path)
		}
		return err
	}))
}

func TestPrivacyAtEveryLogLevel(t *testing.T) {
	for _, level := range []string{"debug", "info", "warn", "error"} {
		t.Run(level, func(t *testing.T) {
			t.Parallel()
			fixture, env := newPrivacyFixture(t)
			ordersPath := testutil.Must(buildOrdersServer())(t)
			agentPath := writeTempFile(t, "agent.yaml", "mcpServers:\n  orders:\n    command: "+ordersPath+"\n    tools: [refund_item]\n    trusted: [refund_item]\n")
			fixture.Client = startHearth(t, env, buildRemoteEngineArgs(testutil.Must(startSharedMock())(t), "--log-level", level, "--agent", agentPath)...)
			fixture.sendMarkerInEveryField()

			fixture.sendWithMarker("POST /sessions/a/turns/wait", `{"text":"call refund_item {\"order\":7,\"sku\":\"MARK\"}"}`)
			fixture.sendWithMarker("POST /sessions/a/turns/wait", `{"text":"call MARK {\"MARK\":"}`)
			assertContains(t, string(fixture.sendWithMarker("POST /sessions/a/turns/wait", `{"text":"say MARK","responseSchema":{"type":"object"}}`)), "schema_mismatch")
			stream := testutil.Must(fixture.OpenStream("POST /sessions/a/turns", fixture.insertMarker(`{"text":"call look {\"q\":\"MARK\"}"}`)))(t)
			callEvent := testutil.Must(stream.ReadUntil("function_call"))(t)
			fixture.sendWithMarker(stream.FormatRoute("POST", "/tool-results"), `{"results":[{"callId":"`+callEvent.CallID+`","response":"MARK"}]}`)
			testutil.Must(stream.ReadToEnd())(t)
			fixture.assertMarkerReturned(stream.FormatRoute("GET", ""), stream.FormatRoute("GET", "/events"))
			fixture.assertNoLeaks()
			if level == "debug" {
				assertContains(t, fixture.Stderr(), "/sessions/{id}/turns", "schema_mismatch")
			}
		})
	}
}

func TestPrivacyWhenTheEngineQuotesThePrompt(t *testing.T) {
	t.Parallel()
	fixture, env := newPrivacyFixture(t)
	engine := startFaultyEngine(t, newStaticHandler(500, fixture.insertMarker(`{"error":"cannot read MARK"}`)))
	fixture.Client = startHearth(t, env, buildRemoteEngineArgs(engine.URL, "--log-level", "debug")...)
	turn := runShortTurn(t, fixture.Client, "a", fixture.insertMarker("MARK break"))
	fixture.assertMarkerReturned("GET /sessions/a/turns/" + turn.TurnId)
	fixture.assertNoLeaks()
}

func TestPrivacyOnTheRealRuntime(t *testing.T) {
	t.Parallel()
	pullCommand := exec.Command(testutil.Must(buildHearth())(t), "pull", "--runtime-only")
	pullCommand.Env = append(os.Environ(), runtimeSourceVariable)
	testutil.Must(pullCommand.Output())(t)
	fixture, env := newPrivacyFixture(t)
	testutil.RequireNoError(t, os.Symlink(filepath.Join(resolveCacheDirectory(t), "runtime"), filepath.Join(fixture.homeDirectory, "runtime")))
	startTime := time.Now()
	fixture.Client = startWithTestModel(t, env, "--log-level", "debug", "--chat-template", toolTemplatePath, "--parallel", "1")
	workingDirectory := testutil.Must(os.Readlink(fmt.Sprintf("/proc/%d/cwd", findRuntimePid(fixture.Client))))(t)
	fixture.sendMarkerInEveryField()
	if cache := testutil.Must(fixture.FetchStatus())(t).Cache; cache.Snapshots == 0 {
		t.Errorf("no snapshot was taken: %+v", cache)
	}
	fixture.assertNoLeaks()
	for _, entry := range testutil.Must(os.ReadDir(workingDirectory))(t) {
		if testutil.Must(entry.Info())(t).ModTime().After(startTime) {
			t.Errorf("the runtime wrote %s in %s", entry.Name(), workingDirectory)
		}
	}
}
