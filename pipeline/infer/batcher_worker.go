package infer

import (
	"fmt"
	"runtime/debug"
	"slices"
	"time"
)

// grantState is what a worker holds from the rate limiter.
type grantState uint8

const (
	noGrant    grantState = iota
	freshGrant            // good for the next batch
	spentGrant            // left from the last one
)

// worker is one instance of the model, and the batch that it runs.
type worker struct {
	id       int
	grant    grantState
	batch    []*job
	requests []*Request
	live     bool
	items    int  // in the batch
	sliced   bool // the batch is the next items of one large request
	// workload is that of an API batch that runs while cameras use the model, and otherwise 0.
	workload float64
}

// work runs one instance's batches until the batcher is closed.
func (b *Batcher) work(w *worker) {
	for b.nextBatch(w) {
		if w.sliced {
			b.runSlice(w)
			continue
		}
		w.requests = w.requests[:0]
		for _, j := range w.batch {
			w.requests = append(w.requests, &j.request)
		}
		for i, result := range b.execute(w.requests) {
			w.batch[i].result = checkResult(result, w.batch[i].answers)
		}
		b.finish(w)
	}
}

// nextBatch waits for a batch and takes it from the queue. It reports false when the batcher is closed.
func (b *Batcher) nextBatch(w *worker) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	for !b.closed {
		var now time.Time
		var wait time.Duration
		if w.batch = w.batch[:0]; !b.queue.empty() {
			now = time.Now()
			w.batch, wait = b.choose(w.batch, now)
		}
		switch {
		case len(w.batch) == 0:
			b.returnGrant(w)
			if wait > 0 {
				b.wakeAfter(wait)
			}
			b.changed.Wait()
		case b.rate != nil && w.grant != freshGrant:
			b.awaitGrant(w)
		default:
			b.take(w, now)
			return true
		}
	}
	b.returnGrant(w)
	if b.workers--; b.workers == 0 {
		b.rate.leave()
		close(b.stopped)
	}
	return false
}

// awaitGrant drops the lock while it waits. The batch stays queued, where it can still grow, time out or be cancelled.
func (b *Batcher) awaitGrant(w *worker) {
	b.mu.Unlock()
	defer b.mu.Lock()
	holding := w.grant == spentGrant
	if w.grant = noGrant; b.rate.acquire(b.closing, holding) {
		w.grant = freshGrant
	}
}

func (b *Batcher) returnGrant(w *worker) {
	if w.grant != noGrant {
		b.rate.release()
		w.grant = noGrant
	}
}

// take moves the chosen batch from the queue to the worker.
func (b *Batcher) take(w *worker, now time.Time) {
	head := w.batch[0]
	w.live, w.items, w.sliced, w.workload = head.request.Live, 0, false, 0
	for _, j := range w.batch {
		b.queue.remove(j)
		j.state = running
		w.items += j.size
	}
	if !w.live {
		b.planSlice(w, now)
	}
	if w.grant == freshGrant {
		w.grant = spentGrant
	}
	b.share.begin(w.live, now)
	b.started[w.id] = now
	if !b.queue.empty() {
		b.changed.Signal()
	}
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
		case result.Err != nil, model.loose, t == nil && model.sparse:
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
