// Package mcp runs tools on Model Context Protocol servers and keeps those servers alive.
package mcp

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"github.com/rs/zerolog"

	"hearth/internal/tools"
)

// The states of a server.
const (
	Starting tools.ServerState = "starting"
	Ready    tools.ServerState = "ready"
	Failed   tools.ServerState = "failed"
)

// Servers is the set of supervised servers of one version of an agent.
type Servers struct {
	configs       []Config
	servers       []*server // by index in configs
	reservedNames []string
	log           zerolog.Logger
	dial          dialer
	closeOnce     sync.Once

	mu      sync.Mutex // guards toolSet
	toolSet *toolSet
}

// Start returns at once and connects in the background. No tool gets one of reservedNames.
func Start(configs []Config, log zerolog.Logger, reservedNames ...string) *Servers {
	return (&Servers{log: log, dial: dial}).Derive(configs, reservedNames...)
}

// Derive is Start for a changed agent file: the result shares each server of s whose connection settings
// are the same. s must be open. Close both sets; a server stops with the last set that has it.
func (s *Servers) Derive(configs []Config, reservedNames ...string) *Servers {
	derived := &Servers{configs: configs, reservedNames: reservedNames, log: s.log, dial: s.dial}
	for _, config := range configs {
		var srv *server
		if i := slices.IndexFunc(s.configs, config.hasSameConnection); i >= 0 {
			srv = s.servers[i]
		} else {
			srv = startServer(config.omitToolPolicy(), s.log, s.dial)
		}
		srv.isRequired.Store(config.Required)
		srv.referenceCount.Add(1)
		derived.servers = append(derived.servers, srv)
	}
	return derived
}

// loadToolSet returns the tools of the servers' last known catalogs.
func (s *Servers) loadToolSet() *toolSet {
	s.mu.Lock()
	defer s.mu.Unlock()
	isCurrent := s.toolSet != nil && slices.EqualFunc(s.servers, s.toolSet.offers, func(srv *server, o offer) bool {
		return srv.snapshot.Load().catalog == o.catalog
	})
	if !isCurrent {
		s.toolSet = s.buildToolSet(s.toolSet)
	}
	return s.toolSet
}

// ListTools returns the allowed tools in the order of the configs; do not modify the slice. It waits only for
// each server's first attempt to connect. A server that is down keeps its last known tools, so that
// prompts stay the same and cached. A tool that has not changed keeps its pointer.
func (s *Servers) ListTools(ctx context.Context) ([]*tools.Tool, error) {
	for _, srv := range s.servers {
		select {
		case <-srv.firstAttemptDone:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
		if srv.snapshot.Load().state == Failed {
			signalChannel(srv.reconnectRequested)
		}
	}
	return s.loadToolSet().tools, nil
}

// ListFaults lists the servers that are unavailable or lack an allowed tool. It waits
// as ListTools does, and for one more attempt to connect to a required server.
func (s *Servers) ListFaults(ctx context.Context) (faults []tools.ServerFault) {
	if _, err := s.ListTools(ctx); err != nil {
		return nil
	}
	for i, srv := range s.servers {
		if s.configs[i].Required {
			_, _ = srv.waitForConnection(ctx) // the snapshot has the outcome
		}
	}
	for i, status := range s.Status() {
		if status.Error != "" {
			faults = append(faults, tools.ServerFault{Server: status.Name, Detail: status.Error, Unavailable: status.State == Failed, Required: s.configs[i].Required})
		}
	}
	return faults
}

// Status describes each server, in the order of the configs. Do not modify the lists of tools.
func (s *Servers) Status() []tools.ServerStatus {
	statuses := make([]tools.ServerStatus, len(s.servers))
	for i, srv := range s.servers {
		current := srv.snapshot.Load()
		offered := s.loadToolSet().offers[i] // at least as new as current
		statuses[i] = tools.ServerStatus{Name: s.configs[i].Name, State: current.state, Error: cmp.Or(current.errorText, offered.errorText), Tools: offered.names}
	}
	return statuses
}

// Close stops the servers that no other set shares. It fails their calls in flight and
// returns, within about a second, once their processes have exited.
func (s *Servers) Close() {
	s.closeOnce.Do(func() {
		var stopping sync.WaitGroup
		for _, srv := range s.servers {
			if srv.referenceCount.Add(-1) == 0 {
				stopping.Go(srv.stop)
			}
		}
		stopping.Wait()
	})
}

// signalChannel sends to c, whose capacity is 1, without blocking.
func signalChannel(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
