package tools

import (
	"fmt"
	"strings"
	"testing"

	"hearth/test/testutil"
)

func newNumberedSpecs(prefix string, count int) []Spec {
	specs := make([]Spec, count)
	for i := range specs {
		specs[i].Name = fmt.Sprint(prefix, i)
	}
	return specs
}

func mustDeclare(t *testing.T, specs []Spec) []*Tool {
	t.Helper()
	declared, err := Declare(specs)
	testutil.RequireNoError(t, err)
	return declared
}

func TestDeclareRejectsInvalidSpecs(t *testing.T) {
	for expected, specs := range map[string][]Spec{
		`tool "": a name`:            {{}},
		`tool "a b": a name`:         {{Name: "a b"}},
		`tool "a\n": a name`:         {{Name: "a\n"}},
		`aaa": a name`:               {{Name: strings.Repeat("a", 65)}},
		`tool "a" is declared twice`: {{Name: "a"}, {Name: "a"}},
		"1025 tools":                 newNumberedSpecs("t", MaxTools+1),
		`tool "a": parameters: at #/type: must be "object"`: {{Name: "a", Parameters: []byte(`{"type":"string"}`)}},
		`tool "a": parameters: at #/properties/x/type: must be one of`: {
			{Name: "a", Parameters: []byte(`{"properties":{"x":{"type":"whole"}}}`)}},
		`at #/city: is not a JSON Schema keyword`: {{Name: "a", Parameters: []byte(`{"city":{"type":"string"}}`)}},
	} {
		_, err := Declare(specs)
		testutil.AssertError(t, err, expected)
	}
}

func TestNoParameters(t *testing.T) {
	for _, raw := range []string{"", "null", "{}", "{ }"} {
		schema := mustDeclare(t, []Spec{{Name: "now", Parameters: []byte(raw)}})[0].Schema
		if actual := string(schema.ForModel()); actual != `{"type":"object","properties":{}}` || schema.Validate([]byte("{}")) != nil {
			t.Errorf("parameters %q compile to %s", raw, actual)
		}
		testutil.AssertError(t, schema.Validate([]byte("7")), "must be an object")
	}
}

func TestRenderingIsStable(t *testing.T) {
	const schema = `{"type":"object","properties":{"z":{"type":"number","default":1.50},"a":{"const":12345678901234567890},"m":{"type":"string","description":"<a> & é"}}}`
	specs := newNumberedSpecs("t", 8)
	for i := range specs {
		specs[i].Parameters = []byte(strings.ReplaceAll(schema, ",", ",\n "))
	}
	for range 100 {
		for i, tool := range mustDeclare(t, specs) {
			if actual := string(tool.Schema.ForModel()); actual != schema || tool.Name != specs[i].Name {
				t.Fatalf("tool %d is %s: %s", i, tool.Name, actual)
			}
		}
	}
}

func TestJoin(t *testing.T) {
	a, b := mustDeclare(t, newNumberedSpecs("a", 2)), mustDeclare(t, newNumberedSpecs("b", MaxTools-1))
	if actual, err := Join(a, nil, b[:1]); err != nil || len(actual) != 3 || actual[0] != a[0] || actual[2] != b[0] {
		t.Errorf("Join = %v, %v", actual, err)
	}
	_, err := Join(a, a[1:])
	testutil.AssertError(t, err, `"a1" is declared twice`)
	_, err = Join(a, b)
	testutil.AssertError(t, err, "1025 tools")
	if allocationCount := testing.AllocsPerRun(10, func() { _, _ = Join(nil, a, nil) }); allocationCount != 0 {
		t.Errorf("Join of one set made %v allocations, expected 0", allocationCount)
	}
}

func TestNewErrorResult(t *testing.T) {
	if actual := NewErrorResult("a \"<b>\"\n\xff"); !actual.IsError || string(actual.Body) != `{"error":"a \"<b>\"\n`+"\uFFFD"+`"}` {
		t.Errorf("NewErrorResult = %s", actual.Body)
	}
}
