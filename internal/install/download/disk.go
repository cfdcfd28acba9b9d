package download

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/gofrs/flock"
	"github.com/shirou/gopsutil/v4/disk"
)

// LockSuffix marks the lock file that guards a path.
const LockSuffix = ".lock"

// Lock takes the file lock that guards path, and calls onWait periodically while
// another process holds it. The operating system releases it if its holder exits.
func Lock(ctx context.Context, path string, onWait func()) (unlock func(), err error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return nil, WrapDiskError(err)
	}
	lock := flock.New(path + LockSuffix)
	for {
		locked, err := lock.TryLock()
		if err != nil {
			return nil, WrapDiskError(err)
		}
		if locked {
			return func() { _ = lock.Unlock() }, nil
		}
		onWait()
		if err := sleepWithContext(ctx, 100*time.Millisecond); err != nil {
			return nil, err
		}
	}
}

// CheckFreeSpace fails if directory's file system has fewer than required bytes
// free. A file system that reports no size passes.
func CheckFreeSpace(directory string, required int64) error {
	usage, err := disk.Usage(directory)
	if err != nil || usage.Total == 0 || required <= int64(usage.Free) {
		return nil
	}
	return WrapDiskError(fmt.Errorf("%s of disk space is required, and %s has %s free", humanize.Bytes(uint64(required)), directory, humanize.Bytes(usage.Free)))
}

// WrapDiskError adds the remedy to an error from writing to the cache directory.
func WrapDiskError(err error) error {
	return fmt.Errorf("cannot write to the cache (%w): free some space, or set HEARTH_CACHE_DIR to another directory", err)
}

// FileSize returns 0 for a directory, or a file that does not exist.
func FileSize(path string) int64 {
	info, err := os.Stat(path)
	if err != nil || info.IsDir() {
		return 0
	}
	return info.Size()
}
