package graph

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"gantry/pipeline/tensor"
)

var errSizeBound = errors.New("it is tied to one size of picture or batch")

// trunkWriter copies the nodes before a proven head, with what they took from shape arithmetic made constant.
type trunkWriter struct {
	b         *Builder
	source    *Model
	producers map[string]*Node
	// first and second are evaluations at different sizes, or the same one if the input is fixed.
	first, second map[string]*array
	// names maps each feature map of the source to its name in the trunk, which has no Cast or Identity.
	names map[string]string
}

func (m *Model) trunk(first, second *proof) (*Model, error) {
	input := m.Inputs[0].Name
	w := trunkWriter{source: m, producers: m.producers(), first: first.arrays, second: second.arrays, names: map[string]string{input: input}}
	trunk := &Model{Opset: Opset, Metadata: maps.Clone(m.Metadata), Inputs: []Value{{
		Name: input, Type: tensor.FP32, Shape: []int64{-1, w.first[input].shape[1], -1, -1}, FreeNames: []string{"batch", "", "height", "width"},
	}}}
	w.b = Extend(trunk)
	for name := range w.first { // new constants must keep clear of the names that are yet to be copied
		w.b.used[name] = 1
	}
	for name := range m.Constants {
		w.b.used[name] = 1
	}
	for _, level := range first.head.Levels {
		for _, name := range []string{level.Box, level.Class} {
			trunk.Outputs = append(trunk.Outputs, Value{Name: name, Type: tensor.FP32, Shape: []int64{-1, w.first[name].shape[1], -1, -1}})
		}
	}
	before := &Model{Nodes: m.Nodes, Outputs: trunk.Outputs}
	before.Prune()
	ends, starts := w.findAttention(before.Nodes)
	for _, n := range before.Nodes {
		if end, ok := ends[n]; ok {
			w.copyAttention(n, end)
			continue
		}
		if n.Op == "Shape" || starts[n] || !slices.ContainsFunc(n.Inputs, func(name string) bool { return w.names[name] != "" }) {
			continue
		}
		if err := w.copyNode(n); err != nil {
			return nil, fmt.Errorf("%s: %w", n, err)
		}
	}
	trunk.Prune()
	return trunk, checkFree(trunk, first.head)
}

// findAttention returns the nodes that end an attention in both evaluations, and those that start one.
// The nodes between them read no feature map, and so are not copied.
func (w *trunkWriter) findAttention(nodes []*Node) (ends map[*Node]attentionEnd, starts map[*Node]bool) {
	ends, starts = map[*Node]attentionEnd{}, map[*Node]bool{}
	for _, n := range nodes {
		end, ok := attentionMatcher{w.source, w.producers, w.first}.match(n)
		if again, _ := (attentionMatcher{w.source, w.producers, w.second}).match(n); ok && end == again {
			ends[n], starts[end.start] = end, true
		}
	}
	return ends, starts
}

func (w *trunkWriter) copyAttention(n *Node, end attentionEnd) {
	write := w.b.Attend
	if end.valuesOnly {
		write = w.b.AttentionValues
	}
	w.b.Scope = n.Outputs[0]
	w.names[n.Outputs[0]] = write(w.names[end.start.Inputs[0]], end.Attention)
	w.b.Scope = ""
}

func (w *trunkWriter) copyNode(n *Node) error {
	copied := &Node{Name: n.Name, Op: n.Op, Outputs: slices.Clone(n.Outputs), Attributes: maps.Clone(n.Attributes)}
	var err error
	switch n.Op {
	case "Cast", "Identity":
		if w.first[n.Outputs[0]].integer {
			return errors.New("it makes integers of a feature map")
		}
		w.names[n.Outputs[0]] = w.names[n.Inputs[0]]
		return nil
	case "Split", "Slice", "Resize":
		if w.names[n.Inputs[0]] == "" || len(w.first[n.Inputs[0]].shape) != 4 {
			return errSizeBound
		}
		err = w.foldBounds(n, copied)
	case "Concat":
		if axis, _ := axisOf(Attribute(n, "axis", int64(0)), 4); axis != 1 {
			return errSizeBound
		}
		copied.Attributes["axis"] = int64(1)
		copied.Inputs, err = w.inputs(n)
	case "Conv", "MaxPool", "BatchNormalization", "Add", "Sub", "Mul", "Div", "Sigmoid", "Relu", "LeakyRelu", "HardSwish", "HardSigmoid":
		copied.Inputs, err = w.inputs(n)
	default:
		return errSizeBound
	}
	for _, name := range n.Outputs {
		w.names[name] = name
	}
	w.b.model.Nodes = append(w.b.model.Nodes, copied)
	return err
}

// inputs returns the trunk's names for a node's feature maps and weights.
func (w *trunkWriter) inputs(n *Node) ([]string, error) {
	inputs := slices.Clone(n.Inputs)
	for i, name := range inputs {
		if w.names[name] != "" || name == "" {
			inputs[i] = w.names[name]
			continue
		}
		c := w.weights(name)
		if c == nil {
			return nil, fmt.Errorf("its input %q is computed, not stored", name)
		}
		if c.Type != tensor.FP32 {
			c = Floats(c.Shape, c.Float32s())
		}
		w.b.model.Constants[name] = c
	}
	return inputs, nil
}

