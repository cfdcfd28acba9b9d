package install

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/mod/semver"

	"hearth/internal/install/download"
	"hearth/internal/proc"
)

const (
	serverName = "llama-server"
	// minBuild is the oldest supported build. Older ones keep a slot's checkpoints
	// through an erase, and resume one conversation from another's state.
	minBuild = 11669
	// minVersion is the release that minBuild became.
	minVersion = "v0.7.0"
	// probeTimeout allows for macOS, which scans a new program before it runs.
	probeTimeout = 2 * time.Minute
)

// runtimeEnv names the variables that pick a GPU, or locate its driver and its shader cache.
var runtimeEnv = []string{
	"LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH", "DYLD_FALLBACK_LIBRARY_PATH", "GGML_BACKEND_PATH",
	"CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER", "GGML_CUDA_ENABLE_UNIFIED_MEMORY",
	"HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "HSA_OVERRIDE_GFX_VERSION", "ROCM_PATH",
	"GGML_VK_VISIBLE_DEVICES", "VK_ICD_FILENAMES", "VK_DRIVER_FILES", "VK_ADD_DRIVER_FILES",
	"XDG_DATA_DIRS", "XDG_CACHE_HOME", "__EGL_VENDOR_LIBRARY_FILENAMES",
	"ONEAPI_DEVICE_SELECTOR", "ZES_ENABLE_SYSMAN", "OCL_ICD_FILENAMES",
}

// Runtime is a llama-server and the way to start it.
type Runtime struct {
	Source string // flag, path, github or debian
	Path   string // the program, absolute
	// Version is the line that --version prints, with the build number and the commit.
	Version string

	loader []string // the command that has to run Path, if any
	dir    string   // where it looks for CPU variants; Path's directory if empty
	env    []string
}

// Command returns a command that is ready for proc.Start. Paths in args must
// be absolute. The working directory is never the user's, because llama-server
// loads the libraries that it finds there.
func (r Runtime) Command(args ...string) *exec.Cmd {
	argv := slices.Concat(r.loader, []string{r.Path}, args)
	cmd := exec.Command(argv[0], argv[1:]...)
	if cmd.Dir = r.dir; cmd.Dir == "" {
		cmd.Dir = filepath.Dir(r.Path)
	}
	cmd.Env = append(proc.CleanEnv(runtimeEnv...), r.env...)
	return cmd
}

// FindRuntime returns LlamaServer if that is set, else a supported llama-server
// on PATH, else the one in the cache, which it installs if necessary.
func (i *Installer) FindRuntime(ctx context.Context) (Runtime, error) {
	if i.FoundRuntime != nil {
		return *i.FoundRuntime, nil
	}
	if i.LlamaServer != "" {
		r, err := openProgram(ctx, "flag", i.LlamaServer)
		if err != nil {
			return r, fmt.Errorf("--llama-server %s: %w", i.LlamaServer, err)
		}
		return r, nil
	}
	r, pathErr := openProgram(ctx, "path", serverName)
	if pathErr == nil {
		return r, nil
	}
	r, err := i.installRuntime(ctx)
	if err == nil || ctx.Err() != nil {
		return r, err
	}
	if !errors.Is(pathErr, exec.ErrNotFound) {
		err = fmt.Errorf("%w, nor use the one on PATH (%w)", err, pathErr)
	}
	return r, fmt.Errorf("%w: install llama.cpp b%d or later yourself, and put it on PATH or pass --llama-server", err, minBuild)
}

func (i *Installer) installRuntime(ctx context.Context) (Runtime, error) {
	return findOrInstall(ctx, i, download.Runtime, i.listRuntimeSources(""))
}

// listRuntimeSources returns the sources of the build for a GPU back end, or for the CPU if backend is empty.
func (i *Installer) listRuntimeSources(backend string) []source[Runtime] {
	withVersionCheck := func(locate func(root string) (Runtime, bool)) func(context.Context, string) (Runtime, error) {
		return func(ctx context.Context, root string) (Runtime, error) {
			r, found := locate(root)
			if !found {
				return r, errors.New("the download holds no " + serverName)
			}
			err := r.checkVersion(ctx)
			return r, err
		}
	}
	unpack := func(ctx context.Context, root, scratch string) error {
		return i.unpackRelease(ctx, backend, root, scratch)
	}
	github := source[Runtime]{"GitHub", appendBackend("github-"+releaseTag, backend), unpack, withVersionCheck(openRelease)}
	return append([]source[Runtime]{github}, listDebianSources(i, backend, withVersionCheck(openDebian))...)
}

// appendBackend returns the name of the directory that holds the build for backend.
func appendBackend(directory, backend string) string {
	return strings.TrimSuffix(directory+"-"+backend, "-")
}

func openProgram(ctx context.Context, source, name string) (Runtime, error) {
	path, err := exec.LookPath(name)
	if err == nil {
		path, err = filepath.Abs(path)
	}
	if err != nil {
		return Runtime{}, err
	}
	r := Runtime{Source: source, Path: path}
	err = r.checkVersion(ctx)
	return r, err
}

// runProbe returns what the runtime prints for a flag that makes it exit.
func (r Runtime) runProbe(ctx context.Context, flag string) (stdout, stderr string, err error) {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	var diagnostics strings.Builder
	cmd := r.Command(flag)
	cmd.Stderr = &diagnostics
	stdout, err = proc.Output(ctx, cmd)
	return stdout, diagnostics.String(), err
}

var versionPattern = regexp.MustCompile(`(?m)^version: (?:(\S+) \(build )?(\d+)[ ,].*`)

// checkVersion sets Version, and fails unless the build is supported.
func (r *Runtime) checkVersion(ctx context.Context) error {
	stdout, stderr, err := r.WithoutGPUs().runProbe(ctx, "--version")
	if err != nil {
		return fmt.Errorf("it does not run on this machine: %w", err)
	}
	match := versionPattern.FindStringSubmatch(stderr + "\n" + stdout)
	if match == nil {
		return fmt.Errorf("its --version names no build, and Hearth needs llama.cpp b%d or later", minBuild)
	}
	r.Version = strings.TrimSpace(match[0])
	// A build from a source archive or a shallow clone has a version, and 0 or 1 as its build number.
	build, _ := strconv.Atoi(match[2])
	if build < minBuild && semver.Compare("v"+match[1], minVersion) < 0 {
		return fmt.Errorf("it is build b%d, and Hearth needs llama.cpp b%d or later", build, minBuild)
	}
	return nil
}
