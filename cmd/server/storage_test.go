package main

import (
	"testing"
	"time"
)

func TestRetentionPeriodAcceptsDays(t *testing.T) {
	for text, expected := range map[string]time.Duration{
		"30d": 720 * time.Hour, " 30 Days": 720 * time.Hour, "1.5d": 36 * time.Hour, "1d12h": 36 * time.Hour, "90m": 90 * time.Minute, "0": 0,
		"30": -1, "d": -1, "-1d": -1, "1d-1h": -1, "NaNd": -1, "99999999d": -1, "1 month": -1, "": -1,
	} {
		var period retentionPeriod
		err := period.UnmarshalText([]byte(text))
		if (err != nil) != (expected < 0) || err == nil && time.Duration(period) != expected {
			t.Errorf("%q = %s, error %v, expected %s", text, time.Duration(period), err, expected)
		}
	}
}
