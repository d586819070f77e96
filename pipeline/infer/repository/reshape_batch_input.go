package repository

import (
	"slices"

	"gantry/internal/tritonpb/configpb"
	"gantry/internal/tritonpb/configpb/pbtxt"
	"gantry/pipeline/infer"
	"gantry/pipeline/tensor"
)

// batchInput is a tensor that tells the model how the requests of a batch lie in one of its inputs.
type batchInput struct {
	name, source string
	kind         configpb.BatchInput_Kind
	dataType     tensor.DataType
	item         int // in the config's list
}

func (c *config) checkBatchTensors() error {
	inputs, outputs := describeAll(c.inputs(), declaration.outer), describeAll(c.outputs(), declaration.outer)
	checkSource := func(field string, item int, sources []string) error {
		if len(sources) != 1 || indexOf(inputs, sources[0]) < 0 || inputs[indexOf(inputs, sources[0])].Optional {
			return c.at(field, pbtxt.Item(item), "source_input").errorf("source_input is %q; name one input of this config that is not optional", sources)
		}
		return nil
	}
	taken := map[string]bool{}
	for i, in := range c.GetBatchInput() {
		if err := checkSource("batch_input", i, in.GetSourceInput()); err != nil {
			return err
		}
		if t := in.GetDataType(); t != configpb.DataType_TYPE_INT32 && t != configpb.DataType_TYPE_FP32 {
			return c.at("batch_input", pbtxt.Item(i), "data_type").errorf("data_type is %s; a batch_input is TYPE_INT32 or TYPE_FP32", enumName(t.String()))
		}
		for _, name := range in.GetTargetName() {
			if taken[name] || indexOf(inputs, name) >= 0 {
				return c.at("batch_input", pbtxt.Item(i), "target_name").errorf("%q is given twice; list it under one batch_input, and not under input", name)
			}
			taken[name] = true
		}
	}
	clear(taken)
	for i, out := range c.GetBatchOutput() {
		if err := checkSource("batch_output", i, out.GetSourceInput()); err != nil {
			return err
		}
		for _, name := range out.GetTargetName() {
			if taken[name] || indexOf(outputs, name) < 0 {
				return c.at("batch_output", pbtxt.Item(i), "target_name").errorf("%q must be listed under output, and under one batch_output", name)
			}
			taken[name] = true
		}
	}
	return nil
}

func (c *config) batchInputs() (list []batchInput) {
	for i, in := range c.GetBatchInput() {
		for _, name := range in.GetTargetName() {
			list = append(list, batchInput{name, in.GetSourceInput()[0], in.GetKind(), tensor.DataType(in.GetDataType()), i})
		}
	}
	return list
}

func (in batchInput) info() infer.TensorInfo {
	if in.kind == configpb.BatchInput_BATCH_ITEM_SHAPE {
		return infer.TensorInfo{Name: in.name, Type: in.dataType, Shape: []int64{-1, -1}}
	}
	return infer.TensorInfo{Name: in.name, Type: in.dataType, Shape: []int64{-1}}
}

// values describes the sources, which are one tensor of each request.
func (in batchInput) values(sources []*tensor.Tensor, batched bool) (values, shape []int64) {
	var total, largest, items int64
	if in.kind == configpb.BatchInput_BATCH_ACCUMULATED_ELEMENT_COUNT_WITH_ZERO {
		values = append(values, 0)
	}
	for _, source := range sources {
		count := elementCount(source.Shape)
		total, largest = total+count, max(largest, count)
		switch in.kind {
		case configpb.BatchInput_BATCH_ELEMENT_COUNT:
			values = append(values, count)
		case configpb.BatchInput_BATCH_ACCUMULATED_ELEMENT_COUNT, configpb.BatchInput_BATCH_ACCUMULATED_ELEMENT_COUNT_WITH_ZERO:
			values = append(values, total)
		case configpb.BatchInput_BATCH_ITEM_SHAPE, configpb.BatchInput_BATCH_ITEM_SHAPE_FLATTEN:
			rows, item := int64(1), source.Shape
			if batched {
				rows, item = item[0], item[1:]
			}
			values, items = append(values, slices.Repeat(item, int(rows))...), items+rows
		}
	}
	switch in.kind {
	case configpb.BatchInput_BATCH_MAX_ELEMENT_COUNT_AS_SHAPE:
		return nil, []int64{largest}
	case configpb.BatchInput_BATCH_ITEM_SHAPE:
		return values, []int64{items, int64(len(values)) / items}
	}
	return values, []int64{int64(len(values))}
}

func (in batchInput) make(pool *tensor.Pool, sources []*tensor.Tensor, batched bool) (*tensor.Tensor, error) {
	values, shape := in.values(sources, batched)
	t, err := tensor.New(pool, in.dataType, shape...)
	if err != nil {
		return nil, err
	}
	clear(t.Bytes())
	for i, value := range values {
		if in.dataType == tensor.FP32 {
			tensor.Values[float32](t)[i] = float32(value)
		} else {
			tensor.Values[int32](t)[i] = int32(value)
		}
	}
	return t, nil
}

// elementCount is for the shape of a tensor that exists, or may: one too large to exist has no elements.
func elementCount(shape []int64) int64 {
	count, _ := tensor.Count(shape)
	return int64(count)
}
