package serve

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"log/slog"
	"math"
	"os"
	"sync"
)

// logFormat is how a line begins. The zero value is slog's text, as in every other command.
type logFormat int

const (
	tritonFormat logFormat = iota + 1
	isoFormat
)

type logSettings struct {
	least                      slog.Level
	noInfo, noWarning, noError bool
	format                     logFormat
	file                       string
}

func (l *logSettings) setVerbose(text string) error {
	var level int
	if err := integer(&level, 0, math.MaxInt32).set(text); err != nil {
		verbose, notBool := parseBool(text) // Triton takes either
		if notBool != nil {
			return err
		}
		if verbose {
			level = 1
		}
	}
	if level > 0 {
		l.least = slog.LevelDebug
	}
	return nil
}

func (l *logSettings) open(terminal io.Writer) (log *slog.Logger, closeFile func(), err error) {
	to, closeFile := terminal, func() {}
	if l.file != "" {
		file, err := os.OpenFile(l.file, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o640)
		if err != nil {
			return nil, nil, fmt.Errorf("--log-file: %w", err)
		}
		to, closeFile = file, func() { file.Close() }
	}
	out := &logOutput{logSettings: *l, to: to}
	options := &slog.HandlerOptions{Level: l.least}
	if l.format != 0 {
		options.ReplaceAttr = func(groups []string, attr slog.Attr) slog.Attr {
			if len(groups) == 0 && (attr.Key == slog.TimeKey || attr.Key == slog.LevelKey) {
				return slog.Attr{}
			}
			return attr
		}
	}
	return slog.New(logHandler{slog.NewTextHandler(&out.line, options), out}), closeFile, nil
}

type logOutput struct {
	logSettings
	to   io.Writer
	mu   sync.Mutex
	line bytes.Buffer
}

// logHandler turns levels off one by one, and puts Triton's beginning before slog's text.
type logHandler struct {
	text slog.Handler // writes to out.line
	out  *logOutput
}

func (h logHandler) Enabled(_ context.Context, level slog.Level) bool {
	off := level == slog.LevelInfo && h.out.noInfo || level == slog.LevelWarn && h.out.noWarning || level == slog.LevelError && h.out.noError
	return !off && level >= h.out.least
}

func (h logHandler) Handle(ctx context.Context, record slog.Record) error {
	h.out.mu.Lock()
	defer h.out.mu.Unlock()
	line, at := &h.out.line, record.Time.UTC()
	line.Reset()
	letter := max(record.Level, slog.LevelInfo).String()[0] // Triton's verbose lines are I too
	switch h.out.format {
	case tritonFormat:
		fmt.Fprintf(line, "%c%s %d gantry] ", letter, at.Format("0102 15:04:05.000000"), os.Getpid())
	case isoFormat:
		fmt.Fprintf(line, "%s %c %d gantry] ", at.Format("2006-01-02T15:04:05Z"), letter, os.Getpid())
	}
	if err := h.text.Handle(ctx, record); err != nil {
		return err
	}
	_, err := h.out.to.Write(line.Bytes())
	return err
}

func (h logHandler) WithAttrs(attrs []slog.Attr) slog.Handler {
	return logHandler{h.text.WithAttrs(attrs), h.out}
}

func (h logHandler) WithGroup(name string) slog.Handler {
	return logHandler{h.text.WithGroup(name), h.out}
}
