package sessions

import (
	"context"
	"iter"
	"slices"

	"hearth/internal/agent"
	"hearth/internal/apierror"
	"hearth/internal/conversation"
)

// Owner is the part of a Manager that one owner sees. It is safe for concurrent use.
// Its methods take session ids that have passed ValidateID.
type Owner struct {
	m      *Manager
	name   string
	agents []string // nil for all
}

// ForOwner returns the sessions of the owner name, which is "" for the main token.
func (m *Manager) ForOwner(name string) Owner {
	if name != "" && !m.isShared.Load() {
		m.isShared.Store(true)
	}
	return Owner{m: m, name: name}
}

// WithAgents returns o restricted to the agents in names, or to none of them if names is empty but not nil.
// Sessions of other agents can still be listed, read and deleted.
func (o Owner) WithAgents(names []string) Owner {
	o.agents = names
	return o
}

func (o Owner) allowsAgent(name string) bool {
	return o.agents == nil || slices.Contains(o.agents, name)
}

// checkAgentScope rejects the use of a session whose agent o may not use.
func (o Owner) checkAgentScope(sessionAgent string) error {
	if !o.allowsAgent(sessionAgent) {
		return apierror.New(apierror.Forbidden, "The session belongs to an agent that this token may not use.")
	}
	return nil
}

// resolveAgent returns the agent that a request names, or the default one if name is empty.
func (o Owner) resolveAgent(name string) (*agent.Agent, error) {
	if name == "" && o.agents != nil {
		for _, candidate := range o.m.agents.List() {
			if candidate.IsAvailable && o.allowsAgent(candidate.Name) {
				return o.m.agents.Lookup(candidate.Name)
			}
		}
	}
	if !o.allowsAgent(name) {
		return nil, agent.NewNotFoundError(name)
	}
	return o.m.agents.Lookup(name)
}

// resolveSessionAgent returns the agent of a session, or the requested one if sessionAgent is empty.
func (o Owner) resolveSessionAgent(sessionAgent, requested string) (*agent.Agent, error) {
	if sessionAgent == "" {
		return o.resolveAgent(requested)
	}
	if err := o.checkAgentScope(sessionAgent); err != nil {
		return nil, err
	}
	if err := checkSameAgent(sessionAgent, requested); err != nil {
		return nil, err
	}
	a, err := o.m.agents.Lookup(sessionAgent)
	if err != nil {
		return nil, newAgentGoneError(sessionAgent)
	}
	return a, nil
}

func checkSameAgent(sessionAgent, requested string) error {
	if requested != "" && requested != sessionAgent {
		return apierror.New(apierror.SessionExists, "The session already exists with the agent %q, which cannot change. Omit agent, or use another session id.", sessionAgent)
	}
	return nil
}

func newAgentGoneError(name string) error {
	return apierror.New(apierror.AgentNotFound, "The session's agent %q is no longer configured. Its history is still readable: restore the agent, or import the history into a session of another agent.", name)
}

// turnFunc is agent.Runner.RunTurn.
type turnFunc func(context.Context, agent.Turn) iter.Seq[conversation.Event]

// bindAgent returns a turnFunc that runs on the version of the agent name that is current when the turn starts.
func bindAgent(registry *agent.Registry, name string) turnFunc {
	return func(ctx context.Context, request agent.Turn) iter.Seq[conversation.Event] {
		return func(yield func(conversation.Event) bool) {
			a, release, err := registry.Acquire(name)
			if err != nil {
				result := agent.Result{Finished: newFailure(newAgentGoneError(name)), Window: request.Window}
				if request.Resume != nil {
					result.Entries = request.Resume.Abandon(request.Message, result.Status)
				}
				yield(result)
				return
			}
			defer release()
			a.RunTurn(ctx, request)(yield)
		}
	}
}

// newFailure returns the last event of a turn that err has ended.
func newFailure(err error) conversation.Finished {
	cause := apierror.From(err, apierror.Internal)
	return conversation.Finished{
		Status: conversation.Failed, Reason: conversation.ReasonError,
		Err: &conversation.TurnError{Code: string(cause.Code), Detail: cause.Detail},
	}
}
