package bench

import (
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
	analysed := 0
	for _, frame := range c.frames {
		if !w.holds(frame.received) {
			continue
		}
		if analysed++; frame.delivered.IsZero() {
			a.undelivered++
			continue
		}
		a.latencies = append(a.latencies, frame.delivered.Sub(frame.received))
		a.publishing, a.boxes = a.publishing+frame.delivered.Sub(frame.ready), a.boxes+frame.boxes
	}
	// By its clock a camera sent at least this many, wherever the window's edges fell. So what never arrived is due too.
	byClock := int(math.Ceil(w.length().Seconds()*options.AnalyseFPS)) - 1
	if options.AnalyseFPS < options.FPS {
		a.due += max(byClock, analysed)
	} else {
		a.due += max(byClock, len(arrivals))
	}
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
	r.addRest("other")

	outcome.Received, outcome.Due, outcome.Share = a.received, a.due, ratio(float64(delivered), float64(a.due))
	outcome.Arrival = latencyOf(a.lateness)
	outcome.Carried = failures.Errors == 0 && outcome.Share >= carriedShare && r.Latency.P99 < outcome.LimitMs
	r.Cameras = outcome
	return r
}
