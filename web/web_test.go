package web

import (
	"bytes"
	"compress/gzip"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"
)

func sendRequest(method, target, etag string) *httptest.ResponseRecorder {
	r := httptest.NewRequest(method, target, nil)
	if etag != "" {
		r.Header.Set("If-None-Match", etag)
	}
	w := httptest.NewRecorder()
	Handler().ServeHTTP(w, r)
	return w
}

// listFileURLs lists the URL of every embedded file.
func listFileURLs(t *testing.T) []string {
	t.Helper()
	assets, err := fs.ReadDir(dist, "dist/assets")
	if err != nil {
		t.Fatal(err)
	}
	urls := []string{"/"}
	for _, asset := range assets {
		urls = append(urls, "/assets/"+asset.Name())
	}
	return urls
}

func TestPageIsUnder150KBGzipped(t *testing.T) {
	var compressed bytes.Buffer
	for _, target := range listFileURLs(t) {
		w := gzip.NewWriter(&compressed)
		if _, err := sendRequest(http.MethodGet, target, "").Body.WriteTo(w); err != nil {
			t.Fatal(err)
		}
		if err := w.Close(); err != nil {
			t.Fatal(err)
		}
	}
	t.Logf("%d bytes gzipped", compressed.Len())
	if compressed.Len() >= 150_000 {
		t.Error("the page exceeds its limit of 150 KB")
	}
}

func TestHeaders(t *testing.T) {
	for _, target := range listFileURLs(t) {
		response := sendRequest(http.MethodGet, target, "")
		h := response.Header()
		if response.Code != http.StatusOK || h.Get("Content-Type") == "" || h.Get("X-Content-Type-Options") != "nosniff" ||
			h.Get("Cache-Control") != "no-cache" || h.Get("Referrer-Policy") != "no-referrer" {
			t.Errorf("GET %s: %d %v", target, response.Code, h)
		}
		csp := h.Get("Content-Security-Policy")
		if !strings.HasPrefix(csp, "default-src 'none';") || regexp.MustCompile(`unsafe|[*:]`).MatchString(csp) {
			t.Errorf("GET %s: the policy %q allows more than the page's own origin", target, csp)
		}
		if code := sendRequest(http.MethodGet, target, h.Get("ETag")).Code; code != http.StatusNotModified {
			t.Errorf("GET %s with its ETag: %d, expected 304", target, code)
		}
		if head := sendRequest(http.MethodHead, target, ""); head.Code != http.StatusOK || head.Body.Len() > 0 {
			t.Errorf("HEAD %s: %d with %d bytes", target, head.Code, head.Body.Len())
		}
	}
}

func TestIndexNamesOnlyEmbeddedFiles(t *testing.T) {
	refs := regexp.MustCompile(`(?:src|href)="([^"]*)"`).FindAllStringSubmatch(sendRequest(http.MethodGet, "/", "").Body.String(), -1)
	if len(refs) == 0 {
		t.Fatal("the page names no script or style")
	}
	for _, ref := range refs {
		if code := sendRequest(http.MethodGet, "/"+ref[1], "").Code; code != http.StatusOK {
			t.Errorf("%s: %d", ref[1], code)
		}
	}
}

func TestRejectsUnknownPathsAndMethods(t *testing.T) {
	for _, target := range []string{"/assets/", "/assets", "/assets/missing.js", "/assets/../index.html"} {
		if code := sendRequest(http.MethodGet, target, "").Code; code != http.StatusNotFound {
			t.Errorf("GET %s: %d, expected 404", target, code)
		}
	}
	if code := sendRequest(http.MethodPost, "/", "").Code; code != http.StatusMethodNotAllowed {
		t.Errorf("POST /: %d, expected 405", code)
	}
}
