package sqlite

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/ncruces/go-sqlite3"

	"hearth/internal/apierror"
	"hearth/internal/storage"
)

// A purge waits for a backup that reads an older state of the database.
const (
	purgeTimeout    = 5 * time.Minute
	purgeRetryDelay = 10 * time.Millisecond
)

// erase commits body, which deletes rows, and purges them from the write-ahead log.
// secure_delete keeps them out of the database file.
func (r *Repository) erase(body func(*connection) error) error {
	isCommitted, attemptCount := false, 0
	err := r.reserve.retryIfFull(func() error {
		if attemptCount++; attemptCount > 1 {
			// The checkpoint gets the reserve first, and frees the space of the log in turn.
			if err := r.purgeLog(); err != nil || isCommitted {
				return err
			}
		}
		if err := r.commitDeletion(body, attemptCount == 1 && r.file.hasSpaceForCopy()); err != nil {
			return err
		}
		isCommitted = true
		return r.purgeLog()
	})
	if err != nil && isCommitted {
		return storage.NotErasedError{Cause: r.toAPIError(err)}
	}
	return r.toAPIError(err)
}

func (r *Repository) commitDeletion(body func(*connection) error, canRewriteIndex bool) error {
	return r.writer.runTransaction(func(c *connection) error {
		changeCount := c.TotalChanges()
		c.canRewriteIndex = canRewriteIndex
		err := body(c)
		c.canRewriteIndex = false
		r.needsPurge = r.needsPurge || err != nil || c.TotalChanges() != changeCount
		return err
	})
}

// purgeLog empties the write-ahead log if it may hold deleted data.
func (r *Repository) purgeLog() error {
	for deadline := time.Now().Add(purgeTimeout); ; time.Sleep(purgeRetryDelay) {
		err := r.runExclusively(func() error {
			if !r.needsPurge {
				return nil
			}
			err := r.truncateLogLocked()
			r.needsPurge = err != nil
			return err
		})
		if !errors.Is(err, sqlite3.BUSY) || time.Now().After(deadline) {
			return err
		}
	}
}

// truncateLogLocked moves the write-ahead log into the database, and fails
// at once if another process reads it. The caller holds all mutexes.
func (r *Repository) truncateLogLocked() error {
	c := r.writer.connection
	if c == nil {
		return errClosed
	}
	if err := c.BusyTimeout(0); err != nil {
		return err
	}
	_, _, err := c.WALCheckpoint("main", sqlite3.CHECKPOINT_TRUNCATE)
	return errors.Join(err, c.BusyTimeout(busyTimeout))
}

// DeleteSessions implements storage.SessionRepository.
func (r *Repository) DeleteSessions(keys ...storage.Key) error {
	err := r.erase(func(c *connection) error { return c.deleteSessions(keys) })
	if len(keys) < 2 || !apierror.Is(err, apierror.StorageFull) {
		return err
	}
	// Smaller transactions need less space.
	for _, key := range keys {
		if err := r.DeleteSessions(key); err != nil {
			return err
		}
	}
	return nil
}

// DeleteAllSessions implements storage.SessionRepository.
func (r *Repository) DeleteAllSessions(owner string) error {
	keys, err := r.listKeys(`WHERE s.owner_id = (SELECT id FROM owners WHERE name = ?)`, owner)
	if err != nil {
		return err
	}
	return r.DeleteSessions(keys...)
}

func (c *connection) deleteSessions(keys []storage.Key) error {
	var documents []documentRange
	for _, key := range keys {
		session, _, err := c.findSession(key)
		if err == nil && session.id != 0 {
			documents = append(documents, documentRange{session.titleID(), session.lastDocumentID()})
			err = c.deleteSessionRows(session)
		}
		if err != nil {
			return err
		}
	}
	slices.SortFunc(documents, func(a, b documentRange) int { return cmp.Compare(a.first, b.first) }) // FTS5 flushes at each decrease
	return c.deleteDocuments(documents...)
}

func (c *connection) deleteSessionRows(session sessionRow) error {
	err := c.deleteEntries(documentRange{session.titleID(), session.lastDocumentID()})
	for _, step := range []struct {
		sql string
		id  int64
	}{
		{`DELETE FROM records WHERE session_id = ?`, session.id},
		{`DELETE FROM sessions WHERE id = ?`, session.id},
		{`UPDATE owners SET session_count = session_count - 1 WHERE id = ?`, session.ownerID},
		{`DELETE FROM owners WHERE id = ? AND session_count = 0`, session.ownerID},
	} {
		if err == nil {
			err = c.execute(step.sql, step.id)
		}
	}
	return err
}
