package load

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"gantry/pipeline/infer"
	"gantry/pipeline/tensor"
)

const (
	// mostRequestBytes bounds one request. Of a folder or file, requests are made until they hold mostInputBytes.
	mostRequestBytes = 1 << 30
	mostInputBytes   = 256 << 20
)

// InputOptions say what requests carry. Inputs that neither Images nor Data fill are random, or left out if optional.
// Errors speak of the flags --batch, --shape, --images and --input-data.
type InputOptions struct {
	// Batch is the items in a request. 0 means 1.
	Batch int
	// Shapes fix free sizes, by input. They leave out the batch axis of a model that has one.
	Shapes map[string][]int64
	// Images is a picture or a folder of them, for the first input that can take one.
	Images string
	// Data is a file in perf_analyzer's JSON format.
	Data string
}

// item is the content of one input for one member of a batch.
type item struct {
	shape []int64
	data  []byte
}

// source gives the items of some inputs, for each of its steps.
type source struct {
	steps int
	step  func(index int) (map[string]item, error)
	// alike fills a batch with copies of one step, where steps differ in shape by nature.
	alike bool
}

// MakeInputs returns the inputs of one or more requests, to be sent in turn. The shapes of a model with a maxBatch above 0
// begin with the batch axis. The tensors are in Go's memory, and need no release.
func MakeInputs(inputs []infer.TensorInfo, maxBatch int, o InputOptions) ([]infer.Tensors, error) {
	batch := max(o.Batch, 1)
	switch {
	case maxBatch == 0 && batch > 1:
		return nil, fmt.Errorf("--batch is %d, but the model has no batch axis; give whole shapes with --shape", batch)
	case maxBatch > 0 && batch > maxBatch:
		return nil, fmt.Errorf("--batch is %d, but the model takes at most %d", batch, maxBatch)
	}
	inputs, err := itemInfos(inputs, maxBatch > 0, o.Shapes)
	if err != nil {
		return nil, err
	}
	from := source{steps: 1, step: func(int) (map[string]item, error) { return map[string]item{}, nil }}
	switch {
	case o.Images != "" && o.Data != "":
		err = errors.New("give --images or --input-data, not both")
	case o.Images != "":
		from, err = imageSource(o.Images, inputs)
	case o.Data != "":
		from, err = dataSource(o.Data, inputs)
	}
	if err != nil {
		return nil, err
	}
	var requests []infer.Tensors
	stride, random := batch, newRandomItems()
	if from.alike {
		stride = 1
	}
	for first, total := 0, 0; first < from.steps && total < mostInputBytes; first += stride {
		members, size := map[string][]item{}, 0
		for i := range batch {
			step, err := from.step((first + i%stride) % from.steps)
			if err == nil {
				err = random.fill(step, inputs)
			}
			if err != nil {
				return nil, err
			}
			for name, it := range step {
				members[name], size = append(members[name], it), size+len(it.data)
			}
			if size > mostRequestBytes {
				return nil, errors.New("a request would be over 1 GiB; lower --batch or --shape")
			}
		}
		request := infer.Tensors{}
		for _, input := range inputs {
			if items := members[input.Name]; items != nil {
				if request[input.Name], err = join(input.Type, items, batch, maxBatch > 0); err != nil {
					return nil, fmt.Errorf("input %q: %w", input.Name, err)
				}
			}
		}
		requests, total = append(requests, request), total+size
	}
	return requests, nil
}

// itemInfos describes one member of a batch, with the shapes that were asked for. To give a shape is to ask for the input.
func itemInfos(inputs []infer.TensorInfo, batched bool, shapes map[string][]int64) ([]infer.TensorInfo, error) {
	inputs = slices.Clone(inputs)
	for _, name := range slices.Sorted(maps.Keys(shapes)) {
		if _, err := find(inputs, name); err != nil {
			return nil, fmt.Errorf("--shape: %w", err)
		}
	}
	for i := range inputs {
		input := &inputs[i]
		if batched && len(input.Shape) > 0 {
			input.Shape = input.Shape[1:]
		}
		shape, given := shapes[input.Name]
		if !given {
			continue
		}
		if !fits(shape, input.Shape) {
			hint := ""
			if batched {
				hint = " after its batch axis, which --batch sets"
			}
			return nil, fmt.Errorf("--shape gives %q as %v, but the model takes %v%s", input.Name, shape, input.Shape, hint)
		}
		input.Shape, input.Optional = shape, false
	}
	return inputs, nil
}

func find(inputs []infer.TensorInfo, name string) (infer.TensorInfo, error) {
	i := slices.IndexFunc(inputs, func(input infer.TensorInfo) bool { return input.Name == name })
	if i < 0 {
		return infer.TensorInfo{}, fmt.Errorf("the model has no input %q; it has %s", name, describe(inputs))
	}
	return inputs[i], nil
}

func describe(inputs []infer.TensorInfo) string {
	var parts []string
	for _, input := range inputs {
		parts = append(parts, fmt.Sprintf("%q %v %v", input.Name, input.Type, input.Shape))
	}
	return strings.Join(parts, ", ")
}

func fits(shape, pattern []int64) bool {
	return slices.EqualFunc(shape, pattern, func(size, wanted int64) bool { return size >= 0 && (wanted < 0 || size == wanted) })
}

func isFree(shape []int64) bool {
	return slices.ContainsFunc(shape, func(size int64) bool { return size < 0 })
}

func errFreeShape(input infer.TensorInfo) error {
	sizes := strings.ReplaceAll(strings.Trim(fmt.Sprint(input.Shape), "[]"), "-1", "N")
	return fmt.Errorf("input %q has free sizes; fix each N with --shape %s:%s", input.Name, input.Name, strings.ReplaceAll(sizes, " ", ","))
}

func join(t tensor.DataType, items []item, batch int, batched bool) (*tensor.Tensor, error) {
	if len(items) != batch {
		return nil, errors.New("only some members of a batch have it; use --batch 1")
	}
	shape := items[0].shape
	var parts [][]byte
	for _, it := range items {
		if !slices.Equal(it.shape, shape) {
			return nil, fmt.Errorf("the shapes %v and %v cannot share a batch; use --batch 1 or --shape", shape, it.shape)
		}
		parts = append(parts, it.data)
	}
	if batched {
		shape = append([]int64{int64(batch)}, shape...)
	}
	buffer := tensor.Wrap(bytes.Join(parts, nil))
	defer buffer.Release()
	return tensor.View(buffer, t, shape...)
}
