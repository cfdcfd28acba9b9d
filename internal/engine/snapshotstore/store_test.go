package snapshotstore

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"
	"time"

	"hearth/internal/engine"
)

var (
	testKey  = bytes.Repeat([]byte{1}, 32)
	testData = bytes.Repeat([]byte("secret text "), 200_000) // three chunks
)

func mustWrite(t *testing.T, s *Store, session string) (key engine.Key, path string) {
	t.Helper()
	key = engine.Key{Owner: "secret owner", Session: session, Stored: true}
	if err := s.Write(Header{Key: key, Tokens: []int32{1, 2}}, testData); err != nil {
		t.Fatal(err)
	}
	return key, filepath.Join(s.directory, s.buildFileName(key))
}

func isReadable(s *Store, key engine.Key) bool {
	header, found := s.FindHeader(key)
	data := make([]byte, header.Size)
	return found && s.ReadData(header, data) == nil && bytes.Equal(data, testData)
}

func TestFilesAreEncryptedAndAuthenticated(t *testing.T) {
	s := Open(t.TempDir(), testKey, 1<<30)
	key, path := mustWrite(t, s, "a")
	_, otherPath := mustWrite(t, s, "b")
	original, _ := os.ReadFile(path)
	other, _ := os.ReadFile(otherPath)
	if bytes.Contains(original, []byte("secret")) || !isReadable(s, key) {
		t.Fatal("the file has plaintext, or cannot be read")
	}
	flipBit := func(offset int) []byte {
		data := bytes.Clone(original)
		data[offset] ^= 1
		return data
	}
	for name, data := range map[string][]byte{
		"empty": nil, "salt": flipBit(0), "header size": flipBit(saltBytes), "header": flipBit(50), "data": flipBit(len(original) / 2),
		"truncated": original[:len(original)-1], "another session's": other,
	} {
		if err := os.WriteFile(path, data, 0o600); err != nil {
			t.Fatal(err)
		}
		if isReadable(s, key) || len(s.listFiles()) != 1 {
			t.Errorf("%s: the file was accepted or kept", name)
		}
	}
	if rekeyed := Open(s.directory, bytes.Repeat([]byte{2}, 32), 1<<30); len(rekeyed.listFiles()) != 0 {
		t.Error("a file that no deletion could reach was kept")
	}
}

func TestBudgetAndDeletion(t *testing.T) {
	maxBytes := int64(len(testData)) * 5 / 2
	s := Open(t.TempDir(), testKey, maxBytes)
	var keys []engine.Key
	for i, session := range []string{"used", "unused"} {
		key, path := mustWrite(t, s, session)
		keys = append(keys, key)
		if err := os.Chtimes(path, time.Time{}, time.Unix(int64(i+1), 0)); err != nil {
			t.Fatal(err)
		}
	}
	isReadable(s, keys[0])
	latest, _ := mustWrite(t, s, "latest")
	if isReadable(s, keys[1]) || !isReadable(s, keys[0]) {
		t.Error("the least recently used snapshot was not the one evicted")
	}
	if err := os.WriteFile(filepath.Join(s.directory, "crashed"+temporarySuffix), nil, 0o600); err != nil {
		t.Fatal(err)
	}
	s = Open(s.directory, testKey, maxBytes)
	if err := s.Delete(func(k engine.Key) bool { return k == keys[0] }); err != nil || len(s.listFiles()) != 1 || !isReadable(s, latest) {
		t.Errorf("%d files remain after a restart and a deletion (%v)", len(s.listFiles()), err)
	}
}

func FuzzReadFile(f *testing.F) {
	var valid bytes.Buffer
	if err := writeFile(&valid, testKey, Header{Size: 1}, []byte{7}); err != nil {
		f.Fatal(err)
	}
	f.Add(valid.Bytes())
	f.Fuzz(func(t *testing.T, file []byte) {
		data := make([]byte, 1)
		if _, err := readFile(bytes.NewReader(file), testKey, data); err == nil && data[0] != 7 {
			t.Errorf("the data %v was accepted", data)
		}
	})
}
