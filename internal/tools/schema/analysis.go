package schema

import (
	"encoding/json/jsontext"
	"fmt"
	"net/url"
	"strconv"
)

const (
	// The validator's compiler is quadratic in the number of subschemas.
	maxSubschemas = 1024
	maxKeywords   = 64
	// maxFanOut bounds the subschemas that apply to one value, which $ref can double at every step.
	maxFanOut = 2048
	// maxInstructions bounds the compiled size of all the patterns in a schema.
	maxInstructions = 20_000
)

// applicators are the keywords that hold subschemas.
var applicators = map[string]struct {
	isMap   bool // holds a map of subschemas rather than one or a list
	inPlace bool // applies to the same value rather than to a part of it
}{
	"properties": {isMap: true}, "patternProperties": {isMap: true}, "$defs": {isMap: true}, "definitions": {isMap: true},
	"dependentSchemas": {true, true}, "dependencies": {true, true},
	"allOf": {inPlace: true}, "anyOf": {inPlace: true}, "oneOf": {inPlace: true},
	"not": {inPlace: true}, "if": {inPlace: true}, "then": {inPlace: true}, "else": {inPlace: true},
	"items": {}, "prefixItems": {}, "additionalItems": {}, "unevaluatedItems": {}, "contains": {},
	"additionalProperties": {}, "unevaluatedProperties": {}, "propertyNames": {}, "contentSchema": {},
}

// Analysis is a parsed schema that is within the resource limits and not yet compiled.
type Analysis struct {
	root             *node
	subschemas       []*node           // in document order
	paths            map[*node]string  // the JSON Pointer of each subschema
	inPlace          map[*node][]*node // the subschemas that it applies to the same value
	refTargets       map[*node]*node   // the target of its $ref
	fanOuts          map[*node]int     // 0 while being counted
	patterns         patternCache
	instructionCount int
	// isParameters is set for the schema of a tool's arguments, which goes into the prompt.
	isParameters bool
	isDeferred   bool   // the validator is built at each call; see isPlain
	source       []byte // root as JSON

	draft              draft
	references         []reference
	resources          map[string]*resource // by URI
	enclosingResources map[*node]*resource
	dynamicAnchors     map[string][]*node
	metaschemaURLs     []string // those that a reference names
}

// analyzeSchema rewrites root as standard JSON Schema, and rejects keywords that
// could reference anything outside it or take unbounded time.
func analyzeSchema(root *node) (*Analysis, error) {
	if root.kind != '{' && !root.isBoolean() {
		return nil, &Error{Reason: `a schema is an object, such as {"type":"object","properties":{}}`}
	}
	a := &Analysis{
		root: root, draft: readDraft(root), paths: map[*node]string{}, inPlace: map[*node][]*node{}, refTargets: map[*node]*node{},
		resources: map[string]*resource{}, enclosingResources: map[*node]*resource{}, dynamicAnchors: map[string][]*node{},
		fanOuts: map[*node]int{}, patterns: patternCache{},
	}
	rootURI, _ := url.Parse(schemaURL) // it is a valid constant
	if err := a.visitSubschema(root, "", &resource{uri: rootURI, root: root, anchors: map[string]*node{}}); err != nil {
		return nil, err
	}
	if err := a.resolveReferences(); err != nil {
		return nil, err
	}
	for _, n := range a.subschemas {
		if _, err := a.computeFanOut(n); err != nil {
			return nil, err
		}
	}
	a.source = root.appendJSON(nil)
	return a, nil
}

func (a *Analysis) visitSubschema(n *node, path string, parent *resource) error {
	if _, visited := a.paths[n]; visited {
		return nil
	}
	a.paths[n] = path
	a.subschemas = append(a.subschemas, n)
	if len(a.subschemas) > maxSubschemas {
		return &Error{path, fmt.Sprintf("the schema has more than %d subschemas; make it smaller", maxSubschemas)}
	}
	if len(n.members) > maxKeywords || len(n.getMember("required").listItems()) > maxSubschemas {
		return &Error{path, fmt.Sprintf("has more than %d keywords or %d required names; make it smaller", maxKeywords, maxSubschemas)}
	}
	normalizeDialect(n, a.draft)
	a.indexIdentifiers(n, parent)
	for _, m := range n.members {
		keywordPath := appendPointer(path, m.key)
		if err := a.analyzeKeyword(n, m, keywordPath); err != nil {
			return err
		}
		applicator, ok := applicators[m.key]
		if !ok {
			continue
		}
		for _, subschema := range listSubschemas(m.value, applicator.isMap, keywordPath) {
			if applicator.inPlace {
				a.inPlace[n] = append(a.inPlace[n], subschema.value)
			}
			if err := a.visitSubschema(subschema.value, subschema.key, a.enclosingResources[n]); err != nil {
				return err
			}
		}
	}
	return nil
}

// listSubschemas lists a keyword's subschemas, keyed by path.
func listSubschemas(value *node, isMap bool, path string) []member {
	var subschemas []member
	switch {
	case isMap:
		for _, m := range value.members {
			subschemas = append(subschemas, member{appendPointer(path, m.key), m.value})
		}
	case value.kind == '[':
		for i, item := range value.items {
			subschemas = append(subschemas, member{appendPointer(path, strconv.Itoa(i)), item})
		}
	default:
		subschemas = append(subschemas, member{path, value})
	}
	return subschemas
}

func (a *Analysis) analyzeKeyword(n *node, m member, keywordPath string) error {
	switch m.key {
	case "$ref", "$dynamicRef", "$recursiveRef":
		a.references = append(a.references, reference{n, m.key, m.value.text})
	case "$schema":
		if !isMetaschemaURL(m.value.text) {
			return &Error{keywordPath, "must name a standard draft of JSON Schema; remove it to use draft 2020-12"}
		}
	case "pattern":
		return a.addPattern(m.value.text, keywordPath)
	case "patternProperties":
		for _, p := range m.value.members {
			if err := a.addPattern(p.key, appendPointer(keywordPath, p.key)); err != nil {
				return err
			}
		}
	}
	return nil
}

func (a *Analysis) addPattern(source, keywordPath string) error {
	if a.patterns[source] != nil {
		return nil
	}
	p, err := compilePattern(source)
	if err != nil {
		return &Error{keywordPath, err.Error()}
	}
	a.patterns[source] = p
	a.instructionCount += p.instructionCount
	if a.instructionCount > maxInstructions {
		return &Error{keywordPath, "the schema's patterns are too large; use smaller counts, or maxLength"}
	}
	return nil
}

func (a *Analysis) computeFanOut(n *node) (int, error) {
	if total, visited := a.fanOuts[n]; visited {
		if total == 0 {
			return 0, &Error{a.paths[n], "$ref forms a cycle with no property or item in between; remove the cycle"}
		}
		return total, nil
	}
	a.fanOuts[n] = 0
	total := 1
	for _, subschema := range a.inPlace[n] {
		count, err := a.computeFanOut(subschema)
		if err != nil {
			return 0, err
		}
		total += count
		if total > maxFanOut {
			return 0, &Error{a.paths[n], fmt.Sprintf("expands to more than %d alternatives and conditions; simplify it", maxFanOut)}
		}
	}
	a.fanOuts[n] = total
	return total, nil
}

// appendPointer extends a JSON Pointer.
func appendPointer(base string, tokens ...string) string {
	for _, token := range tokens {
		base = string(jsontext.Pointer(base).AppendToken(token))
	}
	return base
}
