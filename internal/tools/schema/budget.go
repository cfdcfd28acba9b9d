package schema

import (
	"time"

	"github.com/santhosh-tekuri/jsonschema/v6"
)

// maxValidationCost is in units of about a microsecond.
const maxValidationCost = 300_000

// validationBudget bounds validation, which cannot be interrupted and which a recursive schema with alternatives
// makes exponential in the depth of the document.
type validationBudget struct {
	remainingCost   int
	dynamicTargets  map[string][]*jsonschema.Schema
	backtrackTime   time.Duration
	timedOutPattern *pattern
}

// chargeValidation subtracts the cost of every check that validating n against s could make.
// It returns false as soon as the budget is exhausted.
func (b *validationBudget) chargeValidation(s *jsonschema.Schema, n *node) bool {
	if s == nil {
		return true
	}
	b.remainingCost -= estimateKeywordCost(s, n)
	if s.Pattern != nil && n.kind == '"' {
		b.chargeMatch(s.Pattern, n.text)
	}
	if b.remainingCost < 0 {
		return false
	}
	chargeAll := func(n *node, subschemas ...*jsonschema.Schema) {
		for _, subschema := range subschemas {
			if !b.chargeValidation(subschema, n) {
				return
			}
		}
	}
	chargeAll(n, s.Ref, s.Not, s.If, s.Then, s.Else)
	chargeAll(n, b.listDynamicTargets(s)...)
	chargeAll(n, s.AllOf...)
	chargeAll(n, s.AnyOf...)
	chargeAll(n, s.OneOf...)
	for _, m := range n.members {
		chargeAll(n, s.DependentSchemas[m.key], asSchema(s.Dependencies[m.key]))
		chargeAll(newString(m.key), s.PropertyNames)
		if subschema := s.Properties[m.key]; subschema != nil {
			chargeAll(m.value, subschema)
		} else {
			chargeAll(m.value, asSchema(s.AdditionalProperties), s.UnevaluatedProperties)
		}
		for re, subschema := range s.PatternProperties {
			b.chargeMatch(re, m.key)
			chargeAll(m.value, subschema)
		}
		if b.remainingCost < 0 {
			return false
		}
	}
	tuple, _ := s.Items.([]*jsonschema.Schema)
	if tuple == nil {
		tuple = s.PrefixItems
	}
	for i, item := range n.items {
		if i < len(tuple) {
			chargeAll(item, tuple[i], s.Contains)
		} else {
			chargeAll(item, s.Items2020, asSchema(s.Items), asSchema(s.AdditionalItems), s.UnevaluatedItems, s.Contains)
		}
	}
	return b.remainingCost >= 0
}

// estimateKeywordCost returns the cost of validating n against s, excluding subschemas.
func estimateKeywordCost(s *jsonschema.Schema, n *node) int {
	cost := 1 + len(n.members) + len(n.items) + len(n.text)/64 + len(s.Required)/8 + len(s.DependentRequired) + len(s.Dependencies)
	if s.Enum != nil && n.kind == '"' {
		cost += len(s.Enum.Values) / 32
	} else if s.Enum != nil {
		cost += 4 * len(s.Enum.Values) * n.countValues() // numbers are parsed for each comparison
	}
	if s.Const != nil {
		cost += n.countValues()
	}
	if s.UniqueItems {
		cost += min(len(n.items), 20) * n.countValues() // the validator hashes longer arrays
	}
	if s.Format != nil && s.Format.Name == "regex" {
		cost += 1000 + len(n.text) // it is compiled
	}
	return cost
}

// chargeMatch subtracts the cost of matching subject. The cost of backtracking cannot be
// estimated, so it runs that match, and exhausts the budget if it times out.
func (b *validationBudget) chargeMatch(re jsonschema.Regexp, subject string) {
	p := re.(*pattern)
	if p.backtracking == nil {
		b.remainingCost -= 1 + p.instructionCount*len(subject)/256
		return
	}
	if b.remainingCost < 0 {
		return
	}
	startTime := time.Now()
	_, err := p.backtracking.MatchString(subject)
	b.backtrackTime += time.Since(startTime)
	if err != nil || b.backtrackTime > matchTimeout {
		b.remainingCost, b.timedOutPattern = -1, p
	}
}

// listDynamicTargets returns every subschema that the $dynamicRef or $recursiveRef of s can resolve to.
func (b *validationBudget) listDynamicTargets(s *jsonschema.Schema) []*jsonschema.Schema {
	target, anchor := s.RecursiveRef, recursiveAnchor
	isDynamic := target != nil && target.RecursiveAnchor
	if s.DynamicRef != nil {
		target, anchor = s.DynamicRef.Ref, s.DynamicRef.Anchor
		isDynamic = anchor != "" && target.DynamicAnchor == anchor
	}
	switch {
	case isDynamic && len(b.dynamicTargets[anchor]) > 0:
		return b.dynamicTargets[anchor]
	case target != nil:
		return []*jsonschema.Schema{target}
	}
	return nil
}

func asSchema(v any) *jsonschema.Schema {
	s, _ := v.(*jsonschema.Schema)
	return s
}
