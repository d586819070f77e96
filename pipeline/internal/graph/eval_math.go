package graph

import (
	"math"
	"slices"
)

func sigmoid(x float64) float64 { return 1 / (1 + math.Exp(-x)) }

func evalUnary(f func(float64) float64) operator {
	return func(s *step) ([]*array, error) {
		out, err := s.result(s.in[0].shape, s.in[0])
		for i := range out.values {
			out.values[i] = float32(f(float64(s.in[0].values[i])))
		}
		return single(out, err)
	}
}

// broadcastShape is the shape that NumPy's rules give two operands.
func broadcastShape(a, b []int64) ([]int64, bool) {
	if len(a) < len(b) {
		a, b = b, a
	}
	shape := slices.Clone(a)
	for i, size := range b {
		switch joined := &shape[len(a)-len(b)+i]; {
		case *joined == 1:
			*joined = size
		case size != 1 && size != *joined:
			return nil, false
		}
	}
	return shape, true
}

// expand repeats a to a shape that broadcastShape gave for it.
func (s *step) expand(a *array, shape []int64) (*array, error) {
	out, err := s.result(shape, a)
	strides := make([]int64, len(shape))
	for i, stride := range stridesOf(a.shape) {
		if a.shape[i] != 1 {
			strides[len(shape)-len(a.shape)+i] = stride
		}
	}
	copyStrided(out, a, 0, strides)
	return out, err
}

// broadcast returns the first count inputs at their common shape, and a result of that shape.
func (s *step) broadcast(count int) (operands []*array, out *array, err error) {
	var shape []int64
	operands = slices.Clone(s.in[:count])
	for _, a := range operands {
		ok := a != nil
		if ok {
			shape, ok = broadcastShape(shape, a.shape)
		}
		if !ok {
			return nil, nil, errOperands
		}
	}
	if out, err = s.result(shape, operands...); out.values == nil {
		return nil, out, err
	}
	for i, a := range operands {
		if slices.Equal(a.shape, shape) {
			continue
		}
		if operands[i], err = s.expand(a, shape); err != nil {
			return nil, nil, err
		}
	}
	return operands, out, nil
}

func evalArithmetic(s *step) ([]*array, error) {
	operands, out, err := s.broadcast(2)
	if err != nil {
		return nil, err
	}
	for i := range out.values {
		a, b := operands[0].values[i], operands[1].values[i]
		switch {
		case s.Op == "Add":
			out.values[i] = a + b
		case s.Op == "Sub":
			out.values[i] = a - b
		case s.Op == "Mul":
			out.values[i] = a * b
		case s.Op == "Div" && out.integer:
			out.values[i] = float32(math.Trunc(float64(a) / float64(b)))
		case s.Op == "Div":
			out.values[i] = a / b
		case a == b:
			out.values[i] = 1
		}
	}
	out.integer = out.integer || s.Op == "Equal"
	return single(out, nil)
}

func evalWhere(s *step) ([]*array, error) {
	operands, out, err := s.broadcast(3)
	if err != nil {
		return nil, err
	}
	out.integer = s.in[1].integer
	for i := range out.values {
		if out.values[i] = operands[2].values[i]; operands[0].values[i] != 0 {
			out.values[i] = operands[1].values[i]
		}
	}
	return single(out, nil)
}

func evalRange(s *step) ([]*array, error) {
	if slices.ContainsFunc(s.in[:3], func(a *array) bool { return a == nil || len(a.values) != 1 }) {
		return nil, errOperands
	}
	start, limit, delta := s.in[0].values[0], s.in[1].values[0], s.in[2].values[0]
	count := math.Ceil(float64(limit-start) / float64(delta))
	if math.IsNaN(count) || count > maxLiveElements {
		return nil, errOperands
	}
	out, err := s.result([]int64{int64(max(count, 0))}, s.in[0])
	for i := range out.values {
		out.values[i] = start + float32(i)*delta
	}
	return single(out, err)
}

// evalCumSum is for lists only: some releases count cells by summing ones.
func evalCumSum(s *step) ([]*array, error) {
	x := s.in[0]
	if len(x.shape) != 1 || Attribute(s.Node, "exclusive", int64(0)) != 0 || Attribute(s.Node, "reverse", int64(0)) != 0 {
		return nil, errOperands
	}
	out, err := s.result(x.shape, x)
	var sum float32
	for i := range out.values {
		sum += x.values[i]
		out.values[i] = sum
	}
	return single(out, err)
}

func (m *Model) usualSoftmaxAxis() int64 {
	if m.Opset < 13 {
		return 1
	}
	return -1
}

