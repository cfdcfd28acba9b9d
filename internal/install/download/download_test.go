package download

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"hearth/test/testutil"
)

var content = func() []byte {
	var b []byte
	for n := range 100_000 {
		b = fmt.Appendf(b, "%09d\n", n)
	}
	return b
}()

func computeDigest(b []byte) string { return fmt.Sprintf("%x", sha256.Sum256(b)) }

func assertContent(t *testing.T, path string) {
	t.Helper()
	actual, err := os.ReadFile(path)
	testutil.RequireNoError(t, err)
	if !bytes.Equal(actual, content) || FileSize(path+PartSuffix) > 0 {
		t.Fatalf("%s has %d wrong bytes, or a part file is left", path, len(actual))
	}
}

func serveContent(w http.ResponseWriter, r *http.Request) {
	http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(content))
}

// reply answers one request without a socket, so that tests can use fake time.
type reply func(*http.Request) *http.Response

func (f reply) RoundTrip(r *http.Request) (*http.Response, error) { return f(r), nil }

func serveWhole(r *http.Request) *http.Response {
	w := httptest.NewRecorder()
	serveContent(w, r)
	return w.Result()
}

// serveRange answers as if the request had the given Range.
func serveRange(value string) reply {
	return func(r *http.Request) *http.Response {
		r = r.Clone(r.Context())
		r.Header.Set("Range", value)
		return serveWhole(r)
	}
}

func serveStatus(code int) reply {
	return func(*http.Request) *http.Response { return &http.Response{StatusCode: code, Body: http.NoBody} }
}

type readerFunc func() error

func (f readerFunc) Read([]byte) (int, error) { return 0, f() }

// serveTruncated sends 40% of the file's length and then ends, or stalls.
func serveTruncated(stall bool) reply {
	return func(r *http.Request) *http.Response {
		resp := serveWhole(r)
		resp.Body = io.NopCloser(io.MultiReader(io.LimitReader(resp.Body, 400_000), readerFunc(func() error {
			if stall {
				<-r.Context().Done()
				return context.Cause(r.Context())
			}
			return io.ErrUnexpectedEOF
		})))
		return resp
	}
}

// newScriptedFile returns a download that gets these replies, the last one for ever,
// and the Range of each request that it makes.
func newScriptedFile(t *testing.T, replies ...reply) (*File, *[]string) {
	var ranges []string
	client := &http.Client{Transport: reply(func(r *http.Request) *http.Response {
		ranges = append(ranges, r.Header.Get("Range"))
		return replies[min(len(ranges), len(replies))-1](r)
	})}
	return &File{
		Client: client, URL: "http://127.0.0.1/file", Digest: computeDigest(content),
		Destination: filepath.Join(t.TempDir(), "file"), IdleTimeout: time.Minute, OnProgress: func(_, _ int64) {},
	}, &ranges
}

func TestDownloadRecovers(t *testing.T) {
	const rest = "bytes=400000-"
	for name, c := range map[string]struct {
		part    []byte
		replies []reply
		ranges  []string
	}{
		"cut twice":          {nil, []reply{serveTruncated(false)}, []string{"", rest, "bytes=800000-"}},
		"stalled":            {nil, []reply{serveTruncated(true), serveWhole}, []string{"", rest}},
		"range answered 200": {nil, []reply{serveTruncated(false), serveRange("")}, []string{"", rest}},
		"wrong range":        {nil, []reply{serveTruncated(false), serveRange("bytes=7-"), serveWhole}, []string{"", rest, ""}},
		"busy server":        {nil, []reply{serveTruncated(false), serveStatus(503), serveStatus(429), serveWhole}, []string{"", rest, rest, rest}},
		"earlier run":        {content[:400_000], []reply{serveWhole}, []string{rest}},
		"damaged part":       {make([]byte, 400_000), []reply{serveWhole}, []string{rest, ""}},
		"never renamed":      {content, []reply{serveWhole}, []string{"bytes=1000000-"}},
		"overlong part":      {make([]byte, 1_000_001), []reply{serveWhole}, []string{"bytes=1000001-", ""}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				d, ranges := newScriptedFile(t, c.replies...)
				testutil.RequireNoError(t, os.WriteFile(d.Destination+PartSuffix, c.part, 0o644))
				d.OnProgress = func(_, _ int64) {
					if FileSize(d.Destination) > 0 {
						t.Error("the file had its final name too early")
					}
				}
				testutil.RequireNoError(t, d.Fetch(t.Context()))
				assertContent(t, d.Destination)
				if !slices.Equal(*ranges, c.ranges) {
					t.Errorf("ranges = %q, expected %q", *ranges, c.ranges)
				}
			})
		})
	}
}

