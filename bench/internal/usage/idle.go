package usage

import (
	"context"
	"math"
	"time"
)

const (
	// IdleThreshold exceeds the delay after which Hearth starts its background work.
	IdleThreshold    = 400 * time.Millisecond
	idlePollInterval = 100 * time.Millisecond
)

// WaitUntilIdle reports whether readCPUSeconds has been constant for IdleThreshold before end.
func WaitUntilIdle(ctx context.Context, readCPUSeconds func() float64, end time.Time) (bool, error) {
	lastCPUSeconds, lastBusyAt := math.NaN(), time.Now()
	for time.Until(end) > idlePollInterval {
		if now := readCPUSeconds(); now != lastCPUSeconds {
			lastCPUSeconds, lastBusyAt = now, time.Now()
		} else if time.Since(lastBusyAt) >= IdleThreshold {
			return true, nil
		}
		if err := SleepUntil(ctx, time.Now().Add(idlePollInterval)); err != nil {
			return false, err
		}
	}
	return false, nil
}

// SleepUntil returns at end, or with an error when ctx ends.
func SleepUntil(ctx context.Context, end time.Time) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(time.Until(end)):
		return nil
	}
}
