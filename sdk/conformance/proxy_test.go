package conformance

import (
	"bytes"
	"encoding/json/v2"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"path"
	"regexp"
	"sync"
	"sync/atomic"
	"testing"
)

// faultProxy applies the faults of the current step and records its requests.
type faultProxy struct {
	url    string
	target atomic.Pointer[url.URL]

	mu           sync.Mutex // guards the fields below
	step         step       // CutAt and Inject are consumed as they are applied
	replaceCount int
	requests     object
}

func startProxy(t *testing.T) *faultProxy {
	p := &faultProxy{}
	upstream := &httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) { r.SetURL(p.target.Load()) }}
	upstream.ErrorLog = log.New(io.Discard, "", 0) // it logs every deliberate cut
	upstream.ModifyResponse = func(res *http.Response) error {
		res.Header.Del("Content-Length")
		return nil
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		p.recordRequest(r)
		upstream.ServeHTTP(faultWriter{w, p}, r)
	}))
	t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	p.url = server.URL
	return p
}

func (p *faultProxy) beginStep(s step) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.step, p.replaceCount, p.requests = s, 0, object{}
}

// endStep returns the step's requests, and an error if a fault was never applied.
func (p *faultProxy) endStep() (object, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	s, requests := p.step, p.requests
	p.step, p.requests = step{}, object{}
	if len(s.CutAt) > 0 || len(s.Inject) > 0 || len(s.Replace) > 0 && p.replaceCount == 0 {
		return requests, fmt.Errorf("unapplied faults: cutAt %q, inject %v, replace %v", s.CutAt, s.Inject, s.Replace)
	}
	return requests, nil
}

func (p *faultProxy) recordRequest(r *http.Request) {
	data, _ := io.ReadAll(r.Body) // the server rejects a truncated body
	r.Body = io.NopCloser(bytes.NewReader(data))
	var body any
	_ = json.Unmarshal(data, &body) // no body is recorded as null
	p.mu.Lock()
	defer p.mu.Unlock()
	appendItem(p.requests, path.Base(r.URL.Path), body)
}

var firstEventPattern = regexp.MustCompile(`^id: (.+)\n(?:.+\n)+\n`)

// applyFaults returns what to send for chunk, and whether to drop the connection then.
func (p *faultProxy) applyFaults(chunk []byte) (output []byte, shouldDisconnect bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for old, replacement := range p.step.Replace {
		p.replaceCount += bytes.Count(chunk, []byte(old))
		chunk = bytes.ReplaceAll(chunk, []byte(old), []byte(replacement))
	}
	if first := firstEventPattern.FindSubmatch(chunk); first != nil {
		output = bytes.Clone(first[0])
		for _, event := range p.step.Inject {
			output = fmt.Appendf(output, ": comment\n\nid: %s\nevent: %s\ndata: %s\n\n", first[1], event["type"], must(json.Marshal(event)))
		}
		chunk, p.step.Inject = append(output, chunk[len(first[0]):]...), nil
	}
	if len(p.step.CutAt) > 0 {
		chunk, _, shouldDisconnect = bytes.Cut(chunk, []byte(p.step.CutAt[0]))
	}
	if shouldDisconnect {
		p.step.CutAt = p.step.CutAt[1:]
	}
	return chunk, shouldDisconnect
}

type faultWriter struct {
	http.ResponseWriter
	proxy *faultProxy
}

func (w faultWriter) Write(chunk []byte) (int, error) {
	output, shouldDisconnect := w.proxy.applyFaults(chunk)
	if shouldDisconnect && len(output) == 0 {
		panic(http.ErrAbortHandler) // not even the headers are sent
	}
	if _, err := w.ResponseWriter.Write(output); err != nil {
		return 0, err
	}
	err := http.NewResponseController(w.ResponseWriter).Flush()
	if shouldDisconnect {
		panic(http.ErrAbortHandler)
	}
	return len(chunk), err
}
