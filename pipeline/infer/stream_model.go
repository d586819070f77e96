package infer

import (
	"cmp"
	"context"
	"sync"
	"sync/atomic"
	"time"
)

// streamLimits bound what a decoupled model keeps for callers that read slowly.
type streamLimits struct {
	open                    int
	streamBytes, modelBytes int64
	// A send that finds no room waits. The request fails after one wait of stall,
	// or when its waits have kept other requests queued for holdUp in all.
	stall, holdUp time.Duration
}

var defaultStreamLimits = streamLimits{
	open: 8192, streamBytes: 64 << 20, modelBytes: 512 << 20, stall: 30 * time.Second, holdUp: 2 * time.Second,
}

// streams follows the requests of a decoupled model, which may last beyond their batch. It is nil for other models.
type streams struct {
	signature signature
	limits    streamLimits
	contended func() bool // whether others may be waiting for what a batch holds
	bytes     atomic.Int64
	sent      atomic.Pointer[time.Time] // the latest response

	mu    sync.Mutex
	open  map[*stream]struct{}
	stats Statistics // the outcomes, which the scheduler cannot know at the end of a batch
}

// newStreams also returns the executor for the scheduler to run.
func newStreams(executor Executor, model signature, contended func() bool) (*streams, Executor) {
	model.sparse, model.loose = true, executor.Describe().Loose
	all := &streams{signature: model, limits: defaultStreamLimits, contended: contended, open: map[*stream]struct{}{}}
	return all, streamingExecutor{executor}
}

func notStreamed(model string) error {
	return Errorf(ErrInvalid, "model '%s' is decoupled, and may give any number of responses; call it on a stream", model)
}

// infer runs the request through the scheduler's own path, and returns after its last response.
func (all *streams) infer(ctx context.Context, request *Request, schedule func(context.Context, *Request) (Tensors, error)) (_ Tensors, err error) {
	s := &stream{owner: all, wanted: append([]string(nil), request.Outputs...), filled: make(chan struct{}, 1)}
	s.ctx, s.cancel = context.WithCancelCause(ctx)
	defer s.cancel(errStreamOver)
	began := time.Now()
	defer func() { all.leave(s, err, time.Since(began)) }()
	if request.Emit == nil {
		return nil, notStreamed(all.signature.name)
	}
	if err := all.enter(s); err != nil {
		return nil, err
	}
	own := *request
	own.Emit, own.stream = s.send, s
	var final Result
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		defer s.seal()
		final.Outputs, final.Err = schedule(s.ctx, &own)
		if request.Executed != nil {
			request.Executed()
		}
		final = s.awaitEnd(final)
		final.Err = cmp.Or(context.Cause(s.ctx), final.Err)
	}()
	if err = s.deliver(ctx, request.Emit, ended); err != nil {
		s.cancel(err)
	}
	<-ended
	for response, found := s.take(); found; response, found = s.take() {
		response.Release()
	}
	if err = cmp.Or(err, final.Err); err != nil {
		final.Outputs.Release()
		return nil, err
	}
	return final.Outputs, nil
}

func (all *streams) enter(s *stream) error {
	all.mu.Lock()
	defer all.mu.Unlock()
	if len(all.open) >= all.limits.open {
		return Errorf(ErrUnavailable, "model '%s' has %d requests open, which is the limit; try again later", all.signature.name, len(all.open))
	}
	all.open[s] = struct{}{}
	return nil
}

func (all *streams) leave(s *stream, err error, took time.Duration) {
	all.mu.Lock()
	defer all.mu.Unlock()
	delete(all.open, s)
	if err != nil {
		all.stats.countFailure(err)
		all.stats.FailTime += took
		return
	}
	all.stats.Succeeded++
	all.stats.RequestTime += took
}

// end cuts every open request short.
func (all *streams) end(cause error) {
	if all == nil {
		return
	}
	all.mu.Lock()
	defer all.mu.Unlock()
	for s := range all.open {
		s.cancel(cause)
	}
}

// amend puts the outcomes of whole requests in the place of those of their batches.
func (all *streams) amend(stats Statistics) Statistics {
	if all == nil {
		return stats
	}
	all.mu.Lock()
	defer all.mu.Unlock()
	own := &all.stats
	stats.Succeeded, stats.Rejected, stats.Cancelled, stats.Invalid = own.Succeeded, own.Rejected, own.Cancelled, own.Invalid
	stats.Failed, stats.TimedOut, stats.RequestTime, stats.FailTime = own.Failed, own.TimedOut, own.RequestTime, own.FailTime
	return stats
}

// silentFor shortens a batch's age to the time since the model last sent a response: one that still sends does not hang.
func (all *streams) silentFor(running time.Duration) time.Duration {
	if all == nil || all.sent.Load() == nil {
		return running
	}
	return min(running, time.Since(*all.sent.Load()))
}

// streamingExecutor tells each stream whether its request goes on after Execute.
type streamingExecutor struct {
	Executor
}

func (e streamingExecutor) Execute(batch []*Request) []Result {
	for _, request := range batch {
		if request.stream == nil { // a row that pads a batch of sequences
			request.Emit = func(response Tensors) error { response.Release(); return nil }
		}
	}
	results := e.Executor.Execute(batch)
	for i := range min(len(results), len(batch)) {
		if s := batch[i].stream; s != nil {
			s.mu.Lock()
			s.later = results[i].Later
			s.mu.Unlock()
		}
	}
	return results
}
