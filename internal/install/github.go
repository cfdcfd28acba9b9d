package install

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"time"

	"hearth/internal/install/download"
)

const (
	// releaseTag is the llama.cpp release that Hearth installs.
	releaseTag = "b11669"
	assetsURL  = "https://github.com/ggml-org/llama.cpp/releases/download/" + releaseTag + "/"
	releaseURL = assetsURL + "llama-" + releaseTag + "-bin-"
	platform   = runtime.GOOS + "/" + runtime.GOARCH
	// releaseIdleTimeout is short because there is a second source.
	releaseIdleTimeout = 10 * time.Second
)

// release is one platform's archive.
type release struct{ url, sha256 string }

var releases = map[string]*release{
	"linux/amd64":   {releaseURL + "ubuntu-x64.tar.gz", "cf07c1c112d709bd67e522017471de57ed0ec8bea031d732c5422351c07f65ac"},
	"linux/arm64":   {releaseURL + "ubuntu-arm64.tar.gz", "9ac6fda2058d35677608a06f751a50122ddfa4ce0ddb7f084466b8e79b6d4a99"},
	"darwin/arm64":  {releaseURL + "macos-arm64.tar.gz", "dbed55493d72bc1ba2babc8770d669c2289b5bc4ee9fb2a4dfc158d45b7d13fd"},
	"darwin/amd64":  {releaseURL + "macos-x64.tar.gz", "cab28238d78158109b48deb27b05d50e0dcef56275d2e76da9ca8281526c7532"},
	"windows/amd64": {releaseURL + "win-cpu-x64.zip", "37b3efcf962847ca869745fd4ccf7f5e7e8dacfeff9fa3523b4ca8cdc66d632b"},
	"android/arm64": {releaseURL + "android-arm64.tar.gz", "640f870f795b3b2939ed40d1a31ce529ecc4865abfc5d0f5153168bc4b82e5c8"},
}

// gpuReleases has the archives of each platform and back end. Each includes the CPU build.
var gpuReleases = map[string][]release{
	"linux/amd64/vulkan":   {{releaseURL + "ubuntu-vulkan-x64.tar.gz", "e8709e5ba6c1b093dea7f3de57f4aba842f9a188fba6b465782d65d6fcfa4d9f"}},
	"linux/arm64/vulkan":   {{releaseURL + "ubuntu-vulkan-arm64.tar.gz", "d283522e479c0d532e3a04d715dd852ffb2d95925caa6d41ef2ba53a65e46a51"}},
	"windows/amd64/vulkan": {{releaseURL + "win-vulkan-x64.zip", "2c07574e7bde71321cb785282b20cc821e951132149eeceeea32ddebdbf0598e"}},
	// CUDA 12 supports older GPUs and drivers than CUDA 13. Its libraries are a second archive.
	"windows/amd64/cuda": {
		{releaseURL + "win-cuda-12.4-x64.zip", "c2da1f73ed176ae093ac5aceb978a7b167a16113f6d74c6789eeaee2135cb8dc"},
		{assetsURL + "cudart-llama-bin-win-cuda-12.4-x64.zip", "8c79a9b226de4b3cacfd1f83d24f962d0773be79f1e7b75c6af4ded7e32ae1d6"},
	},
}

// unpackRelease unpacks the build for a GPU back end, or the CPU build if backend is empty.
func (i *Installer) unpackRelease(ctx context.Context, backend, root, scratch string) error {
	archives := gpuReleases[platform+"/"+backend]
	if r := cmp.Or(i.release, releases[platform]); r == nil {
		return fmt.Errorf("there is no build for %s", platform)
	} else if backend == "" || i.release != nil {
		archives = []release{*r}
	}
	for _, archive := range archives {
		if err := i.fetchArchive(ctx, archive, download.Runtime, root, scratch, ""); err != nil {
			return err
		}
	}
	return nil
}

// fetchArchive downloads an archive and unpacks the entries under prefixes into root.
func (i *Installer) fetchArchive(ctx context.Context, r release, what, root, scratch string, prefixes ...string) error {
	file := download.File{
		Client: &http.Client{Transport: download.Transport}, URL: r.url, Digest: r.sha256, IdleTimeout: releaseIdleTimeout,
		// Beside scratch, not in it, so that the next start can resume.
		Destination: filepath.Join(filepath.Dir(scratch), path.Base(r.url)),
		OnProgress:  func(done, total int64) { i.ReportProgress(download.Progress{What: what, Done: done, Total: total}) },
	}
	if err := file.Fetch(ctx); err != nil {
		return err
	}
	defer func() { _ = os.Remove(file.Destination) }()
	return unpackArchive(file.Destination, root, prefixes...)
}

func openRelease(root string) (Runtime, bool) {
	name := serverName
	if runtime.GOOS == "windows" {
		name += ".exe"
	}
	// Releases have put the programs at each of these depths.
	r := Runtime{Source: "github", Path: findFile(root, name, "*/"+name, "*/bin/"+name)}
	if runtime.GOOS == "android" { // its libraries are beside it
		r.env = []string{"LD_LIBRARY_PATH=" + filepath.Dir(r.Path)}
	}
	return r, r.Path != ""
}
