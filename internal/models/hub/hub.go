// Package hub is a client of the Hugging Face hub, or of the mirror that HF_ENDPOINT names.
package hub

import (
	"cmp"
	"context"
	"encoding/json/v2"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"time"

	"hearth/internal/install/download"
)

const (
	idleTimeout     = time.Minute
	maxListingPages = 50
	maxPageBytes    = 16 << 20
)

// ErrRejected is wrapped when the hub answers 401, 403 or 404.
var ErrRejected = errors.New("the hub rejected the request for")

var (
	digestPattern   = regexp.MustCompile(`^([0-9a-f]{64}|[0-9a-f]{40})$`)
	nextPagePattern = regexp.MustCompile(`<([^>]+)>;\s*rel="next"`)
)

// Repository is a model repository at one revision.
type Repository struct {
	ID       string // owner/name
	Revision string // main if empty
}

func (r Repository) escapeRevision() string { return url.PathEscape(cmp.Or(r.Revision, "main")) }

// File is a file in a repository.
type File struct {
	Path   string
	Digest string // as in download.File
	Size   int64  // 0 if unknown
}

// Client makes requests to one hub.
type Client struct {
	Endpoint *url.URL
	token    string
}

// NewClient reads the environment as the hub's own client does.
func NewClient() (*Client, error) {
	endpoint, err := url.Parse(cmp.Or(strings.TrimSpace(os.Getenv("HF_ENDPOINT")), "https://huggingface.co"))
	if err != nil || endpoint.Host == "" || (endpoint.Scheme != "https" && endpoint.Scheme != "http") {
		return nil, errors.New("HF_ENDPOINT must be a full URL, such as https://huggingface.co")
	}
	return &Client{Endpoint: endpoint, token: cmp.Or(strings.TrimSpace(os.Getenv("HF_TOKEN")), readTokenFile())}, nil
}

// readTokenFile returns the token that `hf auth login` stored, or "".
func readTokenFile() string {
	home, _ := os.UserHomeDir()
	hubHome := cmp.Or(os.Getenv("HF_HOME"), filepath.Join(cmp.Or(os.Getenv("XDG_CACHE_HOME"), filepath.Join(home, ".cache")), "huggingface"))
	token, _ := os.ReadFile(cmp.Or(os.Getenv("HF_TOKEN_PATH"), filepath.Join(hubHome, "token")))
	return strings.Trim(string(token), "\uFEFF \t\r\n")
}

// RoundTrip adds the token per hop, for the hub's own origin only. Set on the
// first request, net/http would forward it to subdomains and other ports.
func (c *Client) RoundTrip(req *http.Request) (*http.Response, error) {
	req = req.Clone(req.Context())
	req.Header.Set("User-Agent", "hearth")
	if c.token != "" && req.URL.Scheme == c.Endpoint.Scheme && req.URL.Host == c.Endpoint.Host {
		req.Header.Set("Authorization", "Bearer "+c.token)
	}
	return download.Transport.RoundTrip(req)
}

// doRequest returns a response's header and body. It does not follow the redirect
// to storage, whose ETag can look like a SHA-256 without being the file's.
func (c *Client) doRequest(ctx context.Context, method, target string) (header http.Header, body []byte, err error) {
	client := &http.Client{Transport: c, Timeout: idleTimeout, CheckRedirect: func(req *http.Request, via []*http.Request) error {
		if req.Response.Header.Get("X-Linked-Etag") != "" || len(via) >= 10 {
			return http.ErrUseLastResponse
		}
		return nil
	}}
	err = download.RetryRateLimited(ctx, func() error {
		req, err := http.NewRequestWithContext(ctx, method, target, nil)
		if err != nil {
			return err
		}
		resp, err := client.Do(req)
		if err != nil {
			return err
		}
		defer func() { _ = resp.Body.Close() }()
		if resp.StatusCode >= 400 {
			return download.NewStatusError(resp)
		}
		header = resp.Header
		body, err = io.ReadAll(io.LimitReader(resp.Body, maxPageBytes))
		return err
	})
	return header, body, download.StripURL(err)
}

