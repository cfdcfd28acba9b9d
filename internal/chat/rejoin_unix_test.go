//go:build unix

package chat_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/creack/pty"

	"hearth/api"
	"hearth/internal/chat"
	hearth "hearth/sdk/go"
	"hearth/test/binary"
	"hearth/test/testutil"
)

// terminal is a chat on a pseudo-terminal.
type terminal struct {
	t      *testing.T
	master *os.File
	done   chan error
}

func startTerminal(t *testing.T, server *binary.Server, session string) *terminal {
	master, slave, err := pty.Open()
	testutil.RequireNoError(t, err)
	timeout := time.AfterFunc(time.Minute, func() { _ = slave.Close() }) // fails a blocked waitForOutput
	t.Cleanup(func() {
		timeout.Stop()
		_ = master.Close()
		_ = slave.Close()
	})
	term := &terminal{t, master, make(chan error, 1)}
	go func() {
		term.done <- chat.Run(t.Context(), chat.Config{URL: server.URL, Token: server.Token, Session: session, In: slave, Out: slave})
	}()
	return term
}

func (term *terminal) waitForOutput(expected string) {
	term.t.Helper()
	var output strings.Builder
	for buffer := make([]byte, 1); !strings.HasSuffix(output.String(), expected); output.Write(buffer) {
		if _, err := term.master.Read(buffer); err != nil {
			term.t.Fatalf("no %q in %q: %v", expected, &output, err)
		}
	}
}

func (term *terminal) sendKeys(keys string) {
	_, err := term.master.WriteString(keys)
	testutil.RequireNoError(term.t, err)
}

func TestRejoinAnswersNothingByItself(t *testing.T) {
	ordersPath, err := binary.Build("./examples/orders/server")
	testutil.RequireNoError(t, err)
	agentPath := filepath.Join(t.TempDir(), "agent.yaml")
	agent := fmt.Sprintf("mcpServers: {orders: {command: %q, tools: [get_order]}, broken: {command: 'false', tools: [x]}}", ordersPath)
	testutil.RequireNoError(t, os.WriteFile(agentPath, []byte(agent), 0o600))
	server := binary.StartMocked(t, "--agent", agentPath)
	client, err := hearth.New(server.URL, server.Token)
	testutil.RequireNoError(t, err)

	startCall := func(session, text string) api.Turn {
		request := api.TurnRequest{Text: &text, Tools: &api.Tools{{Name: "pay", NeedsApproval: new(true)}}}
		turn, err := hearth.Decode[api.Turn](client.REST.RunTurnWait(t.Context(), session, nil, request))
		testutil.RequireNoError(t, err)
		return turn
	}
	answerCall := func(turn api.Turn, result map[string]any) {
		result["callId"] = turn.PendingCalls[0].CallId
		body, _ := json.Marshal(map[string]any{"results": []any{result}})
		res, err := client.REST.PostToolResultsWithBody(t.Context(), turn.SessionId, turn.TurnId, "application/json", strings.NewReader(string(body)))
		testutil.RequireNoError(t, hearth.Discard(res, err))
	}

	t.Run("a client call is left to its client", func(t *testing.T) {
		turn := startCall("client", "call pay {}")
		term := startTerminal(t, server, "client")
		term.waitForOutput("(mcp_server_unavailable)]")
		term.waitForOutput("Waiting for the client that runs pay")
		answerCall(turn, map[string]any{"response": "paid"})
		term.waitForOutput(`[pay returned "paid"]`)
	})

	t.Run("a server call needs an explicit answer", func(t *testing.T) {
		turn := startCall("server", `call get_order {"order":5013}`)
		quitting := startTerminal(t, server, "server")
		quitting.waitForOutput("Allow get_order? [y/n]")
		quitting.sendKeys("\r")
		quitting.waitForOutput("Allow get_order? [y/n]")
		quitting.sendKeys("\x04")
		testutil.RequireNoError(t, <-quitting.done)

		observing := startTerminal(t, server, "server")
		observing.waitForOutput("Allow get_order? [y/n]")
		answerCall(turn, map[string]any{"approved": true})
		observing.waitForOutput("[get_order returned")
		observing.waitForOutput("> ")
		observing.sendKeys("say next\r")
		observing.waitForOutput("\nnext")
	})

	t.Run("Ctrl-C at the question cancels the turn", func(t *testing.T) {
		startCall("cancel", `call get_order {"order":5013}`)
		term := startTerminal(t, server, "cancel")
		term.waitForOutput("Allow get_order? [y/n]")
		term.sendKeys("\x03")
		term.waitForOutput("[get_order did not run")
		term.waitForOutput("[Stopped.]")
	})
}
