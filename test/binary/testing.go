package binary

import (
	"testing"

	"hearth/test/testutil"
)

// StartMocked builds Hearth and runs it on the mock engine until the test ends.
func StartMocked(t testing.TB, args ...string) *Server {
	t.Helper()
	program, err := Build("./cmd/server")
	testutil.RequireNoError(t, err)
	engine, stop, err := StartMock()
	testutil.RequireNoError(t, err)
	t.Cleanup(stop)
	server, err := Start(program, nil, append([]string{"--engine-url", engine, "--model", "mock"}, args...)...)
	testutil.RequireNoError(t, err)
	t.Cleanup(server.Stop)
	return server
}
