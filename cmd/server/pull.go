package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"hearth/internal/install"
	"hearth/internal/models"
)

type pullCommand struct {
	Model string `arg:"" optional:"" env:"HEARTH_MODEL" help:"${modelHelp} Default: ${defaultModel}."`
	runtimeFlags
	RuntimeOnly bool `xor:"mode" help:"Fetch no model."`
	Check       bool `xor:"mode" help:"Only check that the model is available. The exit status is 3 if the hub rejects it."`
}

// Run prints the path of what it has fetched: the model, or else the runtime.
func (c pullCommand) Run() error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	reference, err := models.ParseReference(c.Model)
	if err != nil && !c.RuntimeOnly {
		return err
	}
	store := models.Store{Installer: new(c.newInstaller())}
	if c.Check {
		store.Installer.OnProgress = nil
		return store.Check(ctx, reference)
	}
	runtime, err := store.Installer.FindRuntime(ctx)
	path := runtime.Path
	if err == nil {
		err = c.pullGPURuntime(ctx, store.Installer, runtime)
	}
	if err == nil && !c.RuntimeOnly {
		path, _, err = store.Open(ctx, c.Model)
	}
	if ctx.Err() != nil {
		return errors.New("interrupted; run the same command again to resume")
	}
	if err == nil {
		_, err = fmt.Println(path)
	}
	return err
}

// pullGPURuntime installs the build that --device needs. With auto a failure is only a warning, since
// the server would use the CPU.
func (c pullCommand) pullGPURuntime(ctx context.Context, installer *install.Installer, base install.Runtime) error {
	request, err := install.ParseDeviceRequest(c.Device)
	if err != nil {
		return err
	}
	installer.RetryFailedInstalls = true
	_, _, err = installer.FindGPUs(ctx, base, request)
	if err != nil && request.Names == nil {
		fmt.Fprintln(os.Stderr, "hearth: warning: the GPU is unavailable:", err)
		return nil
	}
	return err
}
