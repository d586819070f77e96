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
func (e *executor) predict(batch []*infer.Request) []infer.Result {
	results := make([]infer.Result, len(batch))
	size := batch[0].Inputs[e.model.input.Name].Shape
	shape := layers.Shape{Batch: 1, Height: int(size[2]), Width: int(size[3])}
	rows, err := e.prepareRows(batch, shape, results)
	if shape.Batch = len(rows); err == nil {
		err = e.run(shape, func(l *lane, b *binding, first int) (int, error) {
			taken := rows[first:min(first+b.Batch, len(rows))]
			return len(taken), e.queueRows(l, b, taken)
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
func (e *executor) prepareRows(batch []*infer.Request, shape layers.Shape, results []infer.Result) ([]row, error) {
	layout, err := e.model.layout(shape)
	if err != nil {
		return nil, err
	}
	var rows []row
	for i, request := range batch {
		input := request.Inputs[e.model.input.Name]
		count := input.Shape[0]
		results[i].Outputs = infer.Tensors{}
		for _, info := range e.model.outputs {
			output, err := tensor.New(e.pool, tensor.FP32, append([]int64{count}, e.model.outputShape(layout, info.Name)...)...)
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
			r := row{input: rowOf(input)}
			for _, info := range e.model.outputs {
				r.outputs = append(r.outputs, rowOf(results[i].Outputs[info.Name]))
			}
			rows = append(rows, r)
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

func (e *executor) queueRows(l *lane, b *binding, rows []row) error {
	staged, err := e.stageRows(l, rows)
	if err != nil {
		return err
	}
	if err := errors.Join(e.queueInput(l, b, staged), e.queueNetwork(l, b, staged)); err != nil {
		return err
	}
	for i, r := range rows {
		for j, output := range r.outputs {
			if err := l.stream.Download(output, staged.outputs[j].Plus(i*len(output))); err != nil {
				return err
			}
		}
	}
	return nil
}

func (e *executor) stageRows(l *lane, rows []row) (*stagedRows, error) {
	staged := &stagedRows{count: len(rows), outputs: make([]gpu.Address, len(e.model.outputs))}
	parts := []part{{&staged.input, len(rows) * len(rows[0].input)}}
	for i, output := range rows[0].outputs {
		parts = append(parts, part{&staged.outputs[i], len(rows) * len(output)})
	}
	if err := l.staging.divide(parts...); err != nil {
		return nil, err
	}
	for i, r := range rows {
		if err := l.stream.Upload(staged.input.Plus(i*len(r.input)), r.input); err != nil {
			return nil, err
		}
	}
	return staged, nil
}

func (e *executor) queueInput(l *lane, b *binding, staged *stagedRows) error {
	kernel, input := e.kernels.fromPlanes, b.locate(e.model.network.Input)
	return gpu.Launch(l.stream, kernel, kernel.Cover(input.pixels(), staged.count), planesArguments{input, staged.input})
}

func (e *executor) queueNetwork(l *lane, b *binding, staged *stagedRows) error {
	k, err := e.kernels, l.stream.Replay(b.graph)
	if e.model.head != nil {
		head := b.head(e.model)
		return errors.Join(err, gpu.Launch(l.stream, k.predict, k.predict.Cover(int(head.anchors), staged.count),
			predictArguments{head, staged.outputs[0]}))
	}
	for i, output := range e.model.outputs {
		features := b.locate(e.model.network.Outputs[output.Name])
		err = errors.Join(err, gpu.Launch(l.stream, k.toPlanes, k.toPlanes.Cover(features.pixels(), staged.count),
			planesArguments{features, staged.outputs[i]}))
	}
	return err
}
