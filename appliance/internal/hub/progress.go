package hub

import (
	"fmt"
	"io"
	"os"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"
)

// meter shows a file's progress: a bar on a terminal, and elsewhere, as in a log, a plain line for each tenth.
type meter struct {
	out      io.Writer
	file     file
	terminal bool
	bar      *progressbar.ProgressBar
	tenths   int64 // the last printed, or -1
}

func newMeter(out io.Writer, f file) *meter {
	stream, isFile := out.(*os.File)
	return &meter{out: out, file: f, terminal: isFile && term.IsTerminal(int(stream.Fd())), tenths: -1}
}

func (m *meter) show(bytes int64) {
	if m.terminal {
		m.draw(bytes)
	} else if tenths := bytes * 10 / m.file.size; tenths > m.tenths {
		m.tenths = tenths
		fmt.Fprintf(m.out, "Downloading %s: %d%% of %s\n", m.file.name, tenths*10, formatSize(m.file.size))
	}
}

func (m *meter) draw(bytes int64) {
	if m.bar == nil {
		m.bar = progressbar.NewOptions64(m.file.size,
			progressbar.OptionSetWriter(m.out), progressbar.OptionSetDescription(m.file.name),
			progressbar.OptionShowBytes(true), progressbar.OptionShowCount(), progressbar.OptionShowTotalBytes(true),
			progressbar.OptionSetWidth(20), progressbar.OptionThrottle(100*time.Millisecond))
	}
	_ = m.bar.Set64(bytes) // a bar that cannot be drawn is no reason to stop
}

// stop ends the bar's line.
func (m *meter) stop() {
	if m.bar != nil {
		fmt.Fprintln(m.out)
	}
}

func formatSize(bytes int64) string {
	if bytes < 1e6 {
		return fmt.Sprintf("%.1f kB", float64(bytes)/1e3)
	}
	return fmt.Sprintf("%.1f MB", float64(bytes)/1e6)
}
