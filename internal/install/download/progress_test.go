package download

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestPlainProgressIsOccasional(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out strings.Builder
		showProgress := NewProgressBar(&out)
		for done := range int64(9) {
			showProgress(Progress{"model", done * 1e6, 8e6})
			time.Sleep(time.Second)
		}
		showProgress(Progress{"model", 8e6, 8e6})
		expected := "Downloading the model: 0% of 8 MB\nDownloading the model: 62% of 8 MB\nDownloading the model: 100% of 8 MB\n"
		if out.String() != expected {
			t.Errorf("got:\n%s", out.String())
		}
	})
}

func TestTerminalBarEndsItsLine(t *testing.T) {
	var out strings.Builder
	showProgress := newBarDisplay(&out)
	showProgress(Progress{"model", 1, 8e6}, true)
	showProgress(Progress{"model", 8e6, 8e6}, false)
	if actual := out.String(); !strings.Contains(actual, "100%") || !strings.HasSuffix(actual, "\n") {
		t.Errorf("got %q", actual)
	}
}
