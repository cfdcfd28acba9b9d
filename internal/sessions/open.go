package sessions

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"slices"
	"time"

	"hearth/internal/agent"
	"hearth/internal/apierror"
	"hearth/internal/conversation"
	"hearth/internal/tools"
)

// Setup is what a client may set on a session; nil leaves a field unchanged.
type Setup struct {
	// Agent is the agent of a new session, or "" for the default. An existing session's must be the same.
	Agent string
	// Title and Metadata are cleared by "", and by null or {}.
	Title    *string
	Metadata *jsontext.Value
	// MustExist makes this an edit, which neither creates the session nor counts as its use.
	MustExist    bool
	Instructions *string
	Tools        *[]*tools.Tool
	// History is imported into a new session. An existing session's history must start with it.
	History *[]conversation.Content
	// Created and Updated apply to a new session, unless they are zero.
	Created, Updated time.Time
}

// openBaseline is the state against which OpenSession validates a Setup without the lock.
type openBaseline struct {
	session       *session // nil if there is none
	agent         string
	revision      uint64
	configuration configuration
	history       []conversation.Content
	created       time.Time
	queued        []agent.Turn // accepted, and not started yet
}

// OpenSession gets or creates a session, applies setup, and schedules its prefill, atomically.
func (o Owner) OpenSession(ctx context.Context, id string, setup Setup) (snapshot Snapshot, created bool, err error) {
	if _, err := (labels{}).merge(setup); err != nil {
		return snapshot, false, err
	}
	var imported history
	if setup.History != nil {
		if imported, err = importHistory(*setup.History); err != nil {
			return snapshot, false, err
		}
	}
	h := o.openHandle(id)
	defer h.close()
	for ctx.Err() == nil {
		baseline := h.readBaseline()
		candidate, err := h.buildCandidate(ctx, setup, baseline)
		if err != nil {
			return snapshot, false, err
		}
		candidate.history = imported
		snapshot, saved, err := h.commitOpen(candidate, setup, baseline)
		if !errors.Is(err, errStale) {
			err = cmp.Or(err, saved.wait())
			return snapshot, err == nil && baseline.session == nil, err
		}
	}
	return snapshot, false, ctx.Err()
}

func (h handle) readBaseline() openBaseline {
	h.m.mu.Lock()
	defer h.m.mu.Unlock()
	s := h.m.lru.get(h.key)
	if s == nil {
		return openBaseline{}
	}
	baseline := openBaseline{s, s.labels.agent, s.revision, s.configuration, s.listExportedEntries(), s.created, nil}
	for _, j := range s.queue.filter(jobQueued) {
		baseline.queued = append(baseline.queued, j.request)
	}
	return baseline
}

// buildCandidate validates setup, and returns a new session with its agent, configuration and timestamps.
func (h handle) buildCandidate(ctx context.Context, setup Setup, baseline openBaseline) (*session, error) {
	candidate := h.createSession(labels{agent: baseline.agent})
	candidate.created, candidate.updated = cmp.Or(setup.Created, candidate.created), cmp.Or(setup.Updated, candidate.updated)
	candidate.setConfiguration(baseline.configuration.merge(setup))
	if baseline.session != nil {
		if setup.History != nil && !baseline.containsImport(setup) {
			return nil, apierror.New(apierror.SessionExists, "Session %q already exists with a different history. Delete it first, or use another id.", h.key.ID)
		}
		if candidate.configuration.allocation == baseline.configuration.allocation { // its agent need not be available
			return candidate, checkSameAgent(baseline.agent, setup.Agent)
		}
	}
	a, err := h.resolveSessionAgent(baseline.agent, setup.Agent)
	if err != nil {
		return nil, err
	}
	candidate.labels.agent = a.Name()
	return candidate, validateConfiguration(ctx, a, candidate.configuration, baseline)
}

// containsImport reports whether the session's history starts with setup.History.
// An empty import identifies no conversation, so then the session must also be
// empty, or have the same creation time.
func (b openBaseline) containsImport(setup Setup) bool {
	imported := *setup.History
	if len(imported) == 0 {
		return len(b.history) == 0 || setup.Created.Equal(b.created)
	}
	prefix := b.history[:min(len(imported), len(b.history))]
	return slices.EqualFunc(imported, prefix, func(a, b conversation.Content) bool {
		return a.Role == b.Role && slices.EqualFunc(a.Parts, b.Parts, equalParts)
	})
}

