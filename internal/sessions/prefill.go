package sessions

import (
	"context"
	"reflect"
)

// SetDraft stores the text that the user has typed so far, to be prefilled in idle time.
func (o Owner) SetDraft(id, text string) error {
	m, h := o.m, o.openHandle(id)
	defer h.close()
	m.mu.Lock()
	defer m.mu.Unlock()
	s, err := h.findLocked()
	if err != nil {
		return err
	}
	a, err := o.resolveSessionAgent(s.labels.agent, "")
	if err != nil {
		return err
	}
	if err := a.CheckDraft(text); err != nil {
		return err
	}
	growth := int64(len(text) - len(s.draft))
	m.logs.evictUntilFits(o.name, growth)
	if !m.budget.hasCapacity(growth) { // a draft only saves time, so it evicts no session
		text = ""
	}
	s.draft = text
	m.lru.updateSize(s)
	m.idle.cancelDraft(s)
	m.schedulePrefillLocked(s, priorityInteractive)
	return nil
}

// schedulePrefillLocked schedules prefillSession if s is stored and has no turn in progress.
func (m *Manager) schedulePrefillLocked(s *session, priority idlePriority) {
	if s.state == sessionStored && len(s.queue) == 0 {
		m.idle.schedule(s, priority)
	}
}

// prefillSession compacts and prefills s for its next turn. Whatever starts a turn of s,
// changes its history or removes it has cancelled ctx before it releases m.mu.
func (m *Manager) prefillSession(ctx, draftCtx context.Context, s *session) {
	m.mu.Lock()
	next, draft, agentName := s.toConversation(), s.draft, s.labels.agent
	m.mu.Unlock()
	a, err := m.agents.Lookup(agentName)
	if err != nil || ctx.Err() != nil {
		return
	}
	next.Window = a.CompactIfNearLimit(ctx, next)
	m.mu.Lock()
	if ctx.Err() == nil && !reflect.DeepEqual(s.window, next.Window) {
		s.window = next.Window
		m.lru.updateSize(s)
		m.saveLocked(s, nil) // a stored KV snapshot matches only this window
	}
	m.mu.Unlock()
	if draftCtx.Err() == nil {
		a.PrefillNextTurn(draftCtx, next, draft)
	}
}
