//go:build linux

package reliability

import (
	"bytes"
	"encoding/json"
	"reflect"
	"testing"
	"unicode/utf8"

	"hearth/internal/rawjson"
	"hearth/internal/sessions"
	"hearth/test/testutil"
)

// FuzzRawJSON compares rawjson, which validates every request body, with encoding/json.
func FuzzRawJSON(f *testing.F) {
	for _, seed := range []string{sampleHistory, `{"z":1.50,"a":[1e400,"\ud83e\udded<\u2028"]}`, `{"a":1,"a":2}`, `"\ud83e"`, "1 2"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		if rawjson.Validate(data, rawjson.MaxDepth) != nil {
			return
		}
		decodeValue := func(data []byte) (value any) {
			decoder := json.NewDecoder(bytes.NewReader(data))
			decoder.UseNumber()
			testutil.RequireNoError(t, decoder.Decode(&value))
			return value
		}
		if !json.Valid(data) || !utf8.Valid(data) {
			t.Fatal("rawjson accepted input that is not JSON in UTF-8")
		}
		compactJSON := rawjson.MapStrings(data, func(s string) string { return s })
		if !reflect.DeepEqual(decodeValue(data), decodeValue(compactJSON)) {
			t.Errorf("MapStrings changed the value to %s", compactJSON)
		}
		if exported := testutil.Must(json.Marshal(json.RawMessage(compactJSON)))(t); len(exported) > rawjson.EncodedLen(compactJSON) {
			t.Errorf("%s takes more than %d bytes", exported, rawjson.EncodedLen(compactJSON))
		}
	})
}

func FuzzCursor(f *testing.F) {
	for _, seed := range []string{"t1:7", " t:007 ", "t:-1", ":1", "t:99999999999"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		cursor, err := sessions.ParseCursor(text)
		if err != nil {
			return
		}
		if reparsed, err := sessions.ParseCursor(cursor.String()); err != nil || reparsed != cursor || cursor.Seq < 0 {
			t.Errorf("cursor %v is parsed again as %v, %v", cursor, reparsed, err)
		}
	})
}
