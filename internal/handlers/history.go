package handlers

import (
	"bytes"
	"crypto/rand"
	jsonv1 "encoding/json"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"io"
	"net/http"
	"slices"
	"unicode/utf8"

	"hearth/api"
	"hearth/internal/conversation"
	"hearth/internal/rawjson"
	"hearth/internal/sessions"
)

// The responses that have history are encoded in chunks, so that a client that
// does not read one retains no copy of an entry.

const (
	exportVersion   = 1
	writeChunkBytes = 16 << 10
)

func newSessionResponse(status int, snapshot sessions.Snapshot) responseFunc {
	return newChunkedResponse(status, struct {
		api.Session
		History json.MarshalerTo `json:"history"`
	}{encodeSession(snapshot), lazyArray[conversation.Content]{snapshot.History, encodeContent}})
}

func newExportResponse(snapshot sessions.Snapshot) responseFunc {
	return newChunkedResponse(http.StatusOK, struct {
		api.SessionExport
		History json.MarshalerTo `json:"history"`
	}{encodeExport(snapshot), lazyArray[conversation.Content]{snapshot.History, encodeContent}})
}

func newPromptResponse(preview conversation.PromptPreview) responseFunc {
	return newChunkedResponse(http.StatusOK, struct {
		api.Prompt
		Messages json.MarshalerTo `json:"messages"`
	}{encodePrompt(preview), lazyArray[conversation.Content]{preview.Messages, encodeContent}})
}

// lazyArray is a JSON array whose items are converted one at a time, as they are written.
type lazyArray[T any] struct {
	items  []T
	encode func(T) any
}

// MarshalJSONTo implements json.MarshalerTo.
func (a lazyArray[T]) MarshalJSONTo(encoder *jsontext.Encoder) error {
	if err := encoder.WriteToken(jsontext.BeginArray); err != nil {
		return err
	}
	for _, item := range a.items {
		if err := json.MarshalEncode(encoder, a.encode(item)); err != nil {
			return err
		}
	}
	return encoder.WriteToken(jsontext.EndArray)
}

func newChunkedResponse(status int, document any) responseFunc {
	return func(w http.ResponseWriter) error {
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(status)
		out := &chunkWriter{output: w, placeholder: rawjson.Quote(rand.Text())}
		deferLargeValues := json.WithMarshalers(json.JoinMarshalers(
			json.MarshalToFunc(func(e *jsontext.Encoder, text *string) error { return out.deferIfLarge(e, *text, nil) }),
			json.MarshalToFunc(func(e *jsontext.Encoder, raw *jsontext.Value) error { return out.deferIfLarge(e, "", *raw) }),
		))
		if json.MarshalEncode(jsontext.NewEncoder(out, jsonv1.DefaultOptionsV1(), deferLargeValues), document) != nil {
			panic(http.ErrAbortHandler) // the status is sent, so only a broken connection signals the failure
		}
		return nil
	}
}

// chunkWriter is the output of a jsontext.Encoder, which buffers each token whole.
// The encoder gets placeholder instead of a large value, and Write substitutes the value.
type chunkWriter struct {
	output      io.Writer
	buffer      bytes.Buffer
	placeholder []byte
	deferred    []func() // each writes the value of one placeholder, in order
	err         error    // of the first write that failed
}

func (c *chunkWriter) deferIfLarge(encoder *jsontext.Encoder, text string, raw []byte) error {
	switch {
	case len(text) > writeChunkBytes:
		c.deferred = append(c.deferred, func() { c.writeString(text) })
	case len(raw) > writeChunkBytes:
		c.deferred = append(c.deferred, func() { c.writeRaw(raw) })
	default:
		return errors.ErrUnsupported // selects the default encoding
	}
	return encoder.WriteValue(c.placeholder)
}

func (c *chunkWriter) Write(p []byte) (int, error) {
	for segment := range bytes.SplitAfterSeq(p, c.placeholder) {
		segment, hasPlaceholder := bytes.CutSuffix(segment, c.placeholder)
		c.writeRaw(segment)
		if hasPlaceholder {
			c.deferred[0]()
			c.deferred = c.deferred[1:]
		}
	}
	return len(p), c.err
}

// writeRaw writes data with the encoder's HTML escapes, in chunks that each renew the write deadline.
func (c *chunkWriter) writeRaw(data []byte) {
	for chunk := range slices.Chunk(data, writeChunkBytes) {
		if c.err == nil {
			jsonv1.HTMLEscape(&c.buffer, chunk)
			_, c.err = c.buffer.WriteTo(c.output)
		}
	}
}

// writeString writes text as a JSON string, split between runes.
func (c *chunkWriter) writeString(text string) {
	c.writeRaw([]byte(`"`))
	for text != "" {
		end := min(len(text), writeChunkBytes)
		for end < len(text) && !utf8.RuneStart(text[end]) {
			end++
		}
		quoted := rawjson.Quote(text[:end])
		c.writeRaw(quoted[1 : len(quoted)-1])
		text = text[end:]
	}
	c.writeRaw([]byte(`"`))
}
