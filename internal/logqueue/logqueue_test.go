package logqueue

import (
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestCloseFlushesInOrder(t *testing.T) {
	var output strings.Builder
	w := New(&output, 10)
	for i := range 10 {
		_, _ = fmt.Fprint(w, i)
	}
	w.Close(time.Minute)
	if output.String() != "0123456789" || w.DroppedCount() != 0 {
		t.Errorf("output is %q, with %d writes dropped", output.String(), w.DroppedCount())
	}
}

func TestBlockedOutputDropsWritesAndDoesNotBlockClose(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reader, writer := io.Pipe()
		w := New(writer, 3)
		for i := range 10 {
			_, _ = fmt.Fprint(w, i)
			synctest.Wait()
		}
		if count := w.DroppedCount(); count != 6 { // one write is in progress, and three are queued
			t.Errorf("DroppedCount is %d, expected 6", count)
		}
		start := time.Now()
		w.Close(time.Second)
		if elapsed := time.Since(start); elapsed != time.Second {
			t.Errorf("Close took %s, expected 1s", elapsed)
		}
		_ = reader.Close()
		synctest.Wait()
		if count := w.DroppedCount(); count != 10 {
			t.Errorf("DroppedCount is %d after the output failed, expected 10", count)
		}
	})
}
