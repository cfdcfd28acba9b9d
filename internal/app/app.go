// Package app wires Hearth's components together and shuts them down in order.
// The binary, the tests and the benchmarks all start an App.
package app

import (
	"context"
	stdlog "log"
	"net"
	"net/http"
	"time"

	"github.com/rs/zerolog"

	"hearth/internal/agent"
	"hearth/internal/agentfile"
	"hearth/internal/auth"
	"hearth/internal/engine"
	"hearth/internal/handlers"
	"hearth/internal/metrics"
	"hearth/internal/sessions"
	"hearth/internal/storage"
	"hearth/internal/telemetry"
	"hearth/internal/tools/mcp"
	"hearth/web"
)

// shutdownTimeout is how long clients have to read their last events.
const shutdownTimeout = 2 * time.Second

// Config holds an App's settings.
type Config struct {
	Engine engine.Engine // the App closes it
	// AgentFiles are served, and reloaded when they change. If it is nil, Agent and MCPServers are the only agent.
	AgentFiles *agentfile.Set
	Agent      agent.Config
	MCPServers []mcp.Config
	Sessions   sessions.Config
	Access     handlers.AccessPolicy
	Tokens     storage.TokenRepository // nil keeps issued tokens in memory
	Version    string
	Log        zerolog.Logger
	// CountDroppedLogLines may be nil.
	CountDroppedLogLines func() int64
}

// App is a running Hearth without a listener.
type App struct {
	Handler  http.Handler
	Sessions *sessions.Manager
	Agents   *agent.Registry
	Auth     *auth.Authenticator

	config        Config
	spans         *telemetry.Exporter
	stopReloading func()
}

// New starts the components. Call Close, unless it fails.
func New(config Config) (*App, error) {
	authenticator, err := auth.New(config.Access.Token, config.Tokens)
	if err != nil {
		config.Engine.Close()
		return nil, err
	}
	a := &App{Auth: authenticator, config: config}
	a.Agents, a.stopReloading = startAgents(config)
	registry := metrics.New()
	a.spans = telemetry.Start(config.Version, config.Engine.Status, config.Log)
	config.Sessions.OnTurn = func(report sessions.TurnReport) {
		registry.RecordTurn(report)
		a.spans.RecordTurn(report)
		if observe := a.config.Sessions.OnTurn; observe != nil {
			observe(report)
		}
		if report.Code != "" {
			config.Log.Warn().Str("code", string(report.Code)).Msg("a turn failed")
		}
	}
	a.Sessions = sessions.NewManager(a.Agents, config.Sessions)
	if config.CountDroppedLogLines == nil {
		config.CountDroppedLogLines = func() int64 { return 0 }
	}
	registry.RegisterCollectors(a.Sessions, config.Engine, config.CountDroppedLogLines)
	a.Handler, err = handlers.New(handlers.Config{
		Sessions: a.Sessions, Agents: a.Agents, Auth: a.Auth, Access: config.Access, Version: config.Version, Log: config.Log,
		Page: web.Handler(), Metrics: registry.Handler(),
	})
	if err != nil {
		a.Close()
	}
	return a, err
}

// Serve accepts connections until ctx ends or listener fails. It then ends all
// turns, so that their readers get turn_finished, and closes the connections.
func (a *App) Serve(ctx context.Context, listener net.Listener) (err error) {
	server := &http.Server{
		Handler: a.Handler, ErrorLog: stdlog.New(a.config.Log, "", 0),
		ReadHeaderTimeout: 10 * time.Second, ReadTimeout: 30 * time.Second, IdleTimeout: 2 * time.Minute, MaxHeaderBytes: 64 << 10,
	}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	select {
	case err = <-failed:
	case <-ctx.Done():
	}
	a.config.Log.Info().Msg("shutting down")
	a.Sessions.Close()
	deadline, cancel := context.WithTimeout(context.Background(), shutdownTimeout)
	defer cancel()
	if server.Shutdown(deadline) != nil {
		_ = server.Close() // only stalled clients remain
	}
	return err
}

// Close stops each component before those that it uses.
func (a *App) Close() {
	a.Sessions.Close()
	a.stopReloading()
	a.Agents.Close()
	a.config.Engine.Close()
	a.spans.Close()
}
