package handlers

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"os"
	"sync"
	"time"

	"github.com/getkin/kin-openapi/openapi3"
	"golang.org/x/sync/semaphore"

	"hearth/api"
	"hearth/internal/apierror"
	"hearth/internal/rawjson"
)

const (
	maxBodyBytes = 8 << 20
	// maxCompactImportBytes fits sessions.MaxHistoryBytes and sessions.MaxConfigurationBytes together.
	maxCompactImportBytes = 12 << 20
	// maxImportBytes bounds an import before its white space and escapes are removed.
	maxImportBytes = 512 << 20
	// minChargedBytes is the size below which a body is charged to no budget.
	minChargedBytes = 64 << 10
	// uploadBudgetBytes is shared by the bodies that have arrived and await decoding.
	uploadBudgetBytes = 4 * maxBodyBytes
	// overflowSlots is how many uploads may continue outside that budget. Without
	// them, uploads that each hold a part of the budget would wait for each other.
	overflowSlots = 2
	// decodeBudgetBytes is shared by the bodies being decoded, which takes many times their size.
	decodeBudgetBytes = maxCompactImportBytes
	budgetTimeout     = 5 * time.Second

	importOperationID = "getOrCreateSession"
	byteOrderMark     = "\uFEFF"
)

var errTooLarge = apierror.New(apierror.BodyTooLarge, "Request body exceeds the limit of %d bytes (%d for an import).", maxBodyBytes, maxCompactImportBytes)

// bodyReader bounds the memory of all request bodies. A body is charged for the
// bytes that have arrived, and only until it is decoded.
type bodyReader struct {
	contract                             *openapi3.T
	uploadBudget, overflow, decodeBudget *semaphore.Weighted
}

// newBodyReader returns middleware that reads a body within the limits and
// forwards it as JSON, whatever its Content-Type is.
func newBodyReader(contract *openapi3.T) api.MiddlewareFunc {
	b := &bodyReader{contract, semaphore.NewWeighted(uploadBudgetBytes), semaphore.NewWeighted(overflowSlots), semaphore.NewWeighted(decodeBudgetBytes)}
	return func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			operation := findOperation(b.contract, r)
			if r.ContentLength == 0 && operation.RequestBody == nil {
				next.ServeHTTP(w, r)
				return
			}
			data, release, err := b.readBody(r, operation.OperationID == importOperationID)
			if err != nil {
				rejectUnread(w, r, err)
				return
			}
			defer release()
			if data, err = prepareBody(data, operation); err != nil {
				writeProblem(w, r, err)
				return
			}
			r = r.WithContext(context.WithValue(r.Context(), releaseKey{}, release)) // a copy, because net/http still uses the original Body
			r.Body, r.ContentLength = io.NopCloser(bytes.NewReader(data)), int64(len(data))
			r.Header.Set("Content-Type", "application/json")
			next.ServeHTTP(w, r)
		})
	}
}

type releaseKey struct{}

// releaseBody is strict middleware. It drops the raw body, which is already
// decoded, and releases its budget before the response is written.
func releaseBody(next api.StrictHandlerFunc, _ string) api.StrictHandlerFunc {
	return func(ctx context.Context, w http.ResponseWriter, r *http.Request, request any) (any, error) {
		if release, hasBody := ctx.Value(releaseKey{}).(func()); hasBody {
			defer release()
			r.Body, r.GetBody = http.NoBody, nil
		}
		return next(ctx, w, r, request)
	}
}

// rejectUnread responds, and then discards the rest of the body: many clients
// read nothing until they have sent all of it, and would see only a reset.
func rejectUnread(w http.ResponseWriter, r *http.Request, err error) {
	w.Header().Set("Connection", "close")
	control := http.NewResponseController(w)
	duplex := control.EnableFullDuplex() == nil
	writeProblem(w, r, err)
	if duplex && control.Flush() == nil {
		_, _ = io.CopyN(io.Discard, r.Body, 16*maxBodyBytes) // within the server's read deadline
	}
}

