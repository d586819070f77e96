package canary

import (
	"context"
	"maps"
	"math"
	"slices"
	"time"

	"gantry/pipeline/infer"
	"gantry/pipeline/infer/repository"
)

const (
	// Past mostSequences, new ones go to the stable version, and those that have rested for abandonedAfter are forgotten.
	mostSequences  = 10_000
	abandonedAfter = time.Hour
)

// Request is one call of the API.
type Request struct {
	// Model is the version that it would get if there were no canary. Named says that the client asked for that one.
	Model *repository.Model
	Named bool
	// Route tells calls of one model apart whose latencies do not compare. It may be empty.
	Route    string
	Sequence infer.Sequence
	// Attempt runs it on a version, which is open until Attempt returns. If it sends anything to the client before
	// then, it must first call commit, after which no other version is tried.
	Attempt func(ctx context.Context, model *repository.Model, commit func()) error
}

type sequenceKey struct {
	model  string
	number uint64
	text   string
}

// key is false for a request that is in no sequence.
func (r *Request) key() (sequenceKey, bool) {
	return sequenceKey{r.Model.Name(), r.Sequence.Number, r.Sequence.Text}, r.Sequence.Number != 0 || r.Sequence.Text != ""
}

func (r *Request) lane() string {
	if r.Route != "" {
		return r.Route
	}
	return r.Model.Name()
}

// Concerns reports whether a request to the model may need Serve. Without a canary it takes no lock.
func (m *Manager) Concerns(model *repository.Model) bool {
	return model.OnTrial() || slices.ContainsFunc(m.current(), func(t *trial) bool { return t.counterpart(model) != nil })
}

// counterpart is the canary's copy of the ensemble or of its network, or nil for any other model.
func (t *trial) counterpart(model *repository.Model) *repository.Model {
	if !isClosed(t.ready) {
		return nil
	}
	if model.Name() == t.canary.Name() {
		return t.canary
	}
	if model.Name() == t.Name {
		for _, step := range t.canary.Steps() {
			if step.Name() == t.Name {
				return step
			}
		}
	}
	return nil
}

// Serve has the canary or the stable version answer. What the canary fails, the stable version is asked.
func (m *Manager) Serve(ctx context.Context, r Request) error {
	var measuring *trial
	// Oldest first, as one that has ended may still have the request's sequence.
	for _, t := range m.current() {
		canary := t.counterpart(r.Model)
		if canary == nil || r.Named && r.Model != canary {
			continue
		}
		if t.admit(&r) {
			return t.serve(ctx, &r, canary)
		}
		measuring = t
	}
	if r.Model.OnTrial() && r.Model.Retired() { // named before its rollback, and read in full only after it
		return errWithdrawn
	}
	if measuring == nil || r.Named {
		return r.Attempt(ctx, r.Model, func() {})
	}
	a := attempt(ctx, &r, r.Model, func() {})
	if a.err == nil || ctx.Err() != nil {
		measuring.mu.Lock()
		defer measuring.mu.Unlock()
		if measuring.state.State == Running {
			measuring.score.time(r.lane(), false, a.took)
		}
	}
	return a.err
}

// admit reports whether the request is the canary's. If so, serve must follow.
func (t *trial) admit(r *Request) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	running := t.state.State == Running
	key, inSequence := r.key()
	_, ours := t.sequences[key]
	switch {
	case t.drained:
		return false
	case r.Named:
	case ours && !running && (r.Sequence.Start || !t.stateful):
		delete(t.sequences, key)
		return false
	case ours:
		t.sequences[key] = time.Now()
	case !running, inSequence && (!r.Sequence.Start || !t.roomForSequence()), !t.draw():
		return false
	case inSequence:
		t.sequences[key] = time.Now()
	}
	t.calls++
	t.working.Add(1)
	return true
}

// draw steps by the golden ratio, which keeps the share exact over few requests, and falls in with no client's rhythm.
func (t *trial) draw() bool {
	_, t.drawn = math.Modf(t.drawn + math.Phi)
	return 100*t.drawn < t.plan.share()
}

func (t *trial) roomForSequence() bool {
	if len(t.sequences) >= mostSequences {
		maps.DeleteFunc(t.sequences, func(_ sequenceKey, used time.Time) bool { return time.Since(used) > abandonedAfter })
	}
	return len(t.sequences) < mostSequences
}
