package canary

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"gantry/pipeline/infer"
	"gantry/pipeline/infer/repository"
)

var errWithdrawn = infer.Errorf(infer.ErrUnavailable, "the canary version has been taken out of service; ask again, naming no version")

// result is how one attempt went.
type result struct {
	err error
	// took is until the first response, as the length of a stream is no measure of speed.
	took      time.Duration
	committed bool
}

func attempt(ctx context.Context, r *Request, model *repository.Model, onCommit func()) result {
	began := time.Now()
	var first atomic.Int64
	err := r.Attempt(ctx, model, func() {
		if first.CompareAndSwap(0, int64(max(time.Since(began), 1))) {
			onCommit()
		}
	})
	if took := first.Load(); took != 0 {
		return result{err, time.Duration(took), true}
	}
	return result{err, time.Since(began), false}
}

// serve counts a failure against the canary only if the stable version can answer the same request. That tells a
// client's mistake from the canary's better than the error's kind does: a changed shape reads as a mistake too.
func (t *trial) serve(ctx context.Context, r *Request, canary *repository.Model) error {
	key, inSequence := r.key()
	// The state of a sequence is in the canary alone.
	bound := r.Named || inSequence && t.stateful && !r.Sequence.Start
	a := t.attemptCanary(ctx, r, canary, bound)
	final := a.err == nil || bound || a.committed || ctx.Err() != nil
	if inSequence && (r.Sequence.End || !final) {
		t.mu.Lock()
		delete(t.sequences, key)
		t.mu.Unlock()
	}
	switch {
	case r.Named:
	case a.err == nil:
		t.note(r.lane(), a.took, nil)
	case ctx.Err() != nil: // it would have taken at least so long, and impatient clients must not hide a slow canary
		t.mu.Lock()
		t.score.time(r.lane(), true, a.took)
		t.mu.Unlock()
	case final && errors.Is(a.err, infer.ErrInvalid):
	case final:
		t.note(r.lane(), a.took, a.err)
	default:
		err := r.Attempt(ctx, r.Model, func() {})
		if err == nil {
			t.note(r.lane(), a.took, a.err)
		}
		return err
	}
	return a.err
}

// attemptCanary gives up at the timeout or at a rollback, unless no other version could answer.
func (t *trial) attemptCanary(caller context.Context, r *Request, canary *repository.Model, bound bool) result {
	defer func() {
		t.mu.Lock()
		t.calls--
		t.mu.Unlock()
		t.working.Done()
	}()
	ctx, cancel := context.WithCancelCause(caller)
	defer cancel(nil)
	withdraw := func() {
		if t.outcome().State != Promoted || t.manager.life.Err() != nil {
			cancel(errWithdrawn)
		}
	}
	defer context.AfterFunc(t.life, withdraw)()
	persist := func() {}
	if !bound {
		timer := time.AfterFunc(t.plan.timeout(), func() {
			cancel(infer.Errorf(infer.ErrUnavailable, "no answer within the timeout of %v", t.plan.timeout()))
		})
		detach := context.AfterFunc(t.open, withdraw)
		persist = func() {
			timer.Stop()
			detach()
		}
		defer persist()
	}
	a := attempt(ctx, r, canary, persist)
	if a.err != nil && ctx.Err() != nil && caller.Err() == nil {
		a.err = context.Cause(ctx)
	}
	return a
}

// note takes nil for an answer.
func (t *trial) note(lane string, took time.Duration, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.state.State != Running {
		return
	}
	if err == nil {
		t.score.time(lane, true, took)
	}
	if reason := t.score.count(err); reason != "" {
		t.endLocked(outcome(RolledBack, causeErrors, "%s", reason))
	}
}
