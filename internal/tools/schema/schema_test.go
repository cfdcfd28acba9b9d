package schema

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"hearth/test/testutil"
)

func mustCompile(t *testing.T, raw string) *Schema {
	t.Helper()
	s, err := Compile([]byte(raw))
	if err != nil {
		t.Fatalf("%s: %v", truncateText(raw), err)
	}
	return s
}

// wrapAsProperty wraps a schema as the required property v, next to the root's other keywords.
func wrapAsProperty(schema, rootKeywords string) string {
	return `{"type":"object","properties":{"v":` + schema + `},"required":["v"]` + rootKeywords + `}`
}

const anyJSON = `{"type":["string","number","boolean","object","array","null"]}`

// edgeCases are schemas that llama.cpp's grammar rejects or misinterprets, and some that it supports.
// Each has its form for the model, a valid value, and an invalid one with its message.
var edgeCases = []struct{ name, schema, rootKeywords, forModel, valid, invalid, message string }{
	{"nested ref", `{"$ref":"#/$defs/a","description":"mine"}`, `,"$defs":{"a":{"type":"array","description":"its","items":{"$ref":"#/$defs/b~1c"}},"b/c":{"type":"integer"}}`,
		`{"description":"mine","type":"array","items":{"type":"integer"}}`, `[1]`, `[1,"x"]`, `"v[1]" must be an integer, not a string`},
	{"nullable", `{"anyOf":[{"type":"string"},{"type":"null"}]}`, "", "", `null`, `1`, `"v" must be null or a string, not a number`},
	{"nullable enum", `{"anyOf":[{"type":"null"},{"enum":["a","b"]}]}`, "", "", `"a"`, `"c"`, `"v" must be one of "a", "b"`},
	{"type list", `{"type":["integer","null"],"minimum":1}`, "", "", `1`, `1.5`, `"v" must be null or an integer, not a fraction`},
	{"lookahead", `{"type":"string","pattern":"^(?=.*\\d)(?!a)\\w+$"}`, "",
		`{"type":"string","description":"(pattern: ^(?=.*\\d)(?!a)\\w+$)"}`, `"b1"`, `"a1"`, `"v" must match the pattern ^(?=.*\d)(?!a)\w+$`},
	{"unanchored", `{"type":"string","description":"Code.","pattern":"ab"}`, "",
		`{"type":"string","description":"Code. (pattern: ab)"}`, `"cabd"`, `"a"`, `"v" must match the pattern ab`},
	{"digits", `{"type":"string","pattern":"^[A-Z]{2}-\\d{1,3}(?:\\.x|_y)?$"}`, "",
		`{"type":"string","pattern":"^[A-Z]{2}-[0-9]{1,3}((\\.x|_y))?$"}`, `"AB-12"`, `"AB"`, `"v" must match the pattern ^[A-Z]{2}-\d{1,3}(?:\.x|_y)?$`},
	{"class", `{"type":"string","pattern":"^[\\w.-]{2,4}$"}`, "",
		`{"type":"string","pattern":"^[.0-9A-Z_a-z-]{2,4}$"}`, `"a-b"`, `"a b"`, `"v" must match the pattern ^[\w.-]{2,4}$`},
	{"dot matches a quote", `{"type":"string","pattern":"^\\u00e9.+$"}`, "",
		`{"type":"string","description":"(pattern: ^\\u00e9.+$)"}`, `"éa"`, `"é"`, `"v" must match the pattern ^\u00e9.+$`},
	{"repeat of empty", `{"type":"string","pattern":"^(a*b?)*$"}`, "",
		`{"type":"string","description":"(pattern: ^(a*b?)*$)"}`, `"ab"`, `"c"`, `"v" must match the pattern ^(a*b?)*$`},
	{"long", `{"type":"string","minLength":2,"maxLength":65536}`, "",
		`{"type":"string","minLength":2,"description":"(maxLength: 65536)"}`, `"ab"`, `"` + strings.Repeat("a", 65537) + `"`, `"v" must have at most 65536 characters, not 65537`},
	{"largest counts", `{"type":"array","maxItems":256,"items":{"type":"string","maxLength":256}}`, "", "", `[]`, `{}`, `"v" must be an array, not an object`},
	{"bounds", `{"type":"integer","minimum":0.5,"maximum":9007199254740991}`, "",
		`{"type":"integer","description":"(minimum: 0.5)"}`, `1`, `9007199254740992`, `"v" must be at most 9007199254740991`},
	{"range", `{"type":"integer","exclusiveMinimum":-5,"maximum":120}`, "", "", `-4`, `-5`, `"v" must be more than -5`},
	{"date", `{"type":"string","format":"date"}`, "", "", `"2027-02-28"`, `"2027-02-30"`, `"v" must be a valid date, like 2025-12-31`},
	{"other format", `{"type":"string","format":"email"}`, "", "", `"a@example.com"`, `"a"`, `"v" must be a valid email, like name@example.com (it has no @)`},
	{"anything", `{"not":{"const":1}}`, "", `{"description":"(not: {\"const\":1})",` + anyJSON[1:], `2`, `1`, `"v" has a value that is not allowed`},
	{"allOf", `{"allOf":[{"properties":{"z":{"type":"null"}},"required":["z"]},{"required":["a"]}]}`, "",
		`{"properties":{"z":{"type":"null"},"a":` + anyJSON + `},"required":["z","a"],"type":"object"}`, `{"z":null,"a":1}`, `{"z":null}`, `"v.a" is required but missing`},
	{"one of two fields", `{"type":"object","properties":{"a":{"type":"null"},"b":false},"anyOf":[{"required":["a"]},{"required":["b"]}]}`, "",
		`{"type":"object","properties":{"a":{"type":"null"}}}`, `{"a":null}`, `{}`, `"v.a" is required but missing`},
	{"union", `{"oneOf":[{"type":"object","properties":{"k":{"const":"a"}},"required":["k"]},{"type":"object","properties":{"k":{"const":"b"},"n":{"type":"integer"}},"required":["k","n"]}]}`, "", "",
		`{"k":"a"}`, `{"k":"b"}`, `"v.n" is required but missing`},
	{"closed", `{"type":"object","properties":{"root":{"type":"null"},"a b":{"type":"null"}},"additionalProperties":false}`, "", "",
		`{}`, `{"c":1}`, `"v.c" is not a known field; remove it (known: "a b", "root")`},
	{"tuple", `{"type":"array","prefixItems":[{"type":"boolean"},true],"items":false}`, "",
		`{"type":"array","prefixItems":[{"type":"boolean"},` + anyJSON + `]}`, `[true,1]`, `[true,1,2]`, `"v[2]" is not allowed; remove it`},
	{"ref in an example", `{"type":"null","examples":[{"$ref":"#/nowhere"}]}`, `,"$schema":"http://json-schema.org/draft-07/schema#"`,
		`{"type":"null"}`, `null`, `true`, `"v" must be null, not true or false`},
}

