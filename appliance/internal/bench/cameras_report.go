package bench

import (
	"cmp"
	"math"
	"slices"
	"time"

	"gantry/capture"
)

// fewestDue is the frames of each camera that a window must hold for its share to mean anything.
const fewestDue = 5

// account adds up the frames that the cameras received in a window.
type account struct {
	due, received, undelivered, boxes int
	latencies, lateness               []time.Duration
	publishing                        time.Duration
}

func (a *account) add(c *watchedCamera, w *window, options CameraOptions) {
	c.mu.Lock()
	defer c.mu.Unlock()
	arrivals := slices.DeleteFunc(slices.Clone(c.packets), func(t time.Time) bool { return !w.holds(t) })
	a.received += len(arrivals)
	a.lateness = append(a.lateness, lateness(arrivals, period(options.FPS))...)
	var analysed []time.Time
	for _, frame := range c.frames {
		if analysed = append(analysed, frame.received); !w.holds(frame.received) {
			continue
		}
		if frame.delivered.IsZero() {
			a.undelivered++
			continue
		}
		a.latencies = append(a.latencies, frame.delivered.Sub(frame.received))
		a.publishing, a.boxes = a.publishing+frame.delivered.Sub(frame.ready), a.boxes+frame.boxes
	}
	if options.AnalyseFPS < options.FPS {
		// A cap takes the first frame after each of its ticks, which may be a whole frame later.
		a.due += due(analysed, w, options.AnalyseFPS, max(0.5, options.AnalyseFPS/options.FPS))
	} else {
		a.due += due(c.packets, w, options.FPS, 0.5)
	}
}

// due counts the times that a window holds, and those missing from a steady rate, whose ticks may be off by jitter periods.
// It reckons from the last before the window to the first after, so that one which strays over an edge is not missed.
func due(times []time.Time, w *window, rate, jitter float64) int {
	var before, after time.Time
	inside := 0
	for _, t := range times {
		switch {
		case w.holds(t):
			inside++
		case t.Before(w.start) && t.After(before):
			before = t
		case t.After(w.start) && (after.IsZero() || t.Before(after)):
			after = t
		}
	}
	span := cmp.Or(after, w.end).Sub(cmp.Or(before, w.start))
	byClock := min(math.Ceil(span.Seconds()*rate-jitter)-1, math.Ceil(w.length().Seconds()*rate))
	return max(inside, int(byClock))
}

// lateness is how far each arrival lies behind a steady clock, which the most punctual of them sets.
func lateness(arrivals []time.Time, period time.Duration) []time.Duration {
	var late []time.Duration
	var least time.Duration
	for i, t := range arrivals {
		late = append(late, t.Sub(arrivals[0])-time.Duration(i)*period)
		least = min(least, late[i])
	}
	for i := range late {
		late[i] -= least
	}
	return late
}

func (b *Bench) reportSite(s *site, w *window, codec capture.Codec, options CameraOptions) *Report {
	outcome := &Cameras{
		Count: len(s.cameras), Protocol: "rtsp", FPS: options.FPS, AnalyseFPS: options.AnalyseFPS, MQTT: s.relay != nil,
		LimitMs: milliseconds(options.Limit),
	}
	var a account
	var failures Failures
	for _, c := range s.cameras {
		a.add(c, w, options)
		stats := c.loop.Stats()
		failures.add(stats.DecodeErrors, c.name+" could not decode a picture; see the log")
		failures.add(stats.DetectErrors, "detection failed for "+c.name+"; see the log")
		failures.add(stats.Disconnects, c.name+" lost its connection; see the log")
	}
	failures.add(uint64(a.undelivered), "a result did not reach the subscriber through the broker")

	r, delivered, decoded := b.newReport("cameras", w, failures), len(a.latencies), a.received
	if codec == capture.JPEG {
		outcome.Protocol, decoded = "mjpeg", delivered
	}
	r.setResults(summary{
		count: delivered, perSecond: float64(delivered) / w.length().Seconds(),
		boxes: ratio(float64(a.boxes), float64(delivered)), latency: latencyOf(a.latencies),
	})
	b.setDecoders(r, w, codec, uint64(decoded))
	publishing := ratio(milliseconds(a.publishing), float64(delivered))
	// The loop times nothing inside itself, so what came before the ensemble is found by subtraction.
	r.Stages = []Stage{{"decode_and_turn", max(r.Latency.Mean-publishing-w.usage(b.ensemble.Name()).whole, 0)}}
	b.addSteps(r, w)
	if s.relay != nil {
		r.Stages = append(r.Stages, Stage{"publish", publishing})
	}
	r.addRest()

	outcome.Received, outcome.Due, outcome.Share = a.received, a.due, ratio(float64(delivered), float64(a.due))
	outcome.Arrival = latencyOf(a.lateness)
	outcome.Carried = failures.Errors == 0 && outcome.Share >= carriedShare && r.Latency.P99 < outcome.LimitMs
	r.Cameras = outcome
	return r
}
