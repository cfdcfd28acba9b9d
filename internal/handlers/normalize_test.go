package handlers

import (
	"strings"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"

	"hearth/api"
	"hearth/internal/rawjson"
	"hearth/test/testutil"
)

func loadSchemas(t *testing.T) openapi3.Schemas {
	return testutil.Must(openapi3.NewLoader().LoadFromData([]byte(api.Contract)))(t).Components.Schemas
}

func TestVariantsConformToTheCleanBody(t *testing.T) {
	const userJSON = `{"role":"user","z":null,"n":64.0,"big":1e2,"ifBusy":"QUEUE"}`
	schemas := loadSchemas(t)
	for _, c := range []struct{ schema, body, expected string }{
		{"TurnRequest", `{"text":"a","parts":null,"tools":null,"options":null,"responseSchema":null,"agent":null}`, `{"text":"a"}`},
		{"TurnRequest", `{"options":{"maxOutputTokens":64.0,"seed":1E3,"topK":-0.0,"topP":1.0}}`, `{"options":{"maxOutputTokens":64,"seed":1000,"topK":0,"topP":1.0}}`},
		{"TurnRequest", `{"text":"QUEUE","ifBusy":" Queue","options":{"toolChoice":"NONE","stop":null}}`, `{"text":"QUEUE","ifBusy":"queue","options":{"toolChoice":"none"}}`},
		{"TurnRequest", `{"tools":[{"name":"a","description":null,"parameters":USER}],"responseSchema":USER}`, `{"tools":[{"name":"a","parameters":USER}],"responseSchema":USER}`},
		{"SessionRequest", `{"version":1.0,"metadata":USER}`, `{"version":1,"metadata":USER}`},
		{
			"SessionRequest", `{"history":[{"role":"model","status":"Failed","finishReason":"ERROR","parts":[{"text":null,"functionCall":{"callId":"c","name":"n","args":USER}}]}]}`,
			`{"history":[{"role":"MODEL","status":"failed","finishReason":"error","parts":[{"functionCall":{"callId":"c","name":"n","args":USER}}]}]}`,
		},
		{"ToolResults", `{"results":[{"callId":"c","response":null,"approved":null},{"callId":"d","response":[USER,2.0]}]}`, `{"results":[{"callId":"c","response":null},{"callId":"d","response":[USER,2.0]}]}`},
		{"TrimRequest", `{"level":"Cache"}`, `{"level":"cache"}`},
		{"TokenRequest", `{"owner":"Ann","agents":null,"expiresIn":3600.0}`, `{"owner":"Ann","expiresIn":3600}`},
	} {
		expand := strings.NewReplacer(":USER", ":"+userJSON, "[USER", "["+userJSON).Replace
		actual, err := conformToSchema([]byte(expand(c.body)), schemas[c.schema])
		if err != nil || string(rawjson.Compact(actual)) != expand(c.expected) {
			t.Errorf("%s becomes %s (%v), expected %s", c.body, actual, err, c.expected)
		}
	}
}

func TestAmbiguousValuesAreRejectedByName(t *testing.T) {
	schemas := loadSchemas(t)
	for body, cause := range map[string]string{
		`{"contents":null}`:   "contents: it must not be null",
		`{"contents":[null]}`: "contents.0: it must not be null",
		`{"contents":[{"role":"system","parts":[]}],"tools":null}`:                          `contents.0.role: value is not one of the allowed values ["USER","MODEL"]`,
		`{"contents":[{"role":"user","parts":[]}],"options":{"seed":1.5}}`:                  "options.seed: value must be an integer",
		`{"contents":[{"role":"user","parts":[]}],"options":{"maxOutputTokens":1e7}}`:       "options.maxOutputTokens: number must be at most",
		`{"contents":[{"role":"user","parts":[]}],"options":{"seed":1e999999999999999999}}`: "options.seed",
		`{"contents":[{"role":"user","parts":[]}],"option":null}`:                           `"option" is unsupported`,
	} {
		_, err := conformToSchema([]byte(body), schemas["GenerateRequest"])
		if err == nil {
			t.Fatalf("%s is accepted", body)
		}
		testutil.AssertError(t, describeViolation(err), cause)
	}
}

func TestCleanBodyIsNotCopied(t *testing.T) {
	body := []byte(`{ "text": "a", "options": {"seed": 64, "topP": 1.0} }`)
	if actual, err := conformToSchema(body, loadSchemas(t)["TurnRequest"]); err != nil || &actual[0] != &body[0] {
		t.Errorf("the body becomes %s (%v), expected the same slice", actual, err)
	}
}
