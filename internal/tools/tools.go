// Package tools defines tool declarations and the results of tool calls.
package tools

import (
	"context"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"

	"hearth/internal/tools/schema"
)

// MaxTools is the maximum number of tools in one turn.
const MaxTools = 1024

// maxToolSetBytes bounds the estimated heap of the schemas in one call of Declare,
// and with it the time to compile them.
const maxToolSetBytes = 6 << 20

// Spec is a tool as its author declared it.
type Spec struct {
	Name, Description string
	// Parameters is a JSON Schema for an object. Absent means no arguments.
	Parameters    json.RawMessage
	NeedsApproval bool
	// ReadOnly and Destructive are an MCP server's readOnlyHint and destructiveHint. They never waive an approval.
	ReadOnly, Destructive bool
}

// Tool is a validated Spec. It is immutable, so sessions may share it.
type Tool struct {
	Spec
	Schema *schema.Schema
	Server *Server // nil unless it is an MCP tool
	// Run is nil when the client runs the tool. It starts nothing once ctx has
	// ended, and returns within a few seconds: the real result, or a not-executed or outcome-unknown result.
	Run func(ctx context.Context, args json.RawMessage) Result
}

// MaxNameLength is the maximum length of a tool's name.
const MaxNameLength = 64

var namePattern = regexp.MustCompile(`^[a-zA-Z0-9_.-]+$`)

// IsValidName reports whether a tool can be declared as name.
func IsValidName(name string) bool {
	return len(name) <= MaxNameLength && namePattern.MatchString(name)
}

// Declare validates specs and returns them, in order, as tools that the client runs.
func Declare(specs []Spec) ([]*Tool, error) {
	if len(specs) == 0 {
		return nil, nil
	}
	if len(specs) > MaxTools {
		return nil, newTooManyToolsError(len(specs))
	}
	// Parsing is linear and compiling is not, so the set's limit is checked in between.
	analyses := make([]*schema.Analysis, len(specs))
	totalBytes := 0
	for i, spec := range specs {
		if !IsValidName(spec.Name) {
			return nil, fmt.Errorf("tool %.80q: a name is 1 to 64 letters, digits, '_', '.' or '-'", spec.Name)
		}
		var err error
		if analyses[i], err = schema.ParseParameters(spec.Parameters); err != nil {
			return nil, fmt.Errorf("tool %q: parameters: %w", spec.Name, err)
		}
		totalBytes += analyses[i].EstimateCompiledBytes() + analyses[i].EstimateModelBytes()
		if totalBytes > maxToolSetBytes {
			return nil, newToolSetTooLargeError(spec.Name)
		}
	}
	declared := make([]*Tool, 0, len(specs))
	for i, spec := range specs {
		compiled, err := analyses[i].Compile()
		if err != nil {
			return nil, fmt.Errorf("tool %q: parameters: %w", spec.Name, err)
		}
		totalBytes += len(compiled.ForModel()) - analyses[i].EstimateModelBytes() // references may have multiplied it
		if totalBytes > maxToolSetBytes {
			return nil, newToolSetTooLargeError(spec.Name)
		}
		declared = append(declared, &Tool{Spec: spec, Schema: compiled})
	}
	if err := checkUniqueNames(declared); err != nil {
		return nil, err
	}
	return declared, nil
}

func newToolSetTooLargeError(name string) error {
	return fmt.Errorf("tool %q: with it the tools' compiled schemas exceed %d bytes, which is about 12,000 plain subschemas; declare fewer or simpler tools", name, maxToolSetBytes)
}

// Join concatenates sets whose names are each unique. The result may be one of them: do not modify it.
func Join(sets ...[]*Tool) ([]*Tool, error) {
	var joined []*Tool
	toolCount := 0
	for _, set := range sets {
		if len(set) > 0 {
			joined = set
			toolCount += len(set)
		}
	}
	if toolCount > MaxTools {
		return nil, newTooManyToolsError(toolCount)
	}
	if toolCount == len(joined) {
		return joined, nil
	}
	joined = slices.Concat(sets...)
	if err := checkUniqueNames(joined); err != nil {
		return nil, err
	}
	return joined, nil
}

func checkUniqueNames(set []*Tool) error {
	seen := make(map[string]bool, len(set))
	for _, tool := range set {
		if seen[tool.Name] {
			return fmt.Errorf("tool %q is declared twice; give each tool its own name", tool.Name)
		}
		seen[tool.Name] = true
	}
	return nil
}

func newTooManyToolsError(toolCount int) error {
	return fmt.Errorf("%d tools are declared and the limit is %d; remove some", toolCount, MaxTools)
}
