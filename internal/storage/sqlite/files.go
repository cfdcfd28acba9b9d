package sqlite

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/gofrs/flock"
	"lukechampine.com/adiantum"

	"hearth/internal/storage/durable"
)

// The files of a data directory.
const (
	databaseName  = "hearth.db"
	reserveName   = "hearth.reserve"
	snapshotsName = "kv-snapshots"
	// A server holds serverLockName. A backup or restore holds maintenanceLockName.
	serverLockName      = "server.lock"
	maintenanceLockName = "maintenance.lock"
	// A restore writes stagingName, and renames it to requestName for the server to install.
	stagingName = "restore.tmp"
	requestName = "restore.db"
	failureName = "restore.error"
)

// DatabasePath returns the path of the database in a data directory.
func DatabasePath(directory string) string { return filepath.Join(directory, databaseName) }

// SnapshotPath returns the subdirectory of a data directory for KV snapshots. A restore empties it.
func SnapshotPath(directory string) string { return filepath.Join(directory, snapshotsName) }

func newDatabaseFile(directory string, key []byte) (databaseFile, error) {
	absolute, err := filepath.Abs(directory)
	return databaseFile{DatabasePath(absolute), key, defaultVFS}, err
}

// siblingPath returns the path of another file in the directory of f.
func (f databaseFile) siblingPath(name string) string {
	return filepath.Join(filepath.Dir(f.path), name)
}

func (f databaseFile) hasSibling(name string) bool {
	_, err := os.Stat(f.siblingPath(name))
	return err == nil
}

func (f databaseFile) newLock(name string) *flock.Flock {
	return flock.New(f.siblingPath(name), flock.SetPermissions(0o600))
}

// createDirectory creates the directory of f with mode 0700, which it also gives to an empty one.
func (f databaseFile) createDirectory() error {
	directory := filepath.Dir(f.path)
	if err := os.MkdirAll(directory, 0o700); err != nil {
		return err
	}
	entries, err := os.ReadDir(directory)
	if err == nil && len(entries) == 0 {
		_ = os.Chmod(directory, 0o700) // a volume may belong to another user, and each file has mode 0600
	}
	return err
}

// createIfMissing creates an empty database atomically, so that an empty file is always a damaged one.
func (f databaseFile) createIfMissing() error {
	if _, err := os.Lstat(f.path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if wal, err := os.Stat(f.path + "-wal"); err == nil && wal.Size() > 0 {
		return fmt.Errorf("%w: it is missing, and its write-ahead log is not", ErrCorrupt)
	}
	created := f.withPath(f.path + ".new")
	defer created.remove() //nolint:errcheck // the next attempt removes it too
	if err := created.remove(); err != nil {
		return err
	}
	createPrivateFile(created.path)
	if err := created.withConnection((*connection).migrateSchema); err != nil {
		return err
	}
	return durable.Rename(created.path, f.path)
}

// removeJournals removes the files that SQLite keeps beside f.
func (f databaseFile) removeJournals() error {
	return errors.Join(removeFile(f.path+"-wal"), removeFile(f.path+"-shm"), removeFile(f.path+"-journal"))
}

func (f databaseFile) remove() error { return errors.Join(f.removeJournals(), removeFile(f.path)) }

func removeFile(path string) error {
	if err := os.Remove(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// CheckKey returns ErrWrongKey unless key decrypts the database or backup at path. It does not
// use SQLite, which would discard a write-ahead log that it cannot decrypt.
func CheckKey(path string, key []byte) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close() //nolint:errcheck // read only

	// One valid page proves the key, even if the first is damaged.
	const sampledPageCount = 16
	cipher, page := adiantum.New(key), make([]byte, pageBytes)
	for index := range sampledPageCount {
		_, err := io.ReadFull(file, page)
		switch {
		case !isAnyError(err, nil, io.EOF, io.ErrUnexpectedEOF):
			return err
		case err != nil && index == 0:
			return fmt.Errorf("%w: it is shorter than one page", ErrCorrupt)
		case err != nil:
			return ErrWrongKey
		}
		tweak := binary.LittleEndian.AppendUint64(nil, uint64(index*pageBytes))
		if hasValidChecksum(cipher.Decrypt(page, tweak)) {
			return nil
		}
	}
	return ErrWrongKey
}
