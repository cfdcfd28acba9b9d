//go:build unix

package proc

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"sync"
	"sync/atomic"
	"syscall"
)

// watchdogScript reads the group's id and then blocks on its standard input.
// Only this process holds the other end, so the second read returns exactly
// when this process dies. The arguments are the temporary directories.
const watchdogScript = `trap '' HUP INT TERM
PATH=$PATH:/usr/bin:/bin
read -r group && { read -r _; kill -s KILL -- "-$group"; }
rm -rf -- "$@"`

// group is a process group and its watchdog.
type group struct {
	id       int
	watchdog *exec.Cmd
	killed   atomic.Bool // once set, id may be reused by another group
}

// DisableCoreDumps keeps conversation text out of the core dumps of this process and,
// as both settings are inherited, of its children.
var DisableCoreDumps = sync.OnceValue(func() error {
	// Linux ignores the limit when cores are piped to a collector; an empty
	// filter leaves memory out of those. Other systems have no such file.
	if runtime.GOOS == "linux" || runtime.GOOS == "android" {
		_ = os.WriteFile("/proc/self/coredump_filter", []byte("0"), 0)
	}
	return syscall.Setrlimit(syscall.RLIMIT_CORE, &syscall.Rlimit{})
})

func startGroup(cmd *exec.Cmd, tempDirectories []string) (*group, error) {
	if err := DisableCoreDumps(); err != nil {
		return nil, fmt.Errorf("disable core dumps: %w", err)
	}
	watchdog, watchdogStdin, err := startWatchdog(tempDirectories)
	if err != nil {
		return nil, fmt.Errorf("start the watchdog shell for %s: %w", cmd.Path, err)
	}
	g := &group{watchdog: watchdog}
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{}
	}
	cmd.SysProcAttr.Setpgid = true
	if err := cmd.Start(); err != nil {
		g.release()
		return nil, err
	}
	g.id = cmd.Process.Pid
	if _, err := fmt.Fprintln(watchdogStdin, g.id); err != nil {
		g.kill()
		_ = cmd.Wait()
		g.release()
		return nil, fmt.Errorf("the watchdog shell for %s exited early: %w", cmd.Path, err)
	}
	return g, nil
}

func startWatchdog(tempDirectories []string) (*exec.Cmd, io.Writer, error) {
	shell := "/bin/sh"
	if runtime.GOOS == "android" {
		shell = "/system/bin/sh"
	}
	watchdog := exec.Command(shell, append([]string{"-c", watchdogScript, "hearth-watchdog"}, tempDirectories...)...)
	watchdog.Env = CleanEnv()
	// In its own process group, it survives a signal sent to this process's group.
	watchdog.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	watchdogStdin, err := watchdog.StdinPipe()
	if err != nil {
		return nil, nil, err
	}
	return watchdog, watchdogStdin, watchdog.Start()
}

// terminate also continues the group, as a stopped process handles no signal.
// Here and in kill, an error means that the group has already exited.
func (g *group) terminate() {
	if !g.killed.Load() {
		_ = syscall.Kill(-g.id, syscall.SIGTERM)
		_ = syscall.Kill(-g.id, syscall.SIGCONT)
	}
}

func (g *group) kill() {
	if !g.killed.Swap(true) {
		_ = syscall.Kill(-g.id, syscall.SIGKILL)
	}
}

// release kills the watchdog, so that it neither signals the group nor removes directories.
func (g *group) release() {
	_ = g.watchdog.Process.Kill()
	_ = g.watchdog.Wait()
}
