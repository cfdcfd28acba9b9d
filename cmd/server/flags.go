package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"net/url"
	"os"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"

	"hearth/internal/handlers"
	"hearth/internal/install"
	"hearth/internal/install/download"
	"hearth/internal/models"
)

// runtimeFlags say where llama-server and models come from.
type runtimeFlags struct {
	LlamaServer   string `type:"path" placeholder:"PATH" help:"The llama-server to run. Default: a supported one on PATH, else one that Hearth installs."`
	RuntimeSource string `default:"auto" enum:"auto,github,debian" help:"Where to install llama-server from: ${enum}."`
	Device        string `default:"auto" help:"Where the model runs: auto, cpu, or GPUs by the runtime's names, such as Vulkan0 or CUDA0,CUDA1."`
	cacheFlag

	foundRuntime   *install.Runtime // set once --llama-server has been checked
	progressOutput io.Writer        // for download progress; nil for os.Stderr
}

type cacheFlag struct {
	CacheDir string `type:"path" placeholder:"DIR" help:"Where the runtime and models are kept. Default: hearth in the user's cache directory."`
}

func (f runtimeFlags) newInstaller() install.Installer {
	output := cmp.Or[io.Writer](f.progressOutput, os.Stderr)
	return install.Installer{
		LlamaServer: f.LlamaServer, CacheDir: f.CacheDir, RuntimeSource: f.RuntimeSource, FoundRuntime: f.foundRuntime,
		OnProgress: download.NewProgressBar(output),
	}
}

// engineFlags say which model to run, and how.
type engineFlags struct {
	Model string `placeholder:"MODEL" help:"${modelHelp} With --engine-url, that server's name for it. Default: ${defaultModel}."`
	runtimeFlags
	ChatTemplate    string      `type:"existingfile" placeholder:"FILE" help:"A Jinja chat template to use instead of the model's."`
	EngineURL       string      `name:"engine-url" placeholder:"URL" help:"The base URL, ending in /v1, of an OpenAI-style server to use instead of llama-server. Its key is read from HEARTH_ENGINE_API_KEY."`
	ContextSize     contextSize `default:"auto" help:"Tokens in a conversation's context window. auto is the largest that the model and an eighth of memory allow, at least 4096; with --engine-url, 4096."`
	Parallel        slotCount   `default:"auto" help:"Conversations that decode at once. auto is ${autoParallel=4 on a GPU with the memory for them, else 2}."`
	Threads         int         `placeholder:"N" help:"CPU threads for the model. Default: one for each core."`
	LlamaArg        []string    `sep:"none" placeholder:"ARG" help:"One more argument for llama-server, as in --llama-arg=--mlock. Repeatable."`
	SkipMemoryCheck bool        `help:"Load the model even if it seems not to fit in memory."`
	CacheBytes      byteSize    `default:"512MiB" help:"Memory for snapshots of the KV cache."`

	snapshots snapshotLocation
}

type serveCommand struct {
	Addr  string   `default:"127.0.0.1:8080" help:"Where to listen. Port 0 picks one."`
	Agent []string `sep:"none" type:"path" placeholder:"PATH" help:"A YAML file of instructions, tools and options, or a directory of them. Repeatable; the first agent is the default. Default: a plain assistant."`

	engineFlags

	MaxSessions  int      `default:"1000" help:"Sessions to hold in memory before the least recently used is evicted. With --data-dir, eviction loses nothing."`
	HistoryBytes byteSize `default:"64MiB" help:"Memory for all sessions and their events."`
	storageFlags

	tokenFlag
	NoAuth        bool     `help:"Ask for no token. On loopback only."`
	AllowOrigin   []string `placeholder:"ORIGIN" help:"A web origin that may call Hearth, such as tauri://localhost. Repeatable."`
	AllowHost     []string `placeholder:"HOST" help:"A Host to serve besides loopback names. Repeatable."`
	ExitWithStdin bool     `help:"Exit when standard input closes, as a sidecar should."`
	LogLevel      string   `default:"info" enum:"debug,info,warn,error" help:"One of ${enum}."`
}

