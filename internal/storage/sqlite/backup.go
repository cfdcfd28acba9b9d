package sqlite

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/ncruces/go-sqlite3"

	"hearth/internal/storage/durable"
)

// Backup writes a consistent copy of the database of directory to backupPath, encrypted with
// the same key, whether or not a server uses directory. It replaces an earlier backup atomically.
func Backup(directory string, key []byte, backupPath string) (sessionCount int, err error) {
	source, err := newDatabaseFile(directory, key)
	if err == nil {
		backupPath, err = filepath.Abs(backupPath)
	}
	if err != nil {
		return 0, err
	}
	if err := CheckKey(source.path, key); err != nil {
		return 0, describeFileError(source.path, err)
	}
	if err := checkBackupPath(source, backupPath); err != nil {
		return 0, err
	}
	lock := source.newLock(maintenanceLockName)
	if err := lock.Lock(); err != nil {
		return 0, err
	}
	defer lock.Close() //nolint:errcheck // the lock ends with the process in any case

	copied := source.withPath(backupPath + ".partial")
	defer copied.remove() //nolint:errcheck // the next backup removes it too
	if sessionCount, err = copyDatabase(source, copied); err != nil {
		return 0, err
	}
	return sessionCount, durable.Rename(copied.path, backupPath)
}

// checkBackupPath rejects a path at which a backup would replace anything but an earlier one.
func checkBackupPath(source databaseFile, backupPath string) error {
	backupDirectory, err := os.Stat(filepath.Dir(backupPath))
	if err != nil {
		return err
	}
	if dataDirectory, err := os.Stat(filepath.Dir(source.path)); err == nil && os.SameFile(dataDirectory, backupDirectory) {
		return fmt.Errorf("%s is in the data directory; choose a path outside it", backupPath)
	}
	existing, err := os.Stat(backupPath)
	if err != nil || existing.Mode().IsRegular() && existing.Size() == 0 {
		return nil
	}
	isDatabase := filepath.Base(backupPath) == databaseName && source.withPath(backupPath).hasSibling(serverLockName)
	if isDatabase || !existing.Mode().IsRegular() || CheckKey(backupPath, source.key) != nil {
		return fmt.Errorf("%s exists and is not a backup with this key; choose another file name", backupPath)
	}
	return nil
}

// copyDatabase replaces destination with one snapshot of source, in a single file. It verifies the checksum of every page.
func copyDatabase(source, destination databaseFile) (sessionCount int, err error) {
	if err := destination.remove(); err != nil {
		return 0, err
	}
	err = source.withConnection(func(c *connection) error {
		if _, err := c.readSchemaVersion(); err != nil {
			return err
		}
		return c.Backup("main", destination.formatURI())
	})
	if isDiskFull(err) || errors.Is(err, sqlite3.CANTOPEN) {
		return 0, describeFileError(destination.path, err)
	}
	if err != nil {
		return 0, describeFileError(source.path, err)
	}
	err = destination.withConnection(func(c *connection) error {
		if err := c.Exec(`PRAGMA journal_mode = DELETE`); err != nil {
			return err
		}
		sessionCount, err = c.countAllSessions()
		return err
	})
	return sessionCount, describeFileError(destination.path, err)
}

func (c *connection) countAllSessions() (int, error) {
	count, err := c.queryInt(`SELECT sum(session_count) FROM owners`)
	return int(count), err
}
