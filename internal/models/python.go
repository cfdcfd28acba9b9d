package models

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"hearth/internal/install/download"
	"hearth/internal/proc"
)

const (
	environmentDirectory = "converter-python"
	pipTorch             = "torch==2.16.*"
	// On Linux, pip's torch does not load without gigabytes of CUDA libraries, so conda-forge's CPU build is preferred.
	// This is its latest release for the Python in .python-version.
	condaTorch = "pytorch=2.10.*=cpu*"
)

var (
	//go:embed converter/requirements.txt
	requirementsFile string
	//go:embed converter/.python-version
	pythonVersionFile string
)

// packageManagerVariables are the prefixes of the variables that configure pip,
// micromamba and their network access.
var packageManagerVariables = []string{"PIP_", "CONDA", "MAMBA", "XDG_", "SSL_CERT_", "REQUESTS_CA_", "CURL_CA_", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY"}

// preparePython returns the interpreter of the converter's private environment,
// which it creates if necessary.
func (s Store) preparePython(ctx context.Context) (string, error) {
	prefix, err := s.Installer.CachePath("tools", environmentDirectory)
	if err != nil {
		return "", err
	}
	reportProgress := func() { s.Installer.ReportProgress(download.Progress{What: download.Converter}) }
	unlock, err := download.Lock(ctx, prefix, reportProgress)
	if err != nil {
		return "", err
	}
	defer unlock()
	python := filepath.Join(prefix, "bin", "python")
	if runtime.GOOS == "windows" {
		python = filepath.Join(prefix, "Scripts", "python.exe")
	}
	stampFile, stamp := filepath.Join(prefix, ".complete"), pipTorch+condaTorch+pythonVersionFile+requirementsFile
	if installed, _ := os.ReadFile(stampFile); string(installed) == stamp && download.FileSize(python) > 0 {
		return python, nil
	}
	reportProgress()
	if err := createEnvironment(ctx, prefix, python); err != nil {
		return "", errors.Join(fmt.Errorf("install the converter: %w", err), os.RemoveAll(prefix))
	}
	return python, os.WriteFile(stampFile, []byte(stamp), 0o644)
}

func createEnvironment(ctx context.Context, prefix, python string) error {
	version := strings.TrimSpace(pythonVersionFile)
	packages := strings.Fields(requirementsFile)
	err := errors.Join(os.RemoveAll(prefix), download.CheckFreeSpace(filepath.Dir(prefix), 4e9))
	if err != nil {
		return err
	}
	err = errors.ErrUnsupported
	if runtime.GOOS == "linux" {
		err = runPackageManager(ctx, "micromamba", "create", "--yes", "--quiet", "--no-pyc", "--prefix", prefix,
			"--override-channels", "--channel", "conda-forge", "python="+version, condaTorch, "pip")
	}
	if err != nil {
		packages = append(packages, pipTorch)
		if err := download.CheckFreeSpace(filepath.Dir(prefix), 9e9); err != nil && runtime.GOOS == "linux" { // CUDA's wheels, and their contents
			return err
		}
		for _, interpreter := range []string{"python3", "python"} {
			if err = errors.Join(os.RemoveAll(prefix), runPackageManager(ctx, interpreter, "-I", "-m", "venv", prefix)); !errors.Is(err, exec.ErrNotFound) {
				break
			}
		}
	}
	if err != nil {
		return fmt.Errorf("%w: converting safetensors needs Python %s or later with venv, or micromamba, on PATH; a GGUF model needs neither", err, version)
	}
	return runPackageManager(ctx, python, slices.Concat([]string{"-I", "-m", "pip", "install", "--quiet", "--no-compile", "--no-cache-dir", "--only-binary", ":all:"}, packages)...)
}

func runPackageManager(ctx context.Context, program string, args ...string) error {
	cmd := exec.Command(program, args...)
	cmd.Env = proc.CleanEnv()
	for _, variable := range os.Environ() {
		if slices.ContainsFunc(packageManagerVariables, func(prefix string) bool { return strings.HasPrefix(strings.ToUpper(variable), prefix) }) {
			cmd.Env = append(cmd.Env, variable)
		}
	}
	_, err := proc.Output(ctx, cmd)
	return err
}
