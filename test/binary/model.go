package binary

import (
	"os"
	"path/filepath"
	"testing"

	"hearth/internal/install"
	"hearth/internal/models"
	"hearth/test/testutil"
)

// ResolveModulePath returns the path of a file in the module.
func ResolveModulePath(t testing.TB, name string) string {
	t.Helper()
	root, err := findModuleRoot()
	testutil.RequireNoError(t, err)
	return filepath.Join(root, name)
}

// NewInstaller returns an installer with the settings that Hearth reads from the environment.
func NewInstaller() install.Installer {
	return install.Installer{
		LlamaServer: os.Getenv("HEARTH_LLAMA_SERVER"), RuntimeSource: os.Getenv("HEARTH_RUNTIME_SOURCE"), CacheDir: os.Getenv("HEARTH_CACHE_DIR"),
	}
}

// TestModel returns the path of the real test model. A test that needs it fails
// if it is unavailable, and never skips.
func TestModel(t testing.TB) string {
	t.Helper()
	path, _, err := models.Store{Installer: new(NewInstaller())}.Open(t.Context(), "smollm2-135m")
	if err != nil {
		t.Fatalf("no test model: %v", err)
	}
	return path
}
