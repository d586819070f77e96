package evidence

import (
	"errors"
	"log/slog"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

// loss is why a file was not made. Its text is the metric's label.
type loss string

const (
	busy        loss = "busy"
	noPicture   loss = "no_picture"
	unreadable  loss = "unreadable"
	tooLarge    loss = "too_large"
	diskFull    loss = "disk_full"
	writeFailed loss = "write_failed"

	// quietSpell is how long a kind of loss must have been absent before it is logged again.
	quietSpell = time.Hour
)

func (l loss) Error() string {
	return map[loss]string{
		busy:        "events come faster than their files can be made; name fewer kinds in the camera's evidence.events",
		noPicture:   "no video that can be decoded is held for the event; shorten the camera's keyframe interval",
		unreadable:  "the picture or video cannot be read",
		tooLarge:    "the file is larger than evidence.max_size; raise that",
		diskFull:    "the disk is nearly full, and what is left is kept for the event store; free some space",
		writeFailed: "the file cannot be written; check the disk and the folder's owner",
	}[l]
}

func lossOf(err error) loss {
	var l loss
	switch {
	case errors.As(err, &l):
		return l
	case errors.Is(err, syscall.ENOSPC), errors.Is(err, syscall.EDQUOT):
		return diskFull
	}
	return writeFailed
}

type metrics struct {
	*prometheus.Registry
	bytes, files                        prometheus.Gauge
	written, dropped, removed, cutShort *prometheus.CounterVec

	log      *slog.Logger
	mu       sync.Mutex
	lastLoss map[loss]time.Time
}

func newMetrics(log *slog.Logger) *metrics {
	const prefix = "gantry_evidence_"
	m := &metrics{Registry: prometheus.NewRegistry(), log: log, lastLoss: map[loss]time.Time{}}
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return prometheus.NewCounterVec(prometheus.CounterOpts{Name: prefix + name, Help: help}, labels)
	}
	m.bytes = prometheus.NewGauge(prometheus.GaugeOpts{Name: prefix + "bytes", Help: "Disk space that evidence takes."})
	m.files = prometheus.NewGauge(prometheus.GaugeOpts{Name: prefix + "files", Help: "Files of evidence held."})
	m.written = counter("written_total", "Files of evidence made.", "camera", "kind")
	m.dropped = counter("dropped_total", "Files of evidence that were due and not made.", "camera", "kind", "reason")
	m.removed = counter("removed_total", "Files of evidence removed to keep a limit.", "reason")
	m.cutShort = counter("clips_cut_short_total", "Clips that lack part of their window for want of memory.", "camera")
	m.MustRegister(m.bytes, m.files, m.written, m.dropped, m.removed, m.cutShort)
	return m
}

func label(camera string) string { return strings.ToValidUTF8(camera, "?") }

// drop counts a file that was not made, and logs the first of a run of them.
func (m *metrics) drop(camera string, k kind, err error) {
	why := lossOf(err)
	m.dropped.WithLabelValues(label(camera), k.name, string(why)).Inc()
	m.mu.Lock()
	last, seen := m.lastLoss[why]
	m.lastLoss[why] = time.Now()
	m.mu.Unlock()
	if !seen || time.Since(last) > quietSpell {
		m.log.Warn("evidence is being dropped", "camera", camera, "reason", string(why), "err", err)
	}
}
