package llama

import (
	"fmt"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// pinSocket returns a path that reaches the socket at path even after that is
// unlinked, and a function that releases it.
func pinSocket(path string) (pinnedPath string, release func()) {
	fd, err := unix.Open(path, unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return path, func() {}
	}
	return fmt.Sprint("/proc/self/fd/", fd), func() { _ = unix.Close(fd) }
}

// restoreDirectory recreates the runtime's directory if it was removed. Another
// user may have taken its name since.
func restoreDirectory(path string) error {
	if err := os.MkdirAll(path, 0o700); err != nil {
		return err
	}
	info, err := os.Lstat(path)
	if err != nil {
		return err
	}
	if !info.IsDir() || int(info.Sys().(*syscall.Stat_t).Uid) != os.Geteuid() {
		return fmt.Errorf("%s is not a directory of this user", path)
	}
	return nil
}
