package evidence

import (
	"encoding/json"
	"os"
	"sync"
	"time"
)

const (
	// longestDowntime is the most that the wall clock is believed to have run while Gantry did not.
	// A box whose clock battery is flat jumps by decades.
	longestDowntime = 366 * 24 * time.Hour
	saveInterval    = time.Hour
	// leastStep is the least change of the wall clock that is saved at once.
	leastStep = time.Second
)

// ageClock tells the age of files in stamps, which are milliseconds. It goes with the monotonic clock while Gantry
// runs, so that setting the time neither wipes evidence nor keeps it, and with the wall clock between runs.
type ageClock struct {
	began time.Time
	base  int64

	mu   sync.Mutex
	last int64
}

// reading pairs a stamp with the wall clock's Unix milliseconds.
type reading struct {
	Stamp int64 `json:"stamp"`
	Wall  int64 `json:"wall"`
}

// loadReading gives the zero reading, by which stamps are Unix time, for a file that is missing or damaged.
func loadReading(path string) (saved reading) {
	if data, err := os.ReadFile(path); err != nil || json.Unmarshal(data, &saved) != nil {
		return reading{}
	}
	return saved
}

// newAgeClock goes on from the saved reading and the newest file's stamp, which is 0 if there is no file.
func newAgeClock(saved reading, newest int64) *ageClock {
	now := time.Now()
	base, known := max(now.UnixMilli()+saved.Stamp-saved.Wall, 0), max(saved.Stamp, newest)
	if base < known || newest > 0 && base-known > longestDowntime.Milliseconds() {
		base = known
	}
	return &ageClock{began: now, base: base, last: newest}
}

func (c *ageClock) now() int64 { return c.base + time.Since(c.began).Milliseconds() }

// next returns a stamp above all earlier ones.
func (c *ageClock) next() int64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.last = max(c.last+1, c.now())
	return c.last
}

func (c *ageClock) read() reading { return reading{Stamp: c.now(), Wall: time.Now().UnixMilli()} }

// outdates reports whether r is worth saving in place of an earlier reading.
func (r reading) outdates(earlier reading) bool {
	passed := r.Stamp - earlier.Stamp
	step := r.Wall - earlier.Wall - passed
	return passed > saveInterval.Milliseconds() || max(step, -step) > leastStep.Milliseconds()
}
