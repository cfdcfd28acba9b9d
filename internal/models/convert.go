package models

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"hearth/internal/install"
	"hearth/internal/install/download"
	"hearth/internal/models/hub"
	"hearth/internal/proc"
)

// stagingSuffix marks the directory that holds a conversion's intermediate files.
const stagingSuffix = ".staging"

var (
	// converterTypes are written by the converter itself.
	converterTypes = []string{"Q8_0", "F16", "BF16", "F32"}
	// quantizerTypes are those of llama-quantize that need no importance matrix.
	quantizerTypes = []string{"Q2_K", "Q3_K_S", "Q3_K_M", "Q3_K_L", "IQ4_XS", "IQ4_NL", "Q4_0", "Q4_1", "Q4_K_S", "Q4_K_M", "Q5_0", "Q5_1", "Q5_K_S", "Q5_K_M", "Q6_K"}

	converterProgress = regexp.MustCompile(`Writing: +(\d+)%`)
	quantizerProgress = regexp.MustCompile(`\[ *(\d+)/ *(\d+)\]`)

	//go:embed converter/launch.py
	launcher string
)

// convertModel writes p's safetensors to destination as GGUF. The caller holds
// destination's lock. After an interruption it resumes the download, and does
// not repeat a conversion that only remains to be quantized.
func (s Store) convertModel(ctx context.Context, client *hub.Client, r Reference, p fetchPlan, destination string) error {
	staging := destination + stagingSuffix
	converted, output := filepath.Join(staging, p.hashFiles()+".gguf"), filepath.Join(staging, "output.gguf")
	defer func() { _ = os.Remove(output) }()
	needsQuantizer, outputType := slices.Contains(quantizerTypes, p.quantization), strings.ToLower(p.quantization)
	var quantizer install.Runtime
	var err error
	if needsQuantizer {
		outputType = "auto" // the weights' own 16-bit type
		if quantizer, err = s.Installer.FindQuantizer(ctx); err != nil {
			return err
		}
	}
	if download.FileSize(converted) == 0 {
		if err := s.convertWeights(ctx, client, r, p, outputType, output); err != nil {
			return err
		}
		if err := errors.Join(os.Rename(output, converted), os.RemoveAll(filepath.Join(staging, "source"))); err != nil {
			return err
		}
	}
	result := converted
	if needsQuantizer {
		result = output
		cmd := quantizer.Command(converted, output, p.quantization)
		if err := s.runWithProgress(ctx, cmd, download.Quantization, quantizerProgress, p.sumSizes()); err != nil {
			return fmt.Errorf("quantize %s: %w", r, err)
		}
	}
	if _, err := ReadMetadata(result); err != nil {
		return errors.Join(err, os.RemoveAll(staging))
	}
	if err := errors.Join(syncFile(result), os.Rename(result, destination)); err != nil {
		return download.WrapDiskError(err)
	}
	if r.localPath != "" { // the conversions of the directory's earlier weights
		err = removeEntries(filepath.Dir(destination), func(name string) bool {
			return strings.Contains(name, "-"+p.quantization+".gguf") && !strings.HasPrefix(name, filepath.Base(destination))
		})
	}
	return errors.Join(err, os.RemoveAll(staging))
}

// removeEntries removes the files and subdirectories of directory whose names match.
func removeEntries(directory string, matches func(name string) bool) (err error) {
	entries, _ := os.ReadDir(directory) // it may not exist
	for _, entry := range entries {
		if matches(entry.Name()) {
			err = errors.Join(err, os.RemoveAll(filepath.Join(directory, entry.Name())))
		}
	}
	return err
}

// convertWeights downloads p's files, unless they are local, and runs the converter on them.
func (s Store) convertWeights(ctx context.Context, client *hub.Client, r Reference, p fetchPlan, outputType, output string) error {
	staging := filepath.Dir(output)
	source, name := r.localPath, filepath.Base(r.localPath)
	// The peak is the source and one file of its size, or that file and its quantization.
	required := p.sumSizes() * 3 / 2
	if source == "" {
		source, name = filepath.Join(staging, "source"), path.Base(p.repository.ID)
		required = p.sumSizes() + p.countMissingBytes(source)
	}
	if outputType == "f32" {
		required += p.sumSizes()
	}
	if err := os.MkdirAll(staging, 0o755); err != nil {
		return download.WrapDiskError(err)
	}
	if err := download.CheckFreeSpace(staging, required); err != nil {
		return err
	}
	// The tools come first, so that their absence is reported before a long download.
	converter, err := s.Installer.FindConverter(ctx)
	if err != nil {
		return err
	}
	python, err := s.preparePython(ctx)
	if err == nil {
		err = download.CheckFreeSpace(staging, required) // the tools have used some
	}
	if err == nil && r.localPath == "" {
		isOutdated := func(name string) bool {
			return !slices.ContainsFunc(p.files, func(f hub.File) bool { return path.Base(f.Path) == strings.TrimSuffix(name, download.PartSuffix) })
		}
		err = errors.Join(removeEntries(source, isOutdated), s.downloadFiles(ctx, client, p, source))
	}
	if err != nil {
		return err
	}
	cmd := newConverterCommand(python, converter, staging, source, "--outtype", outputType, "--outfile", output, "--model-name="+name)
	if err := s.runWithProgress(ctx, cmd, download.Conversion, converterProgress, p.sumSizes()); err != nil {
		return fmt.Errorf("convert %s: %w", r, err)
	}
	return nil
}

// newConverterCommand runs the converter offline, without a token, and in Python's
// isolated mode, in which neither the working directory nor the model's is importable.
func newConverterCommand(python string, converter install.Converter, directory string, args ...string) *exec.Cmd {
	modulePaths := strings.Join(converter.ModulePaths, string(os.PathListSeparator))
	cmd := exec.Command(python, slices.Concat([]string{"-I", "-X", "utf8", "-c", launcher, modulePaths, converter.Script}, args)...)
	cmd.Dir = directory
	cmd.Env = append(proc.CleanEnv(), "HF_HUB_OFFLINE=1", "HF_HOME="+filepath.Join(directory, "hub"))
	return cmd
}

// runWithProgress reports the fraction that pattern finds in cmd's standard
// error, as a percentage or as two counts, scaled to totalBytes.
func (s Store) runWithProgress(ctx context.Context, cmd *exec.Cmd, what string, pattern *regexp.Regexp, totalBytes int64) error {
	reportProgress := func(done, total int64) {
		s.Installer.ReportProgress(download.Progress{What: what, Done: totalBytes * done / max(total, 1), Total: totalBytes})
	}
	reportProgress(0, 1)
	cmd.Stderr = writerFunc(func(text []byte) {
		for _, match := range pattern.FindAllStringSubmatch(string(text), -1) {
			match = append(match, "100")
			done, _ := strconv.ParseInt(match[1], 10, 32)
			total, _ := strconv.ParseInt(match[2], 10, 32)
			reportProgress(done, total)
		}
	})
	_, err := proc.Output(ctx, cmd)
	return err
}

type writerFunc func([]byte)

func (f writerFunc) Write(p []byte) (int, error) {
	f(p)
	return len(p), nil
}

func syncFile(name string) error {
	file, err := os.OpenFile(name, os.O_RDWR, 0)
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}
