package sqlite

import (
	"encoding/binary"
	"os"
	"path/filepath"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/ncruces/go-sqlite3"
	"github.com/ncruces/go-sqlite3/util/vfsutil"
	"github.com/ncruces/go-sqlite3/vfs"
	"github.com/rs/zerolog"
	"lukechampine.com/adiantum"

	"hearth/test/testutil"
)

// DecryptFiles returns the content of every file in directory but the reserve, decrypted with key.
func DecryptFiles(t *testing.T, directory string, key []byte) (plaintext []byte) {
	cipher := adiantum.New(key)
	for _, entry := range testutil.Must(os.ReadDir(directory))(t) {
		if entry.Name() == reserveName {
			continue
		}
		data := testutil.Must(os.ReadFile(filepath.Join(directory, entry.Name())))(t)
		for offset := 0; offset+pageBytes <= len(data); offset += pageBytes {
			cipher.Decrypt(data[offset:offset+pageBytes], binary.LittleEndian.AppendUint64(nil, uint64(offset)))
		}
		plaintext = append(plaintext, data...)
	}
	return plaintext
}

// Connect opens another connection to the database of directory, as a backup does.
func Connect(t *testing.T, directory string, key []byte) *sqlite3.Conn {
	c := testutil.Must(testutil.Must(newDatabaseFile(directory, key))(t).connect())(t)
	t.Cleanup(func() { testutil.RequireNoError(t, c.close()) })
	return c.Conn
}

// OpenWithQuota opens a repository whose writes fail once the files in directory take more than quota bytes.
func OpenWithQuota(t *testing.T, directory string, key []byte, quota *atomic.Int64) *Repository {
	file := testutil.Must(newDatabaseFile(directory, key))(t)
	file.vfsName = t.Name()
	registerVFS(file.vfsName, quotaVFS{vfs.Find(""), directory, quota})
	repository := testutil.Must(openRepository(file, zerolog.Nop()))(t)
	t.Cleanup(func() { testutil.RequireNoError(t, repository.Close()) })
	return repository
}

// MeasureDirectory returns the total size of the files in directory.
func MeasureDirectory(directory string) (size int64) {
	entries, _ := os.ReadDir(directory)
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil {
			size += info.Size()
		}
	}
	return size
}

type quotaVFS struct {
	vfs.VFS
	directory string
	quota     *atomic.Int64
}

func (v quotaVFS) OpenFilename(name *vfs.Filename, flags vfs.OpenFlag) (vfs.File, vfs.OpenFlag, error) {
	file, flags, err := vfsutil.WrapOpenFilename(v.VFS, name, flags)
	if err != nil || name == nil {
		return file, flags, err
	}
	return quotaFile{file, v}, flags, nil
}

type quotaFile struct {
	vfs.File
	owner quotaVFS
}

func (f quotaFile) SharedMemory() vfs.SharedMemory { return vfsutil.WrapSharedMemory(f.File) }

func (f quotaFile) WriteAt(p []byte, offset int64) (int, error) {
	size, err := f.Size()
	growth := offset + int64(len(p)) - size
	if err == nil && growth > 0 && MeasureDirectory(f.owner.directory)+growth > f.owner.quota.Load() {
		return 0, vfs.SystemError(syscall.ENOSPC, sqlite3.FULL)
	}
	return f.File.WriteAt(p, offset)
}
