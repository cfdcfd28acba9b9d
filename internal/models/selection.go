package models

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"hearth/internal/models/hub"
)

// This file selects the files to fetch from a listing. It does no I/O.

const quantizationSyntax = `(?:UD-)?[IT]?Q\d(?:_[A-Z0-9]{1,3})*|BF16|FP?16|FP?32|MXFP4(?:_MOE)?`

// defaultQuantizations are preferred in this order when a name has none.
var defaultQuantizations = []string{"Q4_K_M", "Q4_0", "Q8_0"}

var (
	quantizationLabel = regexp.MustCompile(`(?i)(?:^|[-._/])(` + quantizationSyntax + `)\b`)
	shardPattern      = regexp.MustCompile(`^(.*)-(\d{5})-of-(\d{5})\.gguf$`)
	// auxiliaryGGUF matches GGUF files that are a projector or a draft model.
	auxiliaryGGUF = regexp.MustCompile(`(?i)mmproj|(^|/)(mtp|eagle3|dflash|dspark)-`)

	errNoQuantization = errors.New("has no GGUF file in quantization")
)

func normalizeQuantization(name string) string {
	name = strings.ToUpper(name)
	if width, found := strings.CutPrefix(name, "FP"); found {
		return "F" + width
	}
	return name
}

// parseQuantization returns the last quantization in a file's path, or else the file's name.
func parseQuantization(file string) string {
	if matches := quantizationLabel.FindAllStringSubmatch(file, -1); matches != nil {
		return normalizeQuantization(matches[len(matches)-1][1])
	}
	return path.Base(file)
}

// listShards returns the paths of a split model in order, or only file.
func listShards(file string) []string {
	match := shardPattern.FindStringSubmatch(file)
	if match == nil || match[3] == "00000" {
		return []string{file}
	}
	count, _ := strconv.Atoi(match[3]) // five digits
	shards := make([]string, count)
	for i := range shards {
		shards[i] = fmt.Sprintf("%s-%05d-of-%s.gguf", match[1], i+1, match[3])
	}
	return shards
}

// isModelGGUF reports whether file is a model or a model's first shard.
func isModelGGUF(file hub.File) bool {
	match := shardPattern.FindStringSubmatch(file.Path)
	name := strings.ToLower(path.Base(file.Path))
	isImportanceMatrix := strings.Contains(name, "imatrix") && !quantizationLabel.MatchString(name)
	return isGGUF(name) && !isImportanceMatrix && !auxiliaryGGUF.MatchString(file.Path) && (match == nil || match[2] == "00001")
}

// isModelSafetensors reports whether the converter reads the weights in file.
func isModelSafetensors(file string) bool {
	return isSafetensors(file) && strings.HasPrefix(filepath.Base(file), "model")
}

// selectGGUF returns the path of the model in a quantization, or in the default one if that is empty.
func selectGGUF(files []hub.File, quantization string) (string, error) {
	paths := map[string][]string{}
	var available []string
	for _, file := range files {
		if label := parseQuantization(file.Path); isModelGGUF(file) {
			paths[label] = append(paths[label], file.Path)
			available = append(available, label)
		}
	}
	slices.Sort(available)
	available = slices.Compact(available)
	preferred := []string{quantization}
	if quantization == "" && len(available) == 1 {
		preferred = available
	} else if quantization == "" {
		preferred = defaultQuantizations
	}
	for _, label := range preferred {
		if paths[label] == nil { // llama.cpp and Ollama also take Q4_K_XL for UD-Q4_K_XL
			label = "UD-" + label
		}
		if candidates := paths[label]; len(candidates) == 1 {
			return candidates[0], nil
		} else if len(candidates) > 1 {
			return "", fmt.Errorf("has several files in %s; name one of %s", label, strings.Join(candidates, ", "))
		}
	}
	return "", fmt.Errorf("%w %s; it has %s", errNoQuantization, strings.Join(preferred, " or "), cmp.Or(strings.Join(available, ", "), "none"))
}

// selectSafetensors returns the files in directory that the converter reads,
// weights last. They are data only: no Python source and no pickle.
func selectSafetensors(files []hub.File, directory string) ([]hub.File, error) {
	var configuration, weights []hub.File
	names := map[string]bool{}
	for _, file := range files {
		if path.Dir(file.Path) != path.Clean(directory) {
			continue
		}
		name := path.Base(file.Path)
		names[name] = true
		switch {
		case isModelSafetensors(name):
			weights = append(weights, file)
		case hasExtension(name, ".json", ".jinja", ".model", ".tiktoken") || name == "merges.txt" || name == "vocab.txt":
			configuration = append(configuration, file)
		}
	}
	switch {
	case len(files) == 0:
		return nil, errors.New("has no files: check the path")
	case len(weights) == 0 && names["adapter_config.json"]:
		return nil, errors.New("holds a LoRA adapter and no base model: merge the adapter into its base model, and save that as safetensors")
	case len(weights) == 0:
		return nil, errors.New("has no GGUF file and no model*.safetensors: save the weights as safetensors, since pickled ones (.bin, .pt) can run code")
	case !names["config.json"]:
		return nil, errors.New("has safetensors but no config.json, which the converter needs")
	}
	return append(configuration, weights...), nil
}
