package llama

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"hearth/internal/engine/marker"
	"hearth/internal/engine/openaichat"
	"hearth/internal/install"
	"hearth/internal/proc"
)

const (
	loadTimeout = 10 * time.Minute
	// The runtime answers /health from its own threads however busy the model
	// is, so no response for this long means that the process is frozen.
	healthTimeout = 4 * time.Second
	// requestTimeout bounds one chunk of prefill, or the wait for one token.
	requestTimeout = 2 * time.Minute
)

// gpuLoadTimeout is a variable for tests.
var gpuLoadTimeout = time.Minute

// buildArguments returns the runtime's command line.
func buildArguments(c Config, model modelFile, directory, slotDirectory string, flags []string) []string {
	args := []string{
		"--model", model.path, "--host", filepath.Join(directory, socketName), "--slot-save-path", slotDirectory,
		"--ctx-size", strconv.Itoa(c.ContextSize * c.Parallel), "--parallel", strconv.Itoa(c.Parallel),
		"--offline", "--no-webui", "--jinja", "--no-slots",
		// Its own prompt cache keeps copies that erasing a slot does not reach.
		"--cache-ram", "0",
		"--log-verbosity", "1", "--log-colors", "off",
	}
	if c.Threads > 0 {
		args = append(args, "--threads", strconv.Itoa(c.Threads))
	}
	return slices.Concat(args, flags, c.ExtraArgs)
}

const socketName = "llama.sock"

// startRuntimeProcess starts the runtime on a private socket and waits until it serves.
func startRuntimeProcess(ctx context.Context, config Config, runtime install.Runtime, model modelFile, devices []install.Device, flags []string) (*runtimeProcess, error) {
	_ = os.MkdirAll(os.TempDir(), 0o700)          // it may have been removed; MkdirTemp reports a failure
	directory, err := os.MkdirTemp("", "hearth-") // mode 0700
	if err != nil {
		return nil, fmt.Errorf("create a directory for the runtime's socket: %w", err)
	}
	socket := &socket{path: filepath.Join(directory, socketName)}
	if len(socket.path) > 100 {
		_ = os.Remove(directory) // empty
		return nil, fmt.Errorf("the temporary directory %s is too long a path for a socket; set TMPDIR to a shorter one", os.TempDir())
	}
	deviceFlags := slices.Concat(flags, config.ExtraArgs)
	if template := patchTemplate(cmp.Or(model.templateOverride, model.metadata.ChatTemplate)); template != model.metadata.ChatTemplate {
		path := filepath.Join(directory, "template.jinja")
		if err := os.WriteFile(path, []byte(template), 0o600); err != nil {
			return nil, errors.Join(err, os.RemoveAll(directory))
		}
		defer func() { _ = os.Remove(path) }() // the runtime reads it only at start
		flags = slices.Concat(flags, []string{"--chat-template-file", path})
	}
	snapshots, slotDirectory := config.openSnapshotTransport(directory, model), directory
	if snapshots != nil {
		slotDirectory = snapshots.getDirectory()
	}
	output := new(proc.OutputTail)
	cmd := runtime.Command(buildArguments(config, model, directory, slotDirectory, flags)...)
	cmd.Stderr = output
	process, err := proc.Start(cmd, directory)
	if snapshots != nil {
		go func() {
			if process != nil {
				<-process.Done()
			}
			snapshots.close()
		}()
	}
	if err != nil {
		return nil, fmt.Errorf("start llama-server: %w", err)
	}
	transport := &http.Transport{
		DialContext: socket.dial,
		// The runtime closes idle connections, which would race with a request.
		DisableKeepAlives: true,
	}
	c := &runtimeProcess{
		build: runtime.Version, flags: deviceFlags, onGPU: len(devices) > 0, slotCount: config.Parallel,
		process: process, directory: directory, socket: socket, transport: snapshots, contextSize: config.ContextSize, escaper: marker.NewEscaper(nil),
		client:        openaichat.Client{HTTP: &http.Client{Transport: transport}, BaseURL: "http://localhost", IdleTimeout: requestTimeout},
		bytesPerToken: model.metadata.KVBytesPerToken, needsCheckpoints: model.metadata.NeedsCheckpoints,
	}
	if err = c.waitUntilHealthy(ctx, computeLoadTimeout(model, devices), output); err == nil {
		socket.pinUntilDone(process.Done())
		err = c.inspectModel(ctx, model)
	}
	if err != nil {
		process.Stop(0)
		return nil, err
	}
	output.Stop(0, nil)
	return c, nil
}

// computeLoadTimeout is shorter on a GPU, where a hung driver delays the fallback to the CPU. It allows
// a minute for compiling shaders, and a slow disk.
func computeLoadTimeout(model modelFile, devices []install.Device) time.Duration {
	const minReadBytesPerSecond = 30 << 20
	if len(devices) == 0 || devices[0].IsSoftware() {
		return loadTimeout
	}
	return min(gpuLoadTimeout+time.Duration(model.metadata.WeightBytes/minReadBytesPerSecond)*time.Second, loadTimeout)
}

func (c *runtimeProcess) waitUntilHealthy(ctx context.Context, timeout time.Duration, output *proc.OutputTail) error {
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, fmt.Errorf("llama-server did not load the model within %s", timeout))
	defer cancel()
	for c.checkHealth(ctx) != nil {
		select {
		case <-c.process.Done():
			return fmt.Errorf("llama-server stopped while loading the model (%w): %s", cmp.Or(c.process.Err(), errors.New("exit status 0")), readStartupOutput(output))
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(20 * time.Millisecond):
		}
	}
	return nil
}

func (c *runtimeProcess) checkHealth(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, healthTimeout)
	defer cancel()
	return c.client.DoJSON(ctx, "/health", nil, nil)
}

// startWatchdog kills the process if it is frozen at any time before stop is called. That ends
// every request to it and frees its state. It runs only during requests, so an idle runtime uses
// no CPU.
func (c *runtimeProcess) startWatchdog() (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan struct{})
	timer := time.AfterFunc(time.Second, func() {
		defer close(done)
		for ctx.Err() == nil {
			started := time.Now()
			if c.checkHealth(ctx) != nil && time.Since(started) >= healthTimeout && ctx.Err() == nil {
				c.process.Stop(0)
			}
			select {
			case <-ctx.Done():
			case <-time.After(time.Second):
			}
		}
	})
	return func() {
		if cancel(); !timer.Stop() {
			<-done
		}
	}
}

// readStartupOutput ends the capture of the runtime's output, and returns its end as one line.
func readStartupOutput(output *proc.OutputTail) string {
	const maxBytes = 800
	return cmp.Or(strings.Join(strings.Fields(output.Stop(maxBytes, nil)), " "), "no output")
}
