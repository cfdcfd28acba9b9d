package engine

import (
	"time"

	"hearth/internal/conversation"
)

// Key identifies the KV cache of one conversation.
type Key struct {
	// Owner is the user. Owners share no cached tokens beyond a shared prefix.
	Owner   string
	Session string
	// Epoch tells a session from an earlier one of the same id: it is greater.
	Epoch uint64
	// Direct is set for /generate, whose state is apart from the session's.
	Direct bool
	// Stored is set for a session that outlives the process. Its KV cache may be
	// written to the data directory, and is found again under an equal Key.
	Stored bool
	// Shared marks the shared prefix of the agent that Session names. Only an engine sets it.
	Shared bool
}

// Prompt is all that the model sees in one call.
type Prompt struct {
	Key          Key
	Instructions string
	Tools        []conversation.Tool
	Contents     []conversation.Content
	Thinking     bool
	// Date is the day that the chat template prints. The engine sets it.
	Date time.Time
	// Idle marks work that nobody waits for. It loads no model, and a model
	// call may end with ErrPreempted.
	Idle bool
}

// Size is the number of bytes in the prompt, counting one for what the template
// adds to each entry.
func (p Prompt) Size() int {
	n := len(p.Instructions) + len(p.Contents)
	for _, t := range p.Tools {
		n += len(t.Name) + len(t.Description) + len(t.Parameters)
	}
	for _, c := range p.Contents {
		n += c.Size()
	}
	return n
}
