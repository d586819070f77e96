package infer

import (
	"fmt"
	"runtime/debug"
	"slices"
	"time"
)

// work runs one instance's batches until the batcher is closed.
func (b *Batcher) work(worker int) {
	var batch []*job
	var requests []*Request
	for {
		if batch = b.nextBatch(worker, batch[:0]); len(batch) == 0 {
			return
		}
		requests = requests[:0]
		for _, j := range batch {
			requests = append(requests, &j.request)
		}
		results := b.execute(requests)
		for i, j := range batch {
			results[i] = checkResult(results[i], j.answers)
		}
		b.finish(worker, batch, results)
	}
}

// nextBatch waits for a batch and takes it from the queue. It returns none when the batcher is closed.
func (b *Batcher) nextBatch(worker int, batch []*job) []*job {
	b.mu.Lock()
	defer b.mu.Unlock()
	for ; !b.closed; b.changed.Wait() {
		if len(b.queue) == 0 {
			continue
		}
		now := time.Now()
		var wait time.Duration
		if batch, wait = b.policy.choose(b.queue, batch, now); len(batch) == 0 {
			b.wakeAfter(wait)
			continue
		}
		for _, j := range batch {
			j.state = running
		}
		b.queue = slices.DeleteFunc(b.queue, func(j *job) bool { return j.state == running })
		if len(b.queue) > 0 {
			b.changed.Signal()
		}
		b.started[worker] = now
		return batch
	}
	if b.workers--; b.workers == 0 {
		close(b.stopped)
	}
	return nil
}

func (b *Batcher) wakeAfter(wait time.Duration) {
	if b.timer != nil {
		b.timer.Reset(wait)
		return
	}
	b.timer = time.AfterFunc(wait, func() {
		// Without the lock, the signal could come before the worker that set the timer has begun to wait.
		b.mu.Lock()
		defer b.mu.Unlock()
		b.changed.Signal()
	})
}

// execute returns a result for each request, whatever the executor does.
func (b *Batcher) execute(requests []*Request) []Result {
	results, err := b.tryExecute(requests)
	if err == nil && len(results) == len(requests) {
		return results
	}
	if err == nil {
		err = fmt.Errorf("model '%s' gave %d results for %d requests", b.signature.name, len(results), len(requests))
	}
	for _, result := range results {
		result.Outputs.Release()
	}
	return slices.Repeat([]Result{{Err: err}}, len(requests))
}

func (b *Batcher) tryExecute(requests []*Request) (results []Result, err error) {
	defer b.catchPanic(&err)
	return b.executor.Execute(requests), nil
}

// catchPanic must be deferred directly.
func (b *Batcher) catchPanic(err *error) {
	if cause := recover(); cause != nil {
		b.log.Error("model panicked", "model", b.signature.name, "cause", cause, "stack", string(debug.Stack()))
		*err = fmt.Errorf("model '%s' panicked: %v", b.signature.name, cause)
	}
}

// checkResult leaves either all the outputs that the model describes, or an error alone.
func checkResult(result Result, model *signature) Result {
	for name, t := range result.Outputs {
		if t == nil {
			delete(result.Outputs, name)
		}
	}
	for _, info := range model.outputs {
		switch t := result.Outputs[info.Name]; {
		case result.Err != nil:
		case t == nil:
			result.Err = fmt.Errorf("model '%s' gave no output '%s'", model.name, info.Name)
		case t.Type != info.Type || !shapesAgree(info.Shape, t.Shape):
			result.Err = fmt.Errorf("model '%s' gave output '%s' as %s %s, but describes it as %s %s",
				model.name, info.Name, t.Type, formatShape(t.Shape), info.Type, formatShape(info.Shape))
		}
	}
	if result.Err != nil {
		result.Outputs.Release()
		result.Outputs = nil
	}
	return result
}

// finish counts a batch and hands each result to its caller, or drops it if the caller has left.
func (b *Batcher) finish(worker int, batch []*job, results []Result) {
	now := time.Now()
	b.mu.Lock()
	started, succeeded := b.started[worker], b.stats.Succeeded
	b.started[worker] = time.Time{}
	for i, j := range batch {
		if j.state == abandoned {
			continue
		}
		j.state = finished
		if err := results[i].Err; err != nil {
			b.stats.countFailure(err)
		} else {
			b.stats.countSuccess(j.size, started.Sub(j.arrived), now.Sub(started))
		}
	}
	if b.stats.Succeeded > succeeded {
		b.stats.Batches++
	}
	b.mu.Unlock()

	// Neither state can change again before the job is recycled, so the lock is no longer needed.
	for i, j := range batch {
		if j.state == abandoned {
			results[i].Outputs.Release()
			b.recycle(j)
		} else {
			j.done <- results[i]
		}
	}
}