// weights finds a constant, also behind the Identity by which PyTorch shares equal ones, or a Cast to another precision.
func (w *trunkWriter) weights(name string) *Constant {
	for range 4 {
		if c := w.source.Constants[name]; c != nil {
			return c
		}
		n := w.producers[name]
		if n == nil || w.first[name].integer || n.Op != "Identity" && n.Op != "Cast" {
			break
		}
		name = n.Inputs[0]
	}
	return nil
}

// foldBounds gives a Split, Slice or Resize constant inputs, if they mean the same in both evaluations.
func (w *trunkWriter) foldBounds(n, copied *Node) error {
	bounds, again := boundsOf(n, w.first), boundsOf(n, w.second)
	if bounds == nil || !slices.Equal(bounds, again) {
		return errSizeBound
	}
	copied.Inputs = []string{w.names[n.Inputs[0]]}
	switch n.Op {
	case "Split":
		copied.Attributes = Attributes{"axis": int64(1)}
		copied.Inputs = append(copied.Inputs, w.b.Ints(bounds...))
	case "Slice":
		copied.Inputs = append(copied.Inputs, w.b.Ints(bounds[0]), w.b.Ints(bounds[1]), w.b.Ints(1))
	case "Resize":
		if Attribute(n, "antialias", int64(0)) != 0 || Attribute(n, "keep_aspect_ratio_policy", "stretch") != "stretch" ||
			!slices.Contains([]string{"asymmetric", "half_pixel"}, Attribute(n, "coordinate_transformation_mode", "half_pixel")) {
			return errors.New("it samples as no YOLOv8 does")
		}
		delete(copied.Attributes, "antialias")
		delete(copied.Attributes, "keep_aspect_ratio_policy")
		copied.Inputs = append(copied.Inputs, "", w.b.Floats([]int64{4}, []float32{1, 1, float32(bounds[0]), float32(bounds[1])}))
	}
	return nil
}

// boundsOf returns a Split's sizes or a Slice's start and end along the channels, or a Resize's whole factors
// for height and width. It is nil if the node does anything else.
func boundsOf(n *Node, arrays map[string]*array) []int64 {
	s := &step{Node: n, in: make([]*array, max(len(n.Inputs), 5))}
	for i, name := range n.Inputs {
		s.in[i] = arrays[name]
	}
	in, out := s.in[0].shape, arrays[n.Outputs[0]].shape
	switch n.Op {
	case "Split":
		if axis, _ := axisOf(Attribute(n, "axis", int64(0)), 4); axis != 1 {
			return nil
		}
		var sizes []int64
		for _, name := range n.Outputs {
			sizes = append(sizes, arrays[name].shape[1])
		}
		return sizes
	case "Slice":
		if r, err := s.ranges(); err == nil && len(r) == 1 && r[0].axis == 1 && r[0].step == 1 {
			return []int64{r[0].start, r[0].end}
		}
	case "Resize":
		if elementCount(in) <= 0 || !slices.Equal(in[:2], out[:2]) || out[2]%in[2] != 0 || out[3]%in[3] != 0 {
			return nil
		}
		factors := []int64{out[2] / in[2], out[3] / in[3]}
		if scales := s.in[2]; scales == nil || len(scales.values) != 4 || slices.Equal(scales.values[2:], []float32{float32(factors[0]), float32(factors[1])}) {
			return factors
		}
	}
	return nil
}

// Stride is what the sides of the input must be multiples of, for a trunk that SplitHead gave: its coarsest map's stride.
func (m *Model) Stride() (int, error) {
	const side = 1024
	arrays, err := shapesOf(m, 1, side, side)
	stride := 1
	for _, n := range m.Nodes {
		if a := arrays[n.Outputs[0]]; err == nil && (n.Op == "Conv" || n.Op == "MaxPool") && a.shape[2] > 0 {
			stride = max(stride, int(side/a.shape[2]))
		}
	}
	return stride, err
}

func shapesOf(trunk *Model, batch, height, width int64) (map[string]*array, error) {
	return evaluate(trunk, []int64{batch, trunk.Inputs[0].Shape[1], height, width}, func(*evaluation, string, *array) error { return nil })
}

// checkFree works out the trunk's shapes at the smallest size and an odd one, which a constant of the old size would not fit.
func checkFree(trunk *Model, head *Head) error {
	stride, err := trunk.Stride()
	if err != nil {
		return err
	}
	for _, size := range [][3]int{{1, stride, stride}, {5, 3 * stride, 7 * stride}} {
		arrays, err := shapesOf(trunk, int64(size[0]), int64(size[1]), int64(size[2]))
		if err != nil {
			return err
		}
		for i, output := range trunk.Outputs {
			step := head.Levels[i/2].Stride
			want := []int64{int64(size[0]), output.Shape[1], int64(size[1] / step), int64(size[2] / step)}
			if a := arrays[output.Name]; a == nil || !slices.Equal(a.shape, want) {
				return fmt.Errorf("the map %q: %w", output.Name, errSizeBound)
			}
		}
	}
	return nil
}
