// Package storage defines the Repository that keeps sessions and tokens across
// restarts. Package sqlite implements it, and storagetest checks an implementation.
package storage

import (
	"time"

	"hearth/internal/conversation"
	"hearth/internal/search"
)

// Repository is safe for concurrent use. A write is atomic, and durable when it returns.
// To erase data is to remove it from every file, so that not even the key recovers it.
// Its errors are apierror.StorageFull and apierror.StorageFailed, and quote no conversation.
type Repository interface {
	SessionRepository
	TokenRepository
}

// NotErasedError is the error of a write that is applied, but whose removed data
// remains in a file until the next erasure. Every other error leaves the data unchanged.
type NotErasedError struct{ Cause error }

func (e NotErasedError) Error() string { return e.Cause.Error() }
func (e NotErasedError) Unwrap() error { return e.Cause }

// SessionRepository stores sessions. The caller orders the writes of each session.
type SessionRepository interface {
	// LoadSession returns everything that is stored under key.
	LoadSession(key Key) (session Session, found bool, err error)
	// ApplyChanges applies changes in order: all of them, or none.
	ApplyChanges(changes ...Change) error
	// DeleteSessions erases sessions, and ignores the keys that are not stored.
	// It also works on a full disk, where it is atomic for each session only.
	DeleteSessions(keys ...Key) error
	// DeleteAllSessions is DeleteSessions for every session of owner.
	DeleteAllSessions(owner string) error
	// ListSessions returns a page of sessions in descending order of Used.
	ListSessions(request ListRequest) ([]Summary, error)
	// CountSessions returns the number of sessions of owner, in constant time.
	CountSessions(owner string) (int, error)
	// ListDueSessions returns up to limit sessions of all owners with 0 < WakeAt <= deadline, earliest first.
	ListDueSessions(deadline int64, limit int) ([]Key, error)
	// FindNextWakeAt returns the lowest WakeAt above after, or 0.
	FindNextWakeAt(after int64) (int64, error)
	// ListUnusedSessions returns up to limit sessions of all owners with Used < usedBefore, oldest first.
	ListUnusedSessions(usedBefore int64, limit int) ([]Key, error)
}

// TokenRepository stores the owners' tokens.
type TokenRepository interface {
	// PutToken stores a token, or replaces the one with the same ID.
	PutToken(token Token) error
	// ListTokens returns all tokens, oldest first.
	ListTokens() ([]Token, error)
	// DeleteTokens erases tokens. It ignores the ids that are not stored.
	DeleteTokens(ids ...string) error
}

// Key identifies a session. Owner may be empty.
type Key struct{ Owner, ID string }

// Header holds the small fields of a session, which every Change replaces.
type Header struct {
	Agent string
	// Title is the title that a list shows, and that search matches.
	Title     string
	Metadata  []byte
	TurnCount int
	// Created and Updated keep their zone offset.
	Created, Updated time.Time
	// Used orders lists and retention, in Unix nanoseconds. The caller keeps it unique.
	Used int64
	// WakeAt is when the session needs the caller's attention, in Unix nanoseconds; 0 for never.
	WakeAt int64
	// State is in the caller's encoding.
	State []byte
}

// Record is data in the caller's encoding that belongs to a session. See MarshalEntries.
type Record struct {
	Stream string // names the records that are deleted together
	Data   []byte
}

// Session is everything that is stored under a Key.
type Session struct {
	Header
	History []conversation.Content
	Records []Record // in the order of insertion
}

// Change is one write to a session, which it creates if necessary. Its fields apply
// in order. Its cost depends on its own size, not on that of the session.
type Change struct {
	Key    Key
	Header Header
	// TruncateTo, unless it is nil, is the number of history entries to keep. The other entries,
	// and every value that this or an earlier Change replaced or deleted, are erased.
	TruncateTo    *int
	AppendHistory []conversation.Content
	DeleteStreams []string
	AppendRecords []Record
}

// ListRequest selects a page of one owner's sessions.
type ListRequest struct {
	Owner string
	// ID, unless it is empty, selects that session only.
	ID string
	// Query, unless it is empty, selects the sessions that Query.MatchSession accepts.
	Query search.Query
	// UsedBefore, unless it is 0, selects the sessions with a lower Used.
	UsedBefore int64
	Limit      int
}

// Summary is a session's entry in a list. Its Header has no State.
type Summary struct {
	ID string
	Header
	Snippet string // if there is a query
}

// Token is an owner's token, without the secret.
type Token struct {
	ID, Owner string
	Hash      [32]byte
	Agents    []string // nil for all
	Created   time.Time
	Expires   time.Time // zero for never
}
