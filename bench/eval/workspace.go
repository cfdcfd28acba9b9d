package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"hearth/internal/eval"
	"hearth/internal/install"
	"hearth/internal/install/download"
	"hearth/internal/tools/mcp"
)

const mcpServerVersion = "2026.8.31"

// attachWorkspace gives suite the reference filesystem and memory servers, on a
// copy of the directory beside its file: workspace/ for workspace.cases.yaml. The
// copy's path is constant, because results hold it and so affect the reply cache.
func attachWorkspace(ctx context.Context, installer *install.Installer, suite *eval.Suite) (unlock func(), err error) {
	directory, err := installer.CachePath("eval")
	if err != nil {
		return nil, err
	}
	filesDirectory, memoryPath := filepath.Join(directory, "files"), filepath.Join(directory, "memory.jsonl")
	if unlock, err = download.Lock(ctx, filesDirectory, func() {}); err != nil {
		return nil, err
	}
	fixture := strings.TrimSuffix(suite.File.Path, ".cases.yaml")
	suite.ResetState = func(context.Context) error {
		memory, err := os.ReadFile(filepath.Join(fixture, "memory.jsonl"))
		if err = errors.Join(err, os.RemoveAll(filesDirectory)); err != nil {
			return err
		}
		return errors.Join(os.WriteFile(memoryPath, memory, 0o600), os.CopyFS(filesDirectory, os.DirFS(filepath.Join(fixture, "files"))))
	}
	filesystemScript, filesystemErr := installServer(ctx, directory, "filesystem")
	memoryScript, memoryErr := installServer(ctx, directory, "memory")
	if err := errors.Join(filesystemErr, memoryErr, suite.ResetState(ctx)); err != nil {
		unlock()
		return nil, err
	}
	suite.Agent.MCPServers = []mcp.Config{
		{Name: "files", Command: "node", Args: []string{filesystemScript, filesDirectory}},
		{Name: "memory", Command: "node", Args: []string{memoryScript}, Env: map[string]string{"MEMORY_FILE_PATH": memoryPath}},
	}
	return unlock, nil
}

// installServer installs a reference server with npm unless it is in the cache, and returns the path of its script.
func installServer(ctx context.Context, directory, name string) (string, error) {
	packageName, prefix := "@modelcontextprotocol/server-"+name, filepath.Join(directory, "npm", name+"-"+mcpServerVersion)
	script := filepath.Join(prefix, "node_modules", packageName, "dist", "index.js")
	if _, err := os.Stat(filepath.Join(prefix, "package-lock.json")); err == nil { // npm writes it last
		return script, nil
	}
	return script, runProgram(ctx, "npm", "install", "--prefix", prefix, "--ignore-scripts", "--no-audit", "--no-fund", packageName+"@"+mcpServerVersion)
}

func runProgram(ctx context.Context, program string, args ...string) error {
	if output, err := exec.CommandContext(ctx, program, args...).CombinedOutput(); err != nil {
		return fmt.Errorf("%s %s: %w\n%s", program, strings.Join(args, " "), err, output)
	}
	return nil
}
