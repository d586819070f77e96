package runtimes

import (
	"context"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"
)

// meter shows one step: a bar on a terminal, and elsewhere, as in a log, one plain line.
type meter struct {
	out io.Writer
	bar *progressbar.ProgressBar
}

func newMeter(out io.Writer, step string, size int64) *meter {
	if file, ok := out.(*os.File); !ok || !term.IsTerminal(int(file.Fd())) {
		fmt.Fprintf(out, "%s (%s)\n", step, formatSize(size))
		return nil
	}
	return &meter{out, progressbar.NewOptions64(size, progressbar.OptionSetWriter(out), progressbar.OptionSetDescription(step),
		progressbar.OptionShowBytes(true), progressbar.OptionSetWidth(20), progressbar.OptionThrottle(100*time.Millisecond))}
}

func (m *meter) add(bytes int) {
	if m != nil {
		_ = m.bar.Add(bytes) // a bar that cannot be drawn is no reason to stop
	}
}

// stop ends the bar's line.
func (m *meter) stop() {
	if m != nil {
		fmt.Fprintln(m.out)
	}
}

// watched is a reader that moves a meter, and fails once its context has ended.
type watched struct {
	ctx    context.Context
	reader io.Reader
	meter  *meter
}

func (w watched) Read(p []byte) (int, error) {
	if err := w.ctx.Err(); err != nil {
		return 0, err
	}
	n, err := w.reader.Read(p)
	w.meter.add(n)
	return n, err
}

func formatSize(bytes int64) string {
	if bytes >= 1e9 {
		return fmt.Sprintf("%.2f GB", float64(bytes)/1e9)
	}
	return fmt.Sprintf("%d MB", (bytes+999_999)/1e6)
}
