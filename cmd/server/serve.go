package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	stdlog "log"
	"net"
	"net/url"
	"os"
	"os/signal"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/rs/zerolog"
	"golang.org/x/term"

	"hearth/internal/agentfile"
	"hearth/internal/app"
	"hearth/internal/engine"
	"hearth/internal/engine/llama"
	"hearth/internal/engine/remote"
	"hearth/internal/handlers"
	"hearth/internal/logqueue"
	"hearth/internal/models"
	"hearth/internal/proc"
	"hearth/internal/sessions"
	"hearth/internal/storage/datakey"
)

// The parent may never read stderr, so the server writes to it through a queue.
const (
	logQueueCapacity = 1024 // lines
	logFlushTimeout  = time.Second
)

func (c *serveCommand) Run() error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	signal.Ignore(syscall.SIGPIPE) // a parent that has stopped reading the log must not cut the shutdown short
	if err := cmp.Or(c.validateFlags(), proc.DisableCoreDumps()); err != nil {
		return err
	}
	keys := datakey.NewSource()
	access := handlers.AccessPolicy{Hosts: c.AllowHost, Origins: c.AllowOrigin}
	agentFiles, err := c.loadAgentFiles()
	if err != nil {
		return err
	}
	if !c.NoAuth {
		if access.Token, err = c.resolveToken(); err != nil {
			return err
		}
	}
	stderr := logqueue.New(os.Stderr, logQueueCapacity)
	defer stderr.Close(logFlushTimeout)
	stdlog.SetOutput(stderr) // libraries log there
	if !isTerminal() {
		c.progressOutput = stderr
	}
	log := newLogger(stderr, c.LogLevel)
	data, err := c.openDataDirectory(keys, log)
	if err != nil {
		return err
	}
	defer data.close()
	c.snapshots = data.snapshots
	listener, err := net.Listen("tcp", c.Addr)
	if err != nil {
		return fmt.Errorf("cannot listen on %s: %w; choose another with --addr", c.Addr, errors.Unwrap(err))
	}
	backend, err := c.startEngine(log)
	if err != nil {
		return errors.Join(err, listener.Close())
	}
	server, err := app.New(app.Config{
		Engine: backend, AgentFiles: agentFiles, Agent: agentfile.Default().BuildAgentConfig(), Access: access,
		Sessions: sessions.Config{
			MaxSessions: c.MaxSessions, MaxBytes: int64(c.HistoryBytes), Repository: data.getRepository(), Retention: time.Duration(c.Retention),
		},
		Tokens: data.getRepository(), Version: version, Log: log, CountDroppedLogLines: stderr.DroppedCount,
	})
	if err != nil {
		return errors.Join(err, listener.Close())
	}
	defer server.Close()
	stopRestores := data.serveRestoreRequests(ctx, server.ReplaceStorage)
	defer stopRestores()

	c.printAddress(listener.Addr().(*net.TCPAddr), access.Token, log, stderr)
	if c.ExitWithStdin {
		go func() { // a read of stdin cannot be cancelled; this one ends with the process
			_, _ = io.Copy(io.Discard, os.Stdin)
			stop()
		}()
	}
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	return server.Serve(ctx, listener)
}

// loadAgentFiles returns nil if --agent names nothing, as when HEARTH_AGENT is empty.
func (c *serveCommand) loadAgentFiles() (*agentfile.Set, error) {
	paths := slices.DeleteFunc(c.Agent, func(path string) bool { return path == "" })
	if len(paths) == 0 {
		return nil, nil
	}
	return agentfile.LoadSet(paths)
}

func (c *engineFlags) startEngine(log zerolog.Logger) (engine.Engine, error) {
	if c.EngineURL != "" {
		if err := os.RemoveAll(c.snapshots.directory); err != nil { // this engine would not delete a session's snapshot
			return nil, err
		}
		return remote.New(remote.Config{
			URL: c.EngineURL, APIKey: strings.TrimSpace(os.Getenv("HEARTH_ENGINE_API_KEY")), Model: c.Model,
			ContextSize: cmp.Or(int(c.ContextSize), models.MinAutoContextSize), IdleTimeout: 2 * time.Minute,
		})
	}
	installer := c.newInstaller()
	prefixDirectory, _ := installer.CachePath("prefixes") // without a cache directory, each start computes them
	return llama.Start(llama.Config{
		Model: c.Model, ChatTemplate: c.ChatTemplate, Installer: installer, SkipMemoryCheck: c.SkipMemoryCheck,
		ContextSize: int(c.ContextSize), Parallel: int(c.Parallel), Device: c.Device, Threads: c.Threads, CacheBytes: int64(c.CacheBytes),
		ExtraArgs: c.LlamaArg, PrefixDirectory: prefixDirectory, SnapshotDirectory: c.snapshots.directory, SnapshotKey: c.snapshots.key, Log: log,
	}), nil
}

func isTerminal() bool { return term.IsTerminal(int(os.Stderr.Fd())) }

func newLogger(out io.Writer, level string) zerolog.Logger {
	if isTerminal() {
		out = zerolog.ConsoleWriter{Out: out, TimeFormat: time.TimeOnly}
	}
	minLevel, _ := zerolog.ParseLevel(level) // one of the flag's values
	return zerolog.New(out).Level(minLevel).With().Timestamp().Logger()
}

// printAddress prints the ready line and usage examples. The token
// itself goes only to a terminal, never to what may be a log file.
func (c *serveCommand) printAddress(addr *net.TCPAddr, token string, log zerolog.Logger, stderr io.Writer) {
	host := addr.IP.String()
	if addr.IP.IsUnspecified() {
		host = "127.0.0.1"
	}
	base := "http://" + net.JoinHostPort(host, strconv.Itoa(addr.Port))
	go func() { // stdout may be closed, or a full pipe
		_ = json.NewEncoder(os.Stdout).Encode(map[string]string{"url": base})
	}()
	log.Info().Str("url", base).Str("version", version).Msg("listening")

	link, header := base+"/", ""
	switch {
	case token == "":
	case isTerminal():
		link, header = link+"#token="+url.QueryEscape(token), " -H "+quoteForShell("Authorization: Bearer "+token)
	case c.Token != "":
		return // a program started Hearth, and knows the token
	default:
		header = fmt.Sprintf(` -H "Authorization: Bearer $(%s token)"`, quoteForShell(os.Args[0]))
	}
	_, _ = fmt.Fprintf(stderr, "\nChat in the browser:\n  %s\nor from a shell:\n  curl -N %s/sessions/demo/turns%s -d '{\"text\":\"Hello! What can you do?\"}'\n\n", link, base, header)
}

func quoteForShell(s string) string { return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'" }
