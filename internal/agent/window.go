package agent

import (
	"slices"
	"unsafe"

	"hearth/internal/conversation"
)

// Window is the part of a history that the model sees. It moves in large steps,
// because every move invalidates the prefix cache. Sessions store it as JSON.
type Window struct {
	Start       int    `json:"start,omitzero"`     // index of the first visible entry, which is a turn's message
	Dropped     int    `json:"dropped,omitzero"`   // number of turns before Start
	Announced   int    `json:"announced,omitzero"` // the value of Dropped in the last Compacted event
	Summary     string `json:"summary,omitzero"`   // of history[:SummaryEnd]; visible if Start > 0
	SummaryEnd  int    `json:"summaryEnd,omitzero"`
	ClipBytes   int    `json:"clipBytes,omitzero"` // limit on each part of history[Start:ClipEnd]
	ClipEnd     int    `json:"clipEnd,omitzero"`
	CompactedAt int    `json:"compactedAt,omitzero"` // length of the history at the last compaction
	// ShrinkEnd is the index before which results are clipped to shrunkResultBytes. It may be inside a turn.
	ShrinkEnd int `json:"shrinkEnd,omitzero"`
	// Offers are the selected tools. Forks share the slice, so it is never modified.
	Offers []Offer `json:"offers,omitempty"`
	// OutputReserve is the token count that the last turn kept free for output. It
	// is 0 after an import or a rewind, when compaction keeps every turn that fits.
	OutputReserve int `json:"outputReserve,omitzero"`
}

// Size is the number of heap bytes that w refers to.
func (w Window) Size() int { return len(w.Summary) + len(w.Offers)*int(unsafe.Sizeof(Offer{})) }

// listOffersBefore returns the offers whose entry has an index below end.
func listOffersBefore(offers []Offer, end int) []Offer {
	return slices.DeleteFunc(slices.Clone(offers), func(offer Offer) bool { return offer.Entry >= end })
}

// Truncate returns the window for history[:length], after a rewind or a replace.
// It shows as many turns as fit. Regenerating the last turn keeps w, and so the
// prefix cache, unless that turn caused a compaction.
func (w Window) Truncate(history []conversation.Content, length int) Window {
	w.Offers = listOffersBefore(w.Offers, length)
	if length > w.CompactedAt && length < len(history) && history[length].TurnID == history[len(history)-1].TurnID {
		return w
	}
	truncated := Window{Announced: w.Announced, Offers: w.Offers}
	if w.SummaryEnd <= length {
		truncated.Summary, truncated.SummaryEnd = w.Summary, w.SummaryEnd
	}
	return truncated
}
