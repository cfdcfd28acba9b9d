package usage

import (
	"runtime"
	"syscall"

	"github.com/prometheus/procfs"
)

// statAllocatedBytes returns a file's inode and its allocated size.
func statAllocatedBytes(path string) (inode uint64, size int64, ok bool) {
	var stat syscall.Stat_t
	err := syscall.Stat(path, &stat)
	return stat.Ino, stat.Blocks * 512, err == nil
}

// ReadProcessorName returns the CPU's model, or else its architecture.
func ReadProcessorName() string {
	if fs, err := procfs.NewDefaultFS(); err == nil {
		if cpus, err := fs.CPUInfo(); err == nil && len(cpus) > 0 && cpus[0].ModelName != "" {
			return cpus[0].ModelName
		}
	}
	return runtime.GOARCH
}
