package datakey

import (
	"bytes"
	"encoding/hex"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/zalando/go-keyring"

	"hearth/test/testutil"
)

// useTemporaryConfigDirectory returns the path of the key file.
func useTemporaryConfigDirectory(t *testing.T) string {
	for _, name := range []string{"HOME", "XDG_CONFIG_HOME", "AppData"} {
		t.Setenv(name, t.TempDir())
	}
	return testutil.Must(resolveKeyPath())(t)
}

// A changed derivation would make every existing database unreadable.
func TestDerivationIsStable(t *testing.T) {
	for text, expected := range map[string]string{
		strings.Repeat("ab", 32):                "6369caf972abce5b",
		" " + strings.Repeat("AB", 32) + "\r\n": "6369caf972abce5b",
		"correct horse battery staple":          "12e561b89dedb1d4",
	} {
		key := ParseKey(text, "")
		if actual := hex.EncodeToString(key.DeriveDatabaseKey()[:8]); actual != expected {
			t.Errorf("database key of %q starts with %s, expected %s", text, actual, expected)
		}
		if bytes.Equal(key.DeriveDatabaseKey(), key.DeriveSnapshotKey()) || ParseKey(key.Export(), "").Export() != key.Export() {
			t.Errorf("the subkeys of %q are equal, or its export gives another key", text)
		}
	}
}

func TestVariableLeavesTheEnvironmentAndIsNotStored(t *testing.T) {
	path := useTemporaryConfigDirectory(t)
	t.Setenv(Variable, strings.Repeat("01", 32))
	key := testutil.Must(NewSource().FindOrGenerateKey(t.TempDir()))(t)
	if _, err := os.Stat(path); err == nil || os.Getenv(Variable) != "" || key.Export() != strings.Repeat("01", 32) {
		t.Errorf("key = %s, variable = %q, error of the key file = %v", key.Export(), os.Getenv(Variable), err)
	}
}

func TestKeyFileIsGeneratedOnce(t *testing.T) {
	path, dataDirectory := useTemporaryConfigDirectory(t), t.TempDir()
	if _, err := (Source{}).FindKey(acceptAnyKey); !errors.Is(err, ErrMissing) {
		t.Fatalf("error = %v, expected ErrMissing", err)
	}
	keys := make([]Key, 4)
	var workers sync.WaitGroup
	for i := range keys {
		workers.Go(func() { keys[i], _ = Source{}.FindOrGenerateKey(dataDirectory) })
	}
	workers.Wait()
	stored := testutil.Must(Source{}.FindKey(acceptAnyKey))(t)
	for _, key := range keys {
		if key.Export() != stored.Export() || key.Origin != path {
			t.Errorf("key %s from %s differs from the stored key %s", key.Export(), key.Origin, stored.Export())
		}
	}
	if mode := testutil.Must(os.Stat(path))(t).Mode().Perm(); mode != 0o600 {
		t.Errorf("mode = %o, expected 600", mode)
	}
}

func TestKeyFileIsNeverInTheDataDirectoryOrOverwritten(t *testing.T) {
	path := useTemporaryConfigDirectory(t)
	if _, err := (Source{}).FindOrGenerateKey(filepath.Dir(path)); err == nil || !strings.Contains(err.Error(), "inside the data directory") {
		t.Errorf("error = %v", err)
	}
	testutil.Must(Source{}.FindOrGenerateKey(t.TempDir()))(t)
	testutil.RequireNoError(t, os.Truncate(path, 0))
	if _, err := (Source{}).FindOrGenerateKey(t.TempDir()); err == nil || !strings.Contains(err.Error(), path+": it is empty") {
		t.Errorf("error = %v", err)
	}
}

func TestKeyringIsPreferredAndFileIsTheFallback(t *testing.T) {
	path, source := useTemporaryConfigDirectory(t), Source{keyring: systemKeyring{}}
	keyring.MockInit()
	inKeyring := testutil.Must(source.FindOrGenerateKey(t.TempDir()))(t)
	if _, err := os.Stat(path); err == nil || inKeyring.Origin != keyringOrigin {
		t.Fatalf("origin = %s, error of the key file = %v", inKeyring.Origin, err)
	}

	keyring.MockInitWithError(errors.New("locked"))
	inFile := testutil.Must(source.FindOrGenerateKey(t.TempDir()))(t)
	keyring.MockInit()
	testutil.RequireNoError(t, systemKeyring{}.writeSecret(inKeyring.Export()))
	for _, expected := range []Key{inKeyring, inFile} {
		found, err := source.FindKey(func(key Key) error {
			if key.Export() != expected.Export() {
				return errors.New("wrong key")
			}
			return nil
		})
		if err != nil || found.Origin != expected.Origin {
			t.Errorf("origin = %s, error = %v, expected %s", found.Origin, err, expected.Origin)
		}
	}
}
