//go:build linux

package reliability

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"hearth/api"
	"hearth/test/binary"
	"hearth/test/reliability/probe"
	"hearth/test/testutil"
)

var dataKeyVariable = "HEARTH_DATA_KEY=" + strings.Repeat("5a", 32)

func TestKillsLoseNoMessageAndDoubleNoCall(t *testing.T) { runKillCycles(t, 15) }

// callCounter is an MCP server that outlives Hearth. mu guards counts, by the argument "id".
type callCounter struct {
	mu     sync.Mutex
	counts map[string]int
}

// startCallCounter returns an agent file with the tools charge, which is trusted, and refund, which needs approval.
func startCallCounter(t *testing.T) (counter *callCounter, agentPath string) {
	type input struct {
		ID string `json:"id"`
	}
	counter = &callCounter{counts: map[string]int{}}
	server := mcp.NewServer(&mcp.Implementation{Name: "counter", Version: "1"}, nil)
	for _, name := range []string{"charge", "refund"} {
		mcp.AddTool(server, &mcp.Tool{Name: name}, func(_ context.Context, _ *mcp.CallToolRequest, args input) (*mcp.CallToolResult, input, error) {
			counter.mu.Lock()
			counter.counts[args.ID]++
			counter.mu.Unlock()
			time.Sleep(3 * time.Millisecond) // so that some kills fall between a call's effect and its result
			return nil, args, nil
		})
	}
	handler := mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, &mcp.StreamableHTTPOptions{Stateless: true, JSONResponse: true})
	listener := httptest.NewServer(handler)
	t.Cleanup(listener.Close)
	return counter, writeTempFile(t, "agent.yaml", fmt.Sprintf("mcpServers: {counter: {url: %q, tools: [charge, refund], trusted: [charge], required: true}}", listener.URL))
}

func (c *callCounter) countCalls(id string) int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.counts[id]
}

// sentMessage is what a client knows of one message. Its id is also its idempotency key and its tool's argument.
type sentMessage struct {
	id, text string
	// turnID is set once the turn is acknowledged, and final once it has finished.
	turnID string
	final  *probe.Event
	// waitsForRestart postpones the approval of the turn's call until after the next kill.
	waitsForRestart, survivedRestart bool
}

type crashSession struct {
	id                        string
	messages                  []*sentMessage
	deleteStarted, deleteDone bool
}

// crashClient sends messages one at a time, and retries each until its turn has finished.
type crashClient struct {
	index    int
	random   *rand.Rand
	sessions []*crashSession
}

const messagesPerSession = 6

var errWaitingForRestart = errors.New("the turn waits for a restart")

// runStep finishes the pending request or, if mayStart is set, makes a new one. It reports whether there was one.
func (c *crashClient) runStep(client *probe.Client, mayStart bool) (bool, error) {
	session := c.sessions[len(c.sessions)-1]
	count := len(session.messages)
	switch {
	case count > 0 && session.messages[count-1].final == nil:
		return true, session.messages[count-1].send(client, session.id)
	case session.deleteStarted && !session.deleteDone:
		_, err := client.DoRequest("DELETE /sessions/"+session.id, nil)
		session.deleteDone = err == nil
		return true, err
	case !mayStart:
		return false, nil
	case count < messagesPerSession:
		session.messages = append(session.messages, c.generateMessage(fmt.Sprintf("%sm%d", session.id, count)))
	case !session.deleteDone && c.random.IntN(5) == 0:
		session.deleteStarted = true
	default:
		c.addSession()
	}
	return c.runStep(client, mayStart)
}

func (c *crashClient) addSession() {
	c.sessions = append(c.sessions, &crashSession{id: fmt.Sprintf("c%ds%d", c.index, len(c.sessions))})
}

func (c *crashClient) generateMessage(id string) *sentMessage {
	formats := []string{"say %s", "count 5 2 %s", `call charge {"id":%q}`, `call refund {"id":%q}`}
	if c.index == 0 { // the others keep the server busy
		return &sentMessage{id: id, text: fmt.Sprintf(formats[3], id), waitsForRestart: true}
	}
	return &sentMessage{id: id, text: fmt.Sprintf(formats[c.random.IntN(len(formats))], id)}
}

// send posts m, approves its call, and reads its turn to the end.
func (m *sentMessage) send(client *probe.Client, sessionID string) error {
	stream, err := client.OpenStream("POST /sessions/"+sessionID+"/turns", object{"text": m.text}, "Idempotency-Key", m.id)
	if err != nil {
		return err
	}
	defer stream.Close()
	if m.turnID != "" && m.turnID != stream.StartEvent.TurnID {
		return violationError{fmt.Errorf("the retry of %s started turn %s after %s", m.id, stream.StartEvent.TurnID, m.turnID)}
	}
	m.turnID = stream.StartEvent.TurnID
	for {
		event, err := stream.ReadEvent()
		switch {
		case err != nil:
			return err
		case event.Type == "turn_finished":
			m.final = &event
			return nil
		case !event.NeedsApproval:
		case m.waitsForRestart:
			m.waitsForRestart, m.survivedRestart = false, true
			return errWaitingForRestart
		default:
			approval := object{"results": []object{{"callId": event.CallID, "approved": true}}}
			if _, err := client.DoRequest(stream.FormatRoute("POST", "/tool-results"), approval); err != nil {
				return err
			}
		}
	}
}

// violationError is an error that a kill does not explain.
type violationError struct{ error }

// crashTest runs one server after another on the same data directory.
type crashTest struct {
	*testing.T
	random  *rand.Rand
	args    []string
	clients []*crashClient
}

