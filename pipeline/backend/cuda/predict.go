package cuda

import (
	"errors"

	"gantry/pipeline/infer"
	"gantry/pipeline/internal/layers"
	gpu "gantry/pipeline/internal/native/cuda"
	"gantry/pipeline/tensor"
)

// row is one picture of a direct call: its input, and where each output goes.
type row struct {
	input   []byte
	outputs [][]byte
}

// predict serves calls of the network itself, whose FP32 tensors cross the bus whole.
func (r *replica) predict(batch []*infer.Request) []infer.Result {
	results := make([]infer.Result, len(batch))
	size := batch[0].Inputs[r.model.input.Name].Shape
	shape := layers.Shape{Batch: 1, Height: int(size[2]), Width: int(size[3])}
	rows, err := r.prepareRows(batch, shape, results)
	if shape.Batch = len(rows); err == nil {
		err = r.run(shape, func(l *lane, b *binding, first int) (int, error) {
			taken := rows[first:min(first+b.Batch, len(rows))]
			return len(taken), r.queueRows(l, b, taken)
		}, nil)
	}
	if err != nil {
		for i := range results {
			results[i].Outputs.Release()
			results[i] = infer.Result{Err: err}
		}
	}
	return results
}

// prepareRows gives each result its output tensors, still unwritten.
func (r *replica) prepareRows(batch []*infer.Request, shape layers.Shape, results []infer.Result) ([]row, error) {
	layout, err := r.model.layout(shape)
	if err != nil {
		return nil, err
	}
	var rows []row
	for i, request := range batch {
		input := request.Inputs[r.model.input.Name]
		count := input.Shape[0]
		results[i].Outputs = infer.Tensors{}
		for _, info := range r.model.outputs {
			output, err := tensor.New(r.pool, tensor.FP32, append([]int64{count}, r.model.outputShape(layout, info.Name)...)...)
			if err != nil {
				return nil, err
			}
			results[i].Outputs[info.Name] = output
		}
		for index := range int(count) {
			rowOf := func(t *tensor.Tensor) []byte {
				size := len(t.Bytes()) / int(count)
				return t.Bytes()[index*size:][:size]
			}
			each := row{input: rowOf(input)}
			for _, info := range r.model.outputs {
				each.outputs = append(each.outputs, rowOf(results[i].Outputs[info.Name]))
			}
			rows = append(rows, each)
		}
	}
	return rows, nil
}

// stagedRows is where a pass's FP32 tensors lie on the card.
type stagedRows struct {
	count   int
	input   gpu.Address
	outputs []gpu.Address
}

func (r *replica) queueRows(l *lane, b *binding, rows []row) error {
	staged, err := r.stageRows(l, rows)
	if err != nil {
		return err
	}
	if err := errors.Join(r.queueInput(l, b, staged), r.queueNetwork(l, b, staged)); err != nil {
		return err
	}
	for i, each := range rows {
		for j, output := range each.outputs {
			if err := l.stream.Download(output, staged.outputs[j].Plus(i*len(output))); err != nil {
				return err
			}
		}
	}
	return nil
}

func (r *replica) stageRows(l *lane, rows []row) (*stagedRows, error) {
	staged := &stagedRows{count: len(rows), outputs: make([]gpu.Address, len(r.model.outputs))}
	parts := []part{{&staged.input, len(rows) * len(rows[0].input)}}
	for i, output := range rows[0].outputs {
		parts = append(parts, part{&staged.outputs[i], len(rows) * len(output)})
	}
	if err := l.staging.divide(parts...); err != nil {
		return nil, err
	}
	for i, each := range rows {
		if err := l.stream.Upload(staged.input.Plus(i*len(each.input)), each.input); err != nil {
			return nil, err
		}
	}
	return staged, nil
}

func (r *replica) queueInput(l *lane, b *binding, staged *stagedRows) error {
	kernel, input := r.kernels.fromPlanes, b.locate(r.model.network.Input)
	return gpu.Launch(l.stream, kernel, kernel.Cover(input.pixels(), staged.count), planesArguments{input, staged.input})
}

func (r *replica) queueNetwork(l *lane, b *binding, staged *stagedRows) error {
	k, err := r.kernels, l.stream.Replay(b.graph)
	if r.model.head != nil {
		head := b.head(r.model)
		return errors.Join(err, gpu.Launch(l.stream, k.predict, k.predict.Cover(int(head.anchors), staged.count),
			predictArguments{head, staged.outputs[0]}))
	}
	for i, output := range r.model.outputs {
		features := b.locate(r.model.network.Outputs[output.Name])
		err = errors.Join(err, gpu.Launch(l.stream, k.toPlanes, k.toPlanes.Cover(features.pixels(), staged.count),
			planesArguments{features, staged.outputs[i]}))
	}
	return err
}
