package download

import (
	"fmt"
	"io"
	"os"
	"sync"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"
)

const lineInterval = 5 * time.Second

// The values of Progress.What.
const (
	Runtime      = "runtime"
	Model        = "model"
	Converter    = "converter"
	Conversion   = "conversion"
	Quantization = "quantization"
)

var labels = map[string]string{
	Runtime: "Downloading the runtime", Model: "Downloading the model", Converter: "Installing the converter",
	Conversion: "Converting the model", Quantization: "Quantizing the model",
}

// Progress is the state of one step, in bytes. Total is 0 while unknown. Done
// decreases when a download restarts.
type Progress struct {
	What        string
	Done, Total int64
}

// NewProgressBar returns an OnProgress function that draws a bar if w is a
// terminal, and otherwise writes a line every few seconds.
func NewProgressBar(w io.Writer) func(Progress) {
	showProgress := newLineDisplay(w)
	if f, ok := w.(*os.File); ok && term.IsTerminal(int(f.Fd())) {
		showProgress = newBarDisplay(w)
	}
	var (
		mu   sync.Mutex // the runtime and a model may download at once
		last Progress
	)
	return func(p Progress) {
		mu.Lock()
		defer mu.Unlock()
		if p != last || p.Total == 0 {
			showProgress(p, p.What != last.What || p.Total != last.Total || p.Done < last.Done)
			last = p
		}
	}
}

// displayFunc shows p. restarted means that it does not continue the previous value.
type displayFunc func(p Progress, restarted bool)

func newLineDisplay(w io.Writer) displayFunc {
	lastShownAt := map[string]time.Time{}
	return func(p Progress, _ bool) {
		finished := p.Total > 0 && p.Done == p.Total
		if !finished && time.Since(lastShownAt[p.What]) < lineInterval {
			return
		}
		lastShownAt[p.What] = time.Now()
		amount := ""
		if p.Total > 0 {
			amount = fmt.Sprintf(": %d%% of %.0f MB", 100*p.Done/p.Total, float64(p.Total)/1e6)
		} else if p.Done > 0 {
			amount = fmt.Sprintf(": %.0f MB", float64(p.Done)/1e6)
		}
		_, _ = fmt.Fprintf(w, "%s%s\n", labels[p.What], amount)
	}
}

func newBarDisplay(w io.Writer) displayFunc {
	var bar *progressbar.ProgressBar
	showLine := newLineDisplay(w)
	return func(p Progress, restarted bool) {
		if p.Total == 0 { // the library's spinner would start a goroutine
			showLine(p, restarted)
			return
		}
		if restarted {
			bar = progressbar.NewOptions64(p.Total,
				progressbar.OptionSetWriter(w),
				progressbar.OptionSetDescription(labels[p.What]),
				progressbar.OptionShowBytes(true),
				progressbar.OptionShowCount(),
				progressbar.OptionSetWidth(15),
				progressbar.OptionThrottle(100*time.Millisecond),
				progressbar.OptionOnCompletion(func() { _, _ = fmt.Fprintln(w) }),
			)
		}
		_ = bar.Set64(p.Done)
	}
}