// readBody returns the body, which is charged to decodeBudget until release is called.
func (b *bodyReader) readBody(r *http.Request, isImport bool) (data []byte, release func(), err error) {
	if r.ContentLength > maxImportBytes || r.ContentLength > maxBodyBytes && !isImport {
		return nil, nil, errTooLarge
	}
	u := &upload{bodyReader: b, ctx: r.Context(), source: r.Body}
	if c := getCaller(r.Context()); c != nil {
		u.ownerUploads = c.usage.uploads
	}
	defer u.releaseBudget()
	data, err = io.ReadAll(io.LimitReader(u, maxBodyBytes+1))
	if err == nil && len(data) > maxBodyBytes {
		if !isImport {
			return nil, nil, errTooLarge
		}
		data, err = u.readCompactImport(data)
	}
	size := int64(len(data))
	if err != nil || size < minChargedBytes {
		return data, func() {}, err
	}
	if err := acquireBudget(u.ctx, b.decodeBudget, size); err != nil {
		return nil, nil, err
	}
	hasOwnerSlot := u.hasOwnerSlot
	u.hasOwnerSlot = false // release has it now
	return data, sync.OnceFunc(func() {
		b.decodeBudget.Release(size)
		if hasOwnerSlot {
			u.ownerUploads.Release(1)
		}
	}), nil
}

func acquireBudget(ctx context.Context, budget *semaphore.Weighted, weight int64) error {
	ctx, cancel := context.WithTimeout(ctx, budgetTimeout)
	defer cancel()
	if budget.Acquire(ctx, weight) != nil {
		return apierror.New(apierror.Overloaded, "Too many large requests are in progress: no memory was available for the body within %s. Retry shortly.", budgetTimeout)
	}
	return nil
}

// upload reads one body, and charges uploadBudget for the bytes that have arrived.
type upload struct {
	*bodyReader
	ctx    context.Context
	source io.Reader
	// ownerUploads is the owner's share of large bodies; nil for no limit.
	ownerUploads *semaphore.Weighted

	receivedBytes, chargedBytes   int64
	hasOverflowSlot, hasOwnerSlot bool
}

// Read returns io.EOF or an *apierror.Error.
func (u *upload) Read(p []byte) (int, error) {
	n, err := u.source.Read(p)
	u.receivedBytes += int64(n)
	if u.receivedBytes >= minChargedBytes && u.ownerUploads != nil && !u.hasOwnerSlot {
		if err := acquireBudget(u.ctx, u.ownerUploads, 1); err != nil {
			return 0, err
		}
		u.hasOwnerSlot = true
	}
	switch {
	case u.receivedBytes > maxImportBytes:
		return 0, errTooLarge // jsontext ignores an error that comes with data
	case errors.Is(err, io.EOF):
		return n, io.EOF
	case errors.Is(err, os.ErrDeadlineExceeded):
		return n, apierror.New(apierror.RequestTimeout, "Reading the request body timed out after %d bytes. Send it again.", u.receivedBytes)
	case err != nil:
		return n, apierror.New(apierror.InvalidRequest, "The request body was cut short after %d bytes. Send it again.", u.receivedBytes)
	case u.receivedBytes < minChargedBytes || u.hasOverflowSlot:
		return n, nil
	case u.uploadBudget.TryAcquire(u.receivedBytes - u.chargedBytes):
		u.chargedBytes = u.receivedBytes
		return n, nil
	}
	return n, u.acquireOverflowSlot()
}

func (u *upload) acquireOverflowSlot() error {
	if u.hasOverflowSlot {
		return nil
	}
	err := acquireBudget(u.ctx, u.overflow, 1)
	u.hasOverflowSlot = err == nil
	return err
}

// readCompactImport returns prefix and the rest of the body without the white space
// and redundant escapes that jq and JSON libraries add to an export.
func (u *upload) readCompactImport(prefix []byte) ([]byte, error) {
	if err := u.acquireOverflowSlot(); err != nil {
		return nil, err
	}
	prefix = bytes.TrimPrefix(prefix, []byte(byteOrderMark))
	data, err := rawjson.ReadCompact(io.MultiReader(bytes.NewReader(prefix), u), maxCompactImportBytes)
	if errors.Is(err, rawjson.ErrTooLarge) {
		return nil, errTooLarge
	}
	if _, isReadError := errors.AsType[*apierror.Error](err); err != nil && !isReadError {
		return nil, newInvalidJSONError(err)
	}
	return data, err
}

func (u *upload) releaseBudget() {
	u.uploadBudget.Release(u.chargedBytes)
	if u.hasOverflowSlot {
		u.overflow.Release(1)
	}
	if u.hasOwnerSlot {
		u.ownerUploads.Release(1)
	}
}
