//go:build linux

package reliability

import (
	"strings"
	"testing"

	"hearth/test/testutil"
)

func TestInvalidUnicodeIsRejectedOnEveryRoute(t *testing.T) {
	t.Parallel()
	client := startWithMockEngine(t)
	assertControlUnchanged := createControlSession(t, client)
	for _, testCase := range [][2]string{
		{"POST /sessions/control/turns", `{"text":"aBADb"}`},
		{"POST /sessions/control/turns", `{"text":"a","options":{"stop":["BAD"]}}`},
		{"POST /sessions/control/turns", `{"text":"a","responseSchema":{"properties":{"BAD":{}}}}`},
		{"POST /sessions/control/turns/t/tool-results", `{"results":[{"callId":"c","response":{"a":"BAD"}}]}`},
		{"PUT /sessions/control", `{"instructions":"BAD"}`},
		{"PUT /sessions/control/draft", `{"text":"BAD"}`},
		{"PUT /sessions/new", `{"history":[{"role":"USER","parts":[{"text":"BAD"}]}]}`},
		{"POST /single-turn", `{"parts":[{"text":"BAD"}]}`},
		{"POST /generate", `{"contents":[{"role":"USER","parts":[{"text":"BAD"}]}]}`},
	} {
		// Latin-1, a truncated character, an overlong form, and half a surrogate pair, raw and escaped.
		for _, invalidSequence := range []string{"\xe9", "\xf0\x9f\xa7", "\xc0\xaf", "\xed\xa0\xbd", `\ud83e`, `\udded`} {
			_, err := client.DoRequest(testCase[0], strings.ReplaceAll(testCase[1], "BAD", invalidSequence))
			assertAPIError(t, err, "invalid_json", "UTF-8", "at byte")
		}
	}
	assertControlUnchanged()
}

func TestBodyEncodingVariantsAreAccepted(t *testing.T) {
	t.Parallel()
	client := startWithMockEngine(t)
	const text = "Zürich 🧭 \uFFFD"
	for name, body := range map[string]string{
		"a byte order mark": "\uFEFF" + `{"text":"say ` + text + `"}`,
		"CRLF and tabs":     "\r\n{\r\n\t\"text\" : \"say " + text + "\"\r\n}\r\n\r\n",
		"ASCII escapes":     `{"text":"say Z\u00FCrich \ud83e\udded \ufffd"}`,
	} {
		t.Run(name, func(t *testing.T) {
			testutil.Must(client.DoRequest("POST /sessions/a/turns", body, "Content-Type", "application/x-www-form-urlencoded; charset=latin1"))(t)
			assertLastEntry(t, client, "a", "completed", text)
		})
	}
}

func TestValidationErrorNamesThePathAndTheCause(t *testing.T) {
	t.Parallel()
	client := startWithMockEngine(t)
	for _, testCase := range [][3]string{
		{"PUT /sessions/a", strings.Replace(sampleHistory, `"Noted."}`, `"Noted."},{"text":7}`, 1), "history.1.parts.1.text: value must be a string"},
		{"PUT /sessions/a", strings.Replace(sampleHistory, "MODEL", "system", 1), `history.1.role: value is not one of the allowed values ["USER","MODEL"]`},
		{"POST /single-turn", `{"parts":[null]}`, "parts.0: it must not be null"},
		{"POST /single-turn", `{"text":"a","options":{"seed":1.5}}`, "options.seed: value must be an integer"},
	} {
		_, err := client.DoRequest(testCase[0], testCase[1])
		assertAPIError(t, err, "invalid_request", testCase[2])
	}
}
