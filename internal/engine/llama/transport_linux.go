package llama

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// memfdTransport gives the runtime a symlink to a memfd, which needs no copy.
type memfdTransport struct{ directory string }

func openTransport(runtimeDirectory string, _ int64) (snapshotTransport, error) {
	return memfdTransport{runtimeDirectory}, nil
}

func (t memfdTransport) getDirectory() string { return t.directory }

func (memfdTransport) close() {}

func (memfdTransport) allocateBuffer(size int) (memoryBuffer, error) {
	buffer, err := newMemfdBuffer()
	if err != nil {
		return nil, err
	}
	if err := buffer.resize(size); err != nil {
		buffer.free()
		return nil, err
	}
	return buffer, nil
}

func (t memfdTransport) save(name string, request func() error) (*memFile, error) {
	buffer, err := newMemfdBuffer()
	if err != nil {
		return nil, err
	}
	var info os.FileInfo
	if err = t.runTransfer(name, buffer, request); err == nil {
		info, err = buffer.file.Stat()
	}
	if err != nil {
		buffer.free()
		return nil, err
	}
	buffer.size = int(info.Size())
	return wrapBuffer(buffer, buffer.size), nil
}

func (t memfdTransport) restore(name string, file *memFile, request func() error) error {
	return t.runTransfer(name, file.memoryBuffer.(*memfdBuffer), request)
}

func (t memfdTransport) runTransfer(name string, buffer *memfdBuffer, request func() error) error {
	link := filepath.Join(t.directory, name)
	if err := restoreDirectory(t.directory); err != nil {
		return err
	}
	if err := os.Symlink(fmt.Sprintf("/proc/%d/fd/%d", os.Getpid(), buffer.file.Fd()), link); err != nil {
		return err
	}
	return errors.Join(request(), os.Remove(link))
}

// memfdBuffer is a memoryBuffer in a memfd.
type memfdBuffer struct {
	file *os.File
	size int
}

func newMemfdBuffer() (*memfdBuffer, error) {
	fd, err := unix.MemfdCreate("hearth-snapshot", unix.MFD_CLOEXEC)
	if err != nil {
		return nil, err
	}
	return &memfdBuffer{file: os.NewFile(uintptr(fd), "snapshot")}, nil
}

// accessBytes maps the file only during visit, which keeps snapshots out of Hearth's own resident memory.
func (b *memfdBuffer) accessBytes(visit func([]byte) error) error {
	data, err := unix.Mmap(int(b.file.Fd()), 0, b.size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED|unix.MAP_POPULATE)
	if err != nil {
		return err
	}
	return errors.Join(visit(data), unix.Munmap(data))
}

func (b *memfdBuffer) resize(size int) (err error) {
	if size < b.size {
		err = b.file.Truncate(int64(size))
	} else { // a write to a page that cannot be allocated would be a SIGBUS
		err = unix.Fallocate(int(b.file.Fd()), 0, 0, int64(size))
	}
	if err == nil {
		b.size = size
	}
	return err
}

func (b *memfdBuffer) free() { _ = b.file.Close() } // nothing to flush
