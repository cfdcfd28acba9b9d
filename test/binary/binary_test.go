package binary_test

import (
	"io"
	"net/http"
	"strings"
	"testing"

	"hearth/test/binary"
	"hearth/test/testutil"
)

func TestMockRespondsUntilStopped(t *testing.T) {
	url, stop, err := binary.StartMock()
	testutil.RequireNoError(t, err)
	defer stop()
	postMessage := func(text string) (string, error) {
		res, err := http.Post(url+"/chat/completions", "application/json",
			strings.NewReader(`{"messages":[{"role":"user","content":"`+text+`"}]}`))
		if err != nil {
			return "", err
		}
		defer func() { _ = res.Body.Close() }()
		body, err := io.ReadAll(res.Body)
		return string(body), err
	}
	for text, expected := range map[string]string{
		"say hi":        `"content":"hi"`,
		"count 2 1":     `"content":" 2"`,
		"call clock {}": `"name":"clock"`,
		"hello":         `"completion_tokens":7`,
	} {
		if actual, err := postMessage(text); err != nil || !strings.Contains(actual, expected) || !strings.HasSuffix(actual, "data: [DONE]\n\n") {
			t.Errorf("%s: got %q, %v; expected %s and [DONE]", text, actual, err, expected)
		}
	}
	if actual, err := postMessage("fail"); err == nil || !strings.Contains(actual, "Oh") {
		t.Errorf("fail: got %q, %v; expected Oh and a closed connection", actual, err)
	}
	stop()
	if _, err := postMessage("hello"); err == nil {
		t.Error("the mock still responds after stop")
	}
}
