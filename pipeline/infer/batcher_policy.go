package infer

import (
	"fmt"
	"slices"
	"time"
)

// policy decides which waiting requests make the next batch, by Triton's rules. Sizes are in batch items.
type policy struct {
	limit     int   // requests are joined up to this size; a larger one runs alone
	preferred []int // ascending, and never empty
	delay     time.Duration
}

func newPolicy(config BatcherConfig, usefulSize int) (policy, error) {
	if config.MaxBatchSize < 0 || config.Queue.MaxSize < 0 || config.MaxQueueDelay < 0 {
		return policy{}, fmt.Errorf("max_batch_size %d, max_queue_size %d and queue delay %s cannot be negative",
			config.MaxBatchSize, config.Queue.MaxSize, config.MaxQueueDelay)
	}
	p := policy{limit: 1}
	if config.Dynamic && config.MaxBatchSize > 0 {
		p.limit, p.delay = config.MaxBatchSize, config.MaxQueueDelay
	}
	if usefulSize > 0 {
		p.limit = min(p.limit, usefulSize)
	}
	for _, size := range config.PreferredSizes {
		if size < 1 || size > config.MaxBatchSize {
			return policy{}, fmt.Errorf("preferred_batch_size %d is outside 1 to max_batch_size, which is %d",
				size, config.MaxBatchSize)
		}
		p.preferred = append(p.preferred, min(size, p.limit))
	}
	if len(p.preferred) == 0 {
		p.preferred = []int{p.limit}
	}
	slices.Sort(p.preferred)
	return p, nil
}

// choose appends the batch to run now to an empty slice. If it adds none, it says how long the oldest request may yet wait.
func (p *policy) choose(queue, batch []*job, now time.Time) (chosen []*job, wait time.Duration) {
	oldest, largest := queue[0], p.preferred[len(p.preferred)-1]
	total, cut, complete := 0, 0, false
	for _, j := range queue {
		if j.fused() != oldest.fused() || j.key != oldest.key {
			continue
		}
		if j != oldest && (total+j.size > p.limit || !j.fused() && !sameItemShapes(j, oldest)) {
			complete = true
			break
		}
		if cut == 0 && total+j.size > largest {
			cut = len(batch)
		}
		batch, total = append(batch, j), total+j.size
		if slices.Contains(p.preferred, total) {
			cut = len(batch)
		}
		if total >= p.limit {
			break
		}
	}
	wait = p.delay - now.Sub(oldest.arrived)
	overdue := p.delay > 0 && wait <= 0
	switch {
	case cut > 0 && !overdue:
		return batch[:cut], 0
	case complete || total >= largest || wait <= 0 || p.delay == 0:
		return batch, 0
	}
	return batch[:0], wait
}

func sameItemShapes(a, b *job) bool {
	for name, t := range a.request.Inputs {
		if !slices.Equal(t.Shape[1:], b.request.Inputs[name].Shape[1:]) {
			return false
		}
	}
	return true
}
