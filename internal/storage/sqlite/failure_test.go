package sqlite_test

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"math"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/rs/zerolog"

	"hearth/internal/apierror"
	"hearth/internal/storage"
	"hearth/internal/storage/sqlite"
	"hearth/internal/storage/storagetest"
	"hearth/test/testutil"
)

var (
	chatKey  = storage.Key{Owner: "ann", ID: "chat"}
	wrongKey = bytes.Repeat([]byte{1}, 32)
)

func storeCompleteSession(t *testing.T, repository storage.Repository) {
	t.Helper()
	requireSuccess(t, repository.ApplyChanges(storagetest.NewCreation(chatKey, storagetest.NewCompleteSession())))
}

func assertCompleteSession(t *testing.T, repository storage.Repository) {
	t.Helper()
	if session, _, err := repository.LoadSession(chatKey); err != nil || !reflect.DeepEqual(session, storagetest.NewCompleteSession()) {
		t.Errorf("session = %.300v, error = %v", session, err)
	}
}

// createClosedDirectory returns a data directory with the complete session.
func createClosedDirectory(t *testing.T) string {
	directory := t.TempDir()
	repository := storagetest.OpenDirectory(t, directory)
	storeCompleteSession(t, repository)
	requireSuccess(t, repository.Close())
	return directory
}

func assertOpenFailsWithoutChanges(t *testing.T, directory string, key []byte, expected error) {
	t.Helper()
	before := readFiles(t, directory, "hearth.db*")
	if _, err := sqlite.Open(directory, key, zerolog.Nop()); !errors.Is(err, expected) {
		t.Errorf("error = %v, expected %v", err, expected)
	}
	if !maps.Equal(readFiles(t, directory, "hearth.db*"), before) {
		t.Error("the failed Open changed a file")
	}
}

func TestSecondOpenAndWrongKeyPreserveTheLog(t *testing.T) {
	running, crashed := t.TempDir(), t.TempDir()
	storeCompleteSession(t, storagetest.OpenDirectory(t, running))
	assertOpenFailsWithoutChanges(t, running, storagetest.Key, sqlite.ErrInUse)
	requireSuccess(t, os.CopyFS(crashed, os.DirFS(running)))
	assertOpenFailsWithoutChanges(t, crashed, wrongKey, sqlite.ErrWrongKey)

	path := sqlite.DatabasePath(crashed)
	requireSuccess(t, os.Rename(path, path+".moved"))
	assertOpenFailsWithoutChanges(t, crashed, storagetest.Key, sqlite.ErrCorrupt)
	requireSuccess(t, os.Rename(path+".moved", path))
	assertCompleteSession(t, storagetest.OpenDirectory(t, crashed))
}

func TestNewerSchemaIsRejected(t *testing.T) {
	directory := createClosedDirectory(t)
	t.Run("upgrade", func(t *testing.T) {
		requireSuccess(t, sqlite.Connect(t, directory, storagetest.Key).Exec(`PRAGMA user_version = 1000`))
	})
	assertOpenFailsWithoutChanges(t, directory, storagetest.Key, sqlite.ErrNewerSchema)
}

func TestTruncatedDatabaseIsRejected(t *testing.T) {
	directory := createClosedDirectory(t)
	for _, size := range []int64{5*4096 + 7, 4096, 100, 0} {
		requireSuccess(t, os.Truncate(sqlite.DatabasePath(directory), size))
		assertOpenFailsWithoutChanges(t, directory, storagetest.Key, sqlite.ErrCorrupt)
	}
}

func TestFlippedBitInAnyPageIsNeverServed(t *testing.T) {
	directory := createClosedDirectory(t)
	path := sqlite.DatabasePath(directory)
	original, detectedCount := testutil.Must(os.ReadFile(path))(t), 0
	for offset := 2000; offset < len(original); offset += 4096 {
		damaged := bytes.Clone(original)
		damaged[offset] ^= 1
		requireSuccess(t, os.WriteFile(path, damaged, 0o600))
		if _, err := sqlite.Backup(directory, storagetest.Key, filepath.Join(t.TempDir(), "backup")); !errors.Is(err, sqlite.ErrCorrupt) {
			t.Errorf("offset %d: Backup error = %v, expected ErrCorrupt", offset, err)
		}
		repository, err := sqlite.Open(directory, storagetest.Key, zerolog.Nop())
		if err == nil {
			if _, _, err = repository.LoadSession(chatKey); err == nil {
				assertCompleteSession(t, repository)
			}
			requireSuccess(t, repository.Close())
		}
		if err != nil {
			detectedCount++
		}
		if err != nil && !strings.Contains(err.Error(), "database is corrupt") {
			t.Errorf("offset %d: error = %v", offset, err)
		}
		if !bytes.Equal(testutil.Must(os.ReadFile(path))(t), damaged) {
			t.Errorf("offset %d: the file changed", offset)
		}
	}
	if detectedCount < 5 {
		t.Errorf("only %d damaged pages were detected", detectedCount)
	}
}

func TestFullDiskRejectsWritesAndAllowsDeletes(t *testing.T) {
	directory := t.TempDir()
	var quota atomic.Int64
	quota.Store(math.MaxInt64)
	repository := sqlite.OpenWithQuota(t, directory, storagetest.Key, &quota)
	storeCompleteSession(t, repository)
	quota.Store(sqlite.MeasureDirectory(directory) + 1<<20)
	var err error
	storedCount := -1
	for ; err == nil; storedCount++ {
		err = repository.ApplyChanges(newChange(fmt.Sprint(storedCount), strings.Repeat("filler ", 5000)))
	}
	if count := testutil.Must(repository.CountSessions(""))(t); !apierror.Is(err, apierror.StorageFull) || count != storedCount {
		t.Fatalf("error = %v with %d sessions, expected storage_full with %d", err, count, storedCount)
	}
	assertCompleteSession(t, repository)
	quota.Store(sqlite.MeasureDirectory(directory))
	requireSuccess(t, repository.DeleteAllSessions(""))
	quota.Store(sqlite.MeasureDirectory(directory) + 256<<10)
	if containsText(t, directory, "filler") {
		t.Error("a file has the deleted text")
	}
	for range 40 { // their log is larger than the free space
		requireSuccess(t, repository.ApplyChanges(newChange("later", "fits again")))
	}
	assertCompleteSession(t, repository)
	checkIntegrity(t, directory)
}
