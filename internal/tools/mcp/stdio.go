package mcp

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"hearth/internal/proc"
)

// shutdownTimeout limits each step of a graceful shutdown.
const shutdownTimeout = 300 * time.Millisecond

func dialStdio(config Config) (endpoint, error) {
	cmd := exec.Command(config.Command, config.Args...)
	cmd.Dir = config.Dir
	cmd.Env = proc.CleanEnv()
	for name, value := range config.Env {
		cmd.Env = append(cmd.Env, name+"="+value)
	}
	if _, err := os.Stat(config.Dir); config.Dir != "" && err != nil { // exec would blame the command
		return endpoint{}, fmt.Errorf("cannot start the server: %w; correct its cwd", err)
	}
	processStdin, stdin, err := os.Pipe()
	if err != nil {
		return endpoint{}, err
	}
	stdout, processStdout, err := os.Pipe()
	if err != nil {
		closeAll(processStdin, stdin)
		return endpoint{}, err
	}
	output := new(proc.OutputTail)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = processStdin, processStdout, output
	process, err := proc.Start(cmd)
	closeAll(processStdin, processStdout)
	if err != nil {
		closeAll(stdin, stdout)
		return endpoint{}, fmt.Errorf("cannot start the server: %w; install or build it, or correct its command", err)
	}
	disconnect := func() error {
		defer closeAll(stdout)
		closeAll(stdin)
		select {
		case <-process.Done():
			return process.Err()
		case <-time.After(shutdownTimeout):
			process.Stop(shutdownTimeout)
			return nil
		}
	}
	return endpoint{transport: stdioTransport{stdin, newMessageReader(stdout, output)}, disconnect: disconnect, output: output}, nil
}

// closeAll closes pipes, where the only failure is being closed already.
func closeAll(files ...*os.File) {
	for _, f := range files {
		_ = f.Close()
	}
}

type stdioTransport struct {
	stdin  io.WriteCloser
	stdout io.ReadCloser
}

func (p stdioTransport) Connect(ctx context.Context) (sdk.Connection, error) {
	conn, err := (&sdk.IOTransport{Reader: p.stdout, Writer: p.stdin}).Connect(ctx)
	return stdioConn{conn}, err
}

type stdioConn struct{ sdk.Connection }

// Write closes the connection if the pipe is still full after ctx ends, because a partial message corrupts the stream.
func (c stdioConn) Write(ctx context.Context, msg jsonrpc.Message) error {
	written := make(chan struct{})
	defer close(written)
	defer context.AfterFunc(ctx, func() {
		select {
		case <-written:
		case <-time.After(shutdownTimeout):
			_ = c.Close() // the blocked Write reports it
		}
	})()
	return c.Connection.Write(ctx, msg)
}
