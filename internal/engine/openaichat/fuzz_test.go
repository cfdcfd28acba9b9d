package openaichat

import (
	"bytes"
	"io"
	"reflect"
	"testing"
	"testing/iotest"
	"unicode/utf8"

	"hearth/internal/apierror"
	"hearth/internal/engine"
)

// FuzzReadStream checks that any stream ends in either Done or a coded error, however it is split
// into reads.
func FuzzReadStream(f *testing.F) {
	f.Add([]byte(`data: {"choices":[{"delta":{"content":"é","reasoning":"a"},"finish_reason":"stop"}]}` + "\r\n\r\n: ping\n\ndata: [DONE]\n\n"))
	f.Add([]byte(`data:{"choices":[{"delta":{"tool_calls":[{"index":0,"id":"a","function":{"name":"n","arguments":"{"}},{"index":-1}]}}]}` + "\n\ndata: [DONE]\n\n"))
	f.Add([]byte(`data: {"usage":{"prompt_tokens":1}}` + "\n\n" + `data: {"error":{"message":"context_length_exceeded"}}` + "\n\n"))
	f.Add([]byte(`data: {"choices":[{"delta":{"content":" <think>a</th"}}]}` + "\n\n" + `data: {"choices":[{"delta":{"content":"ink> b"}}]}` + "\n\ndata: [DONE]\n\n"))
	f.Fuzz(func(t *testing.T, stream []byte) {
		readOutputs := func(body io.Reader) (outputs []engine.Output) {
			doneCount := 0
			err := new(Client).readStream(body, nil, func(Chunk) {}, func(o engine.Output) bool {
				if _, done := o.(engine.Done); done {
					doneCount++
				}
				if text, ok := o.(engine.Text); ok && !utf8.ValidString(string(text)) {
					t.Errorf("the text %q is not UTF-8", text)
				}
				outputs = append(outputs, o)
				return true
			})
			if failed := apierror.Is(err, apierror.EngineFailed) || apierror.Is(err, apierror.ContextOverflow); (err != nil || doneCount != 1) && (!failed || doneCount != 0) {
				t.Errorf("Done came %d times, with the error %v", doneCount, err)
			}
			return outputs
		}
		if unchunked, byteWise := readOutputs(bytes.NewReader(stream)), readOutputs(iotest.OneByteReader(bytes.NewReader(stream))); !reflect.DeepEqual(unchunked, byteWise) {
			t.Errorf("whole it gives %v, and byte by byte %v", unchunked, byteWise)
		}
	})
}
