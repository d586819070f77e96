package infer

import (
	"slices"
	"time"
)

// maxPassedOver bounds the search for requests of one kind among those of others, and so the cost of choosing a batch.
const maxPassedOver = 1024

// policy decides which waiting requests make the next batch, by Triton's rules. Sizes are in batch items.
type policy struct {
	limit     int   // requests are joined up to this size; a larger one runs alone
	preferred []int // ascending, and never empty
	delay     time.Duration
	varying   []TensorInfo // the inputs in which two valid requests can be too unlike to share a batch
}

func newPolicy(config BatcherConfig, model Description) policy {
	p := policy{limit: 1}
	if config.Dynamic && config.MaxBatchSize > 0 {
		p.limit, p.delay = config.MaxBatchSize, config.MaxQueueDelay
	}
	if model.UsefulBatchSize > 0 {
		p.limit = min(p.limit, model.UsefulBatchSize)
	}
	for _, size := range config.PreferredSizes {
		p.preferred = append(p.preferred, min(size, p.limit))
	}
	if len(p.preferred) == 0 {
		p.preferred = []int{p.limit}
	}
	slices.Sort(p.preferred)
	for _, info := range model.Inputs {
		if info.Optional || !info.Ragged && len(info.Shape) > 1 && slices.Contains(info.Shape[1:], -1) {
			p.varying = append(p.varying, info)
		}
	}
	return p
}

// gather appends to an empty slice the batch that starts at head, of up to limit items, and says how long it should
// yet wait for more. That is 0 for a batch to run now.
func (p *policy) gather(q *queue, head *job, limit int, batch []*job, now time.Time) ([]*job, time.Duration) {
	largest, oldest := p.preferred[len(p.preferred)-1], head.arrived
	total, cut, passed, complete := 0, 0, 0, false
	for j := head; j != nil && !complete; j = q.after(j) {
		if j.fused() != head.fused() || j.key != head.key {
			passed++
			complete = passed >= maxPassedOver
			continue
		}
		if j != head && (total+j.size > limit || !j.fused() && !p.alike(j, head)) {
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
		if j.arrived.Before(oldest) {
			oldest = j.arrived
		}
		complete = total >= limit
	}
	wait := p.delay - now.Sub(oldest)
	overdue := p.delay > 0 && wait <= 0
	switch {
	case cut > 0 && !overdue:
		return batch[:cut], 0
	case complete || total >= largest || wait <= 0 || p.delay == 0:
		return batch, 0
	}
	return batch, wait
}

// alike reports whether two requests have the same inputs, with items of the same shape unless they are ragged.
func (p *policy) alike(a, b *job) bool {
	for _, info := range p.varying {
		x, y := a.request.Inputs[info.Name], b.request.Inputs[info.Name]
		if (x == nil) != (y == nil) || x != nil && !info.Ragged && !slices.Equal(x.Shape[1:], y.Shape[1:]) {
			return false
		}
	}
	return true
}

// choose appends the batch to run now to an empty slice, from a queue that is not empty. If it adds none,
// it says when to look again, or gives 0 if only the end of a running batch can change that.
func (b *Batcher) choose(batch []*job, now time.Time) (_ []*job, wait time.Duration) {
	q, camera := &b.queue, b.queue.live.first
	if q.hasAPI() {
		var open bool
		if open, wait = b.share.admitsAPI(camera != nil, now); open {
			if batch, wait = b.gatherAPI(batch, now); wait == 0 {
				return batch, 0
			}
		}
		if camera == nil {
			return batch[:0], wait
		}
	}
	// The cameras' batch does not wait for company while the API wants the model too.
	if batch, wait = b.policy.gather(q, camera, b.policy.limit, batch[:0], now); wait == 0 || q.hasAPI() {
		return batch, 0
	}
	return batch[:0], wait
}

func (b *Batcher) gatherAPI(batch []*job, now time.Time) ([]*job, time.Duration) {
	if j := b.queue.begun.first; j != nil {
		return append(batch, j), 0
	}
	head := b.queue.firstFrom(0)
	return b.policy.gather(&b.queue, head, min(b.policy.limit, b.share.allowance(head, now)), batch, now)
}
