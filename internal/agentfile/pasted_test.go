package agentfile

import (
	"os"
	"path/filepath"
	"reflect"
	"testing"
	"time"

	"hearth/internal/tools/mcp"
	"hearth/test/testutil"
)

func TestServersPastedFromOtherClients(t *testing.T) {
	workspace := t.TempDir()
	dir, home := filepath.Join(workspace, ".vscode"), testutil.Must(os.UserHomeDir())(t)
	testutil.RequireNoError(t, os.Mkdir(dir, 0o700))
	testutil.RequireNoError(t, os.WriteFile(filepath.Join(workspace, ".env"), []byte("\uFEFF# keys\r\nA=from file\r\nexport B=\"2\"\r\n"), 0o600))
	t.Setenv("NOTES", "/notes")
	for client, c := range map[string]struct {
		text     string
		expected []mcp.Config
	}{
		"Claude Desktop": {
			`{"globalShortcut":"","mcpServers":{"files":{"command":"npx","args":["-y","${NOTES}/a","${HEARTH_TEST_UNSET:-x}"]},
			"remote":{"command":"npx","args":["Authorization:${AUTH}"],"env":{"AUTH":"Bearer t"}}}}`,
			[]mcp.Config{
				{Name: "files", Command: "npx", Dir: dir, Args: []string{"-y", "/notes/a", "x"}, Variables: map[string]string{"NOTES": "/notes"}},
				{Name: "remote", Command: "npx", Dir: dir, Args: []string{"Authorization:Bearer t"}, Env: map[string]string{"AUTH": "Bearer t"}},
			},
		},
		"VS Code": {
			"// comment\n{\n\t\"inputs\": [],\n\t\"servers\": {\n\t\t/* two */ \"a\": {\"type\": \"stdio\", \"command\": \"./run\", \"cwd\": \"${workspaceFolder}\", " +
				`"envFile": "${workspaceFolder}${/}.env", "env": {"A": 1, "C": null}, "dev": {"watch": "*"},},
				"b": {"type": "http", "url": "https://example.com/mcp", "gallery": true}},} // end`,
			[]mcp.Config{
				{Name: "a", Command: filepath.Join(workspace, "run"), Dir: workspace, Env: map[string]string{"A": "1", "B": "2"}},
				{Name: "b", URL: "https://example.com/mcp"},
			},
		},
		"Cursor": {
			`{"mcpServers":{"a":{"command":"${userHome}/bin/a","env":{"N":"${env:NOTES}"}},"b":{"type":"sse","url":"http://example.com/sse","env":{},"args":[]}}}`,
			[]mcp.Config{
				{Name: "a", Command: home + "/bin/a", Dir: dir, Env: map[string]string{"N": "/notes"}},
				{Name: "b", URL: "http://example.com/sse", IsSSE: true, Env: map[string]string{}},
			},
		},
		"Cline": {
			`{"mcpServers":{"a":{"transportType":"stdio","command":"a","disabled":false,"timeout":60,"autoApprove":["x"],"alwaysAllow":[],"disabledTools":["y"]},
			"off":{"command":"b","args":["${HEARTH_TEST_UNSET}"],"disabled":true},"c":{"type":"streamableHttp","url":"http://example.com"}}}`,
			[]mcp.Config{
				{Name: "a", Command: "a", Dir: dir, Timeout: time.Minute, Trusted: []string{"x"}, ExcludedTools: []string{"y"}},
				{Name: "c", URL: "http://example.com"},
			},
		},
		"Gemini CLI": {
			`{"mcpServers":{"a":{"httpUrl":"http://example.com","timeout":30000,"trust":false,"includeTools":["x"],"description":"A."}}}`,
			[]mcp.Config{{Name: "a", URL: "http://example.com", Timeout: 30 * time.Second, Tools: []string{"x"}}},
		},
		"JSON inside YAML": {
			"instructions: Hi.\n\"mcpServers\": {\n  \"a\": {\"command\": \"a\", \"cwd\": \"~\", \"required\": true, \"startTimeout\": \"2m\",\n" +
				"    \"tools\": [\"read_*\", \"github/list\"], \"trusted\": [\"read_file\"]}\n}\n",
			[]mcp.Config{{
				Name: "a", Command: "a", Dir: home, Required: true, StartTimeout: 2 * time.Minute,
				Tools: []string{"read_*", "github/list"}, Trusted: []string{"read_file"},
			}},
		},
	} {
		if file, err := loadText(t, dir, c.text); err != nil || !reflect.DeepEqual(file.MCPServers, c.expected) {
			t.Errorf("%s: %v\n  actual %+v\nexpected %+v", client, err, file.MCPServers, c.expected)
		}
	}
}

func TestParseDuration(t *testing.T) {
	for text, expected := range map[string]time.Duration{
		"3d": 72 * time.Hour, "1d12h": 36 * time.Hour, "0.5d": 12 * time.Hour, "90s": 90 * time.Second,
		"d": 0, "-1d": 0, "1d-2h": 0, "nand": 0, "1e9d": 0, "365d1s": 0, "3": 0,
	} {
		if actual := parseDuration(text); actual != expected {
			t.Errorf("parseDuration(%q) = %s, expected %s", text, actual, expected)
		}
	}
}
