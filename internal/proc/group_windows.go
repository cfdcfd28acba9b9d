package proc

import (
	"errors"
	"fmt"
	"os/exec"
	"sync"
	"syscall"
	"unsafe"

	"golang.org/x/sys/windows"
)

var ntResumeProcess = windows.NewLazySystemDLL("ntdll.dll").NewProc("NtResumeProcess")

// group is a Job Object. Windows kills its members when the last handle to it
// closes, which it does when this process dies.
type group struct {
	job  windows.Handle
	once sync.Once
}

func startGroup(cmd *exec.Cmd, _ []string) (*group, error) {
	job, err := windows.CreateJobObject(nil, nil)
	if err != nil {
		return nil, fmt.Errorf("create a job object: %w", err)
	}
	g := &group{job: job}
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{}
	}
	// The child starts suspended, so that it cannot spawn a process before it is in the job.
	cmd.SysProcAttr.CreationFlags |= windows.CREATE_SUSPENDED | windows.CREATE_NEW_PROCESS_GROUP
	if err := cmd.Start(); err != nil {
		g.kill()
		return nil, err
	}
	var assignErr error
	err = cmd.Process.WithHandle(func(child uintptr) { assignErr = g.assignAndResume(child) })
	if err = errors.Join(err, assignErr); err != nil {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
		g.kill()
		return nil, fmt.Errorf("assign %s to a job object: %w", cmd.Path, err)
	}
	return g, nil
}

func (g *group) assignAndResume(child uintptr) error {
	var limits windows.JOBOBJECT_EXTENDED_LIMIT_INFORMATION
	// The second flag keeps error reporting from taking over a crashed child.
	limits.BasicLimitInformation.LimitFlags = windows.JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE |
		windows.JOB_OBJECT_LIMIT_DIE_ON_UNHANDLED_EXCEPTION
	if _, err := windows.SetInformationJobObject(g.job, windows.JobObjectExtendedLimitInformation,
		uintptr(unsafe.Pointer(&limits)), uint32(unsafe.Sizeof(limits))); err != nil {
		return err
	}
	if err := windows.AssignProcessToJobObject(g.job, windows.Handle(child)); err != nil {
		return err
	}
	if status, _, _ := ntResumeProcess.Call(child); status != 0 {
		return windows.NTStatus(status)
	}
	return nil
}

// terminate kills: Windows has no graceful termination signal that reaches every program.
func (g *group) terminate() { g.kill() }

func (g *group) kill() {
	g.once.Do(func() {
		_ = windows.TerminateJobObject(g.job, 1)
		_ = windows.CloseHandle(g.job)
	})
}

// release is a no-op, as kill closes the job handle.
func (g *group) release() {}

// DisableCoreDumps does nothing: Windows keeps crash dumps by system policy alone.
func DisableCoreDumps() error { return nil }
