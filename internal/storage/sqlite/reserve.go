package sqlite

import (
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"

	"github.com/shirou/gopsutil/v4/disk"
)

const maxReserveBytes = 4 << 20

// diskReserve is a file that is removed when the disk is full, because a delete needs space too.
type diskReserve struct {
	path string
	size int64
}

// newDiskReserve returns a reserve of at most an eighth of the free space, unless path is already larger.
func newDiskReserve(path string) diskReserve {
	reserve := diskReserve{path: path}
	if usage, err := disk.Usage(filepath.Dir(path)); err == nil {
		reserve.size = int64(min(usage.Free/8, maxReserveBytes))
	}
	if info, err := os.Stat(path); err == nil {
		reserve.size = max(reserve.size, info.Size())
	}
	return reserve
}

// hasSpaceForCopy reports whether the database could double, both in its log and in its file.
func (f databaseFile) hasSpaceForCopy() bool {
	info, statErr := os.Stat(f.path)
	usage, usageErr := disk.Usage(filepath.Dir(f.path))
	return statErr == nil && usageErr == nil && usage.Free > 2*uint64(info.Size())+maxReserveBytes
}

// fill grows the file to its size, or as far as the disk allows.
func (r diskReserve) fill() {
	file, err := os.OpenFile(r.path, os.O_CREATE|os.O_WRONLY, 0o600)
	if err != nil {
		return
	}
	defer file.Close() //nolint:errcheck // the content is irrelevant
	if size, err := file.Seek(0, io.SeekEnd); err == nil {
		_, _ = io.CopyN(file, rand.NewChaCha8([32]byte{}), r.size-size) // a file system may compress zeros
	}
}

// retryIfFull calls operation and, if the disk is full, calls it again with the space of the reserve.
func (r diskReserve) retryIfFull(operation func() error) error {
	err := operation()
	if !isDiskFull(err) || os.Remove(r.path) != nil {
		return err
	}
	defer r.fill()
	return operation()
}
