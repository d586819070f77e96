package daemon

import (
	"bytes"
	"io"
	"log/slog"
	"os"

	"github.com/coreos/go-systemd/v22/journal"
)

// NewLog writes to stderr. Where that is the journal, which stamps lines itself, it gives each line's priority in
// place of its time, so that `journalctl -p warning` works.
func NewLog(level slog.Level) *slog.Logger {
	if toJournal, _ := journal.StderrIsJournalStream(); toJournal { // after an error, plain lines are right
		return journalLog(os.Stderr, level)
	}
	return slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: level}))
}

func journalLog(to io.Writer, level slog.Level) *slog.Logger {
	return slog.New(slog.NewTextHandler(journalLines{to}, &slog.HandlerOptions{
		Level: level,
		ReplaceAttr: func(groups []string, attr slog.Attr) slog.Attr {
			if len(groups) == 0 && attr.Key == slog.TimeKey {
				return slog.Attr{}
			}
			return attr
		},
	}))
}

// journalLines takes slog's text, which comes one whole line to a call, and turns its level into a syslog priority.
type journalLines struct{ to io.Writer }

var priorities = map[string]string{"level=DEBUG": "<7>", "level=INFO": "<6>", "level=WARN": "<4>", "level=ERROR": "<3>"}

func (j journalLines) Write(line []byte) (int, error) {
	written := line
	if level, rest, _ := bytes.Cut(line, []byte(" ")); priorities[string(level)] != "" {
		written = append([]byte(priorities[string(level)]), rest...)
	}
	_, err := j.to.Write(written)
	return len(line), err
}
