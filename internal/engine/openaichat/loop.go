package openaichat

import (
	"bytes"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"hearth/internal/engine/marker"
)

// repetitionLimit is the size at which a run of one repeated unit is a loop. Both must be reached.
type repetitionLimit struct{ bytes, count int }

var (
	proseLimit = repetitionLimit{bytes: 400, count: 5}
	// Tables, code and JSON legitimately have equal rows and runs of one value.
	structuredLimit = repetitionLimit{bytes: 2048, count: 32}
)

const (
	maxWhitespaceBytes = 256
	maxPeriodBytes     = 2048
	probeBytes         = 24
	// A user can ask for a short unit without writing it ("200 zeros"), and for a count in words.
	maxDescribedUnitBytes = 16
	minRequestedCount     = 100
)

var numberPattern = regexp.MustCompile(`\d{1,3}(?:[,.]\d{3})+|\d+`)

// LoopDetector reports when one stream of output ends in a loop: the same bytes, again and again,
// which the input neither contains nor asks for.
type LoopDetector struct {
	messages     []Message
	isStructured bool
	output       []byte
	nextCheck    int // the length of output at which to check again
}

// NewLoopDetector returns a detector for output of the request b. isJSON says that it is all JSON.
func (b Body) NewLoopDetector(isJSON bool) *LoopDetector {
	messages, _ := b["messages"].([]Message)
	return &LoopDetector{messages: messages, isStructured: isJSON}
}

// AddDelta appends delta to the output, and reports whether that now ends in a loop.
func (d *LoopDetector) AddDelta(delta string) bool {
	d.output = append(d.output, delta...)
	end := len(d.output)
	if end < max(d.nextCheck, maxWhitespaceBytes) {
		return false
	}
	period, size := findPeriodicSuffix(d.output)
	d.nextCheck = end + max(probeBytes, size/8) // keeps the work linear during a permitted run
	if size < maxWhitespaceBytes {
		return false
	}
	unit, count := string(d.output[end-period:]), size/period
	if strings.TrimSpace(unit) != "" {
		limit := proseLimit
		if d.isStructured || strings.Contains(unit, "|") || bytes.Count(d.output, []byte("```"))%2 == 1 {
			limit = structuredLimit
		}
		if size < limit.bytes || count < limit.count || count <= d.findRequestedCount(unit) {
			return false
		}
	}
	run := string(d.output[end-size+period:]) // the first repetition may start within a word
	return !slices.ContainsFunc(d.messages, func(m Message) bool { return m.Role != "assistant" && strings.Contains(m.Content, run) })
}

// findPeriodicSuffix returns the period and the size of the repeating end of data, or zeros.
func findPeriodicSuffix(data []byte) (period, size int) {
	end := len(data)
	window := data[max(end-maxPeriodBytes-probeBytes, 0) : end-1]
	index := bytes.LastIndex(window, data[end-probeBytes:])
	if index < 0 {
		return 0, 0
	}
	period = len(window) + 1 - index - probeBytes
	start := end - period
	for start > 0 && data[start-1] == data[start-1+period] {
		start--
	}
	return period, end - start
}

// findRequestedCount returns how many repetitions of unit the last user message may have asked for.
func (d *LoopDetector) findRequestedCount(unit string) (count int) {
	var request string
	for _, m := range d.messages {
		if m.Role == "user" {
			request = strings.ToLower(m.Content)
		}
	}
	// The unit can start anywhere in a word, so its words are taken from the middle of three.
	words := marker.SplitWords(strings.ToLower(strings.Repeat(unit, 3)))
	if len(words) > 2 {
		words = words[1 : len(words)-1]
	}
	isQuoted := len(words) > 0 && !slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(request, word) })
	if !isQuoted && len(unit) > maxDescribedUnitBytes {
		return 0
	}
	if isQuoted {
		count = minRequestedCount
	}
	for _, digits := range numberPattern.FindAllString(request, -1) {
		if number, err := strconv.ParseInt(strings.Join(marker.SplitWords(digits), ""), 10, 16); err == nil {
			count = max(count, int(number)*5/4) // models count inexactly
		}
	}
	return count
}
