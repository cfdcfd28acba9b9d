package sessions

import (
	"context"
	"encoding/json/jsontext"
	"time"

	"hearth/internal/agent"
	"hearth/internal/conversation"
	"hearth/internal/tools"
)

// Snapshot is a session at one instant.
type Snapshot struct {
	ID, Agent string
	// Title is the start of the first message, unless HasCustomTitle.
	Title          string
	HasCustomTitle bool
	Metadata       jsontext.Value // nil if it has none
	Instructions   *string
	Tools          []*tools.Tool
	// History ends with the message of the running turn, if there is one. In an export, its completed steps follow.
	History          []conversation.Content
	Turns            []TurnState // the running one, then the queued
	DroppedTurns     int
	Created, Updated time.Time
}

func (s *session) takeSnapshot() Snapshot {
	snapshot := Snapshot{
		ID: s.id(), Agent: s.labels.agent, Title: s.getTitle(), HasCustomTitle: s.labels.title != "", Metadata: s.labels.metadata,
		Instructions: s.configuration.instructions, Tools: s.configuration.tools, History: s.listVisibleEntries(),
		DroppedTurns: s.window.Dropped, Created: s.created, Updated: s.updated,
	}
	for _, j := range s.queue.filter(jobRunning, jobQueued) {
		snapshot.Turns = append(snapshot.Turns, j.turn.State())
	}
	return snapshot
}

// GetSession reads a session and schedules its prefill, because a turn is likely to follow.
func (o Owner) GetSession(id string) (Snapshot, error) { return o.readSession(id, false) }

// ExportSession reads a session without scheduling its prefill.
func (o Owner) ExportSession(id string) (Snapshot, error) { return o.readSession(id, true) }

func (o Owner) readSession(id string, isExport bool) (Snapshot, error) {
	h := o.openHandle(id)
	defer h.close()
	o.m.mu.Lock()
	s, err := h.findLocked()
	if err != nil {
		o.m.mu.Unlock()
		return Snapshot{}, err
	}
	snapshot := s.takeSnapshot()
	if isExport {
		snapshot.History = s.listExportedEntries()
	} else {
		o.m.schedulePrefillLocked(s, priorityInteractive)
	}
	o.m.mu.Unlock()
	return snapshot, h.waitUntilDurable()
}

// PreviewPrompt returns what the model would be sent if r ran on the session's finished turns. It changes nothing.
func (o Owner) PreviewPrompt(ctx context.Context, id string, r TurnRequest) (conversation.PromptPreview, error) {
	var sessionAgent string
	var err error
	if r.Conversation, sessionAgent, err = o.readConversation(id, r); err != nil {
		return conversation.PromptPreview{}, err
	}
	a, err := o.resolveSessionAgent(sessionAgent, r.Agent)
	if err != nil {
		return conversation.PromptPreview{}, err
	}
	return a.PreviewPrompt(ctx, r.Turn)
}

// readConversation returns the conversation that r would continue, and its agent, which is "" if r would create the session.
func (o Owner) readConversation(id string, r TurnRequest) (c agent.Conversation, sessionAgent string, err error) {
	h := o.openHandle(id)
	defer h.close()
	o.m.mu.Lock()
	defer o.m.mu.Unlock()
	s, err := h.findOrCreateLocked(r, "")
	if err != nil {
		return c, "", err
	}
	if r.ReplaceTurnID == "" || s.queue.find(r.ReplaceTurnID) != nil {
		return s.toConversation(), s.labels.agent, nil
	}
	index := s.history.findTurn(r.ReplaceTurnID)
	if index < 0 {
		return c, "", newTurnNotFoundError(id, r.ReplaceTurnID)
	}
	return s.copyTruncated(index, s.key.Epoch).toConversation(), s.labels.agent, nil
}
