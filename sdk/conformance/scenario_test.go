// Package conformance runs the same scenarios through every SDK. README.md
// describes their format and the driver protocol.
package conformance

import (
	"encoding/json/v2"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"go.yaml.in/yaml/v4"
)

type object = map[string]any

type scenario struct {
	Name  string   `json:"name"`
	Flags []string `json:"flags"`
	Agent object   `json:"agent"`
	Steps []step   `json:"steps"`
}

type step struct {
	ID                string            `json:"id"`
	Call              object            `json:"call"`
	CutAt             []string          `json:"cutAt"`
	Inject            []object          `json:"inject"`
	Replace           map[string]string `json:"replace"`
	Approval          object            `json:"approval"`
	RestartAtApproval bool              `json:"restartAtApproval"`
	OtherClient       struct {
		After string `json:"after"`
		Path  string `json:"path"`
		Body  object `json:"body"`
	} `json:"otherClient"`
	Expect object `json:"expect"`
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func loadScenarios(t *testing.T) []scenario {
	t.Helper()
	var all []scenario
	for _, path := range must(filepath.Glob("scenarios/*.yaml")) {
		var document any
		if err := yaml.Unmarshal(must(os.ReadFile(path)), &document); err != nil {
			t.Fatalf("%s: %v", path, err)
		}
		var scenarios []scenario
		if err := json.Unmarshal(must(json.Marshal(document)), &scenarios, json.RejectUnknownMembers(true)); err != nil {
			t.Fatalf("%s: %v", path, err)
		}
		for _, s := range scenarios {
			s.Name = strings.TrimSuffix(filepath.Base(path), ".yaml") + "/" + s.Name
			all = append(all, s)
		}
	}
	return all
}

var referencePattern = regexp.MustCompile(`\$\{([\w.]+)\}`)

// resolveReferences replaces each ${path} in value. A string that is a single
// reference takes the type of the variable.
func resolveReferences(value any, variables object) any {
	switch v := value.(type) {
	case string:
		if match := referencePattern.FindStringSubmatch(v); match != nil && match[0] == v {
			return lookupPath(variables, match[1])
		}
		return referencePattern.ReplaceAllStringFunc(v, func(reference string) string {
			return fmt.Sprint(resolveReferences(reference, variables))
		})
	case []any:
		resolved := make([]any, len(v))
		for i, item := range v {
			resolved[i] = resolveReferences(item, variables)
		}
		return resolved
	case object:
		resolved := object{}
		for key, item := range v {
			resolved[key] = resolveReferences(item, variables)
		}
		return resolved
	}
	return value
}

func lookupPath(value any, path string) any {
	for key := range strings.SplitSeq(path, ".") {
		switch v := value.(type) {
		case []any:
			value = v[must(strconv.Atoi(key))]
		case object:
			value = v[key]
		}
		if value == nil {
			panic("undefined reference ${" + path + "}")
		}
	}
	return value
}

// findMismatch returns the first difference between expected and actual, or "".
func findMismatch(path string, expected, actual any) string {
	mismatch := fmt.Sprintf("%s: got %s, expected %s", path, must(json.Marshal(actual)), must(json.Marshal(expected)))
	switch e := expected.(type) {
	case object:
		if substring, ok := e["$contains"].(string); ok {
			if text, _ := actual.(string); strings.Contains(text, substring) {
				return ""
			}
			return mismatch
		}
		fields, ok := actual.(object)
		if !ok {
			return mismatch
		}
		for key, item := range e {
			if m := findMismatch(path+"."+key, item, fields[key]); m != "" {
				return m
			}
		}
	case []any:
		items, ok := actual.([]any)
		if !ok || len(items) != len(e) {
			return mismatch
		}
		for i, item := range e {
			if m := findMismatch(path+"."+strconv.Itoa(i), item, items[i]); m != "" {
				return m
			}
		}
	default:
		if !reflect.DeepEqual(expected, actual) {
			return mismatch
		}
	}
	return ""
}

func TestFindMismatchRejectsDifferences(t *testing.T) {
	actual := object{"text": "abc", "events": []any{"a"}}
	for _, expected := range []object{
		{"text": "ab"}, {"text": nil}, {"text": object{}}, {"text": object{"$contains": "x"}},
		{"events": []any{}}, {"events": []any{"b"}}, {"absent": []any{}}, {"absent": false},
	} {
		if findMismatch("", expected, actual) == "" {
			t.Errorf("%v matches %v", expected, actual)
		}
	}
}
