// Package schema compiles JSON Schema within resource limits, validates documents
// against it, and rewrites it into the subset that llama.cpp's grammar supports.
package schema

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"sync"

	"github.com/santhosh-tekuri/jsonschema/v6"
)

const (
	maxSchemaBytes = 64 << 10
	schemaURL      = "hearth:///schema"
	// metaschemaBytes estimates the heap of a compiled metaschema.
	metaschemaBytes = 150 << 10
)

// Schema is a compiled JSON Schema, safe for concurrent use.
type Schema struct {
	// loadValidator builds a new one each time if the schema is plain.
	loadValidator func() (*validator, error)
	forModel      json.RawMessage
	heapBytes     int
	// listParameters builds its result on first use.
	listParameters func() []Parameter
}

type validator struct {
	root *jsonschema.Schema
	// dynamicTargets are the subschemas that a dynamic reference can resolve to, by anchor.
	dynamicTargets map[string][]*jsonschema.Schema
}

// Error is a defect in a schema, at Path.
type Error struct {
	Path   string // a JSON Pointer; empty for the root
	Reason string
}

func (e *Error) Error() string { return "at #" + e.Path + ": " + e.Reason }

// Compile validates and compiles a JSON Schema (draft 2020-12 unless $schema names another).
// A $ref can reach only the schema itself, never a file or a URL.
func Compile(raw json.RawMessage) (*Schema, error) {
	root, err := parseSchema(raw)
	if err != nil {
		return nil, err
	}
	analysis, err := analyzeSchema(root)
	if err != nil {
		return nil, err
	}
	return analysis.Compile()
}

// ParseParameters analyzes the schema of a tool's arguments, which must describe an
// object, without compiling it. An empty, null or {} schema means no arguments.
func ParseParameters(raw json.RawMessage) (*Analysis, error) {
	if len(raw) == 0 {
		raw = json.RawMessage("null")
	}
	root, err := parseSchema(raw)
	if err != nil {
		return nil, err
	}
	if root.kind == 'n' || (root.kind == '{' && len(root.members) == 0) {
		root = newObject(member{"type", newString("object")}, member{"properties", newObject()})
	}
	if root.kind == '{' && root.getMember("type") == nil {
		// Arguments declared at the root would be ignored as unknown keywords, and the tool would accept any object.
		for _, m := range root.members {
			if _, known := applicators[m.key]; !known && m.value.getMember("type") != nil && root.getMember("properties") == nil {
				return nil, &Error{appendPointer("", m.key), `is not a JSON Schema keyword; list the arguments under "properties"`}
			}
		}
		root.setMember("type", newString("object"))
	}
	root.removeMembers("nullable")
	normalizeTypes(root)
	if !root.getMember("type").equalsString("object") {
		return nil, &Error{"/type", `must be "object", with one entry in "properties" for each argument`}
	}
	analysis, err := analyzeSchema(root)
	if err != nil {
		return nil, err
	}
	analysis.isParameters, analysis.isDeferred = true, analysis.isPlain()
	return analysis, nil
}

func parseSchema(raw json.RawMessage) (*node, error) {
	if len(raw) > maxSchemaBytes {
		return nil, fmt.Errorf("the schema has %d bytes and the limit is %d; make it smaller", len(raw), maxSchemaBytes)
	}
	return parseJSON(raw)
}

// Compile builds the validator and the form for the model. Its time is quadratic in the number of subschemas.
func (a *Analysis) Compile() (*Schema, error) {
	s := &Schema{heapBytes: a.EstimateCompiledBytes()}
	s.listParameters = sync.OnceValue(s.buildParameters)
	source, patterns := a.source, a.patterns // so that no closure holds a
	if a.isDeferred {
		s.loadValidator = func() (*validator, error) { return buildValidator(source, patterns, nil) }
	} else {
		v, err := buildValidator(source, patterns, a.listDynamicLocations())
		if err != nil {
			return nil, convertCompileError(err)
		}
		s.loadValidator = func() (*validator, error) { return v, nil }
	}
	var err error
	if s.forModel, err = a.buildModelForm(); err != nil {
		return nil, err
	}
	s.heapBytes += cap(s.forModel)
	return s, nil
}

