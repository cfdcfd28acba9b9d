package sqlite

import (
	"errors"
	"fmt"
	"slices"
	"syscall"

	"github.com/ncruces/go-sqlite3"

	"hearth/internal/apierror"
)

// Errors that Open, Backup and Restore wrap.
var (
	ErrInUse       = errors.New("another Hearth is using this data directory; stop it, or choose another --data-dir")
	ErrWrongKey    = errors.New("the key does not decrypt the file: the key is wrong, or the file is corrupt or not a Hearth database")
	ErrCorrupt     = errors.New("the database is corrupt")
	ErrNewerSchema = errors.New("a newer Hearth wrote the database")
	ErrDiskFull    = errors.New("the disk is full")
)

func isAnyError(err error, targets ...error) bool {
	return slices.ContainsFunc(targets, func(target error) bool { return errors.Is(err, target) })
}

func isDiskFull(err error) bool {
	return isAnyError(err, ErrDiskFull, sqlite3.FULL, sqlite3.IOERR_SHMSIZE, syscall.ENOSPC, syscall.EDQUOT, syscall.EFBIG)
}

// classifyError replaces the errors of SQLite that the user can act on.
func classifyError(err error) error {
	switch {
	case isDiskFull(err):
		return ErrDiskFull
	case isAnyError(err, sqlite3.CORRUPT, sqlite3.NOTADB, sqlite3.IOERR_DATA):
		return ErrCorrupt
	}
	return err
}

// describeFileError returns err, which may be nil, as an error about path.
func describeFileError(path string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", path, classifyError(err))
}

// toAPIError logs err, which may be nil, and returns it for a client: without paths.
func (r *Repository) toAPIError(err error) error {
	if err == nil {
		return nil
	}
	err = classifyError(err)
	r.log.Error().Err(err).Str("database", r.file.path).Msg("a storage operation failed")
	switch {
	case errors.Is(err, ErrDiskFull):
		return apierror.New(apierror.StorageFull, "The disk of the data directory is full. Free disk space or delete sessions, then retry.")
	case errors.Is(err, ErrCorrupt):
		return apierror.New(apierror.StorageFailed, "The database is corrupt. Restore a backup with `hearth restore`.")
	}
	return apierror.New(apierror.StorageFailed, "The database cannot be read or written. Hearth's log has the cause.")
}
