// Package snapshotstore keeps snapshots of the KV cache in a directory: encrypted, authenticated
// and under a byte budget. It is a cache, so it deletes a file that it cannot read.
package snapshotstore

import (
	"crypto/hmac"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/shirou/gopsutil/v4/disk"

	"hearth/internal/engine"
)

const (
	fileSuffix      = ".kv"
	temporarySuffix = ".tmp"
)

// Header describes a snapshot.
type Header struct {
	// Key identifies it. A later snapshot with an equal Key replaces it.
	Key engine.Key
	// Configuration identifies the model, the runtime and its flags.
	Configuration string
	Tokens        []int32
	Size          int // of the data
}

// Store is safe for concurrent use. A nil Store is empty.
type Store struct {
	directory string
	key       []byte
	maxBytes  int64
	// measureFreeBytes returns the free space of the file system of directory.
	measureFreeBytes func() int64

	mu   sync.Mutex            // guards keys
	keys map[string]engine.Key // by file name: the files that this process knows of
}

// Open returns the store in directory. With a key, the caller has exclusive use of the directory.
// Without one, processes may share it, and files are only protected against corruption.
func Open(directory string, key []byte, maxBytes int64) *Store {
	s := &Store{directory: directory, key: key, maxBytes: maxBytes, keys: map[string]engine.Key{}}
	s.measureFreeBytes = func() int64 {
		usage, err := disk.Usage(directory)
		if err != nil {
			return math.MaxInt64 / 2
		}
		return int64(usage.Free)
	}
	for _, file := range s.listFiles() {
		isTemporary := strings.HasSuffix(file.Name(), temporarySuffix)
		if isTemporary && (key != nil || time.Since(file.ModTime()) > time.Hour) {
			_ = s.removeFile(file.Name()) // the budget removes it otherwise
		} else if !isTemporary && key != nil {
			_, _ = s.read(file.Name(), nil) // records its key, or removes it
		}
	}
	return s
}

func (s *Store) buildFileName(key engine.Key) string {
	mac := hmac.New(sha256.New, s.key)
	_, _ = fmt.Fprintf(mac, "%q %q %d", key.Owner, key.Session, key.Epoch) // a hash never fails
	return fmt.Sprintf("%x%s", mac.Sum(nil)[:16], fileSuffix)
}

// listFiles returns the store's files, the most recently used first.
func (s *Store) listFiles() (files []fs.FileInfo) {
	entries, _ := os.ReadDir(s.directory) // it may not exist yet
	for _, entry := range entries {
		extension := filepath.Ext(entry.Name())
		if info, err := entry.Info(); err == nil && (extension == fileSuffix || extension == temporarySuffix) {
			files = append(files, info)
		}
	}
	slices.SortFunc(files, func(a, b fs.FileInfo) int { return b.ModTime().Compare(a.ModTime()) })
	return files
}

// FindHeader returns the header of the snapshot of key, if there is one.
func (s *Store) FindHeader(key engine.Key) (Header, bool) {
	if s == nil {
		return Header{}, false
	}
	header, err := s.read(s.buildFileName(key), nil)
	return header, err == nil
}

// ReadData fills data, of header.Size bytes, with the snapshot that header describes.
func (s *Store) ReadData(header Header, data []byte) error {
	name := s.buildFileName(header.Key)
	current, err := s.read(name, data)
	if err != nil {
		return err
	}
	if current.Configuration != header.Configuration || !slices.Equal(current.Tokens, header.Tokens) {
		return errors.New("the snapshot was replaced after its header was read")
	}
	_ = os.Chtimes(filepath.Join(s.directory, name), time.Time{}, time.Now()) // only orders eviction
	return nil
}

func (s *Store) read(name string, data []byte) (Header, error) {
	file, err := os.Open(filepath.Join(s.directory, name))
	if errors.Is(err, fs.ErrNotExist) {
		return Header{}, err
	}
	var header Header
	if err == nil {
		header, err = readFile(file, s.key, data)
		_ = file.Close() // only read
	}
	if err == nil && s.buildFileName(header.Key) != name {
		err = errors.New("the snapshot is that of another key")
	}
	if err != nil {
		return Header{}, errors.Join(err, s.removeFile(name))
	}
	s.recordKey(name, header.Key)
	return header, nil
}

func (s *Store) recordKey(name string, key engine.Key) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.keys[name] = key
}

// computeBudget returns maxBytes, or half of the space that files and the free space
// take together if that is less. A cache must not fill the disk of the database.
func (s *Store) computeBudget(files []fs.FileInfo) int64 {
	availableBytes := s.measureFreeBytes()
	for _, file := range files {
		availableBytes += file.Size()
	}
	return min(s.maxBytes, availableBytes/2)
}

// Write stores data atomically, after evicting the least recently used snapshots that exceed the
// budget. Data that alone exceeds it is not stored.
func (s *Store) Write(header Header, data []byte) error {
	name := s.buildFileName(header.Key)
	header.Size = len(data)
	usedBytes := int64(len(data) + len(data)/1000 + 12*len(header.Tokens) + 1024) // bounds the tags and the header
	if err := os.MkdirAll(s.directory, 0o700); err != nil {
		return err
	}
	files := s.listFiles()
	budgetBytes := s.computeBudget(files)
	if usedBytes > budgetBytes {
		return nil
	}
	for _, file := range files {
		if file.Name() != name {
			usedBytes += file.Size()
		}
		if file.Name() == name || usedBytes > budgetBytes {
			if err := s.removeFile(file.Name()); err != nil {
				return err
			}
		}
	}
	file, err := os.CreateTemp(s.directory, "*"+temporarySuffix)
	if err != nil {
		return err
	}
	// There is no fsync: a file that a power loss damages fails authentication.
	if err = errors.Join(writeFile(file, s.key, header, data), file.Close()); err == nil {
		s.recordKey(name, header.Key)
		err = os.Rename(file.Name(), filepath.Join(s.directory, name))
	}
	if err != nil {
		return errors.Join(err, os.Remove(file.Name()))
	}
	return nil
}

// Delete deletes the snapshots whose key shouldDelete selects. None of them is being written.
func (s *Store) Delete(shouldDelete func(engine.Key) bool) (err error) {
	if s == nil {
		return nil
	}
	s.mu.Lock()
	keys := maps.Clone(s.keys)
	s.mu.Unlock()
	for name, key := range keys {
		if shouldDelete(key) {
			err = errors.Join(err, s.removeFile(name))
		}
	}
	return err
}

func (s *Store) removeFile(name string) error {
	if err := os.Remove(filepath.Join(s.directory, name)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.keys, name)
	return nil
}
