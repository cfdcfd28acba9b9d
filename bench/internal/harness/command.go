package harness

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"
)

// RunCommand calls run with a context that SIGINT and SIGTERM cancel. If run
// fails, it prints the error after name and exits with status 1.
func RunCommand(name string, run func(context.Context) error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx)
	stop()
	if err != nil {
		fmt.Fprintf(os.Stderr, "%s: %v\n", name, err)
		os.Exit(1)
	}
}

// WriteJSONFile replaces path atomically, so that a killed run leaves valid JSON.
func WriteJSONFile(path string, value any) error {
	data, err := json.MarshalIndent(value, "", " ")
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	if err := os.WriteFile(path+".tmp", append(data, '\n'), 0o644); err != nil {
		return err
	}
	return os.Rename(path+".tmp", path)
}

// ParseNameList parses a comma-separated list of known names and group names.
func ParseNameList(flagName, list string, known []string, groups map[string][]string) ([]string, error) {
	var selected []string
	for name := range strings.SplitSeq(list, ",") {
		name = strings.ToLower(strings.TrimSpace(name))
		switch {
		case groups[name] != nil:
			selected = append(selected, groups[name]...)
		case slices.Contains(known, name):
			selected = append(selected, name)
		default:
			return nil, fmt.Errorf("%s has the unknown value %q: expected one of %s", flagName, name, strings.Join(known, ", "))
		}
	}
	return selected, nil
}

// LogProgress writes a timestamped line to stderr.
func LogProgress(format string, args ...any) {
	fmt.Fprintf(os.Stderr, "%s %s\n", time.Now().Format(time.TimeOnly), fmt.Sprintf(format, args...))
}
