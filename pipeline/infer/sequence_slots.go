package infer

import (
	"cmp"
	"context"
	"slices"
	"time"
)

// sequence is a series of requests, from its start until its slot is free. The sequencer's lock guards it,
// and the methods in this file need that held unless they take it themselves.
type sequence struct {
	id       sequenceID
	instance *sequenceInstance // nil in the backlog
	slot     int
	waiting  []*sequenceJob // oldest first
	running  *sequenceJob
	ended    bool  // it takes no more requests, and goes when it has none left
	begun    bool  // a request has succeeded since its start
	state    state // empty until it has begun
	idleAt   time.Time
	idle     *time.Timer
}

// sequenceInstance is the slots of one instance. They are made as needed, as a config may allow millions.
type sequenceInstance struct {
	slots   []*sequence // nil where free
	free    []int       // those places, ascending
	ready   []*sequence // with a request waiting and none running, by the arrival of that request
	started time.Time   // when its batch began, or zero
	wake    chan struct{}
}

func (in *sequenceInstance) used() int { return len(in.slots) - len(in.free) }

// seat gives the sequence the lowest free slot, so that batches need the least padding.
func (in *sequenceInstance) seat(q *sequence) {
	if len(in.free) == 0 {
		in.free, in.slots = append(in.free, len(in.slots)), append(in.slots, nil)
	}
	q.instance, q.slot, in.free = in, in.free[0], in.free[1:]
	in.slots[q.slot] = q
}

func (in *sequenceInstance) unseat(q *sequence) {
	in.slots[q.slot] = nil
	at, _ := slices.BinarySearch(in.free, q.slot)
	in.free = slices.Insert(in.free, at, q.slot)
}

func (in *sequenceInstance) markReady(q *sequence) {
	at, _ := slices.BinarySearchFunc(in.ready, q, func(a, b *sequence) int { return cmp.Compare(a.waiting[0].order, b.waiting[0].order) })
	in.ready = slices.Insert(in.ready, at, q)
	in.signal()
}

func (in *sequenceInstance) signal() {
	select {
	case in.wake <- struct{}{}:
	default:
	}
}

// sequenceFor returns the sequence that has room for a request, which it opens if need be.
func (s *Sequencer) sequenceFor(ctx context.Context, place Sequence) (*sequence, error) {
	q := s.open[place.id()]
	if err := ctx.Err(); err != nil {
		if q != nil {
			s.drop(q, s.cancelledError(q))
		}
		return nil, err
	}
	var instance *sequenceInstance
	switch {
	case s.closed:
		return nil, s.closedError()
	case q != nil:
		instance = q.instance
	case place.Start:
		instance = s.instanceWithRoom()
	default:
		return nil, Errorf(ErrInvalid, "inference request for sequence %s to model '%s' must specify the START flag on the first request "+
			"of the sequence; one that has ended, or was idle for %s, must start again", place.id(), s.signature.name, s.idleLimit)
	}
	if waiting := *s.waitingAt(instance); waiting >= maxSequenceRequests {
		return nil, Errorf(ErrUnavailable, "Exceeds maximum queue size: %d requests wait for model '%s'; try again later", waiting, s.signature.name)
	}
	if q == nil {
		q = &sequence{id: place.id()}
		s.open[q.id] = q
		if instance != nil {
			instance.seat(q)
		} else {
			s.backlog = append(s.backlog, q)
		}
	}
	return q, nil
}

// instanceWithRoom returns the least busy instance, or nil if all are full.
func (s *Sequencer) instanceWithRoom() *sequenceInstance {
	instance := slices.MinFunc(s.instances, func(a, b *sequenceInstance) int { return a.used() - b.used() })
	if instance.used() == s.policy.slots {
		return nil
	}
	return instance
}

// waitingAt is the count that a request belongs to. The backlog has its own, so that it cannot shut out
// the sequences whose end it waits for.
func (s *Sequencer) waitingAt(instance *sequenceInstance) *int {
	if instance == nil {
		return &s.backlogged
	}
	return &s.slotted
}

func (s *Sequencer) enqueue(j *sequenceJob) {
	q := j.sequence
	q.waiting, q.idleAt = append(q.waiting, j), j.arrived.Add(s.idleLimit)
	*s.waitingAt(q.instance)++
	if j.request.Sequence.End {
		s.end(q)
	}
	if q.instance != nil && q.running == nil && len(q.waiting) == 1 {
		q.instance.markReady(q)
	}
}