func equalParts(a, b conversation.Part) bool {
	switch a := a.(type) {
	case conversation.Call:
		b, ok := b.(conversation.Call)
		return ok && a.ID == b.ID && a.Name == b.Name && equalJSON(a.Args, b.Args)
	case conversation.Response:
		b, ok := b.(conversation.Response)
		return ok && a.ID == b.ID && a.IsError == b.IsError && equalJSON(a.Body, b.Body)
	}
	return a == b
}

// equalJSON ignores key order and the format of fractions, which JSON libraries and databases change.
func equalJSON(a, b []byte) bool {
	normalize := func(data []byte) []byte {
		normalized, _ := jsontext.AppendFormat(nil, data, jsontext.ReorderRawObjects(true), jsontext.CanonicalizeRawFloats(true)) // history has only valid JSON
		return normalized
	}
	return bytes.Equal(a, b) || bytes.Equal(normalize(a), normalize(b))
}

// validateConfiguration rejects a changed configuration with which a queued turn, or any later one, would fail.
func validateConfiguration(ctx context.Context, a *agent.Agent, c configuration, baseline openBaseline) error {
	if c.allocation == baseline.configuration.allocation {
		return nil
	}
	if c.instructions != nil || len(c.tools) > 0 {
		empty := agent.Turn{Message: conversation.NewTextContent(conversation.User, "")}
		if err := a.CheckTurn(ctx, c.applyTo(empty)); err != nil {
			return err
		}
	}
	if size := c.measureExport(); size > MaxConfigurationBytes {
		return apierror.New(apierror.HistoryFull, "instructions and tools take %d bytes as exported, and the limit is %d. Shorten them.", size, MaxConfigurationBytes)
	}
	for _, request := range baseline.queued {
		if err := a.CheckTurn(ctx, c.applyTo(request)); err != nil {
			cause := *apierror.From(err, apierror.InvalidRequest)
			cause.Detail = fmt.Sprintf("The queued turn %q would fail with these instructions and tools. %s", request.ID, cause.Detail)
			return &cause
		}
	}
	return nil
}

// commitOpen stores candidate, or gives the existing session its configuration, and applies
// the title and metadata of setup, which are valid. It returns errStale if baseline is out of date.
func (h handle) commitOpen(candidate *session, setup Setup, baseline openBaseline) (Snapshot, *write, error) {
	m := h.m
	m.mu.Lock()
	defer m.mu.Unlock()
	s, err := h.lookUpLocked()
	err = cmp.Or(err, m.checkNotClosed())
	switch {
	case err != nil:
	case s != baseline.session:
		err = errStale
	case s == nil && setup.MustExist:
		_, err = h.findLocked()
	case s == nil:
		s, candidate.key.Epoch = candidate, m.purger.currentEpoch()
		err = m.reserveCapacityLocked(s, 0, nil)
	case candidate.configuration.allocation != baseline.configuration.allocation:
		err = m.reconfigureLocked(s, candidate.configuration, baseline.revision)
	}
	if err != nil {
		return Snapshot{}, nil, err
	}
	s.labels, _ = s.labels.merge(setup)
	if setup.MustExist {
		m.lru.updateSize(s)
	} else {
		m.markUsedLocked(s)
		m.schedulePrefillLocked(s, priorityInteractive)
	}
	m.enforceBudgetLocked(s) // for the title and metadata
	return s.takeSnapshot(), m.saveLocked(s, nil), nil
}

func (m *Manager) reconfigureLocked(s *session, c configuration, validatedRevision uint64) error {
	if s.revision != validatedRevision {
		return errStale
	}
	growth := allocations{c.allocation}.measureGrowth(allocations{s.configuration.allocation})
	if err := m.reserveCapacityLocked(s, growth, nil); err != nil {
		return err
	}
	s.setConfiguration(c)
	return nil
}
