//go:build !linux

package llama

// pinSocket returns path: if the socket is unlinked, the runtime is restarted.
func pinSocket(path string) (pinnedPath string, release func()) { return path, func() {} }
