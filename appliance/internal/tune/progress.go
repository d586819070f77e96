package tune

import (
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"

	"gantry/appliance/internal/plot"
)

// progress is a bar on a terminal, and elsewhere a line for each trial.
type progress struct {
	out         io.Writer
	bar         *progressbar.ProgressBar
	done, total int
}

func newProgress(out io.Writer, total int) *progress {
	p := &progress{out: out, total: total}
	if file, ok := out.(*os.File); ok && term.IsTerminal(int(file.Fd())) {
		p.bar = progressbar.NewOptions(total, progressbar.OptionSetWriter(out), progressbar.OptionShowCount(),
			progressbar.OptionSetWidth(15), progressbar.OptionSetRenderBlankState(true))
	}
	return p
}

func (p *progress) begin(at Point) {
	if p.bar != nil { // short, as a line that wraps cannot be drawn again
		p.bar.Describe(fmt.Sprintf("batch %d x %d, %d clients", at.Batch, at.Instances, at.Concurrency))
	}
}

func (p *progress) end(t Trial) {
	p.done++
	switch {
	case p.bar != nil:
		_ = p.bar.Add(1) // a terminal that has gone is no reason to stop
	case t.Failure != "":
		fmt.Fprintf(p.out, "%d/%d %s: %s\n", p.done, p.total, t.Point, firstLine(t.Error))
	default:
		fmt.Fprintf(p.out, "%d/%d %s: %s\n", p.done, p.total, t.Point, figures(t.PerSecond, t.P99Ms, t.MemoryBytes))
	}
}

func (p *progress) close() {
	if p.bar != nil {
		_ = p.bar.Clear()
	}
}

func firstLine(text string) string {
	line, _, _ := strings.Cut(text, "\n")
	return line
}

func figures(perSecond, p99Ms float64, memory int64) string {
	return fmt.Sprintf("%s requests a second, p99 %s ms, %s MB", plot.Number(perSecond), plot.Number(p99Ms), megabytes(memory))
}

func megabytes(bytes int64) string { return plot.Number(float64(bytes) / 1e6) }
