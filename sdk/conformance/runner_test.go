package conformance

import (
	"bytes"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"flag"
	"io"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/getkin/kin-openapi/openapi3"

	"hearth/api"
	"hearth/test/binary"
)

var sdkFlag = flag.String("sdk", "go", "comma-separated SDKs to test: go, typescript, python, kotlin")

const (
	stepTimeout = time.Minute
	// reactionDelay lets an SDK react to an event before the scenario continues.
	reactionDelay = 200 * time.Millisecond
)

// newDriverCommand expects `make test-sdks` to have built the Python and Kotlin SDKs.
func newDriverCommand(t *testing.T, sdk string) *exec.Cmd {
	switch sdk {
	case "go":
		return exec.Command(must(binary.Build("./sdk/conformance/godriver")))
	case "typescript":
		return exec.Command("node", "../typescript/test/conformance-driver.ts")
	case "python":
		// -P: import the installed wheel, not the source beside the driver.
		return exec.Command(must(filepath.Abs("../python/.venv/bin/python")), "-P", "../python/conformance_driver.py")
	case "kotlin":
		classpath := "../kotlin/target/classes:../kotlin/target/test-classes:" + string(must(os.ReadFile("../kotlin/target/classpath.txt")))
		return exec.Command("java", "-XX:TieredStopAtLevel=1", "-cp", classpath, "hearth.ConformanceDriverKt")
	}
	t.Fatalf("unknown SDK %q in -sdk", sdk)
	return nil
}

// driver is the process that calls one SDK.
type driver struct {
	process *os.Process
	stdin   io.Writer
	stdout  *jsontext.Decoder
}

func startDriver(t *testing.T, sdk string) *driver {
	cmd := newDriverCommand(t, sdk)
	cmd.Stderr = os.Stderr
	stdin, stdout := must(cmd.StdinPipe()), must(cmd.StdoutPipe())
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = cmd.Process.Kill() // fails only if it has exited
		_ = cmd.Wait()         // reports the kill
	})
	return &driver{cmd.Process, stdin, jsontext.NewDecoder(stdout)}
}

func (d *driver) sendMessage(message object) {
	must(d.stdin.Write(append(must(json.Marshal(message, jsontext.EscapeForJS(true))), '\n'))) // Node ends a line at U+2028
}

func TestScenarios(t *testing.T) {
	serverPath, ordersPath := must(binary.Build("./cmd/server")), must(binary.Build("./examples/orders/server"))
	engineURL, stopEngine, err := binary.StartMock()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(stopEngine)
	for sdk := range strings.SplitSeq(*sdkFlag, ",") {
		t.Run(sdk, func(t *testing.T) {
			t.Parallel()
			d := startDriver(t, sdk)
			for _, s := range loadScenarios(t) {
				passed := t.Run(s.Name, func(t *testing.T) {
					flags := []string{"--engine-url", engineURL, "--model=mock"}
					for _, flag := range s.Flags {
						flags = append(flags, resolveReferences(flag, object{"dataDirectory": t.TempDir()}).(string))
					}
					if s.Agent != nil {
						agentPath := filepath.Join(t.TempDir(), "agent.json")
						if err := os.WriteFile(agentPath, must(json.Marshal(resolveReferences(s.Agent, object{"orders": ordersPath}))), 0o600); err != nil {
							t.Fatal(err)
						}
						flags = append(flags, "--agent", agentPath)
					}
					runScenario(t, d, startServer(t, serverPath, flags), s)
				})
				if !passed {
					d = startDriver(t, sdk) // the previous one may be inside a command
				}
			}
		})
	}
}

// testServer is a server that keeps its token and its proxy when it restarts.
type testServer struct {
	*binary.Server
	program string
	flags   []string
	proxy   *faultProxy
}

const serverToken = "conformance"

func startServer(t *testing.T, program string, flags []string) *testServer {
	s := &testServer{program: program, flags: flags, proxy: startProxy(t)}
	s.startProcess(t)
	return s
}

func (s *testServer) startProcess(t *testing.T) {
	s.Server = must(binary.Start(s.program, []string{"HEARTH_TOKEN=" + serverToken, "HEARTH_DATA_KEY=" + strings.Repeat("5a", 32)}, s.flags...))
	t.Cleanup(s.Stop)
	s.proxy.target.Store(must(url.Parse(s.URL)))
}

