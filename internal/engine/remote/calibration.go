package remote

import (
	"context"
	"maps"
	"sync"

	"hearth/internal/engine"
)

// maxCalibratedKeys bounds the memory of a calibration: the keys of /generate
// calls belong to no session, so nothing else evicts them.
const maxCalibratedKeys = 1 << 14

// calibration corrects the token estimates of each key by the usage that the
// server reported for that key. It implements engine.Cache.
type calibration struct {
	engine.NoCache
	mu sync.Mutex // guards excess
	// excess is the correction factor, less 1. It rises at once and falls slowly,
	// because an underestimate loses text and an overestimate only compacts early.
	excess map[engine.Key]float64
}

// estimateTokens corrects all of prompt but a final message, for which the server
// has reported no usage: earlier token-dense text must not get it rejected.
func (c *calibration) estimateTokens(prompt engine.Prompt) int {
	count, uncorrected := engine.EstimateTokens(prompt), 0
	if last := len(prompt.Contents) - 1; last >= 0 && prompt.Contents[last].IsMessage() {
		uncorrected = engine.EstimateTextTokens(prompt.Contents[last].Text())
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	return count + int(float64(count-uncorrected)*c.excess[prompt.Key])
}

func (c *calibration) recordUsage(prompt engine.Prompt, reportedTokens int) {
	estimate := engine.EstimateTokens(prompt)
	if estimate < 200 || reportedTokens == 0 { // the template's own text dominates a short prompt
		return
	}
	observed := min(max(1.05*float64(reportedTokens)/float64(estimate), 0.8), 4) - 1
	c.mu.Lock()
	defer c.mu.Unlock()
	if _, known := c.excess[prompt.Key]; !known && len(c.excess) >= maxCalibratedKeys {
		maps.DeleteFunc(c.excess, func(key engine.Key, _ float64) bool { return key.Direct })
	}
	c.excess[prompt.Key] = max(observed, 0.75*c.excess[prompt.Key]+0.25*observed)
}

// RekeyCache copies the correction of an earlier key of the same session to prompt.Key.
func (c *calibration) RekeyCache(_ context.Context, prompt engine.Prompt) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for key, excess := range c.excess {
		if key.Owner == prompt.Key.Owner && key.Session == prompt.Key.Session && !key.Direct {
			c.excess[prompt.Key] = excess
			return
		}
	}
}

// EvictKeys deletes the corrections of the keys that match.
func (c *calibration) EvictKeys(matches func(engine.Key) bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	maps.DeleteFunc(c.excess, func(key engine.Key, _ float64) bool { return matches(key) })
}
