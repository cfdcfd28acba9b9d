// Package agentfile reads the YAML or JSON file that gives an agent its instructions, tools and options.
package agentfile

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
	"unicode"

	"hearth/internal/agent"
	"hearth/internal/tools"
	"hearth/internal/tools/mcp"
	"hearth/internal/tools/schema"
)

const (
	maxFileBytes  = 1 << 20
	maxModelCalls = 10
	maxNameBytes  = 128
)

// File is a validated agent file.
type File struct {
	Name          string
	Description   string
	Instructions  string
	Tools         []*tools.Tool // run by the client
	MCPServers    []mcp.Config
	MaxTurns      int    // model calls in a turn, 1 to 10
	Compaction    string // "slide" or "summarize"
	ToolSelection agent.ToolSelection
	CallChecks    agent.CallChecks
	ClientTimeout time.Duration // zero for the default
	Options       agent.Options
}

// Default is a plain assistant. A file starts from it, so a key that is left out keeps its value here.
func Default() File {
	return File{
		Name:         agent.DefaultName,
		Instructions: "You are a helpful assistant. Answer clearly and briefly, and say so when you do not know.",
		MaxTurns:     maxModelCalls,
		Compaction:   "slide",
	}
}

// BuildAgentConfig returns the agent's settings, without those of the MCP servers.
func (f File) BuildAgentConfig() agent.Config {
	return agent.Config{
		Name: f.Name, Description: f.Description, Instructions: f.Instructions, Tools: f.Tools, MaxTurns: f.MaxTurns, Options: f.Options,
		Summarize: f.Compaction == "summarize", ToolSelection: f.ToolSelection, CallChecks: f.CallChecks, ClientTimeout: f.ClientTimeout,
	}
}

// Load reads and validates an agent file. An error in it reads "FILE:LINE: FIELD: what to change".
func Load(path string) (File, error) {
	data, err := readFile(path)
	if err != nil {
		return File{}, fmt.Errorf("cannot read the agent file: %w", err)
	}
	dir, err := filepath.Abs(filepath.Dir(path))
	if err != nil {
		return File{}, err
	}
	file, err := decodeFile(data, dir)
	if err != nil {
		return File{}, fmt.Errorf("%s:%w", path, err)
	}
	file.Name = cmp.Or(file.Name, deriveName(path))
	return file, nil
}

// deriveName returns the stem of path, which names an agent that has no name key.
func deriveName(path string) string {
	base := filepath.Base(path)
	return cmp.Or(strings.Trim(strings.TrimSuffix(base, filepath.Ext(base)), ". "), agent.DefaultName)
}

func readFile(path string) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	data, err := io.ReadAll(io.LimitReader(f, maxFileBytes+1))
	if len(data) > maxFileBytes {
		err = fmt.Errorf("%s is larger than 1 MiB; shorten it", path)
	}
	return data, errors.Join(err, f.Close())
}

// decoder builds a File. It keeps the first error and continues with zero values.
type decoder struct {
	dir      string
	source   source
	declared map[string]int // each tool's name, and the line that gives it
	err      error
}

