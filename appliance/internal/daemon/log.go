package daemon

import (
	"context"
	"log/slog"
	"sync/atomic"
	"time"
)

const (
	// logQueueSize holds a line from each of the most cameras that a config may have.
	logQueueSize    = 4096
	logFlushTimeout = time.Second
)

// logQueue stands between the service and its log's reader. A camera that waited for a full pipe or a paused terminal
// would stop, and leave its last good state to be repeated by the heartbeat.
type logQueue struct {
	lines   chan logLine
	dropped atomic.Uint64
}

type logLine struct {
	handler slog.Handler
	record  slog.Record
}

// WithoutWaiting returns a logger that never blocks: past logQueueSize it drops new lines, and later says how many.
func WithoutWaiting(log *slog.Logger) (queued *slog.Logger, flush func()) {
	queue := &logQueue{lines: make(chan logLine, logQueueSize)}
	stop, stopped := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(stopped)
		queue.write(log, stop)
	}()
	return slog.New(queuedHandler{log.Handler(), queue}), func() {
		close(stop)
		select {
		case <-stopped:
		case <-time.After(logFlushTimeout):
		}
	}
}

func (q *logQueue) write(log *slog.Logger, stop <-chan struct{}) {
	for {
		select {
		case line := <-q.lines:
			_ = line.handler.Handle(context.Background(), line.record) // there is nowhere left to report this
			if len(q.lines) == 0 && q.dropped.Load() > 0 {
				log.Warn("dropped log lines, as nothing was reading them", "lines", q.dropped.Swap(0))
			}
		case <-stop:
			if len(q.lines) == 0 {
				return
			}
		}
	}
}

type queuedHandler struct {
	slog.Handler
	queue *logQueue
}

func (h queuedHandler) Handle(_ context.Context, record slog.Record) error {
	select {
	case h.queue.lines <- logLine{h.Handler, record.Clone()}:
	default:
		h.queue.dropped.Add(1)
	}
	return nil
}

func (h queuedHandler) WithAttrs(attrs []slog.Attr) slog.Handler {
	return queuedHandler{h.Handler.WithAttrs(attrs), h.queue}
}

func (h queuedHandler) WithGroup(name string) slog.Handler {
	return queuedHandler{h.Handler.WithGroup(name), h.queue}
}
