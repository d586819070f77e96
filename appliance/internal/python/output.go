package python

import (
	"bytes"
	"log/slog"
	"slices"
	"strings"
)

const (
	maxLineBytes = 16 << 10
	keptLines    = 20
)

// outputLog logs each line that a child prints. One goroutine writes to it, and it is read only after the child's end.
type outputLog struct {
	log     *slog.Logger
	partial []byte
	last    []string
}

func (o *outputLog) Write(data []byte) (int, error) {
	for rest := data; len(rest) > 0; {
		room := rest[:min(len(rest), maxLineBytes-len(o.partial))]
		end := bytes.IndexAny(room, "\r\n") // progress bars end their lines with \r
		if end >= 0 {
			room = room[:end+1]
		}
		if o.partial, rest = append(o.partial, room...), rest[len(room):]; end >= 0 || len(o.partial) == maxLineBytes {
			o.flush()
		}
	}
	return len(data), nil
}

func (o *outputLog) flush() {
	line := strings.TrimRight(string(o.partial), " \r\n")
	if o.partial = o.partial[:0]; line != "" {
		o.log.Info("python printed", "text", line)
		o.last = append(o.last[max(0, len(o.last)+1-keptLines):], line)
	}
}

// modelStacks takes the host's own frames out of faulthandler's report, and the threads that have only those.
func modelStacks(report string) string {
	var kept []string
	for thread := range strings.SplitSeq(strings.TrimSpace(report), "\n\n") {
		lines := slices.DeleteFunc(strings.Split(thread, "\n"), func(line string) bool {
			return strings.Contains(line, `"<gantry>/`) || strings.Contains(line, `"<string>"`) || strings.Contains(line, `"<frozen importlib`)
		})
		ownFrame := func(line string) bool {
			return strings.HasPrefix(line, "  File ") && !strings.Contains(line, `/threading.py"`) && !strings.Contains(line, `/socket.py"`)
		}
		if strings.HasPrefix(thread, "Fatal ") || slices.ContainsFunc(lines, ownFrame) {
			kept = append(kept, strings.Join(lines, "\n"))
		}
	}
	return strings.Join(kept, "\n\n")
}
