// Package behaviour tests Hearth through HTTP, as a client sees it. Tests that
// call runOnBothEngines run on the scripted engine and on llama-server with a real model.
// The suite runs once for each pass in main_test.go.
package behaviour

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"iter"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rs/zerolog"

	"hearth/internal/agent"
	"hearth/internal/app"
	"hearth/internal/conversation"
	"hearth/internal/engine"
	"hearth/internal/engine/enginetest"
	"hearth/internal/engine/llama"
	"hearth/internal/handlers"
	"hearth/internal/sessions"
	"hearth/internal/storage"
	"hearth/internal/tools"
	"hearth/test/binary"
)

const testToken = "test-token"

// serverConfig is a server's configuration; the zero value is usable.
type serverConfig struct {
	agent    agent.Config
	sessions sessions.Config
	access   handlers.AccessPolicy
}

// testingT is the subset of testing.T that testServer uses; rapid.T also implements it.
type testingT interface {
	Helper()
	Fatalf(string, ...any)
	Cleanup(func())
}

// testServer is an in-process server and its HTTP client. Connections are in memory,
// so that it can run in a synctest bubble.
type testServer struct {
	t       testingT
	engine  *recordingEngine
	manager *sessions.Manager
	client  *http.Client
}

func startServer(t testingT, backend engine.Engine, config serverConfig) *testServer {
	t.Helper()
	config.agent.MaxTurns = cmp.Or(config.agent.MaxTurns, 10)
	config.sessions.MaxSessions, config.sessions.MaxBytes = cmp.Or(config.sessions.MaxSessions, 1000), cmp.Or(config.sessions.MaxBytes, 64<<20)
	config.access.Token = testToken
	if usesDataDirectory && config.sessions.Repository == nil {
		config.sessions.Repository = openRepository(t)
	}
	tokens, _ := config.sessions.Repository.(storage.TokenRepository)
	server := &testServer{t: t, engine: &recordingEngine{Engine: backend, release: make(chan struct{})}}
	application, err := app.New(app.Config{Engine: server.engine, Agent: config.agent, Sessions: config.sessions, Tokens: tokens, Access: config.access, Log: zerolog.Nop()})
	if err != nil {
		t.Fatalf("%v", err)
	}
	listener := &pipeListener{conns: make(chan net.Conn), closed: make(chan struct{})}
	ctx, stop := context.WithCancel(context.Background())
	var serving sync.WaitGroup
	serving.Go(func() { _ = application.Serve(ctx, listener) })
	server.manager, server.client = application.Sessions, &http.Client{Transport: &http.Transport{DialContext: listener.dialPipe}}
	t.Cleanup(func() {
		server.client.CloseIdleConnections()
		stop()
		serving.Wait()
		application.Close()
	})
	return server
}

// runScripted serves a scripted model in a synctest bubble.
func runScripted(t *testing.T, model enginetest.Model, config serverConfig, test func(*testing.T, *testServer)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		t.Cleanup(func() { time.Sleep(time.Second) }) // net/http sleeps before it closes a connection with an unread body
		test(t, startServer(t, enginetest.New(4096, model), config))
	})
}

func (s *testServer) scriptedEngine() *enginetest.Engine { return s.engine.Engine.(*enginetest.Engine) }

// runDefaultModel emits 40 words, or the call or JSON that the request requires.
func runDefaultModel(ctx context.Context, request engine.Request, emit func(engine.Output) bool) (engine.Done, error) {
	switch {
	case request.RequireCall:
		return newCallOutput(request.Tools[0].Name, `{"id":7}`), nil
	case request.Schema != nil:
		return enginetest.NewTextModel(`{"ok":`, `true}`)(ctx, request, emit)
	}
	return enginetest.NewTextModel(generateWords(40)...)(ctx, request, emit)
}

func generateWords(count int) (chunks []string) {
	for i := range count {
		chunks = append(chunks, fmt.Sprintf("w%d ", i))
	}
	return chunks
}

func newCallOutput(nameAndArgs ...string) (done engine.Done) {
	for pair := range slices.Chunk(nameAndArgs, 2) {
		done.Calls = append(done.Calls, conversation.Call{Name: pair[0], Args: []byte(pair[1])})
	}
	return done
}

// longAnswerPrompt makes the real model generate a long answer.
const longAnswerPrompt = "Write a long story about a lighthouse."

// runOnBothEngines runs a test on each engine, with greedy answers of up to 16 tokens.
func runOnBothEngines(t *testing.T, config serverConfig, test func(*testing.T, *testServer)) {
	t.Run("scripted", func(t *testing.T) {
		test(t, startServer(t, enginetest.New(4096, runDefaultModel), withShortGreedyOutput(config)))
	})
	if usesRealModel {
		t.Run("real", func(t *testing.T) { test(t, startRealModelServer(t, llama.Config{}, config)) })
	}
}

