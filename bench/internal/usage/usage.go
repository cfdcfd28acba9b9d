// Package usage reads the CPU time and memory of a process tree from /proc.
package usage

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/procfs"
)

// A process may exit during any of these readings, and then contributes 0.

const (
	ticksPerSecond     = 100 // USER_HZ
	memoryPollInterval = 100 * time.Millisecond
	// Mebibyte is in bytes.
	Mebibyte = 1 << 20
)

// listProcessTree returns root and all of its descendants.
func listProcessTree(root int) []procfs.ProcStat {
	all, _ := procfs.AllProcs()
	var members []procfs.ProcStat
	children := map[int][]procfs.ProcStat{}
	for _, p := range all {
		if stat, err := p.Stat(); err == nil && stat.PID == root {
			members = append(members, stat)
		} else if err == nil {
			children[stat.PPID] = append(children[stat.PPID], stat)
		}
	}
	for i := 0; i < len(members); i++ {
		members = append(members, children[members[i].PID]...)
	}
	return members
}

// ReadTreeCPUSeconds returns the CPU time of a process tree, including exited children.
func ReadTreeCPUSeconds(root int) float64 {
	ticks := 0
	for _, p := range listProcessTree(root) {
		ticks += int(p.UTime+p.STime) + p.CUTime + p.CSTime
	}
	return float64(ticks) / ticksPerSecond
}

// ReadTreeMemoryBytes returns the resident memory of a process tree, plus its open memfds.
// Those are in no process's RSS unless mapped, and count once however many
// processes hold or map them.
func ReadTreeMemoryBytes(root int) (total int64) {
	members := listProcessTree(root)
	memfds := map[uint64]int64{}
	for _, p := range members {
		links, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", p.PID))
		for _, link := range links {
			if target, _ := os.Readlink(link); strings.HasPrefix(target, "/memfd:") {
				if inode, size, ok := statAllocatedBytes(link); ok {
					memfds[inode] = size
				}
			}
		}
	}
	for _, size := range memfds {
		total += size
	}
	for _, p := range members {
		total += ReadResidentBytes(p.PID, memfds)
	}
	return total
}

// ReadResidentBytes returns the RSS of one process, less its mappings of the given memfds.
func ReadResidentBytes(pid int, memfds map[uint64]int64) (total int64) {
	smaps, _ := os.ReadFile(fmt.Sprintf("/proc/%d/smaps", pid))
	isCounted := false
	for line := range strings.Lines(string(smaps)) {
		switch fields := strings.Fields(line); {
		case len(fields) >= 5 && !strings.HasSuffix(fields[0], ":"): // addresses, mode, offset, device, inode, path
			inode, _ := strconv.ParseUint(fields[4], 10, 64)
			_, isOpen := memfds[inode]
			isCounted = isOpen && strings.Contains(line, "/memfd:")
		case len(fields) == 3 && fields[0] == "Rss:" && !isCounted:
			kib, _ := strconv.ParseInt(fields[1], 10, 64)
			total += kib << 10
		}
	}
	return total
}

// MeasurePeakMemory samples a process tree while work runs. Sampling slows the tree,
// so nothing is timed meanwhile.
func MeasurePeakMemory(root int, work func() error) (peak int64, err error) {
	done := make(chan struct{})
	var sampler sync.WaitGroup
	sampler.Go(func() {
		for {
			peak = max(peak, ReadTreeMemoryBytes(root))
			select {
			case <-done:
				return
			case <-time.After(memoryPollInterval):
			}
		}
	})
	err = work()
	close(done)
	sampler.Wait()
	return max(peak, ReadTreeMemoryBytes(root)), err
}
