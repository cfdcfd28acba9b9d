package agentfile

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// Set is the agent files that a list of files and directories names. It is not safe for concurrent use.
type Set struct {
	roots []*root
}

// root is one path of a Set.
type root struct {
	path        string
	isDirectory bool
	files       []*trackedFile // in order of path
}

// trackedFile is a file as of the last poll.
type trackedFile struct {
	path string
	// polledInfo is from the last poll and loadedInfo from the last read; nil means that the file was absent.
	polledInfo, loadedInfo fs.FileInfo
	active                 *File // the version in use; nil if none has been valid
	pending                *File // a valid version whose name is taken
	err                    error // why the present content is not active
}

// Source is one file of a Set.
type Source struct {
	Path string
	Name string
	// File is the last valid version, or nil. An unchanged file keeps its pointer.
	File *File
	// Err says why the present content is not File.
	Err error
}

// LoadSet reads each of paths, a file or a directory of .yaml, .yml and .json files. All must be valid and have distinct names.
func LoadSet(paths []string) (*Set, error) {
	s := &Set{}
	for _, path := range paths {
		info, err := os.Stat(path)
		r := &root{path: path, isDirectory: err == nil && info.IsDir()}
		filePaths, err := r.listPaths()
		if err != nil {
			return nil, fmt.Errorf("cannot read the agent directory: %w", err)
		}
		if len(filePaths) == 0 {
			return nil, fmt.Errorf("the agent directory %s has no .yaml, .yml or .json file", path)
		}
		for _, filePath := range filePaths {
			f := &trackedFile{path: filePath, polledInfo: statFile(filePath)}
			f.load()
			r.files = append(r.files, f)
		}
		s.roots = append(s.roots, r)
	}
	s.activatePending()
	var errs []error
	for _, f := range s.listFiles() {
		errs = append(errs, f.err)
	}
	return s, errors.Join(errs...)
}

// listPaths omits hidden files, which include the lock and swap files of editors.
func (r *root) listPaths() (paths []string, err error) {
	if !r.isDirectory {
		return []string{r.path}, nil
	}
	entries, err := os.ReadDir(r.path)
	for _, entry := range entries {
		path := filepath.Join(r.path, entry.Name())
		isAgentFile := slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(path))) && !strings.HasPrefix(entry.Name(), ".")
		if info := statFile(path); isAgentFile && info != nil && info.Mode().IsRegular() {
			paths = append(paths, path)
		}
	}
	return paths, err
}

func statFile(path string) fs.FileInfo {
	info, err := os.Stat(path)
	if err != nil {
		return nil // Load reports the cause
	}
	return info
}

func isSameVersion(a, b fs.FileInfo) bool {
	if a == nil || b == nil {
		return a == nil && b == nil
	}
	return os.SameFile(a, b) && a.Size() == b.Size() && a.ModTime().Equal(b.ModTime()) && a.Mode() == b.Mode()
}

func (f *trackedFile) load() {
	file, err := Load(f.path)
	f.loadedInfo, f.pending, f.err = f.polledInfo, nil, err
	if err == nil {
		f.pending = &file
	}
}

func (s *Set) listFiles() (files []*trackedFile) {
	for _, r := range s.roots {
		files = append(files, r.files...)
	}
	return files
}

// Poll reads the files that have changed, and reports whether Sources has. A change counts only when two
// consecutive polls see the same version, so a file that is being written or renamed into place is not read.
func (s *Set) Poll() (hasChanged bool) {
	for _, r := range s.roots {
		r.trackNewFiles()
		for _, f := range r.files {
			hasChanged = f.poll() || hasChanged
		}
	}
	s.removeDeletedFiles()
	if hasChanged {
		s.activatePending()
	}
	return hasChanged
}

func (r *root) trackNewFiles() {
	paths, _ := r.listPaths() // the files of an unreadable directory report that themselves
	for _, path := range paths {
		if i, isTracked := slices.BinarySearchFunc(r.files, path, func(f *trackedFile, path string) int { return cmp.Compare(f.path, path) }); !isTracked {
			r.files = slices.Insert(r.files, i, &trackedFile{path: path})
		}
	}
}

// poll reports whether it has read the file.
func (f *trackedFile) poll() bool {
	previousInfo := f.polledInfo
	f.polledInfo = statFile(f.path)
	isStream := f.polledInfo != nil && !f.polledInfo.Mode().IsRegular() // such as /dev/stdin, which can be read only once
	if isStream || !isSameVersion(f.polledInfo, previousInfo) || isSameVersion(f.polledInfo, f.loadedInfo) {
		return false
	}
	f.load()
	return true
}

// removeDeletedFiles forgets the files that have left a directory, unless no agent would remain.
func (s *Set) removeDeletedFiles() {
	isDeleted := func(f *trackedFile) bool { return f.polledInfo == nil && f.loadedInfo == nil }
	hasAgent := false
	for _, r := range s.roots {
		hasAgent = hasAgent || slices.ContainsFunc(r.files, func(f *trackedFile) bool {
			return (!r.isDirectory || !isDeleted(f)) && cmp.Or(f.active, f.pending) != nil
		})
	}
	for _, r := range s.roots {
		if hasAgent && r.isDirectory {
			r.files = slices.DeleteFunc(r.files, isDeleted)
		}
	}
}

// activatePending activates each pending version whose name no other file has.
func (s *Set) activatePending() {
	files := s.listFiles()
	requestCounts := map[string]int{}
	for _, f := range files {
		if latest := cmp.Or(f.pending, f.active); latest != nil {
			requestCounts[latest.Name]++
		}
	}
	// If the latest names are distinct, files may also have exchanged them.
	hasDuplicate := slices.ContainsFunc(files, func(f *trackedFile) bool { return f.pending != nil && requestCounts[f.pending.Name] > 1 })
	for _, f := range files {
		if f.pending == nil {
			continue
		}
		holder := slices.IndexFunc(files, func(other *trackedFile) bool {
			return other != f && other.active != nil && other.active.Name == f.pending.Name
		})
		if hasDuplicate && holder >= 0 {
			f.err = fmt.Errorf("%s: the agent %q is already defined by %s; rename the file or set its name key", f.path, f.pending.Name, files[holder].path)
			continue
		}
		f.active, f.pending, f.err = f.pending, nil, nil
	}
}

// Sources lists the files in the order of the paths and, within a directory, by name. Their names are distinct.
func (s *Set) Sources() (sources []Source) {
	files := s.listFiles()
	isTaken := map[string]bool{}
	for _, f := range files {
		if f.active != nil {
			isTaken[f.active.Name] = true
		}
	}
	for _, f := range files {
		source := Source{Path: f.path, File: f.active, Err: f.err}
		switch {
		case f.active != nil:
			source.Name = f.active.Name
		case f.err == nil: // not read yet
			continue
		default:
			source.Name = deriveName(f.path)
			for isTaken[source.Name] {
				source.Name += "_"
			}
			isTaken[source.Name] = true
		}
		sources = append(sources, source)
	}
	return sources
}
