package infer

import (
	"cmp"
	"container/list"
	"context"
	"fmt"
	"log/slog"
	"sync"
	"time"
)

// closeTimeout is how long Close waits for a running batch. A hung native call never returns.
const closeTimeout = 30 * time.Second

// Batcher queues the requests for one Executor and runs them in batches.
type Batcher struct {
	signature   signature
	description Description
	executor    Executor
	policy      policy
	rate        *claimant // nil without a rate limit
	streams     *streams  // nil unless the model is decoupled
	log         *slog.Logger
	jobs        sync.Pool
	closing     chan struct{}
	stopped     chan struct{} // closed when the last worker has ended

	mu      sync.Mutex
	changed sync.Cond   // the queue has changed, its delay is over, or the batcher is closed
	timer   *time.Timer // signals changed when a wait is over
	queue   queue
	share   liveShare
	order   *list.List  // for PreserveOrder, else nil: the jobs yet to be answered, oldest first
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
	if err := config.check(); err != nil {
		return nil, err
	}
	b := &Batcher{
		signature:   signature{config.Name, config.MaxBatchSize, description.Inputs, description.Outputs, description.Decoupled, description.Loose},
		description: description,
		executor:    executor,
		policy:      newPolicy(config, description),
		queue:       newQueue(config),
		share:       liveShare{instances: description.Instances, cores: description.Cores},
		closing:     make(chan struct{}),
		log:         cmp.Or(config.Log, slog.Default()),
		jobs:        sync.Pool{New: func() any { return newJob() }},
		stopped:     make(chan struct{}),
		started:     make([]time.Time, description.Instances),
		workers:     description.Instances,
	}
	if err := b.signature.checkBatchAxes(); err != nil {
		return nil, err
	}
	var err error
	if b.rate, err = config.Rate.join(); err != nil {
		return nil, err
	}
	if config.PreserveOrder {
		b.order = list.New()
	}
	if description.Decoupled {
		b.streams, b.executor = newStreams(executor, b.signature, b.contended)
	}
	b.changed.L = &b.mu
	for id := range description.Instances {
		go b.work(&worker{id: id})
	}
	return b, nil
}

// Description is the executor's, with the config applied.
func (b *Batcher) Description() Description { return b.description }

// MaxBatchSize implements Scheduler.
func (b *Batcher) MaxBatchSize() int { return b.signature.maxBatchSize }

// Statistics implements Scheduler. A fused request is timed here. Unless it is Live, the steps on either side count it too.
func (b *Batcher) Statistics() Statistics {
	b.mu.Lock()
	defer b.mu.Unlock()
	stats := b.stats.snapshot()
	stats.Pending = b.queue.live.length + b.queue.waiting
	return b.streams.amend(stats)
}

// contended takes a rate limiter's resources as wanted, since the models that share them do not queue here.
func (b *Batcher) contended() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.rate != nil || !b.queue.empty()
}

// RunningFor implements Scheduler.
func (b *Batcher) RunningFor() time.Duration {
	if own := b.description.RunningFor; own != nil {
		return own()
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	var longest time.Duration
	for _, started := range b.started {
		if !started.IsZero() {
			longest = max(longest, time.Since(started))
		}
	}
	return b.streams.silentFor(longest)
}

// Infer implements Model.
func (b *Batcher) Infer(ctx context.Context, request *Request) (Tensors, error) {
	if b.streams != nil {
		return b.streams.infer(ctx, request, b.infer)
	}
	return b.infer(ctx, request)
}

func (b *Batcher) infer(ctx context.Context, request *Request) (Tensors, error) {
	size, err := b.signature.checkInputs(request.Inputs)
	if err == nil {
		err = b.signature.checkOutputs(request.Outputs)
	}
	if err != nil {
		return nil, b.refuse(err)
	}
	outputs, err := b.submit(ctx, b.hold(request, size, &b.signature))
	b.signature.dropUnwanted(outputs, request.Outputs)
	return outputs, err
}

// refuse counts a request that never reached the queue.
func (b *Batcher) refuse(err error) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.stats.countFailure(err)
	return err
}

// Close fails the waiting requests, lets the running ones finish, and closes the executor.
// The requests of a decoupled model, which may have no end, fail too.
// If a batch is still running after 30 seconds, Close returns an error and leaves the executor open.
func (b *Batcher) Close() error {
	if !b.stopQueue() {
		return nil
	}
	b.streams.end(b.closedError())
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
	close(b.closing)
	now := time.Now()
	for j := b.queue.any(); j != nil; j = b.queue.any() {
		b.queue.remove(j)
		b.fail(j, b.closedError(), now)
	}
	if b.timer != nil {
		b.timer.Stop()
	}
	b.changed.Broadcast()
	return true
}

func (b *Batcher) closedError() error {
	return Errorf(ErrUnavailable, "model '%s' is shutting down", b.signature.name)
}
