package contract

import (
	"encoding/json"
	"strings"
	"sync"
	"testing"
	"time"

	"hearth/api"
	"hearth/test/binary"
	"hearth/test/reliability/probe"
	"hearth/test/testutil"
)

// startServer runs Hearth on the mock engine, and returns a client with the main token.
func startServer(t *testing.T, hasDataDirectory bool, flags ...string) *probe.Client {
	var environment []string
	if hasDataDirectory {
		flags, environment = append(flags, "--data-dir", t.TempDir()), []string{"HEARTH_DATA_KEY=" + strings.Repeat("5a", 32)}
	}
	return startServerWithEnvironment(t, environment, flags...)
}

var (
	buildServer = sync.OnceValues(func() (string, error) { return binary.Build("./cmd/server") })
	// startSharedEngine returns the URL of a mock engine that TestMain stops.
	startSharedEngine = sync.OnceValues(func() (string, error) {
		url, stop, err := binary.StartMock()
		stopSharedEngine = stop
		return url, err
	})
	stopSharedEngine func()
)

func TestMain(m *testing.M) {
	m.Run()
	if stopSharedEngine != nil {
		stopSharedEngine()
	}
}

func startServerWithEnvironment(t *testing.T, environment []string, flags ...string) *probe.Client {
	program, engineURL := testutil.Must(buildServer())(t), testutil.Must(startSharedEngine())(t)
	server := testutil.Must(binary.Start(program, environment, append(flags, "--engine-url", engineURL, "--model", "mock")...))(t)
	t.Cleanup(server.Stop)
	return probe.New(server, time.Minute)
}

func withToken(client *probe.Client, token string) *probe.Client {
	return &probe.Client{Server: &binary.Server{URL: client.URL, Token: token}, HTTPClient: client.HTTPClient}
}

func issueToken(t *testing.T, admin *probe.Client, request probe.Object) (*probe.Client, api.IssuedToken) {
	t.Helper()
	issued := fetchJSON[api.IssuedToken](t, admin, "POST /tokens", request)
	return withToken(admin, issued.Token), issued
}

func fetchJSON[T any](t *testing.T, client *probe.Client, route string, body any) T {
	t.Helper()
	return testutil.Must(probe.DoJSON[T](client, route, body))(t)
}

func marshalJSON(t *testing.T, value any) string {
	return string(testutil.Must(json.Marshal(value))(t))
}
