package sqlite_test

import (
	"testing"

	"hearth/internal/storage"
	"hearth/internal/storage/storagetest"
)

func TestRepositoryContract(t *testing.T) {
	storagetest.RunSuite(t, func(t *testing.T) (storage.Repository, func() storage.Repository) {
		directory := t.TempDir() + "/data ?#% 日本"
		repository := storagetest.OpenDirectory(t, directory)
		return repository, func() storage.Repository {
			requireSuccess(t, repository.Close())
			return storagetest.OpenDirectory(t, directory)
		}
	})
}

func requireSuccess(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