func withShortGreedyOutput(config serverConfig) serverConfig {
	options := &config.agent.Options
	options.Temperature, options.MaxOutputTokens = new(0.0), cmp.Or(options.MaxOutputTokens, new(16))
	return config
}

// startRealModelServer serves the test model, with a template that supports tools unless
// runtimeConfig sets another. HEARTH_LLAMA_SERVER selects the runtime.
func startRealModelServer(t *testing.T, runtimeConfig llama.Config, config serverConfig) *testServer {
	t.Helper()
	runtimeConfig.Model, runtimeConfig.Installer = binary.TestModel(t), binary.NewInstaller()
	runtimeConfig.ChatTemplate = binary.ResolveModulePath(t, cmp.Or(runtimeConfig.ChatTemplate, "examples/templates/chatml-tools.jinja"))
	runtimeConfig.ContextSize, runtimeConfig.Parallel, runtimeConfig.CacheBytes = cmp.Or(runtimeConfig.ContextSize, 2048), cmp.Or(runtimeConfig.Parallel, 2), cmp.Or(runtimeConfig.CacheBytes, 256<<20)
	runtimeConfig.Threads = 1 // other packages' tests share the cores
	recorder := &pidRecorder{}
	runtimeConfig.Log = zerolog.New(recorder)
	backend := llama.Start(runtimeConfig)
	t.Cleanup(backend.Close)
	server := startServer(t, backend, withShortGreedyOutput(config))
	server.engine.runtimePid = recorder
	if err := backend.WaitUntilReady(t.Context(), true, nil); err != nil {
		t.Fatal(err)
	}
	return server
}

// pidRecorder extracts the runtime's process id from the engine's log.
type pidRecorder struct {
	mu  sync.Mutex
	pid int
}

func (l *pidRecorder) Write(line []byte) (int, error) {
	var entry struct{ Pid int }
	if json.Unmarshal(line, &entry) == nil && entry.Pid != 0 {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.pid = entry.Pid
	}
	return len(line), nil
}

// recordingEngine records an engine's requests. If the latest message starts with "hold",
// it pauses the answer after pauseAfterChunks text chunks, until release is closed.
type recordingEngine struct {
	engine.Engine
	release    chan struct{}
	runtimePid *pidRecorder

	mu          sync.Mutex
	requests    []engine.Request
	lastPrefill string // the last idle prefill that completed
}

const pauseAfterChunks = 10

func (e *recordingEngine) Generate(ctx context.Context, request engine.Request) iter.Seq2[engine.Output, error] {
	e.mu.Lock()
	e.requests = append(e.requests, request)
	e.mu.Unlock()
	shouldPause := strings.HasPrefix(request.Contents[len(request.Contents)-1].Text(), "hold")
	return func(yield func(engine.Output, error) bool) {
		chunkCount := 0
		for output, err := range e.Engine.Generate(ctx, request) {
			if !yield(output, err) {
				return
			}
			if _, ok := output.(engine.Text); !ok {
				continue
			}
			chunkCount++
			if shouldPause && chunkCount == pauseAfterChunks {
				select {
				case <-e.release:
				case <-ctx.Done():
					yield(nil, ctx.Err())
					return
				}
			}
		}
	}
}

func (e *recordingEngine) Prefill(ctx context.Context, prompt engine.Prompt, draft string) {
	e.Engine.Prefill(ctx, prompt, draft)
	if ctx.Err() == nil {
		e.mu.Lock()
		defer e.mu.Unlock()
		e.lastPrefill = fmt.Sprint(prompt.Key.Session, len(prompt.Contents), draft)
	}
}

func (e *recordingEngine) listRequests() []engine.Request {
	e.mu.Lock()
	defer e.mu.Unlock()
	return slices.Clone(e.requests)
}

func (e *recordingEngine) lastRequest() engine.Request {
	requests := e.listRequests()
	return requests[len(requests)-1]
}

// listEntryTexts returns the text of each entry of prompt.
func listEntryTexts(prompt engine.Prompt) (entryTexts []string) {
	for _, entry := range prompt.Contents {
		entryTexts = append(entryTexts, entry.Text())
	}
	return entryTexts
}

// newServerTool declares a tool that Hearth runs.
func newServerTool(t *testing.T, name string, needsApproval bool, handler func(context.Context, json.RawMessage) tools.Result) *tools.Tool {
	declared, err := tools.Declare([]tools.Spec{{Name: name, NeedsApproval: needsApproval}})
	if err != nil {
		t.Fatal(err)
	}
	declared[0].Run = handler
	return declared[0]
}

type pipeListener struct {
	conns  chan net.Conn
	closed chan struct{}
	once   sync.Once
}

func (l *pipeListener) dialPipe(context.Context, string, string) (net.Conn, error) {
	client, server := net.Pipe()
	select {
	case l.conns <- server:
		return client, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *pipeListener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.conns:
		return conn, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *pipeListener) Close() error   { l.once.Do(func() { close(l.closed) }); return nil }
func (l *pipeListener) Addr() net.Addr { return &net.TCPAddr{} }
