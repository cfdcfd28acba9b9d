package harness

import (
	"context"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"hearth/api"
	"hearth/bench/internal/chat"
	hearth "hearth/sdk/go"
	"hearth/test/binary"
)

// Hearth is a running Hearth whose model is ready.
type Hearth struct {
	Server
	Client *hearth.Client
	// ListenLatency and ReadyLatency are the times from the start of the process to its
	// ready line and to a ready model.
	ListenLatency, ReadyLatency time.Duration
}

// BuildHearth compiles Hearth unless that is done or -hearth names a program.
// Calling it early keeps compilation out of the measurements.
func (h *Harness) BuildHearth() (err error) {
	if h.hearthPath == "" {
		h.hearthPath, err = binary.Build("./cmd/server")
	}
	return err
}

// StartHearth starts Hearth with instructions in its agent file.
func (h *Harness) StartHearth(ctx context.Context, instructions string) (*Hearth, error) {
	return h.StartHearthAgent(ctx, map[string]any{"instructions": instructions, "maxTurns": chat.MaxModelCalls})
}

// StartHearthAgent starts Hearth with the given keys in its agent file.
func (h *Harness) StartHearthAgent(ctx context.Context, keys map[string]any) (*Hearth, error) {
	if err := h.BuildHearth(); err != nil {
		return nil, err
	}
	agent, err := json.Marshal(keys) // JSON is YAML
	if err != nil {
		return nil, err
	}
	// Hearth reloads a file that changes, so each content has its own.
	agentFile := filepath.Join(h.tempDirectory, fmt.Sprintf("agent-%x.yaml", crc32.ChecksumIEEE(agent)))
	if err := os.WriteFile(agentFile, agent, 0o600); err != nil {
		return nil, err
	}
	args := []string{"--model", h.Model, "--agent", agentFile, "--context-size", strconv.Itoa(h.ContextSize)}
	if h.Device != "" {
		args = append(args, "--device", h.Device)
	}
	if h.Template != "" && !h.usesProfileTemplate { // with the flag, Hearth would ignore parts of the profile
		args = append(args, "--chat-template", h.Template)
	}
	if h.Threads > 0 {
		args = append(args, "--threads", strconv.Itoa(h.Threads))
	}
	if h.llamaServerPath != "" {
		args = append(args, "--llama-server", h.llamaServerPath)
	}

	start := time.Now()
	process, err := binary.Start(h.hearthPath, nil, append(args, strings.Fields(h.HearthArgs)...)...)
	if err != nil {
		return nil, err
	}
	server := &Hearth{ListenLatency: time.Since(start)}
	server.Server = Server{URL: process.URL, Pid: process.Pid, Stop: process.Stop, ReadLog: func() string { return selectLastLines(process.Stderr()) }}
	if server.Client, err = hearth.New(process.URL, process.Token); err != nil {
		process.Stop()
		return nil, err
	}
	err = server.waitUntilReady(ctx, func(ctx context.Context) (bool, error) {
		status, err := server.Client.Status(ctx)
		if status.Model.State == api.ModelStatusStateFailed {
			err = fmt.Errorf("/status reports model.state %q", status.Model.State)
		}
		server.Build = strings.TrimSpace("Hearth " + status.Version + " " + h.HearthArgs)
		return status.Model.State == api.ModelStatusStateReady, err
	})
	server.ReadyLatency = time.Since(start)
	return server, err
}
