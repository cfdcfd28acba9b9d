package handlers

import (
	"io"
	"strings"
	"testing"

	"golang.org/x/sync/semaphore"

	"hearth/internal/apierror"
)

func TestImportOfUndeclaredLengthStopsAtTheLimit(t *testing.T) {
	source := strings.NewReader(strings.Repeat("0,"+strings.Repeat(" ", 1000), 1000) + "0]")
	u := &upload{
		bodyReader: &bodyReader{overflow: semaphore.NewWeighted(1)}, ctx: t.Context(),
		source: source, receivedBytes: maxImportBytes - 1000,
	}
	if _, err := u.readCompactImport([]byte("[")); !apierror.Is(err, apierror.BodyTooLarge) {
		t.Errorf("the error is %v, expected body_too_large", err)
	}
	if remainder, _ := io.ReadAll(source); len(remainder) == 0 {
		t.Error("the body was read past maxImportBytes to its end")
	}
}
