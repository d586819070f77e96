package tensorrt

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"

	"gantry/pipeline/infer"
	"gantry/pipeline/internal/rows"
	"gantry/pipeline/tensor"
)

// While one batch is on the card, the CPU draws the next one's pictures and suppresses the last one's boxes.
const batchesPerInstance = 2

// executor is one model on its cards.
type executor struct {
	description   infer.Description
	direct, fused *engine // fused may be nil
	classes       int
	calls         *rows.Runner
	pool          *tensor.Pool
	log           *slog.Logger
	// fusedBatch is the most pictures in one run. It falls when the card runs out of memory.
	fusedBatch atomic.Int64
}

func (b *Backend) newExecutor(ctx context.Context, spec infer.Spec, p *provider, n *network) (*executor, error) {
	placed, err := b.placeInstances(spec.GPUs)
	if err != nil {
		return nil, err
	}
	e := &executor{classes: n.classes, pool: b.pool, log: b.log.With("model", spec.Name)}
	e.description = infer.Description{
		Inputs: n.inputs, Outputs: n.outputs, Instances: batchesPerInstance * len(placed), Placed: len(spec.GPUs) > 0,
		Engine: "tensorrt", Precision: n.precision,
	}
	open := func(plan *blueprint) (*engine, error) {
		log := e.log.With("provider", p.name, "for", plan.purpose)
		if plan.profile != nil {
			e.description.UsefulBatchSize = int(plan.profile.most[0])
		}
		return (&builder{Backend: b, provider: p, plan: plan, log: log, built: map[string][]byte{}}).newEngine(ctx, placed)
	}
	if e.direct, err = open(n.direct); err != nil {
		return nil, err
	}
	if n.fused != nil {
		if e.fused, err = open(n.fused); err != nil {
			return nil, errors.Join(err, e.Close())
		}
		e.fusedBatch.Store(n.fused.profile.most[0])
	}
	e.calls = rows.NewRunner(e.description, b.pool, spec.MaxBatchSize > 0, e.predict)
	return e, nil
}

func (e *executor) Describe() infer.Description { return e.description }

func (e *executor) Execute(batch []*infer.Request) []infer.Result {
	if batch[0].Fused != nil {
		return e.detect(batch)
	}
	return e.calls.Execute(batch)
}

func (e *executor) Close() error { return errors.Join(e.direct.close(), e.fused.close()) }

// predict serves a call of the network itself, in as many runs as the engine's largest batch needs.
func (e *executor) predict(inputs []*tensor.Tensor) ([]*tensor.Tensor, error) {
	limits := e.direct.plan.profile
	if limits == nil {
		return e.runPlan(inputs)
	}
	images, most := inputs[0], limits.most[0]
	if err := limits.checkSize(images.Shape[2], images.Shape[3]); err != nil {
		return nil, err
	}
	switch count := images.Shape[0]; {
	case count >= 1 && count <= most:
		return e.direct.run(inputs)
	case count < 1 || !e.calls.Joins() && e.fused == nil: // only a batch axis may be cut
		return nil, infer.Errorf(infer.ErrInvalid, "the input's first axis is %d; the TensorRT engine takes 1 to %d", count, most)
	}
	parts := make([][]*tensor.Tensor, len(e.description.Outputs))
	defer func() {
		for _, list := range parts {
			release(list)
		}
	}()
	for first := int64(0); first < images.Shape[0]; first += most {
		part, err := images.Rows(first, min(first+most, images.Shape[0]))
		if err != nil {
			return nil, err
		}
		outputs, err := e.direct.run([]*tensor.Tensor{part})
		if part.Release(); err != nil {
			return nil, err
		}
		for i, output := range outputs {
			parts[i] = append(parts[i], output)
		}
	}
	return e.joinOutputs(parts)
}

func (e *executor) joinOutputs(parts [][]*tensor.Tensor) (outputs []*tensor.Tensor, err error) {
	for i, list := range parts {
		joined, err := rows.Join(e.pool, list)
		if err != nil {
			release(outputs)
			return nil, fmt.Errorf("output %s: %w", e.description.Outputs[i].Name, err)
		}
		outputs = append(outputs, joined)
	}
	return outputs, nil
}