func evalSoftmax(s *step) ([]*array, error) {
	x, flattens := s.in[0], s.e.model.Opset < 13 // before 13 it ran over all axes from the given one on
	axis, ok := axisOf(Attribute(s.Node, "axis", s.e.model.usualSoftmaxAxis()), len(x.shape))
	if !ok {
		return nil, errOperands
	}
	length := x.shape[axis]
	inner := elementCount(x.shape[axis+1:])
	if flattens {
		length, inner = length*inner, 1
	}
	out, err := s.result(x.shape, x)
	for block := int64(0); block < int64(len(out.values)); block += length * inner {
		for first := block; first < block+inner; first++ {
			var sum float32
			for i := first; i < first+length*inner; i += inner {
				out.values[i] = float32(math.Exp(float64(x.values[i]))) // the proof's logits are too small to overflow
				sum += out.values[i]
			}
			for i := first; i < first+length*inner; i += inner {
				out.values[i] /= sum
			}
		}
	}
	return single(out, err)
}

// evalMatMul needs one of its operands to be a lone matrix. Of two equal stacks, as in attention, it gives only the shape.
func evalMatMul(s *step) ([]*array, error) {
	a, b := s.in[0], s.in[1]
	if b != nil && len(a.shape) == 4 && len(b.shape) == 4 && slices.Equal(a.shape[:2], b.shape[:2]) && a.shape[3] == b.shape[2] {
		return single(&array{shape: slices.Concat(a.shape[:3], b.shape[3:])}, nil)
	}
	if b == nil || min(len(a.shape), len(b.shape)) != 2 || a.shape[len(a.shape)-1] != b.shape[len(b.shape)-2] {
		return nil, errOperands
	}
	shape := slices.Concat(a.shape[:len(a.shape)-2], b.shape[:len(b.shape)-2], []int64{a.shape[len(a.shape)-2], b.shape[len(b.shape)-1]})
	out, err := s.result(shape, a, b)
	if err == nil {
		err = s.multiply(out, a, b, b.shape[len(b.shape)-2], b.shape[len(b.shape)-1])
	}
	return single(out, err)
}

// multiply sets out to a times b, whose matrices are depth x columns. A lone matrix serves all of the other's.
func (s *step) multiply(out, a, b *array, depth, columns int64) error {
	const maxDepth = 256 // a head multiplies only by its bins
	if len(out.values) == 0 || depth == 0 {
		return nil
	}
	if depth > maxDepth {
		return errOperands
	}
	s.e.work += int64(len(out.values)) * depth
	rows := int64(len(a.values)) / depth
	for row := range int64(len(out.values)) / columns {
		sums, matrix := out.values[row*columns:][:columns], b.values[row/rows*depth*columns:]
		for k, factor := range a.values[row%rows*depth:][:depth] {
			for i, value := range matrix[int64(k)*columns:][:columns] {
				sums[i] += factor * value
			}
		}
	}
	return nil
}

// evalWindow gives the shape of a Conv or MaxPool, and the values of a 1x1 Conv with no bias, such as a head's.
func evalWindow(s *step) ([]*array, error) {
	x, weights := s.in[0], s.in[1]
	kernel := Attribute[[]int64](s.Node, "kernel_shape", nil)
	strides, dilations := Attribute(s.Node, "strides", []int64{1, 1}), Attribute(s.Node, "dilations", []int64{1, 1})
	pads, groups := Attribute(s.Node, "pads", make([]int64, 4)), Attribute(s.Node, "group", int64(1))
	if len(x.shape) != 4 || Attribute(s.Node, "auto_pad", "NOTSET") != "NOTSET" || Attribute(s.Node, "ceil_mode", int64(0)) != 0 {
		return nil, errOperands
	}
	shape := slices.Clone(x.shape)
	if s.Op == "Conv" {
		if weights == nil || len(weights.shape) != 4 || weights.shape[1]*groups != x.shape[1] {
			return nil, errOperands
		}
		shape[1], kernel = weights.shape[0], weights.shape[2:]
	}
	if len(kernel) != 2 || len(strides) != 2 || len(dilations) != 2 || len(pads) != 4 || slices.Min(strides) < 1 {
		return nil, errOperands
	}
	for i := range 2 {
		shape[2+i] = (x.shape[2+i]+pads[i]+pads[2+i]-dilations[i]*(kernel[i]-1)-1)/strides[i] + 1
	}
	pointwise := s.Op == "Conv" && groups == 1 && s.in[2] == nil && slices.Equal(kernel, []int64{1, 1}) &&
		slices.Max(strides) == 1 && slices.Equal(pads, make([]int64, 4))
	if !pointwise {
		return single(&array{shape: shape}, nil)
	}
	out, err := s.result(shape, x, weights)
	if err == nil {
		err = s.multiply(out, weights, x, x.shape[1], x.shape[2]*x.shape[3])
	}
	return single(out, err)
}

// evalResize gives only a shape.
func evalResize(s *step) ([]*array, error) {
	x, scales := s.in[0], s.in[2]
	shape, ok := s.integers(3, "")
	if len(shape) == 0 && scales != nil && len(scales.values) == len(x.shape) {
		for i, scale := range scales.values {
			shape = append(shape, int64(float32(x.shape[i])*scale))
		}
	}
	if !ok || len(shape) != len(x.shape) || s.Attributes["axes"] != nil {
		return nil, errOperands
	}
	return single(&array{shape: shape}, nil)
}
