package view

import (
	"math/bits"
	"time"
)

const (
	// usualPatience outlasts a keyframe interval of 10 s, within which an encoder may repeat a still scene exactly.
	usualPatience = 11 * time.Second
	maxPatience   = 5 * time.Minute
	remembered    = 12 // pictures

	// These are mean differences of luma between two pictures, reached in a fifth of the tiles.
	sameLevel  = 0.03
	freshLevel = 0.14 // from every picture remembered: an encoder that is fed one picture soon repeats itself
	aliveLevel = 0.4  // from the last picture, even if a recording is looped

	// movementLevel is a change in one cell that is no noise.
	movementLevel = 8
	// A line of on-screen text is at most this many cells high.
	textRows = 5
)

// motion tells a live picture from a frozen one, by movement or else by the sensor's noise.
type motion struct {
	last     grid
	past     []grid // distinct pictures, oldest first
	quiet    time.Duration
	patience time.Duration
	// spell is the quiet time that fresh noise ended last, or 0 if anything larger has happened since.
	spell time.Duration
	// stirredRows and stirredColumns have a bit for each that has held movement in this quiet time.
	stirredRows, stirredColumns uint64
	frozen                      bool
}

func (m *motion) update(now *scene, elapsed time.Duration) (frozen bool) {
	m.quiet += elapsed
	scale := min(max(now.light.Mean/100, 0.4), 1) // a dim picture's noise is dimmed with it
	switch moved := m.moved(now); {
	case moved || len(m.past) == 0:
		m.past = append(m.past[:0], now.luma)
		m.revive()
	case difference(&m.last, &now.luma) > aliveLevel*scale:
		m.past = append(m.past[:0], now.luma)
		m.refresh()
	case m.remember(&now.luma) > max(freshLevel*scale, min(0.04*now.noise, 2*freshLevel)): // an encoder errs more in fine texture
		m.refresh()
	}
	m.last = now.luma
	m.frozen = m.frozen || m.quiet >= max(m.patience, usualPatience)-elapsed/2
	return m.frozen
}

func (m *motion) revive() {
	m.quiet, m.spell, m.stirredRows, m.stirredColumns, m.frozen = 0, 0, 0, 0, false
}

// refresh notes noise that has not been seen before. A frozen picture shows that once, at its first keyframe.
// Twice at like intervals is a live camera, and tells how far apart its keyframes are.
func (m *motion) refresh() {
	if m.spell >= m.quiet/2 {
		m.patience = min(max(m.patience, min(m.spell, m.quiet)*3/2), maxPatience)
		m.frozen = false
	}
	m.quiet, m.spell, m.stirredRows, m.stirredColumns = 0, m.quiet, 0, 0
}

// remember returns the difference from the most similar picture of the past.
func (m *motion) remember(luma *grid) float32 {
	nearest := float32(255)
	for i := len(m.past) - 1; i >= 0; i-- {
		if nearest = min(nearest, difference(&m.past[i], luma)); nearest <= sameLevel {
			return nearest
		}
	}
	if len(m.past) == remembered {
		m.past = append(m.past[:0], m.past[1:]...)
	}
	m.past = append(m.past, *luma)
	return nearest
}

// moved says whether anything has moved that is not shaped and placed like an on-screen clock.
func (m *motion) moved(now *scene) bool {
	for i, level := range &now.luma {
		if abs(level-m.last[i]) > movementLevel {
			if now.boxed[i] {
				return true
			}
			m.stirredRows |= 1 << (i / columns)
			m.stirredColumns |= 1 << (i % columns)
		}
	}
	const middleRows = (1<<(rows/2) - 1) << (rows / 4)
	return bits.OnesCount64(m.stirredRows) > textRows ||
		m.stirredRows&middleRows != 0 && bits.OnesCount64(m.stirredColumns) > columns/8
}

func difference(a, b *grid) float32 {
	var sums [tiles]float32
	for i := 0; i < cells; i += tileColumns {
		var sum float32
		for j := i; j < i+tileColumns; j++ {
			sum += abs(a[j] - b[j])
		}
		sums[tileAt(i%columns, i/columns)] += sum
	}
	return quantile(sums[:], 0.8) / tileCells
}
