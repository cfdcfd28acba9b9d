package remote

import (
	"encoding/json"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
)

// generateAsOwners makes a model call for each owner, and returns the cache_salt of each request.
// The server rejects a request with the result of findError, unless that is empty.
func generateAsOwners(t *testing.T, findError func(body string) string, owners ...string) (salts []string, failureCount int) {
	e := newTestEngine(t, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		var fields struct {
			Salt string `json:"cache_salt"`
		}
		_ = json.Unmarshal(body, &fields)
		salts = append(salts, fields.Salt)
		if message := findError(string(body)); message != "" {
			http.Error(w, `{"error":{"message":"`+message+`"}}`, http.StatusBadRequest)
			return
		}
		_, _ = io.WriteString(w, "data: [DONE]\n\n")
	})
	for _, owner := range owners {
		request := helloRequest
		request.Key.Owner, request.Instructions = owner, "owner "+owner
		for _, err := range e.Generate(t.Context(), request) {
			if err != nil {
				failureCount++
			}
		}
	}
	return salts, failureCount
}

func TestEachOwnerHasItsOwnCacheSalt(t *testing.T) {
	acceptAll := func(string) string { return "" }
	salts, _ := generateAsOwners(t, acceptAll, "", "left", "right", "left")
	if salts[0] != "" || salts[1] == "" || salts[2] == "" || salts[1] == salts[2] || salts[1] != salts[3] {
		t.Errorf("the salts of the main owner, left, right and left are %q", salts)
	}
	if other, _ := generateAsOwners(t, acceptAll, "left"); other[0] == salts[1] {
		t.Errorf("two engines give one owner the salt %q", other[0])
	}
}

func TestRejectedCacheSaltIsDropped(t *testing.T) {
	salts, failureCount := generateAsOwners(t, func(body string) string {
		if strings.Contains(body, "cache_salt") {
			return "Unrecognized request argument supplied: cache_salt"
		}
		return ""
	}, "left", "right")
	if failureCount > 0 || !slices.Equal(salts[1:], []string{"", ""}) {
		t.Errorf("%d calls failed, and the salts are %q; expected only the first request to have one", failureCount, salts)
	}
}

// A validation error may quote the whole request, whatever field is invalid.
func TestErrorThatQuotesTheRequestKeepsTheCacheSalt(t *testing.T) {
	for _, invalidText := range []string{"owner left", "reasoning_effort"} {
		salts, _ := generateAsOwners(t, func(body string) string {
			if strings.Contains(body, invalidText) {
				return "Invalid input: {cache_salt, reasoning_effort}"
			}
			return ""
		}, "left", "right")
		if salts[len(salts)-1] == "" {
			t.Errorf("after an error for %q, the salts are %q; expected the last request to have one", invalidText, salts)
		}
	}
}
