package handlers

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"testing"

	"hearth/api"
	"hearth/internal/conversation"
	"hearth/internal/rawjson"
	"hearth/internal/sessions"
	"hearth/test/testutil"
)

// heapSampler is a ResponseWriter that discards the body, and records the
// largest live heap that a client would retain by not reading.
type heapSampler struct {
	http.ResponseWriter
	bytesUntilSample int
	maxHeapBytes     int
}

func (s *heapSampler) Write(p []byte) (int, error) {
	if s.bytesUntilSample -= len(p); s.bytesUntilSample < 0 {
		s.bytesUntilSample = 512 << 10
		s.maxHeapBytes = max(s.maxHeapBytes, measureHeap())
	}
	runtime.KeepAlive(p)
	return len(p), nil
}

func measureHeap() int {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC() // empties sync.Pools
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

func TestLargeEntryIsWrittenWithoutACopy(t *testing.T) {
	text := strings.Repeat("é\"🧭<\n€x", 150_000) // 13 bytes, so that chunk boundaries fall inside runes
	object := []byte(`{"a":` + string(rawjson.Quote(text)) + `}`)
	for name, entry := range map[string]conversation.Content{
		"text":       {Parts: []conversation.Part{conversation.Text(text), conversation.Text("short"), conversation.Text(text[13:])}},
		"arguments":  {Parts: []conversation.Part{conversation.Call{ID: "c", Name: "n", Args: object}}},
		"result":     {Parts: []conversation.Part{conversation.Response{ID: "c", Name: "n", Body: object}}},
		"error":      {Parts: []conversation.Part{}, Error: &conversation.TurnError{Code: "c", Detail: text}},
		"many parts": {Parts: slices.Repeat([]conversation.Part{conversation.Text("part")}, 100_000)},
	} {
		t.Run(name, func(t *testing.T) {
			response := newSessionResponse(http.StatusOK, sessions.Snapshot{History: []conversation.Content{entry}})
			sampler := &heapSampler{ResponseWriter: httptest.NewRecorder()}
			heapBytes := measureHeap()
			testutil.RequireNoError(t, response.VisitGetSessionResponse(sampler))
			if retainedBytes := sampler.maxHeapBytes - heapBytes; retainedBytes > 512<<10 {
				t.Errorf("the response retains %d bytes, expected at most 512 KiB", retainedBytes)
			}

			recorder := httptest.NewRecorder()
			testutil.RequireNoError(t, response.VisitGetSessionResponse(recorder))
			var session api.Session
			testutil.RequireNoError(t, json.Unmarshal(recorder.Body.Bytes(), &session))
			decoded := testutil.Must(decodeContents("history", session.History))(t)
			if !reflect.DeepEqual(decoded, []conversation.Content{entry}) {
				t.Error("the decoded history differs from the session's")
			}
		})
	}
}
