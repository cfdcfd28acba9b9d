package sqlite

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/ncruces/go-sqlite3"

	"hearth/internal/storage"
	"hearth/internal/storage/durable"
)

const (
	// A server looks for a restore request at serverPollInterval, and the requester for the result at resultPollInterval.
	serverPollInterval = time.Second
	resultPollInterval = 20 * time.Millisecond
	restoreTimeout     = 2 * time.Minute
)

// ErrNotEmpty means that a restore would replace sessions, or a database that it cannot read.
var ErrNotEmpty = errors.New("a restore replaces all of it")

// Restore replaces the database of directory with the backup at backupPath, atomically, after
// verifying a copy of it. If a server uses directory, its ServeRestoreRequests installs the copy.
// Unless force is set, the present database must be missing or have no session.
func Restore(ctx context.Context, directory string, key []byte, backupPath string, force bool) (sessionCount int, err error) {
	target, err := newDatabaseFile(directory, key)
	if err == nil {
		backupPath, err = filepath.Abs(backupPath)
	}
	if err != nil {
		return 0, err
	}
	if err := CheckKey(backupPath, key); err != nil {
		return 0, describeFileError(backupPath, err)
	}
	if err := target.createDirectory(); err != nil {
		return 0, err
	}
	lock := target.newLock(maintenanceLockName)
	if err := lock.Lock(); err != nil {
		return 0, err
	}
	defer lock.Close() //nolint:errcheck // the lock ends with the process in any case
	target.removeRestoreFiles()
	defer target.removeRestoreFiles()

	if !force {
		if err := target.checkEmpty(); err != nil {
			return 0, err
		}
	}
	staged := target.withPath(target.siblingPath(stagingName))
	if sessionCount, err = copyDatabase(target.withPath(backupPath), staged); err != nil {
		return 0, err
	}
	if err := staged.withConnection((*connection).migrateSchema); err != nil {
		return 0, describeFileError(staged.path, err)
	}
	if err := os.Rename(staged.path, target.siblingPath(requestName)); err != nil {
		return 0, err
	}
	return sessionCount, target.waitForInstallation(ctx)
}

func (f databaseFile) checkEmpty() error {
	sessionCount, err := 0, CheckKey(f.path, f.key)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err == nil {
		err = f.withConnection(func(c *connection) (err error) {
			sessionCount, err = c.countAllSessions()
			return err
		})
	}
	switch {
	case err != nil:
		return fmt.Errorf("%s cannot be read (%w), and %w", f.path, classifyError(err), ErrNotEmpty)
	case sessionCount > 0:
		return fmt.Errorf("%s has %d sessions, and %w", f.path, sessionCount, ErrNotEmpty)
	}
	return nil
}

// waitForInstallation returns once the server has installed the request, or installs it if there is no server.
func (f databaseFile) waitForInstallation(ctx context.Context) error {
	ctx, cancel := context.WithTimeoutCause(ctx, restoreTimeout, fmt.Errorf("the server did not install the backup within %s", restoreTimeout))
	defer cancel()
	serverLock := f.newLock(serverLockName)
	defer serverLock.Close() //nolint:errcheck // the lock ends with the process in any case
	for ; ; time.Sleep(resultPollInterval) {
		hasNoServer, err := serverLock.TryLock()
		if err != nil {
			return err
		}
		if failure, err := os.ReadFile(f.siblingPath(failureName)); err == nil {
			return errors.New(string(failure))
		}
		switch {
		case !f.hasSibling(requestName):
			return nil
		case hasNoServer:
			return f.installRestoreRequest()
		case ctx.Err() != nil && os.Remove(f.siblingPath(requestName)) == nil: // otherwise the server has just installed it
			return context.Cause(ctx)
		}
	}
}

