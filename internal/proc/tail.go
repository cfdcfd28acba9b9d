package proc

import (
	"strings"
	"sync"
)

// maxTailBytes is how much of a process's output an OutputTail keeps.
const maxTailBytes = 16 << 10

// OutputTail keeps the end of what a process prints while it starts. Later output may
// quote a conversation, so Stop discards it. The zero value is ready for use.
type OutputTail struct {
	mu        sync.Mutex // guards tail and isStopped
	tail      []byte
	isStopped bool
}

func (t *OutputTail) Write(data []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.isStopped {
		t.tail = append(t.tail, data...)
		t.tail = t.tail[max(len(t.tail)-maxTailBytes, 0):]
	}
	return len(data), nil
}

// Stop ends the capture and returns at most its last maxBytes. secrets maps a name to a value
// to replace with ${name}, which happens before the text is truncated.
func (t *OutputTail) Stop(maxBytes int, secrets map[string]string) string {
	const minSecretBytes = 8 // a shorter value, such as "1" or "true", occurs by chance
	t.mu.Lock()
	defer t.mu.Unlock()
	text := string(t.tail)
	t.tail, t.isStopped = nil, true
	for name, value := range secrets {
		if len(value) >= minSecretBytes {
			text = strings.ReplaceAll(text, value, "${"+name+"}")
		}
	}
	return strings.TrimSpace(strings.ToValidUTF8(text[max(len(text)-maxBytes, 0):], ""))
}
