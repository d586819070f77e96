package graph

import (
	"encoding/binary"
	"maps"
	"slices"

	"github.com/x448/float16"

	"gantry/pipeline/tensor"
)

// Half returns the model with its convolutions in FP16, and with them the activations, sums, pooling and copying of
// the maps that they make. Everything else stays as it is: inputs, outputs, attention and box decoding.
// So does a convolution whose weights are beyond FP16's range. m is not changed, and is returned if nothing can be.
func (m *Model) Half() *Model {
	half := *m
	half.Constants = maps.Clone(m.Constants)
	w := halfWriter{b: Extend(&half), source: m, producers: m.producers(), computed: map[string]string{}, converted: map[string]string{}}
	half.Nodes = nil // after Extend has seen their names
	for _, n := range m.Nodes {
		if floats := w.halfInputs(n); floats > 0 {
			w.copyHalf(n, floats)
		} else {
			half.Nodes = append(half.Nodes, n)
		}
	}
	if len(w.computed) == 0 {
		return m
	}
	half.Prune()
	return &half
}

type halfWriter struct {
	b         *Builder
	source    *Model
	producers map[string]*Node
	// Both give the FP16 name of a value: computed for the outputs of FP16 nodes, converted for FP32 values that those read.
	computed, converted map[string]string
}

// halfInputs is how many of a node's first inputs become FP16: none if the node stays as it is.
func (w *halfWriter) halfInputs(n *Node) int {
	if n.Domain != "" || len(n.Inputs) == 0 || len(n.Outputs) != 1 && n.Op != "Split" {
		return 0
	}
	var floats []string
	switch n.Op {
	case "Conv":
		// After a softmax it weighs the bins of a box's side.
		if len(n.Inputs) < 2 || followsSoftmax(n, w.producers) || slices.ContainsFunc(n.Inputs[1:], w.cannotHalve) {
			return 0
		}
		return len(n.Inputs)
	case "Add", "Mul", "Concat":
		floats = n.Inputs
	case "Sigmoid", "Relu", "LeakyRelu", "HardSwish", "HardSigmoid", "MaxPool", "Split", "Slice", "Resize":
		floats = n.Inputs[:1]
	}
	if slices.ContainsFunc(floats, func(name string) bool { return w.computed[name] == "" }) {
		return 0
	}
	return len(floats)
}

func (w *halfWriter) cannotHalve(weights string) bool {
	const largest = 65504
	c := w.source.Constants[weights]
	return weights != "" && (c == nil || c.Type != tensor.FP32 ||
		slices.ContainsFunc(c.Float32s(), func(v float32) bool { return v < -largest || v > largest }))
}

// copyHalf also casts each output back under its old name. Pruning drops the casts that nothing reads.
func (w *halfWriter) copyHalf(n *Node, floats int) {
	copied := *n
	copied.Inputs, copied.Outputs = slices.Clone(n.Inputs), nil
	for i, name := range n.Inputs[:floats] {
		copied.Inputs[i] = w.halfOf(name)
	}
	w.b.model.Nodes = append(w.b.model.Nodes, &copied)
	for _, name := range n.Outputs {
		w.computed[name] = w.b.Name(name + "/fp16")
		copied.Outputs = append(copied.Outputs, w.computed[name])
		w.b.model.Nodes = append(w.b.model.Nodes, &Node{
			Name: w.b.Name(name + "/to_fp32"), Op: "Cast", Inputs: []string{w.computed[name]}, Outputs: []string{name},
			Attributes: Attributes{"to": TypeCode(tensor.FP32)},
		})
	}
}

func (w *halfWriter) halfOf(name string) string {
	if name == "" || w.computed[name] != "" {
		return w.computed[name]
	}
	if w.converted[name] != "" {
		return w.converted[name]
	}
	if c := w.source.Constants[name]; c != nil {
		data := make([]byte, 0, len(c.Data)/2)
		for _, value := range c.Float32s() {
			data = binary.LittleEndian.AppendUint16(data, float16.Fromfloat32(value).Bits())
		}
		w.converted[name] = w.b.Constant(&Constant{Type: tensor.FP16, Shape: c.Shape, Data: data})
	} else {
		w.converted[name] = w.b.Op("Cast", Attributes{"to": TypeCode(tensor.FP16)}, name)
	}
	return w.converted[name]
}
