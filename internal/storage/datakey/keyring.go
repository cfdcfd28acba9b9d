package datakey

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"time"

	"github.com/zalando/go-keyring"
)

const (
	keyringOrigin  = "the system keyring"
	keyringService = "hearth"
	keyringAccount = "data-key"
	// keyringTimeout bounds the wait for an unlock prompt that nobody answers.
	keyringTimeout = 30 * time.Second
)

// keyringStore holds one secret. readSecret returns fs.ErrNotExist if there is none.
type keyringStore interface {
	readSecret() (string, error)
	writeSecret(secret string) error
}

// findKeyring returns nil on a Unix without a session bus, where the library would start one.
func findKeyring() keyringStore {
	if runtime.GOOS == "darwin" || runtime.GOOS == "windows" || os.Getenv("DBUS_SESSION_BUS_ADDRESS") != "" {
		return systemKeyring{}
	}
	if directory := os.Getenv("XDG_RUNTIME_DIR"); directory != "" {
		if _, err := os.Stat(filepath.Join(directory, "bus")); err == nil {
			return systemKeyring{}
		}
	}
	return nil
}

type systemKeyring struct{}

func (systemKeyring) readSecret() (string, error) {
	secret, err := callWithTimeout(func() (string, error) { return keyring.Get(keyringService, keyringAccount) })
	if errors.Is(err, keyring.ErrNotFound) {
		return "", fs.ErrNotExist
	}
	return secret, err
}

func (systemKeyring) writeSecret(secret string) error {
	_, err := callWithTimeout(func() (string, error) { return "", keyring.Set(keyringService, keyringAccount, secret) })
	return err
}

// callWithTimeout abandons a call after keyringTimeout, because the library cannot cancel one.
func callWithTimeout(call func() (string, error)) (string, error) {
	var secret string
	done := make(chan error, 1)
	go func() {
		var err error
		secret, err = call()
		done <- err
	}()
	select {
	case err := <-done:
		return secret, err
	case <-time.After(keyringTimeout):
		return "", fmt.Errorf("the keyring did not respond within %s", keyringTimeout)
	}
}
