package llama

import (
	"sync"
	"time"

	"hearth/internal/engine/openaichat"
)

// The runtime cannot be interrupted within a request, so work is sent in chunks of about these
// durations. Each chunk of prefill costs a pass over the weights: a turn's are longer, for
// throughput, and idle ones shorter, to be preempted sooner.
const (
	turnChunkDuration  = 180 * time.Millisecond
	idleChunkDuration  = 100 * time.Millisecond
	decodeStepDuration = 500 * time.Millisecond
)

const maxChunkTokens = 8192

// speedEstimator sizes requests by the timings of recent ones.
type speedEstimator struct {
	mu              sync.Mutex // guards the moving averages below, each 0 until measured
	prefillPerToken time.Duration
	decodePerToken  time.Duration
	requestOverhead time.Duration // of a chat completion: template, tokenizer and grammar
}

func updateAverage(average *time.Duration, sample time.Duration) {
	if *average == 0 {
		*average = sample
	} else {
		*average = (*average + sample) / 2
	}
}

func convertMillis(millis float64) time.Duration {
	return time.Duration(millis * float64(time.Millisecond))
}

func (s *speedEstimator) recordPrefill(timings openaichat.Timings) {
	if timings.PrefilledTokens < 16 { // mostly fixed cost
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	elapsed := convertMillis(timings.PrefillMillis)
	perToken := elapsed / time.Duration(timings.PrefilledTokens)
	if s.prefillPerToken == 0 || perToken < s.prefillPerToken {
		s.prefillPerToken = perToken
	} else if elapsed >= idleChunkDuration/2 { // a shorter batch leaves a GPU partly idle, so it only gives an upper bound
		updateAverage(&s.prefillPerToken, perToken)
	}
}

// recordCompletion records a chat completion that took elapsed in all.
func (s *speedEstimator) recordCompletion(timings openaichat.Timings, elapsed time.Duration) {
	s.recordPrefill(timings)
	s.mu.Lock()
	defer s.mu.Unlock()
	if timings.DecodedTokens > 1 { // the first token comes from the prefill
		updateAverage(&s.decodePerToken, convertMillis(timings.DecodeMillis)/time.Duration(timings.DecodedTokens-1))
	}
	// A long sample is mostly a wait for another slot's batch, so it only doubles the estimate.
	overhead := max(elapsed-convertMillis(timings.PrefillMillis+timings.DecodeMillis), time.Microsecond)
	updateAverage(&s.requestOverhead, min(overhead, 2*s.requestOverhead+10*time.Millisecond))
}

// isJumpForwardFaster reports whether prefilling forced text saves more than its requests cost.
func (s *speedEstimator) isJumpForwardFaster() bool {
	const forcedTokensPerRequest = 4
	s.mu.Lock()
	defer s.mu.Unlock()
	// A batch of a few tokens is slower than a long prefill, so it is taken to save half.
	return s.decodePerToken == 0 || forcedTokensPerRequest*s.decodePerToken/2 > s.requestOverhead
}

// countStepTokens returns the token limit of one request for a call's arguments.
func (s *speedEstimator) countStepTokens() int {
	const minTokens = 8
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.decodePerToken == 0 {
		return minTokens
	}
	return max(int(decodeStepDuration/s.decodePerToken), minTokens)
}

// sizeForDuration returns the number of tokens whose prefill takes about d, rounded down to a
// multiple that suits the CPU kernels' tiles.
func (s *speedEstimator) sizeForDuration(d time.Duration, multiple int) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.prefillPerToken == 0 {
		return multiple
	}
	return min(max(int(d/s.prefillPerToken)/multiple, 1)*multiple, maxChunkTokens)
}

// turnChunkSize returns the size of a turn's chunk. On a CPU, the pass over the weights would be a
// tenth of a 32-token chunk.
func (s *speedEstimator) turnChunkSize() int { return s.sizeForDuration(turnChunkDuration, 64) }

// idleChunkEnd returns the end of the idle chunk that starts at offset.
func (s *speedEstimator) idleChunkEnd(offset, total int) int {
	return min(offset+s.sizeForDuration(idleChunkDuration, 16), total)
}
