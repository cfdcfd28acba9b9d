package sqlite

import (
	"fmt"
	"slices"

	"github.com/ncruces/go-sqlite3"

	"hearth/internal/conversation"
	"hearth/internal/storage"
)

// entryIndexBits is the part of a document id that numbers the documents of one session.
const entryIndexBits = 20

// sessionRow identifies a row of the sessions table. Its zero value means that there is none.
type sessionRow struct{ id, ownerID int64 }

func (s sessionRow) titleID() int64          { return s.id << entryIndexBits }
func (s sessionRow) entryID(index int) int64 { return s.titleID() + 1 + int64(index) }
func (s sessionRow) lastDocumentID() int64   { return s.titleID() + 1<<entryIndexBits - 1 }

func (c *connection) findSession(key storage.Key) (session sessionRow, title string, err error) {
	const sql = `SELECT s.id, s.owner_id, s.title FROM owners o JOIN sessions s ON s.owner_id = o.id WHERE o.name = ? AND s.name = ?`
	err = c.forEachRow(sql, []any{key.Owner, key.ID}, func(row *sqlite3.Stmt) error {
		session, title = sessionRow{row.ColumnInt64(0), row.ColumnInt64(1)}, row.ColumnText(2)
		return nil
	})
	return session, title, err
}

// ApplyChanges implements storage.SessionRepository.
func (r *Repository) ApplyChanges(changes ...storage.Change) error {
	apply := func(c *connection) error {
		for _, change := range changes {
			if err := c.applyChange(change); err != nil {
				return err
			}
		}
		return nil
	}
	if !slices.ContainsFunc(changes, func(change storage.Change) bool { return change.TruncateTo != nil }) {
		return r.commit(apply)
	}
	return r.erase(apply)
}

// commit runs body in a transaction. On a full disk it retries with the space that the write-ahead log took.
func (r *Repository) commit(body func(*connection) error) error {
	err := r.writer.runTransaction(body)
	if !isDiskFull(err) {
		return r.toAPIError(err)
	}
	// The checkpoint may borrow the reserve, because the file grows by less than the log shrinks.
	checkpointErr := r.reserve.retryIfFull(func() error { return r.runExclusively(r.truncateLogLocked) })
	if checkpointErr == nil {
		err = r.writer.runTransaction(body)
	}
	return r.toAPIError(err)
}

func (c *connection) applyChange(change storage.Change) error {
	session, err := c.writeHeader(change.Key, change.Header)
	if err == nil && change.TruncateTo != nil {
		err = c.truncateHistory(session, *change.TruncateTo)
	}
	if err == nil && len(change.AppendHistory) > 0 {
		err = c.appendHistory(session, change.AppendHistory)
	}
	if err != nil {
		return err
	}
	for _, stream := range change.DeleteStreams {
		if err := c.execute(`DELETE FROM records WHERE session_id = ? AND stream = ?`, session.id, stream); err != nil {
			return err
		}
	}
	for _, record := range change.AppendRecords {
		if err := c.execute(`INSERT INTO records (session_id, stream, data) VALUES (?, ?, ?)`, session.id, record.Stream, record.Data); err != nil {
			return err
		}
	}
	return nil
}

// writeHeader inserts or updates a session's row, and indexes its title.
func (c *connection) writeHeader(key storage.Key, h storage.Header) (sessionRow, error) {
	session, oldTitle, err := c.findSession(key)
	if err != nil {
		return session, err
	}
	values := []any{h.Used, h.WakeAt, h.Agent, h.Title, h.TurnCount, h.Created, h.Updated, h.Metadata, h.State}
	const columns = `(used, wake_at, agent, title, turn_count, created, updated, metadata, state`
	if session.id != 0 {
		err = c.execute(`UPDATE sessions SET `+columns+`) = (?, ?, ?, ?, ?, ?, ?, ?, ?) WHERE id = ?`, append(values, session.id)...)
	} else if session.ownerID, err = c.incrementSessionCount(key.Owner); err == nil {
		err = c.execute(`INSERT INTO sessions `+columns+`, owner_id, name) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)`, append(values, session.ownerID, key.ID)...)
		session.id = c.LastInsertRowID()
	}
	if err != nil || h.Title == oldTitle {
		return session, err
	}
	if oldTitle != "" {
		if err := c.deleteDocuments(documentRange{session.titleID(), session.titleID()}); err != nil {
			return session, err
		}
	}
	return session, c.insertDocument(session.ownerID, session.titleID(), h.Title, map[string]bool{})
}

func (c *connection) incrementSessionCount(owner string) (ownerID int64, err error) {
	return c.queryInt(`INSERT INTO owners (name, session_count) VALUES (?, 1) ON CONFLICT DO UPDATE SET session_count = session_count + 1 RETURNING id`, owner)
}

func (c *connection) truncateHistory(session sessionRow, length int) error {
	removed := documentRange{session.entryID(length), session.lastDocumentID()}
	if err := c.deleteEntries(removed); err != nil {
		return err
	}
	return c.deleteDocuments(removed)
}

func (c *connection) deleteEntries(ids documentRange) error {
	return c.execute(`DELETE FROM entries WHERE id BETWEEN ? AND ?`, ids.first, ids.last)
}

func (c *connection) appendHistory(session sessionRow, entries []conversation.Content) error {
	id, err := c.queryInt(`SELECT id FROM entries WHERE id BETWEEN ? AND ? ORDER BY id DESC LIMIT 1`, session.titleID(), session.lastDocumentID())
	if err != nil {
		return err
	}
	id = max(id, session.titleID())
	if id+int64(len(entries)) > session.lastDocumentID() {
		return fmt.Errorf("a session's history exceeds the limit of %d entries", 1<<entryIndexBits-1)
	}
	knownTerms, err := c.readKnownTerms(session)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		id++
		data, err := storage.MarshalEntries(entry)
		if err == nil {
			err = c.execute(`INSERT INTO entries VALUES (?, ?)`, id, data)
		}
		if err == nil {
			err = c.insertDocument(session.ownerID, id, entry.Text(), knownTerms)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