func decodeFile(data []byte, dir string) (File, error) {
	root, err := parseDocument(data)
	if err != nil {
		return File{}, err
	}
	d := &decoder{dir: dir, source: newSource(data), declared: map[string]int{}}
	file := Default()
	file.Name = ""
	fields := fieldDecoders{
		"name":          func(v value) { file.Name = d.decodeAgentName(v) },
		"description":   func(v value) { file.Description = strings.TrimSpace(d.decodeText(v)) },
		"instructions":  func(v value) { file.Instructions = strings.TrimSpace(d.decodeText(v)) },
		"tools":         func(v value) { file.Tools = slices.Concat(d.decodeItems(v, d.decodeTool)...) },
		"mcpServers":    func(v value) { file.MCPServers = d.decodeServers(v) },
		"maxTurns":      func(v value) { file.MaxTurns = d.decodeInteger(v, 1, maxModelCalls) },
		"compaction":    func(v value) { file.Compaction = d.decodeChoice(v, "slide", "summarize") },
		"toolSelection": func(v value) { file.ToolSelection = agent.ToolSelection(d.decodeChoiceOrAuto(v, "all")) },
		"callChecks":    func(v value) { file.CallChecks = d.decodeCallChecks(v) },
		"clientTimeout": func(v value) { file.ClientTimeout = d.decodeDuration(v) },
		"toolUse":       d.rejectDeliberateToolUse,
		"options":       func(v value) { file.Options = d.decodeOptions(v) },
	}
	// The aliases and ignored keys let the configuration file of VS Code or Claude Desktop be an agent file.
	d.decodeFieldsWithAliases(value{Node: root}, fields, map[string]string{"servers": "mcpServers"}, []string{"$schema", "inputs", "globalShortcut", "preferences"})
	return file, d.err
}

func (d *decoder) decodeAgentName(v value) string {
	name := strings.TrimSpace(d.decodeText(v))
	if name == "" || len(name) > maxNameBytes || strings.Contains(name, "/") || strings.ContainsFunc(name, unicode.IsControl) {
		d.recordError(v, "must have 1 to %d bytes, and no slash or line break", maxNameBytes)
	}
	return name
}

// decodeCallChecks takes true and false as well, which is how YAML 1.1 tools rewrite on and off.
func (d *decoder) decodeCallChecks(v value) agent.CallChecks {
	switch isOn, isBoolean := v.parseBoolean(); {
	case isOn:
		return agent.CallChecksOn
	case isBoolean:
		return agent.CallChecksOff
	}
	return agent.CallChecks(d.decodeChoiceOrAuto(v, "on", "off"))
}

func (d *decoder) rejectDeliberateToolUse(v value) {
	if !strings.EqualFold(d.decodeText(v), "auto") {
		d.recordError(v, "%q is not supported: deliberate has been removed, and auto is the default; delete this line", v.Value)
	}
}

// decodeTool returns the declared tool, or nothing after an error.
func (d *decoder) decodeTool(v value) []*tools.Tool {
	var spec tools.Spec
	parameters := v
	d.decodeFields(v, fieldDecoders{
		"name":          func(v value) { spec.Name = d.decodeToolName(v) },
		"description":   func(v value) { spec.Description = strings.TrimSpace(d.decodeText(v)) },
		"parameters":    func(v value) { parameters, spec.Parameters = v, []byte(d.encodeJSON(v)) },
		"needsApproval": func(v value) { spec.NeedsApproval = d.decodeBoolean(v) },
	})
	if spec.Name == "" {
		d.recordError(v, "a tool needs a name")
	}
	if d.err != nil {
		return nil
	}
	declared, err := tools.Declare([]tools.Spec{spec})
	if schemaErr, ok := errors.AsType[*schema.Error](err); ok {
		d.recordError(d.resolvePointer(parameters, schemaErr.Path), "tool %q: %s", spec.Name, schemaErr.Reason)
	} else if err != nil {
		d.recordError(parameters, "%v", err)
	}
	return declared
}

// decodeToolName registers a name among the tools that the client runs.
func (d *decoder) decodeToolName(v value) string {
	name := d.decodeText(v)
	if d.err != nil {
		return name
	}
	if _, err := tools.Declare([]tools.Spec{{Name: name}}); err != nil {
		d.recordError(v, "%v", err)
	}
	if line, isDuplicate := d.declared[name]; isDuplicate {
		d.recordError(v, "the tool %q is already named on line %d; each tool needs its own name", name, line)
	}
	if d.declared[name] = v.Line; len(d.declared) > tools.MaxTools {
		d.recordError(v, "there are more than %d tools; remove some", tools.MaxTools)
	}
	return name
}
