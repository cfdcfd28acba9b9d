//go:build !linux

package usage

import "runtime"

// statAllocatedBytes always fails, as only Linux has memfds. Elsewhere only -report runs.
func statAllocatedBytes(string) (inode uint64, size int64, ok bool) { return 0, 0, false }

// ReadProcessorName returns the CPU's model, or else its architecture.
func ReadProcessorName() string { return runtime.GOARCH }
