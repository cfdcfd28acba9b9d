package rawjson

import (
	"encoding/json"
	"reflect"
	"strings"
	"testing"
)

func TestMapStringsKeepsOrderAndDigits(t *testing.T) {
	actual := MapStrings([]byte(` {"z": 1.50, "a": ["\u003cb\u00e9", 1e400, null]} `), strings.ToUpper)
	if expected := `{"Z":1.50,"A":["<BÉ",1e400,null]}`; string(actual) != expected {
		t.Errorf("got %s, expected %s", actual, expected)
	}
}

func FuzzMapStringsAndEncodedLen(f *testing.F) {
	for _, seed := range []string{`{"a":[1,"<\u2028\n"]}`, `"\ud800"`, `1 2`, "\"\u2029&\"", ``, `[[[[[1]]]]]`, "\x01"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		mapped := MapStrings(data, func(s string) string { return s })
		text := strings.ToValidUTF8(string(data), "")
		if quoted, _ := json.Marshal(text); len(quoted)-2 > EncodedLen(text) {
			t.Fatalf("EncodedLen is %d for %s", EncodedLen(text), quoted)
		}
		if Validate(data, 4) != nil {
			return
		}
		var before, after any
		_, _ = json.Unmarshal(data, &before), json.Unmarshal(mapped, &after)
		encoded, err := json.Marshal(json.RawMessage(mapped))
		if err != nil || !reflect.DeepEqual(before, after) || len(encoded) > EncodedLen(mapped) {
			t.Fatalf("%s became %s (%v)", data, mapped, err)
		}
	})
}
