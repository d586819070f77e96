package engines

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"

	"gantry/pipeline/infer"
)

// contest finds the GPU engine for one model.
type contest struct {
	*Set
	spec       infer.Spec
	log        *slog.Logger
	passedOver []PassedOver

	// Each is made when it is first needed.
	trial     *trial
	reference *reference
}

// entrant is an engine, and what is known of it with this model.
type entrant struct {
	name string
	infer.Backend
	tuning   func() bool
	key      string // empty to keep no verdict
	verdict  verdict
	executor infer.Executor // nil until loaded
}

// run returns nil if every engine was passed over.
func (c *contest) run(ctx context.Context, entrants ...*entrant) (winner infer.Executor, err error) {
	defer func() {
		c.trial.close()
		c.trial, c.reference = nil, nil
		for _, e := range entrants {
			if e.executor != winner {
				c.unload(e)
			}
		}
	}()
	// With every speed known, only the fastest engine need be loaded.
	timed := !slices.ContainsFunc(entrants, func(e *entrant) bool { return e.verdict.PicturesPerSecond == 0 })
	slices.SortStableFunc(entrants, fasterFirst)
	var field []*entrant
	for _, e := range entrants {
		if timed && len(field) > 0 {
			field = append(field, e)
		} else if err := c.qualify(ctx, e); err == nil {
			field = append(field, e)
		} else if err := c.drop(ctx, e, err); err != nil {
			return nil, err
		}
	}
	if len(field) > 1 && !timed {
		if field, err = c.race(ctx, field); err != nil {
			return nil, err
		}
	}
	if len(field) == 0 {
		return nil, nil
	}
	for _, e := range field[1:] {
		reason := fmt.Sprintf("slower on this card: %.0f pictures a second, against %.0f on %s",
			e.verdict.PicturesPerSecond, field[0].verdict.PicturesPerSecond, field[0].name)
		c.passOver(ctx, slog.LevelInfo, e, reason)
	}
	return field[0].executor, nil
}

func fasterFirst(a, b *entrant) int {
	return cmp.Compare(b.verdict.PicturesPerSecond, a.verdict.PicturesPerSecond)
}

func (c *contest) enter() (entrants []*entrant) {
	model := fingerprint(c.spec)
	for _, e := range c.gpus {
		key := verdictKey(model, e)
		entrants = append(entrants, &entrant{name: e.name, Backend: e, tuning: e.tuning, key: key, verdict: c.verdicts.get(key)})
	}
	return entrants
}

// qualify loads the model, and tests it unless it has passed before.
func (c *contest) qualify(ctx context.Context, e *entrant) error {
	executor, err := e.Load(ctx, c.spec)
	if err != nil {
		return err
	}
	if e.executor = executor; e.verdict.Passed {
		return nil
	}
	if err := c.prepareReference(ctx, executor.Describe()); err != nil {
		if ctx.Err() != nil || errors.Is(err, infer.ErrDeviceLost) {
			return err
		}
		c.log.Warn("self-test skipped, for want of the CPU's answer", "engine", e.name, "reason", err)
		return nil
	}
	if err := c.reference.check(ctx, executor); err != nil {
		return fmt.Errorf("failed its self-test: %w", err)
	}
	c.log.Info("self-test passed", "engine", e.name)
	e.verdict.Passed = true
	c.verdicts.put(e.key, e.verdict)
	return nil
}

func (c *contest) prepareTrial(ctx context.Context, model infer.Description) (err error) {
	if c.trial == nil {
		c.trial, err = newTrial(ctx, c.pool, model)
	}
	return err
}

func (c *contest) prepareReference(ctx context.Context, model infer.Description) error {
	if c.noCPU != nil || c.reference != nil {
		return c.noCPU
	}
	if err := c.prepareTrial(ctx, model); err != nil {
		return err
	}
	cpu, err := c.cpu.Load(ctx, infer.Spec{Name: c.spec.Name, Dir: c.spec.Dir, File: c.spec.File, MaxBatchSize: c.spec.MaxBatchSize})
	if err != nil {
		return err
	}
	defer cpu.Close()
	c.reference, err = newReference(c.trial, cpu)
	return err
}

// race times each engine in turn, and returns those that lasted, fastest first.
func (c *contest) race(ctx context.Context, field []*entrant) (finishers []*entrant, err error) {
	var names []string
	for _, e := range field {
		names = append(names, e.name)
	}
	c.log.Info("timing the engines, once for this model and card", "engines", strings.Join(names, ","))
	if err := c.prepareTrial(ctx, field[0].executor.Describe()); err != nil {
		return nil, fmt.Errorf("time the engines: %w; name one of them instead of auto", err)
	}
	for _, e := range field {
		if e.verdict.PicturesPerSecond, err = c.trial.speed(ctx, e.executor, c.spec.MaxBatchSize, e.tuning); err == nil {
			c.verdicts.put(e.key, e.verdict)
			finishers = append(finishers, e)
		} else if err := c.drop(ctx, e, fmt.Errorf("failed under load: %w", err)); err != nil {
			return nil, err
		}
	}
	slices.SortStableFunc(finishers, fasterFirst)
	return finishers, nil
}

// drop passes over an engine that has failed. It returns the failure if no other engine may take its place.
func (c *contest) drop(ctx context.Context, e *entrant, failure error) error {
	if ctx.Err() != nil || errors.Is(failure, infer.ErrDeviceLost) {
		return fmt.Errorf("engine %s: %w", e.name, failure)
	}
	if c.asked != Auto {
		return fmt.Errorf("engine %s: %w; to run this model elsewhere, choose the engine auto or give its instance_group KIND_CPU", e.name, failure)
	}
	c.unload(e) // the next may need its memory
	c.passOver(ctx, slog.LevelWarn, e, failure.Error())
	return nil
}

func (c *contest) passOver(ctx context.Context, level slog.Level, e *entrant, reason string) {
	c.log.Log(ctx, level, "engine passed over", "engine", e.name, "reason", reason)
	c.passedOver = append(c.passedOver, PassedOver{e.name, reason})
}

func (c *contest) unload(e *entrant) {
	if e.executor == nil {
		return
	}
	if err := e.executor.Close(); err != nil {
		c.log.Warn("cannot unload the model", "engine", e.name, "err", err)
	}
	e.executor = nil
}
