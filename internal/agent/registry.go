package agent

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"hearth/internal/apierror"
	"hearth/internal/engine"
	"hearth/internal/tools"
)

// DefaultName is the name of an agent whose Config has none.
const DefaultName = "assistant"

// Definition is one version of an agent. Do not modify it once a Registry has it.
type Definition struct {
	Config Config
	// ListServers describes the agent's MCP servers. It may be nil.
	ListServers func() []tools.ServerStatus
	// Close releases the MCP servers. The registry calls it once, when the version has
	// been replaced and its last turn has ended. It may be nil.
	Close func()
}

// Entry is a name in a Registry.
type Entry struct {
	Name string
	// Definition is nil if the agent's file has never been valid.
	Definition *Definition
	// Error says why the present content of the agent's file is not in use.
	Error string
}

// Description describes an Entry to clients.
type Description struct {
	Name, Description string
	IsDefault         bool
	IsAvailable       bool // false if the agent's file has never been valid
	Tools             []string
	Servers           []tools.ServerStatus
	Error             string
}

// version is a Definition in use.
type version struct {
	definition *Definition
	agent      *Agent
	// cancelPrefill ends the wait for the MCP servers that precedes the prefill of the shared prefix.
	cancelPrefill context.CancelFunc
	// referenceCount counts the running turns, plus one while the version is current. Registry.mu guards it.
	referenceCount int
}

// Registry holds the current version of each named agent. It is safe for concurrent use.
type Registry struct {
	engine  engine.Engine
	workers sync.WaitGroup

	mu       sync.Mutex // guards entries and versions
	entries  []Entry
	versions map[*Definition]*version // of entries
}

// NewRegistry returns a registry of the agents in configs, the first of which is the default. The caller must close it.
func NewRegistry(e engine.Engine, configs ...Config) *Registry {
	entries := make([]Entry, len(configs))
	for i, config := range configs {
		config.Name = cmp.Or(config.Name, DefaultName)
		entries[i] = Entry{Name: config.Name, Definition: &Definition{Config: config}}
	}
	r := &Registry{engine: e}
	r.ReplaceEntries(entries)
	return r
}

// Engine is the engine that every agent runs on.
func (r *Registry) Engine() engine.Engine { return r.engine }

// ReplaceEntries sets the agents, whose names must be unique. The first with a Definition is the default.
// A Definition that the registry already has keeps its Agent. Running turns finish on the version that they acquired.
func (r *Registry) ReplaceEntries(entries []Entry) {
	r.mu.Lock()
	defer r.mu.Unlock()
	previous := r.versions
	r.entries, r.versions = slices.Clone(entries), map[*Definition]*version{}
	for _, entry := range entries {
		switch kept := previous[entry.Definition]; {
		case kept != nil:
			r.versions[entry.Definition] = kept
			delete(previous, entry.Definition)
		case entry.Definition != nil:
			r.versions[entry.Definition] = r.startVersion(entry.Definition)
		}
	}
	for _, replaced := range previous {
		replaced.cancelPrefill()
		r.releaseLocked(replaced)
	}
}

func (r *Registry) startVersion(definition *Definition) *version {
	ctx, cancel := context.WithCancel(context.Background())
	v := &version{definition: definition, agent: New(r.engine, definition.Config), cancelPrefill: cancel, referenceCount: 1}
	r.workers.Go(func() { _ = v.agent.PrepareSharedPrefix(ctx) }) // if it fails, so does each turn, with the reason
	return v
}

func (r *Registry) releaseLocked(v *version) {
	v.referenceCount--
	if v.referenceCount > 0 {
		return
	}
	if v.definition.Close != nil {
		r.workers.Go(v.definition.Close)
	}
	if _, err := r.findLocked(v.agent.Name()); err != nil {
		r.engine.RemoveSharedPrefix(v.agent.Name())
	}
}

// findLocked returns the current version of the agent name, or of the default agent if name is empty.
func (r *Registry) findLocked(name string) (*version, error) {
	for _, entry := range r.entries {
		if entry.Definition != nil && (name == "" || name == entry.Name) {
			return r.versions[entry.Definition], nil
		}
	}
	return nil, NewNotFoundError(name)
}

// NewNotFoundError returns the error for an agent that does not exist, or that a token may not use.
func NewNotFoundError(name string) error {
	return apierror.New(apierror.AgentNotFound, "The agent %.80q does not exist. GET /agents lists the agents.", name)
}

// Lookup returns the current version of the agent name, or of the default agent if name is empty.
// Its MCP servers can close at any time, so use Acquire to run a turn.
func (r *Registry) Lookup(name string) (*Agent, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	v, err := r.findLocked(name)
	if err != nil {
		return nil, err
	}
	return v.agent, nil
}

// Acquire is Lookup, and keeps the version's MCP servers open until release is called.
func (r *Registry) Acquire(name string) (a *Agent, release func(), err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	v, err := r.findLocked(name)
	if err != nil {
		return nil, nil, err
	}
	v.referenceCount++
	return v.agent, sync.OnceFunc(func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.releaseLocked(v)
	}), nil
}

// List describes the agents, in order.
func (r *Registry) List() []Description {
	r.mu.Lock()
	entries := r.entries
	r.mu.Unlock()
	defaultIndex := slices.IndexFunc(entries, func(entry Entry) bool { return entry.Definition != nil })
	descriptions := make([]Description, len(entries))
	for i, entry := range entries {
		descriptions[i] = entry.describe()
		descriptions[i].IsDefault = i == defaultIndex
	}
	return descriptions
}

func (e Entry) describe() Description {
	description := Description{Name: e.Name, Error: e.Error}
	if e.Definition == nil {
		return description
	}
	description.IsAvailable, description.Description = true, e.Definition.Config.Description
	for _, tool := range e.Definition.Config.Tools {
		description.Tools = append(description.Tools, tool.Name)
	}
	if e.Definition.ListServers != nil {
		description.Servers = e.Definition.ListServers()
	}
	for _, server := range description.Servers {
		description.Tools = append(description.Tools, server.Tools...)
	}
	return description
}

// Close removes every agent and waits until their MCP servers have closed. All turns must have ended.
func (r *Registry) Close() {
	r.ReplaceEntries(nil)
	r.workers.Wait()
}
