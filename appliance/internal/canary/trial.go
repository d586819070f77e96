package canary

import (
	"context"
	"sync"
	"time"

	"gantry/pipeline"
	"gantry/pipeline/infer/repository"
)

const (
	watchPeriod = 100 * time.Millisecond
	// drainLimit is how long sequences and streams may go on after the end of a trial, as they may after a reload.
	drainLimit = 30 * time.Second
)

// trial is one run of one canary.
type trial struct {
	repository.Held
	manager *Manager
	plan    Plan

	// ready is closed once the canary has loaded, and settled once its outcome is recorded.
	ready, settled chan struct{}
	promotions     chan chan<- error
	// open ends with any outcome but a promotion, and with it the work that the stable version can do instead.
	// life ends the rest.
	open, life  context.Context
	shut, abort context.CancelFunc
	working     sync.WaitGroup // the calls of the canary
	looks       chan pipeline.Look

	mu    sync.Mutex
	state Outcome
	// The canary and the stable version that it is compared with: ensembles, if the model has one.
	// They are set before ready is closed.
	canary, stable *repository.Model
	stateful       bool
	drawn          float64 // see draw
	sequences      map[sequenceKey]time.Time
	calls          int
	drained        bool
	score          score
	shadow         shadowState
}

func newTrial(m *Manager, h repository.Held, plan Plan) *trial {
	share := plan.share()
	plan.SharePercent, plan.Shadow = &share, append([]string{}, plan.Shadow...)
	t := &trial{
		Held: h, manager: m, plan: plan, state: outcome(Loading, "", ""), score: newScore(plan),
		ready: make(chan struct{}), settled: make(chan struct{}), promotions: make(chan chan<- error),
		looks: make(chan pipeline.Look, 1), sequences: map[sequenceKey]time.Time{},
	}
	t.life, t.abort = context.WithCancel(m.life)
	t.open, t.shut = context.WithCancel(t.life)
	return t
}

func (t *trial) outcome() Outcome {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.state
}

// end takes effect at once: no request that comes after it goes to the canary. The first outcome counts.
func (t *trial) end(o Outcome) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.endLocked(o)
}

func (t *trial) endLocked(o Outcome) {
	if t.state.State == Loading || t.state.State == Running {
		t.state = o
		t.shut()
	}
}

func (t *trial) run(onlyPromote bool) {
	defer t.manager.forget(t)
	defer t.abort()
	loaded := t.load()
	switch {
	case loaded && onlyPromote:
		if err := t.promote(); err != nil {
			t.end(outcome(Held, "", "its promotion was refused: %v", err))
		}
	case loaded && t.openUp():
		t.watch()
	}
	t.end(outcome(Held, "", "Gantry stopped during its trial"))
	if loaded {
		t.canary.Withdraw()
	}
	t.manager.noteOutcome(t.Held, t.outcome())
	t.manager.list()
	close(t.settled)
	if loaded {
		t.drain()
		t.canary.Release()
	}
}

// openUp lets work reach the canary.
func (t *trial) openUp() bool {
	running := outcome(Running, "", "")
	_ = writeRecord(t.File, running) // "loading" is there, and reads the same after a crash
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.state.State != Loading {
		return false
	}
	t.state = running
	t.manager.options.Log.Info("canary started", "model", t.Name, "version", t.Version, "stable", t.stable.Version(),
		"share_percent", t.plan.share(), "shadow", t.plan.Shadow)
	close(t.ready)
	return true
}

// watch returns when the trial has an outcome, or the manager stops.
func (t *trial) watch() {
	ctx, cancel := context.WithCancel(t.open)
	var shadowing sync.WaitGroup
	defer shadowing.Wait()
	defer cancel()
	shadowing.Go(func() { t.keepShadowing(ctx) })
	for ticks := time.Tick(watchPeriod); ; {
		select {
		case <-t.open.Done():
			return
		case <-ticks:
			t.check()
		case refusal := <-t.promotions:
			t.check()
			err := t.promote()
			if refusal <- err; err == nil {
				return
			}
		}
	}
}

func (t *trial) check() {
	if running := t.canary.RunningFor(); running > t.plan.timeout() {
		t.end(outcome(RolledBack, causeHang, "one batch has run for %v, and the timeout is %v", running.Round(time.Millisecond), t.plan.timeout()))
	}
	if serving, _ := t.manager.repo.Model(t.stable.Name(), 0); serving != t.stable || t.canary.Retired() {
		t.end(outcome(Held, "", "the model was reloaded or unloaded during its trial; start it again"))
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if reason := t.score.tooSlow(); reason != "" {
		t.endLocked(outcome(RolledBack, causeLatency, "%s", reason))
	}
}

// promote overrules a rollback that comes once the hold file has gone.
func (t *trial) promote() error {
	if err := t.manager.repo.Promote(t.open, t.Held); err != nil {
		return err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.state = outcome(Promoted, "", "")
	return nil
}

// drain returns when nothing uses the canary.
func (t *trial) drain() {
	o := t.outcome()
	deadline := time.Now().Add(drainLimit)
	for ticks := time.Tick(watchPeriod); o.Cause != causeHang && t.life.Err() == nil && time.Now().Before(deadline) && t.busy(); {
		select {
		case <-ticks:
		case <-t.life.Done():
		}
	}
	t.mu.Lock()
	t.drained = true
	t.mu.Unlock()
	if o.State != Promoted {
		t.abort()
	}
	t.working.Wait()
}

func (t *trial) busy() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.calls > 0 || t.stateful && len(t.sequences) > 0
}
