package schema

import (
	"cmp"
	"encoding/json/v2"
	"errors"
	"fmt"
	"maps"
	"math"
	"math/big"
	"slices"
	"strconv"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/santhosh-tekuri/jsonschema/v6/kind"
	"golang.org/x/text/language"
	"golang.org/x/text/message"
)

// An error message goes into the model's context, so each of its parts is bounded.
const (
	maxViolations   = 4
	maxListedValues = 16
	maxQuotedBytes  = 80
)

// violation is one failed constraint in a document.
type violation struct {
	path   []string
	reason string
	// These are set for a type mismatch, so that those of several branches can be merged.
	actualType    string
	expectedTypes []string
	// isEnumMismatch marks a value outside an enum or const, which discriminates the branches of a union.
	isEnumMismatch bool
}

// listViolations flattens err into at least one violation, in a stable order. root may be nil.
func listViolations(err *jsonschema.ValidationError, root *jsonschema.Schema) []violation {
	var violations []violation
	switch k := err.ErrorKind.(type) {
	case *kind.AnyOf, *kind.OneOf:
		violations = selectClosestBranch(err, root)
	case *kind.Schema, *kind.Group, *kind.Reference, *kind.AllOf:
		for _, cause := range err.Causes {
			violations = append(violations, listViolations(cause, root)...)
		}
	case *kind.Required:
		for _, name := range k.Missing {
			violations = append(violations, violation{path: append(slices.Clone(err.InstanceLocation), name), reason: "is required but missing"})
		}
	case *kind.AdditionalProperties:
		reason := "is not a known field; remove it"
		if known := listPropertiesAt(root, err.InstanceLocation); len(known) > 0 {
			reason += " (known: " + formatValues(known) + ")"
		}
		for _, name := range k.Properties {
			violations = append(violations, violation{path: append(slices.Clone(err.InstanceLocation), name), reason: reason})
		}
	case *kind.Type:
		violations = []violation{newTypeViolation(err.InstanceLocation, k.Got, k.Want)}
	case *kind.Enum:
		violations = []violation{{path: err.InstanceLocation, reason: "must be one of " + formatValues(k.Want), isEnumMismatch: true}}
	case *kind.Const:
		violations = []violation{{path: err.InstanceLocation, reason: "must be " + formatValues([]any{k.Want}), isEnumMismatch: true}}
	}
	if len(violations) == 0 {
		return []violation{{path: err.InstanceLocation, reason: describeErrorKind(err.ErrorKind)}}
	}
	slices.SortStableFunc(violations, func(a, b violation) int { return slices.Compare(a.path, b.path) })
	return violations
}

// selectClosestBranch returns the violations of the anyOf or oneOf branch that is closest to the value.
func selectClosestBranch(err *jsonschema.ValidationError, root *jsonschema.Schema) []violation {
	var candidates [][]violation
	for _, branch := range err.Causes {
		candidates = append(candidates, listViolations(branch, root))
	}
	if len(candidates) == 0 {
		return nil
	}
	// Farthest is a type mismatch, then a discriminator mismatch, then a branch with more violations.
	hasTypeMismatch := func(violations []violation) bool {
		return violations[0].expectedTypes != nil && len(violations[0].path) == len(err.InstanceLocation)
	}
	computeDistance := func(violations []violation) int {
		switch {
		case hasTypeMismatch(violations):
			return math.MaxInt
		case slices.ContainsFunc(violations, func(p violation) bool { return p.isEnumMismatch }):
			return math.MaxInt/2 + len(violations)
		}
		return len(violations)
	}
	best := slices.MinFunc(candidates, func(a, b []violation) int { return cmp.Compare(computeDistance(a), computeDistance(b)) })
	if !hasTypeMismatch(best) {
		return best
	}
	var expectedTypes []string
	for _, violations := range candidates {
		expectedTypes = append(expectedTypes, violations[0].expectedTypes...)
	}
	slices.Sort(expectedTypes)
	best[0] = newTypeViolation(best[0].path, best[0].actualType, slices.Compact(expectedTypes))
	return best
}

var typeNames = map[string]string{
	"null": "null", "boolean": "true or false", "number": "a number", "integer": "an integer",
	"string": "a string", "array": "an array", "object": "an object",
}

