package mcp

import (
	"path"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"time"
)

const (
	defaultCallTimeout  = time.Minute
	defaultStartTimeout = 20 * time.Second
	// downloadStartTimeout is the default for packageRunners, whose first start downloads the server.
	downloadStartTimeout = 2 * time.Minute
)

var packageRunners = []string{"npx", "pnpx", "pnpm", "bunx", "uvx", "uv", "pipx", "docker", "podman"}

// Config names one server: a Command with a stdio transport, or a URL.
type Config struct {
	Name    string
	Command string
	Args    []string
	Env     map[string]string // added to a clean environment
	Dir     string
	// Variables are the environment variables that Args contain. Errors show their names in place of their values.
	Variables map[string]string
	URL       string
	// IsSSE selects the HTTP+SSE transport of protocol 2024-11-05. Without it, that is the fallback for streamable HTTP.
	IsSSE        bool
	Headers      map[string]string
	StartTimeout time.Duration // to start, initialise and list tools; zero means the default

	// Tools, ExcludedTools and Trusted hold the server's own tool names, or globs.
	Tools         []string // the allow-list, in the order that the model sees; empty means all
	ExcludedTools []string
	Trusted       []string      // the tools that run without approval
	Timeout       time.Duration // for a call; zero means a minute
	Required      bool          // a turn fails while the server is unavailable
}

// hasSameConnection reports whether a server that runs for c can also serve other.
func (c Config) hasSameConnection(other Config) bool {
	return reflect.DeepEqual(c.omitToolPolicy(), other.omitToolPolicy())
}

func (c Config) omitToolPolicy() Config {
	c.Tools, c.ExcludedTools, c.Trusted, c.Timeout, c.Required = nil, nil, nil, 0, false
	return c
}

func (c Config) getStartTimeout() time.Duration {
	program := strings.ToLower(filepath.Base(c.Command))
	switch {
	case c.StartTimeout != 0:
		return c.StartTimeout
	case slices.Contains(packageRunners, strings.TrimSuffix(program, filepath.Ext(program))):
		return downloadStartTimeout
	}
	return defaultStartTimeout
}

// IsGlob reports whether pattern can match more than one tool name.
func IsGlob(pattern string) bool { return strings.ContainsAny(pattern, "*?[") }

// MatchesAny reports whether name is one of patterns, or matches one as a glob. A * also matches a slash.
func MatchesAny(patterns []string, name string) bool {
	hideSlashes := func(s string) string { return strings.ReplaceAll(s, "/", "\x00") }
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		if pattern == name || !IsGlob(pattern) {
			return pattern == name
		}
		matches, _ := path.Match(hideSlashes(pattern), hideSlashes(name)) // a malformed glob matches nothing
		return matches
	})
}
