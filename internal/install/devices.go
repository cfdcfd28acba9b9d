package install

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// The values of --device that name no GPU.
const (
	DeviceAuto = "auto"
	DeviceCPU  = "cpu"
)

// listDevicesTimeout bounds a driver's initialization. Metal compiles its kernels in that time.
var listDevicesTimeout = 45 * time.Second

// ErrUnknownDevice means that --device names a device that the runtime does not list.
var ErrUnknownDevice = errors.New("the runtime lists no such device")

// Device is a GPU that the runtime can use.
type Device struct {
	// Name is the back end and an index, such as Vulkan0, CUDA1 or MTL0.
	Name, Description     string
	TotalBytes, FreeBytes int64
	// SharesHostMemory is set for an integrated GPU and for Apple silicon.
	SharesHostMemory bool
}

// backend returns Name in lower case, without the index.
func (d Device) backend() string { return strings.ToLower(strings.TrimRight(d.Name, "0123456789")) }

var (
	devicePattern = regexp.MustCompile(`(?m)^\s+([\w\[\].:-]+): (.*)\((\d+) MiB, (\d+) MiB free\)\s*$`)
	// integratedPattern matches the Vulkan back end's diagnostic line for a device with unified memory.
	integratedPattern = regexp.MustCompile(`ggml_vulkan: (\d+) = .*\| uma: 1 `)
	softwarePattern   = regexp.MustCompile(`(?i)llvmpipe|lavapipe|swiftshader|basic render|software (renderer|rasterizer)`)
)

// IsSoftware reports whether d is a renderer that runs on the CPU.
func (d Device) IsSoftware() bool { return softwarePattern.MatchString(d.Description) }

// isAutoSelectable excludes software renderers, and integrated GPUs under Vulkan, many of which
// are slower than their CPU.
func (d Device) isAutoSelectable() bool {
	return !d.IsSoftware() && (!d.SharesHostMemory || d.backend() != vulkanBackend)
}

// listDevices returns the runtime's GPUs. It loads their drivers.
func (r Runtime) listDevices(ctx context.Context) ([]Device, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, listDevicesTimeout, fmt.Errorf("no response within %s", listDevicesTimeout))
	defer cancel()
	r.env = append(slices.Clip(r.env), "LLAMA_ARG_LOG_VERBOSITY=5") // for integratedPattern
	stdout, stderr, err := r.runProbe(ctx, "--list-devices")
	if err != nil {
		return nil, fmt.Errorf("%s --list-devices: %w", serverName, cmp.Or(context.Cause(ctx), err))
	}
	return parseDevices(stdout, stderr), nil
}

func parseDevices(stdout, stderr string) (devices []Device) {
	isIntegrated := map[string]bool{}
	for _, match := range integratedPattern.FindAllStringSubmatch(stderr, -1) {
		isIntegrated["Vulkan"+match[1]] = true
	}
	_, list, _ := strings.Cut(stdout, "Available devices:")
	for _, match := range devicePattern.FindAllStringSubmatch(list, -1) {
		total, _ := strconv.ParseInt(match[3], 10, 32)
		free, _ := strconv.ParseInt(match[4], 10, 32)
		device := Device{Name: match[1], Description: strings.TrimSpace(match[2]), TotalBytes: total << 20, FreeBytes: free << 20}
		device.SharesHostMemory = isIntegrated[device.Name] || strings.HasPrefix(device.Description, "Apple ")
		if device.Name != "BLAS" { // a CPU library
			devices = append(devices, device)
		}
	}
	return devices
}

// DeviceRequest is a parsed value of --device. The zero value is auto.
type DeviceRequest struct {
	CPU   bool
	Names []string
}

// ParseDeviceRequest parses auto, cpu, or device names separated by commas, in any letter case.
func ParseDeviceRequest(value string) (request DeviceRequest, err error) {
	switch strings.ToLower(strings.TrimSpace(value)) {
	case "", DeviceAuto:
		return request, nil
	case DeviceCPU, "none": // the runtime's own name for it
		return DeviceRequest{CPU: true}, nil
	}
	for name := range strings.SplitSeq(value, ",") {
		name = strings.TrimSpace(name)
		isRepeated := slices.ContainsFunc(request.Names, func(other string) bool { return strings.EqualFold(other, name) })
		if name == "" || isRepeated {
			return request, fmt.Errorf("--device %q has an empty or repeated name: expected auto, cpu, or names such as Vulkan0,Vulkan1", value)
		}
		request.Names = append(request.Names, name)
	}
	return request, nil
}

// selectDevices returns the named devices, or for auto the eligible ones of one back end, the
// one with the most free memory first.
func (request DeviceRequest) selectDevices(listed []Device) ([]Device, error) {
	if request.Names == nil {
		eligible := slices.DeleteFunc(slices.Clone(listed), func(d Device) bool { return !d.isAutoSelectable() })
		if len(eligible) == 0 {
			return nil, nil
		}
		backend := eligible[0].backend() // the runtime lists native back ends before Vulkan, which repeats their GPUs
		eligible = slices.DeleteFunc(eligible, func(d Device) bool { return d.backend() != backend })
		slices.SortStableFunc(eligible, func(a, b Device) int { return cmp.Compare(b.FreeBytes, a.FreeBytes) })
		return eligible, nil
	}
	var selected []Device
	for _, name := range request.Names {
		index := slices.IndexFunc(listed, func(d Device) bool { return strings.EqualFold(d.Name, name) })
		if index < 0 {
			choices := []string{DeviceAuto, DeviceCPU}
			for _, d := range listed {
				choices = append(choices, fmt.Sprintf("%s (%s)", d.Name, d.Description))
			}
			return nil, fmt.Errorf("--device %s: %w; expected one of %s", name, ErrUnknownDevice, strings.Join(choices, ", "))
		}
		selected = append(selected, listed[index])
	}
	return selected, nil
}

// JoinDeviceNames returns the value of the runtime's --device flag for devices.
func JoinDeviceNames(devices []Device) string {
	var names []string
	for _, d := range devices {
		names = append(names, d.Name)
	}
	return cmp.Or(strings.Join(names, ","), "none")
}