func TestGrammarEdgeCases(t *testing.T) {
	for _, c := range edgeCases {
		t.Run(c.name, func(t *testing.T) {
			s := mustCompile(t, wrapAsProperty(c.schema, c.rootKeywords))
			if c.forModel == "" {
				c.forModel = c.schema
			}
			if actual, expected := string(s.ForModel()), wrapAsProperty(c.forModel, ""); actual != expected {
				t.Errorf("ForModel:\n got %s\nexpected %s", actual, expected)
			}
			if err := s.Validate([]byte(`{"v":` + c.valid + `}`)); err != nil {
				t.Errorf("%s: %v", c.valid, err)
			}
			if err := s.Validate([]byte(`{"v":` + c.invalid + `}`)); err == nil || err.Error() != c.message {
				t.Errorf("message:\n got %v\nexpected %s", err, c.message)
			}
		})
	}
}

const (
	treeSchema              = `{"type":"object","properties":{"n":{"type":"integer"},"children":{"type":"array","items":{"$ref":"#"}}},"required":["n"]}`
	mutuallyRecursiveSchema = `{"$ref":"#/$defs/a","$defs":{"a":{"type":"object","properties":{"b":{"$ref":"#/$defs/b"}}},"b":{"anyOf":[{"type":"null"},{"$ref":"#/$defs/a"}]}}}`
	// allOfRecursiveSchema recurses through allOf, which is merged rather than inlined.
	allOfRecursiveSchema = `{"type":"object","properties":{"next":{"allOf":[{"$ref":"#"}],"description":"the rest"}}}`
)

