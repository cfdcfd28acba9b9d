// Package durable changes files atomically, and so that the change survives a power failure.
package durable

import (
	"errors"
	"os"
	"path/filepath"
)

// Rename is os.Rename for a file whose content is already synced.
func Rename(oldPath, newPath string) error {
	if err := os.Rename(oldPath, newPath); err != nil {
		return err
	}
	if directory, err := os.Open(filepath.Dir(newPath)); err == nil {
		_ = directory.Sync() // Windows and some file systems cannot sync a directory
		_ = directory.Close()
	}
	return nil
}

// WriteFile writes data to path with mode 0600. The caller excludes other writers of path.
func WriteFile(path string, data []byte) error {
	file, err := os.OpenFile(path+".new", os.O_CREATE|os.O_TRUNC|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	if err = errors.Join(err, file.Sync(), file.Close()); err != nil {
		return errors.Join(err, os.Remove(file.Name()))
	}
	return Rename(file.Name(), path)
}
