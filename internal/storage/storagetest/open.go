package storagetest

import (
	"bytes"
	"testing"

	"github.com/rs/zerolog"

	"hearth/internal/storage/sqlite"
)

// Key is the key of the databases that OpenRepository opens.
var Key = bytes.Repeat([]byte{0x42}, 32)

// OpenRepository opens a repository in a new directory, until the end of the test.
func OpenRepository(t testing.TB) *sqlite.Repository {
	t.Helper()
	return OpenDirectory(t, t.TempDir())
}

// OpenDirectory opens the repository of directory, until its Close or the end of the test.
func OpenDirectory(t testing.TB, directory string) *sqlite.Repository {
	t.Helper()
	repository, err := sqlite.Open(directory, Key, zerolog.Nop())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := repository.Close(); err != nil {
			t.Error(err)
		}
	})
	return repository
}