func newTypeViolation(path []string, actualType string, expectedTypes []string) violation {
	names := make([]string, len(expectedTypes))
	for i, name := range expectedTypes {
		names[i] = typeNames[name]
	}
	actualName := typeNames[actualType]
	if actualType == "number" && slices.Contains(expectedTypes, "integer") {
		actualName = "a fraction"
	}
	return violation{path: path, reason: "must be " + strings.Join(names, " or ") + ", not " + actualName, actualType: actualType, expectedTypes: expectedTypes}
}

var formatExamples = map[string]string{
	"date": "2025-12-31", "time": "23:59:00", "date-time": "2025-12-31T23:59:00Z", "duration": "PT15M",
	"email": "name@example.com", "uri": "https://example.com/page",
}

func describeErrorKind(k jsonschema.ErrorKind) string {
	switch k := k.(type) {
	case *kind.Minimum:
		return "must be at least " + formatDecimal(k.Want)
	case *kind.Maximum:
		return "must be at most " + formatDecimal(k.Want)
	case *kind.ExclusiveMinimum:
		return "must be more than " + formatDecimal(k.Want)
	case *kind.ExclusiveMaximum:
		return "must be less than " + formatDecimal(k.Want)
	case *kind.MultipleOf:
		return "must be a multiple of " + formatDecimal(k.Want)
	case *kind.MinLength:
		return fmt.Sprintf("must have at least %d characters, not %d", k.Want, k.Got)
	case *kind.MaxLength:
		return fmt.Sprintf("must have at most %d characters, not %d", k.Want, k.Got)
	case *kind.MinItems:
		return fmt.Sprintf("must have at least %d items, not %d", k.Want, k.Got)
	case *kind.MaxItems:
		return fmt.Sprintf("must have at most %d items, not %d", k.Want, k.Got)
	case *kind.UniqueItems:
		return "must not repeat an item"
	case *kind.Pattern:
		return "must match the pattern " + truncateText(k.Want)
	case *kind.Format:
		reason := "must be a valid " + k.Want
		if example := formatExamples[k.Want]; example != "" {
			reason += ", like " + example
		}
		if cause, ok := errors.AsType[formatError](k.Err); ok {
			reason += " (" + cause.Error() + ")"
		}
		return reason
	case *kind.FalseSchema:
		return "is not allowed; remove it"
	case *kind.Not:
		return "has a value that is not allowed"
	case *kind.OneOf:
		return "must fit exactly one of the allowed forms"
	}
	return "is not valid: " + truncateText(k.LocalizedString(message.NewPrinter(language.English)))
}

// listPropertiesAt lists the properties that s declares for the object at path, following only
// $ref, properties and items.
func listPropertiesAt(s *jsonschema.Schema, path []string) []string {
	switch {
	case s == nil:
		return nil
	case s.Ref != nil && s.Properties == nil:
		return listPropertiesAt(s.Ref, path)
	case len(path) == 0:
		return slices.Sorted(maps.Keys(s.Properties))
	}
	return listPropertiesAt(cmp.Or(s.Properties[path[0]], s.Items2020, asSchema(s.Items)), path[1:])
}

func formatViolations(violations []violation) string {
	var parts []string
	for _, p := range violations[:min(len(violations), maxViolations)] {
		parts = append(parts, formatPath(p.path)+" "+p.reason)
	}
	if omittedCount := len(violations) - maxViolations; omittedCount > 0 {
		parts = append(parts, fmt.Sprintf("and %d more", omittedCount))
	}
	return strings.Join(slices.Compact(parts), "; ")
}

func formatPath(path []string) string {
	if len(path) == 0 {
		return "the value"
	}
	var name string
	for _, token := range path {
		if _, err := strconv.Atoi(token); err == nil {
			name += "[" + token + "]"
		} else {
			name += "." + token
		}
	}
	return `"` + truncateText(strings.TrimPrefix(name, ".")) + `"`
}

func formatValues[T any](values []T) string {
	var parts []string
	for _, v := range values[:min(len(values), maxListedValues)] {
		encoded, _ := json.Marshal(v, json.Deterministic(true)) // the values came from JSON
		parts = append(parts, truncateText(string(encoded)))
	}
	if len(values) > maxListedValues {
		parts = append(parts, "…")
	}
	return strings.Join(parts, ", ")
}

func formatDecimal(r *big.Rat) string {
	digits, _ := r.FloatPrec()
	return truncateText(r.FloatString(digits))
}

func truncateText(s string) string {
	if len(s) <= maxQuotedBytes {
		return s
	}
	return strings.ToValidUTF8(s[:maxQuotedBytes], "") + "…"
}
