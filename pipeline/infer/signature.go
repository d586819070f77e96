package infer

import (
	"slices"
	"strconv"
	"strings"

	"gantry/pipeline/tensor"
)

// signature is what a model takes and gives. Its messages keep the phrases that Triton's clients match.
type signature struct {
	name            string
	maxBatchSize    int
	inputs, outputs []TensorInfo
	sparse          bool // a result may lack outputs
	loose           bool // and have any type and shape
}

// checkInputs returns the request's batch size, which is 1 for a model that has no batch axis.
func (s *signature) checkInputs(inputs Tensors) (int, error) {
	for name := range inputs {
		if !hasTensor(s.inputs, name) {
			return 0, s.unexpectedInput(name)
		}
	}
	size := 0
	for _, info := range s.inputs {
		t := inputs[info.Name]
		if t == nil && info.Optional {
			continue
		}
		if err := s.checkInput(info, t); err != nil {
			return 0, err
		}
		if s.maxBatchSize > 0 {
			var err error
			if size, err = s.checkBatchSize(info.Name, t.Shape[0], size); err != nil {
				return 0, err
			}
		}
	}
	return max(size, 1), nil
}

func (s *signature) checkInput(info TensorInfo, t *tensor.Tensor) error {
	switch {
	case t == nil:
		return s.missingInput(info.Name)
	case t.Type != info.Type:
		return Errorf(ErrInvalid, "inference input '%s' data-type is '%s', but model '%s' expects '%s'",
			info.Name, t.Type, s.name, info.Type)
	case !shapesAgree(info.Shape, t.Shape):
		return Errorf(ErrInvalid, "unexpected shape for input '%s' for model '%s'. Expected %s, got %s",
			info.Name, s.name, formatShape(info.Shape), formatShape(t.Shape))
	}
	return nil
}

// checkBatchSize compares an input's first axis with the model's limit, and with that of earlier inputs unless it is 0.
func (s *signature) checkBatchSize(input string, size int64, earlier int) (int, error) {
	if size < 1 || size > int64(s.maxBatchSize) {
		return 0, Errorf(ErrInvalid, "input '%s' has batch size %d, but model '%s' takes 1 to %d",
			input, size, s.name, s.maxBatchSize)
	}
	if earlier != 0 && int(size) != earlier {
		return 0, Errorf(ErrInvalid, "input '%s' has batch size %d, but another input for model '%s' has %d",
			input, size, s.name, earlier)
	}
	return int(size), nil
}

func (s *signature) checkOutputs(wanted []string) error {
	for _, name := range wanted {
		if !hasTensor(s.outputs, name) {
			return Errorf(ErrInvalid, "unexpected inference output '%s' for model '%s', which gives %s",
				name, s.name, formatNames(s.outputs))
		}
	}
	return nil
}

// dropUnwanted releases the outputs that the model hides, or that the request did not ask for.
func (s *signature) dropUnwanted(outputs Tensors, wanted []string) {
	for name, t := range outputs {
		if !hasTensor(s.outputs, name) || len(wanted) > 0 && !slices.Contains(wanted, name) {
			t.Release()
			delete(outputs, name)
		}
	}
}

func (s *signature) missingInput(name string) error {
	return Errorf(ErrInvalid, "missing input '%s' for model '%s', which takes %s", name, s.name, formatNames(s.inputs))
}

func (s *signature) unexpectedInput(name string) error {
	return Errorf(ErrInvalid, "unexpected inference input '%s' for model '%s', which takes %s",
		name, s.name, formatNames(s.inputs))
}

// checkBatchAxes refuses a batching model with a tensor that cannot hold a batch.
func (s *signature) checkBatchAxes() error {
	for _, info := range slices.Concat(s.inputs, s.outputs) {
		if s.maxBatchSize > 0 && (len(info.Shape) == 0 || info.Shape[0] != -1) {
			return Errorf(ErrInvalid, "max_batch_size is %d, but the first axis of '%s' %s is not free; set max_batch_size to 0",
				s.maxBatchSize, info.Name, formatShape(info.Shape))
		}
	}
	return nil
}

func findTensor(infos []TensorInfo, name string) (TensorInfo, bool) {
	for _, info := range infos {
		if info.Name == name {
			return info, true
		}
	}
	return TensorInfo{}, false
}

func hasTensor(infos []TensorInfo, name string) bool {
	_, found := findTensor(infos, name)
	return found
}

// shapesAgree reports whether some tensor could have both shapes.
func shapesAgree(a, b []int64) bool {
	return slices.EqualFunc(a, b, func(x, y int64) bool { return x == y || x == -1 || y == -1 })
}

func formatShape(shape []int64) string {
	sizes := make([]string, len(shape))
	for i, size := range shape {
		sizes[i] = strconv.FormatInt(size, 10)
	}
	return "[" + strings.Join(sizes, ",") + "]"
}

func formatNames(infos []TensorInfo) string {
	names := make([]string, len(infos))
	for i, info := range infos {
		names[i] = "'" + info.Name + "'"
	}
	return strings.Join(names, ", ")
}
