// Package models turns a model name into a GGUF file in the cache, by download
// or by conversion, and describes that file: its metadata, profile and memory use.
package models

import (
	"cmp"
	_ "embed"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
	"go.yaml.in/yaml/v4"
)

//go:embed catalog.yaml
var catalogFile []byte

// Catalog lists the models that have a short name. The first is the default.
var Catalog = mustLoadYAML[[]*Entry](catalogFile)

// Entry is one set of weights and its pinned sources.
type Entry struct {
	Name, Description string
	Aliases           []string
	Tested            bool // the model has been run with Hearth
	GGUF, Safetensors *Source
}

// Source is a repository at a fixed commit.
type Source struct {
	Repository, Revision string
	Quantization         string            // the default
	Size                 string            // in that quantization
	SHA256               map[string]string // by file path
}

// Sources returns the entry's sources, in the order in which they are tried.
func (e *Entry) Sources() []*Source {
	return slices.DeleteFunc([]*Source{e.GGUF, e.Safetensors}, func(s *Source) bool { return s == nil })
}

func mustLoadYAML[T any](data []byte) (value T) {
	if err := yaml.Load(data, &value, yaml.WithKnownFields()); err != nil {
		panic(err)
	}
	return value
}

// normalizeName maps the spellings of a catalog name, such as Ollama's
// "smollm2:135m-instruct", to one.
func normalizeName(name string) string {
	name = strings.NewReplacer(":", "-", "_", "-", " ", "-").Replace(strings.ToLower(name))
	return strings.TrimSuffix(strings.TrimSuffix(name, "-latest"), "-instruct")
}

func findEntry(name string) *Entry {
	name = normalizeName(name)
	for _, entry := range Catalog {
		if entry.Name == name || slices.Contains(entry.Aliases, name) {
			return entry
		}
	}
	return nil
}

// findNearestNames returns the three catalog names that are closest to name.
func findNearestNames(name string) string {
	name = normalizeName(name)
	computeDistance := func(entry *Entry) int { return levenshtein.ComputeDistance(name, entry.Name) }
	var names []string
	for _, entry := range slices.SortedStableFunc(slices.Values(Catalog), func(a, b *Entry) int { return cmp.Compare(computeDistance(a), computeDistance(b)) }) {
		names = append(names, entry.Name)
	}
	return strings.Join(names[:min(3, len(names))], ", ")
}
