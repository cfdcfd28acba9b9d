package rawjson

import (
	"bytes"
	"errors"
	"strings"
	"testing"
	"testing/iotest"
)

func TestReadCompactLimitsTheResultAndEachToken(t *testing.T) {
	const maxBytes = 1000
	for input, expected := range map[string]error{
		"[" + strings.Repeat("0,"+strings.Repeat(" ", 500), 400) + "0]": nil,
		`"` + strings.Repeat(`\u0041`, 300) + `"`:                       nil,
		"[" + strings.Repeat("0,", maxBytes) + "0]":                     ErrTooLarge,
		"[" + strings.Repeat(" ", 10*maxBytes) + "]":                    ErrTooLarge,
		`"` + strings.Repeat("x", 10*maxBytes):                          ErrTooLarge,
	} {
		if _, err := ReadCompact(strings.NewReader(input), maxBytes); !errors.Is(err, expected) {
			t.Errorf("%.20q…: the error is %v, expected %v", input, err, expected)
		}
	}
}

func TestQuoteOverflowingNumbers(t *testing.T) {
	const expected = `{"a":["1e999","-2E308",1e308,1e-999,1.50]}`
	if actual := QuoteOverflowingNumbers([]byte(`{"a":[1e999,-2E308,1e308,1e-999,1.50]}`)); string(actual) != expected {
		t.Errorf("got %s, expected %s", actual, expected)
	}
}

func FuzzReadCompact(f *testing.F) {
	for _, seed := range []string{" {\"a\" : [1.50, \"\\u00e9\"]}\n", `1 2`, `{"a":1,"a":2}`, `"\ud800"`, `[`, ``} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		actual, err := ReadCompact(iotest.OneByteReader(bytes.NewReader(data)), len(data)+8)
		if expected := Validate(data, MaxDepth); (err == nil) != (expected == nil) {
			t.Fatalf("%q: ReadCompact returned %v, and Validate %v", data, err, expected)
		}
		if err == nil && !bytes.Equal(actual, Compact(data)) {
			t.Fatalf("%q became %q, expected %q", data, actual, Compact(data))
		}
	})
}
