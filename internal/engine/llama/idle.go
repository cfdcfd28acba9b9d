package llama

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"hearth/internal/conversation"
	"hearth/internal/engine"
)

// draftDebounce is how long a draft stays unchanged before it may be the message.
const draftDebounce = 300 * time.Millisecond

// prefillDraft prefills a prompt and the draft of its next message. While the user types, it
// computes each word once. After a sentence or a pause it also computes the generation prompt, so
// that sending the draft then costs one token.
func (p *pool) prefillDraft(ctx context.Context, prompt engine.Prompt, draft string) {
	c := p.runtime
	appendDraft := func(text string) engine.Prompt {
		drafted := prompt
		drafted.Contents = append(slices.Clip(prompt.Contents), conversation.NewTextContent(conversation.User, text))
		return drafted
	}
	if c.truncationRecomputes.Load() {
		draft = ""
	}
	var err error
	if last, _ := utf8.DecodeLastRuneInString(draft); !unicode.Is(unicode.Sentence_Terminal, last) {
		paused := time.After(draftDebounce)
		words, fingerprint := draft[:max(strings.LastIndexFunc(draft, unicode.IsSpace), 0)], fingerprintPrompt(prompt)
		if words != "" {
			fingerprint = fingerprintPrompt(appendDraft(words + "\x00")) // unlike any message, as it has no ending
		}
		err = p.prefillWhenIdle(ctx, prompt, fingerprint, func() ([]int32, error) { return c.tokenizePrefix(ctx, prompt, words) })
		if draft == "" {
			return
		}
		select {
		case <-paused:
		case <-ctx.Done():
		}
	}
	if err == nil {
		err = p.prefillWhenIdle(ctx, prompt, fingerprintPrompt(appendDraft(draft)), func() ([]int32, error) {
			tokens, err := c.tokenizePrompt(ctx, appendDraft(draft))
			return tokens[:max(len(tokens)-1, 0)], err // the runtime computes a prompt's last token anew
		})
	}
	if errors.Is(err, errPromptTooLong) {
		p.prefillDraft(ctx, prompt, "")
	}
}

// prefillWhenIdle prefills the tokens that render returns, one small chunk at a time, while no
// turn needs the runtime.
func (p *pool) prefillWhenIdle(ctx context.Context, prompt engine.Prompt, fingerprint promptFingerprint, renderPrompt func() ([]int32, error)) error {
	select {
	case p.idleSemaphore <- struct{}{}: // two jobs would displace each other on every chunk
		defer func() { <-p.idleSemaphore }()
	case <-ctx.Done():
		return ctx.Err()
	}
	var tokens []int32
	for {
		var done bool
		err := p.waitUntil(ctx, func() bool {
			done = p.isResident(prompt.Key, fingerprint)
			return true
		})
		if err != nil || done {
			return err
		}
		l, err := p.acquireSlot(ctx, prompt, fingerprint, true, nil)
		if err != nil {
			return err
		}
		if tokens == nil { // under the lease, so as not to compete with a turn
			tokens, err = renderPrompt()
		}
		if err == nil && len(tokens) >= p.runtime.contextSize {
			err = errPromptTooLong
		}
		if err == nil {
			l.restoreLongerPrefix(tokens)
			from := l.estimateCachedTokens(tokens)
			_, err = l.prefill(tokens, p.runtime.speed.idleChunkEnd(from, len(tokens)))
		}
		if err == nil && !l.slot.isPrivate() && l.slot.cachedBlocks == len(fingerprint) && p.findSharedSnapshot(fingerprint) == nil {
			p.saveSnapshot(l.slot, l.slot.cacheState)
		}
		l.release()
		if err != nil {
			return err
		}
	}
}

// runCacheMaintenance saves the slot that will be displaced next and deduplicates snapshots, until
// ctx ends. Both are short, so they run while an answer streams. They delay a first token only
// when snapshots would otherwise soon be evicted.
func (p *pool) runCacheMaintenance(ctx context.Context) {
	for p.maxBytes > 0 {
		var slotToSave *slot
		var candidate, shared *snapshot
		err := p.waitUntil(ctx, func() bool {
			isIdle := p.prefillingTurns+len(p.waiting) == 0 && p.idleLease == nil
			if next := findSlotToSave(p.slots); isIdle && next != nil {
				slotToSave, next.busy, p.idleLease = next, true, &lease{}
				return true
			}
			overHalfFull := sumSnapshotBytes(p.snapshots) > p.maxBytes/2
			if !isIdle && !overHalfFull {
				return false
			}
			for _, s := range p.snapshots {
				if !s.isPrivate() || s.deduplicated || s.busy || p.isInUseLocked(s.key) {
					continue
				}
				if shared = p.findSharedSnapshotLocked(s.fingerprint); shared != nil && !shared.busy {
					candidate, s.busy, shared.busy = s, true, true
					return true
				}
			}
			return false
		})
		if err != nil {
			return
		}
		if slotToSave != nil {
			p.saveSnapshot(slotToSave, slotToSave.cacheState)
			p.updateState(func() { slotToSave.busy, p.idleLease = false, nil })
			continue
		}
		freed := candidate.file.deduplicatePrefix(shared.file)
		p.updateState(func() {
			candidate.bytes, candidate.deduplicated, candidate.busy, shared.busy = candidate.bytes-freed, true, false, false
		})
	}
}

// isInUseLocked reports whether key holds a busy slot, which outdates its snapshot.
func (p *pool) isInUseLocked(key engine.Key) bool {
	return slices.ContainsFunc(p.slots, func(s *slot) bool { return s.busy && s.key == key })
}
