package overview

import (
	"context"
	"sync"
	"time"

	"gantry/appliance/internal/box"
	"gantry/pipeline"
)

const (
	samplePeriod = time.Second
	// samplesKept makes a rate cover the last 5 to 6 seconds.
	samplesKept = 6
	// cardPeriod is the time between readings of the GPUs.
	cardPeriod = 2 * time.Second
)

// Meter keeps the last seconds of each camera's counters, and the GPUs' newest readings. The zero value is ready to Run.
type Meter struct {
	mu      sync.Mutex
	samples map[string][]sample
	cards   []box.Card
}

type sample struct {
	at                 time.Time
	received, analysed uint64
}

// precedes is false for a sample of an earlier loop of the same name, whose counters were higher.
func (s sample) precedes(stats pipeline.Stats) bool {
	return s.received <= stats.Received && s.analysed <= stats.Analysed
}

// Run measures until ctx ends.
func (m *Meter) Run(ctx context.Context, cameras func() map[string]Running) {
	var reading sync.WaitGroup
	defer reading.Wait()
	cards := box.NewCards()
	reading.Go(func() {
		every(ctx, cardPeriod, func() {
			read := cards.Read()
			m.mu.Lock()
			defer m.mu.Unlock()
			m.cards = read
		})
	})
	every(ctx, samplePeriod, func() { m.sample(cameras(), time.Now()) })
}

func every(ctx context.Context, period time.Duration, do func()) {
	ticker := time.NewTicker(period)
	defer ticker.Stop()
	for ctx.Err() == nil {
		do()
		select {
		case <-ctx.Done():
		case <-ticker.C:
		}
	}
}

func (m *Meter) sample(cameras map[string]Running, now time.Time) {
	samples := make(map[string][]sample, len(cameras))
	m.mu.Lock()
	defer m.mu.Unlock()
	for name, camera := range cameras {
		stats, kept := camera.Stats(), m.samples[name]
		if len(kept) > 0 && !kept[len(kept)-1].precedes(stats) {
			kept = nil
		}
		samples[name] = append(kept[max(0, len(kept)+1-samplesKept):], sample{now, stats.Received, stats.Analysed})
	}
	m.samples = samples
}

// rates are nil until the camera has been watched for a while.
func (m *Meter) rates(camera string, stats pipeline.Stats, now time.Time) (received, analysed *float64) {
	if m == nil {
		return nil, nil
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	kept := m.samples[camera]
	if len(kept) == 0 || now.Sub(kept[0].at) < samplePeriod || !kept[len(kept)-1].precedes(stats) {
		return nil, nil
	}
	seconds := now.Sub(kept[0].at).Seconds()
	return new(rounded(float64(stats.Received-kept[0].received) / seconds)), new(rounded(float64(stats.Analysed-kept[0].analysed) / seconds))
}

func (m *Meter) newestCards() []box.Card {
	if m == nil {
		return nil
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.cards
}
