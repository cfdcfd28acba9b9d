// Package testutil holds assertions that tests in several packages use.
package testutil

import (
	"strings"
	"testing"
)

// RequireNoError ends the test if err is not nil.
func RequireNoError(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// AssertError ends the test unless err's message contains every substring.
func AssertError(t testing.TB, err error, substrings ...string) {
	t.Helper()
	for _, substring := range substrings {
		if err == nil || !strings.Contains(err.Error(), substring) {
			t.Fatalf("error = %v, expected one with %q", err, substring)
		}
	}
}

// Must wraps a call that returns a value and an error: Must(os.ReadFile(path))(t)
// returns the value, or ends the test if the error is not nil.
func Must[T any](value T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		RequireNoError(t, err)
		return value
	}
}
