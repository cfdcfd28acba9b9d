package sessions

import (
	"context"
	"encoding/json/v2"

	"hearth/internal/engine"
	"hearth/internal/storage"
)

// evictOrphanedCaches evicts the stored KV cache of earlier processes whose session has been deleted
// or truncated. A crash leaves one if it comes between the repository's erasure and the engine's.
func (p *purger) evictOrphanedCaches(ctx context.Context, repository storage.SessionRepository, firstEpoch uint64) {
	for _, key := range p.listKeys(func(k engine.Key) bool { return k.Stored && k.Epoch < firstEpoch }) {
		if ctx.Err() != nil {
			return
		}
		stored, found, err := repository.LoadSession(storage.Key{Owner: key.Owner, ID: key.Session})
		var state storedState
		if err == nil && (!found || json.Unmarshal(stored.State, &state) != nil || state.Epoch != key.Epoch) {
			p.purgeKey(key, nil).wait()
		}
	}
}
