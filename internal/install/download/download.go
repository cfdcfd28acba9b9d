// Package download writes files into the cache directory: resumable, verified,
// and safe for several processes that share the directory. A file that has its
// final name is complete, so reading the cache needs no lock and no network.
package download

import (
	"context"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"time"
)

const (
	// PartSuffix marks a file that is incomplete.
	PartSuffix = ".part"
	// maxRetries is the limit on consecutive requests that make no progress.
	maxRetries = 4
)

// File is one file to fetch. The caller holds a Lock that covers Destination.
type File struct {
	Client *http.Client
	URL    string
	// Digest is a SHA-256 (64 hex digits) or a git blob id (40 hex digits).
	// If it is empty, the caller verifies the content.
	Digest      string
	Size        int64 // 0 until known
	Destination string
	IdleTimeout time.Duration
	OnProgress  func(done, total int64)

	part   *os.File
	offset int64 // bytes in part
}

// Fetch downloads into Destination's part file, resuming it if it exists, and
// renames it once its digest matches.
func (f *File) Fetch(ctx context.Context) error {
	path := f.Destination + PartSuffix
	resumed := FileSize(path) > 0
	digest, err := f.completePart(ctx, path)
	if err != nil {
		return err
	}
	if digest == f.Digest || f.Digest == "" {
		return os.Rename(path, f.Destination)
	}
	if err := os.Remove(path); err != nil {
		return err
	}
	if resumed { // the earlier bytes may be corrupt, or another revision's
		return f.Fetch(ctx)
	}
	return fmt.Errorf("its checksum is %s, expected %s, so it was deleted: try again, and check any proxy or mirror", digest, f.Digest)
}

// completePart downloads the rest of the file at path and returns its digest.
func (f *File) completePart(ctx context.Context, path string) (digest string, err error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return "", WrapDiskError(err)
	}
	if f.part, err = os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o644); err != nil {
		return "", WrapDiskError(err)
	}
	defer func() { err = errors.Join(err, f.part.Close()) }()
	f.offset = FileSize(path)
	if f.Size == 0 || f.offset != f.Size {
		if err := f.requestWithRetries(ctx); err != nil {
			return "", err
		}
	}
	if err := f.part.Sync(); err != nil {
		return "", WrapDiskError(err)
	}
	hash := sha256.New()
	if len(f.Digest) == 2*sha1.Size {
		hash = sha1.New()
		_, _ = fmt.Fprintf(hash, "blob %d\x00", f.offset) // writing to a hash never fails
	}
	const chunkSize = 64 << 20 // bounds the delay of a cancellation
	for offset := int64(0); offset < f.offset && err == nil; offset += chunkSize {
		_, err = io.Copy(hash, io.NewSectionReader(f.part, offset, chunkSize))
		err = errors.Join(err, ctx.Err())
	}
	return hex.EncodeToString(hash.Sum(nil)), err
}

// requestWithRetries repeats requests while they make progress. A server that
// has sent nothing gets one request, so that being offline fails fast.
func (f *File) requestWithRetries(ctx context.Context) error {
	initialOffset, maxOffset, retries := f.offset, f.offset, 0
	for started := false; ; {
		var transient bool
		err := RetryRateLimited(ctx, func() (err error) {
			transient, err = f.requestRemainder(ctx)
			return err
		})
		if err == nil {
			return nil
		}
		if ctx.Err() != nil {
			return ctx.Err()
		}
		started = started || f.offset != initialOffset
		retries++
		if f.offset > maxOffset {
			maxOffset, retries = f.offset, 0
		}
		if !transient || !started {
			return err
		}
		if retries == maxRetries {
			return fmt.Errorf("%w; start again to resume", err)
		}
		if err := sleepWithContext(ctx, time.Duration(retries*retries)*time.Second); err != nil {
			return err
		}
	}
}

// requestRemainder makes one request, and reports whether its failure is transient.
func (f *File) requestRemainder(ctx context.Context) (transient bool, err error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	watchdog := time.AfterFunc(f.IdleTimeout, func() { cancel(fmt.Errorf("no data came for %s", f.IdleTimeout)) })
	defer watchdog.Stop()

	req, err := http.NewRequestWithContext(ctx, http.MethodGet, f.URL, nil)
	if err != nil {
		return false, StripURL(err)
	}
	if f.offset > 0 {
		req.Header.Set("Range", fmt.Sprintf("bytes=%d-", f.offset))
	}
	resp, err := f.Client.Do(req)
	if err != nil {
		return true, StripURL(err)
	}
	defer func() { _ = resp.Body.Close() }()

	switch status := resp.StatusCode; {
	case status == http.StatusOK: // the whole file, whatever Range said
		if err := f.truncatePart(); err != nil {
			return false, err
		}
	case status == http.StatusPartialContent:
		if !strings.HasPrefix(resp.Header.Get("Content-Range"), fmt.Sprintf("bytes %d-", f.offset)) {
			return true, errors.Join(errors.New("the server sent the wrong range"), f.truncatePart())
		}
	case status == http.StatusRequestedRangeNotSatisfiable && f.offset > 0:
		return false, nil // nothing is left to send; the digest decides
	default:
		return status >= 500, NewStatusError(resp)
	}
	if f.Size == 0 && resp.ContentLength > 0 {
		f.Size = f.offset + resp.ContentLength
	}
	if err := CheckFreeSpace(filepath.Dir(f.Destination), f.Size-f.offset); err != nil {
		return false, err
	}
	return f.writeBody(resp.Body, watchdog)
}

func (f *File) writeBody(body io.Reader, watchdog *time.Timer) (transient bool, err error) {
	buffer := make([]byte, 128<<10)
	for {
		watchdog.Reset(f.IdleTimeout)
		n, readErr := body.Read(buffer)
		if f.Size > 0 && f.offset+int64(n) > f.Size {
			return false, errors.Join(fmt.Errorf("the server sent more than the file's %d bytes", f.Size), f.truncatePart())
		}
		if _, err := f.part.WriteAt(buffer[:n], f.offset); err != nil {
			return false, WrapDiskError(err)
		}
		f.offset += int64(n)
		f.OnProgress(f.offset, f.Size)
		if (f.Size > 0 && f.offset == f.Size) || (f.Size == 0 && readErr == io.EOF) {
			return false, nil
		}
		if readErr != nil {
			return true, fmt.Errorf("the connection closed after %d bytes: %w", f.offset, readErr)
		}
	}
}

func (f *File) truncatePart() error {
	f.offset = 0
	return f.part.Truncate(0)
}
