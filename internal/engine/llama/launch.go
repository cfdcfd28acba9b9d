package llama

import (
	"context"
	"fmt"
	"os"
	"runtime/debug"
	"slices"
	"strings"

	"golang.org/x/sys/cpu"

	"hearth/internal/engine"
	"hearth/internal/install"
	"hearth/internal/install/download"
	"hearth/internal/models"
)

// modelFile is a GGUF file and what is known about it.
type modelFile struct {
	path     string
	metadata models.Metadata
	profile  models.Profile
	// templateOverride is the Jinja source from --chat-template or the profile.
	// If it is empty, metadata.ChatTemplate applies.
	templateOverride string
}

// launchState is what one launch of the runtime passes to the next.
type launchState struct {
	capacity models.Capacity // zero until chosen
	devices  string          // those for which capacity was chosen
	// gpuFailure keeps the runtime on the CPU while it is not nil.
	gpuFailure error
	hasUsedGPU bool
}

// launchRuntime finds or fetches the runtime and the model, and starts the runtime process.
func (e *Engine) launchRuntime(ctx context.Context) (*runtimeProcess, error) {
	config := e.config
	config.Installer.OnProgress = func(p download.Progress) {
		e.mu.Lock()
		e.status.State, e.status.Download = engine.StateDownloading, engine.Download(p)
		e.mu.Unlock()
		e.config.Installer.ReportProgress(p)
	}
	runtime, err := config.Installer.FindRuntime(ctx)
	if err != nil {
		return nil, err
	}
	e.updateState(func() { e.status.Runtime = runtime.Source })
	model, err := fetchModel(ctx, config)
	if err != nil {
		return nil, err
	}
	debug.FreeOSMemory() // the parsed vocabulary, tens of megabytes, would stay until the next collection
	return e.launchOnDevice(ctx, config, runtime, model)
}

// launchOn starts runtime on devices, or on the CPU if there are none.
func (e *Engine) launchOn(ctx context.Context, config Config, runtime install.Runtime, model modelFile, devices []install.Device) (*runtimeProcess, error) {
	memory, deviceNames := models.MeasureMemory(devices), install.JoinDeviceNames(devices)
	capacity := e.launch.chooseCapacity(config, model.metadata, memory, deviceNames)
	config.ContextSize, config.Parallel = capacity.ContextSize, capacity.SlotCount
	e.updateState(func() {
		s := &e.status
		s.State, s.Download, s.ContextSize, s.ContextSizePending = engine.StateLoading, engine.Download{}, config.ContextSize, false
		s.Device, s.DeviceDescription, s.DeviceWarning = install.DeviceCPU, "", ""
		if len(devices) > 0 {
			s.Device, s.DeviceDescription = deviceNames, devices[0].Description
		}
	})
	if err := model.metadata.CheckMemory(memory, config.ContextSize, config.Parallel); err != nil && !config.SkipMemoryCheck {
		return nil, err
	}
	// Each chunk of prefill adds a checkpoint of many megabytes, and only the last few are used.
	flags := append(model.profile.RuntimeArgs(), "--ctx-checkpoints", "4", "--device", deviceNames)
	tuning := SelectTuningFlags(len(devices) > 0)
	c, err := startRuntimeProcess(ctx, config, runtime, model, devices, slices.Concat(flags, tuning))
	if err != nil && tuning != nil && ctx.Err() == nil { // not every model's shape supports them
		c, err = startRuntimeProcess(ctx, config, runtime, model, devices, flags)
	}
	return c, err
}

func fetchModel(ctx context.Context, config Config) (model modelFile, err error) {
	if model.path, model.metadata, err = (models.Store{Installer: &config.Installer}).Open(ctx, config.Model); err != nil {
		return model, err
	}
	model.profile = models.FindProfile(model.metadata)
	model.templateOverride = model.profile.ChatTemplate
	if config.ChatTemplate != "" {
		model.templateOverride, err = readTemplateFile(config.ChatTemplate)
	}
	return model, err
}

func readTemplateFile(path string) (string, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return "", fmt.Errorf("--chat-template: %w", err)
	}
	source := strings.TrimPrefix(string(data), "\uFEFF") // it would start every prompt
	if strings.TrimSpace(source) == "" {
		return "", fmt.Errorf("--chat-template %s is empty", path)
	}
	return source, nil
}

// SelectTuningFlags returns the fastest flags for a GPU or the CPU. On a GPU the runtime's defaults
// apply: flash attention where it is supported, and as many layers as fit in its memory.
// docs/performance.md has the measurements.
func SelectTuningFlags(onGPU bool) []string {
	if onGPU {
		return nil
	}
	flags := []string{
		// On a CPU flash attention wins only on batches of 64 tokens and more, and a
		// cached conversation's are smaller. Without it only the keys can be quantized.
		"--flash-attn", "off", "--cache-type-k", "q8_0",
		// No chunk of prefill gains from more, and the compute buffer grows with it.
		"--ubatch-size", "128",
	}
	if cpu.X86.HasAVX512BF16 { // it multiplies these as they are, and has to widen f16 first
		flags = append(flags, "--cache-type-v", "bf16")
	}
	return flags
}
