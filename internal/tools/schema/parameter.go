package schema

import (
	"encoding/json"
	"slices"
)

// Parameter describes a top-level property of a schema, as the model is shown it.
type Parameter struct {
	Name     string
	Required bool
	// Types are the JSON Schema types that a value may have, "null" included.
	Types []string
	// Enum lists the allowed values other than null. It is empty unless they are a finite set.
	Enum                []json.RawMessage
	Default             json.RawMessage // nil if there is none
	Format, Description string
}

// Parameters lists the top-level properties in the author's order. Do not modify the result.
func (s *Schema) Parameters() []Parameter { return s.listParameters() }

// parseModelForm returns a new tree of ForModel. Holding one would double the size of a Schema.
func (s *Schema) parseModelForm() *node {
	root, _ := parseJSONWithDepth(s.forModel, maxModelDepth) // Compile wrote it
	return root
}

func (s *Schema) buildParameters() []Parameter {
	root := s.parseModelForm()
	var parameters []Parameter
	for _, m := range root.getMember("properties").listMembers() {
		parameter := Parameter{Name: m.key, Required: root.getMember("required").containsString(m.key)}
		if isFinite := parameter.addKeywords(m.value); !isFinite {
			parameter.Enum = nil
		}
		parameters = append(parameters, parameter)
	}
	return parameters
}

// addKeywords adds what n and its alternatives say. It reports whether n allows a finite set of values.
func (p *Parameter) addKeywords(n *node) (isFinite bool) {
	if value := n.getMember("default"); value != nil && p.Default == nil {
		p.Default = value.appendJSON(nil)
	}
	if p.Format == "" {
		p.Format = n.getMember("format").getText()
	}
	if p.Description == "" {
		p.Description = n.getMember("description").getText()
	}
	if branches := listBranches(n); len(branches) > 0 {
		isFinite = true
		for _, branch := range branches {
			isFinite = p.addKeywords(branch) && isFinite
		}
		return isFinite
	}
	types, values := listTypes(n), listAllowedValues(n)
	for _, value := range values {
		if value.kind != 'n' {
			p.Enum = append(p.Enum, value.appendJSON(nil))
		}
		if n.getMember("type") == nil {
			types = append(types, value.getTypeName())
		}
	}
	for _, name := range types {
		if !slices.Contains(p.Types, name) {
			p.Types = append(p.Types, name)
		}
	}
	return len(values) > 0 || n.getMember("type").equalsString("null")
}

// ForModelWithout is ForModel without the optional top-level properties in names. Required ones stay.
func (s *Schema) ForModelWithout(names ...string) json.RawMessage {
	if len(names) == 0 {
		return s.forModel
	}
	root := s.parseModelForm()
	properties := root.getMember("properties")
	if properties == nil {
		return s.forModel
	}
	properties.members = slices.DeleteFunc(properties.members, func(m member) bool {
		return slices.Contains(names, m.key) && !root.getMember("required").containsString(m.key)
	})
	return root.appendJSON(nil)
}

// listBranches returns the alternatives of n.
func listBranches(n *node) []*node {
	return slices.Concat(n.getMember("anyOf").listItems(), n.getMember("oneOf").listItems())
}

// listTypes returns the names in the type keyword of n.
func listTypes(n *node) (names []string) {
	types := n.getMember("type")
	if name := types.getText(); name != "" {
		return []string{name}
	}
	for _, item := range types.listItems() {
		names = append(names, item.text)
	}
	return names
}

// listAllowedValues returns the values of the const or enum keyword of n.
func listAllowedValues(n *node) []*node {
	if value := n.getMember("const"); value != nil {
		return []*node{value}
	}
	return n.getMember("enum").listItems()
}
