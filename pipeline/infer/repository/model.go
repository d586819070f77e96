package repository

import (
	"cmp"
	"context"
	"slices"
	"sync/atomic"
	"time"

	"google.golang.org/protobuf/proto"

	"gantry/internal/tritonpb/configpb"
	"gantry/pipeline/infer"
)

// Model is one loaded copy of a version of a model or an ensemble. It is an infer.Scheduler.
// Once it has closed Infer fails, and the other methods still work.
type Model struct {
	name         string
	version      int64
	folder       *folder // as it was when this copy loaded
	labels       []string
	outputLabels map[string][]string
	steps        []*Model // each held by this copy
	loadTime     time.Duration
	built

	repository *Repository
	policy     atomic.Pointer[configpb.ModelVersionPolicy] // the one setting that changes without a reload
	holders    atomic.Int64
	retired    atomic.Bool
	pinned     atomic.Bool
	trial      atomic.Bool
	closed     *atomic.Bool // apart, so that the index can remember it without the model
}

// Name is that of the model's folder.
func (m *Model) Name() string { return m.name }

// Version is 1 or more.
func (m *Model) Version() int64 { return m.version }

// Dir is the version's folder.
func (m *Model) Dir() string { return m.folder.versionDir(m.version) }

// Labels are the class names by index, or nil. An ensemble without its own has those of the first step that has any.
// A blank line of the file is an empty name. The caller must not change them.
func (m *Model) Labels() []string { return m.labels }

// OutputLabels are those of the output's label_filename, or nil. An ensemble's output without one has those of the
// step's output that it is. The caller must not change them.
func (m *Model) OutputLabels(output string) []string { return m.outputLabels[output] }

// Steps are the members of an ensemble, in the order of its config. Other models have none.
func (m *Model) Steps() []*Model { return slices.Clone(m.steps) }

// LoadTime is how long this copy took to load and warm up, without its members.
func (m *Model) LoadTime() time.Duration { return m.loadTime }

// Config is a copy of the model's inference.ModelConfig, with its defaults and tensors filled in.
func (m *Model) Config() proto.Message {
	config := proto.CloneOf(m.config)
	latest := &configpb.ModelVersionPolicy_Latest{NumVersions: 1}
	config.VersionPolicy = &configpb.ModelVersionPolicy{PolicyChoice: &configpb.ModelVersionPolicy_Latest_{Latest: latest}}
	if policy := m.policy.Load(); policy.GetPolicyChoice() != nil {
		config.VersionPolicy = proto.CloneOf(policy)
	}
	return config
}

// Infer implements infer.Model. A sequence that began on a copy which this one replaced goes on there.
func (m *Model) Infer(ctx context.Context, request *infer.Request) (infer.Tensors, error) {
	if s := request.Sequence; !s.Start && (s.Number != 0 || s.Text != "") {
		if old := m.predecessorWith(s); old != nil {
			defer old.Release()
			return old.scheduler.Infer(ctx, request)
		}
	}
	return m.scheduler.Infer(ctx, request)
}

// Description implements infer.Scheduler.
func (m *Model) Description() infer.Description { return m.scheduler.Description() }

// MaxBatchSize implements infer.Scheduler.
func (m *Model) MaxBatchSize() int { return m.scheduler.MaxBatchSize() }

// Statistics implements infer.Scheduler. As in Triton they are this copy's, and a reload starts from zero.
func (m *Model) Statistics() infer.Statistics { return m.scheduler.Statistics() }

// RunningFor implements infer.Scheduler. For an ensemble it covers every step.
func (m *Model) RunningFor() time.Duration { return m.scheduler.RunningFor() }

// Retired reports whether the model has been replaced or unloaded, so that its holder should look it up again.
func (m *Model) Retired() bool { return m.retired.Load() }

// Release ends one Acquire or Pin. It never waits.
func (m *Model) Release() {
	switch left := m.holders.Add(-1); {
	case left < 0:
		panic("model '" + m.name + "' was released more often than it was acquired")
	case left == 0:
		m.repository.spawn(m.finish)
	}
}

// retain fails for a model that has lost its last holder.
func (m *Model) retain() bool {
	for {
		if n := m.holders.Load(); n == 0 || m.holders.CompareAndSwap(n, n+1) {
			return n > 0
		}
	}
}

func (m *Model) finish() {
	if err := m.shut(); err != nil {
		m.repository.options.Log.Error("model did not close", "model", m.name, "version", m.version, "err", err)
	}
	releaseAll(m.steps)
	m.repository.sweepUploads()
}

// shut runs once: from finish, or else from the repository's Close.
func (m *Model) shut() error {
	m.retired.Store(true)
	err := m.close()
	r := m.repository
	r.mu.Lock()
	defer r.mu.Unlock()
	r.running, r.shelf = without(r.running, m), without(r.shelf, m)
	m.closed.Store(true)
	return err
}

// wholly reports whether the model and all the steps under it are at the version.
func (m *Model) wholly(version int64) bool {
	return m.version == version && !slices.ContainsFunc(m.steps, func(step *Model) bool { return !step.wholly(version) })
}

func compareModels(a, b *Model) int {
	return cmp.Or(cmp.Compare(a.name, b.name), cmp.Compare(a.version, b.version))
}

func without(models []*Model, model *Model) []*Model {
	return slices.DeleteFunc(models, func(m *Model) bool { return m == model })
}

func releaseAll(models []*Model) {
	for _, model := range models {
		model.Release()
	}
}