// listDynamicLocations returns the URLs of the subschemas that a dynamic reference can resolve to.
func (a *Analysis) listDynamicLocations() []string {
	locations := slices.Clone(a.metaschemaURLs)
	for _, anchored := range a.dynamicAnchors {
		for _, n := range anchored {
			locations = append(locations, schemaURL+"#"+(&url.URL{Fragment: a.paths[n]}).EscapedFragment())
		}
	}
	slices.Sort(locations)
	return slices.Compact(locations)
}

func buildValidator(source []byte, patterns patternCache, dynamicLocations []string) (*validator, error) {
	compiler := jsonschema.NewCompiler()
	compiler.DefaultDraft(jsonschema.Draft2020)
	compiler.UseLoader(jsonschema.SchemeURLLoader{}) // the default loader reads files
	compiler.UseRegexpEngine(patterns.findOrCompile)
	compiler.AssertFormat()
	for _, format := range formats {
		compiler.RegisterFormat(format)
	}
	if err := compiler.AddResource(schemaURL, decodeValidJSON(source)); err != nil {
		return nil, err
	}
	root, err := compiler.Compile(schemaURL)
	if err != nil {
		return nil, err
	}
	targets := map[string][]*jsonschema.Schema{}
	for _, location := range dynamicLocations {
		target, err := compiler.Compile(location)
		if err != nil {
			return nil, err
		}
		anchor := target.DynamicAnchor
		if target.RecursiveAnchor {
			anchor = recursiveAnchor
		}
		targets[anchor] = append(targets[anchor], target)
	}
	return &validator{root: root, dynamicTargets: targets}, nil
}

// EstimateCompiledBytes estimates the heap of the compiled schema, without its form for the model.
// TestSizeApproximatesHeap checks the weights. That of a deferred subschema stands for the time to analyze it.
func (a *Analysis) EstimateCompiledBytes() int {
	size := 512 + len(a.source) + 64*a.instructionCount + 1024*len(a.patterns)
	if a.isDeferred {
		return size + 300*len(a.paths) + 8*a.root.countValues()
	}
	return size + 700*len(a.paths) + 32*a.root.countValues() + metaschemaBytes*min(len(a.metaschemaURLs), 1)
}

// EstimateModelBytes estimates the schema's form for the model, in which every
// required name becomes a property.
func (a *Analysis) EstimateModelBytes() int {
	size := len(a.source)
	for _, n := range a.subschemas {
		size += 64 * len(n.getMember("required").listItems())
	}
	return size
}

func convertCompileError(err error) error {
	var invalid *jsonschema.SchemaValidationError
	var cause *jsonschema.ValidationError
	if errors.As(err, &invalid) && errors.As(invalid.Err, &cause) {
		first := listViolations(cause, nil)[0]
		return &Error{appendPointer("", first.path...), first.reason}
	}
	return errors.New(strings.ReplaceAll(err.Error(), schemaURL, ""))
}

// Validate checks a JSON document. The error is worded for the model that wrote the document, and may
// quote its keys, so it does not belong in a log.
func (s *Schema) Validate(document []byte) error {
	n, err := parseJSON(document)
	if err != nil {
		return err
	}
	v, err := s.loadValidator()
	if err != nil {
		return err
	}
	budget := validationBudget{remainingCost: maxValidationCost, dynamicTargets: v.dynamicTargets}
	if !budget.chargeValidation(v.root, n) {
		if budget.timedOutPattern != nil {
			return fmt.Errorf("a string takes too long to match against the pattern %s; send a shorter one that matches", truncateText(budget.timedOutPattern.source))
		}
		return errors.New("the value is too large or too deeply nested to check; send a simpler one")
	}
	err = v.root.Validate(decodeValidJSON(document))
	if invalid, ok := errors.AsType[*jsonschema.ValidationError](err); ok {
		return errors.New(formatViolations(listViolations(invalid, v.root)))
	}
	return err
}

// decodeValidJSON returns the representation that the validator accepts.
func decodeValidJSON(data []byte) any {
	value, _ := jsonschema.UnmarshalJSON(bytes.NewReader(data)) // parseJSON has validated it
	return value
}

// ForModel returns the schema for a prompt and a grammar: compact, in the author's key order and digits.
// It omits the keywords that llama.cpp's grammar does not support; Validate enforces them. Do not modify it.
func (s *Schema) ForModel() json.RawMessage { return s.forModel }

// Size estimates the bytes of heap that s holds.
func (s *Schema) Size() int { return s.heapBytes }
