package install

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"hearth/internal/install/download"
)

// The GPU back ends that Hearth installs. Metal is part of the macOS build.
const (
	vulkanBackend = "vulkan"
	cudaBackend   = "cuda"
)

// gpuInstallRetryInterval keeps a machine that is offline from waiting for a download at every start.
const gpuInstallRetryInterval = 24 * time.Hour

// FindGPUs returns the devices that request selects, and a runtime that can use them. base is the
// result of FindRuntime. If Hearth installed it, a build for the machine's GPU is installed beside
// it, so base remains as a fallback that loads no driver.
//
// Without a GPU it returns no devices and no error.
func (i *Installer) FindGPUs(ctx context.Context, base Runtime, request DeviceRequest) (Runtime, []Device, error) {
	if request.CPU {
		return base, nil, nil
	}
	backends := i.listBackends(base, request)
	if len(backends) == 0 {
		devices, err := base.findDevices(ctx, request)
		return base, devices, err
	}
	var failures []error
	for _, backend := range backends {
		r, err := i.installGPURuntime(ctx, backend)
		var devices []Device
		if err == nil {
			devices, err = r.findDevices(ctx, request)
		}
		if len(devices) > 0 {
			return r, devices, nil
		}
		failures = append(failures, err)
	}
	return base, nil, errors.Join(failures...)
}

func (r Runtime) findDevices(ctx context.Context, request DeviceRequest) ([]Device, error) {
	listed, err := r.listDevices(ctx)
	if err != nil {
		return nil, err
	}
	return request.selectDevices(listed)
}

// listBackends returns the back ends to install, in order of preference.
func (i *Installer) listBackends(base Runtime, request DeviceRequest) []string {
	if base.Source == "flag" || base.Source == "path" {
		return nil
	}
	var backends []string
	switch {
	case request.Names != nil:
		backends = []string{Device{Name: request.Names[0]}.backend()}
	case runtime.GOOS == "windows":
		backends = detectWindowsBackends(os.Getenv("SystemRoot"))
	case runtime.GOOS == "linux":
		backends = detectLinuxBackends(filepath.Join("/", i.hostRoot))
	}
	return slices.DeleteFunc(backends, func(backend string) bool { return gpuReleases[platform+"/"+backend] == nil })
}

// installGPURuntime returns the build for backend from the cache, and installs it if necessary.
func (i *Installer) installGPURuntime(ctx context.Context, backend string) (Runtime, error) {
	sources := i.listRuntimeSources(backend)
	failurePath, err := i.CachePath("runtime", backend+".failed")
	if err != nil {
		return Runtime{}, err
	}
	if info, err := os.Stat(failurePath); err == nil && time.Since(info.ModTime()) < gpuInstallRetryInterval && !i.RetryFailedInstalls {
		reason, _ := os.ReadFile(failurePath) // only for the message
		return Runtime{}, fmt.Errorf("%s; Hearth tries again after a day, and `hearth pull --runtime-only` tries now", reason)
	}
	r, err := findOrInstall(ctx, i, download.Runtime, sources)
	switch {
	case err == nil:
		_ = os.Remove(failurePath) // usually absent
	case ctx.Err() == nil:
		err = fmt.Errorf("%s back end: %w", backend, err)
		_ = os.WriteFile(failurePath, []byte(err.Error()), 0o644) // without it, the next start tries again
	}
	return r, err
}

// detectWindowsBackends looks for the libraries that GPU drivers install.
func detectWindowsBackends(systemRoot string) (backends []string) {
	if findFile(systemRoot, "System32/nvcuda.dll") != "" {
		backends = append(backends, cudaBackend)
	}
	if findFile(systemRoot, "System32/vulkan-1.dll") != "" {
		backends = append(backends, vulkanBackend)
	}
	return backends
}

// detectLinuxBackends requires a GPU's device node, and the manifest of a Vulkan driver that is
// not a software renderer.
func detectLinuxBackends(root string) []string {
	if findFile(root, "dev/dri/renderD*", "dev/nvidiactl", "dev/dxg") == "" {
		return nil
	}
	for _, name := range []string{"VK_DRIVER_FILES", "VK_ICD_FILENAMES", "VK_ADD_DRIVER_FILES"} {
		if os.Getenv(name) != "" {
			return []string{vulkanBackend}
		}
	}
	directories := slices.Concat([]string{"/etc", "/usr/share", "/usr/local/share", "/run/opengl-driver/share"}, filepath.SplitList(os.Getenv("XDG_DATA_DIRS")))
	for _, directory := range directories {
		manifests, _ := os.ReadDir(filepath.Join(root, directory, "vulkan", "icd.d")) // most do not exist
		for _, manifest := range manifests {
			if !strings.HasPrefix(manifest.Name(), "lvp_") && !softwarePattern.MatchString(manifest.Name()) {
				return []string{vulkanBackend}
			}
		}
	}
	return nil
}

// WithoutGPUs returns r with an environment in which it loads no Vulkan driver or layer, and sees no
// CUDA or ROCm device. Its --device flag alone does not prevent a driver from crashing it.
func (r Runtime) WithoutGPUs() Runtime {
	r.env = append(slices.Clip(r.env),
		"GGML_DISABLE_VULKAN=1", "VK_LOADER_DRIVERS_DISABLE=*", "VK_LOADER_LAYERS_DISABLE=~all~", "VK_ICD_FILENAMES=none", "VK_DRIVER_FILES=none",
		"CUDA_VISIBLE_DEVICES=-1", "HIP_VISIBLE_DEVICES=-1")
	return r
}
