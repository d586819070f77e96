package repository

import (
	"fmt"
	"slices"

	"gantry/internal/tritonpb/configpb"
	"gantry/internal/tritonpb/configpb/pbtxt"
	"gantry/pipeline/infer"
	"gantry/pipeline/tensor"
)

// flattener runs a model that has ragged inputs, batch_input or batch_output. Those describe a whole batch,
// so it joins the batch into one request itself, and divides the answer.
type flattener struct {
	infer.Executor
	description infer.Description
	batched     bool
	batchInputs []batchInput
	scatteredBy map[string]string // the source input, by output
	pool        *tensor.Pool
}

func (c *config) flattens() bool {
	if c.isDecoupled() || c.isPython() { // a response must know its request
		return false
	}
	return len(c.GetBatchInput())+len(c.GetBatchOutput()) > 0 || slices.ContainsFunc(c.GetInput(), (*configpb.ModelInput).GetAllowRaggedBatch)
}

// flattened describes each tensor as one request has it, and only the outputs that someone reads.
func (c *config) flattened(executor infer.Executor) (infer.Executor, error) {
	if !c.flattens() {
		return executor, nil
	}
	own := executor.Describe()
	f := &flattener{executor, own, c.GetMaxBatchSize() > 0, c.batchInputs(), map[string]string{}, tensor.NewPool(nil)}
	inputs := slices.Clone(own.Inputs)
	for _, in := range f.batchInputs {
		want, at := in.info(), indexOf(inputs, in.name)
		if at < 0 || inputs[at].Type != want.Type || inputs[at].Shape != nil && !shapesAgree(inputs[at].Shape, want.Shape) {
			return nil, c.at("batch_input", pbtxt.Item(in.item)).errorf("the model has no input %q of %s %s; check target_name, data_type and kind against %s",
				in.name, configpb.DataType(want.Type), shapeText(want.Shape), names(own.Inputs))
		}
		inputs = slices.Delete(inputs, at, at+1)
	}
	for _, d := range c.inputs() {
		info := &inputs[indexOf(inputs, d.name)]
		info.Shape, info.Ragged = d.inner().Shape, d.ragged
	}
	outputs := describeAll(c.outputs(), declaration.inner)
	for _, d := range c.outputs() {
		if d.scatteredBy == "" {
			continue
		}
		f.scatteredBy[d.name] = d.scatteredBy
		shape, source := d.inner().Shape, inputs[indexOf(inputs, d.scatteredBy)].Shape
		if len(shape) > len(source) && slices.Contains(shape[len(source):], -1) {
			return nil, d.at("dims").errorf("%s takes each free size from the same axis of %q, which is %s; give it no -1 past that",
				d, d.scatteredBy, shapeText(source))
		}
	}
	_, states := c.sequenceTensors()
	for _, info := range own.Outputs {
		if indexOf(states, info.Name) >= 0 {
			outputs = union(outputs, []infer.TensorInfo{info})
		}
	}
	f.description.Inputs, f.description.Outputs, f.description.UsefulBatchSize = inputs, outputs, 0
	return f, nil
}

func (f *flattener) Describe() infer.Description { return f.description }

func (f *flattener) Close() error {
	f.pool.Close()
	return f.Executor.Close()
}

func (f *flattener) Execute(batch []*infer.Request) []infer.Result {
	results, err := f.run(batch)
	if err == nil {
		return results
	}
	if len(batch) == 1 {
		return []infer.Result{{Err: err}}
	}
	// The failure may be one request's doing. Running each alone spares the others.
	for i := range batch {
		results = append(results, f.Execute(batch[i:i+1])...)
	}
	return results
}

