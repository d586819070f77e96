package infer

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"
)

const (
	defaultMaxQueueSize = 4096
	// closeTimeout is how long Close waits for a running batch. A hung native call never returns.
	closeTimeout = 30 * time.Second
)

// BatcherConfig says how a Batcher queues and joins requests. The zero value runs each request alone.
type BatcherConfig struct {
	// Name is the model's name in messages.
	Name string
	// MaxBatchSize is 0 for a model that has no batch axis.
	MaxBatchSize int
	// Dynamic joins waiting requests into one batch, of up to MaxBatchSize items.
	Dynamic bool
	// MaxQueueDelay is how long a request may wait for others while an instance is free.
	MaxQueueDelay time.Duration
	// PreferredSizes are the batch sizes that run at once. Empty means the largest possible.
	PreferredSizes []int
	// PriorityLevels, unless it is 0, gives the queue levels from 1 to that. DefaultPriority must be one of them.
	PriorityLevels, DefaultPriority uint64
	// Queue is the policy of each level that has none in LevelQueues.
	Queue       QueuePolicy
	LevelQueues map[uint64]QueuePolicy
	// PreserveOrder answers requests in the order of their arrival, whichever instance finishes first.
	PreserveOrder bool
	// Rate, unless nil, makes each batch wait for its resources.
	Rate *RateClaim
	// MaxInstances, unless it is 0, runs fewer batches at once than the executor allows.
	MaxInstances int
	// Inputs and Outputs, unless nil, replace the executor's own: to fix a free size, or to hide an output.
	Inputs, Outputs []TensorInfo
	// Log gets the stack of an executor that panics. Nil means slog's default.
	Log *slog.Logger
}

// QueuePolicy limits one priority level of a queue.
type QueuePolicy struct {
	// MaxSize is how many requests may wait; the next gets ErrUnavailable. 0 means 4096.
	MaxSize int
	// Timeout, unless it is 0, is how long a request may wait.
	Timeout time.Duration
	// AllowOverride lets a request's own Timeout shorten that.
	AllowOverride bool
	// Delay serves a request that is past its timeout after the level's others, where it would get ErrUnavailable.
	Delay bool
}

// Batcher queues the requests for one Executor and runs them in batches.
type Batcher struct {
	signature   signature
	description Description
	executor    Executor
	policy      policy
	maxQueue    int
	log         *slog.Logger
	jobs        sync.Pool
	stopped     chan struct{} // closed when the last worker has ended

	mu      sync.Mutex
	changed sync.Cond   // the queue has changed, its delay is over, or the batcher is closed
	timer   *time.Timer // signals changed when the delay is over
	queue   []*job      // oldest first
	started []time.Time // by worker: when its batch began, or zero
	workers int
	stats   Statistics
	closed  bool
}

// NewBatcher starts a worker for each instance. Unless it fails, the Batcher owns the executor.
func NewBatcher(executor Executor, config BatcherConfig) (*Batcher, error) {
	description := executor.Describe()
	if config.Inputs != nil {
		description.Inputs = config.Inputs
	}
	if config.Outputs != nil {
		description.Outputs = config.Outputs
	}
	description.Instances = max(description.Instances, 1)
	if config.MaxInstances > 0 {
		description.Instances = min(description.Instances, config.MaxInstances)
	}
	policy, err := newPolicy(config, description.UsefulBatchSize)
	if err != nil {
		return nil, err
	}
	b := &Batcher{
		signature:   signature{config.Name, config.MaxBatchSize, description.Inputs, description.Outputs},
		description: description,
		executor:    executor,
		policy:      policy,
		maxQueue:    cmp.Or(config.Queue.MaxSize, defaultMaxQueueSize),
		log:         cmp.Or(config.Log, slog.Default()),
		jobs:        sync.Pool{New: func() any { return newJob() }},
		stopped:     make(chan struct{}),
		started:     make([]time.Time, description.Instances),
		workers:     description.Instances,
	}
	if err := b.signature.checkBatchAxes(); err != nil {
		return nil, err
	}
	b.changed.L = &b.mu
	for worker := range description.Instances {
		go b.work(worker)
	}
	return b, nil
}

// Description is the executor's, with the config applied.
func (b *Batcher) Description() Description { return b.description }

