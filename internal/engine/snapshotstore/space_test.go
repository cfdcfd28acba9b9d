package snapshotstore

import "testing"

func TestStoreLeavesHalfOfTheAvailableDiskSpace(t *testing.T) {
	s := Open(t.TempDir(), testKey, 1<<30)
	capacityBytes := int64(5 * len(testData))
	s.measureFreeBytes = func() int64 {
		freeBytes := capacityBytes
		for _, file := range s.listFiles() {
			freeBytes -= file.Size()
		}
		return freeBytes
	}
	for _, session := range []string{"a", "b", "c", "d"} {
		mustWrite(t, s, session)
	}
	if fileCount := len(s.listFiles()); fileCount != 2 {
		t.Errorf("the store has %d files on a disk that fits 5, expected 2", fileCount)
	}
	capacityBytes = int64(len(testData)) * 3 / 2
	if key, _ := mustWrite(t, s, "e"); isReadable(s, key) {
		t.Error("a snapshot of more than half of the available space was written")
	}
}
