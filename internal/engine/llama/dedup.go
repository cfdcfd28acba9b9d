package llama

import "bytes"

// byteRange is a range of a snapshot that equals one of the shared prefix's snapshot.
type byteRange struct{ offset, baseOffset, size int }

// findCommonRanges finds the ranges of base that recur, in order, in data.
//
// A snapshot is a series of arrays, each in token order, so a conversation's is the shared
// prefix's with an insertion after every array. Correctness does not depend on that: each range is
// compared byte for byte, and another layout only yields fewer.
func findCommonRanges(data, base []byte) []byteRange {
	const probeBytes = 64
	var ranges []byteRange
	// No single insertion is a large fraction of the total.
	maxSearchBytes := max(len(data)-len(base), 0)/4 + 64<<10
	// A search skips some bytes, because the last token before it may differ.
	offset, baseOffset, skip, mismatchCount := 0, 0, probeBytes, 0
	for baseOffset+skip+probeBytes <= len(base) && mismatchCount < 512 {
		start := baseOffset + skip
		i := bytes.Index(data[offset:min(offset+skip+maxSearchBytes, len(data))], base[start:start+probeBytes])
		if i < 0 {
			skip, mismatchCount = 2*skip+probeBytes, mismatchCount+1
			continue
		}
		r := byteRange{offset: offset + i, baseOffset: start}
		for r.offset > offset && r.baseOffset > baseOffset && data[r.offset-1] == base[r.baseOffset-1] {
			r.offset, r.baseOffset = r.offset-1, r.baseOffset-1
		}
		r.size = countEqualBytes(data[r.offset:], base[r.baseOffset:])
		if r.size < 4*probeBytes+start-r.baseOffset { // a chance match, such as one token in the first layer
			skip, mismatchCount = 2*skip+probeBytes, mismatchCount+1
			continue
		}
		ranges = append(ranges, r)
		offset, baseOffset, skip = r.offset+r.size, r.baseOffset+r.size, probeBytes
	}
	return ranges
}

// countEqualBytes is commonPrefixLength for long byte slices.
func countEqualBytes(a, b []byte) int {
	const block = 4096
	n := 0
	for n+block <= min(len(a), len(b)) && bytes.Equal(a[n:n+block], b[n:n+block]) {
		n += block
	}
	return n + commonPrefixLength(a[n:], b[n:])
}
