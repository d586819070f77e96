package infer

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"
)

// Sequencer runs the requests of each sequence in the order of their arrival, one at a time and on one instance,
// and carries the sequence's state from each to the next.
type Sequencer struct {
	signature   signature // as clients see the model
	answers     signature // whose outputs a result must hold: the clients' and the states'
	description Description
	executor    Executor
	policy      sequencePolicy
	controls    []control
	states      []stateTensor
	idleLimit   time.Duration
	maxState    int64    // bytes
	streams     *streams // nil unless the model is decoupled
	log         *slog.Logger
	stopped     chan struct{} // closed when the last worker has ended

	mu         sync.Mutex
	instances  []*sequenceInstance
	open       map[sequenceID]*sequence // those that take more requests
	backlog    []*sequence              // without a slot, oldest first
	backlogged int                      // requests that wait in those
	slotted    int                      // requests that wait in the others
	arrivals   uint64
	stateBytes int64
	workers    int
	stats      Statistics
	closed     bool
}

// sequenceJob is a request's stay in a Sequencer. It has its own references to the inputs, so its caller can leave at any time.
type sequenceJob struct {
	request  Request
	sequence *sequence
	order    uint64 // of arrival
	arrived  time.Time
	done     chan Result
	answered bool // guarded by the sequencer's lock
}

// NewSequencer starts a worker for each instance. Unless it fails, the Sequencer owns the executor.
func NewSequencer(executor Executor, config SequenceConfig) (*Sequencer, error) {
	if err := config.check(); err != nil {
		return nil, err
	}
	config.MaxStateBytes = cmp.Or(config.MaxStateBytes, defaultMaxStateBytes)
	own := executor.Describe()
	s := &Sequencer{
		description: own,
		policy:      newSequencePolicy(&config, own.UsefulBatchSize),
		idleLimit:   cmp.Or(config.IdleLimit, defaultIdleLimit),
		maxState:    config.MaxStateBytes,
		log:         cmp.Or(config.Log, slog.Default()),
		stopped:     make(chan struct{}),
		open:        map[sequenceID]*sequence{},
		workers:     max(own.Instances, 1),
	}
	if err := s.describeTensors(&config, own); err != nil {
		return nil, err
	}
	if own.Decoupled {
		s.streams, executor = newStreams(executor, s.signature, func() bool { return config.Rate != nil || s.Statistics().Pending > 0 })
	}
	var err error
	if s.executor, err = limited(executor, config.Rate); err != nil {
		return nil, err
	}
	if config.MaxInstances > 0 {
		s.workers = min(s.workers, config.MaxInstances)
	}
	s.description.Instances = s.workers
	for range s.workers {
		s.instances = append(s.instances, &sequenceInstance{wake: make(chan struct{}, 1)})
	}
	for _, instance := range s.instances {
		go s.work(instance)
	}
	return s, nil
}

func (s *Sequencer) describeTensors(config *SequenceConfig, own Description) (err error) {
	if s.description.Inputs, s.description.Outputs, err = config.clientTensors(own); err != nil {
		return err
	}
	if own.Decoupled && len(config.States) > 0 {
		return fmt.Errorf("state input_name '%s' needs one response to each request; let a decoupled model keep its state itself", config.States[0].Input)
	}
	if s.controls, err = newControls(config, own); err != nil {
		return err
	}
	if s.states, err = newStateTensors(config, own); err != nil {
		return err
	}
	s.signature = signature{name: config.Name, maxBatchSize: config.MaxBatchSize, inputs: s.description.Inputs, outputs: s.description.Outputs}
	s.answers = signature{name: config.Name, outputs: slices.Clone(s.description.Outputs), sparse: own.Decoupled, loose: own.Loose}
	for _, state := range s.states {
		s.answers.outputs = append(s.answers.outputs, state.output)
	}
	return s.signature.checkBatchAxes()
}

// Description is the executor's, with only the tensors that clients see.
func (s *Sequencer) Description() Description { return s.description }

// MaxBatchSize implements Scheduler.
func (s *Sequencer) MaxBatchSize() int { return s.signature.maxBatchSize }

// Statistics implements Scheduler. Padded rows are not counted.
func (s *Sequencer) Statistics() Statistics {
	s.mu.Lock()
	defer s.mu.Unlock()
	stats := s.stats.snapshot()
	stats.Pending = s.backlogged + s.slotted
	return s.streams.amend(stats)
}

