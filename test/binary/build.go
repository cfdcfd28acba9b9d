// Package binary builds and runs the real programs for tests, benchmarks and
// evaluations.
package binary

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/gofrs/flock"
)

// Build compiles a main package into bin/test and returns the program's path.
// pkg is an import path or is relative to the module's root: "./cmd/server".
// A file lock serializes parallel processes, so only the first one links.
func Build(pkg string) (path string, err error) {
	root, err := findModuleRoot()
	if err != nil {
		return "", err
	}
	if err := readSourceDirectories(root, pkg); err != nil {
		return "", err
	}
	path = filepath.Join(root, "bin", "test", strings.ReplaceAll(strings.TrimPrefix(pkg, "./"), "/", "-"))
	if runtime.GOOS == "windows" {
		path += ".exe"
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return "", err
	}
	lock := flock.New(path + ".lock")
	if err := lock.Lock(); err != nil {
		return "", err
	}
	_, err = runGoCommand(root, "build", "-buildvcs=false", "-o", path, pkg)
	return path, errors.Join(err, lock.Unlock())
}

// readSourceDirectories lists the directories that pkg is built from. `go test` records what
// a test reads, so a change to the program then invalidates a cached result.
func readSourceDirectories(root, pkg string) error {
	directories, err := runGoCommand(root, "list", "-buildvcs=false", "-deps", "-f", "{{if and .Module (or .Module.Main .Module.Replace)}}{{.Dir}}{{end}}", pkg)
	if err != nil {
		return err
	}
	for directory := range strings.Lines(directories) {
		if _, err := os.ReadDir(strings.TrimSpace(directory)); err != nil {
			return err
		}
	}
	return nil
}

func findModuleRoot() (string, error) { return runGoCommand("", "list", "-m", "-f", "{{.Dir}}") }

func runGoCommand(directory string, args ...string) (string, error) {
	var stderr bytes.Buffer
	cmd := exec.Command("go", args...)
	cmd.Dir, cmd.Stderr = directory, &stderr
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("go %s: %w\n%s", strings.Join(args, " "), err, &stderr)
	}
	return strings.TrimSpace(string(out)), nil
}
