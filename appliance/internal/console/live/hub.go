// Package live sends the cameras' analysed pictures, each with its own boxes, to the console's viewers.
//
// A camera leaves its newest picture at its Tap, if one is due. One goroutine encodes it, once for each watched size,
// and replaces the stream's latest frame. Each viewer takes latest frames as fast as it acknowledges them.
package live

import (
	"context"
	"log/slog"
	"runtime"
	"sync"
	"time"

	"gantry/appliance/internal/still"
)

const (
	maxViewers = 64
	// maxCameras bounds a viewer's list, and the queue of cameras that wait for the encoder.
	maxCameras = 1024
	// Pictures that wait for the encoder may take this many bytes. The decoders draw on the same device memory.
	hostPictures, devicePictures = 64 << 20, 16 << 20
	// stallLimit is how long a viewer may leave a picture unacknowledged.
	stallLimit = 15 * time.Second
	// closeLimit is how long Close waits for an encoder that is inside a hung GPU.
	closeLimit = 3 * time.Second
)

// size is an index into sizes.
type size int

const (
	tile size = iota
	full
)

var sizes = [...]struct {
	name string
	// longest is the most pixels on a side.
	longest, quality int
	// period is the least mean time between two pictures.
	period time.Duration
}{
	tile: {"tile", 400, 70, time.Second / 2},
	full: {"full", 1280, 75, time.Second / 15},
}

// Hub joins cameras to viewers. It is a prometheus.Collector.
type Hub struct {
	log     *slog.Logger
	metrics *metrics
	began   time.Time
	// share is the part of one core that encoding may take.
	share      float64
	stallLimit time.Duration
	costOf     func(work func()) time.Duration

	room    still.Room
	waiting chan *Tap
	open    context.Context
	shut    context.CancelFunc
	running sync.WaitGroup

	// mu is never held while encoding or writing.
	mu       sync.Mutex
	channels map[string]*channel
	viewers  int
	// watched counts the streams of each size that have a camera and a viewer.
	watched [len(sizes)]int
}

// New starts a hub, which the caller closes.
func New(log *slog.Logger) *Hub {
	h := &Hub{
		log: log, metrics: newMetrics(), began: time.Now(), share: min(float64(runtime.GOMAXPROCS(0))/8, 1), stallLimit: stallLimit,
		costOf: cpuTime, waiting: make(chan *Tap, maxCameras), channels: map[string]*channel{},
	}
	h.room.Host.Limit, h.room.Device.Limit = hostPictures, devicePictures
	h.open, h.shut = context.WithCancel(context.Background())
	h.running.Go(h.encodeAll)
	return h
}

// Close ends every viewer, as an http.Server does not, and lets go of every picture. Cameras may still be running.
func (h *Hub) Close() {
	h.mu.Lock()
	h.shut() // under the lock, so that no viewer is admitted after it
	h.mu.Unlock()
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		h.running.Wait()
	}()
	select {
	case <-ended:
	case <-time.After(closeLimit):
	}
}

// now is monotonic, and fits an atomic.
func (h *Hub) now() time.Duration { return time.Since(h.began) }
