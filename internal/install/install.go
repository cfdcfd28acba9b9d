// Package install finds llama.cpp's programs, and installs them into the cache
// directory if they are missing.
package install

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"hearth/internal/install/download"
)

// Installer fills one cache directory, which other processes may share.
type Installer struct {
	LlamaServer   string                  // a program to use in place of any other; may be empty
	RuntimeSource string                  // "github" or "debian" to install from that alone; else each in turn
	CacheDir      string                  // hearth in the user's cache directory if empty
	OnProgress    func(download.Progress) // may be nil; called often

	// FoundRuntime is the result of an earlier FindRuntime, which is then not probed again. It may be nil.
	FoundRuntime *Runtime
	// RetryFailedInstalls ignores gpuInstallRetryInterval.
	RetryFailedInstalls bool

	release  *release // replaces the archives on GitHub in tests
	hostRoot string   // replaces / in the detection of GPUs in tests
}

// CachePath returns an absolute path in the cache directory.
func (i *Installer) CachePath(elements ...string) (string, error) {
	directory := i.CacheDir
	if directory == "" {
		parent, err := os.UserCacheDir()
		if err != nil {
			return "", fmt.Errorf("no cache directory (%w): set HEARTH_CACHE_DIR", err)
		}
		directory = filepath.Join(parent, "hearth")
	}
	return filepath.Abs(filepath.Join(directory, filepath.Join(elements...)))
}

// ReportProgress calls OnProgress if it is set.
func (i *Installer) ReportProgress(p download.Progress) {
	if i.OnProgress != nil {
		i.OnProgress(p)
	}
}

// source is one origin of a component of type T.
type source[T any] struct {
	name      string // starts with a value of RuntimeSource
	directory string // under the cache's runtime directory
	// unpack fills root, and may write temporary files in scratch.
	unpack func(ctx context.Context, root, scratch string) error
	// open fails unless root holds a component that works.
	open func(ctx context.Context, root string) (T, error)
}

// findOrInstall returns the component from the first source that is in the
// cache, or else from the first that can be installed.
func findOrInstall[T any](ctx context.Context, i *Installer, what string, sources []source[T]) (component T, err error) {
	parent, err := i.CachePath("runtime")
	if err != nil {
		return component, err
	}
	isCached := func(s source[T]) bool {
		component, err = s.open(ctx, filepath.Join(parent, s.directory))
		return err == nil
	}
	if slices.ContainsFunc(sources, isCached) {
		return component, nil
	}
	reportStart := func() { i.ReportProgress(download.Progress{What: what}) }
	unlock, err := download.Lock(ctx, parent, reportStart)
	if err != nil {
		return component, err
	}
	defer unlock()
	if slices.ContainsFunc(sources, isCached) { // another process has just installed it
		return component, nil
	}
	reportStart()
	var failures []string
	for _, s := range sources {
		if selectedSource := strings.ToLower(i.RuntimeSource); selectedSource != "auto" && !strings.HasPrefix(strings.ToLower(s.name), selectedSource) {
			continue
		}
		component, err = s.installAtomically(ctx, parent)
		if err == nil {
			return component, nil
		}
		if ctx.Err() != nil {
			return component, ctx.Err()
		}
		failures = append(failures, fmt.Sprintf("from %s: %v", s.name, err))
	}
	return component, fmt.Errorf("cannot install the %s (%s)", what, strings.Join(failures, "; "))
}

// installAtomically gives a component its final name only after it has opened: a build
// can need newer system libraries than this machine has.
func (s source[T]) installAtomically(ctx context.Context, parent string) (component T, err error) {
	scratch, destination := filepath.Join(parent, "staging"), filepath.Join(parent, s.directory)
	root := filepath.Join(scratch, "root")
	if err := errors.Join(os.RemoveAll(scratch), os.MkdirAll(root, 0o755)); err != nil {
		return component, download.WrapDiskError(err)
	}
	defer func() { _ = os.RemoveAll(scratch) }()
	if err := s.unpack(ctx, root, scratch); err != nil {
		return component, err
	}
	if _, err := s.open(ctx, root); err != nil {
		return component, err
	}
	if err := errors.Join(os.RemoveAll(destination), os.Rename(root, destination)); err != nil {
		return component, download.WrapDiskError(err)
	}
	return s.open(ctx, destination)
}

// findFile returns the first file under root that a slash-separated pattern
// matches, or "". Unlike with filepath.Glob, root itself is not a pattern.
func findFile(root string, patterns ...string) string {
	for _, pattern := range patterns {
		if found, _ := fs.Glob(os.DirFS(root), pattern); len(found) > 0 {
			return filepath.Join(root, found[0])
		}
	}
	return ""
}
