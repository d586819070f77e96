package graph

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"gantry/pipeline/tensor"
)

const (
	maxLiveElements = 1 << 28 // held at once
	maxWorkElements = 1 << 31 // computed in all
	// maxKeptElements is the size up to which an array's values outlive their last use, so that bounds can be folded.
	maxKeptElements = 64
)

var errOperands = errors.New("no supported YOLO uses this operator with such inputs or attributes")

// array is a value during an evaluation. Integers are held as floats too, which is exact for the sizes of a detector.
type array struct {
	shape []int64
	// values is nil if only the shape is known, as for all that the picture flows through before the head.
	values  []float32
	integer bool
}

// evaluation runs a graph in Go, working out every shape, and the values that can be known without running a convolution.
type evaluation struct {
	model      *Model
	arrays     map[string]*array
	live, work int64
}

// operator computes a node's outputs. It may trust nothing about the node.
type operator func(*step) ([]*array, error)

// step is one node with its inputs. An input that was left out is nil.
type step struct {
	*Node
	e  *evaluation
	in []*array
}

// evaluate runs m on an input of the given shape. fill may give values to each array as it is made.
func evaluate(m *Model, shape []int64, fill func(e *evaluation, name string, a *array) error) (map[string]*array, error) {
	e := &evaluation{model: m, arrays: map[string]*array{m.Inputs[0].Name: {shape: shape}}}
	lastUse := map[string]*Node{}
	for _, n := range m.Nodes {
		for _, name := range n.Inputs {
			lastUse[name] = n
		}
	}
	for _, output := range m.Outputs {
		delete(lastUse, output.Name)
	}
	for _, n := range m.Nodes {
		if err := e.run(n, fill); err != nil {
			return nil, fmt.Errorf("%s: %w", n, err)
		}
		for _, name := range n.Inputs {
			if a := e.arrays[name]; lastUse[name] == n && a != nil && len(a.values) > maxKeptElements {
				e.live -= int64(len(a.values))
				a.values = nil
			}
		}
	}
	return e.arrays, nil
}

func (e *evaluation) run(n *Node, fill func(*evaluation, string, *array) error) error {
	op := operatorOf(n)
	if op == nil {
		return errors.New("no supported YOLO has this operator")
	}
	s := &step{Node: n, e: e, in: make([]*array, max(len(n.Inputs), 5))}
	for i, name := range n.Inputs {
		idleWeights := n.Op == "Conv" && i > 0 && (s.in[0] == nil || s.in[0].values == nil)
		if s.in[i] = e.input(name, !idleWeights); name != "" && s.in[i] == nil {
			return fmt.Errorf("%q has no numeric value", name)
		}
	}
	if s.in[0] == nil {
		return errOperands
	}
	outputs, err := op(s)
	if err != nil {
		return err
	}
	if len(outputs) != len(n.Outputs) {
		return errOperands
	}
	for i, a := range outputs {
		if elementCount(a.shape) < 0 || len(a.shape) > maxRank {
			return errOperands
		}
		if err := fill(e, n.Outputs[i], a); err != nil {
			return err
		}
		e.live += int64(len(a.values))
		e.arrays[n.Outputs[i]] = a
	}
	return nil
}

// input returns a named array. A constant comes with its values only if they are wanted, which most weights' are not.
func (e *evaluation) input(name string, wanted bool) *array {
	if a := e.arrays[name]; a != nil && name != "" {
		return a
	}
	c := e.model.Constants[name]
	if c == nil || c.Type.Size() == 0 || int64(len(c.Data)/c.Type.Size()) != elementCount(c.Shape) {
		return nil
	}
	a := &array{shape: c.Shape, integer: !isFloat(c.Type)}
	if wanted {
		a.values = c.Float32s()
		e.live += int64(len(a.values))
		e.arrays[name] = a
	}
	return a
}

// allocate gives an array zeroed values.
func (e *evaluation) allocate(a *array) error {
	count := elementCount(a.shape)
	if count < 0 {
		return errOperands
	}
	if e.work += count; e.live+count > maxLiveElements || e.work > maxWorkElements {
		return fmt.Errorf("shape %v is too large to evaluate", a.shape)
	}
	a.values = make([]float32, count)
	return nil
}

