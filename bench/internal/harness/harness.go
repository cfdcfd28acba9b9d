// Package harness starts the servers that the benchmarks compare, all with the same
// model, template and context size, each on its own loopback port.
package harness

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"time"

	"hearth/bench/internal/chat"
	"hearth/bench/internal/usage"
	"hearth/internal/engine/llama"
	"hearth/internal/install"
	"hearth/internal/install/download"
	"hearth/internal/models"
	"hearth/internal/proc"
	"hearth/test/binary"
)

const startTimeout = 3 * time.Minute

// Harness holds the settings that all servers share. Call Prepare before use.
type Harness struct {
	Model       string
	Template    string
	ContextSize int
	Threads     int
	Device      string
	HearthArgs  string
	LlamaArgs   string

	llamaServerPath, hearthPath, ollamaPath string
	runtime                                 install.Runtime
	devices                                 []install.Device
	usesProfileTemplate                     bool
	tempDirectory                           string
}

// RegisterFlags declares a flag for each setting, with the current Template and ContextSize as defaults.
func (h *Harness) RegisterFlags(flags *flag.FlagSet) {
	flags.StringVar(&h.Model, "model", "", "a name as for Hearth's --model; empty for its default")
	flags.StringVar(&h.Template, "template", h.Template, "a chat template file; empty for the profile's or the model's own")
	flags.IntVar(&h.ContextSize, "context-size", h.ContextSize, "context size of each conversation, in tokens")
	flags.IntVar(&h.Threads, "threads", 0, "threads for every server; 0 for each one's default")
	flags.StringVar(&h.Device, "device", "auto", "as Hearth's --device, for Hearth and llama-server; Ollama selects its own")
	flags.StringVar(&h.HearthArgs, "hearth-args", "", "more arguments for Hearth, separated by spaces")
	flags.StringVar(&h.LlamaArgs, "llama-args", "", "more arguments for the bare llama-server, separated by spaces")
	flags.StringVar(&h.hearthPath, "hearth", "", "the Hearth program; built from this checkout if empty")
	flags.StringVar(&h.llamaServerPath, "llama-server", "", "the runtime for Hearth and the baselines; the one that Hearth finds if empty")
}

// Prepare finds the model and the runtime, and creates a temporary directory that Close removes.
func (h *Harness) Prepare(ctx context.Context) (err error) {
	installer := binary.NewInstaller()
	installer.LlamaServer, installer.OnProgress = h.llamaServerPath, download.NewProgressBar(os.Stderr)
	if h.runtime, err = installer.FindRuntime(ctx); err != nil {
		return err
	}
	request, err := install.ParseDeviceRequest(h.Device)
	if err != nil {
		return err
	}
	if h.runtime, h.devices, err = installer.FindGPUs(ctx, h.runtime, request); err != nil {
		return err
	}
	var metadata models.Metadata
	if h.Model, metadata, err = (models.Store{Installer: &installer}).Open(ctx, h.Model); err != nil {
		return err
	}
	if request.Names == nil {
		h.devices = metadata.TrimDevices(h.devices)
	}
	if h.tempDirectory, err = os.MkdirTemp("", "hearth-bench-"); err != nil {
		return err
	}
	if profileTemplate := models.FindProfile(metadata).ChatTemplate; h.Template == "" && profileTemplate != "" { // the baselines use it too
		h.Template, h.usesProfileTemplate = filepath.Join(h.tempDirectory, "template.jinja"), true
		return os.WriteFile(h.Template, []byte(profileTemplate), 0o600)
	}
	if h.Template != "" {
		if h.Template, err = filepath.Abs(h.Template); err != nil {
			return err
		}
		if _, err := os.Stat(h.Template); err != nil {
			return fmt.Errorf("%w: run from the root of the checkout, or set -template", err)
		}
	}
	return nil
}

// Close removes the temporary directory.
func (h *Harness) Close() { _ = os.RemoveAll(h.tempDirectory) }

