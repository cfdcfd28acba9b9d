//go:build linux

package reliability

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"hearth/test/binary"
	"hearth/test/reliability/probe"
	"hearth/test/testutil"
)

// readProcessStat returns a process's state and parent, or "" if there is no such process.
func readProcessStat(pid int) (state string, parentPid int) {
	data, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	_, _ = fmt.Sscan(string(data[strings.LastIndexByte(string(data), ')')+1:]), &state, &parentPid)
	return state, parentPid
}

func isProcessAlive(pid int) bool {
	state, _ := readProcessStat(pid)
	return state != "" && state != "Z"
}

// listDescendants maps the id of each descendant of rootPid to its command line.
func listDescendants(t *testing.T, rootPid int) map[int]string {
	commandLines := map[int]string{}
	for _, entry := range testutil.Must(os.ReadDir("/proc"))(t) {
		pid, _ := strconv.Atoi(entry.Name()) // 0 for an entry that is not a process
		for ancestorPid := pid; ancestorPid > 1; {
			if _, ancestorPid = readProcessStat(ancestorPid); ancestorPid == rootPid {
				commandLine, _ := os.ReadFile(filepath.Join("/proc", entry.Name(), "cmdline")) // the process may have exited
				commandLines[pid] = string(commandLine)
			}
		}
	}
	return commandLines
}

// writeAgentIgnoringSIGTERM writes an agent file whose MCP server ignores SIGTERM,
// starts a child process, and keeps running after its stdin closes.
func writeAgentIgnoringSIGTERM(t *testing.T) string {
	script := writeTempFile(t, "ignores-sigterm", fmt.Sprintf("#!/bin/sh\ntrap '' TERM HUP\nsleep 300 &\n'%s'\nwait\n", testutil.Must(buildOrdersServer())(t)))
	return writeTempFile(t, "agent.yaml", "mcpServers:\n  orders:\n    command: "+script+"\n    tools: [get_order]\n")
}

// startAsSidecar starts Hearth as a sidecar. The app is the only holder of its standard input.
func startAsSidecar(t *testing.T, env []string, args ...string) (client *probe.Client, appPid int) {
	appCommand := exec.Command("sleep", "300")
	hearthCommand := exec.Command(testutil.Must(buildHearth())(t), append(args, "--addr", "127.0.0.1:0", "--no-auth", "--exit-with-stdin")...)
	hearthCommand.Env, hearthCommand.Stdin = slices.Concat(os.Environ(), []string{runtimeSourceVariable}, env), testutil.Must(appCommand.StdoutPipe())(t)
	stdout := testutil.Must(hearthCommand.StdoutPipe())(t)
	for _, cmd := range []*exec.Cmd{appCommand, hearthCommand} {
		testutil.RequireNoError(t, cmd.Start())
		t.Cleanup(func() { _, _ = cmd.Process.Kill(), cmd.Wait() }) // it has exited already, unless the test failed
	}
	server := &binary.Server{Pid: hearthCommand.Process.Pid}
	testutil.RequireNoError(t, json.NewDecoder(stdout).Decode(server))
	return probe.New(server, requestTimeout), appCommand.Process.Pid
}

func TestNoChildProcessOutlivesHearth(t *testing.T) {
	for _, termination := range []string{"kill -9 the app", "kill -9 Hearth", "SIGTERM"} {
		t.Run(termination, func(t *testing.T) {
			t.Parallel()
			tempDirectory := createShortTempDirectory(t)
			client, appPid := startAsSidecar(t, []string{"TMPDIR=" + tempDirectory}, buildRuntimeArgs(t, "--agent", writeAgentIgnoringSIGTERM(t), "--chat-template", toolTemplatePath)...)
			if !probe.WaitUntil(requestTimeout, func() bool {
				status := testutil.Must(client.FetchStatus())(t)
				return status.Model.State == "ready" && status.McpServers[0].State == "ready"
			}) {
				t.Fatalf("not ready: %s", testutil.Must(client.DoRequest("GET /status", nil))(t))
			}
			stream := testutil.Must(client.OpenStream("POST /sessions/a/turns", object{"text": "Write a very long story about a dragon."}))(t)
			defer stream.Close()
			processTree := listDescendants(t, client.Pid)
			assertContains(t, fmt.Sprint(processTree), "llama-server", "ignores-sigterm", "sleep")
			processTree[client.Pid] = "hearth"

			switch termination {
			case "kill -9 the app":
				sendSignal(t, appPid, syscall.SIGKILL)
			case "kill -9 Hearth":
				sendSignal(t, client.Pid, syscall.SIGKILL)
			default:
				sendSignal(t, client.Pid, syscall.SIGTERM)
			}
			assertMaxDuration(t, 2*responseTimeout, "exit of all processes", func() {
				for pid, commandLine := range processTree {
					if !probe.WaitUntil(2*responseTimeout, func() bool { return !isProcessAlive(pid) }) {
						t.Errorf("process %d is still running: %q", pid, commandLine)
						sendSignal(t, pid, syscall.SIGKILL)
					}
				}
			})
			if temporaryFiles := testutil.Must(os.ReadDir(tempDirectory))(t); len(temporaryFiles) > 0 {
				t.Errorf("expected an empty temporary directory, got %v", temporaryFiles)
			}
		})
	}
}

func TestSIGTERMCancelsRunningTurns(t *testing.T) {
	t.Parallel()
	client := startWithMockEngine(t)
	var streams []*probe.Stream
	for _, turn := range []struct{ route, text, awaitedEvent string }{
		{"POST /sessions/a/turns", "count 1000 50", "text_message"},
		{"POST /sessions/a/turns", "Hello", "progress"},
		{"POST /sessions/b/turns", "call look {}", "function_call"},
		{"POST /single-turn", "count 1000 50", "text_message"},
	} {
		stream := testutil.Must(client.OpenStream(turn.route, object{"text": turn.text, "tools": clientTools}))(t)
		testutil.Must(stream.ReadUntil(turn.awaitedEvent))(t)
		streams = append(streams, stream)
	}
	sendRequestHeaders(t, client, "PUT /sessions/slow", 100) // a client that never sends its body

	sendSignal(t, client.Pid, syscall.SIGTERM)
	assertMaxDuration(t, 2*responseTimeout, "shutdown", func() {
		for _, stream := range streams {
			if finishEvent := testutil.Must(stream.ReadToEnd())(t); finishEvent.Status != "cancelled" {
				t.Errorf("expected status cancelled, got %s", finishEvent.Data)
			}
		}
		testutil.RequireNoError(t, client.Wait())
	})
}