func TestRecursion(t *testing.T) {
	for _, raw := range []string{treeSchema, mutuallyRecursiveSchema, allOfRecursiveSchema} {
		forModel := string(mustCompile(t, raw).ForModel())
		if !strings.Contains(forModel, `"$ref":"#/$defs/`) || len(forModel) > 4*len(raw) {
			t.Errorf("ForModel = %s", forModel)
		}
		mustCompile(t, forModel)
	}
	testutil.AssertError(t, mustCompile(t, treeSchema).Validate([]byte(`{"n":1,"children":[{"n":2,"children":[{}]}]}`)), `"children[0].children[0].n" is required`)
}

// newExponentialSchema defines d0 to d40, each using the next twice.
func newExponentialSchema(template string) string {
	var defs string
	for i := range 40 {
		defs += fmt.Sprintf(`"d%d":%s,`, i, strings.ReplaceAll(template, "NEXT", fmt.Sprintf(`{"$ref":"#/$defs/d%d"}`, i+1)))
	}
	return `{"$ref":"#/$defs/d0","$defs":{` + defs + `"d40":{"type":"null"}}}`
}

func TestCompileRejectsInvalidSchemas(t *testing.T) {
	file := filepath.Join(t.TempDir(), "valid.json")
	testutil.RequireNoError(t, os.WriteFile(file, []byte(`{"type":"string"}`), 0o600))
	fileURL := "file://" + filepath.ToSlash(file)
	for _, c := range [][2]string{
		{wrapAsProperty(`{"$ref":"`+fileURL+`"}`, ""), "at #/properties/v/$ref: "},
		{wrapAsProperty(`{"$ref":"valid.json"}`, `,"$id":"`+fileURL+`.root"`), "files and URLs are never read"},
		{`{"$schema":"` + fileURL + `"}`, "at #/$schema: "},
		{wrapAsProperty(`{"$ref":"#/$defs/missing"}`, ""), "at #/properties/v/$ref: "},
		{wrapAsProperty(`{"$dynamicRef":"#a"}`, ""), "at #/properties/v/$dynamicRef: "},
		{`{"$defs":{"a":{"$ref":"#/$defs/b"},"b":{"anyOf":[{"$ref":"#/$defs/a"}]}}}`, "at #/$defs/a: $ref forms a cycle"},
		{wrapAsProperty(`{"pattern":"(a"}`, ""), "at #/properties/v/pattern: is not an ECMA-262"},
		{`{"$dynamicAnchor":"a","allOf":[{"$dynamicRef":"#a"}]}`, "$ref forms a cycle"},
		{wrapAsProperty(`{"pattern":"`+strings.Repeat("a{999}", 100)+`"}`, ""), "too large"},
		{wrapAsProperty(`{"type":"string","required":"yes"}`, ""), "at #/properties/v/required: must be an array"},
		{wrapAsProperty(`{"maximum":1e999999999}`, ""), "out of range"},
		{newExponentialSchema(`{"allOf":[NEXT,NEXT]}`), "expands to more than"},
		{newExponentialSchema(`{"properties":{"a":NEXT,"b":NEXT}}`), "with each $ref inlined"},
		{`{"anyOf":[` + strings.Repeat("{},", 2000) + `{}]}`, "more than 1024 subschemas"},
		{`{"title":"` + strings.Repeat("a", maxSchemaBytes) + `"}`, "the limit is 65536"},
		{strings.Repeat(`{"items":`, 70) + "{}" + strings.Repeat("}", 70), "more than 64 levels"},
		{`{"type":"string","type":"null"}`, `"type" appears twice`},
		{`{"required":[` + strings.Repeat(`"a",`, 2000) + `"b"]}`, "1024 required names"},
		{`[]`, "a schema is an object"},
	} {
		_, err := Compile([]byte(c[0]))
		testutil.AssertError(t, err, c[1])
	}
}

func TestValidateRejectsInvalidDocuments(t *testing.T) {
	s := mustCompile(t, `{"type":"object","additionalProperties":{"type":"integer"}}`)
	for document, expected := range map[string]string{
		``:                  "ends before",
		`{"a":`:             "ends before",
		`{a:1}`:             "not valid JSON at byte 1",
		`{} {}`:             "text follows",
		"{\"\xff\":1}":      "not valid JSON",
		`{"a":1,"a":2}`:     `"a" appears twice`,
		`{"a":1e999999999}`: "out of range",
		`{"f":"","e":"","d":"","c":"","b":"","a":""}`: `"d" must be an integer, not a string; and 2 more`,
	} {
		testutil.AssertError(t, s.Validate([]byte(document)), expected)
	}
}

