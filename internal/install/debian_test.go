//go:build debian

package install

import (
	"context"
	"net/http"
	"path/filepath"
	"testing"

	"hearth/test/testutil"
)

// This needs a Debian host, its mirror, and no llama-server on PATH:
//
//	go test -tags debian -run Debian ./internal/install
func TestDebianIsTheFallbackForGitHub(t *testing.T) {
	i := Installer{
		CacheDir: filepath.Join(t.TempDir(), "my cache"),
		release:  &release{url: startServer(t, http.NotFound) + "/r.tar.gz"},
	}
	r, err := i.FindRuntime(t.Context())
	testutil.RequireNoError(t, err)
	if r.Source != "debian" || findFile(r.Command().Dir, "libggml-cpu*.so") == "" {
		t.Errorf("runtime = %+v", r)
	}
}

func TestDebianTestingHasASupportedRuntime(t *testing.T) {
	sources := listDebianSources(new(Installer), "", func(ctx context.Context, root string) (Runtime, error) {
		r, _ := openDebian(root)
		err := r.checkVersion(ctx)
		return r, err
	})
	_, err := sources[len(sources)-1].installAtomically(t.Context(), t.TempDir())
	testutil.RequireNoError(t, err)
}
