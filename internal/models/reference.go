package models

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"hearth/internal/models/hub"
)

const referenceForms = "give a catalog name, owner/repo[:QUANT][@revision], a hub URL, hf:owner/repo/file.gguf, a GGUF file or a directory of safetensors"

// Reference is a parsed model name. Exactly one of entry, repository.ID and localPath is set.
type Reference struct {
	entry        *Entry
	repository   hub.Repository
	subpath      string // a file or directory in repository
	localPath    string // absolute
	quantization string // upper case; empty for the default
}

var (
	// commandPrefix matches the command or the Ollama address that a name is often copied with.
	commandPrefix = regexp.MustCompile(`^(?i)(ollama\s+(run|pull)\s+|(https?://)?(ollama\.com|registry\.ollama\.ai)/library/|hf\s+download\s+|(llama[\w-]*(\s+(serve|cli))?\s+)?(-hfr?|--hf-repo)[\s=]+)`)
	hubPrefix     = regexp.MustCompile(`^(?i)(hf:(//)?|(https?://)?(www\.)?(huggingface\.co|hf\.co)/)`)
	// No segment starts with a dot, so a name cannot lead out of the cache.
	hubPattern     = regexp.MustCompile(`^(\w[\w.-]*/\w[\w.-]*)(?:@(\w[\w.-]*))?((?:/\w[\w.+=@() -]*)*)(?::(\w[\w.-]*))?$`)
	revisionSuffix = regexp.MustCompile(`^(.*)@(refs/pr/\d+|\w[\w.-]*)$`)
	hubViewPattern = regexp.MustCompile(`^([^/]+/[^/]+)/(?:tree|blob|resolve)/(refs/pr/\d+|[^/]+)(.*)$`)
	// quantizationSuffix matches the end of "qwen3:1.7b-q8_0" and "./weights:Q4_0".
	quantizationSuffix = regexp.MustCompile(`(?i)^(.+?)[:-](` + quantizationSyntax + `)$`)
)

// ParseReference parses a model name without using the network. An empty name
// is the default model. A path that exists takes precedence over other forms.
func ParseReference(name string) (Reference, error) {
	if name = strings.TrimSpace(name); name == "" {
		return Reference{entry: Catalog[0]}, nil
	}
	text := strings.Trim(commandPrefix.ReplaceAllString(name, ""), `"'`)
	if home, err := os.UserHomeDir(); err == nil && strings.HasPrefix(text, "~/") { // no shell expands it in --model=~/x
		text = home + text[1:]
	}
	if isSafetensors(text) && !isModelSafetensors(text) { // it stands for its directory, whose other weights would be served
		return Reference{}, fmt.Errorf("model %q cannot be converted, since the converter reads only files named model*.safetensors: rename it or, if it is a LoRA adapter, merge it into its base model", name)
	}
	base, quantization := text, ""
	if match := quantizationSuffix.FindStringSubmatch(text); match != nil {
		base, quantization = match[1], normalizeQuantization(match[2])
	}
	for _, path := range []string{name, text} {
		if _, err := os.Stat(path); err == nil || errors.Is(err, fs.ErrPermission) {
			return parseLocalPath(path, "")
		}
	}
	if _, err := os.Stat(base); err == nil && strings.HasPrefix(text, base+":") {
		return parseLocalPath(base, quantization)
	}
	if entry := findEntry(base); entry != nil {
		return Reference{entry: entry, quantization: quantization}, nil
	}
	if client, err := hub.NewClient(); err == nil {
		if rest, found := strings.CutPrefix(text, strings.TrimSuffix(client.Endpoint.String(), "/")+"/"); found {
			text = "hf:" + rest
		}
	}
	switch prefix := hubPrefix.FindString(text); {
	case prefix != "":
		return parseHubName(name, text[len(prefix):])
	case strings.Contains(text, "://"):
		return Reference{}, fmt.Errorf("model %q is not a URL on the hub: download the file and pass its path, or set HF_ENDPOINT to that mirror", name)
	case isGGUF(text) && !strings.Contains(text, ":") || filepath.IsAbs(text) || strings.IndexAny(text, ".~") == 0 || strings.Contains(text, `\`):
		return Reference{}, fmt.Errorf("model path %q does not exist: %s", name, referenceForms)
	case strings.Contains(text, "/"):
		return parseHubName(name, text)
	}
	return Reference{}, fmt.Errorf("model %q is not in the catalog; the nearest names are %s. `hearth models` lists all; or give owner/repo[:QUANT] for a model on the hub", name, findNearestNames(base))
}

func parseLocalPath(path, quantization string) (Reference, error) {
	info, err := os.Stat(path)
	if err != nil {
		return Reference{}, fmt.Errorf("model: %w", err)
	}
	if isSafetensors(path) && !info.IsDir() {
		path = filepath.Dir(path)
	} else if !info.IsDir() && (quantization != "" || !info.Mode().IsRegular()) {
		return Reference{}, fmt.Errorf("model %q must be a regular file without a quantization, or a directory", path)
	}
	path, err = filepath.Abs(path)
	return Reference{localPath: path, quantization: quantization}, err
}

// parseHubName parses text, which is name without any prefix that names the hub.
func parseHubName(name, text string) (Reference, error) {
	if parsed, err := url.Parse("/" + text); err == nil {
		text = strings.Trim(parsed.Path, "/")
		if file := parsed.Query().Get("show_file_info"); file != "" {
			text += "/" + file
		}
	}
	if match := hubViewPattern.FindStringSubmatch(text); match != nil {
		text = match[1] + match[3] + "@" + match[2]
	}
	revision := ""
	if match := revisionSuffix.FindStringSubmatch(text); match != nil && !isGGUF(text) {
		text, revision = match[1], match[2]
	}
	match := hubPattern.FindStringSubmatch(text)
	if match == nil {
		return Reference{}, fmt.Errorf("model %q is not a valid name on the hub: %s", name, referenceForms)
	}
	r := Reference{repository: hub.Repository{ID: match[1], Revision: cmp.Or(match[2], revision)}, subpath: strings.TrimPrefix(match[3], "/")}
	if r.repository.Revision == "main" {
		r.repository.Revision = ""
	}
	switch tag := match[4]; {
	case isGGUF(tag): // Ollama takes a file name as the tag
		r.subpath = tag
	case !strings.EqualFold(tag, "latest"):
		r.quantization = normalizeQuantization(tag)
	}
	if isSafetensors(r.subpath) {
		r.subpath = r.subpath[:max(strings.LastIndex(r.subpath, "/"), 0)]
	}
	return r, nil
}

// String returns the canonical name, which ParseReference accepts.
func (r Reference) String() string {
	name := cmp.Or(r.localPath, r.repository.ID)
	if r.entry != nil {
		name = r.entry.Name
	} else if r.subpath != "" || isGGUF(r.repository.ID) {
		name = "hf:" + strings.TrimSuffix(name+"/"+r.subpath, "/")
	}
	if r.quantization != "" {
		name += ":" + r.quantization
	}
	if r.repository.Revision != "" {
		name += "@" + r.repository.Revision
	}
	return name
}

func hasExtension(path string, extensions ...string) bool {
	return slices.Contains(extensions, strings.ToLower(filepath.Ext(path)))
}

func isGGUF(path string) bool { return hasExtension(path, ".gguf") }

func isSafetensors(path string) bool { return hasExtension(path, ".safetensors") }
