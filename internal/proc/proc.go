// Package proc runs child processes that are never orphaned.
package proc

import (
	"errors"
	"os"
	"os/exec"
	"time"
)

// outputDrainTimeout bounds how long a grandchild that inherited the child's output
// can delay the end of a Process.
const outputDrainTimeout = 500 * time.Millisecond

// Process is a running child process and all of its descendants.
type Process struct {
	pid   int
	group *group
	done  chan struct{}
	err   error // written once, before done is closed
}

// Start runs cmd in a process group of its own. The whole group is killed and
// tempDirectories are removed when the child exits, on Stop, and when this
// process dies by any means. (On Windows, they remain if Hearth is killed.)
// They are also removed if Start fails.
//
// Start takes over cmd.Wait, which closes the pipes of cmd.StdoutPipe as soon
// as the child exits: use os.Pipe or an io.Writer to get all of its output.
// A nil cmd.Env means CleanEnv, not this process's environment.
func Start(cmd *exec.Cmd, tempDirectories ...string) (*Process, error) {
	if cmd.Env == nil {
		cmd.Env = CleanEnv()
	}
	if cmd.WaitDelay == 0 {
		cmd.WaitDelay = outputDrainTimeout
	}
	g, err := startGroup(cmd, tempDirectories)
	if err != nil {
		return nil, errors.Join(err, removeDirectories(tempDirectories))
	}
	p := &Process{pid: cmd.Process.Pid, group: g, done: make(chan struct{})}
	go func() {
		defer close(p.done)
		p.err = cmd.Wait()
		if errors.Is(p.err, exec.ErrWaitDelay) {
			p.err = nil // the child succeeded; only a grandchild was still running
		}
		g.kill()
		if err := removeDirectories(tempDirectories); err != nil {
			p.err = errors.Join(p.err, err)
		}
		g.release()
	}()
	return p, nil
}

// Done is closed once the child is reaped, its group killed and its
// temporary directories removed.
func (p *Process) Done() <-chan struct{} { return p.done }

// Err reports how the child ended. It is nil until Done is closed.
func (p *Process) Err() error {
	select {
	case <-p.done:
		return p.err
	default:
		return nil
	}
}

// Pid is the child's process id.
func (p *Process) Pid() int { return p.pid }

// Stop sends SIGTERM to the group, kills it after gracePeriod (at once if gracePeriod is 0)
// and returns when Done is closed. It may be called repeatedly and concurrently.
func (p *Process) Stop(gracePeriod time.Duration) {
	if gracePeriod > 0 {
		p.group.terminate()
		select {
		case <-p.done:
			return
		case <-time.After(gracePeriod):
		}
	}
	p.group.kill()
	<-p.done
}

func removeDirectories(directories []string) (err error) {
	for _, directory := range directories {
		err = errors.Join(err, os.RemoveAll(directory))
	}
	return err
}
