package infer

import (
	"fmt"
	"runtime/debug"
	"slices"
	"time"

	"gantry/pipeline/tensor"
)

// work runs one instance's batches until the sequencer is closed.
func (s *Sequencer) work(instance *sequenceInstance) {
	for {
		batch, wait, closed := s.nextBatch(instance)
		switch {
		case closed:
			return
		case len(batch) > 0:
			s.run(instance, batch)
		case wait > 0:
			select {
			case <-instance.wake:
			case <-time.After(wait):
			}
		default:
			<-instance.wake
		}
	}
}

// nextBatch takes the requests that should run now. If there are none, it says how long to wait, or 0 for a signal.
func (s *Sequencer) nextBatch(instance *sequenceInstance) (batch []*sequenceJob, wait time.Duration, closed bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		if s.workers--; s.workers == 0 {
			close(s.stopped)
		}
		return nil, 0, true
	}
	if len(instance.ready) == 0 {
		return nil, 0, false
	}
	now := time.Now()
	chosen, wait := s.policy.choose(instance.ready, func(q *sequence) bool { return s.canJoin(instance.ready[0], q) }, now)
	for _, q := range chosen {
		batch = append(batch, s.take(q))
		instance.started = now
	}
	instance.ready = slices.DeleteFunc(instance.ready, func(q *sequence) bool { return q.running != nil })
	return batch, wait, false
}

// take makes a sequence's next request its running one, and gives it the state.
func (s *Sequencer) take(q *sequence) *sequenceJob {
	j := q.waiting[0]
	q.running, q.waiting = j, slices.Delete(q.waiting, 0, 1)
	s.slotted--
	if j.request.Sequence.Start {
		q.begun = false
		s.setState(q, nil)
	}
	// A model that resets itself on START must still see one, if the request that had it failed.
	j.request.Sequence.Start = !q.begun
	for i, state := range s.states {
		j.request.Inputs[state.input] = s.stateFor(q, j, i).Share()
	}
	return j
}

func (s *Sequencer) stateFor(q *sequence, j *sequenceJob, i int) *tensor.Tensor {
	if !q.begun || j.request.Sequence.Start {
		return s.states[i].initial
	}
	return q.state[i]
}

func (s *Sequencer) run(instance *sequenceInstance, batch []*sequenceJob) {
	rows, rowOf := s.arrange(batch)
	for _, row := range rows {
		row.Instance = slices.Index(s.instances, instance) + 1
	}
	all, err := s.execute(rows, batch[0].request.Inputs)
	for _, row := range rows {
		row.Inputs.Release()
	}
	results, states := make([]Result, len(batch)), make([]state, len(batch))
	for i, j := range batch {
		if results[i].Err = err; err != nil {
			continue
		}
		results[i], all[rowOf[i]] = checkResult(all[rowOf[i]], &s.answers), Result{}
		if results[i].Err == nil && !j.request.Sequence.End {
			states[i], results[i].Err = s.copyState(results[i].Outputs)
		}
	}
	for _, unwanted := range all {
		checkResult(unwanted, &signature{}).Outputs.Release()
	}
	s.finish(instance, batch, results, states)
}

// arrange returns the batch's rows, and the row of each job. A padded row has no inputs yet.
func (s *Sequencer) arrange(batch []*sequenceJob) (rows []*Request, rowOf []int) {
	for row, j := range batch {
		if !s.policy.oldest {
			row = j.sequence.slot
		}
		for len(rows) <= row {
			rows = append(rows, &Request{Inputs: Tensors{}})
		}
		rows[row], rowOf = &j.request, append(rowOf, row)
	}
	return rows, rowOf
}

// execute completes the rows and runs them. Unless it fails, it has a result for each.
func (s *Sequencer) execute(rows []*Request, like Tensors) (results []Result, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			s.log.Error("model panicked", "model", s.signature.name, "cause", cause, "stack", string(debug.Stack()))
			err = fmt.Errorf("model '%s' panicked: %v", s.signature.name, cause)
		}
	}()
	if err := pad(rows, like); err != nil {
		return nil, err
	}
	for _, row := range rows {
		for i := range s.controls {
			value, err := s.controls[i].value(row.Sequence)
			if err != nil {
				return nil, err
			}
			row.Inputs[s.controls[i].Name] = value
		}
	}
	if results = s.executor.Execute(rows); len(results) != len(rows) {
		err = fmt.Errorf("model '%s' gave %d results for %d requests", s.signature.name, len(results), len(rows))
	}
	return results, err
}

// pad fills the rows that are in no sequence with zeros, in the shapes of a real request.
func pad(rows []*Request, like Tensors) error {
	idle := slices.DeleteFunc(slices.Clone(rows), func(row *Request) bool { return !row.Sequence.id().none() })
	if len(idle) == 0 {
		return nil
	}
	for name, t := range like {
		blank, err := zeros(t.Type, t.Shape)
		if err != nil {
			return err
		}
		for _, row := range idle {
			row.Inputs[name] = blank.Share()
		}
		blank.Release()
	}
	return nil
}

func (s *Sequencer) copyState(outputs Tensors) (state, error) {
	next := make(state, len(s.states))
	for i := range s.states {
		name := s.states[i].output.Name
		if outputs[name] == nil {
			return nil, fmt.Errorf("model '%s' gave no output '%s', which is its state", s.signature.name, name)
		}
		var err error
		if next[i], err = heapCopy(outputs[name]); err != nil {
			return nil, err
		}
	}
	return next, nil
}

// finish keeps the new states, counts the batch, and hands each result to its caller.
func (s *Sequencer) finish(instance *sequenceInstance, batch []*sequenceJob, results []Result, states []state) {
	now := time.Now()
	s.mu.Lock()
	defer s.mu.Unlock()
	started, succeeded := instance.started, s.stats.Succeeded
	instance.started, s.stats.Last = time.Time{}, now
	for i, j := range batch {
		q, result := j.sequence, results[i]
		if result.Err == nil && s.stateBytes-q.state.size()+states[i].size() > s.maxState {
			result.Err = Errorf(ErrUnavailable, "the sequences of model '%s' would hold more than %d bytes of state; end some of them",
				s.signature.name, s.maxState)
		}
		if result.Err != nil {
			result.Outputs.Release()
			result.Outputs = nil
		} else if !j.answered {
			q.begun = true
			s.setState(q, states[i])
			s.stats.countSuccess(1, started.Sub(j.arrived), now.Sub(started))
		}
		s.answer(j, result)
		s.proceed(q, now)
	}
	if s.stats.Succeeded > succeeded {
		s.stats.countBatch(len(batch), now.Sub(started))
	}
}
