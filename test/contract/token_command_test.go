package contract

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"hearth/api"
	"hearth/test/reliability/probe"
	"hearth/test/testutil"
)

func TestTokenCommand(t *testing.T) {
	admin := startServer(t, false)
	program := testutil.Must(buildServer())(t)
	runCommand := func(args ...string) (string, error) {
		cmd := exec.Command(program, append([]string{"token"}, args...)...)
		cmd.Env = append(os.Environ(), "HEARTH_URL="+admin.URL, "HEARTH_TOKEN="+admin.Token, "HEARTH_AGENT=agent.yaml")
		output, err := cmd.CombinedOutput()
		return strings.TrimSpace(string(output)), err
	}
	if printed := testutil.Must(runCommand())(t); printed != admin.Token {
		t.Errorf("hearth token prints %q, expected the main token", printed)
	}
	if printed := testutil.Must(runCommand("--token", "given"))(t); printed != "given" {
		t.Errorf("hearth token --token given prints %q", printed)
	}

	owner := withToken(admin, testutil.Must(runCommand("create", "ann", "--expires-in", "30d"))(t))
	if status := fetchJSON[api.Status](t, owner, "GET /status", nil); *status.Owner != "ann" {
		t.Errorf("the owner is %s, expected ann", *status.Owner)
	}
	_, row, _ := strings.Cut(testutil.Must(runCommand("list"))(t), "\n")
	fields := strings.Fields(row)
	if len(fields) != 5 || fields[1] != "ann" || fields[2] != "all" || fields[4] == "never" {
		t.Fatalf("the list has %q, expected one expiring token of ann for all agents", row)
	}
	if output, err := runCommand("revoke", owner.Token); err == nil || !strings.Contains(output, "hearth token list") {
		t.Errorf("revoking by secret prints %q (%v), expected an error", output, err)
	}
	testutil.Must(runCommand("revoke", fields[0]))(t)
	if _, err := owner.DoRequest("GET /status", nil); probe.ErrorCode(err) != "unauthorized" {
		t.Errorf("after the revocation, error = %v, expected unauthorized", err)
	}
	admin.Stop()
	if output, err := runCommand("list"); err == nil || !strings.Contains(output, "no server answers") {
		t.Errorf("without a server, the output is %q (%v)", output, err)
	}
}
