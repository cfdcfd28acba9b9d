package eval

import (
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"
	"maps"
	"math/big"
	"regexp"
	"slices"
	"strings"

	"hearth/internal/rawjson"
)

// matcher is a condition on a JSON value. It is written as the value itself, in
// which a mapping with one $operator key may stand at any depth.
type matcher struct {
	source   jsontext.Value
	operator string         // empty for a literal
	operands []matcher      // of an operator, or a literal list's items
	members  memberMatchers // of a literal mapping
	pattern  *regexp.Regexp // of $regex
}

type memberMatchers map[string]matcher

// UnmarshalJSONFrom implements json.UnmarshalerFrom.
func (m *matcher) UnmarshalJSONFrom(decoder *jsontext.Decoder) error {
	source, err := decoder.ReadValue()
	if err == nil {
		*m, err = compileMatcher(source.Clone(), true)
	}
	return err
}

// compileMatcher reads $ keys as operators only if hasOperators is set.
func compileMatcher(source jsontext.Value, hasOperators bool) (m matcher, err error) {
	m.source = source
	for _, item := range splitArray(source) {
		operand, err := compileMatcher(item, hasOperators)
		if err != nil {
			return m, err
		}
		m.operands = append(m.operands, operand)
	}
	members := splitObject(source)
	m.members = make(memberMatchers, len(members))
	for key, value := range members {
		if m.members[key], err = compileMatcher(value, hasOperators); err != nil {
			return m, err
		}
		if hasOperators && strings.HasPrefix(key, "$") {
			m.operator = key
		}
	}
	if m.operator == "" {
		return m, nil
	}
	if len(members) > 1 {
		return m, fmt.Errorf("%s must be the only key of its mapping", m.operator)
	}
	return m, m.compileOperator(m.members[m.operator])
}

func (m *matcher) compileOperator(operand matcher) (err error) {
	m.operands = []matcher{operand}
	switch kind := operand.source.Kind(); m.operator {
	case "$optional", "$some":
	case "$any", "$absent":
		if kind != 't' {
			return fmt.Errorf("%s must be true", m.operator)
		}
	case "$oneOf", "$allOf", "$unordered":
		if m.operands = operand.operands; kind != '[' {
			return fmt.Errorf("%s must be a list", m.operator)
		}
	case "$like", "$regex":
		if kind == '{' || kind == '[' {
			return fmt.Errorf("%s must be text; put it in quotes", m.operator)
		}
		if m.operator == "$regex" {
			m.pattern, err = compilePattern(formatValue(operand.source))
		}
	default:
		return fmt.Errorf("unknown operator %s; use $oneOf, $allOf, $regex, $like, $unordered, $some, $optional, $any or $absent", m.operator)
	}
	return err
}

// matches reports whether value, which is nil if it is absent, meets the condition.
func (m matcher) matches(value jsontext.Value) bool {
	matchesValue := func(operand matcher) bool { return operand.matches(value) }
	switch m.operator {
	case "$optional":
		return value == nil || value.Kind() == 'n' || matchesValue(m.operands[0])
	case "$absent":
		return value == nil
	case "$oneOf":
		return slices.ContainsFunc(m.operands, matchesValue)
	case "$allOf":
		return !slices.ContainsFunc(m.operands, func(operand matcher) bool { return !operand.matches(value) })
	case "$any":
		return value != nil
	case "$regex":
		return value != nil && m.pattern.MatchString(formatValue(value))
	case "$like":
		return value != nil && normalizeText(formatValue(value)) == normalizeText(formatValue(m.operands[0].source))
	case "$some":
		return slices.ContainsFunc(splitArray(value), m.operands[0].matches)
	case "$unordered":
		return value.Kind() == '[' && matchesInAnyOrder(m.operands, splitArray(value))
	}
	return m.matchesLiteral(value)
}

