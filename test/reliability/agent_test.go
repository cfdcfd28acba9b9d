//go:build linux

package reliability

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"hearth/test/testutil"
)

func TestTwoAgentsWithOneNameAreRejected(t *testing.T) {
	directory, path := t.TempDir(), filepath.Join(t.TempDir(), "other.yaml")
	testutil.RequireNoError(t, os.WriteFile(filepath.Join(directory, "shop.yaml"), []byte("instructions: Sell."), 0o600))
	testutil.RequireNoError(t, os.WriteFile(path, []byte("name: shop"), 0o600))
	output, err := exec.Command(testutil.Must(buildHearth())(t), "--agent", directory, "--agent", path).CombinedOutput()
	if err == nil || !strings.Contains(string(output), `the agent "shop" is already defined by`) {
		t.Errorf("error = %v, output = %s", err, output)
	}
}

func TestRequiredMCPServerFailsTheTurnWithItsStderr(t *testing.T) {
	path := filepath.Join(t.TempDir(), "agent.yaml")
	const agentFile = "mcpServers: {shop: {command: sh, args: [-c, 'echo no database >&2; exit 1'], tools: [refund], required: true}}"
	testutil.RequireNoError(t, os.WriteFile(path, []byte(agentFile), 0o600))
	turn := runShortTurn(t, startWithMockEngine(t, "--agent", path), "a", "hi")
	if turn.Error == nil || turn.Error.Code != "mcp_server_unavailable" || !strings.HasSuffix(turn.Error.Detail, "no database") {
		t.Errorf("status = %s, error = %+v", turn.Status, turn.Error)
	}
}
