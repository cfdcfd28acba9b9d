//go:build interop

package mcp

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"hearth/internal/proc"
)

// TestReferenceServers installs the servers together, since they share most of their dependencies.
func TestReferenceServers(t *testing.T) {
	const packagePrefix = "@modelcontextprotocol/server-"
	tests := map[string]func(t *testing.T, script string){"filesystem": testFilesystem, "memory": testMemory, "everything": testEverything}
	directory := t.TempDir()
	args := []string{"install", "--prefix", directory, "--ignore-scripts", "--no-audit", "--no-fund"}
	for name := range tests {
		args = append(args, packagePrefix+name+"@2026.8.31")
	}
	if output, err := exec.Command("npm", args...).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			test(t, filepath.Join(directory, "node_modules", packagePrefix+name, "dist", "index.js"))
		})
	}
}

func testFilesystem(t *testing.T, script string) {
	directory := t.TempDir()
	config := Config{Command: "node", Args: []string{script, directory}, Tools: []string{"read_text_file", "read_media_file"}}
	servers := Start([]Config{config}, zerolog.Nop())
	defer servers.Close()
	for name, testCase := range map[string][2]string{
		"a.txt": {"read_text_file", `{"content":"lentils"}`},
		"a.png": {"read_media_file", "[image/png, 7 bytes, not shown]"},
		"a.bin": {"read_media_file", "[application/octet-stream, 7 bytes, not shown]"},
	} {
		path := filepath.Join(directory, name)
		if err := os.WriteFile(path, []byte("lentils"), 0o600); err != nil {
			t.Fatal(err)
		}
		body := string(callTool(t.Context(), t, servers, testCase[0], fmt.Sprintf(`{"path":%q}`, path)).Body)
		if strings.Count(body, testCase[1]) != 1 || strings.Contains(body, "bGVudGlscw") {
			t.Errorf("%s = %s, expected %s once and no base64", name, body, testCase[1])
		}
	}

	config.Args[1] = filepath.Join(directory, "absent")
	failedServers := Start([]Config{config}, zerolog.Nop())
	defer failedServers.Close()
	assertStatus(t, failedServers, Failed, config.Args[1])
}

func testMemory(t *testing.T, script string) {
	env := map[string]string{"MEMORY_FILE_PATH": filepath.Join(t.TempDir(), "memory.jsonl")}
	servers := Start([]Config{{Name: "home", Command: "node", Args: []string{script}, Env: env}}, zerolog.Nop(), "read_graph")
	defer servers.Close()
	assertResult(t, servers, "create_entities", `{"entities":[{"name":"soup","entityType":"dish","observations":["lentils"]}]}`, "soup")
	assertResult(t, servers, "home_read_graph", `{}`, "lentils")
	if status := servers.Status()[0]; status.Error != "" {
		t.Errorf("status = %+v", status)
	}
}

func testEverything(t *testing.T, script string) {
	callAllTools := func(t *testing.T, config Config) {
		config.Tools = []string{
			"echo", "get-sum", "get-tiny-image", "get-structured-content", "get-resource-links", "get-resource-reference",
			"get-annotated-message", "gzip-file-as-resource", "trigger-long-running-operation",
		}
		servers := Start([]Config{config}, zerolog.New(os.Stderr))
		defer assertReturnsBeforeTimeout(t, "Close", servers.Close)
		assertStatus(t, servers, Ready, "")
		if servers.Status()[0].Error != "" {
			t.Errorf("status = %+v", servers.Status())
		}
		assertResult(t, servers, "echo", `{"message":"é <b>"}`, "Echo: é <b>")
		assertResult(t, servers, "echo", `{}`, "error: message")
		assertResult(t, servers, "get-sum", `{"a":2,"b":3}`, "5")
		assertResult(t, servers, "get-tiny-image", `{}`, " bytes, not shown]")
		assertResult(t, servers, "get-structured-content", `{"location":"Chicago"}`, `{"temperature":`)
		assertResult(t, servers, "get-resource-links", `{"count":1}`, "resource_link")
		assertResult(t, servers, "trigger-long-running-operation", `{"duration":0.2,"steps":2}`, "completed")
	}
	t.Run("stdio", func(t *testing.T) { callAllTools(t, Config{Command: "node", Args: []string{script, "stdio"}}) })
	t.Run("http", func(t *testing.T) {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			t.Fatal(err)
		}
		address := listener.Addr().(*net.TCPAddr)
		if err := listener.Close(); err != nil {
			t.Fatal(err)
		}
		cmd := exec.Command("node", "--import", "./testdata/loopback.mjs", script, "streamableHttp")
		cmd.Env = append(proc.CleanEnv(), fmt.Sprint("PORT=", address.Port))
		server, err := proc.Start(cmd)
		if err != nil {
			t.Fatal(err)
		}
		defer server.Stop(0)
		for deadline := time.Now().Add(30 * time.Second); time.Now().Before(deadline); time.Sleep(50 * time.Millisecond) {
			if conn, err := net.Dial("tcp", address.String()); err == nil {
				_ = conn.Close()
				break
			}
		}
		callAllTools(t, Config{URL: "http://" + address.String() + "/mcp"})
	})
}
