package models

import (
	"embed"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

var (
	//go:embed profiles.yaml
	profilesFile []byte
	//go:embed templates
	templateFiles embed.FS

	profiles = mustLoadYAML[[]Profile](profilesFile)
)

// Profile holds the settings that a model family needs. The zero value changes nothing.
type Profile struct {
	Match struct{ Architecture, Name, Template string }
	// Sampling holds defaults by their general.sampling key in GGUF.
	Sampling map[string]float64
	// ChatTemplate is Jinja source that replaces the model's own, or empty.
	ChatTemplate string `yaml:"chatTemplate"`
	// Markers structure the prompt although they are not special tokens.
	Markers []string
	// ParallelCalls says whether the model can make several calls at once. If it
	// is nil, the template's capabilities decide.
	ParallelCalls *bool `yaml:"parallelCalls"`
	// MinCallLogOdds, if positive, turns on routing: see engine.Routing.
	MinCallLogOdds float64 `yaml:"minCallLogOdds"`
}

// FindProfile returns the profile for a model.
func FindProfile(m Metadata) Profile {
	index := slices.IndexFunc(profiles, func(p Profile) bool {
		return (p.Match.Architecture == "" || p.Match.Architecture == m.Architecture) &&
			regexp.MustCompile(p.Match.Name).MatchString(m.Name) && regexp.MustCompile(p.Match.Template).MatchString(m.ChatTemplate)
	})
	if index < 0 {
		return Profile{}
	}
	p := profiles[index]
	p.Sampling = maps.Clone(p.Sampling)
	maps.DeleteFunc(p.Sampling, func(key string, _ float64) bool { return slices.Contains(m.SamplingKeys, key) })
	source, _ := templateFiles.ReadFile("templates/" + p.ChatTemplate) // empty if the profile names none
	p.ChatTemplate = string(source)
	if strings.Contains(m.ChatTemplate, "tool_calls") { // a fine-tune with a template of its own
		p.ChatTemplate = ""
	}
	return p
}

// RuntimeArgs returns the llama-server arguments that set the sampling defaults.
func (p Profile) RuntimeArgs() (args []string) {
	for _, key := range slices.Sorted(maps.Keys(p.Sampling)) {
		args = append(args, "--"+strings.ReplaceAll(key, "_", "-"), strconv.FormatFloat(p.Sampling[key], 'f', -1, 64))
	}
	return args
}
