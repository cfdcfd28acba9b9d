package sessions

import (
	"cmp"
	"slices"
	"strings"
	"time"
	"unsafe"

	"hearth/internal/agent"
	"hearth/internal/conversation"
	"hearth/internal/engine"
	"hearth/internal/storage"
)

// sessionState is a session's stage in its lifecycle.
type sessionState uint8

const (
	sessionNew       sessionState = iota // not in the LRU yet
	sessionStored                        // in the LRU
	sessionRemoved                       // deleted, evicted or unloaded; a cancelled turn may still be running
	sessionEphemeral                     // exists for one turn, outside the LRU
)

// session is one conversation.
type session struct {
	state            sessionState
	key              engine.Key // of its KV cache
	labels           labels
	history          history
	configuration    configuration
	window           agent.Window
	created, updated time.Time
	used             int64 // see storage.Header.Used
	draft            string
	queue            turnQueue
	idempotencyKeys  idempotencyKeys
	// revision changes with the configuration, and when a turn has to wait in the queue.
	revision uint64
	changes  *changeSet
	// loadedEntryCount is how much of history was read from the repository.
	loadedEntryCount int
	loadedUsages     map[string]conversation.Usage // of those turns, by id
}

func newSession(key storage.Key, epoch uint64) *session {
	now := time.Now()
	id := strings.Clone(key.ID) // it may be a substring of a whole request line
	return &session{key: engine.Key{Owner: key.Owner, Session: id, Epoch: epoch}, created: now, updated: now}
}

// createSession returns a session for the id of h, which is not in the LRU yet.
func (h handle) createSession(l labels) *session {
	s := newSession(h.key, h.m.purger.currentEpoch())
	s.labels = l
	if h.m.IsPersistent() {
		s.key.Stored, s.changes = true, &changeSet{}
	}
	return s
}

// markUsedLocked moves s, which is new or stored, to the front of the LRU and of its owner's list.
func (m *Manager) markUsedLocked(s *session) {
	if s.state == sessionStored {
		m.listings.recordMove(s.storageKey(), s.used)
	}
	if m.usedDuringExpiry != nil {
		m.usedDuringExpiry[s.storageKey()] = true
	}
	m.lastUsed = max(m.lastUsed+1, time.Now().UnixNano())
	s.used = m.lastUsed
	m.lru.put(s)
}

func (s *session) id() string { return s.key.Session }

func (s *session) storageKey() storage.Key { return storage.Key{Owner: s.key.Owner, ID: s.key.Session} }

// isPersistent reports whether changes to s are written to the repository.
func (s *session) isPersistent() bool { return s.changes != nil && s.state == sessionStored }

// waitsForClient reports whether the running turn of s waits for a result or an approval.
func (s *session) waitsForClient() bool {
	return len(s.queue) > 0 && !s.queue[0].isCancelled && s.queue[0].turn.log.waitsForClient()
}

// isIdleWaiting is waitsForClient for a turn that has no other call running.
func (s *session) isIdleWaiting() bool {
	return len(s.queue) > 0 && !s.queue[0].isCancelled && s.queue[0].turn.log.isIdleWaiting()
}

// getTitle returns the client's title, or else the start of the first message.
func (s *session) getTitle() string {
	title := cmp.Or(s.labels.title, s.history.title)
	if title == "" && len(s.queue) > 0 {
		return s.queue[0].title
	}
	return title
}

// setConfiguration replaces the instructions and tools of s.
func (s *session) setConfiguration(c configuration) {
	s.configuration = c
	s.revision++
	if s.changes != nil && c.allocation != nil {
		s.changes.deleteStream(configurationStream)
		s.changes.appendRecord(configurationStream, record{Configuration: &configurationRecord{c.instructions, encodeTools(c.tools)}})
	}
}

// toConversation returns the agent's input, which stays valid without the lock.
func (s *session) toConversation() agent.Conversation {
	return agent.Conversation{
		Key: s.key, Instructions: s.configuration.instructions, Tools: s.configuration.tools,
		History: s.history.entries, Window: s.window,
	}
}

// measureOwnBytes returns the memory of s without its turns, event logs and allocations.
func (s *session) measureOwnBytes() int64 {
	const overheadBytes = 224 // its entries in the LRU
	const usageBytes = 128    // an entry of loadedUsages
	keyBytes := cap(s.idempotencyKeys.used) * int(unsafe.Sizeof(usedKey{}))
	return int64(int(unsafe.Sizeof(*s)) + overheadBytes + len(s.id()) + len(s.draft) + s.window.Size() + s.labels.measureBytes() + keyBytes + len(s.loadedUsages)*usageBytes)
}

// measureTotalBytes adds the memory that s references, whether shared or not.
func (s *session) measureTotalBytes() int64 {
	return s.measureOwnBytes() + s.history.totalBytes() + s.configuration.totalBytes()
}

func (s *session) listAllocations() allocations {
	return allocations{s.history.lastTurn, s.history.array, s.configuration.allocation}
}

// listVisibleEntries returns the finished turns, then the message of the running one.
func (s *session) listVisibleEntries() []conversation.Content {
	entries := slices.Clip(s.history.entries)
	if len(s.queue) > 0 {
		entries = append(entries, s.queue[0].request.Message)
	}
	return entries
}

// listExportedEntries adds to listVisibleEntries the steps of the running turn whose calls all have responses.
func (s *session) listExportedEntries() []conversation.Content {
	entries := s.listVisibleEntries()
	if len(s.queue) > 0 {
		entries = append(entries, s.queue[0].progress.ListCompletedSteps()...)
	}
	return entries
}
