package mcp

import (
	"strings"
	"testing"
)

func TestDecodeResult(t *testing.T) {
	const image = `{"type":"image","data":"aGVhcnRo","mimeType":"image/png"}`
	const imageNote = "[image/png, 6 bytes, not shown]"
	for _, testCase := range []struct{ content, otherFields, expected string }{
		{`{"type":"text","text":"Soak the lentils."}`, `,"structuredContent":{"recipeId": 4}`, `{"text":"Soak the lentils.","structuredContent":{"recipeId":4}}`},
		{`{"type":"text","text":"done"}`, `,"structuredContent":{"done":false}`, `{"text":"done","structuredContent":{"done":false}}`},
		{`{"type":"text","text":"{\"a\": 9007199254740993, \"z\": 1.50}"}`, `,"structuredContent":{"z": 1.50, "a": 9007199254740993}`, `{"z":1.50,"a":9007199254740993}`},
		{`{"type":"text","text":"{\"a\":2}"}`, `,"structuredContent":{"a":1}`, `{"text":"{\"a\":2}","structuredContent":{"a":1}}`},
		{`{"type":"text","text":"a file\n"}`, `,"structuredContent":{"content":"a file\n"}`, `{"content":"a file\n"}`},
		{`{"type":"text","text":"{\"a\": 1}"},{"type":"text","text":"Page 1 of 2"}`, `,"structuredContent":{"result":[{"a":1}]}`, `{"text":"Page 1 of 2","structuredContent":{"result":[{"a":1}]}}`},
		{`{"type":"text","text":"{\"z\": 1.50}\n"}`, `,"structuredContent":null`, `{"z":1.50}`},
		{`{"type":"text","text":"007"}`, ``, `"007"`},
		{`{"type":"text","text":"[1] <b>"},` + image, ``, `"[1] <b>\n` + imageNote + `"`},
		{image, `,"structuredContent":{"content":[` + image + `]}`, `{"content":[{"type":"image","data":"` + imageNote + `","mimeType":"image/png"}]}`},
		{image, `,"structuredContent":{"url":"data:image/png;base64,aGVhcnRo","width":7}`, `{"url":"` + imageNote + `","width":7}`},
		{``, `,"structuredContent":{"content":[` + image + `]}`, `{"content":[{"type":"image","data":"` + imageNote + `","mimeType":"image/png"}]}`},
		{`{"type":"audio","data":"AA==","mimeType":"audio/wav"}`, ``, `"[audio/wav, 1 bytes, not shown]"`},
		{`{"type":"resource","resource":{"uri":"a:b","text":"hi"}}`, `,"structuredContent":{"n":1}`, `{"text":"[resource a:b]\nhi","structuredContent":{"n":1}}`},
		{`{"type":"resource","resource":{"uri":"a:b","blob":"AAAA","mimeType":"application/pdf"}}`, ``, `"[resource a:b]\n[application/pdf, 3 bytes, not shown]"`},
		{`{"type":"resource","resource":{"blob":"AAAA"}}`, `,"structuredContent":{"content":[{"type":"resource","resource":{"blob":"AAAA"}}]}`,
			`{"content":[{"type":"resource","resource":{"blob":"[application/octet-stream, 3 bytes, not shown]"}}]}`},
		{`{"type":"resource_link","name":"n","uri":"a:b","description":"Notes","size":7}`, ``, `{"type":"resource_link","name":"n","uri":"a:b","description":"Notes","size":7}`},
		{`{"type":"table","data":[[1.50]]}`, ``, `{"type":"table","data":[[1.50]]}`},
		{`{"type":"text","text":"no"}`, `,"isError":true`, `{"error":"no"}`},
		{`{"type":"text","text":"no"}`, `,"isError":true,"structuredContent":{"retryAfter":3}`, `{"error":"no","structuredContent":{"retryAfter":3}}`},
		{``, ``, `""`},
		{`{"type":"text","text":"Paris"}`, `,"structuredContent":{"candidates":["Lyon","Paris"]}`, `{"text":"Paris","structuredContent":{"candidates":["Lyon","Paris"]}}`},
		{`{"type":"text","text":"2"}`, `,"structuredContent":{"ids":[2,7]}`, `{"text":"2","structuredContent":{"ids":[2,7]}}`},
		{`{"type":"text","text":"Lyon"},{"type":"text","text":"Paris"}`, `,"structuredContent":{"result":["Lyon","Paris"]}`, `{"result":["Lyon","Paris"]}`},
		{`{"type":"image","data":"AAAA"}`, ``, `"[application/octet-stream, 3 bytes, not shown]"`},
	} {
		raw := `{"content":[` + testCase.content + `]` + testCase.otherFields + `}`
		actual := decodeResult([]byte(raw))
		if string(actual.Body) != testCase.expected || actual.IsError != strings.Contains(raw, "isError") {
			t.Errorf("%s:\n  actual %s (isError %v)\nexpected %s", raw, actual.Body, actual.IsError, testCase.expected)
		}
		if (len(actual.OmittedTypes) == 1) != strings.Contains(testCase.expected, "not shown") {
			t.Errorf("%s: OmittedTypes = %v", raw, actual.OmittedTypes)
		}
	}
	if actual := decodeResult([]byte(`{"toolResult": {"celsius": 21}}`)); string(actual.Body) != `{"toolResult":{"celsius":21}}` {
		t.Errorf("result without content = %s", actual.Body)
	}
	if actual := decodeResult([]byte(`{"content":7}`)); !strings.HasPrefix(string(actual.Body), `{"error":"outcome_unknown"`) {
		t.Errorf("malformed result = %s", actual.Body)
	}
}

func FuzzDecodeResult(f *testing.F) {
	f.Add(`{"content":[{"type":"text","text":"[1]"},{"type":"image","data":"AA=="}],"structuredContent":{"a":["AA==",[1]]},"isError":true}`)
	f.Fuzz(func(t *testing.T, raw string) {
		if len(decodeResult([]byte(raw)).Body) == 0 {
			t.Error("the body is empty")
		}
	})
}
