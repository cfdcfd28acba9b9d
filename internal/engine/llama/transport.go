package llama

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"sync"

	"github.com/edsrzf/mmap-go"
)

// snapshotTransport moves a slot's state between the runtime and Hearth's memory, and never leaves
// it on a disk in the clear. The runtime only takes the name of a file, in which it seeks and which it
// opens several times, so a pipe cannot serve. In save and restore, request makes it use that name.
type snapshotTransport interface {
	// getDirectory returns the directory in which the runtime resolves the name.
	getDirectory() string
	allocateBuffer(size int) (memoryBuffer, error)
	save(name string, request func() error) (*memFile, error)
	restore(name string, file *memFile, request func() error) error
	close()
}

// openSnapshotTransport returns nil if there can be no snapshots. Only the slots then hold a KV cache.
func (c Config) openSnapshotTransport(runtimeDirectory string, model modelFile) snapshotTransport {
	if c.transport != nil || c.CacheBytes == 0 {
		return c.transport
	}
	const checkpointBytes = 256 << 20
	transport, err := openTransport(runtimeDirectory, min(c.CacheBytes, int64(c.ContextSize)*model.metadata.KVBytesPerToken+checkpointBytes))
	if err != nil {
		c.Log.Warn().Err(err).Msg("snapshots are unavailable, so only the conversations in the --parallel slots stay cached")
		return nil
	}
	return transport
}

// volumeTransport copies through a directory that is in memory or encrypted. A file is there only
// during its transfer.
type volumeTransport struct {
	directory string
	// verify fails if the directory no longer protects a file.
	verify  func() error
	release func()
	mu      sync.Mutex // held during a transfer, as the volume has capacity for one file
}

func (t *volumeTransport) getDirectory() string { return t.directory }

func (t *volumeTransport) close() { t.release() }

func (*volumeTransport) allocateBuffer(size int) (memoryBuffer, error) {
	buffer := new(anonymousBuffer)
	return buffer, buffer.resize(size)
}

// runTransfer calls transfer with the path of name, and removes that file afterwards.
func (t *volumeTransport) runTransfer(name string, transfer func(path string) error) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if err := t.verify(); err != nil {
		return err
	}
	path := filepath.Join(t.directory, name)
	return errors.Join(transfer(path), os.Remove(path))
}

func (t *volumeTransport) save(name string, request func() error) (file *memFile, err error) {
	err = t.runTransfer(name, func(path string) error {
		if err := request(); err != nil {
			return err
		}
		source, err := os.Open(path)
		if err != nil {
			return err
		}
		defer source.Close() //nolint:errcheck // only read
		info, err := source.Stat()
		if err != nil {
			return err
		}
		file, err = newMemFile(t, int(info.Size()), func(data []byte) error {
			_, err := io.ReadFull(source, data)
			return err
		})
		return err
	})
	if err != nil {
		file.close()
		return nil, err
	}
	return file, nil
}

func (t *volumeTransport) restore(name string, file *memFile, request func() error) error {
	return t.runTransfer(name, func(path string) error {
		if err := file.accessBytes(func(data []byte) error { return os.WriteFile(path, data, 0o600) }); err != nil {
			return err
		}
		return request()
	})
}

// anonymousBuffer is a memoryBuffer in an anonymous mapping.
type anonymousBuffer struct{ data mmap.MMap }

func (b *anonymousBuffer) accessBytes(visit func([]byte) error) error { return visit(b.data) }

func (b *anonymousBuffer) resize(size int) error {
	data, err := mmap.MapRegion(nil, max(size, 1), mmap.RDWR, mmap.ANON, 0)
	if err != nil {
		return err
	}
	copy(data, b.data)
	b.free()
	b.data = data
	return nil
}

func (b *anonymousBuffer) free() {
	if b.data != nil {
		_ = b.data.Unmap() // fails only for a range that is not mapped
	}
}