func (f *flattener) run(batch []*infer.Request) ([]infer.Result, error) {
	joined := *batch[0]
	joined.Inputs, joined.Outputs = infer.Tensors{}, nil
	defer joined.Inputs.Release()
	for _, info := range f.description.Inputs {
		if batch[0].Inputs[info.Name] == nil { // it is optional, and so absent from the whole batch
			continue
		}
		t, err := f.join(partsOf(batch, info.Name), info.Ragged)
		if err != nil {
			return nil, err
		}
		joined.Inputs[info.Name] = t
	}
	for _, in := range f.batchInputs {
		t, err := in.make(f.pool, partsOf(batch, in.source), f.batched)
		if err != nil {
			return nil, err
		}
		joined.Inputs[in.name] = t
	}
	answer := f.Executor.Execute([]*infer.Request{&joined})[0]
	defer answer.Outputs.Release()
	if answer.Err != nil {
		return nil, answer.Err
	}
	results := make([]infer.Result, len(batch))
	for i := range results {
		results[i].Outputs = infer.Tensors{}
	}
	for _, info := range f.description.Outputs {
		if err := f.divide(info, answer.Outputs[info.Name], batch, results); err != nil {
			for _, result := range results {
				result.Outputs.Release()
			}
			return nil, err
		}
	}
	return results, nil
}

func partsOf(batch []*infer.Request, input string) []*tensor.Tensor {
	parts := make([]*tensor.Tensor, len(batch))
	for i, request := range batch {
		parts[i] = request.Inputs[input]
	}
	return parts
}

// join borrows the parts, and puts them end to end: in one row if they are ragged, or else along their first axis.
func (f *flattener) join(parts []*tensor.Tensor, ragged bool) (*tensor.Tensor, error) {
	shape, size := slices.Clone(parts[0].Shape), 0
	if ragged {
		shape = []int64{0}
	}
	for i, part := range parts {
		if err := part.Fetch(); err != nil {
			return nil, err
		}
		if size += part.Size(); ragged {
			shape[0] += elementCount(part.Shape)
		} else if i > 0 {
			shape[0] += part.Shape[0]
		}
	}
	if len(parts) == 1 {
		return parts[0].Reshape(shape...)
	}
	buffer, err := f.pool.Get(size)
	if err != nil {
		return nil, err
	}
	defer buffer.Release()
	rest := buffer.Bytes()
	for _, part := range parts {
		rest = rest[copy(rest, part.Bytes()):]
	}
	return tensor.View(buffer, parts[0].Type, shape...)
}

// divide borrows the output of a whole batch, and gives each request its part.
func (f *flattener) divide(info infer.TensorInfo, whole *tensor.Tensor, batch []*infer.Request, results []infer.Result) error {
	if whole == nil {
		return fmt.Errorf("the model gave no output '%s'", info.Name)
	}
	shapes, total := make([][]int64, len(batch)), int64(0)
	for i, request := range batch {
		shapes[i] = f.shapeOfPart(info, whole, request)
		total += elementCount(shapes[i])
	}
	row, err := whole.Reshape(total)
	if err != nil {
		return fmt.Errorf("output '%s' has shape %s, but its requests need the shapes %v; check dims and batch_output", info.Name, shapeText(whole.Shape), shapes)
	}
	defer row.Release()
	var start int64
	for i, shape := range shapes {
		part, err := row.Rows(start, start+elementCount(shape))
		if err != nil {
			return err
		}
		start += part.Shape[0]
		results[i].Outputs[info.Name], err = part.Reshape(shape...)
		if part.Release(); err != nil {
			delete(results[i].Outputs, info.Name)
			return err
		}
	}
	return nil
}

func (f *flattener) shapeOfPart(info infer.TensorInfo, whole *tensor.Tensor, request *infer.Request) []int64 {
	if source := f.scatteredBy[info.Name]; source != "" {
		shape := slices.Clone(info.Shape)
		for axis, size := range shape {
			if size == -1 {
				shape[axis] = request.Inputs[source].Shape[axis]
			}
		}
		return shape
	}
	shape := slices.Clone(whole.Shape)
	if f.batched && len(shape) > 0 {
		for _, input := range request.Inputs { // all have the same batch size
			shape[0] = input.Shape[0]
		}
	}
	return shape
}
