package sessions

import (
	"fmt"
	"iter"
	"slices"
	"strings"
	"unsafe"

	"hearth/internal/agent"
	"hearth/internal/conversation"
	"hearth/internal/rawjson"
)

// history is a session's finished turns with their sizes. Its methods return a
// new value and leave the entries of the old one unchanged.
type history struct {
	entries []conversation.Content
	size    historySize
	title   string
	// lastTurn is the end of a chain with one allocation for each turn.
	lastTurn *allocation
	array    *allocation // the array that backs entries
}

type historySize struct {
	heapBytes     int64 // without the array of entries
	exportedBytes int
	turnCount     int
}

// splitTurns yields the entries of each turn.
func splitTurns(entries []conversation.Content) iter.Seq[[]conversation.Content] {
	return func(yield func([]conversation.Content) bool) {
		for start, end := 0, 1; end <= len(entries); end++ {
			if end < len(entries) && entries[end].TurnID == entries[start].TurnID {
				continue
			}
			if !yield(entries[start:end]) {
				return
			}
			start = end
		}
	}
}

// measureEntries returns the sizes of entries, counted as one turn.
func measureEntries(entries []conversation.Content) (heapBytes int64, exportedBytes int) {
	heapBytes = int64(unsafe.Sizeof(allocation{}))
	for _, c := range entries {
		outcomeBytes := measureOutcome(c)
		heapBytes += int64(c.Size()*9/8 + len(c.TurnID) + outcomeBytes) // the allocator may add an eighth
		for _, p := range c.Parts {
			heapBytes += int64(unsafe.Sizeof(p) + unsafe.Sizeof("")) // the interface, and a Text's boxed header
			if _, isText := p.(conversation.Text); !isText {
				heapBytes += int64(unsafe.Sizeof(conversation.Response{})) + 128 // and its id
			}
		}
		exportedBytes += agent.EstimateExportedBytes(c) + outcomeBytes
	}
	return heapBytes, exportedBytes
}

// measureOutcome bounds the exported bytes of an entry's FinishReason and Error.
func measureOutcome(c conversation.Content) (bytes int) {
	if c.FinishReason != "" {
		bytes += len(`"finishReason":"",`) + len(c.FinishReason)
	}
	if c.Error != nil {
		bytes += len(`"error":{"code":"","detail":""},`) + rawjson.EncodedLen(c.Error.Code) + rawjson.EncodedLen(c.Error.Detail)
	}
	return bytes
}

// appendTurns returns h with whole turns added. It takes ownership of entries.
func (h history) appendTurns(entries []conversation.Content) history {
	for turn := range splitTurns(entries) {
		heapBytes, exportedBytes := measureEntries(turn)
		h.lastTurn = &allocation{parent: h.lastTurn, bytes: heapBytes}
		h.size = historySize{h.size.heapBytes + heapBytes, h.size.exportedBytes + exportedBytes, h.size.turnCount + 1}
	}
	reallocates := len(h.entries)+len(entries) > cap(h.entries)
	if len(h.entries) == 0 {
		h.entries = entries
	} else {
		h.entries = append(h.entries, entries...)
	}
	if reallocates {
		h.array = newArrayAllocation(h.entries)
	}
	if h.title == "" {
		h.title = formatTitle(entries)
	}
	return h
}

// truncate returns the first length entries of h; length is the index of a turn's first entry.
func (h history) truncate(length int) history {
	if length == 0 {
		return history{}
	}
	for turn := range splitTurns(h.entries[length:]) {
		heapBytes, exportedBytes := measureEntries(turn)
		h.lastTurn = h.lastTurn.parent
		h.size = historySize{h.size.heapBytes - heapBytes, h.size.exportedBytes - exportedBytes, h.size.turnCount - 1}
	}
	h.entries = slices.Clone(h.entries[:length]) // the old array references the removed turns
	h.array, h.title = newArrayAllocation(h.entries), formatTitle(h.entries)
	return h
}

// shareEntries returns h for use by more than one session: appendTurns will copy its array.
func (h history) shareEntries() history {
	h.entries = slices.Clip(h.entries)
	return h
}

// findTurn returns the index of a turn's first entry, or -1.
func (h history) findTurn(turnID string) int {
	return slices.IndexFunc(h.entries, func(c conversation.Content) bool { return c.TurnID == turnID })
}

// totalBytes is the memory that h references, whether shared or not.
func (h history) totalBytes() int64 {
	if h.array == nil {
		return 0
	}
	return h.size.heapBytes + h.array.bytes
}

func newArrayAllocation(entries []conversation.Content) *allocation {
	return &allocation{bytes: int64(cap(entries)) * int64(unsafe.Sizeof(conversation.Content{}))}
}

// formatTitle returns the first 80 characters of the first message in entries, on one line.
func formatTitle(entries []conversation.Content) string {
	index := slices.IndexFunc(entries, conversation.Content.IsMessage)
	if index < 0 {
		return ""
	}
	return strings.Join(strings.Fields(fmt.Sprintf("%.80s", entries[index].Text())), " ")
}

const (
	// maxErrorDetailRunes bounds the detail of an error in history.
	maxErrorDetailRunes = 800
	// maxOutcomeBytes bounds measureOutcome for the entries of annotateOutcome.
	maxOutcomeBytes = 6*maxErrorDetailRunes + 128
)

// annotateOutcome sets FinishReason and Error on the last of a turn's entries.
func annotateOutcome(result agent.Result) {
	last := &result.Entries[len(result.Entries)-1]
	last.FinishReason = result.Reason
	if err := result.Err; err != nil {
		last.Error = &conversation.TurnError{Code: err.Code, Detail: fmt.Sprintf("%.*s", maxErrorDetailRunes, err.Detail)}
	}
}
