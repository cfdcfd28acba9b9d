package schema

import (
	"fmt"
	"hash/crc32"
	"slices"
	"strconv"
	"strings"
)

const (
	// maxRepeatCount is the largest count given to the grammar, which unrolls counts and rejects large ones.
	maxRepeatCount = 256
	// maxModelBytes bounds a schema once its references are inlined.
	maxModelBytes = 2 * maxSchemaBytes
	// maxSafeInteger is the bound that JavaScript schema libraries put on every integer; it tells a model nothing.
	maxSafeInteger = "9007199254740991"
)

// simplifier rewrites a valid schema into the subset that llama.cpp's grammar supports. References are
// inlined, which also suits small models; only a recursive one stays a reference.
type simplifier struct {
	refTargets     map[*node]*node
	inProgress     map[*node]bool // the schemas being inlined
	recursive      []*node
	prefix         string // llama.cpp keeps the definitions of all tools in one table, so names must differ
	remainingBytes int
	isCompacting   bool
}

func (a *Analysis) buildModelForm() ([]byte, error) {
	root := a.root
	s := &simplifier{
		refTargets: a.refTargets, isCompacting: a.isParameters, inProgress: map[*node]bool{}, remainingBytes: maxModelBytes,
		prefix: fmt.Sprintf("d%08x", crc32.ChecksumIEEE(a.source)),
	}
	output := s.inlineSchema(root)
	defs := newObject()
	for i := 0; i < len(s.recursive); i++ { // inlineSchema may find more
		defs.setMember(s.prefix+strconv.Itoa(i), s.inlineSchema(s.recursive[i]))
	}
	if s.remainingBytes < 0 {
		return nil, &Error{Reason: fmt.Sprintf("with each $ref inlined the schema exceeds %d bytes; make it smaller", maxModelBytes)}
	}
	if len(defs.members) > 0 {
		output.setMember("$defs", defs)
	}
	if s.isCompacting {
		compactParameters(output)
	}
	return output.appendJSON(nil), nil
}

// simplifySubschema returns n simplified, or a reference to it if n is already being inlined.
func (s *simplifier) simplifySubschema(n *node) *node {
	for current := n; current != nil; current = s.findAliasTarget(current) {
		if !s.inProgress[current] && !slices.Contains(s.recursive, current) {
			continue
		}
		if !slices.Contains(s.recursive, current) {
			s.recursive = append(s.recursive, current)
		}
		s.remainingBytes -= len(s.prefix)
		return newObject(member{"$ref", newString("#/$defs/" + s.prefix + strconv.Itoa(slices.Index(s.recursive, current)))})
	}
	return s.inlineSchema(n)
}

// findAliasTarget returns the schema that n only references, if any.
func (s *simplifier) findAliasTarget(n *node) *node {
	if n.getMember("properties") != nil {
		return nil
	}
	return s.refTargets[n]
}

func (s *simplifier) inlineSchema(n *node) *node {
	output := newObject()
	s.remainingBytes--
	if s.remainingBytes < 0 {
		return output
	}
	for current := n; current != nil; current = s.findAliasTarget(current) {
		s.inProgress[current] = true
		defer delete(s.inProgress, current)
	}
	s.mergeKeywords(output, n)
	if s.isCompacting {
		removeRedundantKeywords(output)
	}
	s.simplifyAlternatives(output)
	s.simplifyProperties(output)
	s.simplifyItems(output)
	limitCounts(output)
	limitRange(output)
	limitPattern(output)
	describeExclusion(output)
	inferType(output)
	if output.getMember("type") == anyType {
		s.remainingBytes -= len(anyType.appendJSON(nil))
	}
	return output
}

// supportedApplicators are the applicators that the grammar supports.
var supportedApplicators = []string{"properties", "additionalProperties", "patternProperties", "items", "prefixItems", "anyOf", "oneOf"}

