package binary

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"time"
)

const (
	startTimeout = time.Minute
	stopTimeout  = 20 * time.Second
)

// Server is a running program that has printed its ready line. It holds the
// other end of the program's stdin, so the program ends with this process.
type Server struct {
	URL   string
	Token string
	Pid   int

	process *os.Process
	stdin   io.Closer
	stderr  syncBuffer
	done    chan struct{}
	err     error // written once, before done is closed
}

// Start runs Hearth on a free loopback port with a token of its own and
// --exit-with-stdin, and returns once it listens. It inherits this process's
// environment except for the variables that isServerSetting matches; env adds to that.
// Port and token are set through the environment, so env and args can override them.
func Start(program string, env []string, args ...string) (*Server, error) {
	token := rand.Text()
	inherited := slices.DeleteFunc(os.Environ(), isServerSetting)
	cmd := exec.Command(program, slices.Concat(args, []string{"--exit-with-stdin"})...)
	cmd.Env = slices.Concat(inherited, []string{"HEARTH_ADDR=127.0.0.1:0", "HEARTH_TOKEN=" + token}, env)
	s, err := startProgram(cmd)
	if err != nil {
		return nil, err
	}
	s.Token = token
	return s, nil
}

// isServerSetting matches the HEARTH_ variables, except for the two that select the
// runtime's source and the cache, which the server must share with NewInstaller.
func isServerSetting(variable string) bool {
	name, _, _ := strings.Cut(variable, "=")
	return strings.HasPrefix(name, "HEARTH_") && name != "HEARTH_RUNTIME_SOURCE" && name != "HEARTH_CACHE_DIR"
}

// StartMock builds and runs test/mockengine. url is the value for --engine-url.
func StartMock() (url string, stop func(), err error) {
	program, err := Build("./test/mockengine")
	if err != nil {
		return "", nil, err
	}
	s, err := startProgram(exec.Command(program))
	if err != nil {
		return "", nil, err
	}
	return s.URL, s.Stop, nil
}

func startProgram(cmd *exec.Cmd) (*Server, error) {
	stdin, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	stdout, err := cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	s := &Server{stdin: stdin, done: make(chan struct{})}
	cmd.Stderr = &s.stderr
	cmd.WaitDelay = time.Second // a grandchild may hold stderr open
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	s.process, s.Pid = cmd.Process, cmd.Process.Pid

	var ready struct{ URL string }
	killTimer := time.AfterFunc(startTimeout, s.kill)
	err = json.NewDecoder(stdout).Decode(&ready)
	killTimer.Stop()
	go func() {
		defer close(s.done)
		s.err = cmd.Wait()
	}()
	if err != nil {
		s.Stop()
		return nil, fmt.Errorf("%s printed no ready line: %w\n%s", cmd.Path, errors.Join(err, s.err), s.Stderr())
	}
	s.URL = ready.URL
	return s, nil
}

// Stderr returns what the program has logged so far.
func (s *Server) Stderr() string { return s.stderr.String() }

// Wait blocks until the program has exited and reports how it ended.
func (s *Server) Wait() error {
	<-s.done
	return s.err
}

// Stop closes the program's stdin and waits for it to exit, killing it after
// stopTimeout; Wait then reports how it ended. Stop may be called repeatedly.
func (s *Server) Stop() {
	_ = s.stdin.Close() // fails only if it is closed already
	killTimer := time.AfterFunc(stopTimeout, s.kill)
	defer killTimer.Stop()
	<-s.done
}

func (s *Server) kill() {
	_ = s.process.Kill() // fails only if it has exited already
}

// syncBuffer is a buffer that is safe for concurrent use. mu guards text.
type syncBuffer struct {
	mu   sync.Mutex
	text strings.Builder
}

func (b *syncBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *syncBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}
