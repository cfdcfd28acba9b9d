//go:build linux

package install

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"hearth/test/testutil"
)

func TestDeviceSelection(t *testing.T) {
	const (
		discrete   = "  Vulkan0: AMD Radeon RX 7600 (RADV NAVI33) (8176 MiB, 7000 MiB free)\r\n"
		integrated = "  Vulkan1: Intel(R) Graphics (RPL-P) (24000 MiB, 20000 MiB free)\n"
		software   = "  Vulkan2: llvmpipe (LLVM 15.0.6, 256 bits) (32000 MiB, 32000 MiB free)\n"
		cuda       = "  CUDA0: RTX 3050 (4096 MiB, 3000 MiB free)\n  CUDA1: RTX 4090 (24000 MiB, 23000 MiB free)\n"
		metal      = "  MTL0: Apple M2 (10922 MiB, 10922 MiB free)\n  BLAS: Accelerate (0 MiB, 0 MiB free)\n"
		stderr     = "ggml_vulkan: 0 = AMD (radv) | uma: 0 | fp16: 1\nggml_vulkan: 1 = Intel (Mesa) | uma: 1 | fp16: 1\n"
	)
	for _, c := range []struct{ list, value, expected, expectedError string }{
		{"  (none)\n", "auto", "none", ""},
		{discrete + integrated + software, "", "Vulkan0", ""},
		{integrated + software, " AUTO ", "none", ""},
		{integrated + software, "vulkan2, Vulkan1", "Vulkan2,Vulkan1", ""},
		{cuda + discrete, "auto", "CUDA1,CUDA0", ""},
		{metal, "auto", "MTL0", ""},
		{discrete, "gpu", "", "expected one of auto, cpu, Vulkan0 (AMD Radeon RX 7600 (RADV NAVI33))"},
	} {
		request := testutil.Must(ParseDeviceRequest(c.value))(t)
		devices, err := request.selectDevices(parseDevices("Available devices:\n"+c.list, stderr))
		if c.expectedError != "" {
			testutil.AssertError(t, err, c.expectedError)
		} else if actual := JoinDeviceNames(devices); actual != c.expected || err != nil {
			t.Errorf("--device %q of %q selected %s (%v), expected %s", c.value, c.list, actual, err, c.expected)
		}
	}
	_, err := ParseDeviceRequest("CUDA0,cuda0")
	testutil.AssertError(t, err, "--device", "repeated")
}

// createHost returns a directory with the given empty files, and clears the variables that name drivers.
func createHost(t *testing.T, names ...string) string {
	for _, name := range []string{"VK_DRIVER_FILES", "VK_ICD_FILENAMES", "VK_ADD_DRIVER_FILES"} {
		t.Setenv(name, "")
	}
	root := t.TempDir()
	for _, name := range names {
		testutil.RequireNoError(t, os.MkdirAll(filepath.Dir(filepath.Join(root, name)), 0o755))
		testutil.RequireNoError(t, os.WriteFile(filepath.Join(root, name), nil, 0o644))
	}
	return root
}

var radeonFiles = []string{"dev/dri/renderD128", "usr/share/vulkan/icd.d/radeon_icd.x86_64.json"}

func TestBackendDetection(t *testing.T) {
	for _, c := range []struct {
		detect   func(string) []string
		files    []string
		expected string
	}{
		{detectLinuxBackends, radeonFiles, "[vulkan]"},
		{detectLinuxBackends, []string{"dev/nvidiactl", "etc/vulkan/icd.d/nvidia_icd.json"}, "[vulkan]"},
		{detectLinuxBackends, radeonFiles[1:], "[]"},
		{detectLinuxBackends, []string{"dev/dri/renderD128", "usr/share/vulkan/icd.d/lvp_icd.x86_64.json"}, "[]"},
		{detectWindowsBackends, []string{"System32/vulkan-1.dll", "System32/nvcuda.dll"}, "[cuda vulkan]"},
		{detectWindowsBackends, nil, "[]"},
	} {
		if actual := fmt.Sprint(c.detect(createHost(t, c.files...))); actual != c.expected {
			t.Errorf("%v gave %s, expected %s", c.files, actual, c.expected)
		}
	}
}

func TestCPUInstallationIsUpgraded(t *testing.T) {
	const server = fakeServer + "printf 'Available devices:\\n  Vulkan0: Radeon (8 MiB, 7 MiB free)\\n'\n"
	i, requestCount := serveRelease(t, "r.zip", buildZip(t, entry{name: serverName, body: server}))
	base := testutil.Must(i.FindRuntime(t.Context()))(t)
	i.hostRoot = createHost(t, radeonFiles...)
	if _, devices, err := i.FindGPUs(t.Context(), base, DeviceRequest{CPU: true}); devices != nil || err != nil || requestCount.Load() != 1 {
		t.Errorf("--device cpu gave %v, %v and %d downloads", devices, err, requestCount.Load())
	}

	validDigest := i.release.sha256
	i.release.sha256 = computeDigest(nil)
	_, _, err := i.FindGPUs(t.Context(), base, DeviceRequest{})
	testutil.AssertError(t, err, "vulkan back end", "from GitHub")
	i.release.sha256 = validDigest
	_, _, err = i.FindGPUs(t.Context(), base, DeviceRequest{})
	testutil.AssertError(t, err, "from GitHub", "after a day")

	i.RetryFailedInstalls = true
	requestCount.Store(0)
	for range 2 {
		r, devices, err := i.FindGPUs(t.Context(), base, DeviceRequest{})
		if err != nil || r.Path == base.Path || !slices.Equal(devices, []Device{{"Vulkan0", "Radeon", 8 << 20, 7 << 20, false}}) || requestCount.Load() != 1 {
			t.Errorf("runtime %s, devices %v, %d downloads, %v", r.Path, devices, requestCount.Load(), err)
		}
		i.RetryFailedInstalls = false
	}
	testutil.RequireNoError(t, base.checkVersion(t.Context()))
}

func TestHungDeviceListTimesOut(t *testing.T) {
	defer func(timeout time.Duration) { listDevicesTimeout = timeout }(listDevicesTimeout)
	listDevicesTimeout = 50 * time.Millisecond
	r := Runtime{Source: "flag", Path: filepath.Join(t.TempDir(), serverName)}
	testutil.RequireNoError(t, os.WriteFile(r.Path, []byte("#!/bin/sh\nexec sleep 60\n"), 0o755))
	_, _, err := new(Installer).FindGPUs(t.Context(), r, DeviceRequest{})
	testutil.AssertError(t, err, "--list-devices", "no response within 50ms")
}
