package llama

import (
	"context"
	"net"
	"os"
	"sync"
	"sync/atomic"
)

// socket is the runtime's Unix socket. It is in the temporary directory, which
// the system may clean at any time.
type socket struct {
	mu   sync.RWMutex // held to dial, so that a pinned path is not released meanwhile
	path string
	// wasUnlinked is set once isUnlinked has returned true.
	wasUnlinked atomic.Bool
}

func (s *socket) dial(ctx context.Context, _, _ string) (net.Conn, error) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return new(net.Dialer).DialContext(ctx, "unix", s.path)
}

// pinUntilDone keeps the socket reachable, where the system allows, until done is closed.
func (s *socket) pinUntilDone(done <-chan struct{}) {
	s.mu.Lock()
	defer s.mu.Unlock()
	path := s.path
	pinnedPath, release := pinSocket(path)
	s.path = pinnedPath
	go func() {
		<-done
		s.mu.Lock()
		defer s.mu.Unlock()
		s.path = path
		release()
	}()
}

// isUnlinked reports whether the path to dial no longer exists.
func (s *socket) isUnlinked() bool {
	s.mu.RLock()
	defer s.mu.RUnlock()
	_, err := os.Stat(s.path)
	if os.IsNotExist(err) {
		s.wasUnlinked.Store(true)
	}
	return os.IsNotExist(err)
}
