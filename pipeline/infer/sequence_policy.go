package infer

import (
	"slices"
	"time"
)

// sequencePolicy decides which of an instance's ready sequences make its next batch.
type sequencePolicy struct {
	oldest     bool
	slots      int   // of each instance
	limit      int   // requests in a batch
	preferred  []int // ascending, and never empty
	minSlotUse float32
	delay      time.Duration
}

func newSequencePolicy(config *SequenceConfig, usefulSize int) sequencePolicy {
	rows := max(config.MaxBatchSize, 1)
	p := sequencePolicy{oldest: config.Oldest, slots: rows, limit: rows, minSlotUse: float32(config.MinSlotUse), delay: config.MaxQueueDelay}
	if p.oldest && config.Candidates > 0 {
		p.slots = config.Candidates
	}
	// A batch has one request of each sequence, so it is no use to wait for more than there are slots.
	p.limit = min(p.limit, p.slots)
	if p.oldest && usefulSize > 0 {
		p.limit = min(p.limit, usefulSize)
	}
	for _, size := range config.PreferredSizes {
		p.preferred = append(p.preferred, min(size, p.limit))
	}
	if len(p.preferred) == 0 {
		p.preferred = []int{p.limit}
	}
	slices.Sort(p.preferred)
	return p
}

// choose returns the sequences to run now, or none and how long the oldest may yet wait.
// joins says whether a sequence's next request can share a batch with the oldest's.
func (p *sequencePolicy) choose(ready []*sequence, joins func(*sequence) bool, now time.Time) ([]*sequence, time.Duration) {
	batch, stopped := []*sequence{ready[0]}, false
	for _, q := range ready[1:] {
		if len(batch) < p.limit && joins(q) {
			batch = append(batch, q)
		} else if stopped = p.oldest; stopped {
			break
		}
	}
	wait := p.delay - now.Sub(ready[0].waiting[0].arrived)
	if !p.oldest {
		// float32, as the config's 0.3 is a little more than 3 of 10 in float64.
		if wait > 0 && float32(len(batch))/float32(p.slots) < p.minSlotUse {
			return nil, wait
		}
		return batch, 0
	}
	if p.delay > 0 && wait <= 0 {
		return batch, 0
	}
	for _, size := range slices.Backward(p.preferred) {
		if size <= len(batch) {
			return batch[:size], 0
		}
	}
	if stopped || wait <= 0 {
		return batch, 0
	}
	return nil, wait
}

// canJoin reports whether the next requests of two sequences have the same inputs and shapes, their states included.
func (s *Sequencer) canJoin(a, b *sequence) bool {
	for _, info := range s.signature.inputs {
		x, y := a.waiting[0].request.Inputs[info.Name], b.waiting[0].request.Inputs[info.Name]
		if (x == nil) != (y == nil) || x != nil && !info.Ragged && !slices.Equal(x.Shape, y.Shape) {
			return false
		}
	}
	for i := range s.states {
		if !slices.Equal(s.stateFor(a, a.waiting[0], i).Shape, s.stateFor(b, b.waiting[0], i).Shape) {
			return false
		}
	}
	return true
}
