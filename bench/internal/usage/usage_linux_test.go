package usage

import (
	"os"
	"testing"

	"golang.org/x/sys/unix"

	"hearth/test/testutil"
)

func TestMemfdCountsOnce(t *testing.T) {
	const size = 128 * Mebibyte
	base := ReadTreeMemoryBytes(os.Getpid())
	assertGrowth := func(state string) {
		t.Helper()
		if growthBytes := ReadTreeMemoryBytes(os.Getpid()) - base; growthBytes < size*3/4 || growthBytes > size*5/4 {
			t.Errorf("%s: memory grew by %d MiB, expected 128", state, growthBytes/Mebibyte)
		}
	}
	fd, err := unix.MemfdCreate("snapshot", unix.MFD_CLOEXEC)
	testutil.RequireNoError(t, err)
	testutil.RequireNoError(t, unix.Fallocate(fd, 0, 0, size))
	assertGrowth("open")
	duplicate, err := unix.Dup(fd)
	testutil.RequireNoError(t, err)
	mapped, err := unix.Mmap(fd, 0, size, unix.PROT_READ, unix.MAP_SHARED|unix.MAP_POPULATE)
	testutil.RequireNoError(t, err)
	assertGrowth("open twice and mapped")
	testutil.RequireNoError(t, unix.Close(fd))
	testutil.RequireNoError(t, unix.Close(duplicate))
	assertGrowth("only mapped")
	testutil.RequireNoError(t, unix.Munmap(mapped))
}