func (m matcher) matchesLiteral(value jsontext.Value) bool {
	if value.Kind() != m.source.Kind() {
		return false
	}
	switch value.Kind() {
	case '[':
		return slices.EqualFunc(m.operands, splitArray(value), matcher.matches)
	case '{':
		members := splitObject(value)
		_, hasMismatch := m.members.findMismatch(members)
		maps.DeleteFunc(members, func(key string, _ jsontext.Value) bool { return m.members[key].source != nil })
		return !hasMismatch && len(members) == 0
	case '0':
		const precisionBits = 256
		expected, _, expectedErr := big.ParseFloat(string(m.source), 10, precisionBits, big.ToNearestEven)
		actual, _, actualErr := big.ParseFloat(string(value), 10, precisionBits, big.ToNearestEven)
		return errors.Join(expectedErr, actualErr) == nil && expected.Cmp(actual) == 0
	}
	return formatValue(m.source) == formatValue(value)
}

// findMismatch returns the first key, in sorted order, whose matcher rejects its member.
func (matchers memberMatchers) findMismatch(members map[string]jsontext.Value) (key string, found bool) {
	for _, key := range slices.Sorted(maps.Keys(matchers)) {
		if !matchers[key].matches(members[key]) {
			return key, true
		}
	}
	return "", false
}

// matchesInAnyOrder finds a perfect bipartite matching by augmenting paths.
func matchesInAnyOrder(matchers []matcher, items []jsontext.Value) bool {
	if len(matchers) != len(items) {
		return false
	}
	assigned := make([]*matcher, len(items))
	var assignItem func(m *matcher, visited []bool) bool
	assignItem = func(m *matcher, visited []bool) bool {
		for i, item := range items {
			if visited[i] || !m.matches(item) {
				continue
			}
			visited[i] = true
			if assigned[i] == nil || assignItem(assigned[i], visited) {
				assigned[i] = m
				return true
			}
		}
		return false
	}
	for i := range matchers {
		if !assignItem(&matchers[i], make([]bool, len(items))) {
			return false
		}
	}
	return true
}

// equalValues ignores key order and the format of numbers.
func equalValues(a, b jsontext.Value) bool {
	literal, _ := compileMatcher(a, false) // only operators can be invalid
	return a != nil && literal.matches(b)
}

func splitArray(value jsontext.Value) (items []jsontext.Value) {
	if value.Kind() == '[' {
		_ = json.Unmarshal(value, &items) // the value is valid JSON
	}
	return items
}

func splitObject(value jsontext.Value) (members map[string]jsontext.Value) {
	if value.Kind() == '{' {
		_ = json.Unmarshal(value, &members) // the value is valid JSON
	}
	return members
}

// formatValue returns a string's text, and any other value as compact JSON.
func formatValue(value jsontext.Value) string {
	if unquoted, err := jsontext.AppendUnquote(nil, value); err == nil {
		return string(unquoted)
	}
	return string(rawjson.Compact(value))
}

// punctuationRemover has the rules by which BFCL compares strings.
var punctuationRemover = strings.NewReplacer(" ", "", ",", "", ".", "", "/", "", "-", "", "_", "", "*", "", "^", "", "'", `"`)

func normalizeText(s string) string { return strings.ToLower(punctuationRemover.Replace(s)) }

// compilePattern compiles a case-insensitive regular expression in which . matches a newline.
func compilePattern(source string) (*regexp.Regexp, error) {
	if _, err := regexp.Compile(source); err != nil {
		return nil, err
	}
	return regexp.Compile(patternFlags + source)
}

const patternFlags = "(?is)"

// pattern is a regular expression in a case file.
type pattern struct{ *regexp.Regexp }

// UnmarshalJSONFrom implements json.UnmarshalerFrom.
func (p *pattern) UnmarshalJSONFrom(decoder *jsontext.Decoder) error {
	var source text
	err := source.UnmarshalJSONFrom(decoder)
	if err == nil {
		p.Regexp, err = compilePattern(string(source))
	}
	return err
}

func (p pattern) String() string {
	return "/" + strings.TrimPrefix(p.Regexp.String(), patternFlags) + "/"
}
