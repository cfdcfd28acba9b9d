package sqlite_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"testing/synctest"

	"hearth/internal/storage"
	"hearth/internal/storage/sqlite"
	"hearth/internal/storage/storagetest"
	"hearth/test/testutil"
)

func createBackup(t *testing.T, directory string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "backup")
	testutil.Must(sqlite.Backup(directory, storagetest.Key, path))(t)
	return path
}

func restoreBackup(t *testing.T, directory, path string, force bool) error {
	_, err := sqlite.Restore(t.Context(), directory, storagetest.Key, path, force)
	return err
}

func TestBackupDuringWritesIsOneConsistentPrivateFile(t *testing.T) {
	directory, restored := t.TempDir(), t.TempDir()
	repository := storagetest.OpenDirectory(t, directory)
	storeCompleteSession(t, repository)
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	var writer sync.WaitGroup
	writer.Go(func() {
		for i := 0; ctx.Err() == nil; i++ {
			first, second := newChange(fmt.Sprint("a", i), "text"), newChange(fmt.Sprint("b", i), "text")
			if err := errors.Join(repository.ApplyChanges(first, second), repository.DeleteSessions(first.Key, second.Key)); err != nil {
				t.Error(err)
			}
		}
	})
	path := createBackup(t, directory)
	for range 3 {
		if count, err := sqlite.Backup(directory, storagetest.Key, path); err != nil || count%2 != 1 {
			t.Errorf("backup has %d sessions, error %v", count, err)
		}
	}
	stop()
	writer.Wait()
	files, mode := readFiles(t, filepath.Dir(path), "*"), testutil.Must(os.Stat(path))(t).Mode().Perm()
	if len(files) != 1 || mode != 0o600 || strings.Contains(files["backup"], "Refund") {
		t.Errorf("the backup is %d files with mode %o, or is not encrypted", len(files), mode)
	}
	requireSuccess(t, restoreBackup(t, restored, path, false))
	assertCompleteSession(t, storagetest.OpenDirectory(t, restored))
	if !maps.Equal(readFiles(t, filepath.Dir(path), "*"), files) {
		t.Error("the restore changed the backup")
	}
}

func TestBackupReplacesNoOtherFile(t *testing.T) {
	directory, document := createClosedDirectory(t), filepath.Join(t.TempDir(), "notes.txt")
	requireSuccess(t, os.WriteFile(document, []byte("notes"), 0o600))
	for _, path := range []string{document, t.TempDir(), sqlite.DatabasePath(directory), filepath.Join(directory, "backup"), sqlite.DatabasePath(createClosedDirectory(t))} {
		if _, err := sqlite.Backup(directory, storagetest.Key, path); err == nil || !strings.Contains(err.Error(), "choose a") {
			t.Errorf("Backup to %s: error = %v", path, err)
		}
	}
}

func TestFailedRestorePreservesThePresentData(t *testing.T) {
	directory := createClosedDirectory(t)
	path := createBackup(t, directory)
	before, valid := readFiles(t, directory, "*"), testutil.Must(os.ReadFile(path))(t)
	if err := restoreBackup(t, directory, path, false); !errors.Is(err, sqlite.ErrNotEmpty) {
		t.Errorf("without force: error = %v", err)
	}
	for data, expected := range map[string]error{
		string(valid[:len(valid)-4096]):           sqlite.ErrCorrupt,
		string(valid[:len(valid)-8]) + "garbage!": sqlite.ErrCorrupt,
		strings.Repeat("not a backup", 1000):      sqlite.ErrWrongKey,
	} {
		requireSuccess(t, os.WriteFile(path, []byte(data), 0o600))
		if err := restoreBackup(t, directory, path, true); !errors.Is(err, expected) {
			t.Errorf("error = %v, expected %v", err, expected)
		}
	}
	if !maps.Equal(readFiles(t, directory, "*"), before) {
		t.Error("a failed restore changed the data directory")
	}
}

func TestRestoreReplacesACorruptDatabase(t *testing.T) {
	directory := createClosedDirectory(t)
	path := createBackup(t, directory)
	requireSuccess(t, os.Truncate(sqlite.DatabasePath(directory), 3*4096))
	requireSuccess(t, restoreBackup(t, directory, path, true))
	assertCompleteSession(t, storagetest.OpenDirectory(t, directory))
}

func TestRestoreWhileServingKeepsThePresentTokens(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		directory := t.TempDir()
		repository := storagetest.OpenDirectory(t, directory)
		storeCompleteSession(t, repository)
		requireSuccess(t, repository.PutToken(storage.Token{ID: "revoked"}))
		path := createBackup(t, directory)
		requireSuccess(t, errors.Join(repository.DeleteTokens("revoked"), repository.PutToken(storage.Token{ID: "newer"})))
		requireSuccess(t, errors.Join(repository.DeleteSessions(chatKey), repository.ApplyChanges(newChange("later", "afterwards"))))

		if err := restoreBackup(t, directory, path, true); err == nil || !strings.Contains(err.Error(), "did not install") {
			t.Errorf("with an unresponsive server: error = %v", err)
		}
		attemptCount := 0
		go repository.ServeRestoreRequests(t.Context(), func(install func() error) error {
			if attemptCount++; attemptCount == 1 {
				return errors.New("shutting down")
			}
			return install()
		})
		if err := restoreBackup(t, directory, path, true); err == nil || err.Error() != "shutting down" || !containsText(t, directory, "afterwards") {
			t.Errorf("with a server that rejects it: error = %v", err)
		}
		requireSuccess(t, restoreBackup(t, directory, path, true))
		assertCompleteSession(t, repository)
		if tokens := testutil.Must(repository.ListTokens())(t); len(tokens) != 1 || tokens[0].ID != "newer" || containsText(t, directory, "afterwards") {
			t.Errorf("tokens = %v, or a file has text of the replaced database", tokens)
		}
	})
}
