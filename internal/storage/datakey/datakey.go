// Package datakey provides the key of a data directory: from HEARTH_DATA_KEY, or else one
// key for each user, generated once and kept in the keyring or the user's config directory.
package datakey

import (
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/gofrs/flock"
	"golang.org/x/crypto/argon2"

	"hearth/internal/storage/durable"
)

// Variable is the environment variable that sets the key.
const Variable = "HEARTH_DATA_KEY"

const keyBytes = 32

// Key is a master key.
type Key struct {
	// Origin says where the key is kept, for messages.
	Origin string
	secret []byte
}

// ParseKey takes 64 hexadecimal digits as the key itself, and any other text as a passphrase.
func ParseKey(text, origin string) Key {
	text = strings.TrimSpace(strings.TrimPrefix(text, "\uFEFF"))
	secret, err := hex.DecodeString(text)
	if err != nil || len(secret) != keyBytes {
		const passCount, memoryKiB = 2, 19 << 10 // OWASP's parameters
		secret = argon2.IDKey([]byte(text), []byte("hearth data key"), passCount, memoryKiB, 1, keyBytes)
	}
	return Key{origin, secret}
}

// Export returns the value of HEARTH_DATA_KEY that gives the same key.
func (k Key) Export() string { return hex.EncodeToString(k.secret) }

// DeriveDatabaseKey returns the key of the database and its backups.
func (k Key) DeriveDatabaseKey() []byte { return k.deriveSubkey("hearth database") }

// DeriveSnapshotKey returns the key of the KV snapshots.
func (k Key) DeriveSnapshotKey() []byte { return k.deriveSubkey("hearth kv snapshots") }

func (k Key) deriveSubkey(purpose string) []byte {
	subkey, _ := hkdf.Key(sha256.New, k.secret, nil, purpose, keyBytes) // it fails only for longer keys
	return subkey
}

// Source finds keys.
type Source struct {
	variable string
	keyring  keyringStore // nil if there is none
}

// NewSource reads HEARTH_DATA_KEY and removes it from the environment, so that no child process can get it.
func NewSource() Source {
	source := Source{os.Getenv(Variable), findKeyring()}
	_ = os.Unsetenv(Variable) // the name is valid
	return source
}

func resolveKeyPath() (string, error) {
	directory, err := os.UserConfigDir()
	return filepath.Join(directory, "hearth", "data-key"), err
}

// ErrMissing means that no key is set or stored.
var ErrMissing = errors.New(Variable + " is not set, and no key is stored")

// FindKey returns the first key that check accepts: HEARTH_DATA_KEY if it is
// set, and otherwise the file's or the keyring's. It never generates one.
func (s Source) FindKey(check func(Key) error) (Key, error) {
	var failures []error
	for _, read := range s.listReaders() {
		text, origin, err := read()
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err == nil && strings.TrimSpace(text) == "" {
			err = errors.New("it is empty")
		}
		if err == nil {
			key := ParseKey(text, origin)
			if err = check(key); err == nil {
				return key, nil
			}
		}
		failures = append(failures, fmt.Errorf("with the key from %s: %w", origin, err))
	}
	if len(failures) == 0 {
		return Key{}, ErrMissing
	}
	return Key{}, errors.Join(failures...)
}

// keyReader returns fs.ErrNotExist if origin has no key.
type keyReader func() (text, origin string, err error)

func (s Source) listReaders() []keyReader {
	if s.variable != "" {
		return []keyReader{func() (string, string, error) { return s.variable, Variable, nil }}
	}
	if s.keyring == nil {
		return []keyReader{readKeyFile}
	}
	return []keyReader{readKeyFile, func() (string, string, error) {
		text, err := s.keyring.readSecret()
		return text, keyringOrigin, err
	}}
}

func readKeyFile() (text, origin string, err error) {
	path, err := resolveKeyPath()
	if err != nil {
		return "", "", fs.ErrNotExist
	}
	data, err := os.ReadFile(path)
	return string(data), path, err
}

// acceptAnyKey is the check for FindKey when no data exists.
func acceptAnyKey(Key) error { return nil }

// FindOrGenerateKey returns the key for a new database in dataDirectory.
func (s Source) FindOrGenerateKey(dataDirectory string) (Key, error) {
	if s.variable != "" {
		return s.FindKey(acceptAnyKey)
	}
	key, err := s.findOrGenerateStoredKey(dataDirectory)
	if err != nil {
		return Key{}, fmt.Errorf("cannot store a key for --data-dir (%w); set %s", err, Variable)
	}
	return key, nil
}

func (s Source) findOrGenerateStoredKey(dataDirectory string) (Key, error) {
	path, err := resolveKeyPath()
	if err != nil {
		return Key{}, err
	}
	if relative, err := filepath.Rel(dataDirectory, path); err == nil && filepath.IsLocal(relative) {
		return Key{}, fmt.Errorf("the key file %s would be inside the data directory", path)
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return Key{}, err
	}
	lock := flock.New(path+".lock", flock.SetPermissions(0o600))
	if err := lock.Lock(); err != nil {
		return Key{}, err
	}
	defer lock.Close() //nolint:errcheck // the lock ends with the process in any case

	key, findErr := s.FindKey(acceptAnyKey)
	if _, err := os.Lstat(path); findErr == nil || !errors.Is(err, fs.ErrNotExist) {
		return key, findErr
	}
	key.secret = make([]byte, keyBytes)
	_, _ = rand.Read(key.secret) // it never fails
	// A keyring that cannot be read may hold the key of other data, so it is not written.
	if s.keyring != nil && errors.Is(findErr, ErrMissing) && s.keyring.writeSecret(key.Export()) == nil {
		key.Origin = keyringOrigin
		return key, nil
	}
	key.Origin = path
	return key, durable.WriteFile(path, []byte(key.Export()+"\n"))
}