// MaxBatchSize implements Scheduler.
func (b *Batcher) MaxBatchSize() int { return b.signature.maxBatchSize }

// Statistics implements Scheduler. A fused request counts here, and not in the steps on either side.
func (b *Batcher) Statistics() Statistics {
	b.mu.Lock()
	defer b.mu.Unlock()
	stats := b.stats
	stats.Pending = len(b.queue)
	return stats
}

// RunningFor implements Scheduler.
func (b *Batcher) RunningFor() time.Duration {
	b.mu.Lock()
	defer b.mu.Unlock()
	var longest time.Duration
	for _, started := range b.started {
		if !started.IsZero() {
			longest = max(longest, time.Since(started))
		}
	}
	return longest
}

// Infer implements Model.
func (b *Batcher) Infer(ctx context.Context, request *Request) (Tensors, error) {
	size, err := b.signature.checkInputs(request.Inputs)
	if err == nil {
		err = b.signature.checkOutputs(request.Outputs)
	}
	if err != nil {
		return nil, b.refuse(err)
	}
	outputs, err := b.submit(ctx, b.hold(request, size, &b.signature))
	for name, t := range outputs {
		if !hasTensor(b.signature.outputs, name) || len(request.Outputs) > 0 && !slices.Contains(request.Outputs, name) {
			t.Release()
			delete(outputs, name)
		}
	}
	return outputs, err
}

// refuse counts a request that never reached the queue.
func (b *Batcher) refuse(err error) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.stats.countFailure(err)
	return err
}

// submit takes the job over, queues it and waits for its result.
func (b *Batcher) submit(ctx context.Context, j *job) (Tensors, error) {
	if err := b.enqueue(ctx, j); err != nil {
		b.recycle(j)
		return nil, err
	}
	var result Result
	select {
	case result = <-j.done:
	case <-ctx.Done():
		if b.abandon(j) {
			return nil, ctx.Err()
		}
		result = <-j.done
	}
	b.recycle(j)
	return result.Outputs, result.Err
}

func (b *Batcher) enqueue(ctx context.Context, j *job) error {
	err := ctx.Err()
	j.arrived = time.Now()
	b.mu.Lock()
	defer b.mu.Unlock()
	switch {
	case err != nil:
	case b.closed:
		err = b.closedError()
	case len(b.queue) >= b.maxQueue:
		err = Errorf(ErrUnavailable, "Exceeds maximum queue size: %d requests wait for model '%s'; try again later",
			len(b.queue), b.signature.name)
	default:
		j.state = queued
		b.queue = append(b.queue, j)
		b.changed.Signal()
		return nil
	}
	b.stats.countFailure(err)
	return err
}

// abandon gives up on a job and reports true, unless its result is already there.
func (b *Batcher) abandon(j *job) bool {
	b.mu.Lock()
	state := j.state
	switch state {
	case queued:
		at := slices.Index(b.queue, j)
		b.queue = slices.Delete(b.queue, at, at+1)
		b.stats.Cancelled++
		b.changed.Signal() // those that are left may now make a batch
	case running:
		j.state = abandoned
		b.stats.Cancelled++
	}
	b.mu.Unlock()
	if state == queued {
		b.recycle(j)
	}
	return state != finished
}

// Close fails the waiting requests, lets the running ones finish, and closes the executor.
// If a batch is still running after 30 seconds, Close returns an error and leaves the executor open.
func (b *Batcher) Close() error {
	if !b.stopQueue() {
		return nil
	}
	select {
	case <-b.stopped:
		return b.executor.Close()
	case <-time.After(closeTimeout):
		return fmt.Errorf("model '%s' hangs: a batch has run for %s", b.signature.name, b.RunningFor().Round(time.Second))
	}
}

// stopQueue reports false if the queue was stopped before.
func (b *Batcher) stopQueue() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.closed {
		return false
	}
	b.closed = true
	for _, j := range b.queue {
		j.state = finished
		b.stats.Rejected++
		j.done <- Result{Err: b.closedError()}
	}
	b.queue = nil
	if b.timer != nil {
		b.timer.Stop()
	}
	b.changed.Broadcast()
	return true
}

func (b *Batcher) closedError() error {
	return Errorf(ErrUnavailable, "model '%s' is shutting down", b.signature.name)
}
