// Package layers compiles an ONNX graph of feature maps into the few kinds of layer that a GPU engine runs.
//
// Maps are channels-last. Concat and Split cost nothing: their operands are views of one wider buffer.
// A view's channels are padded to a multiple of the granule, so that kernels can move 16 bytes at a time.
// The padding holds finite numbers, which every convolution multiplies by zero.
package layers

import "gantry/pipeline/internal/graph"

// Kind is what a Layer computes.
type Kind int

// The kinds of layer.
const (
	// Conv is Activation(convolution of Input + Bias) + Second.
	Conv Kind = iota
	// Depthwise is a Conv in which each channel has one filter of its own. Its Weights are [row][column][channel].
	Depthwise
	// Attend is the layer's Attention over Input.
	Attend
	// Pointwise is Activation(Input) + Second, or times Second.
	Pointwise
	MaxPool
	// Upsample repeats each pixel by the window's Stride.
	Upsample
	// Copy moves channels that are not aligned, or that two concatenations both want. It zeroes the padding after them.
	Copy
)

// Activation is a function of one number. The kernels know these values.
type Activation int32

// The activations. A leaky ReLU is ReLU with a Slope.
const (
	Identity Activation = iota
	SiLU
	ReLU
	Sigmoid
)

// Network is a compiled graph, good for any batch size and any picture size that its layers agree on.
type Network struct {
	Input   View
	Layers  []*Layer
	Outputs map[string]View

	granule int
}

// Layer is one kernel's work.
type Layer struct {
	// Name is the node's, for messages.
	Name          string
	Kind          Kind
	Input, Output View
	// Second is the other operand, or the zero View.
	Second   View
	Multiply bool

	Activation Activation
	Slope      float32
	Window     Window
	Groups     int
	Attention  graph.Attention
	// Weights are [output channel][row][column][input channel], and like Bias include the padding channels.
	Weights, Bias []float32
}

// Window is the neighbourhood that a layer reads, along height and then width.
type Window struct {
	Kernel, Stride, Dilation, PadBefore, PadAfter [2]int
}

// View is a run of channels in a buffer.
type View struct {
	// Channels leaves out the padding, and Padded includes it.
	Channels, Padded int

	buffer *buffer
	offset int
}

// Exists tells a view from the zero View.
func (v View) Exists() bool { return v.buffer != nil }

// buffer is the memory of a feature map. One that a Concat has claimed lies inside its parent.
type buffer struct {
	channels int
	parent   *buffer
	offset   int
}

// root returns the outermost buffer, and the view's first channel in it.
func (v View) root() (*buffer, int) {
	b, offset := v.buffer, v.offset
	for ; b.parent != nil; b = b.parent {
		offset += b.offset
	}
	return b, offset
}

// NarrowInput stores the input with that many channels in all, for a first layer whose kernel needs no more.
// It returns that layer, whose Weights keep their padding, or nil if the input has other readers or suits is false.
func (n *Network) NarrowInput(channels int, suits func(*Layer) bool) *Layer {
	first := n.Layers[0]
	if first.Input != n.Input || first.Second.Exists() || n.Input.Channels > channels || !suits(first) {
		return nil
	}
	readsInput := func(v View) bool { return v.buffer == n.Input.buffer }
	for _, layer := range n.Layers[1:] {
		if readsInput(layer.Input) || readsInput(layer.Second) {
			return nil
		}
	}
	for _, output := range n.Outputs {
		if readsInput(output) {
			return nil
		}
	}
	n.Input.buffer.channels, n.Input.Padded = channels, channels
	return first
}
