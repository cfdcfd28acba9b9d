package proc

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"path/filepath"
	"strings"
)

// Output runs cmd and returns its standard output. If cmd fails, the error has
// the last lines of its standard error, which also goes to cmd.Stderr if that is
// set. If ctx ends first, the process is killed.
func Output(ctx context.Context, cmd *exec.Cmd) (string, error) {
	var stdout, stderr strings.Builder
	if cmd.Stderr == nil {
		cmd.Stderr = io.Discard
	}
	cmd.Stdout, cmd.Stderr = &stdout, io.MultiWriter(&stderr, cmd.Stderr)
	p, err := Start(cmd)
	if err != nil {
		return "", err
	}
	select {
	case <-p.Done():
	case <-ctx.Done():
		p.Stop(0)
		return "", ctx.Err()
	}
	if _, exited := errors.AsType[*exec.ExitError](p.Err()); !exited {
		return stdout.String(), p.Err()
	}
	lines := strings.FieldsFunc(stderr.String(), func(r rune) bool { return r == '\n' || r == '\r' })
	return "", fmt.Errorf("%s: %w: %.1000s", filepath.Base(cmd.Path), p.Err(), strings.Join(lines[max(0, len(lines)-2):], " "))
}
