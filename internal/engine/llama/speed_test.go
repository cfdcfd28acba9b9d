package llama

import (
	"testing"
	"time"

	"hearth/internal/engine/openaichat"
)

func TestChunksGrowOnAFastDevice(t *testing.T) {
	var speed speedEstimator
	recordBatch := func(tokens int) { // 10 ms a batch, and 10,000 tokens per second
		speed.recordPrefill(openaichat.Timings{PrefilledTokens: tokens, PrefillMillis: 10 + float64(tokens)/10})
	}
	for range 3 {
		recordBatch(speed.turnChunkSize())
	}
	recordBatch(20) // a short message must not shrink them again
	if size := speed.turnChunkSize(); size < 1500 || size > 1800 {
		t.Errorf("a chunk has %d tokens, expected about %v of work", size, turnChunkDuration)
	}
}

func TestJumpForwardNeedsSlowDecoding(t *testing.T) {
	for millisPerToken, expected := range map[float64]bool{110: true, 3: false} {
		var speed speedEstimator
		speed.recordCompletion(openaichat.Timings{DecodedTokens: 11, DecodeMillis: 10 * millisPerToken}, convertMillis(10*millisPerToken)+10*time.Millisecond)
		if speed.isJumpForwardFaster() != expected {
			t.Errorf("at %v ms per token the decision is not %t", millisPerToken, expected)
		}
	}
}
