package canary

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"gantry/pipeline/infer"
	"gantry/pipeline/infer/repository"
)

// The acts.
const (
	Start    = "start"
	Promote  = "promote"
	Rollback = "rollback"
)

// ensembleSuffix is how `gantry model add` names the ensemble around a network.
const ensembleSuffix = "_pipeline"

var errStopping = infer.Errorf(infer.ErrUnavailable, "Gantry is stopping")

// Do returns when the act is done and recorded, which for a start or a promotion includes a load.
// If ctx ends first, the act goes on.
func (m *Manager) Do(ctx context.Context, act, model string, order Order) (Status, error) {
	if act != Start && act != Promote && act != Rollback {
		return Status{}, invalid("a canary has no act %.40q; choose from start, promote and rollback", act)
	}
	if m == nil {
		return Status{}, infer.Errorf(errors.ErrUnsupported, "this server runs no canaries")
	}
	if act == Rollback {
		if serving := m.servingMeant(model, order.Version); serving != nil {
			return m.demote(ctx, serving)
		}
	}
	h, t, err := m.find(act, model, order.Version)
	if err != nil {
		return Status{}, err
	}
	switch {
	case act == Start:
		t, err = m.start(ctx, h, order.Plan)
	case act == Promote && t == nil:
		if t, err = m.begin(h, DefaultOrder().Plan, true); err == nil {
			err = t.await(ctx, t.settled, Promoted)
		}
	case act == Promote:
		err = t.askPromotion(ctx)
	case t == nil:
		return m.reject(h), nil
	default:
		t.end(outcome(RolledBack, causeCommand, "by command"))
		err = t.await(ctx, t.settled, RolledBack)
	}
	if err != nil {
		return Status{}, err
	}
	return t.status(), nil
}

// find returns the version that an act means, and its trial if it has one.
func (m *Manager) find(act, model string, version int64) (heldVersion, *trial, error) {
	all := m.list()
	if !slices.ContainsFunc(all, func(h heldVersion) bool { return h.Name == model }) {
		model = strings.TrimSuffix(model, ensembleSuffix)
	}
	if t := m.running(model); t != nil && (version == 0 || version == t.Version) {
		return heldVersion{Held: t.Held}, t, nil
	}
	serving := m.statusOf(heldVersion{Held: repository.Held{Name: model}}).Serving
	for _, h := range slices.Backward(all) {
		switch {
		case h.Name != model || version != 0 && version != h.Version:
		case version == 0 && act == Rollback && h.Version < serving: // it would read as if the one that serves had gone
		case version != 0 || act == Rollback:
			return h, nil, nil
		case h.State == RolledBack:
			return h, nil, invalid("version %d of %s was rolled back (%s); to act on it all the same, name its version", h.Version, model, h.Reason)
		case act == Promote && m.lostItsCanary(model): // whoever asks may mean that one
			return h, nil, invalid("the canary of %s was rolled back; to promote version %d, which is another, name it", model, h.Version)
		default:
			return h, nil, nil
		}
	}
	if act == Rollback && version == 0 && serving != 0 {
		return heldVersion{}, nil, infer.Errorf(infer.ErrNotFound, "no version of %s after %d is held back; to roll back that one, which serves, name its version", model, serving)
	}
	which := "no version"
	if version != 0 {
		which = fmt.Sprint("no version ", version)
	}
	return heldVersion{}, nil, infer.Errorf(infer.ErrNotFound, "%s of %.255q is held back; add one with `gantry model add --canary`", which, model)
}

// lostItsCanary reports whether the model's latest trial ended in a rollback that nobody asked for.
func (m *Manager) lostItsCanary(model string) bool {
	m.mu.Lock()
	t := m.last[model]
	m.mu.Unlock()
	return t != nil && t.outcome().State == RolledBack && t.outcome().Cause != causeCommand
}

func (m *Manager) start(ctx context.Context, h heldVersion, plan Plan) (*trial, error) {
	if err := plan.Check(); err != nil {
		return nil, err
	}
	var cameras []string
	if m.options.Cameras != nil {
		cameras = m.options.Cameras(h.Name)
	}
	for _, camera := range plan.Shadow {
		if !slices.Contains(cameras, camera) {
			return nil, invalid("no camera %.128q follows the model %s; those that do: %s", camera, h.Name, cmp.Or(strings.Join(cameras, ", "), "none"))
		}
	}
	t, err := m.begin(h, plan, false)
	if err != nil {
		return nil, err
	}
	return t, t.await(ctx, t.ready, Running)
}

// begin starts the trial's goroutine, which from then on is the only one to write its hold file.
func (m *Manager) begin(h heldVersion, plan Plan, onlyPromote bool) (*trial, error) {
	if m.isMirrored(h.Held) {
		return nil, invalid("%s is in S3, where Gantry cannot record a promotion; serve it from a folder, or remove the version's canary.json in the bucket", h.Name)
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.life.Err() != nil {
		return nil, errStopping
	}
	if other := m.running(h.Name); other != nil {
		return nil, invalid("version %d of %s is a canary already; first promote it or roll it back", other.Version, h.Name)
	}
	t := newTrial(m, h.Held, plan)
	trials := append(slices.Clone(m.current()), t)
	m.trials.Store(&trials)
	m.last[h.Name] = t
	m.tasks.Go(func() { t.run(onlyPromote) })
	return t, nil
}

func (m *Manager) isMirrored(h repository.Held) bool {
	root := filepath.Dir(filepath.Dir(filepath.Dir(h.File)))
	return slices.ContainsFunc(m.options.Mirrors, func(dir string) bool { return filepath.Clean(dir) == root })
}

// reject rolls back a version that has no trial, so that no later act takes it unless it is named.
func (m *Manager) reject(h heldVersion) Status {
	if h.State != RolledBack {
		h.Outcome = m.noteRejection(h.Held)
	}
	return m.statusOf(h)
}

// noteRejection also forgets a promotion, so that a rollback which is repeated goes no further back.
func (m *Manager) noteRejection(h repository.Held) Outcome {
	o := outcome(RolledBack, causeCommand, "by command")
	m.noteOutcome(h, o)
	m.mu.Lock()
	if t := m.last[h.Name]; t != nil && isClosed(t.settled) && (t.Held == h || t.outcome().State == Promoted) {
		delete(m.last, h.Name)
	}
	m.mu.Unlock()
	m.list()
	return o
}

// await returns an error unless the trial reaches the step in the wanted state.
func (t *trial) await(ctx context.Context, step <-chan struct{}, wanted string) error {
	select {
	case <-step:
	case <-t.settled:
	case <-ctx.Done():
		return ctx.Err()
	}
	// A canary may be rolled back the moment that it has started, and the start has then still been done.
	if o := t.outcome(); o.State != wanted && (wanted != Running || !isClosed(t.ready)) {
		return invalid("version %d of %s is %s: %s", t.Version, t.Name, strings.ReplaceAll(o.State, "_", " "), cmp.Or(o.Reason, "by another command"))
	}
	return nil
}

// askPromotion leaves the canary running if it is refused.
func (t *trial) askPromotion(ctx context.Context) error {
	refusal := make(chan error, 1)
	select {
	case t.promotions <- refusal:
	case <-t.settled:
		close(refusal)
	case <-ctx.Done():
		return ctx.Err()
	}
	select {
	case err := <-refusal:
		if err != nil && !errors.Is(err, context.Canceled) {
			return invalid("version %d of %s is not promoted: %s", t.Version, t.Name, err.Error())
		}
	case <-ctx.Done():
		return ctx.Err()
	}
	return t.await(ctx, t.settled, Promoted)
}