func TestValidationIsBounded(t *testing.T) {
	s := mustCompile(t, `{"anyOf":[{"type":"array","items":{"$ref":"#"}},{"type":"array","items":{"$ref":"#"}}]}`)
	if err := s.Validate([]byte("[[[[]]]]")); err != nil {
		t.Error(err)
	}
	testutil.AssertError(t, s.Validate([]byte(strings.Repeat("[", 60)+"1"+strings.Repeat("]", 60))), "too deeply nested to check")

	rows := mustCompile(t, `{"type":"array","items":{"type":"object","properties":{"n":{"type":"integer"}}}}`)
	if err := rows.Validate([]byte("[" + strings.Repeat(`{"n":1},`, 20_000) + `{"n":1}]`)); err != nil {
		t.Errorf("a long, plain document: %v", err)
	}
}

func TestSizeApproximatesHeap(t *testing.T) {
	measureHeapBytes := func() int {
		var m runtime.MemStats
		runtime.GC()
		runtime.GC() // empties the pools
		runtime.ReadMemStats(&m)
		return int(m.HeapAlloc)
	}
	for _, raw := range []string{
		`{"type":"object"}`, treeSchema, wrapAsProperty(`{"pattern":"^[a-z]{1,200}$"}`, ""),
		wrapAsProperty(`{"description":"`+strings.Repeat("a", 9000)+`"}`, ""), wrapAsProperty(`{"enum":[`+strings.Repeat("1,", 500)+`2]}`, ""),
	} {
		schemas := make([]*Schema, 50)
		mustCompile(t, raw)
		before := measureHeapBytes()
		for i := range schemas {
			schemas[i] = mustCompile(t, raw)
		}
		actual := (measureHeapBytes() - before) / len(schemas)
		if size := schemas[0].Size(); size < actual/2 || size > actual*2 {
			t.Errorf("%s: Size = %d, expected about %d", truncateText(raw), size, actual)
		}
		runtime.KeepAlive(schemas)
	}
}

func FuzzSchema(f *testing.F) {
	for _, c := range edgeCases {
		f.Add(wrapAsProperty(c.schema, c.rootKeywords), `{"v":`+truncateText(c.invalid)+`}`)
	}
	f.Add(treeSchema, `{"n":1,"children":[{"n":2}]}`)
	f.Add(mutuallyRecursiveSchema, `{"b":{"b":null}}`)
	f.Add(allOfRecursiveSchema, `{"next":{}}`)
	f.Fuzz(func(t *testing.T, raw, document string) {
		s, err := Compile([]byte(raw))
		if err != nil {
			return
		}
		if !json.Valid(s.ForModel()) {
			t.Fatalf("ForModel = %s", s.ForModel())
		}
		first, second := s.Validate([]byte(document)), s.Validate([]byte(document))
		if (first == nil) != (second == nil) || (first == nil && !json.Valid([]byte(document))) {
			t.Fatalf("Validate = %v, then %v", first, second)
		}
	})
}

// FuzzGrammarPattern checks that the rewritten pattern means the same and is safe inside a JSON string.
func FuzzGrammarPattern(f *testing.F) {
	f.Add(`^[A-Z]{2}-\d+(?:\.x|_y)?$`, "AB-1.x")
	f.Add(`^[+-/]*(ab)+$`, "-,ab")
	f.Add(`^[^a]$`, `"`)
	f.Fuzz(func(t *testing.T, source, subject string) {
		original, err := compilePattern(source)
		if err != nil {
			return
		}
		rewritten, ok := rewritePatternForGrammar(source)
		if !ok {
			return
		}
		p, err := compilePattern(rewritten)
		if err != nil {
			t.Fatalf("%s became %s: %v", source, rewritten, err)
		}
		if matches := p.MatchString(subject); matches != original.MatchString(subject) || (matches && strings.ContainsAny(subject, "\"\\\n")) {
			t.Fatalf("%s became %s, which gives %v on %q", source, rewritten, matches, subject)
		}
	})
}