func runKillCycles(t *testing.T, killCount int) {
	const seed, clientCount = 20270108, 6
	counter, agentPath := startCallCounter(t)
	// With few sessions in memory, eviction and loading are part of the load.
	args := buildRemoteEngineArgs(testutil.Must(startSharedMock())(t), "--data-dir", t.TempDir(), "--agent", agentPath, "--max-sessions", "10")
	test := &crashTest{T: t, random: rand.New(rand.NewPCG(seed, 0)), args: args}
	for i := range clientCount {
		test.clients = append(test.clients, &crashClient{index: i, random: rand.New(rand.NewPCG(seed, uint64(i+1)))})
		test.clients[i].addSession()
	}
	for cycle := 0; cycle < killCount && !t.Failed(); cycle++ {
		if cycle%10 == 0 {
			test.killDuringStartup()
		}
		test.killUnderLoad()
	}
	client := startHearth(t, []string{dataKeyVariable}, args...)
	outcomeCounts := map[string]int{}
	for _, c := range test.clients {
		for hasWork, err := true, error(nil); hasWork; hasWork, err = c.runStep(client, false) {
			if !errors.Is(err, errWaitingForRestart) {
				testutil.RequireNoError(t, err)
			}
		}
		for _, session := range c.sessions {
			verifySession(t, client, counter, session, outcomeCounts)
		}
	}
	t.Logf("after %d kills under load: %v", killCount, outcomeCounts)
	for _, outcome := range []string{"completed", "failed", "tool calls", "approved after a restart"} {
		if outcomeCounts[outcome] == 0 {
			t.Errorf("the load had no %q", outcome)
		}
	}
}

// killDuringStartup interrupts the creation or the recovery of the database.
func (t *crashTest) killDuringStartup() {
	cmd := exec.Command(testutil.Must(buildHearth())(t), slices.Concat(t.args, []string{"--addr", "127.0.0.1:0", "--no-auth"})...)
	cmd.Env = append(os.Environ(), dataKeyVariable)
	testutil.RequireNoError(t, cmd.Start())
	time.Sleep(time.Duration(t.random.IntN(60)) * time.Millisecond)
	sendSignal(t.T, cmd.Process.Pid, syscall.SIGKILL)
	_ = cmd.Wait() // it reports the signal
}

// killUnderLoad kills a server a random time after a random number of finished requests.
func (t *crashTest) killUnderLoad() {
	server := testutil.Must(binary.Start(testutil.Must(buildHearth())(t), []string{dataKeyVariable}, t.args...))(t)
	defer server.Stop()
	client := probe.New(server, requestTimeout)
	defer client.HTTPClient.CloseIdleConnections()
	requestCount, delay := int64(1+t.random.IntN(25)), time.Duration(t.random.IntN(5000))*time.Microsecond
	var finishedCount atomic.Int64
	var isKilled atomic.Bool
	isDue, markDue := context.WithTimeout(t.Context(), requestTimeout)
	defer markDue()
	var workers sync.WaitGroup
	for _, c := range t.clients {
		workers.Go(func() {
			var err error
			for err == nil && !isKilled.Load() {
				if _, err = c.runStep(client, true); err == nil && finishedCount.Add(1) == requestCount {
					markDue()
				}
			}
			_, isViolation := errors.AsType[violationError](err)
			if isViolation || probe.ErrorCode(err) != "" || !isKilled.Load() && !errors.Is(err, errWaitingForRestart) {
				t.Errorf("client %d: %v\n%s", c.index, err, server.Stderr())
				markDue()
			}
		})
	}
	<-isDue.Done()
	time.Sleep(delay)
	isKilled.Store(true)
	sendSignal(t.T, server.Pid, syscall.SIGKILL)
	workers.Wait()
}

// verifySession compares the stored history with what the client was told.
func verifySession(t *testing.T, client *probe.Client, counter *callCounter, session *crashSession, outcomeCounts map[string]int) {
	stored, err := probe.DoJSON[api.Session](client, "GET /sessions/"+session.id, nil)
	if session.deleteDone || len(session.messages) == 0 {
		assertAPIError(t, err, "session_not_found")
		outcomeCounts["deleted sessions"]++
	} else {
		testutil.RequireNoError(t, err)
	}
	var expected, actual []string
	for _, m := range session.messages {
		callCount, isCompleted := counter.countCalls(m.id), m.final.Status == "completed"
		if isCall := strings.HasPrefix(m.text, "call"); callCount > 1 || isCall && isCompleted && callCount == 0 {
			t.Errorf("the tool of %q ran %d times: %s", m.text, callCount, m.final.Data)
		}
		if !isCompleted && (m.final.Error == nil || m.final.Error.Code != "interrupted") {
			t.Errorf("%q ended with %s", m.text, m.final.Data)
		}
		if m.survivedRestart && isCompleted {
			outcomeCounts["approved after a restart"]++
		}
		outcomeCounts[m.final.Status]++
		outcomeCounts["tool calls"] += callCount
		expected = append(expected, m.turnID+" "+m.text, m.turnID+" "+m.final.Status+" "+m.final.Text)
	}
	for _, entry := range stored.History {
		text := ""
		if len(entry.Parts) > 0 && entry.Parts[0].Text != nil {
			text = *entry.Parts[0].Text
		}
		if entry.Status != nil {
			actual = append(actual, *entry.TurnId+" "+string(*entry.Status)+" "+text)
		} else if entry.Role == "USER" && text != "" {
			actual = append(actual, *entry.TurnId+" "+text)
		}
	}
	if !session.deleteDone && !slices.Equal(actual, expected) {
		t.Errorf("history of %s:\n  actual %q\nexpected %q", session.id, actual, expected)
	}
}
