package schema

import (
	"encoding/json"
	"reflect"
	"strings"
	"testing"
	"time"

	"hearth/test/testutil"
)

func mustCompileParameters(t *testing.T, raw string) *Schema {
	t.Helper()
	return testutil.Must(testutil.Must(ParseParameters([]byte(raw)))(t).Compile())(t)
}

// toolSchemaCases are parameters as libraries and other APIs write them. Each has its
// form for the model (empty if unchanged), valid values and invalid ones.
var toolSchemaCases = []struct {
	name, schema, rootKeywords, forModel string
	valid, invalid                       []string
}{
	{"Zod optional", `{"anyOf":[{"not":{}},{"type":"integer","minimum":1,"maximum":9}]}`, "",
		`{"type":"integer","minimum":1,"maximum":9}`, []string{`9`}, []string{`10`, `null`}},
	{"Zod nullish", `{"anyOf":[{"anyOf":[{"not":{}},{"type":"string"}]},{"type":"null"}],"description":"A note."}`, "",
		`{"type":["string","null"],"description":"A note."}`, []string{`"a"`, `null`}, []string{`1`}},
	{"Zod integer", `{"type":"integer","minimum":-9007199254740991,"maximum":9007199254740991}`, `,"additionalProperties":false,"$schema":"http://json-schema.org/draft-07/schema#"`,
		`{"type":"integer"}`, []string{`1`}, []string{`1.5`, `1,"w":1`}},
	{"Pydantic optional", `{"anyOf":[{"type":"integer","minimum":1},{"type":"null"}],"default":null,"title":"V"}`, `,"title":"fooArguments"`,
		`{"type":["integer","null"],"minimum":1}`, []string{`1`, `null`}, []string{`0`}},
	{"Pydantic optional enum", `{"anyOf":[{"$ref":"#/$defs/V"},{"type":"null"}],"default":"a"}`, `,"$defs":{"V":{"enum":["a","b"],"title":"V","type":"string"}}`,
		`{"type":["string","null"],"enum":["a","b",null],"default":"a"}`, []string{`"b"`, `null`}, []string{`"c"`}},
	{"literals", `{"oneOf":[{"const":"a"},{"const":1}]}`, "", `{"type":["string","integer"],"enum":["a",1]}`, []string{`1`}, []string{`2`}},
	{"described literals", `{"oneOf":[{"const":1,"title":"Low"},{"const":2,"title":"High"}]}`, "", "", []string{`1`}, []string{`3`}},
	{"literal or any string", `{"anyOf":[{"const":1},{"type":"string"}]}`, "", "", []string{`1`, `"a"`}, []string{`3`}},
	{"informative title", `{"type":"number","title":"Weight in kg","x-order":3,"format":"double"}`, "", `{"type":"number","title":"Weight in kg"}`, []string{`1`}, nil},
	{"docstring", `{"type":"string","minLength":0,"description":"\n    One of:  \n\n\n      a\n    b\n  "}`, "", `{"type":"string","description":"One of:\n\n  a\nb"}`, []string{`""`}, nil},
	{"keywords as names", `{"type":"object","properties":{"title":{"type":"string"},"x-a":{"type":"null"},"$ref":{"type":"null"}}}`, "", "", []string{`{"$ref":null}`}, []string{`{"title":1}`}},
	{"open object", `{"type":"object","properties":{},"additionalProperties":true}`, "", "", []string{`{"a":1}`}, nil},
	{"empty object", `{"type":"object","additionalProperties":false}`, "", "", []string{`{}`}, []string{`{"a":1}`}},
	{"typeless branches", `{"type":"string","anyOf":[{"format":"date"},{"format":"uuid"}]}`, "",
		`{"type":"string","anyOf":[{"format":"date","type":"string"},{"format":"uuid","type":"string"}]}`, []string{`"2027-01-31"`}, []string{`"a"`}},
	{"time", `{"type":"string","format":"time"}`, "", `{"type":"string","format":"time","pattern":"` + strings.ReplaceAll(timePattern, `\`, `\\`) + `"}`,
		[]string{`"06:45:00"`, `"06:45:00.5Z"`, `"06:45:00+02:00"`}, []string{`"24:00:00"`, `"06:45:60"`, `"6:45 am"`}},
	{"email", `{"type":"string","format":"email"}`, "", "", []string{`"a.b+c@Example.org"`, `"\"a b\"@example.org"`, `"a@[127.0.0.1]"`},
		[]string{`"@example.org"`, `"a@"`, `"a..b@example.org"`, `"a b@example.org"`, `"A <a@example.org>"`, `"a@b@example.org"`, `"a@example..org"`, `" a@example.org"`}},
	{"URI", `{"type":"string","format":"uri"}`, "", "", []string{`"https://example.org/é?a=b|c"`}, []string{`"example.org"`, `"https://example.org/{id}"`, `"https://example.org is it"`}},
	{"URI template", `{"type":"string","format":"uri-template"}`, "", "", []string{`"/a{?b}"`}, []string{`"/a{}"`}},
	{"lookahead", `{"type":"string","pattern":"^PT(?=\\d)(\\d+H)?(\\d+M)?$"}`, "", `{"type":"string","description":"(pattern: ^PT(?=\\d)(\\d+H)?(\\d+M)?$)"}`,
		[]string{`"PT1H30M"`}, []string{`"PT"`, `"PT1H\n"`}},
	{"lookbehind and backreference", `{"type":"string","pattern":"^(\\w)\\-\\1(?<!x)$"}`, "", `{"type":"string","description":"(pattern: ^(\\w)\\-\\1(?<!x)$)"}`,
		[]string{`"a-a"`}, []string{`"a-b"`, `"x-x"`}},
	{"Unicode space", `{"type":"string","pattern":"^\\S+[\\s,]\\p{Script=Greek}$"}`, "", `{"type":"string","description":"(pattern: ^\\S+[\\s,]\\p{Script=Greek}$)"}`,
		[]string{`"a\u00a0α"`}, []string{`"a a"`}},
	{"OpenAPI bounds", `{"type":"integer","minimum":0,"exclusiveMinimum":true,"maximum":5,"exclusiveMaximum":false}`, "",
		`{"type":"integer","exclusiveMinimum":0,"maximum":5}`, []string{`1`, `5`}, []string{`0`}},
	{"draft 4 bounds", `{"type":"integer","maximum":5,"exclusiveMaximum":true}`, `,"$schema":"http://json-schema.org/draft-04/schema#"`,
		`{"type":"integer","exclusiveMaximum":5}`, []string{`4`}, []string{`5`}},
	{"OpenAPI nullable", `{"type":"string","enum":["a"],"nullable":true}`, "", `{"type":["string","null"],"enum":["a",null]}`, []string{`null`, `"a"`}, []string{`"b"`}},
	{"OpenAPI nullable reference", `{"nullable":true,"allOf":[{"$ref":"#/$defs/n"}]}`, `,"$defs":{"n":{"type":"INTEGER"}}`, `{"type":["integer","null"]}`, []string{`null`, `1`}, []string{`"b"`}},
	{"Gemini", `{"type":"ARRAY","description":null,"max_items":"2","items":{"type":"INTEGER","format":"enum","enum":["101","102"]}}`, "",
		`{"type":"array","maxItems":2,"items":{"type":"integer","enum":[101,102]}}`, []string{`[101]`}, []string{`[103]`, `[101,101,101]`}},
	{"Python types", `{"type":"dict","properties":{"a":{"type":"float","required":true},"b":{"type":"Bool","required":false}}}`, "",
		`{"type":"object","properties":{"a":{"type":"number"},"b":{"type":"boolean"}},"required":["a"]}`, []string{`{"a":1.5}`}, []string{`{}`}},
	{"draft 7 tuple", `{"type":"array","items":[{"type":"null"}],"additionalItems":false}`, "", `{"type":"array","prefixItems":[{"type":"null"}]}`, []string{`[null]`}, []string{`[null,1]`}},
	{"anchor", `{"$ref":"item.json#n"}`, `,"$id":"https://example.com/a/root.json","$defs":{"i":{"$id":"item.json","$defs":{"n":{"$anchor":"n","type":"integer"}}}}`,
		`{"type":"integer"}`, []string{`1`}, []string{`"a"`}},
	{"dynamic reference", `{"$dynamicRef":"#n"}`, `,"$defs":{"n":{"$dynamicAnchor":"n","type":"integer"}}`, `{"type":"integer"}`, []string{`1`}, []string{`"a"`}},
	{"metaschema", `{"$ref":"https://json-schema.org/draft/2020-12/schema"}`, "", anyJSON, []string{`{"items":{"type":"null"}}`}, []string{`{"items":{"type":1}}`}},
}

func TestToolSchemasAsLibrariesWriteThem(t *testing.T) {
	for _, c := range toolSchemaCases {
		t.Run(c.name, func(t *testing.T) {
			s := mustCompileParameters(t, wrapAsProperty(c.schema, c.rootKeywords))
			if c.forModel == "" {
				c.forModel = c.schema
			}
			if actual, expected := string(s.ForModel()), wrapAsProperty(c.forModel, ""); actual != expected {
				t.Errorf("ForModel:\n got %s\nexpected %s", actual, expected)
			}
			for _, value := range c.valid {
				if err := s.Validate([]byte(`{"v":` + value + `}`)); err != nil {
					t.Errorf("%s: %v", value, err)
				}
			}
			for _, value := range c.invalid {
				testutil.AssertError(t, s.Validate([]byte(`{"v":`+value+`}`)), `"`)
			}
		})
	}
}

func TestUpperCaseRootType(t *testing.T) {
	s := mustCompileParameters(t, `{"type":"OBJECT","nullable":true,"properties":{"n":{"type":"INTEGER"}},"required":[]}`)
	if actual := string(s.ForModel()); actual != `{"type":"object","properties":{"n":{"type":"integer"}}}` {
		t.Errorf("ForModel = %s", actual)
	}
}

func TestResponseSchemaStaysClosedForRemoteGrammars(t *testing.T) {
	const raw = `{"type":"object","properties":{},"additionalProperties":false}`
	if actual := string(mustCompile(t, raw).ForModel()); actual != raw {
		t.Errorf("ForModel = %s", actual)
	}
}

func TestBacktrackingTimesOutOncePerDocument(t *testing.T) {
	// Under not, a timeout that counted as a mismatch would accept the value.
	s := mustCompile(t, `{"items":{"not":{"pattern":"^(?!b)(a|aa|a?)+\\1$"}}}`)
	subject := `"` + strings.Repeat("a", 100) + `!"`
	startTime := time.Now()
	testutil.AssertError(t, s.Validate([]byte("["+strings.Repeat(subject+",", 200)+subject+"]")), "takes too long to match")
	if elapsed := time.Since(startTime); elapsed > 50*matchTimeout {
		t.Errorf("Validate took %s", elapsed)
	}
}

func TestDynamicReferencesAreBounded(t *testing.T) {
	s := mustCompile(t, `{"$dynamicAnchor":"a","anyOf":[{"type":"array","items":{"$dynamicRef":"#a"}},{"type":"array","items":{"$dynamicRef":"#a"}}]}`)
	testutil.AssertError(t, s.Validate([]byte(strings.Repeat("[", 60)+"1"+strings.Repeat("]", 60))), "too deeply nested to check")
}

// FuzzToolSchema checks that a schema whose validator is deferred does compile.
func FuzzToolSchema(f *testing.F) {
	for _, c := range toolSchemaCases {
		f.Add(wrapAsProperty(c.schema, c.rootKeywords))
	}
	for _, keyword := range []string{"type", "enum", "required", "title", "minimum", "maxItems", "uniqueItems", "properties", "items", "not", "anyOf", "examples", "$ref", "$defs"} {
		for _, value := range []string{`[]`, `{}`, `"a"`, `-1`, `1.5`, `true`, `["a","a"]`, `[1,1.0]`, `{"a":1}`, `[[]]`} {
			f.Add(wrapAsProperty(`{"`+keyword+`":`+value+`}`, `,"$schema":"http://json-schema.org/draft-07/schema#"`))
			f.Add(wrapAsProperty(`{"`+keyword+`":`+value+`}`, ""))
		}
	}
	f.Fuzz(func(t *testing.T, raw string) {
		analysis, err := ParseParameters([]byte(raw))
		if err != nil {
			return
		}
		s, err := analysis.Compile()
		if err != nil {
			return
		}
		if _, err := s.loadValidator(); err != nil {
			t.Fatalf("%s is accepted, but has no validator: %v", raw, err)
		}
		for _, parameter := range s.Parameters() {
			if reduced := s.ForModelWithout(parameter.Name); !json.Valid(reduced) {
				t.Fatalf("ForModelWithout = %s", reduced)
			}
		}
	})
}

func TestParameters(t *testing.T) {
	s := mustCompileParameters(t, `{"properties":{"day":{"type":"string","format":"date","description":"When."},
		"unit":{"anyOf":[{"const":"c","title":"Celsius"},{"const":"f"},{"type":"null"}],"default":"c"},
		"size":{"anyOf":[{"const":"all"},{"type":"integer"}]}},"required":["day"]}`)
	expected := []Parameter{
		{Name: "day", Required: true, Types: []string{"string"}, Format: "date", Description: "When."},
		{Name: "unit", Types: []string{"string", "null"}, Enum: []json.RawMessage{[]byte(`"c"`), []byte(`"f"`)}, Default: []byte(`"c"`)},
		{Name: "size", Types: []string{"string", "integer"}},
	}
	if actual := s.Parameters(); !reflect.DeepEqual(actual, expected) {
		t.Errorf("Parameters = %+v", actual)
	}
	const reduced = `{"properties":{"day":{"type":"string","format":"date","description":"When."}},"required":["day"],"type":"object"}`
	if actual := string(s.ForModelWithout("day", "unit", "size", "absent")); actual != reduced || string(s.ForModel()) == reduced {
		t.Errorf("ForModelWithout = %s", actual)
	}
}
