package repository

import (
	"cmp"
	"context"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"gantry/internal/tritonpb/configpb"
	"gantry/pipeline/infer"
)

// Model is one loaded version of a model or an ensemble. It is an infer.Scheduler, valid until its repository is closed.
type Model struct {
	id        modelID
	dir       string
	labels    []string
	steps     []*Model
	config    *configpb.ModelConfig
	scheduler infer.Scheduler
}

// Name is that of the model's folder.
func (m *Model) Name() string { return m.id.name }

// Version is 1 or more.
func (m *Model) Version() int64 { return m.id.version }

// Dir is the version's folder.
func (m *Model) Dir() string { return m.dir }

// Labels are the class names by index, or nil. An ensemble without its own has those of the first step that has any.
// A blank line of the file is an empty name. The caller must not change them.
func (m *Model) Labels() []string { return m.labels }

// Steps are the members of an ensemble, in the order of its config. Other models have none.
func (m *Model) Steps() []*Model { return slices.Clone(m.steps) }

// Config is a copy of the model's inference.ModelConfig, with its defaults and tensors filled in.
func (m *Model) Config() proto.Message { return proto.Clone(m.config) }

// Infer implements infer.Model.
func (m *Model) Infer(ctx context.Context, request *infer.Request) (infer.Tensors, error) {
	return m.scheduler.Infer(ctx, request)
}

// Description implements infer.Scheduler.
func (m *Model) Description() infer.Description { return m.scheduler.Description() }

// MaxBatchSize implements infer.Scheduler.
func (m *Model) MaxBatchSize() int { return m.scheduler.MaxBatchSize() }

// Statistics implements infer.Scheduler.
func (m *Model) Statistics() infer.Statistics { return m.scheduler.Statistics() }

// RunningFor implements infer.Scheduler. For an ensemble it covers every step.
func (m *Model) RunningFor() time.Duration { return m.scheduler.RunningFor() }

// wholly reports whether the model and all the steps under it are at the version.
func (m *Model) wholly(version int64) bool {
	return m.id.version == version && !slices.ContainsFunc(m.steps, func(step *Model) bool { return !step.wholly(version) })
}

func compareModels(a, b *Model) int {
	return cmp.Or(cmp.Compare(a.id.name, b.id.name), cmp.Compare(a.id.version, b.id.version))
}
