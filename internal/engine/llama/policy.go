package llama

import (
	"cmp"
	"hash/maphash"
	"slices"
	"time"

	"hearth/internal/conversation"
	"hearth/internal/engine"
)

// This file decides where a prompt runs and what leaves the cache. It does no
// I/O and takes no lock.

// promptFingerprint identifies a prompt without its text: one block for the instructions and
// tools, then one for each entry. Two prompts share a prefix as far as their fingerprints do, so
// comparing them needs no request to the runtime.
type promptFingerprint []blockHash

type blockHash struct {
	hash      uint64 // of everything up to here
	maxTokens int    // an upper bound on the tokens up to here
}

// maxTemplateTokensPerPart bounds what a template adds to one part.
const maxTemplateTokensPerPart = 32

var fingerprintSeed = maphash.MakeSeed()

func fingerprintPrompt(p engine.Prompt) promptFingerprint {
	var h maphash.Hash
	h.SetSeed(fingerprintSeed)
	size := 0
	writeBlock := func(name string, text string, raw []byte) {
		maphash.WriteComparable(&h, [2]string{name, text})
		maphash.WriteComparable(&h, maphash.Bytes(fingerprintSeed, raw))
		size += maxTemplateTokensPerPart + len(name) + len(text) + len(raw)
	}
	maphash.WriteComparable(&h, p.Date.Unix())
	writeBlock("", p.Instructions, nil)
	for _, t := range p.Tools {
		writeBlock(t.Name, t.Description, t.Parameters)
	}
	fingerprint := append(make(promptFingerprint, 0, len(p.Contents)+1), blockHash{h.Sum64(), size})
	for _, c := range p.Contents {
		writeBlock(string(c.Role), c.Text(), []byte(c.Reasoning))
		for _, part := range c.Parts {
			switch part := part.(type) {
			case conversation.Call:
				writeBlock(part.Name, part.ID, part.Args)
			case conversation.Response:
				writeBlock(part.Name, part.ID, part.Body)
			}
		}
		fingerprint = append(fingerprint, blockHash{h.Sum64(), size})
	}
	return fingerprint
}

// maxTokensAfter bounds the tokens that follow the first n blocks.
func (fingerprint promptFingerprint) maxTokensAfter(n int) int {
	if n == 0 {
		return fingerprint[len(fingerprint)-1].maxTokens
	}
	return fingerprint[len(fingerprint)-1].maxTokens - fingerprint[n-1].maxTokens
}

func commonPrefixLength[S ~[]E, E comparable](a, b S) int {
	n := 0
	for n < len(a) && n < len(b) && a[n] == b[n] {
		n++
	}
	return n
}

// cacheState describes the contents of a slot or a snapshot. It only guides scheduling: the
// runtime compares the real tokens on every request, so an error here costs time and never changes
// an answer.
type cacheState struct {
	key            engine.Key        // zero if empty
	fingerprint    promptFingerprint // the prompt that it holds or is being filled with; nil if empty
	cachedBlocks   int               // how many of those blocks it holds
	tokens         []int32           // its first tokens, as far as they are known
	tokensExact    bool              // it holds those tokens and no others
	promptTokens   int               // the tokens of the whole prompt
	reusableTokens int               // how many a longer prompt will find, if a model call has counted them
	maxHeldTokens  int               // an upper bound on all its tokens
	date           time.Time         // its prompt's Date
	usedAt         time.Time         // wall-clock time of its last use
	isWritten      bool              // needs no write to disk: it has had one, or one was tried
	lastUse        uint64            // pool.useCounter at its last use
}

// isPrivate reports whether the state belongs to a conversation.
func (s *cacheState) isPrivate() bool { return s.key != engine.Key{} && !s.key.Shared }

// isReusableBy reports whether a prompt under key may reuse the state's tokens. A shared prefix may
// reuse any, because the state is then truncated to that prefix.
func (s *cacheState) isReusableBy(key engine.Key) bool {
	return !s.isPrivate() || key.Shared || s.key.Owner == key.Owner
}

