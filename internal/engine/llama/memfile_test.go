package llama

import (
	"bytes"
	"math/rand/v2"
	"testing"
)

func TestDeduplicationIsLosslessOnAnyLayout(t *testing.T) {
	random := rand.NewChaCha8([32]byte{})
	randomBytes := func(n int) []byte { b := make([]byte, n); _, _ = random.Read(b); return b }
	base, extraData := randomBytes(5000), randomBytes(9000) // headers differ
	for range 20 {
		rows := randomBytes(100_000)
		base, extraData = append(base, rows...), append(append(extraData, rows...), randomBytes(30_000)...)
	}
	for range 2000 { // a transposed layer, whose last shared token was computed anew
		rows := randomBytes(1200)
		base, extraData = append(base, rows...), append(append(extraData, rows[:1198]...), randomBytes(400)...)
	}
	systemTransport, err := openTransport(t.TempDir(), 1<<20)
	if err != nil {
		t.Fatal(err)
	}
	defer systemTransport.close()
	checkDeduplication(t, systemTransport, base, extraData, randomBytes(3_000_000))
	checkDeduplication(t, &volumeTransport{}, base, extraData, randomBytes(3_000_000))
}

func checkDeduplication(t *testing.T, transport snapshotTransport, base, extraData, unrelated []byte) {
	newFile := func(data []byte) *memFile {
		f, err := newMemFile(transport, len(data), func(buffer []byte) error {
			copy(buffer, data)
			return nil
		})
		if err != nil {
			t.Fatal(err)
		}
		return f
	}
	for name, c := range map[string]struct {
		data     []byte
		minFreed int64
	}{"layered": {extraData, 4_300_000}, "unrelated": {unrelated, 0}, "shorter": {base[:300_000], 280_000}} {
		shared, f := newFile(base), newFile(c.data)
		if freed := f.deduplicatePrefix(shared); freed < c.minFreed {
			t.Errorf("%s: freed %d bytes, expected %d", name, freed, c.minFreed)
		}
		shared.close() // a deduplicated file keeps its base alive
		if err := f.restorePrefix(); err != nil {
			t.Fatal(err)
		}
		isEqual := false
		err := f.accessBytes(func(data []byte) error {
			isEqual = bytes.Equal(data, c.data)
			return nil
		})
		if !isEqual {
			t.Errorf("%s: the bytes changed (%v)", name, err)
		}
		f.close()
	}
}