// result makes an output of the first source's kind, which has room for values only if every source has them.
func (s *step) result(shape []int64, sources ...*array) (*array, error) {
	a := &array{shape: shape, integer: len(sources) > 0 && sources[0].integer}
	if slices.ContainsFunc(sources, func(source *array) bool { return source.values == nil }) {
		return a, nil
	}
	return a, s.e.allocate(a)
}

// integers returns a list that is an input at index, or in older operator sets an attribute.
// It is nil if there is neither, and ok is false if the input's values depend on the picture.
func (s *step) integers(index int, attribute string) (list []int64, ok bool) {
	a := s.in[index]
	if a == nil {
		return Attribute[[]int64](s.Node, attribute, nil), true
	}
	if len(a.values) > maxKeptElements {
		return nil, false
	}
	list = make([]int64, len(a.values))
	for i, value := range a.values {
		list[i] = int64(max(min(value, 1<<40), -1<<40)) // "to the end" is written as the largest integer
	}
	return list, a.values != nil
}

// axisOf resolves an axis that may count from the end.
func axisOf(axis int64, rank int) (int, bool) {
	if axis < 0 {
		axis += int64(rank)
	}
	return int(axis), axis >= 0 && axis < int64(rank)
}

func stridesOf(shape []int64) []int64 {
	strides, size := make([]int64, len(shape)), int64(1)
	for axis := len(shape) - 1; axis >= 0; axis-- {
		strides[axis] = size
		size *= shape[axis]
	}
	return strides
}

// copyStrided fills to, if it has room for values, by walking from with a stride for each of to's axes.
func copyStrided(to, from *array, offset int64, strides []int64) {
	index := make([]int64, len(to.shape))
	for i := range to.values {
		to.values[i] = from.values[offset]
		for axis := len(index) - 1; axis >= 0; axis-- {
			offset += strides[axis]
			if index[axis]++; index[axis] < to.shape[axis] {
				break
			}
			offset -= index[axis] * strides[axis]
			index[axis] = 0
		}
	}
}

func single(a *array, err error) ([]*array, error) { return []*array{a}, err }

func operatorOf(n *Node) operator {
	if n.Domain != "" {
		return nil
	}
	switch n.Op {
	case "Add", "Sub", "Mul", "Div", "Equal":
		return evalArithmetic
	case "Sigmoid":
		return evalUnary(sigmoid)
	case "Floor":
		return evalUnary(math.Floor)
	case "Neg":
		return evalUnary(func(x float64) float64 { return -x })
	case "Relu", "LeakyRelu", "HardSwish", "HardSigmoid", "BatchNormalization":
		return func(s *step) ([]*array, error) { return []*array{{shape: s.in[0].shape}}, nil }
	case "Cast":
		return evalCast
	case "Identity", "Reshape", "Squeeze", "Unsqueeze", "Flatten":
		return evalReshape
	case "Conv", "MaxPool":
		return evalWindow
	}
	return map[string]operator{
		"Concat": evalConcat, "ConstantOfShape": evalConstantOfShape, "Expand": evalExpand, "Gather": evalGather,
		"MatMul": evalMatMul, "Range": evalRange, "Resize": evalResize, "Shape": evalShape, "Slice": evalSlice,
		"Softmax": evalSoftmax, "Split": evalSplit, "Transpose": evalTranspose, "Where": evalWhere, "CumSum": evalCumSum,
	}[n.Op]
}

func evalCast(s *step) ([]*array, error) {
	to := typeOfCode(Attribute(s.Node, "to", int64(0)))
	if to.Size() == 0 || to == tensor.Bool && !s.in[0].integer {
		return nil, errOperands
	}
	// FP16 is not rounded to: the proof is of what the graph means, and the trunk is made FP32.
	convert := func(x float64) float64 { return x }
	if !isFloat(to) {
		convert = math.Trunc
	}
	outputs, err := evalUnary(convert)(s)
	outputs[0].integer = !isFloat(to)
	return outputs, err
}
