package infer

import (
	"errors"
	"time"
)

// batchCount enters a batch in the statistics together with the first of its requests to succeed.
type batchCount struct {
	size    int
	counted bool
}

// finish counts a batch and hands each result to its caller, or drops it if the caller has left.
func (b *Batcher) finish(w *worker) {
	now := time.Now()
	b.mu.Lock()
	took := b.endRun(w, now)
	ready, batch := w.batch[:0], batchCount{size: w.items}
	var heldBatch *batchCount // apart from batch, so that only PreserveOrder allocates
	for _, j := range w.batch {
		j.computed += took
		if errors.Is(j.result.Err, ErrDeviceLost) {
			b.stats.DeviceLost = j.result.Err // even if nobody waits for it
		}
		switch {
		case j.state == abandoned:
			ready = append(ready, j)
		case j.place != nil:
			if heldBatch == nil {
				heldBatch = &batchCount{size: w.items}
			}
			j.state, j.batch = held, heldBatch
		default:
			b.count(j, &batch, now)
			ready = append(ready, j)
		}
	}
	b.stats.Last = now
	b.answerInOrder(now)
	b.mu.Unlock()

	// Neither state can change again before the job is recycled, so the lock is no longer needed.
	for _, j := range ready {
		if j.state == abandoned {
			b.discard(j)
		} else {
			j.done <- struct{}{}
		}
	}
}

// endRun marks the instance as free, and returns how long its batch took.
func (b *Batcher) endRun(w *worker, now time.Time) time.Duration {
	took := now.Sub(b.started[w.id])
	b.started[w.id] = time.Time{}
	if w.live {
		b.share.endLive(now, took, now.Sub(w.batch[0].arrived), w.items >= b.policy.limit, b.queue.hasAPI())
	} else {
		b.share.endAPI(now, took, w.batch[0].fused(), w.workload)
	}
	return took
}

// fail answers a job that is neither queued nor running, out of turn. Like the rest below, it needs the lock.
func (b *Batcher) fail(j *job, err error, now time.Time) {
	j.result.Err = err
	b.leaveOrder(j, now)
	b.count(j, nil, now)
	j.done <- struct{}{}
}

// count marks a job as finished, and enters it in the statistics.
func (b *Batcher) count(j *job, batch *batchCount, now time.Time) {
	j.state = finished
	stayed := now.Sub(j.arrived)
	if j.result.Err != nil {
		b.stats.countFailure(j.result.Err)
		b.stats.FailTime += stayed
		return
	}
	b.stats.countSuccess(j.size, stayed-j.computed, j.computed)
	if !batch.counted {
		batch.counted = true
		b.stats.countBatch(batch.size, j.computed)
	}
}

func (b *Batcher) leaveOrder(j *job, now time.Time) {
	if j.place != nil {
		b.order.Remove(j.place)
		j.place = nil
		b.answerInOrder(now)
	}
}

// answerInOrder hands out the held results that no earlier request stands before.
func (b *Batcher) answerInOrder(now time.Time) {
	for b.order != nil && b.order.Len() > 0 {
		j := b.order.Front().Value.(*job)
		if j.state != held {
			return
		}
		b.order.Remove(j.place)
		b.count(j, j.batch, now)
		j.done <- struct{}{}
	}
}
