//go:build unix

package llama

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"hearth/internal/engine"
	"hearth/test/binary"
	"hearth/test/testutil"
)

// fakeGPUScript lists one GPU and runs the real runtime on the CPU. Its arguments are the shell
// commands for --list-devices and for a start on that GPU, and the real runtime's directory and command.
const fakeGPUScript = `#!/bin/sh
if [ "$1" = --list-devices ]; then
	%s
	printf 'Available devices:\n  Vulkan0: Test GPU (8192 MiB, 8000 MiB free)\n'
	exit
fi
for argument; do
	shift
	if [ "$argument" = Vulkan0 ]; then
		%s
		argument=none
	fi
	set -- "$@" "$argument"
done
cd '%s' && exec '%s' "$@"
`

func installFakeGPU(t *testing.T, onList, onStart string) {
	command := testutil.Must(new(binary.NewInstaller()).FindRuntime(t.Context()))(t).Command()
	path := filepath.Join(t.TempDir(), "llama-server")
	script := fmt.Sprintf(fakeGPUScript, onList, onStart, command.Dir, strings.Join(command.Args, "' '"))
	testutil.RequireNoError(t, os.WriteFile(path, []byte(script), 0o755))
	t.Setenv("HEARTH_LLAMA_SERVER", path)
}

func assertDevice(t *testing.T, e *Engine, expectedDevice, expectedWarning string) {
	t.Helper()
	mustGenerate(t, e, newChatRequest("a", "Hi."), 1)
	status := e.Status()
	if status.Device != expectedDevice || !strings.Contains(status.DeviceWarning, expectedWarning) || (status.DeviceWarning == "") != (expectedWarning == "") {
		t.Errorf("device %q with warning %q, expected %q with %q", status.Device, status.DeviceWarning, expectedDevice, expectedWarning)
	}
}

func TestGPUFailureAtStartFallsBackToTheCPU(t *testing.T) {
	defer func(timeout time.Duration) { gpuLoadTimeout = timeout }(gpuLoadTimeout)
	for _, c := range []struct{ name, onList, onStart, expectedWarning string }{
		{"crash in the device list", "kill -SEGV $$", "", "--list-devices"},
		{"error while loading", "", "echo ErrorOutOfDeviceMemory >&2; exit 1", "ErrorOutOfDeviceMemory"},
		{"hang while loading", "", "exec sleep 60", "did not load the model"},
	} {
		t.Run(c.name, func(t *testing.T) {
			if strings.HasPrefix(c.name, "hang") {
				gpuLoadTimeout = -3900 * time.Millisecond // the test model's weights add 4 s
			}
			installFakeGPU(t, c.onList, c.onStart)
			assertDevice(t, startEngine(t, Config{}), "cpu", c.expectedWarning)
		})
	}
}

// faultyTransport answers /health from the runtime and all other requests with respond, as a
// runtime with a failed GPU does.
type faultyTransport struct {
	http.RoundTripper
	respond func(*http.Request) (*http.Response, error)
}

func (f faultyTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.URL.Path == "/health" {
		return f.RoundTripper.RoundTrip(r)
	}
	return f.respond(r)
}

func TestGPUFailureInATurnFallsBackUntilAnUnload(t *testing.T) {
	installFakeGPU(t, "", "")
	e := startEngine(t, Config{})
	for name, respond := range map[string]func(*runtimeProcess, *http.Request) (*http.Response, error){
		"crash": func(c *runtimeProcess, _ *http.Request) (*http.Response, error) {
			c.process.Stop(0)
			return nil, io.ErrUnexpectedEOF
		},
		"lost device": func(*runtimeProcess, *http.Request) (*http.Response, error) {
			body := `{"error":{"message":"decode() failed: vk::Queue::submit: ErrorDeviceLost"}}`
			return &http.Response{StatusCode: http.StatusInternalServerError, Status: "500", Body: io.NopCloser(strings.NewReader(body))}, nil
		},
		"hang": func(_ *runtimeProcess, r *http.Request) (*http.Response, error) {
			<-r.Context().Done()
			return nil, context.Cause(r.Context())
		},
	} {
		testutil.RequireNoError(t, e.WaitUntilReady(t.Context(), true, nil))
		if status := e.Status(); status.Device != "Vulkan0" || status.DeviceDescription != "Test GPU" || status.DeviceWarning != "" {
			t.Fatalf("before the %s, the status is %+v", name, status)
		}
		p := e.currentPool()
		c := p.runtime
		c.client.IdleTimeout = 100 * time.Millisecond
		c.client.HTTP.Transport = faultyTransport{c.client.HTTP.Transport, func(r *http.Request) (*http.Response, error) { return respond(c, r) }}
		_, _, _ = generateText(t.Context(), e, newChatRequest("a", "Hi."), 1) // it fails, or is retried on the CPU
		waitUntil(t, "the pool is closed", func() bool { return !p.isOpen() })
		assertDevice(t, e, "cpu", "crashed or hung")
		testutil.RequireNoError(t, e.Trim(t.Context(), true))
	}
}

func TestUnknownDeviceFailsWithTheChoices(t *testing.T) {
	installFakeGPU(t, "", "")
	e := Start(Config{Model: binary.TestModel(t), Installer: binary.NewInstaller(), Device: "CUDA0"})
	defer e.Close()
	testutil.AssertError(t, e.WaitUntilReady(t.Context(), true, nil), "--device CUDA0", "cpu, Vulkan0 (Test GPU)")
	if state := e.Status().State; state != engine.StateFailed {
		t.Errorf("the state is %s, expected failed", state)
	}
}
