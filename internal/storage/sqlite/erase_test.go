package sqlite_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"hearth/internal/search"
	"hearth/internal/storage"
	"hearth/internal/storage/sqlite"
	"hearth/internal/storage/storagetest"
	"hearth/test/testutil"
)

func newChange(id string, texts ...string) storage.Change {
	return storage.Change{Key: storage.Key{ID: id}, Header: storage.Header{Used: time.Now().UnixNano()}, AppendHistory: storagetest.NewHistory(texts...)}
}

func containsText(t *testing.T, directory, text string) bool {
	return bytes.Contains(sqlite.DecryptFiles(t, directory, storagetest.Key), []byte(text))
}

func checkIntegrity(t *testing.T, directory string) {
	t.Helper()
	requireSuccess(t, sqlite.Connect(t, directory, storagetest.Key).Exec(`INSERT INTO documents (documents) VALUES ('integrity-check')`))
}

// Every value of session n has the marker of n. Words start with it, so the keys of index pages do too.
var markerPattern = regexp.MustCompile(`mark(\d{4})`)

func formatMarker(session int) string { return fmt.Sprintf("mark%04d", session) }

// checkErasure stores changeCount results of newChange, and deletes sessions in batches of the given sizes.
func checkErasure(t *testing.T, sessionCount, changeCount int, batchSizes []int, newChange func(*rand.Rand, int) storage.Change) {
	directory, random := t.TempDir(), rand.New(rand.NewPCG(3, 4))
	repository := storagetest.OpenDirectory(t, directory)
	applyChanges := func(sessions []int, count int) {
		changes := make([]storage.Change, count)
		for i := range changes {
			changes[i] = newChange(random, sessions[random.IntN(len(sessions))])
		}
		requireSuccess(t, repository.ApplyChanges(changes...))
	}
	remaining, isDeleted := random.Perm(sessionCount), map[string]bool{}
	applyChanges(remaining, changeCount)
	for _, batchSize := range batchSizes {
		var keys []storage.Key
		for _, session := range remaining[:batchSize] {
			keys, isDeleted[formatMarker(session)] = append(keys, storage.Key{ID: formatMarker(session)}), true
		}
		remaining = remaining[batchSize:]
		requireSuccess(t, repository.DeleteSessions(keys...))
		applyChanges(remaining, changeCount/20) // writes cached pages again
		markers := markerPattern.FindAll(sqlite.DecryptFiles(t, directory, storagetest.Key), -1)
		if len(markers) == 0 {
			t.Fatal("the decrypted files have no text of the remaining sessions")
		}
		if index := slices.IndexFunc(markers, func(marker []byte) bool { return isDeleted[string(marker)] }); index >= 0 {
			t.Fatalf("after a batch of %d, a file has the deleted text %q", batchSize, markers[index])
		}
		checkIntegrity(t, directory)
	}
	requireSuccess(t, repository.DeleteAllSessions(""))
	if marker := markerPattern.Find(sqlite.DecryptFiles(t, directory, storagetest.Key)); marker != nil {
		t.Errorf("after deleting all sessions, a file has %q", marker)
	}
}

func TestDeletedWordsAreNotInTheIndex(t *testing.T) {
	batchSizes := []int{1, 3, 3, 3, 3, 50, 1} // 50 sessions take the bulk path
	checkErasure(t, 90, 400, batchSizes, func(random *rand.Rand, session int) storage.Change {
		text := ""
		for range 1 + random.IntN(60) {
			text += fmt.Sprintf("%sw%d ", formatMarker(session), random.IntN(1e9))
		}
		change := newChange(formatMarker(session), text)
		change.Header.Title = formatMarker(session)
		return change
	})
}

// Rows that change their size make SQLite move them between pages.
func TestMovedRowsLeaveNoCopy(t *testing.T) {
	checkErasure(t, 600, 3000, []int{100, 100, 100, 100}, func(random *rand.Rand, session int) storage.Change {
		change := newChange(formatMarker(session))
		change.Header.State = bytes.Repeat([]byte(formatMarker(session)+"................"), 1+random.IntN(30))
		change.AppendRecords = []storage.Record{{Stream: "stream", Data: change.Header.State[:8]}}
		return change
	})
}

func TestTruncationErasesEntriesAndReplacedValues(t *testing.T) {
	directory := t.TempDir()
	repository := storagetest.OpenDirectory(t, directory)
	first := newChange("chat", "kept", strings.Repeat("overflowing ", 2000), "秘密")
	first.Header.Title, first.Header.State = "oldtitle", []byte("oldsummary")
	first.AppendRecords = []storage.Record{{Stream: "turn", Data: []byte("oldjournal")}}
	second, truncation := newChange("chat"), newChange("chat")
	second.DeleteStreams, truncation.TruncateTo = []string{"turn"}, new(1)
	requireSuccess(t, repository.ApplyChanges(first))
	requireSuccess(t, repository.ApplyChanges(second))
	requireSuccess(t, repository.ApplyChanges(truncation))
	for text, expected := range map[string]bool{"kept": true, "overflowing": false, "秘": false, "oldtitle": false, "oldsummary": false, "oldjournal": false} {
		if containsText(t, directory, text) != expected {
			t.Errorf("the files contain %q: %t, expected %t", text, !expected, expected)
		}
	}
}

func TestDeleteWaitsForABackupWithoutBlockingOthers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		directory := t.TempDir()
		repository := storagetest.OpenDirectory(t, directory)
		requireSuccess(t, repository.ApplyChanges(newChange("deleted", "confidential")))
		backup := sqlite.Connect(t, directory, storagetest.Key)
		requireSuccess(t, backup.Exec(`BEGIN; SELECT count(*) FROM entries`))
		deleted := make(chan error, 1)
		go func() { deleted <- repository.DeleteSessions(storage.Key{ID: "deleted"}) }()
		time.Sleep(time.Second)
		requireSuccess(t, repository.ApplyChanges(newChange("other", "public")))
		results := testutil.Must(repository.ListSessions(storage.ListRequest{Query: search.ParseQuery("public"), Limit: 1}))(t)
		if len(deleted) > 0 || len(results) != 1 {
			t.Errorf("during the backup, %d deletes returned and a search had %d results", len(deleted), len(results))
		}
		requireSuccess(t, backup.Exec(`COMMIT`))
		requireSuccess(t, <-deleted)
		if containsText(t, directory, "confidential") {
			t.Error("a file has the deleted text")
		}
	})
}

func TestFilesArePrivateAndEncrypted(t *testing.T) {
	directory := filepath.Join(t.TempDir(), "data")
	requireSuccess(t, storagetest.OpenDirectory(t, directory).ApplyChanges(newChange("confidential", "confidential")))
	if mode := testutil.Must(os.Stat(directory))(t).Mode().Perm(); mode != 0o700 {
		t.Errorf("the directory has mode %o", mode)
	}
	for name, data := range readFiles(t, directory, "*") {
		mode := testutil.Must(os.Stat(filepath.Join(directory, name)))(t).Mode().Perm()
		if mode != 0o600 || strings.Contains(data, "confidential") || strings.Contains(data, "SQLite") {
			t.Errorf("%s has mode %o, or is not encrypted", name, mode)
		}
	}
}

// readFiles returns the content of the files that match pattern, by name.
func readFiles(t *testing.T, directory, pattern string) map[string]string {
	files := map[string]string{}
	for _, path := range testutil.Must(filepath.Glob(filepath.Join(directory, pattern)))(t) {
		files[filepath.Base(path)] = string(testutil.Must(os.ReadFile(path))(t))
	}
	return files
}