func TestDownloadFails(t *testing.T) {
	alwaysFromZero := func(r *http.Request) *http.Response {
		r = r.Clone(r.Context())
		r.Header.Del("Range")
		return serveTruncated(true)(r)
	}
	for name, c := range map[string]struct {
		reply         reply
		change        func(*File)
		expected      string
		requests      int
		retainedBytes int64
	}{
		"never further": {alwaysFromZero, func(*File) {}, "no data came for 1m0s", 1 + maxRetries, 400_000},
		"down at once":  {serveStatus(502), func(*File) {}, "502", 1, 0},
		"wrong digest":  {serveWhole, func(d *File) { d.Digest = computeDigest(nil) }, "checksum", 1, 0},
		"too long":      {serveWhole, func(d *File) { d.Size = 500_000 }, "more than", 1, 0},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				d, ranges := newScriptedFile(t, c.reply)
				c.change(d)
				testutil.AssertError(t, d.Fetch(t.Context()), c.expected)
				if retainedBytes := FileSize(d.Destination + PartSuffix); len(*ranges) != c.requests || retainedBytes != c.retainedBytes || FileSize(d.Destination) > 0 {
					t.Errorf("%d requests, %d bytes kept, %d bytes renamed", len(*ranges), retainedBytes, FileSize(d.Destination))
				}
			})
		})
	}
}

func TestCancelKeepsThePart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d, _ := newScriptedFile(t, serveTruncated(true))
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if err := d.Fetch(ctx); !errors.Is(err, context.DeadlineExceeded) || FileSize(d.Destination+PartSuffix) != 400_000 {
			t.Errorf("err = %v, part = %d bytes", err, FileSize(d.Destination+PartSuffix))
		}
	})
}

func TestRetryAfterIsHonoured(t *testing.T) {
	for name, c := range map[string]struct {
		header, value string
		expectedWait  time.Duration
	}{
		"seconds":   {"Retry-After", "90", 90 * time.Second},
		"date":      {"Retry-After", "Sat, 01 Jan 2000 00:02:00 GMT", 2 * time.Minute},
		"RateLimit": {"Ratelimit", `"resolvers";r=0;t=45`, 45 * time.Second},
		"no header": {"Other", "", time.Second},
		"too long":  {"Retry-After", "3600", 0},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				d, _ := newScriptedFile(t, func(*http.Request) *http.Response {
					return &http.Response{StatusCode: http.StatusTooManyRequests, Header: http.Header{c.header: {c.value}}, Body: http.NoBody}
				}, serveWhole)
				start := time.Now()
				err := d.Fetch(t.Context())
				if c.expectedWait == 0 {
					testutil.AssertError(t, err, "429", "Retry-After: 1h")
				} else {
					assertContent(t, d.Destination)
				}
				if waited := time.Since(start); waited != c.expectedWait {
					t.Errorf("waited %s, expected %s", waited, c.expectedWait)
				}
			})
		})
	}
}

func TestFreeSpaceIsCheckedBeforeWriting(t *testing.T) {
	d, _ := newScriptedFile(t, serveWhole)
	d.Size = 1e18
	testutil.AssertError(t, d.Fetch(t.Context()), "1.0 EB of disk space is required", "HEARTH_CACHE_DIR")
	if written := FileSize(d.Destination + PartSuffix); written > 0 {
		t.Errorf("%d bytes were written", written)
	}
}
