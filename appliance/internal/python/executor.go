package python

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"

	"gantry/pipeline/infer"
	"gantry/pipeline/tensor"
)

const (
	// longestBatch keeps the wait for an instance, and then the model's time limit, clear of the service's watchdog.
	longestBatch = infer.HangLimit - 10*time.Second
	// A batch waits for a restart that begins within soonEnough, and otherwise fails at once.
	soonEnough = 2 * time.Second
)

// executor runs one version of a model.
type executor struct {
	spec        infer.Spec
	timeout     time.Duration
	pool        *tensor.Pool
	log         *slog.Logger
	environment *environment
	instances   []*instance

	life                 context.Context
	end                  context.CancelFunc
	supervisors, streams sync.WaitGroup
	running              sync.RWMutex // read-locked by each batch
	closing              sync.Once

	mu      sync.Mutex
	changed chan struct{} // closed and replaced when an instance changes
	turn    int           // the instance to try first, so that work and warm-up reach them all
}

// Describe implements infer.Executor.
func (e *executor) Describe() infer.Description {
	return infer.Description{
		Inputs: e.spec.Inputs, Outputs: e.spec.Outputs, Instances: len(e.instances), Placed: true, Decoupled: e.spec.Decoupled, Loose: true,
	}
}

func (e *executor) outputNames() (names []string) {
	for _, info := range e.spec.Outputs {
		names = append(names, info.Name)
	}
	return names
}

// Execute implements infer.Executor.
func (e *executor) Execute(batch []*infer.Request) []infer.Result {
	e.running.RLock()
	defer e.running.RUnlock()
	overdue := time.Now().Add(longestBatch)
	in, s, err := e.acquire(batch[0].Instance)
	if err != nil {
		return slices.Repeat([]infer.Result{{Err: err}}, len(batch))
	}
	results := make([]infer.Result, len(batch))
	var rows []int
	var taken []*infer.Request
	for i, request := range batch {
		if results[i].Err = in.admit(request); results[i].Err == nil {
			rows, taken = append(rows, i), append(taken, request)
		}
	}
	raised, served := false, false
	if len(taken) > 0 {
		var answers []infer.Result
		answers, raised = s.execute(taken, overdue)
		for i, answer := range answers {
			results[rows[i]], served = answer, served || answer.Err == nil
		}
	}
	// A restart would take the state of other sequences, or the responses of other streams, with it.
	e.release(in, s, served && !raised, raised && batch[0].Instance == 0 && s.idle())
	return results
}

// acquire takes a running instance: the one of that number, or any for 0.
func (e *executor) acquire(number int) (*instance, *session, error) {
	candidates := e.instances
	if number > 0 {
		candidates = e.instances[number-1 : number]
	}
	patience := time.NewTimer(longestBatch - e.timeout)
	defer patience.Stop()
	for e.life.Err() == nil {
		e.mu.Lock()
		changed, hopeless := e.changed, 0
		var failure error
		for i := range candidates {
			in := candidates[(e.turn+i)%len(candidates)]
			if s := in.session; s != nil && !in.busy && !s.gone() {
				in.busy, e.turn = true, (e.turn+i+1)%len(e.instances)
				e.mu.Unlock()
				return in, s, nil
			}
			if in.failure != nil {
				hopeless, failure = hopeless+1, in.failure
			}
		}
		e.mu.Unlock()
		if hopeless == len(candidates) {
			return nil, nil, infer.Errorf(infer.ErrUnavailable, "model '%s' is down, and will be started again; its last failure: %s", e.spec.Name, failure.Error())
		}
		select {
		case <-changed:
		case <-e.life.Done():
		case <-patience.C:
			return nil, nil, infer.Errorf(infer.ErrUnavailable, "model '%s' is starting again; try later", e.spec.Name)
		}
	}
	return nil, nil, infer.Errorf(infer.ErrUnavailable, "model '%s' is shutting down", e.spec.Name)
}

// release frees an instance. With renew it gets a new process, unless it is too early for that.
func (e *executor) release(in *instance, s *session, served, renew bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	in.busy = false
	if in.session == s && !s.gone() {
		in.served = in.served || served
		if renew && time.Now().After(in.renewable) {
			in.session = nil
			close(in.retire)
		}
	}
	e.announce()
}

// announce needs the lock.
func (e *executor) announce() {
	close(e.changed)
	e.changed = make(chan struct{})
}

// Close implements infer.Executor. It may be called while batches run, which then fail, and more than once.
func (e *executor) Close() (err error) {
	e.closing.Do(func() {
		e.end()
		e.supervisors.Wait()
		e.running.Lock()
		defer e.running.Unlock()
		e.streams.Wait()
		err = e.environment.close()
	})
	return err
}