// mergeKeywords adds the keywords of n, of its $ref and of its allOf to output. The first occurrence of a keyword wins, which
// can only accept more values than the schema does. It never modifies n.
func (s *simplifier) mergeKeywords(output, n *node) {
	for _, m := range n.members {
		s.remainingBytes -= len(m.key)
		if s.remainingBytes < 0 {
			return
		}
		_, isApplicator := applicators[m.key]
		existing := output.getMember(m.key)
		switch {
		case m.key == "properties":
			output.setMember(m.key, s.mergeMembers(existing, m.value))
		case m.key == "required":
			s.remainingBytes -= len(m.value.items) * (len(existing.listItems()) / 16)
			names := slices.Clone(existing.listItems())
			for _, name := range m.value.items {
				if !slices.ContainsFunc(existing.listItems(), func(n *node) bool { return n.equalsString(name.text) }) {
					names = append(names, name)
				}
				s.remainingBytes -= len(name.text) + 1
			}
			output.setMember(m.key, newArray(names...))
		case existing != nil, strings.HasPrefix(m.key, "$"):
		case slices.Contains(supportedApplicators, m.key):
			output.setMember(m.key, m.value)
		case (!isApplicator || m.key == "not") && !m.value.containsKey("$ref"): // llama.cpp follows a $ref even in an example
			s.remainingBytes -= len(m.value.appendJSON(nil))
			output.setMember(m.key, m.value)
		}
	}
	if target := s.refTargets[n]; target != nil {
		s.mergeKeywords(output, target)
	}
	for _, part := range n.getMember("allOf").listItems() {
		s.mergeKeywords(output, part)
	}
}

// mergeMembers returns the members of a, then those of b that a lacks.
func (s *simplifier) mergeMembers(a, b *node) *node {
	s.remainingBytes -= len(b.listMembers()) * (1 + len(a.listMembers())/16) // the work, which repeated merging multiplies
	output := newObject(slices.Clone(a.listMembers())...)
	for _, m := range b.listMembers() {
		if a.getMember(m.key) == nil {
			output.members = append(output.members, m)
		}
	}
	return output
}

// simplifyAlternatives handles anyOf and oneOf, beside which the grammar ignores every other keyword.
func (s *simplifier) simplifyAlternatives(output *node) {
	for _, key := range []string{"anyOf", "oneOf"} {
		branches := output.getMember(key).listItems()
		var simplified []*node
		for _, branch := range branches {
			switch {
			case output.getMember("properties") != nil:
				merged := newObject()
				s.mergeKeywords(merged, branch)
				output.setMember("properties", s.mergeMembers(output.getMember("properties"), merged.getMember("properties")))
			case !isUnsatisfiable(branch):
				simplified = append(simplified, s.simplifyBranch(branch, output.getMember("type")))
			}
		}
		// A branch that accepts any value would override the sibling type keyword.
		if len(simplified) == 0 || slices.ContainsFunc(simplified, func(n *node) bool { return n.getMember("type") == anyType }) {
			output.removeMembers(key)
		} else {
			output.setMember(key, newArray(simplified...))
		}
	}
}

// simplifyBranch gives a branch that has constraints but no type the parentType beside its anyOf, which may be nil.
func (s *simplifier) simplifyBranch(branch, parentType *node) *node {
	simplified := s.simplifySubschema(branch)
	if parentType != nil && simplified.getMember("type") == anyType && len(simplified.members) > 1 {
		simplified.setMember("type", parentType)
		limitRange(simplified)
	}
	return simplified
}

// isUnsatisfiable reports whether n is false or {"not": {}}, which is how Zod writes undefined.
func isUnsatisfiable(n *node) bool {
	excluded := n.getMember("not")
	return n.kind == 'f' || excluded.isTrue() || excluded != nil && excluded.kind == '{' && len(excluded.members) == 0
}

// describeExclusion moves the not keyword, which the grammar ignores, into the description if it is short.
func describeExclusion(output *node) {
	if excluded := output.getMember("not"); excluded != nil && len(excluded.appendJSON(nil)) <= maxQuotedBytes {
		output.setMember("not", newString(string(excluded.appendJSON(nil))))
		moveToDescription(output, "not")
	}
	output.removeMembers("not")
}

func (s *simplifier) simplifyProperties(output *node) {
	properties := newObject()
	for _, m := range output.getMember("properties").listMembers() {
		s.remainingBytes -= len(m.key)
		if !isUnsatisfiable(m.value) {
			properties.members = append(properties.members, member{m.key, s.simplifySubschema(m.value)})
		}
	}
	// The grammar can write only the properties that are listed.
	for _, name := range output.getMember("required").listItems() {
		if s.remainingBytes >= 0 && properties.getMember(name.text) == nil {
			properties.setMember(name.text, s.inlineSchema(newObject()))
		}
	}
	if len(properties.members) > 0 || output.getMember("properties") != nil {
		output.setMember("properties", properties)
	}
	if additional := output.getMember("additionalProperties"); output.getMember("patternProperties") != nil {
		output.removeMembers("patternProperties")
		output.setMember("additionalProperties", &node{kind: 't', text: "true"})
	} else if additional != nil && additional.kind == '{' {
		output.setMember("additionalProperties", s.simplifySubschema(additional))
	}
}

