package infer

import (
	"container/list"
	"context"
	"maps"
	"time"
)

type jobState uint8

const (
	queued jobState = iota
	running
	abandoned // running, and its caller has left: the worker recycles it
	held      // it has run, but an earlier request must be answered first
	finished  // done is signalled, or about to be: the caller recycles it
)

// job is a request's stay in a Batcher. It has its own references to the inputs, so its caller can leave at any time.
type job struct {
	request Request
	done    chan struct{}
	stay
}

// stay is the part of a job that is zeroed for the next request.
type stay struct {
	size        int        // in batch items
	key         any        // of a fused request
	answers     *signature // whose outputs the result must hold
	arrived     time.Time
	computed    time.Duration
	result      Result
	batch       *batchCount // while it is held
	partial     *partial    // once it runs in slices
	indivisible bool

	// The batcher's lock guards the rest.
	state          jobState
	level          *level // while it waits in one
	line           *line
	previous, next *job
	place          *list.Element // in Batcher.order
}

func newJob() *job {
	return &job{request: Request{Inputs: Tensors{}, Parameters: map[string]any{}}, done: make(chan struct{}, 1)}
}

func (j *job) fused() bool { return j.request.Fused != nil }

func (b *Batcher) hold(request *Request, size int, answers *signature) *job {
	j := b.jobs.Get().(*job)
	j.size, j.answers = size, answers
	own := &j.request
	for name, t := range request.Inputs {
		if t != nil {
			own.Inputs[name] = t.Share()
		}
	}
	maps.Copy(own.Parameters, request.Parameters)
	own.ID, own.Priority, own.Timeout, own.Sequence, own.Live = request.ID, request.Priority, request.Timeout, request.Sequence, request.Live
	own.Outputs = append(own.Outputs[:0], request.Outputs...)
	if b.streams != nil {
		own.Emit, own.stream, j.indivisible = request.Emit, request.stream, true
	}
	return j
}

func (b *Batcher) recycle(j *job) {
	j.request.Inputs.Release()
	clear(j.request.Inputs)
	clear(j.request.Parameters)
	j.request.Fused, j.stay = nil, stay{}
	j.request.Emit, j.request.ctx, j.request.stream = nil, nil, nil
	b.jobs.Put(j)
}

// discard recycles a job whose result nobody wants.
func (b *Batcher) discard(j *job) {
	j.result.Outputs.Release()
	b.recycle(j)
}

// submit takes the job over, queues it and waits for its result.
func (b *Batcher) submit(ctx context.Context, j *job) (Tensors, error) {
	j.request.ctx = ctx
	timeout, err := b.enqueue(ctx, j)
	if err != nil {
		b.recycle(j)
		return nil, err
	}
	var expired <-chan time.Time
	if timeout > 0 {
		timer := time.NewTimer(timeout)
		defer timer.Stop()
		expired = timer.C
	}
	for cancelled := ctx.Done(); ; {
		select {
		case <-j.done:
			result := j.result
			b.recycle(j)
			return result.Outputs, result.Err
		case <-expired:
			b.expire(j, timeout)
		case <-cancelled:
			if b.abandon(j) {
				return nil, ctx.Err()
			}
			cancelled = nil
		}
	}
}

// enqueue returns how long the job may wait, or 0 for no limit.
func (b *Batcher) enqueue(ctx context.Context, j *job) (timeout time.Duration, err error) {
	err = ctx.Err()
	j.arrived = time.Now()
	b.mu.Lock()
	defer b.mu.Unlock()
	switch {
	case err != nil:
	case b.closed:
		err = b.closedError()
	default:
		timeout, err = b.queue.add(j)
	}
	if err != nil {
		b.stats.countFailure(err)
		return 0, err
	}
	if b.order != nil && !j.request.Live {
		j.place = b.order.PushBack(j)
	}
	b.changed.Signal()
	return timeout, nil
}

// expire applies the level's timeout action, unless the job has begun to run.
func (b *Batcher) expire(j *job, timeout time.Duration) {
	b.mu.Lock()
	defer b.mu.Unlock()
	switch {
	case j.level == nil:
		return
	case j.level.policy.Delay:
		j.level.postpone(j)
	default:
		b.queue.remove(j)
		b.fail(j, Errorf(errTimedOut, "Request timeout expired: it waited %s for model '%s'; try again later",
			timeout, b.signature.name), time.Now())
	}
	b.changed.Signal() // those that are left may now make a batch
}

// abandon gives up on a job and reports true, unless its result is already there.
func (b *Batcher) abandon(j *job) bool {
	now := time.Now()
	b.mu.Lock()
	state := j.state
	if state != finished {
		j.state = abandoned
		b.stats.Cancelled++
		b.stats.FailTime += now.Sub(j.arrived)
		b.leaveOrder(j, now)
	}
	if state == queued {
		b.queue.remove(j)
		b.changed.Signal()
	}
	b.mu.Unlock()
	if state == queued || state == held {
		b.discard(j)
	}
	return state != finished
}
