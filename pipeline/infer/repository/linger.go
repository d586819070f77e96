package repository

import (
	"slices"
	"time"

	"gantry/pipeline/infer"
)

const (
	// lingerLimit is how long the sequences of a replaced copy may go on.
	lingerLimit = 30 * time.Second
	lingerCheck = 50 * time.Millisecond
)

// OpenSequences counts those of every copy, for a stop that lets them finish.
func (r *Repository) OpenSequences() (count int) {
	for _, model := range r.Running() {
		if sequencer, ok := model.scheduler.(*infer.Sequencer); ok {
			count += sequencer.OpenSequences()
		}
	}
	return count
}

// sequencers are the model's own, or those of the steps under it.
func (m *Model) sequencers() (found []*infer.Sequencer) {
	if sequencer, ok := m.scheduler.(*infer.Sequencer); ok {
		return append(found, sequencer)
	}
	for _, step := range m.steps {
		found = append(found, step.sequencers()...)
	}
	return found
}

// knowing counts the sequencers in which the sequence is open.
func (m *Model) knowing(sequence infer.Sequence) (count int) {
	for _, sequencer := range m.sequencers() {
		if sequencer.IsOpen(sequence) {
			count++
		}
	}
	return count
}

// predecessorWith acquires the replaced copy that has more of the sequence's state than this one, if there is any.
func (m *Model) predecessorWith(sequence infer.Sequence) *Model {
	r := m.repository
	r.mu.Lock()
	lingering := slices.Clone(r.lingering)
	r.mu.Unlock()
	for _, old := range slices.Backward(lingering) {
		if old.name == m.name && old.knowing(sequence) > m.knowing(sequence) && old.retain() {
			return old
		}
	}
	return nil
}

// linger holds a copy that is about to be replaced, for as long as it has sequences or a holder that may start one.
func (r *Repository) linger(m *Model) {
	sequencers := m.sequencers()
	if len(sequencers) == 0 || !m.retain() {
		return
	}
	r.mu.Lock()
	r.lingering = append(r.lingering, m)
	r.mu.Unlock()
	needed := func() bool {
		return m.holders.Load() > 1 || slices.ContainsFunc(sequencers, func(s *infer.Sequencer) bool { return s.OpenSequences() > 0 })
	}
	r.spawn(func() {
		for end := time.Now().Add(lingerLimit); needed() && time.Now().Before(end); {
			if !pause(r.life, lingerCheck) {
				break
			}
		}
		r.mu.Lock()
		r.lingering = without(r.lingering, m)
		r.mu.Unlock()
		m.Release()
	})
}