// countMatchedBlocks returns how many leading blocks of fingerprint the state holds.
func (s *cacheState) countMatchedBlocks(fingerprint promptFingerprint) int {
	return min(s.cachedBlocks, commonPrefixLength(s.fingerprint, fingerprint))
}

// needsDeepTruncation reports whether more than key's own last entry, such as a draft, must be
// truncated before the prompt can continue the state.
func (s *cacheState) needsDeepTruncation(key engine.Key, fingerprint promptFingerprint) bool {
	excessBlockCount := len(s.fingerprint) - s.countMatchedBlocks(fingerprint)
	return excessBlockCount > 1 || excessBlockCount == 1 && s.key != key
}

// estimateMaxTokens returns an upper bound on the prompt's tokens, if the state gives one.
func (s *cacheState) estimateMaxTokens(fingerprint promptFingerprint) (int, bool) {
	n := s.countMatchedBlocks(fingerprint)
	return s.promptTokens + fingerprint.maxTokensAfter(n) + maxTemplateTokensPerPart, n > 0 && s.cachedBlocks == len(s.fingerprint)
}

// estimateUncachedTokens estimates, without a rendering, how many tokens of the prompt's text the
// state does not hold.
func (s *cacheState) estimateUncachedTokens(fingerprint promptFingerprint) int {
	const bytesPerToken = 4
	n := s.countMatchedBlocks(fingerprint)
	estimateTokens := func(from, to int) int {
		return (fingerprint[:to].maxTokensAfter(from) - maxTemplateTokensPerPart*(to-from)) / bytesPerToken
	}
	// The next entry is the answer that it has just given, unless that was far shorter.
	if answerTokens := s.reusableTokens - s.promptTokens; n == len(s.fingerprint) && n < len(fingerprint) && answerTokens > 0 && estimateTokens(n, n+1) <= 2*answerTokens {
		n++
	}
	return estimateTokens(n, len(fingerprint))
}

// estimateCachedTokens estimates how many of tokens, the rendered prompt, the state holds. An
// underestimate discards computed tokens; an overestimate makes one prefill chunk long.
func (s *cacheState) estimateCachedTokens(fingerprint promptFingerprint, tokens []int32) int {
	n, matched := commonPrefixLength(s.tokens, tokens), s.countMatchedBlocks(fingerprint)
	if matched > 0 {
		n = max(n, len(tokens)-fingerprint.maxTokensAfter(matched))
	}
	if len(fingerprint) > matched && matched == len(s.fingerprint) {
		n = max(n, s.reusableTokens)
	}
	return min(n, len(tokens))
}

// slot is one of llama-server's slots: the KV cache of one sequence.
type slot struct {
	cacheState
	id    int
	busy  bool
	saved bool // needs no snapshot: it has one, or one was tried
	// previousKeys are the other keys whose tokens it may hold until the runtime has truncated it to
	// its new owner's prompt.
	previousKeys []engine.Key
}

// snapshot is a slot's state, kept in memory.
type snapshot struct {
	cacheState
	file         *memFile // nil while it is being written
	bytes        int64
	busy         bool
	deduplicated bool // shares its first tokens with the shared prefix's snapshot
}

// enqueueLease inserts l into a queue that is ordered by round. Each owner has one lease in a
// round, so owners alternate, and the leases of one owner stay in FIFO order.
func enqueueLease(queue []*lease, l *lease, currentRound uint64) []*lease {
	l.round = currentRound + 1
	index := 0
	for i, other := range queue {
		if other.key.Owner == l.key.Owner {
			l.round = max(l.round, other.round+1)
		}
		if other.round <= l.round {
			index = i + 1
		}
	}
	return slices.Insert(queue, index, l)
}

// selectSlotToReplace returns the free slot that is cheapest to give to key: its own, an empty
// one, one with only the shared prefix, or the least recently used.
func selectSlotToReplace(slots []*slot, key engine.Key) *slot {
	rankSlot := func(s *slot) int {
		switch {
		case s.fingerprint == nil:
			return 1
		case s.key == key:
			return 0
		case !s.isPrivate():
			return 2
		}
		return 3
	}
	var best *slot
	for _, s := range slots {
		if !s.busy && (best == nil || cmp.Or(rankSlot(s)-rankSlot(best), cmp.Compare(s.lastUse, best.lastUse)) < 0) {
			best = s
		}
	}
	return best
}