// contextSize is a token count, or 0 for "auto".
type contextSize int

func (s *contextSize) UnmarshalText(text []byte) error {
	value := strings.TrimSpace(string(text))
	n, err := strconv.ParseInt(value, 10, 32)
	if !strings.EqualFold(value, "auto") && (err != nil || n < 128) {
		return fmt.Errorf("%q is neither auto nor a number of tokens, at least 128", text)
	}
	*s = contextSize(n)
	return nil
}

// slotCount is a number of slots, or 0 for "auto".
type slotCount int

func (s *slotCount) UnmarshalText(text []byte) error {
	value := strings.TrimSpace(string(text))
	n, err := strconv.Atoi(value)
	if !strings.EqualFold(value, "auto") && (err != nil || n < 1 || n > 64) {
		return fmt.Errorf("%q is neither auto nor a number from 1 to 64", text)
	}
	*s = slotCount(n)
	return nil
}

// byteSize is a size such as 64MiB, 1GB or 4096.
type byteSize int64

func (b *byteSize) UnmarshalText(text []byte) error {
	n, err := humanize.ParseBytes(strings.TrimSpace(string(text)))
	if err != nil || n > math.MaxInt64/2 {
		return fmt.Errorf("%q is not a size such as 64MiB", text)
	}
	*b = byteSize(n)
	return nil
}

// validateFlags rejects invalid flags, and normalizes the others.
func (c *serveCommand) validateFlags() error {
	c.Addr = strings.TrimSpace(c.Addr)
	host, _, err := net.SplitHostPort(c.Addr)
	switch {
	case err != nil:
		return fmt.Errorf("--addr %q is not HOST:PORT, such as 127.0.0.1:8080", c.Addr)
	case c.NoAuth && !handlers.IsLoopback(host):
		return fmt.Errorf("--no-auth works on loopback only, and %s is open to the network", c.Addr)
	case c.MaxSessions < 1:
		return errors.New("--max-sessions must be at least 1")
	case c.HistoryBytes < 4<<10:
		return errors.New("--history-bytes must be at least 4KiB")
	}
	for i, name := range c.AllowHost {
		if c.AllowHost[i] = strings.TrimSpace(name); c.AllowHost[i] == "" || strings.ContainsAny(name, "/*") {
			return fmt.Errorf("--allow-host %q is not an exact host name, such as hearth.lan", name)
		}
	}
	if host != "" && !net.ParseIP(host).IsUnspecified() {
		c.AllowHost = append(c.AllowHost, host)
	}
	for i, origin := range c.AllowOrigin {
		if c.AllowOrigin[i], err = c.normalizeOrigin(origin); err != nil {
			return err
		}
	}
	return c.validateEngineFlags()
}

func (c *engineFlags) validateEngineFlags() (err error) {
	c.Model = strings.TrimSpace(c.Model)
	if c.Threads < 0 {
		return errors.New("--threads must not be negative")
	}
	if c.EngineURL != "" {
		return nil
	}
	if _, err = install.ParseDeviceRequest(c.Device); err != nil {
		return err
	}
	if _, err = models.ParseReference(c.Model); err != nil || c.LlamaServer == "" {
		return err
	}
	runtime, err := new(c.newInstaller()).FindRuntime(context.Background())
	c.foundRuntime = &runtime
	return err
}

func (c *serveCommand) normalizeOrigin(origin string) (string, error) {
	origin = strings.TrimSuffix(strings.TrimSpace(origin), "/")
	if strings.EqualFold(origin, "null") {
		if c.NoAuth {
			return "", errors.New("--allow-origin null needs a token, because any web page can pose as that origin; drop --no-auth")
		}
		return origin, nil
	}
	if u, err := url.Parse(origin); err != nil || u.Host == "" || !strings.EqualFold(origin, u.Scheme+"://"+u.Host) || strings.Contains(origin, "*") {
		return "", fmt.Errorf("--allow-origin %q is not an exact origin, such as http://localhost:5173", origin)
	}
	return origin, nil
}