func runScenario(t *testing.T, d *driver, server *testServer, s scenario) {
	proxy := server.proxy
	variables := object{"url": proxy.url, "token": serverToken, "longText": strings.Repeat("word ", 50_000)}
	connect := step{Call: object{"op": "connect", "url": "${url}", "token": "${token}"}}
	for index, current := range append([]step{connect}, s.Steps...) {
		proxy.beginStep(current)
		outcome := runStep(t, d, server, current, variables)
		requests, err := proxy.endStep()
		outcome["requests"] = requests
		expected := resolveReferences(current.Expect, variables).(object)
		if expected["error"] == nil {
			expected["error"] = nil
		}
		if mismatch := findMismatch("outcome", expected, outcome); mismatch != "" || err != nil {
			t.Fatalf("step %d (%s): %s (proxy error: %v)\n%.2000s", index, current.Call["op"], mismatch, err, must(json.Marshal(outcome)))
		}
		variables[current.ID] = outcome
	}
}

func runStep(t *testing.T, d *driver, server *testServer, s step, variables object) object {
	timeout := time.AfterFunc(stepTimeout, func() { _ = d.process.Kill() })
	defer timeout.Stop()
	outcome := object{"text": "", "events": []any{}, "toolRuns": []any{}, "approvals": []any{}}
	variables["this"] = outcome
	actAsOtherClient := func(trigger any) {
		if trigger == s.OtherClient.After {
			time.Sleep(reactionDelay)
			postJSON(t, server, resolveReferences(s.OtherClient.Path, variables).(string), resolveReferences(s.OtherClient.Body, variables))
			time.Sleep(reactionDelay)
		}
	}

	d.sendMessage(resolveReferences(s.Call, variables).(object))
	for {
		var message object
		if err := json.UnmarshalDecode(d.stdout, &message); err != nil {
			t.Fatalf("%s: the driver exited or exceeded the timeout of %v: %v\n%v", s.Call["op"], stepTimeout, err, outcome)
		}
		switch {
		case message["event"] != nil:
			event := message["event"].(object)
			recordEvent(outcome, event)
			actAsOtherClient(event["type"])
		case message["toolRun"] != nil:
			appendItem(outcome, "toolRuns", message["toolRun"])
		case message["approval"] != nil:
			appendItem(outcome, "approvals", message["approval"])
			actAsOtherClient("approval")
			if s.RestartAtApproval {
				server.Stop()
			}
			d.sendMessage(s.Approval)
			if s.RestartAtApproval {
				time.Sleep(reactionDelay)
				server.startProcess(t)
			}
		default:
			outcome["value"], outcome["error"] = message["value"], message["error"]
			actAsOtherClient("value")
			return outcome
		}
	}
}

func recordEvent(outcome, event object) {
	eventType := event["type"].(string)
	outcome[eventType] = event
	if event["isPartial"] == true {
		outcome["text"] = outcome["text"].(string) + event["text"].(string)
	}
	if types := outcome["events"].([]any); len(types) == 0 || types[len(types)-1] != eventType {
		appendItem(outcome, "events", eventType)
	}
}

func appendItem(parent object, key string, item any) {
	items, _ := parent[key].([]any)
	parent[key] = append(items, item)
}

func postJSON(t *testing.T, server *testServer, path string, body any) {
	var data []byte
	if len(body.(object)) > 0 {
		data = must(json.Marshal(body))
	}
	req := must(http.NewRequestWithContext(t.Context(), http.MethodPost, server.URL+path, bytes.NewReader(data)))
	req.Header.Set("Authorization", "Bearer "+serverToken)
	res := must(http.DefaultClient.Do(req))
	defer func() { _ = res.Body.Close() }()
	if res.StatusCode != http.StatusOK {
		t.Fatalf("POST %s: %s: %s", path, res.Status, must(io.ReadAll(res.Body)))
	}
}

// An event type that is added to the contract must reach every SDK.
func TestScenariosCoverEveryEventType(t *testing.T) {
	covered := map[string]bool{}
	for _, s := range loadScenarios(t) {
		for _, current := range s.Steps {
			for key, value := range current.Expect {
				covered[key] = covered[key] || value != nil
			}
		}
	}
	contract := must(openapi3.NewLoader().LoadFromData([]byte(api.Contract)))
	for eventType := range contract.Components.Schemas["AgentEvent"].Value.Discriminator.Mapping {
		if !covered[eventType] {
			t.Errorf("no scenario expects a %s event", eventType)
		}
	}
}
