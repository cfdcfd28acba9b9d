package mcp

import (
	"context"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"hearth/internal/tools"
)

func TestCancelDuringCall(t *testing.T) {
	for name, testCase := range map[string]struct {
		tool              string
		cause             error
		cancelAt, elapsed time.Duration
		expected          string
	}{
		"result within the grace period": {"refund", nil, time.Millisecond, time.Second, `"refunded"`},
		"no result":                      {"slow", nil, time.Second, 3 * time.Second, `{"error":"outcome_unknown"`},
		"result discarded":               {"slow", tools.ErrResultDiscarded, time.Second, time.Second, `{"error":"outcome_unknown"`},
		"before the call":                {"refund", nil, 0, 0, `{"error":"cancelled","executed":false`},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				servers := new(memoryServer).startServers(t, serveFake, Config{Tools: []string{testCase.tool}})
				ctx, cancel := context.WithTimeoutCause(t.Context(), testCase.cancelAt, testCase.cause)
				defer cancel()
				startTime := time.Now()
				if actual := callTool(ctx, t, servers, testCase.tool, "{}"); !strings.HasPrefix(string(actual.Body), testCase.expected) || time.Since(startTime) != testCase.elapsed {
					t.Errorf("result = %s after %s, expected %s after %s", actual.Body, time.Since(startTime), testCase.expected, testCase.elapsed)
				}
			})
		})
	}
}
