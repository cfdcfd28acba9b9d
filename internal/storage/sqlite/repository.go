// Package sqlite implements storage.Repository on an encrypted SQLite database in a data directory.
package sqlite

import (
	"errors"
	"os"
	"sync"

	"github.com/gofrs/flock"
	"github.com/rs/zerolog"

	"hearth/internal/storage"
)

var errClosed = errors.New("the database is closed")

// Repository holds a data directory exclusively, until Close.
type Repository struct {
	file       databaseFile
	log        zerolog.Logger
	serverLock *flock.Flock
	reserve    diskReserve

	// Each has a connection, so that neither a commit nor a search delays a read.
	// Their mutexes are acquired in this order.
	searcher, writer, reader guardedConnection
	// needsPurge means that the write-ahead log may hold deleted data. writer.mu guards it.
	needsPurge bool
}

var _ storage.Repository = (*Repository)(nil)

type guardedConnection struct {
	mu         sync.Mutex
	connection *connection // nil when closed
}

// runTransaction is connection.runTransaction under g.mu.
func (g *guardedConnection) runTransaction(body func(*connection) error) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.connection == nil {
		return errClosed
	}
	return g.connection.runTransaction(body)
}

// Open opens or creates the database of a data directory with a 32-byte key. A failure changes no stored data.
func Open(directory string, key []byte, log zerolog.Logger) (*Repository, error) {
	file, err := newDatabaseFile(directory, key)
	if err != nil {
		return nil, err
	}
	return openRepository(file, log)
}

func openRepository(file databaseFile, log zerolog.Logger) (*Repository, error) {
	if err := file.createDirectory(); err != nil {
		return nil, classifyError(err)
	}
	r := &Repository{file: file, log: log, serverLock: file.newLock(serverLockName), reserve: newDiskReserve(file.siblingPath(reserveName))}
	isLocked, err := r.serverLock.TryLock()
	if err == nil && !isLocked {
		err = ErrInUse
	}
	if err == nil {
		err = file.createIfMissing()
	}
	if err == nil {
		err = r.reserve.retryIfFull(r.connectLocked)
	}
	if err != nil {
		return nil, errors.Join(describeFileError(file.path, err), r.serverLock.Close())
	}
	r.reserve.fill()
	file.removeAbandonedRestore()
	if wal, err := os.Stat(file.path + "-wal"); err == nil && wal.Size() > 0 { // a crash may have interrupted a purge
		r.needsPurge = r.truncateLogLocked() != nil
	}
	return r, nil
}

func (r *Repository) listConnections() []*guardedConnection {
	return []*guardedConnection{&r.searcher, &r.writer, &r.reader}
}

// connectLocked opens every connection, or none. The caller holds all mutexes, or has not shared r.
func (r *Repository) connectLocked() error {
	err := CheckKey(r.file.path, r.file.key)
	for _, g := range r.listConnections() {
		if err == nil {
			g.connection, err = r.file.connect()
		}
	}
	if err == nil {
		err = r.writer.connection.migrateSchema()
	}
	if err == nil {
		err = r.writer.connection.Exec(`PRAGMA journal_mode = WAL; SELECT count(*) FROM lineage`)
	}
	if err != nil {
		return errors.Join(err, r.disconnectLocked())
	}
	return nil
}

// disconnectLocked closes every connection. The caller holds all mutexes.
func (r *Repository) disconnectLocked() (err error) {
	for _, g := range r.listConnections() {
		if g.connection != nil {
			err = errors.Join(err, g.connection.close())
			g.connection = nil
		}
	}
	return err
}

// runExclusively calls operation with all mutexes held.
func (r *Repository) runExclusively(operation func() error) error {
	for _, g := range r.listConnections() {
		g.mu.Lock()
		defer g.mu.Unlock()
	}
	return operation()
}

// Close waits for the operations in progress, and releases the data directory. Later operations fail.
func (r *Repository) Close() error {
	return r.runExclusively(func() error { return errors.Join(r.disconnectLocked(), r.serverLock.Close()) })
}
