package graph

import "slices"

func evalShape(s *step) ([]*array, error) {
	sizes := s.in[0].shape
	rank := int64(len(sizes))
	start, end := clampIndex(Attribute(s.Node, "start", int64(0)), rank), clampIndex(Attribute(s.Node, "end", rank), rank)
	out := &array{shape: []int64{max(end-start, 0)}, values: []float32{}, integer: true}
	for _, size := range sizes[start:max(start, end)] {
		out.values = append(out.values, float32(size))
	}
	return single(out, nil)
}

// clampIndex resolves a bound that may count from the end, or lie beyond either end.
func clampIndex(index, size int64) int64 {
	if index < 0 {
		index += size
	}
	return max(0, min(index, size))
}

// evalReshape serves the operators that leave the values as they are.
func evalReshape(s *step) ([]*array, error) {
	x := s.in[0]
	list, ok := s.integers(1, "axes")
	shape := x.shape
	switch s.Op {
	case "Reshape":
		shape = reshaped(x.shape, list, Attribute(s.Node, "allowzero", int64(0)) != 0)
	case "Flatten":
		axis := clampIndex(Attribute(s.Node, "axis", int64(1)), int64(len(shape)))
		shape = []int64{elementCount(shape[:axis]), elementCount(shape[axis:])}
	case "Squeeze":
		shape = nil
		for axis, size := range x.shape {
			if size != 1 || list != nil && !hasAxis(list, axis, len(x.shape)) {
				shape = append(shape, size)
			}
		}
	case "Unsqueeze":
		shape = slices.Clone(shape)
		rank := len(shape) + len(list)
		for axis := 0; axis < min(rank, maxRank) && axis <= len(shape); axis++ {
			if hasAxis(list, axis, rank) {
				shape = slices.Insert(shape, axis, 1)
			}
		}
		ok = ok && len(shape) == rank
	}
	if !ok || elementCount(shape) != elementCount(x.shape) {
		return nil, errOperands
	}
	return single(&array{shape, x.values, x.integer}, nil)
}

func hasAxis(axes []int64, axis, rank int) bool {
	return slices.Contains(axes, int64(axis)) || slices.Contains(axes, int64(axis-rank))
}

// reshaped fills in Reshape's 0, for "as it was", and -1, for "the rest".
func reshaped(from, wanted []int64, zeroIsZero bool) []int64 {
	shape := slices.Clone(wanted)
	for i, size := range shape {
		if size == 0 && !zeroIsZero && i < len(from) {
			shape[i] = from[i]
		}
	}
	if rest := slices.Index(shape, -1); rest >= 0 {
		shape[rest] = 1
		shape[rest] = elementCount(from) / max(elementCount(shape), 1)
	}
	return shape
}

func evalConstantOfShape(s *step) ([]*array, error) {
	shape, ok := s.integers(0, "")
	value := Attribute(s.Node, "value", Floats(nil, []float32{0}))
	values := value.Float32s()
	if !ok || len(values) != 1 {
		return nil, errOperands
	}
	return single(s.expand(&array{values: values, integer: !isFloat(value.Type)}, shape))
}

func evalExpand(s *step) ([]*array, error) {
	wanted, known := s.integers(1, "")
	shape, ok := broadcastShape(s.in[0].shape, wanted)
	if !known || !ok {
		return nil, errOperands
	}
	return single(s.expand(s.in[0], shape))
}

func evalTranspose(s *step) ([]*array, error) {
	x := s.in[0]
	order := Attribute[[]int64](s.Node, "perm", nil)
	if order == nil {
		for axis := range slices.Backward(x.shape) {
			order = append(order, int64(axis))
		}
	}
	for axis := range x.shape {
		if !slices.Contains(order, int64(axis)) {
			return nil, errOperands
		}
	}
	if len(order) != len(x.shape) {
		return nil, errOperands
	}
	var shape, strides []int64
	for _, axis := range order {
		shape, strides = append(shape, x.shape[axis]), append(strides, stridesOf(x.shape)[axis])
	}
	out, err := s.result(shape, x)
	copyStrided(out, x, 0, strides)
	return single(out, err)
}

// sliceRange is the part of one axis that a Slice takes.
type sliceRange struct {
	axis             int
	start, end, step int64
}

