package infer

import (
	"context"
	"time"
)

// Backend turns a model's files into an Executor.
type Backend interface {
	Load(ctx context.Context, spec Spec) (Executor, error)
}

// Spec is one version of a model, as its repository describes it.
type Spec struct {
	Name    string
	Version int64
	// Dir is the version's folder, and File the model file in it, for backends that read one.
	Dir, File string
	// MaxBatchSize is 0 for a model that has no batch axis.
	MaxBatchSize int
	Parameters   map[string]string
	// GPUs has a card's ordinal, or EveryGPU, for each instance asked for. Empty leaves that to the engine.
	GPUs []int
	// OnCPU and OnGPU insist on that kind of engine.
	OnCPU, OnGPU bool
	// Instances is the sum of instance_group's counts, or 0 if the config has no group.
	Instances int
	// Inputs and Outputs are as the config lists them, in the model's own shapes. They may be empty, or lack a type or shape.
	Inputs, Outputs []TensorInfo
	// Accelerators and GraphLevel are the config's optimization.execution_accelerators and optimization.graph.level.
	Accelerators []Accelerator
	GraphLevel   int
	// BackendSettings are those that --backend-config gives this backend.
	BackendSettings map[string]string
	// Config, for the python backend, is the whole config as Triton's JSON. Complete, unless auto-completion is off, takes that
	// back with the tensors and batching that the model has filled in, and returns the Spec that then holds.
	Config   string
	Complete func(config string) (Spec, error)
	// Decoupled is the config's model_transaction_policy. A backend that can do so says it again in its Description.
	Decoupled bool
	// Call runs another model of the repository, like Model.Infer. A version below 1 is the latest. Give it the Context of
	// the request being served, by which it limits the depth of calls. During Load it reaches the models that loaded before.
	Call func(ctx context.Context, name string, version int64, request *Request) (Tensors, error)
	// Describe tells of a model that Call can reach.
	Describe func(name string, version int64) (Description, error)
}

// Accelerator is an execution provider that a model asks for, on its GPU instances or on its CPU ones.
type Accelerator struct {
	Name       string
	GPU        bool
	Parameters map[string]string
}

// EveryGPU in Spec.GPUs asks for one instance on each card.
const EveryGPU = -1

// Executor runs batches of one model.
type Executor interface {
	Describe() Description
	// Execute returns a result for each request, with all of the model's outputs. It borrows the requests, and returns
	// only when the device has finished with them. The inputs have been checked against the Description, and differ
	// between requests only along the batch axis, unless they are Ragged. All have the same Optional inputs.
	// Up to Description.Instances calls run at once.
	Execute(batch []*Request) []Result
	Close() error
}

// Description is what an Executor says of itself.
type Description struct {
	Inputs, Outputs []TensorInfo
	// Instances is how many batches can run at once, 1 or more.
	Instances int
	// Placed says that the instances are those which Spec.GPUs asked for.
	Placed bool
	// UsefulBatchSize is the size past which joining requests only adds latency. 0 means no such limit.
	UsefulBatchSize int
	// Cores, unless nil, is the same for all the models that compete for them.
	Cores *Cores
	// Engine and Precision are for display, such as "cuda" and "fp16". Steps that are no network leave them empty.
	Engine, Precision string
	// Decoupled means any number of responses to a request, each with any of the outputs. They go through its Emit,
	// except for one that is known to be the final one: that is the result's Outputs, which are otherwise nil.
	Decoupled bool
	// Loose lets a result lack outputs, or have them in other types and shapes than Outputs says, as Triton lets a Python
	// model's. Whoever reads such a tensor must check it. An ensemble is Loose if a step is, but gives every output.
	Loose bool
	// RunningFor, unless nil, replaces a Batcher's own. It is for an executor whose long waits are no hang.
	RunningFor func() time.Duration
}

// Result is the outcome of one request in a batch: outputs that the receiver owns, or an error.
type Result struct {
	Outputs Tensors
	Err     error
	// Later, unless nil, says that a decoupled request goes on after Execute, which frees the instance. The executor keeps
	// the request's Emit and Context, but not the request, and sends the real result here after the last Emit has returned.
	// The channel needs room for that. Nobody may read it once the Context has ended, so put no pooled tensor there.
	Later <-chan Result
}

// Fuser is an Executor that can do the work of the ensemble steps on either side of it in its own batch,
// so that the tensors between them never leave its device.
type Fuser interface {
	// Fuse is offered the step that alone feeds this one, and the step that alone reads it. It returns nil to decline.
	Fuse(before, after Executor) Fusion
}

// Fusion stands for three steps of an ensemble.
type Fusion interface {
	// Prepare checks a request to the first step, on the caller's goroutine. The request then joins the Fuser's queue
	// as one batch item, with Fused set, and its result holds the outputs of the last step.
	// The work must own nothing that needs releasing: it may be dropped unexecuted.
	// It may wait, while ctx lasts, for the device to be ready for this kind of request.
	Prepare(ctx context.Context, request *Request) (FusedWork, error)
}

// FusedWork is a Fusion's own note on one request.
type FusedWork interface {
	// BatchKey is a comparable value. Only requests with equal keys share a batch.
	BatchKey() any
}
