package app

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/rs/zerolog"

	"hearth/internal/agent"
	"hearth/internal/agentfile"
	"hearth/internal/tools/mcp"
)

const (
	defaultClientTimeout = 5 * time.Minute
	// reloadInterval is the time between two polls of the agent files.
	reloadInterval = 500 * time.Millisecond
)

// loadedAgent is the current version of an agent.
type loadedAgent struct {
	file       *agentfile.File
	definition *agent.Definition
	servers    *mcp.Servers
}

// agentLoader keeps a registry in step with the agent files. One goroutine uses it at a time.
type agentLoader struct {
	registry     *agent.Registry
	files        *agentfile.Set
	log          zerolog.Logger
	loaded       map[string]loadedAgent // by name
	loggedErrors map[string]string      // by path
}

// startAgents returns the registry of the agents in config, and a function that ends the reloading of their files.
func startAgents(config Config) (registry *agent.Registry, stopReloading func()) {
	registry = agent.NewRegistry(config.Engine)
	if config.AgentFiles == nil {
		config.Agent.Name = cmp.Or(config.Agent.Name, agent.DefaultName)
		loaded := startAgent(config.Agent, config.MCPServers, nil, config.Log)
		registry.ReplaceEntries([]agent.Entry{{Name: config.Agent.Name, Definition: loaded.definition}})
		return registry, func() {}
	}
	loader := &agentLoader{registry: registry, files: config.AgentFiles, log: config.Log}
	loader.applySources()
	ctx, cancel := context.WithCancel(context.Background())
	var poller sync.WaitGroup
	poller.Go(func() { loader.pollFiles(ctx) })
	return registry, func() {
		cancel()
		poller.Wait()
	}
}

// startAgent starts the MCP servers of an agent, except those that previous, which may be nil, already runs.
func startAgent(config agent.Config, serverConfigs []mcp.Config, previous *mcp.Servers, log zerolog.Logger) loadedAgent {
	var clientToolNames []string
	for _, tool := range config.Tools {
		clientToolNames = append(clientToolNames, tool.Name)
	}
	var servers *mcp.Servers
	if previous != nil {
		servers = previous.Derive(serverConfigs, clientToolNames...)
	} else {
		servers = mcp.Start(serverConfigs, log.With().Str("agent", config.Name).Logger(), clientToolNames...)
	}
	config.ClientTimeout = cmp.Or(config.ClientTimeout, defaultClientTimeout)
	if len(serverConfigs) > 0 {
		config.ServerTools, config.ServerFaults, config.ServerToolNames = servers.ListTools, servers.ListFaults, servers.ListKnownNames()
	}
	return loadedAgent{definition: &agent.Definition{Config: config, ListServers: servers.Status, Close: servers.Close}, servers: servers}
}

func (l *agentLoader) pollFiles(ctx context.Context) {
	ticker := time.NewTicker(reloadInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return
		}
		if l.files.Poll() {
			l.applySources()
		}
	}
}

// applySources replaces the entries of the registry, and logs what has changed.
func (l *agentLoader) applySources() {
	var entries []agent.Entry
	loaded, loggedErrors := map[string]loadedAgent{}, map[string]string{}
	for _, source := range l.files.Sources() {
		entry := agent.Entry{Name: source.Name}
		if source.File != nil {
			loaded[source.Name] = l.loadAgent(source)
			entry.Definition = loaded[source.Name].definition
		}
		if source.Err != nil {
			entry.Error = source.Err.Error()
			loggedErrors[source.Path] = entry.Error
		}
		if entry.Error != "" && entry.Error != l.loggedErrors[source.Path] {
			l.log.Error().Str("agent", source.Name).Str("error", entry.Error).Bool("hasPreviousVersion", source.File != nil).Msg("agent file is not loaded")
		}
		entries = append(entries, entry)
	}
	for name := range l.loaded {
		if _, isKept := loaded[name]; !isKept {
			l.log.Info().Str("agent", name).Msg("agent is removed")
		}
	}
	l.registry.ReplaceEntries(entries)
	l.loaded, l.loggedErrors = loaded, loggedErrors
}

func (l *agentLoader) loadAgent(source agentfile.Source) loadedAgent {
	previous := l.loaded[source.Name]
	if previous.file == source.File {
		return previous
	}
	loaded := startAgent(source.File.BuildAgentConfig(), source.File.MCPServers, previous.servers, l.log)
	loaded.file = source.File
	l.log.Info().Str("agent", source.Name).Str("path", source.Path).Msg("agent is loaded")
	return loaded
}