func (c *Client) buildFileURL(r Repository, path string) string {
	return c.Endpoint.JoinPath(r.ID, "resolve", r.escapeRevision(), (&url.URL{Path: path}).EscapedPath()).String()
}

// StatFile checks that a file can be downloaded, and returns what the hub reports of it.
func (c *Client) StatFile(ctx context.Context, r Repository, path string) (File, error) {
	header, _, err := c.doRequest(ctx, http.MethodHead, c.buildFileURL(r, path))
	if err != nil {
		return File{}, c.describeError(r.ID+"/"+path, err)
	}
	file := File{Path: path}
	etag := cmp.Or(header.Get("X-Linked-Etag"), header.Get("ETag"))
	file.Digest = digestPattern.FindString(strings.Trim(strings.TrimPrefix(etag, "W/"), `"`))
	file.Size, _ = strconv.ParseInt(header.Get("X-Linked-Size"), 10, 64) // optional
	return file, nil
}

// ListFiles returns every file in a repository.
func (c *Client) ListFiles(ctx context.Context, r Repository) (files []File, err error) {
	target := c.Endpoint.JoinPath("api/models", r.ID, "tree", r.escapeRevision()).String() + "?recursive=true"
	for range maxListingPages {
		header, body, err := c.doRequest(ctx, http.MethodGet, target)
		var entries []struct {
			Type, Path, OID string
			Size            int64
			LFS             struct{ OID string }
		}
		if err == nil {
			err = json.Unmarshal(body, &entries, json.MatchCaseInsensitiveNames(true))
		}
		if err != nil {
			return nil, c.describeError(r.ID+"@"+cmp.Or(r.Revision, "main"), err)
		}
		for _, e := range entries {
			if e.Type == "file" && filepath.IsLocal(e.Path) { // the path becomes part of one in the cache
				files = append(files, File{e.Path, digestPattern.FindString(cmp.Or(e.LFS.OID, e.OID)), e.Size})
			}
		}
		next := nextPagePattern.FindStringSubmatch(header.Get("Link"))
		if next == nil {
			return files, nil
		}
		// A mirror passes on the hub's own link, so only its query is used.
		_, query, _ := strings.Cut(next[1], "?")
		target = target[:strings.Index(target, "?")+1] + query
	}
	return nil, fmt.Errorf("the file list of %s has over %d pages: name one file, as hf:owner/repo/file.gguf", r.ID, maxListingPages)
}

// DownloadFile fetches a file and verifies it. The caller holds a lock that covers destination.
func (c *Client) DownloadFile(ctx context.Context, r Repository, file File, destination string, onProgress func(done, total int64)) error {
	err := errors.New("it gives no checksum to verify the file with: download the file yourself and pass its path to --model")
	if file.Digest != "" {
		err = (&download.File{
			Client: &http.Client{Transport: c}, URL: c.buildFileURL(r, file.Path), Digest: file.Digest, Size: file.Size,
			Destination: destination, IdleTimeout: idleTimeout, OnProgress: onProgress,
		}).Fetch(ctx)
	}
	if err != nil {
		return c.describeError(r.ID+"/"+file.Path, err)
	}
	return nil
}

// describeError adds the resource's name and the remedy to an error.
func (c *Client) describeError(name string, err error) error {
	hint := ""
	if status, ok := errors.AsType[*download.StatusError](err); ok {
		switch status.Code {
		case http.StatusUnauthorized, http.StatusForbidden:
			// Without a token, the hub answers 401 for a misspelt repository too.
			return fmt.Errorf("%w %s (%s answered %d): check the name; a private or gated model needs an HF_TOKEN with access to it", ErrRejected, name, c.Endpoint.Host, status.Code)
		case http.StatusNotFound:
			return fmt.Errorf("%w %s (%s answered 404): check the name and the revision, letter case included", ErrRejected, name, c.Endpoint.Host)
		}
		hint = "; try again later"
	} else if _, ok := errors.AsType[*net.OpError](err); ok {
		hint = "; check the network, set HF_ENDPOINT to a mirror, or pass a GGUF file to --model"
	}
	return fmt.Errorf("download %s from %s: %w%s", name, c.Endpoint.Host, err, hint)
}