// installRestoreRequest renames the request over f. The caller holds the server lock, and f has no connection.
func (f databaseFile) installRestoreRequest() error {
	request := f.withPath(f.siblingPath(requestName))
	var lineage int64
	var tokens []storage.Token
	err := CheckKey(f.path, f.key)
	if err == nil {
		err = f.withConnection(func(c *connection) (err error) {
			if _, _, err = c.WALCheckpoint("main", sqlite3.CHECKPOINT_TRUNCATE); err != nil {
				return err
			}
			if tokens, err = c.listTokens(); err != nil {
				return err
			}
			lineage, err = c.queryInt(`SELECT id FROM lineage`)
			return err
		})
	}
	if err == nil {
		err = request.withConnection(func(c *connection) error { return c.keepTokens(lineage, tokens) })
		if err != nil {
			return describeFileError(request.path, err)
		}
	} else if !isAnyError(classifyError(err), fs.ErrNotExist, ErrWrongKey, ErrCorrupt) {
		return describeFileError(f.path, err)
	}
	if err := f.removeSnapshots(); err != nil { // they hold the text of sessions that the backup may lack
		return err
	}
	if err := f.removeJournals(); err != nil { // SQLite would apply them to the new file
		return err
	}
	return durable.Rename(request.path, f.path)
}

func (f databaseFile) removeSnapshots() error {
	directory := f.siblingPath(snapshotsName)
	entries, err := os.ReadDir(directory)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for _, entry := range entries {
		err = errors.Join(err, os.RemoveAll(filepath.Join(directory, entry.Name())))
	}
	return err
}

// keepTokens replaces the tokens of a backup with those of the database that it was
// made from, so that a restore neither revives a revoked token nor revokes a newer one.
func (c *connection) keepTokens(lineage int64, tokens []storage.Token) error {
	return c.runTransaction(func(c *connection) error {
		backupLineage, err := c.queryInt(`SELECT id FROM lineage`)
		if err != nil || backupLineage != lineage {
			return err
		}
		err = c.execute(`DELETE FROM tokens`)
		for i := 0; err == nil && i < len(tokens); i++ {
			err = c.putToken(tokens[i])
		}
		return err
	})
}

// removeRestoreFiles requires the maintenance lock. What it cannot remove, the next call does.
func (f databaseFile) removeRestoreFiles() {
	for _, name := range []string{stagingName, requestName, failureName} {
		_ = f.withPath(f.siblingPath(name)).remove()
	}
}

// removeAbandonedRestore removes the files of a restore whose process has ended.
func (f databaseFile) removeAbandonedRestore() {
	lock := f.newLock(maintenanceLockName)
	defer lock.Close() //nolint:errcheck // the lock ends with the process in any case
	if isLocked, _ := lock.TryLock(); isLocked {
		f.removeRestoreFiles()
	}
}

// ServeRestoreRequests installs the backups that Restore stages, until ctx ends. For each it
// calls replaceStorage, which must stop all use of r, call install, and read r again.
func (r *Repository) ServeRestoreRequests(ctx context.Context, replaceStorage func(install func() error) error) {
	ticker := time.NewTicker(serverPollInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
			r.serveRestoreRequest(replaceStorage)
		}
	}
}

func (r *Repository) serveRestoreRequest(replaceStorage func(install func() error) error) {
	if !r.file.hasSibling(stagingName) && !r.file.hasSibling(requestName) {
		return
	}
	r.file.removeAbandonedRestore()
	if !r.file.hasSibling(requestName) || r.file.hasSibling(failureName) {
		return
	}
	err := CheckKey(r.file.siblingPath(requestName), r.file.key)
	if errors.Is(err, ErrWrongKey) {
		err = errors.New("the backup has another key than the running server; stop the server, restore, and start it with the backup's key")
	}
	if err == nil {
		err = replaceStorage(func() error { return r.runExclusively(r.installRestoreRequestLocked) })
	}
	if err != nil {
		reportErr := durable.WriteFile(r.file.siblingPath(failureName), []byte(err.Error()))
		r.log.Error().Err(errors.Join(err, reportErr)).Msg("a restore failed")
		return
	}
	r.log.Info().Msg("restored a backup")
}

func (r *Repository) installRestoreRequestLocked() error {
	err := r.disconnectLocked()
	if err == nil {
		err = r.file.installRestoreRequest()
	}
	return errors.Join(err, r.connectLocked())
}
