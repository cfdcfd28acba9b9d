package llama

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"hearth/internal/apierror"
	"hearth/internal/install"
	"hearth/internal/models"
)

// launchOnDevice starts the runtime on the GPUs that Config.Device selects. It uses the CPU if there
// are none, if they fail now, or if they have failed since the model was last unloaded.
func (e *Engine) launchOnDevice(ctx context.Context, config Config, base install.Runtime, model modelFile) (*runtimeProcess, error) {
	request, err := install.ParseDeviceRequest(config.Device)
	if err != nil {
		return nil, err
	}
	gpuFailure := e.launch.gpuFailure
	if gpuFailure == nil {
		c, err := e.launchOnGPUs(ctx, config, base, model, request)
		isMisnamed := errors.Is(err, install.ErrUnknownDevice) && !e.launch.hasUsedGPU
		if c != nil || isMisnamed || ctx.Err() != nil {
			return c, cmp.Or(err, ctx.Err())
		}
		gpuFailure = err
	}
	c, err := e.launchOn(ctx, config, base.WithoutGPUs(), model, nil)
	if err == nil && gpuFailure != nil { // a model that fails on the CPU too is not the driver's fault
		e.launch.gpuFailure = gpuFailure
		e.config.Log.Warn().Err(gpuFailure).Msg("the GPU is unavailable; the model runs on the CPU")
		e.updateState(func() {
			e.status.DeviceWarning = fmt.Sprintf("The GPU is unavailable, so the model runs on the CPU: %v.", gpuFailure)
		})
	}
	return c, err
}

// launchOnGPUs returns no process and no error if request selects no GPU.
func (e *Engine) launchOnGPUs(ctx context.Context, config Config, base install.Runtime, model modelFile, request install.DeviceRequest) (*runtimeProcess, error) {
	runtime, devices, err := config.Installer.FindGPUs(ctx, base, request)
	if len(devices) == 0 {
		return nil, err
	}
	if request.Names == nil {
		devices = model.metadata.TrimDevices(devices)
	}
	c, err := e.launchOn(ctx, config, runtime, model, devices)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", install.JoinDeviceNames(devices), err)
	}
	e.launch.hasUsedGPU = true
	return c, nil
}

// recordExit notes why c has ended: crash is nil after an unload, which gives a failed GPU another try.
func (s *launchState) recordExit(c *runtimeProcess, crash error) {
	switch {
	case crash == nil:
		s.gpuFailure = nil
	case c.onGPU && !c.socket.wasUnlinked.Load():
		s.gpuFailure = fmt.Errorf("the runtime crashed or hung on it (%s)", strings.ReplaceAll(crash.Error(), "\n", ": "))
	}
}

// computeErrorPattern matches the start of llama-server's error for a failed back end, after which
// it keeps running.
var computeErrorPattern = regexp.MustCompile(`^The engine [^:]*: ((pre_|post_)?decode\(\) failed: )?(Compute error|vk::)`)

// isGPUFailure reports whether err, of a request with context ctx, shows a lost or hung GPU. The
// runtime still answers /health then.
func (c *runtimeProcess) isGPUFailure(ctx context.Context, err error) bool {
	failure, ok := errors.AsType[*apierror.Error](err)
	if !c.onGPU || !ok || failure.Code != apierror.EngineFailed {
		return false
	}
	isTimeout := errors.Is(context.Cause(ctx), errRequestTimeout) || strings.HasPrefix(failure.Detail, "The engine sent nothing for ")
	return isTimeout || computeErrorPattern.MatchString(failure.Detail)
}

// chooseCapacity fills in the context size and the slot count that config leaves automatic. They are
// chosen once for each set of devices, so that sessions still fit after a restart of the runtime.
func (s *launchState) chooseCapacity(config Config, model models.Metadata, memory models.Memory, devices string) models.Capacity {
	if s.capacity.SlotCount == 0 || s.devices != devices {
		s.capacity = model.ChooseCapacity(memory, models.Capacity{ContextSize: config.ContextSize, SlotCount: config.Parallel})
		s.devices = devices
	}
	return s.capacity
}