func (s *simplifier) simplifyItems(output *node) {
	if output.getMember("prefixItems") != nil {
		output.removeMembers("items") // the grammar would apply it to every index
	}
	for _, key := range []string{"items", "prefixItems"} {
		switch items := output.getMember(key); {
		case items == nil:
		case items.kind == '[':
			tuple := newArray()
			for _, item := range items.items {
				tuple.items = append(tuple.items, s.simplifySubschema(item))
			}
			output.setMember(key, tuple)
		default:
			output.setMember(key, s.simplifySubschema(items))
		}
	}
	// The grammar counts items only if they have a schema.
	hasCountBound := output.getMember("minItems") != nil || output.getMember("maxItems") != nil
	if hasCountBound && output.getMember("items") == nil && output.getMember("prefixItems") == nil {
		output.setMember("items", s.inlineSchema(newObject()))
	}
}

func limitCounts(output *node) {
	for _, pair := range [][2]string{{"minLength", "maxLength"}, {"minItems", "maxItems"}} {
		lowerBound := 0
		for _, key := range pair {
			if count := output.getMember(key); count != nil {
				if n, err := strconv.Atoi(count.text); err != nil || n > maxRepeatCount || n < lowerBound {
					moveToDescription(output, key)
				} else {
					lowerBound = n
				}
			}
		}
	}
}

// limitRange keeps the bounds of an integer only when they are integer literals within ±1e15 that form a non-empty range.
func limitRange(output *node) {
	types := output.getMember("type")
	if !types.equalsString("integer") && !slices.ContainsFunc(types.listItems(), func(n *node) bool { return n.equalsString("integer") }) {
		return
	}
	const limit = 1e15
	lowerBound := int64(-limit)
	for _, bound := range []struct {
		key             string
		exclusiveOffset int64
	}{{"minimum", 0}, {"exclusiveMinimum", 1}, {"maximum", 0}, {"exclusiveMaximum", -1}} {
		value := output.getMember(bound.key)
		if value == nil {
			continue
		}
		n, err := strconv.ParseInt(value.text, 10, 64)
		switch {
		case strings.TrimPrefix(value.text, "-") == maxSafeInteger:
			output.removeMembers(bound.key)
		case err != nil || n > limit || n < -limit || n+bound.exclusiveOffset < lowerBound:
			moveToDescription(output, bound.key)
		default:
			lowerBound = n + bound.exclusiveOffset
		}
	}
}

func limitPattern(output *node) {
	if source := output.getMember("pattern"); source != nil {
		if rewritten, ok := rewritePatternForGrammar(source.text); ok {
			output.setMember("pattern", newString(rewritten))
		} else if output.getMember("format") != nil {
			output.removeMembers("pattern") // the format says the same in fewer tokens
		} else {
			moveToDescription(output, "pattern")
		}
	}
	if output.getMember("format").equalsString("time") && output.getMember("pattern") == nil {
		output.setMember("pattern", newString(timePattern))
	}
}

// moveToDescription moves a keyword into the description, where the model reads it and the grammar does not.
func moveToDescription(output *node, key string) {
	note := "(" + key + ": " + output.getMember(key).text + ")"
	if description := output.getMember("description"); description != nil {
		note = description.text + " " + note
	}
	output.removeMembers(key)
	output.setMember("description", newString(note))
}

var anyType = newArray(newString("string"), newString("number"), newString("boolean"), newString("object"), newString("array"), newString("null"))

// inferType sets a missing type, because the grammar treats an empty schema as an object.
func inferType(output *node) {
	if enum := output.getMember("enum"); enum != nil && len(enum.items) == 0 {
		output.removeMembers("enum")
	}
	hasAnyKey := func(keys ...string) bool {
		return slices.ContainsFunc(keys, func(key string) bool { return output.getMember(key) != nil })
	}
	switch {
	case hasAnyKey("type", "enum", "const", "anyOf", "oneOf"):
	case hasAnyKey("properties", "additionalProperties"):
		output.setMember("type", newString("object"))
	case hasAnyKey("items", "prefixItems"):
		output.setMember("type", newString("array"))
	case hasAnyKey("pattern", "minLength", "maxLength"):
		output.setMember("type", newString("string"))
	default:
		output.setMember("type", anyType)
	}
}
