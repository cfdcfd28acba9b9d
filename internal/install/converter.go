package install

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"

	"golang.org/x/mod/sumdb/dirhash"

	"hearth/internal/install/download"
)

const (
	converterScript = "convert_hf_to_gguf.py"
	sourceURL       = "https://github.com/ggml-org/llama.cpp/archive/refs/tags/" + releaseTag + ".tar.gz"
	sourceDirectory = "llama.cpp-" + releaseTag
	// converterHash is the dirhash of the converter's files at releaseTag. GitHub
	// does not keep the checksum of a source archive stable.
	converterHash = "h1:cZ+FPweASkdIGs3hKh96sHsLKAMbQoZ1MVtNnog6yeQ="
)

// Converter locates llama.cpp's convert_hf_to_gguf.py.
type Converter struct {
	Script string
	// ModulePaths hold the Python packages of the same release, without which it does not work.
	ModulePaths []string
}

// FindConverter returns the converter in the cache, which it installs if necessary.
func (i *Installer) FindConverter(ctx context.Context) (Converter, error) {
	github := source[Converter]{"GitHub", "converter-" + releaseTag, i.unpackConverter, openSourceConverter}
	return findOrInstall(ctx, i, download.Converter, append([]source[Converter]{github}, listDebianSources(i, "", openDebianConverter)...))
}

func (i *Installer) unpackConverter(ctx context.Context, root, scratch string) error {
	archive := cmp.Or(i.release, &release{sourceURL, converterHash})
	const prefix = sourceDirectory + "/"
	err := i.fetchArchive(ctx, release{url: archive.url}, download.Converter, root, scratch, prefix+converterScript, prefix+"conversion/", prefix+"gguf-py/gguf/")
	if err != nil {
		return err
	}
	hash, err := dirhash.HashDir(filepath.Join(root, sourceDirectory), "", dirhash.Hash1)
	if err == nil && hash != archive.sha256 {
		err = fmt.Errorf("its files have the hash %s, expected %s", hash, archive.sha256)
	}
	return err
}

func openSourceConverter(_ context.Context, root string) (Converter, error) {
	return locateConverter(root, sourceDirectory+"/"+converterScript, sourceDirectory+"/conversion", sourceDirectory+"/gguf-py/gguf")
}

func openDebianConverter(_ context.Context, root string) (Converter, error) {
	return locateConverter(root, "usr/share/doc/llama.cpp-tools/scripts/"+converterScript,
		"usr/share/llama.cpp/llama.cpp-tools/conversion", "usr/lib/python3/dist-packages/gguf")
}

func locateConverter(root, script string, packages ...string) (Converter, error) {
	c := Converter{Script: findFile(root, script)}
	complete := c.Script != ""
	for _, name := range packages {
		path := findFile(root, name)
		complete = complete && path != ""
		c.ModulePaths = append(c.ModulePaths, filepath.Dir(path))
	}
	if !complete {
		return Converter{}, errors.New("the download holds no complete " + converterScript)
	}
	return c, nil
}

// FindQuantizer returns the llama-quantize that is beside the runtime, or else
// that of an installed runtime.
func (i *Installer) FindQuantizer(ctx context.Context) (r Runtime, err error) {
	for _, find := range []func(context.Context) (Runtime, error){i.FindRuntime, i.installRuntime} {
		if r, err = find(ctx); err != nil {
			return r, err
		}
		if r.Path, err = exec.LookPath(filepath.Join(filepath.Dir(r.Path), "llama-quantize")); err == nil {
			return r, nil
		}
	}
	return r, fmt.Errorf("the runtime has no llama-quantize (%w): choose Q8_0 or F16, which need none", err)
}