// end frees the sequence's id for another.
func (s *Sequencer) end(q *sequence) {
	if !q.ended {
		q.ended = true
		delete(s.open, q.id)
	}
}

// answer counts a failure, and hands the result to a caller that has none yet.
func (s *Sequencer) answer(j *sequenceJob, result Result) {
	if j.answered {
		result.Outputs.Release()
		return
	}
	if result.Err != nil {
		s.stats.countFailure(result.Err)
		s.stats.FailTime += time.Since(j.arrived)
	}
	j.answered = true
	j.done <- result
}

// drop ends a sequence and fails the requests that wait in it. One that is running keeps the slot until it returns.
func (s *Sequencer) drop(q *sequence, err error) {
	s.end(q)
	for _, j := range q.waiting {
		j.request.Inputs.Release()
		s.answer(j, Result{Err: err})
	}
	*s.waitingAt(q.instance) -= len(q.waiting)
	q.waiting = nil
	isDropped := func(other *sequence) bool { return other == q }
	switch {
	case q.instance == nil:
		s.backlog = slices.DeleteFunc(s.backlog, isDropped)
	case q.running == nil:
		q.instance.ready = slices.DeleteFunc(q.instance.ready, isDropped)
		q.instance.signal() // those that are left may now make a batch
		s.vacate(q)
	}
}

// vacate hands a finished sequence's slot to the first in the backlog.
func (s *Sequencer) vacate(q *sequence) {
	if q.idle != nil {
		q.idle.Stop()
	}
	s.setState(q, nil)
	q.instance.unseat(q)
	if len(s.backlog) == 0 {
		return
	}
	next := s.backlog[0]
	s.backlog = slices.Delete(s.backlog, 0, 1)
	s.backlogged -= len(next.waiting)
	s.slotted += len(next.waiting)
	next.idleAt = time.Now().Add(s.idleLimit)
	q.instance.seat(next)
	q.instance.markReady(next)
}

func (s *Sequencer) setState(q *sequence, next state) {
	s.stateBytes += next.size() - q.state.size()
	q.state = next
}

// proceed moves a sequence on, once its running request has returned.
func (s *Sequencer) proceed(q *sequence, now time.Time) {
	q.running = nil
	switch {
	case len(q.waiting) > 0:
		q.instance.markReady(q)
	case q.ended:
		s.vacate(q)
	default:
		if !q.idleAt.After(now) { // the client was waiting for us, not idle
			q.idleAt = now.Add(s.idleLimit)
		}
		if q.idle == nil {
			q.idle = time.AfterFunc(q.idleAt.Sub(now), func() { s.expire(q) })
		} else {
			q.idle.Reset(q.idleAt.Sub(now))
		}
	}
}

func (s *Sequencer) expire(q *sequence) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !q.ended && q.running == nil && len(q.waiting) == 0 && !time.Now().Before(q.idleAt) {
		s.end(q)
		s.vacate(q)
	}
}

// timeOut fails the job's whole sequence, if that still has no slot.
func (s *Sequencer) timeOut(j *sequenceJob) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if q := j.sequence; !j.answered && q.instance == nil {
		s.drop(q, Errorf(errTimedOut, "Request timeout expired: sequence %s found no free slot in model '%s'; start it again later", q.id, s.signature.name))
	}
}

// cancel leaves the job answered.
func (s *Sequencer) cancel(j *sequenceJob, cause error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !j.answered {
		s.answer(j, Result{Err: cause})
		s.drop(j.sequence, s.cancelledError(j.sequence))
	}
}

func (s *Sequencer) cancelledError(q *sequence) error {
	return Errorf(context.Canceled, "sequence %s of model '%s' was cancelled with one of its requests; start it again", q.id, s.signature.name)
}

// dropAll reports false if the sequencer was closed before.
func (s *Sequencer) dropAll() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return false
	}
	s.closed = true
	all := s.backlog
	s.backlog = nil
	for _, instance := range s.instances {
		all = append(all, instance.slots...)
		instance.signal()
	}
	for _, q := range all {
		if q != nil {
			s.drop(q, s.closedError())
		}
	}
	return true
}
