package sessions

import (
	"crypto/sha256"
	"slices"
	"time"

	"hearth/internal/apierror"
)

type digest [16]byte

func computeDigest(data []byte) digest {
	sum := sha256.Sum256(data)
	return digest(sum[:len(digest{})])
}

// Idempotency identifies a request, so that its retry starts no second turn.
type Idempotency struct{ key, body digest }

// NewIdempotency keeps only hashes of a request's key and body.
func NewIdempotency(sessionID, key string, body []byte) *Idempotency {
	return &Idempotency{computeDigest([]byte(sessionID + "/" + key)), computeDigest(body)}
}

// bindToOwner returns a copy of i, which may be nil, whose key no other owner has.
func (i *Idempotency) bindToOwner(owner string) *Idempotency {
	if i == nil {
		return nil
	}
	return &Idempotency{computeDigest(append([]byte(owner), i.key[:]...)), i.body}
}

// idempotencyKeys are the keys of one session's turns. They never expire.
type idempotencyKeys struct {
	used    []usedKey
	creator digest // the key of the turn that created the session, if it had one
}

type usedKey struct {
	Idempotency
	turnID string
}

// findTurnID returns the turn of an earlier request with the same key, or "".
func (k *idempotencyKeys) findTurnID(request Idempotency) (string, error) {
	for _, used := range slices.Backward(k.used) {
		switch {
		case used.Idempotency == request:
			return used.turnID, nil
		case used.key == request.key:
			return "", apierror.New(apierror.KeyReused, "This Idempotency-Key was used with a different request body. Use a new key for each message.")
		}
	}
	return "", nil
}

// add records a turn's key. It reports whether the key created the session, now or in a failed attempt.
func (k *idempotencyKeys) add(request Idempotency, turnID string, createsSession bool) bool {
	k.used = append(k.used, usedKey{request, turnID})
	if createsSession {
		k.creator = request.key
	}
	return k.creator == request.key
}

// isCreator reports whether the key of a turn created the session.
func (k *idempotencyKeys) isCreator(turnID string) bool {
	return slices.ContainsFunc(k.used, func(used usedKey) bool { return used.turnID == turnID && used.key == k.creator })
}

// release lets the key of a turn start another turn.
func (k *idempotencyKeys) release(turnID string) {
	k.used = slices.DeleteFunc(k.used, func(used usedKey) bool { return used.turnID == turnID })
}

// maxRetiredKeys bounds retiredKeys, at about 12 MiB. Beyond it the oldest expire early.
const maxRetiredKeys = 200_000

// retiredKeys keeps the keys of removed sessions for Retention, so that a late
// retry cannot restore a deleted message.
type retiredKeys struct {
	contains map[digest]bool
	order    []retiredKey // oldest first
}

type retiredKey struct {
	key     digest
	expires int64 // Unix nanoseconds
}

func (r *retiredKeys) add(keys idempotencyKeys) {
	if r.contains == nil {
		r.contains = map[digest]bool{}
	}
	for _, used := range keys.used {
		if len(r.order) == maxRetiredKeys {
			r.removeOldest()
		}
		r.contains[used.key] = true
		r.order = append(r.order, retiredKey{used.key, time.Now().Add(Retention).UnixNano()})
	}
}

func (r *retiredKeys) removeOldest() {
	delete(r.contains, r.order[0].key)
	r.order = r.order[1:]
}

// removeExpired returns the time until the next expiry, or noExpiry.
func (r *retiredKeys) removeExpired() time.Duration {
	for len(r.order) > 0 {
		if remaining := time.Until(time.Unix(0, r.order[0].expires)); remaining > 0 {
			return remaining
		}
		r.removeOldest()
	}
	*r = retiredKeys{}
	return noExpiry
}