// RunningFor implements Scheduler.
func (s *Sequencer) RunningFor() time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()
	var longest time.Duration
	for _, instance := range s.instances {
		if !instance.started.IsZero() {
			longest = max(longest, time.Since(instance.started))
		}
	}
	return s.streams.silentFor(longest)
}

// OpenSequences counts the sequences that have a slot or wait for one.
func (s *Sequencer) OpenSequences() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	count := len(s.backlog)
	for _, instance := range s.instances {
		count += instance.used()
	}
	return count
}

// Infer implements Model. A request that fails leaves its sequence as it was. One that is cancelled ends it,
// as its caller cannot know whether the state has moved on.
func (s *Sequencer) Infer(ctx context.Context, request *Request) (Tensors, error) {
	if s.streams != nil {
		return s.streams.infer(ctx, request, s.infer)
	}
	return s.infer(ctx, request)
}

func (s *Sequencer) infer(ctx context.Context, request *Request) (Tensors, error) {
	j, err := s.admit(ctx, request)
	if err != nil {
		return nil, err
	}
	result := s.await(ctx, j, request.Timeout)
	s.signature.dropUnwanted(result.Outputs, request.Outputs)
	return result.Outputs, result.Err
}

func (s *Sequencer) admit(ctx context.Context, request *Request) (*sequenceJob, error) {
	err := s.check(request)
	s.mu.Lock()
	defer s.mu.Unlock()
	var q *sequence
	if err == nil {
		q, err = s.sequenceFor(ctx, request.Sequence)
	}
	if err != nil {
		s.stats.countFailure(err)
		return nil, err
	}
	s.arrivals++
	j := &sequenceJob{request: *request, sequence: q, order: s.arrivals, arrived: time.Now(), done: make(chan Result, 1)}
	j.request.Inputs, j.request.Outputs, j.request.Parameters = Tensors{}, slices.Clone(request.Outputs), maps.Clone(request.Parameters)
	if j.request.ctx = ctx; s.streams == nil {
		j.request.Emit, j.request.stream = nil, nil
	}
	for name, t := range request.Inputs {
		if t != nil {
			j.request.Inputs[name] = t.Share()
		}
	}
	s.enqueue(j)
	return j, nil
}

func (s *Sequencer) check(request *Request) error {
	size, err := s.signature.checkInputs(request.Inputs)
	name, id := s.signature.name, request.Sequence.id()
	switch {
	case err != nil:
		return err
	case size > 1:
		return Errorf(ErrInvalid, "inference request to model '%s' must specify batch-size 1, as it is part of a sequence; got %d", name, size)
	case id.none():
		return Errorf(ErrInvalid, "inference request to model '%s' must specify a non-zero or non-empty correlation ID; set sequence_id", name)
	case len(id.text) > maxSequenceText:
		return Errorf(ErrInvalid, "sequence_id has %d bytes, and may have %d", len(id.text), maxSequenceText)
	}
	for i := range s.controls {
		if err := s.controls[i].checkID(name, id); err != nil {
			return err
		}
	}
	return s.signature.checkOutputs(request.Outputs)
}

func (s *Sequencer) await(ctx context.Context, j *sequenceJob, timeout time.Duration) Result {
	var expired <-chan time.Time
	if timeout > 0 {
		timer := time.NewTimer(timeout)
		defer timer.Stop()
		expired = timer.C
	}
	for {
		select {
		case result := <-j.done:
			return result
		case <-expired:
			s.timeOut(j)
		case <-ctx.Done():
			s.cancel(j, ctx.Err())
			return <-j.done
		}
	}
}

// Close fails the waiting requests, lets the running ones finish, forgets every sequence, and closes the executor.
// If a batch is still running after 30 seconds, Close returns an error and leaves the executor open.
func (s *Sequencer) Close() error {
	if !s.dropAll() {
		return nil
	}
	s.streams.end(s.closedError())
	select {
	case <-s.stopped:
		return s.executor.Close()
	case <-time.After(closeTimeout):
		return fmt.Errorf("model '%s' hangs: a batch has run for %s", s.signature.name, s.RunningFor().Round(time.Second))
	}
}

func (s *Sequencer) closedError() error {
	return Errorf(ErrUnavailable, "model '%s' is shutting down", s.signature.name)
}