// selectSlot returns the slot for a prompt, and the snapshot to restore into it first, if any. The
// state with the longest matching prefix wins, among those that key may reuse: that is how new sessions and forks
// start with a cache hit. A conversation of more than maxSavableTokens would be lost, so its slot
// is not taken for that gain. With needsCheckpoints, a state that needs no truncation wins a tie
// with one that needs a deep one. The slot is nil if none is free.
func selectSlot(slots []*slot, snapshots []*snapshot, key engine.Key, fingerprint promptFingerprint, maxSavableTokens int, needsCheckpoints bool) (*slot, *snapshot) {
	target := selectSlotToReplace(slots, key)
	if target == nil {
		return nil, nil
	}
	// Candidates come cheapest first, and a later one must be strictly better.
	best := &target.cacheState
	if !best.isReusableBy(key) {
		best = &cacheState{}
	}
	selectIfBetter := func(s *cacheState) bool {
		if !s.isReusableBy(key) {
			return false
		}
		comparison := cmp.Or(s.countMatchedBlocks(fingerprint)-best.countMatchedBlocks(fingerprint), commonPrefixLength(s.fingerprint, fingerprint)-commonPrefixLength(best.fingerprint, fingerprint))
		if comparison == 0 && needsCheckpoints && s.countMatchedBlocks(fingerprint) == len(s.fingerprint) && best.needsDeepTruncation(key, fingerprint) {
			comparison = 1
		}
		if comparison > 0 {
			best = s
		}
		return comparison > 0
	}
	var source *snapshot
	for _, s := range slots {
		if !s.busy && !s.isPrivate() && selectIfBetter(&s.cacheState) {
			target = s
		}
	}
	for _, isSameSession := range []bool{true, false} {
		for _, s := range snapshots {
			if (s.key == key || !s.isPrivate()) == isSameSession && selectIfBetter(&s.cacheState) {
				source = s
			}
		}
	}
	for _, s := range slots {
		if !s.busy && (s.key == key || s.maxHeldTokens <= maxSavableTokens) && selectIfBetter(&s.cacheState) {
			target, source = s, nil
		}
	}
	return target, source
}

func sumSnapshotBytes(snapshots []*snapshot) (n int64) {
	for _, s := range snapshots {
		n += s.bytes
	}
	return n
}

// selectEvictionCandidates returns the least recently used snapshots to evict for neededBytes more
// to fit the budget. If they cannot fit, it returns none. A shared prefix is evicted only while
// several of them take more than half the budget.
func selectEvictionCandidates(snapshots []*snapshot, neededBytes, budget int64) (evicted []*snapshot, fits bool) {
	neededBytes += sumSnapshotBytes(snapshots)
	byAge := slices.SortedFunc(slices.Values(snapshots), func(a, b *snapshot) int { return cmp.Compare(a.lastUse, b.lastUse) })
	sharedBytes := sumSnapshotBytes(slices.DeleteFunc(slices.Clone(snapshots), func(s *snapshot) bool { return s.isPrivate() }))
	for _, s := range byAge {
		if neededBytes <= budget || s.busy || !s.isPrivate() && sharedBytes <= max(budget/2, s.bytes) {
			continue
		}
		evicted, neededBytes = append(evicted, s), neededBytes-s.bytes
		if !s.isPrivate() {
			sharedBytes -= s.bytes
		}
	}
	if neededBytes > budget {
		return nil, false
	}
	return evicted, true
}

// findSlotToSave returns the slot that the next new conversation would take, if saving it now
// would spare that conversation the wait.
func findSlotToSave(slots []*slot) *slot {
	s := selectSlotToReplace(slots, engine.Key{Epoch: ^uint64(0)})
	if s == nil || !s.isPrivate() || s.saved {
		return nil
	}
	// The latest conversation is likely to continue, which would outdate the snapshot.
	if !slices.ContainsFunc(slots, func(other *slot) bool { return other.lastUse > s.lastUse }) {
		return nil
	}
	return s
}