// ranges resolves a Slice's bounds. Steps must be positive.
func (s *step) ranges() ([]sliceRange, error) {
	starts, ok1 := s.integers(1, "starts")
	ends, ok2 := s.integers(2, "ends")
	axes, ok3 := s.integers(3, "axes")
	steps, ok4 := s.integers(4, "")
	if !ok1 || !ok2 || !ok3 || !ok4 || len(ends) != len(starts) {
		return nil, errOperands
	}
	shape := s.in[0].shape
	var ranges []sliceRange
	for i := range starts {
		wanted, step := int64(i), int64(1)
		if i < len(axes) {
			wanted = axes[i]
		}
		if i < len(steps) {
			step = steps[i]
		}
		axis, ok := axisOf(wanted, len(shape))
		if !ok || step < 1 || slices.ContainsFunc(ranges, func(r sliceRange) bool { return r.axis == axis }) {
			return nil, errOperands
		}
		start := clampIndex(starts[i], shape[axis])
		ranges = append(ranges, sliceRange{axis, start, max(start, clampIndex(ends[i], shape[axis])), step})
	}
	return ranges, nil
}

func (s *step) slice(ranges ...sliceRange) (*array, error) {
	x := s.in[0]
	shape, strides, offset := slices.Clone(x.shape), stridesOf(x.shape), int64(0)
	for _, r := range ranges {
		shape[r.axis] = (r.end - r.start + r.step - 1) / r.step
		offset += r.start * strides[r.axis]
		strides[r.axis] *= r.step
	}
	out, err := s.result(shape, x)
	copyStrided(out, x, offset, strides)
	return out, err
}

func evalSlice(s *step) ([]*array, error) {
	ranges, err := s.ranges()
	if err != nil {
		return nil, err
	}
	return single(s.slice(ranges...))
}

func evalSplit(s *step) ([]*array, error) {
	sizes, known := s.integers(1, "split")
	axis, ok := axisOf(Attribute(s.Node, "axis", int64(0)), len(s.in[0].shape))
	if !known || !ok || len(s.Outputs) == 0 || sizes != nil && len(sizes) != len(s.Outputs) {
		return nil, errOperands
	}
	length, parts := s.in[0].shape[axis], int64(len(s.Outputs))
	var outputs []*array
	var start int64
	for i := range s.Outputs {
		size := min((length+parts-1)/parts, length-start)
		if sizes != nil {
			size = sizes[i]
		}
		if size < 0 || size > length-start {
			return nil, errOperands
		}
		out, err := s.slice(sliceRange{axis, start, start + size, 1})
		if err != nil {
			return nil, err
		}
		outputs, start = append(outputs, out), start+size
	}
	if start != length {
		return nil, errOperands
	}
	return outputs, nil
}

func evalConcat(s *step) ([]*array, error) {
	parts := s.in[:len(s.Inputs)]
	shape := slices.Clone(parts[0].shape)
	axis, ok := axisOf(Attribute(s.Node, "axis", int64(0)), len(shape))
	if !ok {
		return nil, errOperands
	}
	for _, part := range parts[1:] {
		if part == nil || len(part.shape) != len(shape) ||
			!slices.Equal(part.shape[:axis], shape[:axis]) || !slices.Equal(part.shape[axis+1:], shape[axis+1:]) {
			return nil, errOperands
		}
		shape[axis] += part.shape[axis]
	}
	out, err := s.result(shape, parts...)
	inner := elementCount(shape[axis+1:])
	for block, rest := int64(0), out.values; len(rest) > 0; block++ {
		for _, part := range parts {
			size := part.shape[axis] * inner
			rest = rest[copy(rest, part.values[block*size:][:size]):]
		}
	}
	return single(out, err)
}

func evalGather(s *step) ([]*array, error) {
	x := s.in[0]
	indices, known := s.integers(1, "")
	axis, ok := axisOf(Attribute(s.Node, "axis", int64(0)), len(x.shape))
	if !known || !ok || s.in[1] == nil {
		return nil, errOperands
	}
	length := x.shape[axis]
	if slices.ContainsFunc(indices, func(index int64) bool { return index < -length || index >= length }) {
		return nil, errOperands
	}
	out, err := s.result(slices.Concat(x.shape[:axis], s.in[1].shape, x.shape[axis+1:]), x)
	inner := elementCount(x.shape[axis+1:])
	for block, rest := int64(0), out.values; len(rest) > 0; block++ {
		for _, index := range indices {
			rest = rest[copy(rest, x.values[(block*length+(index+length)%length)*inner:][:inner]):]
		}
	}
	return single(out, err)
}
