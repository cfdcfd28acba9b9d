package llama

import (
	"slices"
	"sync/atomic"
	"unsafe"
)

// memoryBuffer is memory outside the Go heap, which is returned to the system when it is freed.
type memoryBuffer interface {
	// accessBytes calls visit with the contents, which are writable.
	accessBytes(visit func([]byte) error) error
	// resize keeps the contents, as far as they fit.
	resize(size int) error
	free()
}

// memFile is the contents of a snapshot. It exists only in memory and ends with this process.
type memFile struct {
	memoryBuffer
	refCount atomic.Int32 // its owner, and the deduplicated files that reference it
	size     int          // before deduplication
	// sharedRanges were removed because base has the same bytes.
	base         *memFile
	sharedRanges []byteRange
	freedBytes   int64
}

// newMemFile returns a file of size bytes, which fill writes.
func newMemFile(transport snapshotTransport, size int, fill func([]byte) error) (*memFile, error) {
	buffer, err := transport.allocateBuffer(size)
	if err != nil {
		return nil, err
	}
	if err := buffer.accessBytes(fill); err != nil {
		buffer.free()
		return nil, err
	}
	return wrapBuffer(buffer, size), nil
}

func wrapBuffer(buffer memoryBuffer, size int) *memFile {
	f := &memFile{memoryBuffer: buffer, size: size}
	f.refCount.Store(1)
	return f
}

// close frees the file once no deduplicated file references it. It accepts nil.
func (f *memFile) close() {
	if f != nil && f.refCount.Add(-1) == 0 {
		f.free()
		f.base.close()
	}
}

// accessWithBase calls visit with the file's bytes and with those of base.
func (f *memFile) accessWithBase(base *memFile, visit func(data, shared []byte)) error {
	return base.accessBytes(func(shared []byte) error {
		return f.accessBytes(func(data []byte) error {
			visit(data, shared)
			return nil
		})
	})
}

// deduplicatePrefix removes, in place, the ranges that base has too, and returns the bytes freed.
func (f *memFile) deduplicatePrefix(base *memFile) int64 {
	retainedBytes := 0
	_ = f.accessWithBase(base, func(data, shared []byte) { // if mapping fails, the file is unchanged
		f.sharedRanges = findCommonRanges(data, shared)
		from := 0
		for _, common := range f.sharedRanges {
			retainedBytes += copy(data[retainedBytes:], data[from:common.offset])
			from = common.offset + common.size
		}
		retainedBytes += copy(data[retainedBytes:], data[from:])
	})
	if len(f.sharedRanges) == 0 {
		return 0
	}
	base.refCount.Add(1)
	if f.base = base; f.resize(retainedBytes) == nil {
		f.freedBytes = int64(f.size - retainedBytes - cap(f.sharedRanges)*int(unsafe.Sizeof(byteRange{})))
	}
	return f.freedBytes
}

// deduplicatedBytes is the number of bytes that restorePrefix adds back.
func (f *memFile) deduplicatedBytes() int64 { return f.freedBytes }

// restorePrefix reverses deduplicatePrefix.
func (f *memFile) restorePrefix() error {
	if f.base == nil {
		return nil
	}
	err := f.resize(f.size)
	if err == nil {
		err = f.accessWithBase(f.base, func(data, shared []byte) {
			retainedBytes, end := len(data), len(data)
			for _, common := range f.sharedRanges {
				retainedBytes -= common.size
			}
			for _, common := range slices.Backward(f.sharedRanges) {
				privateData := data[common.offset+common.size : end]
				retainedBytes -= len(privateData)
				copy(privateData, data[retainedBytes:])
				copy(data[common.offset:], shared[common.baseOffset:common.baseOffset+common.size])
				end = common.offset
			}
		})
	}
	if err == nil {
		f.base.close()
		f.base, f.sharedRanges, f.freedBytes = nil, nil, 0
	}
	return err
}
