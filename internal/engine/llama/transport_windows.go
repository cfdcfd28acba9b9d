package llama

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"unsafe"

	"golang.org/x/sys/windows"
)

var encryptFile = windows.NewLazySystemDLL("advapi32.dll").NewProc("EncryptFileW")

// openTransport creates a directory whose files the Encrypting File System encrypts, as Windows
// has no file system in memory. That fails on the Home editions.
func openTransport(runtimeDirectory string, _ int64) (snapshotTransport, error) {
	directory := filepath.Join(runtimeDirectory, "slots") // removed with its parent
	path, err := windows.UTF16PtrFromString(directory)
	if err = errors.Join(err, os.Mkdir(directory, 0o700), encryptFile.Find()); err != nil {
		return nil, err
	}
	if succeeded, _, err := encryptFile.Call(uintptr(unsafe.Pointer(path))); succeeded == 0 {
		return nil, fmt.Errorf("encrypt %s: %w", directory, err)
	}
	verifyEncryption := func() error {
		attributes, err := windows.GetFileAttributes(path)
		if err == nil && attributes&windows.FILE_ATTRIBUTE_ENCRYPTED == 0 {
			err = fmt.Errorf("%s is not encrypted", directory)
		}
		return err
	}
	return &volumeTransport{directory: directory, verify: verifyEncryption, release: func() {}}, nil
}
