package sqlite

import (
	"encoding/binary"
	"hash/crc32"
	"os"
	"strings"

	"github.com/ncruces/go-sqlite3"
	"github.com/ncruces/go-sqlite3/util/vfsutil"
	"github.com/ncruces/go-sqlite3/vfs"
	"github.com/ncruces/go-sqlite3/vfs/adiantum"
)

const (
	defaultVFS = "hearth"
	pageBytes  = 4096
	// checksumBytes are reserved at the end of each page.
	checksumBytes = 4
)

func init() { registerVFS(defaultVFS, vfs.Find("")) }

// registerVFS layers checksums over encryption over base. Adiantum encrypts every
// file, temporary ones with a random key, but does not authenticate: a changed
// bit randomizes its page, which the checksum then detects.
func registerVFS(name string, base vfs.VFS) {
	vfs.Register(name, pageVFS{adiantum.Wrap(base, nil)})
}

// pageVFS creates files with mode 0600, and opens databases as a pageFile.
type pageVFS struct{ vfs.VFS }

func (v pageVFS) OpenFilename(name *vfs.Filename, flags vfs.OpenFlag) (vfs.File, vfs.OpenFlag, error) {
	if name != nil && flags&vfs.OPEN_CREATE != 0 {
		createPrivateFile(name.String())
	}
	if flags&vfs.OPEN_WAL != 0 {
		createPrivateFile(strings.TrimSuffix(name.String(), "-wal") + "-shm")
	}
	file, openedFlags, err := vfsutil.WrapOpenFilename(v.VFS, name, flags)
	switch {
	case err != nil:
		return nil, openedFlags, err
	case flags&vfs.OPEN_MAIN_DB == 0:
		return quotaAwareFile{file}, openedFlags, nil
	}
	return &pageFile{File: file}, openedFlags, nil
}

// quotaAwareFile reports an exceeded quota or file size limit as a full disk, not as an I/O error.
type quotaAwareFile struct{ vfs.File }

func (f quotaAwareFile) WriteAt(p []byte, offset int64) (int, error) {
	n, err := f.File.WriteAt(p, offset)
	if isDiskFull(err) {
		return n, sqlite3.FULL
	}
	return n, err
}

// createPrivateFile creates path unless it exists. SQLite reports a failure when it opens path.
func createPrivateFile(path string) {
	if file, err := os.OpenFile(path, os.O_CREATE|os.O_EXCL|os.O_WRONLY, 0o600); err == nil {
		_ = file.Close() // nothing was written
	}
}

// pageFile is a database file whose pages have a checksum.
type pageFile struct {
	vfs.File
	page [pageBytes]byte // the buffer of WriteAt
}

func (f *pageFile) ReadAt(p []byte, offset int64) (int, error) {
	n, err := f.File.ReadAt(p, offset)
	if n == pageBytes && !hasValidChecksum(p) {
		return 0, sqlite3.IOERR_DATA
	}
	return n, err
}

func (f *pageFile) WriteAt(p []byte, offset int64) (int, error) {
	if len(p) != pageBytes {
		return 0, sqlite3.IOERR_WRITE
	}
	page := f.page[:]
	copy(page, p)
	binary.BigEndian.PutUint32(page[pageBytes-checksumBytes:], computeChecksum(page))
	return quotaAwareFile{f.File}.WriteAt(page, offset)
}

// DeviceCharacteristics makes SQLite read whole pages, so that each is verified.
func (f *pageFile) DeviceCharacteristics() vfs.DeviceCharacteristic {
	return f.File.DeviceCharacteristics() &^ vfs.IOCAP_SUBPAGE_READ
}

func (f *pageFile) Unwrap() vfs.File               { return f.File }
func (f *pageFile) SharedMemory() vfs.SharedMemory { return vfsutil.WrapSharedMemory(f.File) }
func (f *pageFile) HasMoved() (bool, error)        { return vfsutil.WrapHasMoved(f.File) }

func computeChecksum(page []byte) uint32 { return crc32.ChecksumIEEE(page[:pageBytes-checksumBytes]) }

func hasValidChecksum(page []byte) bool {
	return binary.BigEndian.Uint32(page[pageBytes-checksumBytes:]) == computeChecksum(page)
}
