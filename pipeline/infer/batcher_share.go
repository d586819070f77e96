package infer

import (
	"math"
	"time"
)

const (
	// liveParts is how many parts of the model's time the cameras may take for each one that the API gets.
	liveParts = 9
	// sliceTime is how long an API batch should take while cameras use the model: well under a frame's period.
	sliceTime = 10 * time.Millisecond
	// liveMemory is how long after their last batch the cameras count as users of the model.
	liveMemory = 5 * time.Minute
	// maxGrace bounds the time for which the model stays free for a camera's next picture.
	maxGrace = 100 * time.Millisecond
)

// liveShare divides a model's time between the cameras and the API. It counts time, since a batch of one may cost
// a thousand times one of the other.
//
// Going first in the queue is not enough for a camera. It sends its next picture only after its last answer, so the
// queue has none at the very moment when an instance falls free, and the API would get every other turn.
type liveShare struct {
	instances               int
	cores                   *Cores // nil unless the model shares them with others
	liveRunning, apiRunning int
	activeUntil             time.Time
	// credit is the time that the API is owed, or below 0 what it has had in advance.
	credit time.Duration
	// Until pressedUntil the cameras need the model's full speed. They may send again until graceUntil.
	pressedUntil, graceUntil time.Time
	// Until restUntil the API has had its share of the cores, should another model's cameras want them.
	restUntil time.Time
	// The nanoseconds that a unit of the API's workload took in its last batch of each kind, or 0 before the first.
	fusedCost, plainCost float64
}

func (s *liveShare) active(now time.Time) bool { return now.Before(s.activeUntil) }

// admitsAPI reports whether the API may start a batch, and if not, when that changes of itself, if it does.
func (s *liveShare) admitsAPI(cameraWaits bool, now time.Time) (bool, time.Duration) {
	switch {
	case s.credit > 0 && s.apiRunning*(liveParts+1) < s.instances:
		return true, 0
	case cameraWaits:
		return false, 0
	case s.liveRunning > 0 && now.Before(s.pressedUntil):
		return false, 0 // instances share the cores or the card, so even a free one would slow the cameras
	case now.Before(s.graceUntil):
		return false, s.graceUntil.Sub(now)
	case (s.apiRunning > 0 || now.Before(s.restUntil)) && s.cores.wanted(s.liveRunning, now):
		if s.apiRunning > 0 {
			return false, recheckCores
		}
		return false, min(s.restUntil.Sub(now), recheckCores)
	}
	return true, 0
}

// allowance is how many items like those of j an API batch may hold.
func (s *liveShare) allowance(j *job, now time.Time) int {
	if !s.active(now) {
		return math.MaxInt
	}
	cost := *s.cost(j.fused())
	if cost == 0 {
		return 1
	}
	return int(min(max(float64(sliceTime)/(cost*j.itemWorkload()), 1), math.MaxInt32))
}

func (s *liveShare) cost(fused bool) *float64 {
	if fused {
		return &s.fusedCost
	}
	return &s.plainCost
}

// itemWorkload is in proportion to the time that one item takes. A fused picture is scaled first, so its size tells nothing.
func (j *job) itemWorkload() float64 {
	if j.fused() {
		return 1
	}
	bytes := 1
	for _, t := range j.request.Inputs {
		bytes += t.Size()
	}
	return float64(bytes) / float64(j.size)
}

func (s *liveShare) begin(live bool, now time.Time) {
	if live {
		s.liveRunning++
		s.cores.beginLive()
		s.activeUntil = now.Add(liveMemory)
	} else {
		s.apiRunning++
	}
}

// endLive notes a cameras' batch, whose first picture was answered after latency.
func (s *liveShare) endLive(now time.Time, took, latency time.Duration, full, apiWaits bool) {
	s.liveRunning--
	earned := max(took/liveParts, 1)
	s.credit += earned
	// The API cannot save up for a burst.
	switch {
	case s.apiRunning > 0:
	case apiWaits:
		s.credit = min(s.credit, earned*time.Duration(s.instances))
	default:
		s.credit = min(s.credit, 0)
	}
	if full || latency >= sliceTime {
		s.pressedUntil = now.Add(4 * max(latency, sliceTime))
	}
	if now.Before(s.pressedUntil) {
		s.graceUntil = now.Add(min(took/4, maxGrace))
	}
	s.cores.endLive(now, s.graceUntil)
}

// endAPI notes an API batch. Time that the cameras did not want leaves a debt of one round of batches at most.
func (s *liveShare) endAPI(now time.Time, took time.Duration, fused bool, workload float64) {
	s.apiRunning--
	s.restUntil = now.Add(liveParts * took)
	s.credit = max(s.credit-took, -took*time.Duration(s.instances))
	if workload > 0 {
		*s.cost(fused) = float64(max(took, 1)) / workload
	}
}
