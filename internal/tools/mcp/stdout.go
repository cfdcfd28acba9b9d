package mcp

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"io"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
)

// messageReader reads the lines of a server's stdout that are JSON-RPC messages. The specification
// allows no others, but servers print banners and logs there; it writes those to skipped.
type messageReader struct {
	io.Closer
	lines      *bufio.Scanner
	skipped    io.Writer
	pending    bytes.Buffer
	hasMessage bool
}

func newMessageReader(stdout io.ReadCloser, skipped io.Writer) *messageReader {
	lines := bufio.NewScanner(stdout)
	lines.Buffer(nil, sdk.DefaultMaxLineLength)
	return &messageReader{Closer: stdout, lines: lines, skipped: skipped}
}

func (r *messageReader) Read(p []byte) (int, error) {
	for r.pending.Len() == 0 {
		if !r.lines.Scan() {
			return 0, cmp.Or(r.lines.Err(), io.EOF)
		}
		message := r.extractMessage(bytes.TrimSpace(r.lines.Bytes()))
		if message == nil {
			_, _ = r.skipped.Write(append(bytes.Clone(r.lines.Bytes()), '\n')) // it keeps text in memory
			continue
		}
		r.hasMessage = true
		r.pending.Write(message)
		r.pending.WriteByte('\n')
	}
	return r.pending.Read(p)
}

// envelope is the part of a JSON-RPC message that tells it from a log line in JSON.
type envelope struct {
	Version string          `json:"jsonrpc"`
	Method  string          `json:"method"`
	ID      json.RawMessage `json:"id"`
}

func (e envelope) isMessage() bool {
	return e.Version == "2.0" && (e.Method != "" || len(e.ID) > 0 && string(e.ID) != "null")
}

// extractMessage returns the message or batch in line, or nil.
func (r *messageReader) extractMessage(line []byte) []byte {
	var batch []envelope
	if bytes.HasPrefix(line, []byte("[")) && json.Unmarshal(line, &batch) == nil && len(batch) > 0 && batch[0].isMessage() {
		return line
	}
	start := bytes.IndexByte(line, '{')
	var message envelope
	if start < 0 || json.Unmarshal(line[start:], &message) != nil || !message.isMessage() {
		return nil
	}
	// A banner without a line end, or a byte order mark, precedes the first response. Any other prefix marks a log of a message.
	if start > 0 && (r.hasMessage || message.Method != "") {
		return nil
	}
	return line[start:]
}
