package cuda

import (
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

func (e *executor) queueRows(l *lane, b *binding, rows []row) error {
	var planes gpu.Address
	outputs := make([]gpu.Address, len(e.model.outputs))
	parts := []part{{&planes, len(rows) * len(rows[0].input)}}
	for i := range outputs {
		parts = append(parts, part{&outputs[i], len(rows) * len(rows[0].outputs[i])})
	}
	if err := l.staging.divide(parts...); err != nil {
		return err
	}
	for i, r := range rows {
		if err := l.stream.Upload(planes.Plus(i*len(r.input)), r.input); err != nil {
			return err
		}
	}
	k, input := e.kernels, b.locate(e.model.network.Input)
	if err := gpu.Launch(l.stream, k.fromPlanes, k.fromPlanes.Cover(input.pixels(), len(rows)), planesArguments{input, planes}); err != nil {
		return err
	}
	if err := l.stream.Replay(b.graph); err != nil {
		return err
	}
	for i, address := range outputs {
		if err := e.queueOutput(l, b, e.model.outputs[i].Name, address, len(rows)); err != nil {
			return err
		}
		for j, r := range rows {
			if err := l.stream.Download(r.outputs[i], address.Plus(j*len(r.outputs[i]))); err != nil {
				return err
			}
		}
	}
	return nil
}

func (e *executor) queueOutput(l *lane, b *binding, name string, to gpu.Address, count int) error {
	k := e.kernels
	if e.model.head != nil {
		head := b.head(e.model)
		return gpu.Launch(l.stream, k.predict, k.predict.Cover(int(head.anchors), count), predictArguments{head, to})
	}
	features := b.locate(e.model.network.Outputs[name])
	return gpu.Launch(l.stream, k.toPlanes, k.toPlanes.Cover(features.pixels(), count), planesArguments{features, to})
}
