package handlers

import (
	"bytes"
	"errors"
	"strings"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/getkin/kin-openapi/openapi3filter"

	"hearth/api"
	"hearth/internal/rawjson"
)

// FuzzValidateAgainstSchema checks that a pruned body has the validation result of the
// whole body, and that normalization changes no valid body.
func FuzzValidateAgainstSchema(f *testing.F) {
	contract, err := openapi3.NewLoader().LoadFromData([]byte(api.Contract))
	if err != nil {
		f.Fatal(err)
	}
	for _, body := range []string{
		`{"text":"a","options":{"seed":1,"topP":0.5,"thinking":false,"stop":["a"]},"responseSchema":{"a":[{}]}}`,
		`{"text":"a","options":{"stop":[` + strings.Repeat(`"a",`, 20) + `"a"]}}`,
		`{"text":null,"a":1,"b":[2]}`, `{"parts":[]}`, `{"parts":[{"text":"a"},{"text":1}]}`, `{"responseSchema":[1]}`, `[{}]`, `null`,
		`{"history":[{"role":"USER","parts":[{"text":"a"}]},{"role":"MODEL","parts":[{"functionCall":{"callId":"c","name":"n","args":{"a":1}}}]}]}`,
		`{"contents":[{"role":"USER","parts":[{"text":"a"}]},{"role":"USER","parts":[{"text":"a"},{}]}]}`,
		`{"text":"a","parts":null,"ifBusy":" Queue","options":{"seed":6.4e1,"topK":1e999,"stop":null}}`,
		`{"tools":[{"name":"a","parameters":{"type":"object"}},{"name":"a b"}]}`,
		`{"results":[{"callId":"c","response":null},{"callId":"d","response":[1,{"a":2}]}]}`,
	} {
		f.Add([]byte(body))
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		if rawjson.Validate(body, rawjson.MaxDepth) != nil {
			return
		}
		for name, schema := range contract.Components.Schemas {
			if !isClosedObject(schema) { // not a request body
				continue
			}
			normalized, err := normalizeBody(body, schema)
			if err != nil || errors.Is(validateAgainstSchema(normalized, schema), errDecimalInteger) {
				t.Errorf("as %s, the body is normalized to %s (%v)", name, normalized, err)
			}
			if validateAgainstSchema(body, schema) == nil && !bytes.Equal(rawjson.Compact(normalized), rawjson.Compact(body)) {
				t.Errorf("as %s, the valid body is normalized to %s", name, normalized)
			}
			value, unpruned := openapi3filter.JSONBodyDecoder(bytes.NewReader(body), nil, schema, nil)
			if unpruned == nil {
				unpruned = schema.Value.VisitJSON(value)
			}
			if pruned := validateAgainstSchema(body, schema); (unpruned == nil) != (pruned == nil) && !errors.Is(pruned, errDecimalInteger) {
				t.Errorf("as %s, the body gives %v and the pruned body %v", name, unpruned, pruned)
			}
		}
	})
}
