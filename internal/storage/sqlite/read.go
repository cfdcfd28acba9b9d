package sqlite

import (
	"cmp"
	"fmt"
	"math"

	"github.com/ncruces/go-sqlite3"

	"hearth/internal/conversation"
	"hearth/internal/storage"
)

// summaryColumns are those that scanSummary reads.
const summaryColumns = `name, agent, title, metadata, turn_count, created, updated, used, wake_at`

func scanSummary(row *sqlite3.Stmt) storage.Summary {
	return storage.Summary{ID: row.ColumnText(0), Header: storage.Header{
		Agent: row.ColumnText(1), Title: row.ColumnText(2), Metadata: row.ColumnBlob(3, nil), TurnCount: row.ColumnInt(4),
		Created: scanTime(row, 5), Updated: scanTime(row, 6), Used: row.ColumnInt64(7), WakeAt: row.ColumnInt64(8),
	}}
}

// readValue returns the result of read, which sees one snapshot of the database.
func readValue[T any](r *Repository, g *guardedConnection, read func(*connection) (T, error)) (value T, err error) {
	err = g.runTransaction(func(c *connection) (err error) {
		value, err = read(c)
		return err
	})
	if err != nil {
		return *new(T), r.toAPIError(err)
	}
	return value, nil
}

// LoadSession implements storage.SessionRepository.
func (r *Repository) LoadSession(key storage.Key) (storage.Session, bool, error) {
	loaded, err := readValue(r, &r.reader, func(c *connection) (*storage.Session, error) { return c.loadSession(key) })
	if loaded == nil {
		return storage.Session{}, false, err
	}
	return *loaded, true, nil
}

func (c *connection) loadSession(key storage.Key) (*storage.Session, error) {
	session, _, err := c.findSession(key)
	if err != nil || session.id == 0 {
		return nil, err
	}
	var loaded storage.Session
	err = c.forEachRow(`SELECT `+summaryColumns+`, state FROM sessions WHERE id = ?`, []any{session.id}, func(row *sqlite3.Stmt) error {
		loaded.Header = scanSummary(row).Header
		loaded.State = row.ColumnBlob(9, nil)
		return nil
	})
	if err != nil {
		return nil, err
	}
	err = c.forEachEntry(session, func(entry conversation.Content) error {
		loaded.History = append(loaded.History, entry)
		return nil
	})
	if err != nil {
		return nil, err
	}
	scanRecord := func(row *sqlite3.Stmt) storage.Record {
		return storage.Record{Stream: row.ColumnText(0), Data: row.ColumnBlob(1, nil)}
	}
	loaded.Records, err = queryRows(c, scanRecord, `SELECT stream, data FROM records WHERE id IN (SELECT id FROM records WHERE session_id = ?) ORDER BY id`, session.id)
	return &loaded, err
}

// forEachEntry visits the history of a session in order. visit may return errStopRows.
func (c *connection) forEachEntry(session sessionRow, visit func(conversation.Content) error) error {
	const sql = `SELECT data FROM entries WHERE id BETWEEN ? AND ? ORDER BY id`
	return c.forEachRow(sql, []any{session.titleID(), session.lastDocumentID()}, func(row *sqlite3.Stmt) error {
		entries, err := storage.UnmarshalEntries(row.ColumnRawBlob(0))
		if err != nil {
			return fmt.Errorf("%w: %w", ErrCorrupt, err)
		}
		return visit(entries[0])
	})
}

// ListSessions implements storage.SessionRepository.
func (r *Repository) ListSessions(request storage.ListRequest) ([]storage.Summary, error) {
	request.UsedBefore = cmp.Or(request.UsedBefore, math.MaxInt64)
	if !request.Query.IsEmpty() {
		return readValue(r, &r.searcher, func(c *connection) ([]storage.Summary, error) { return c.searchSessions(request) })
	}
	return readValue(r, &r.reader, func(c *connection) ([]storage.Summary, error) {
		const selectSessions = `SELECT ` + summaryColumns + ` FROM sessions WHERE owner_id = (SELECT id FROM owners WHERE name = ?) AND used < ?`
		if request.ID != "" {
			return queryRows(c, scanSummary, selectSessions+` AND name = ? LIMIT ?`, request.Owner, request.UsedBefore, request.ID, request.Limit)
		}
		return queryRows(c, scanSummary, selectSessions+` ORDER BY used DESC LIMIT ?`, request.Owner, request.UsedBefore, request.Limit)
	})
}

func (r *Repository) readInt(sql string, args ...any) (int64, error) {
	return readValue(r, &r.reader, func(c *connection) (int64, error) { return c.queryInt(sql, args...) })
}

// CountSessions implements storage.SessionRepository.
func (r *Repository) CountSessions(owner string) (int, error) {
	count, err := r.readInt(`SELECT session_count FROM owners WHERE name = ?`, owner)
	return int(count), err
}

// FindNextWakeAt implements storage.SessionRepository.
func (r *Repository) FindNextWakeAt(after int64) (int64, error) {
	return r.readInt(`SELECT wake_at FROM sessions WHERE wake_at > 0 AND wake_at > ? ORDER BY wake_at LIMIT 1`, after)
}

// ListDueSessions implements storage.SessionRepository.
func (r *Repository) ListDueSessions(deadline int64, limit int) ([]storage.Key, error) {
	return r.listKeys(`WHERE s.wake_at > 0 AND s.wake_at <= ? ORDER BY s.wake_at LIMIT ?`, deadline, limit)
}

// ListUnusedSessions implements storage.SessionRepository.
func (r *Repository) ListUnusedSessions(usedBefore int64, limit int) ([]storage.Key, error) {
	return r.listKeys(`WHERE s.used < ? ORDER BY s.used LIMIT ?`, usedBefore, limit)
}

func (r *Repository) listKeys(condition string, args ...any) ([]storage.Key, error) {
	scanKey := func(row *sqlite3.Stmt) storage.Key {
		return storage.Key{Owner: row.ColumnText(0), ID: row.ColumnText(1)}
	}
	return readValue(r, &r.reader, func(c *connection) ([]storage.Key, error) {
		return queryRows(c, scanKey, `SELECT o.name, s.name FROM sessions s CROSS JOIN owners o ON o.id = s.owner_id `+condition, args...)
	})
}