// Server is a running server whose model is loaded.
type Server struct {
	URL string
	Pid int
	// Build is the version, with any arguments that the user added.
	Build string
	// Stop ends the server and its children, and waits for them.
	Stop func()
	// LogPath is the file of its output; empty for Hearth.
	LogPath string
	// ReadLog returns the last lines that the server wrote.
	ReadLog func() string
}

// StartLlamaServer starts a bare llama-server with args in addition to the shared settings.
func (h *Harness) StartLlamaServer(ctx context.Context, args ...string) (*Server, error) {
	port, err := findFreePort()
	if err != nil {
		return nil, err
	}
	args = append(args, "--model", h.Model, "--host", "127.0.0.1", "--port", port, "--offline", "--device", install.JoinDeviceNames(h.devices))
	if h.Template != "" {
		args = append(args, "--chat-template-file", h.Template)
	}
	if h.Threads > 0 {
		args = append(args, "--threads", strconv.Itoa(h.Threads))
	}
	s, err := h.startProcess(ctx, h.runtime.Command(append(args, strings.Fields(h.LlamaArgs)...)...), port, "/health")
	if err != nil {
		return nil, err
	}
	var props struct {
		Build string `json:"build_info"`
	}
	if err := getJSON(ctx, s.URL+"/props", &props); err != nil {
		s.Stop()
		return nil, err
	}
	s.Build = strings.TrimSpace("llama-server " + props.Build + " " + h.LlamaArgs)
	return s, nil
}

// SelectTuningFlags returns the flags that Hearth gives the runtime for speed.
func (h *Harness) SelectTuningFlags() []string { return llama.SelectTuningFlags(len(h.devices) > 0) }

// DescribeMachine names the GPU in use, or else the CPU.
func (h *Harness) DescribeMachine() string {
	if len(h.devices) > 0 {
		return fmt.Sprintf("%s (%s)", h.devices[0].Description, install.JoinDeviceNames(h.devices))
	}
	return fmt.Sprintf("%d cores of %s", cmp.Or(h.Threads, runtime.NumCPU()), usage.ReadProcessorName())
}

// startProcess runs cmd and returns once a GET of path succeeds.
func (h *Harness) startProcess(ctx context.Context, cmd *exec.Cmd, port, path string) (*Server, error) {
	log, err := os.CreateTemp(h.tempDirectory, "*.log")
	if err != nil {
		return nil, err
	}
	defer func() { _ = log.Close() }()
	cmd.Stdout, cmd.Stderr = log, log
	p, err := proc.Start(cmd)
	if err != nil {
		return nil, err
	}
	s := &Server{
		URL: "http://127.0.0.1:" + port, Pid: p.Pid(), LogPath: log.Name(),
		Stop: func() { p.Stop(5 * time.Second) },
		ReadLog: func() string {
			text, _ := os.ReadFile(log.Name())
			return selectLastLines(string(text))
		},
	}
	return s, s.waitUntilReady(ctx, func(ctx context.Context) (bool, error) {
		select {
		case <-p.Done():
			return false, errors.Join(errors.New("the server exited"), p.Err())
		default:
			return getJSON(ctx, s.URL+path, nil) == nil, nil
		}
	})
}

// waitUntilReady polls isReady, and stops the server on an error or after startTimeout.
func (s *Server) waitUntilReady(ctx context.Context, isReady func(context.Context) (bool, error)) error {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	for {
		ok, err := isReady(ctx)
		if err = errors.Join(err, ctx.Err()); err != nil {
			s.Stop()
			return fmt.Errorf("wait for %s: %w\n%s", s.URL, err, s.ReadLog())
		}
		if ok {
			return nil
		}
		time.Sleep(20 * time.Millisecond)
	}
}

func getJSON(ctx context.Context, url string, out any) error {
	return chat.DoJSON(ctx, http.MethodGet, url, nil, out)
}

func findFreePort() (string, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	_, port, err := net.SplitHostPort(listener.Addr().String())
	return port, errors.Join(err, listener.Close())
}

func selectLastLines(log string) string {
	lines := strings.Split(strings.TrimSpace(log), "\n")
	return strings.Join(lines[max(0, len(lines)-12):], "\n")
}
