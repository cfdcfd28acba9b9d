package mcp

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	ossignal "os/signal"
	"strings"
	"syscall"
	"testing"
	"time"

	"go.uber.org/goleak"
)

// TestMain lets the test binary act as a stdio server; FAKE_MCP names its fault.
func TestMain(m *testing.M) {
	switch fault := os.Getenv("FAKE_MCP"); fault {
	case "":
		goleak.VerifyTestMain(m)
	case "logs-to-stdout":
		fmt.Print("Listening on stdio\r\n\n{\"level\":30}\n[info] {ready}\n[1]\n\uFEFFready> ")
		serveFake(os.Stdin, noisyWriter{})
	case "usage":
		fmt.Println("Usage: fake DIRECTORY")
		os.Exit(2)
	case "broken":
		fmt.Fprintln(os.Stderr, strings.Repeat("noise\n", 20_000), "Error: no database for", os.Getenv("API_KEY"))
		os.Exit(7)
	case "ignores-sigterm":
		ossignal.Ignore(syscall.SIGTERM)
		serveFake(os.Stdin, os.Stdout)
		time.Sleep(time.Minute)
	case "silent":
		time.Sleep(time.Minute)
	default:
		serveFake(os.Stdin, os.Stdout)
	}
}

// noisyWriter follows each message on stdout with a log line that quotes a wrong response to the next request.
type noisyWriter struct{}

func (noisyWriter) Write(message []byte) (int, error) {
	var response struct{ ID int }
	_ = json.Unmarshal(message, &response)
	return fmt.Printf(`%sDEBUG {"jsonrpc":"2.0","id":%d,"result":{}}`+"\n", message, response.ID+1)
}

const orderedSchema = `{"type":"object","properties":{"z":{"type":"integer","default":12345678901234567890},"a":{"type":"number","default":1.50},"m":{"type":"string"}}}`

// serveFake implements MCP without the SDK, so that its bytes and its faults are exactly as written.
func serveFake(input io.Reader, output io.Writer) {
	scanner := bufio.NewScanner(input)
	scanner.Buffer(nil, 1<<24)
	unresponsive := false
	for scanner.Scan() {
		var request struct {
			ID     json.RawMessage
			Method string
			Params struct {
				Name, Cursor string
				Arguments    json.RawMessage
			}
		}
		if json.Unmarshal(scanner.Bytes(), &request) != nil || request.ID == nil || unresponsive {
			continue
		}
		response := `"error":{"code":-32601,"message":"no such method"}`
		respondWithText := func(text string) { response = fmt.Sprintf(`"result":{"content":[{"type":"text","text":%q}]}`, text) }
		switch request.Method + " " + request.Params.Name + request.Params.Cursor {
		case "initialize ":
			response = `"result":{"protocolVersion":"2025-06-18","capabilities":{"tools":{}},"serverInfo":{"name":"fake","version":"1"}}`
		case "tools/list ":
			response = `"result":{"nextCursor":"2","tools":[{"name":"unusable","inputSchema":{"$ref":"other.json"}}`
			for _, name := range []string{"env", "flood", "exit", "slow", "freeze", "stop-reading", "spawn", "reject", "refund"} {
				response += `,{"name":"` + name + `","inputSchema":{"type":"object"}}`
			}
			response += "]}"
		case "tools/list 2":
			response = `"result":{"tools":[{"name":"echo","description":"Echoes.","inputSchema":` + orderedSchema + `}]}`
		case "tools/call echo":
			response = `"result":{"content":[],"structuredContent":` + string(request.Params.Arguments) + `}`
		case "tools/call env":
			directory, _ := os.Getwd()
			respondWithText(directory + " " + strings.Join(os.Environ(), " "))
		case "tools/call flood":
			_, _ = os.Stderr.Write(make([]byte, 8<<20))
			respondWithText("done")
		case "tools/call exit":
			fmt.Fprintln(os.Stderr, "conversation text")
			os.Exit(3)
		case "tools/call refund":
			time.Sleep(time.Second)
			respondWithText("refunded")
		case "tools/call slow":
			continue
		case "tools/call freeze":
			unresponsive = true
			continue
		case "tools/call stop-reading":
			time.Sleep(time.Minute)
		case "tools/call spawn":
			child := exec.Command(os.Args[0])
			child.Env = []string{"FAKE_MCP=silent"}
			if child.Start() == nil {
				respondWithText(fmt.Sprint(os.Getpid(), child.Process.Pid))
			}
		}
		_, _ = fmt.Fprintf(output, `{"jsonrpc":"2.0","id":%s,%s}`+"\n", request.ID, response)
	}
}
