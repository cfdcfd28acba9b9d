package agentfile

import (
	"strconv"
	"strings"
	"time"
)

const (
	day         = 24 * time.Hour
	maxDuration = 365 * day
	// maxBareSeconds is the largest timeout that Cline and Roo Code allow. They write
	// seconds without a unit, and Gemini CLI and Copilot write milliseconds.
	maxBareSeconds = 3600
)

// parseDuration is time.ParseDuration with a leading count of days, as in 3d or 1d12h. It returns 0 for invalid text.
func parseDuration(text string) time.Duration {
	var total time.Duration
	if dayCount, rest, hasDays := strings.Cut(text, "d"); hasDays {
		count, err := strconv.ParseFloat(dayCount, 64)
		if isInRange := count >= 0 && count <= float64(maxDuration/day); err != nil || !isInRange {
			return 0
		}
		total, text = time.Duration(count*float64(day)), rest
		if text == "" {
			return total
		}
	}
	rest, err := time.ParseDuration(text)
	if err != nil || rest < 0 || rest > maxDuration-total {
		return 0
	}
	return total + rest
}

func (d *decoder) decodeDuration(v value) time.Duration {
	duration := parseDuration(strings.ToLower(strings.ReplaceAll(d.decodeText(v), " ", "")))
	if duration == 0 {
		d.recordError(v, "must be a time with a unit, such as 30s, 2m, 12h or 3d, and at most 365d")
	}
	return duration
}

// decodeServerTimeout also takes a number without a unit, as other MCP clients write it.
func (d *decoder) decodeServerTimeout(v value) time.Duration {
	unit := "s"
	if count, err := strconv.ParseFloat(v.Value, 64); err == nil && count > maxBareSeconds {
		unit = "ms"
	}
	if duration := parseDuration(v.Value + unit); isJSONNumber(v.Value) && duration > 0 {
		return duration
	}
	return d.decodeDuration(v)
}
