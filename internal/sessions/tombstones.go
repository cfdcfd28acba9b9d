package sessions

import (
	"cmp"
	"hash/maphash"

	"hearth/internal/apierror"
	"hearth/internal/storage"
)

// minTombstones is how many of the latest removals are kept, at least.
const minTombstones = 16384

// tombstones records why sessions were removed. It holds only hashes of their
// ids, and at most 2*minTombstones of them.
type tombstones struct {
	seed              maphash.Seed
	current, previous map[tombstoneKey]apierror.Reason
}

type tombstoneKey struct{ owner, id uint64 }

func (t *tombstones) hashKey(key storage.Key) tombstoneKey {
	return tombstoneKey{maphash.String(t.seed, key.Owner), maphash.String(t.seed, key.ID)}
}

func newTombstones() tombstones {
	return tombstones{seed: maphash.MakeSeed(), current: map[tombstoneKey]apierror.Reason{}}
}

// add records that key was removed for reason, apierror.Deleted or apierror.Evicted.
func (t *tombstones) add(key storage.Key, reason apierror.Reason) {
	if len(t.current) == minTombstones {
		t.previous, t.current = t.current, map[tombstoneKey]apierror.Reason{}
	}
	t.current[t.hashKey(key)] = reason
}

// markAllDeleted changes the reason of every recorded id of owner to apierror.Deleted.
func (t *tombstones) markAllDeleted(owner string) {
	ownerHash := maphash.String(t.seed, owner)
	for _, generation := range []map[tombstoneKey]apierror.Reason{t.current, t.previous} {
		for hash := range generation {
			if hash.owner == ownerHash {
				generation[hash] = apierror.Deleted
			}
		}
	}
}

// findReason returns why key was last removed.
func (t *tombstones) findReason(key storage.Key) apierror.Reason {
	hash := t.hashKey(key)
	return cmp.Or(t.current[hash], t.previous[hash], apierror.Unknown)
}
