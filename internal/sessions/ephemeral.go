package sessions

import (
	"cmp"
	"context"

	"hearth/internal/agent"
	"hearth/internal/conversation"
	"hearth/internal/storage"
	"hearth/internal/tools"
)

// EphemeralRequest is a request for a turn that belongs to no stored session.
type EphemeralRequest struct {
	agent.Turn
	// Direct makes it a /generate call. Otherwise it is a single turn of Agent, or of the default agent.
	Direct bool
	Agent  string
	// CacheID is the session id under which the turn's KV cache is kept; if it is "", the cache is evicted.
	CacheID     string
	TraceParent string
}

// StartEphemeralTurn starts a turn that ends with ctx.
func (o Owner) StartEphemeralTurn(ctx context.Context, r EphemeralRequest) (*Turn, error) {
	m := o.m
	j := &job{traceParent: r.TraceParent, budget: m.ephemeralBudget, evictsCache: r.CacheID == ""}
	var runner agent.Runner
	if r.Direct {
		runner = agent.NewDirect(m.agents.Engine())
		j.runTurn = runner.RunTurn
	} else {
		a, err := o.resolveAgent(r.Agent)
		if err != nil {
			return nil, err
		}
		runner, j.agentName, j.runTurn = a, a.Name(), bindAgent(m.agents, a.Name())
	}
	if err := runner.CheckTurn(ctx, r.Turn); err != nil {
		return nil, err
	}
	r.ID = newID("t")
	s := newSession(storage.Key{Owner: o.name, ID: cmp.Or(r.CacheID, newID("single-"))}, 0)
	s.state, s.key.Direct = sessionEphemeral, r.CacheID != ""
	s.history = history{}.appendTurns(r.History)
	s.configuration = configuration{}.merge(Setup{Instructions: r.Instructions})
	j.session, j.request = s, r.Turn
	j.openLog(conversation.Started{SessionID: s.id(), TurnID: r.ID})
	bytes := s.measureTotalBytes() + measureRequest(r.Turn)

	m.mu.Lock()
	defer m.mu.Unlock()
	if err := cmp.Or(m.checkTurnAdmissionLocked(s, bytes), m.checkEphemeralBudgetLocked(o.name, bytes)); err != nil {
		return nil, err
	}
	s.key.Epoch = m.purger.currentEpoch()
	j.chargeBudget(bytes)
	m.enqueueJobLocked(j)
	cancel := j.cancel // ctx may outlive the turn, and must not keep j in memory
	context.AfterFunc(ctx, func() { cancel(tools.ErrResultDiscarded) })
	return j.turn, nil
}
