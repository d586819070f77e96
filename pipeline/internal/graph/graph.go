// Package graph reads, rewrites and writes ONNX graphs.
package graph

import "gantry/pipeline/tensor"

// Opset is the version of the standard operators in graphs that this package builds or rewrites.
const Opset = 17

// Model is an ONNX model. Its nodes are in an order in which they can run.
// It leaves out only what cannot change a result: descriptions, and shape hints for inner values.
type Model struct {
	Opset int64
	// OtherOpsets holds the version of each operator domain but the standard one.
	OtherOpsets map[string]int64
	// IRVersion is that of the file that was read, or 0.
	IRVersion       int64
	Inputs, Outputs []Value
	Nodes           []*Node
	// Constants holds the initializers, and the values of Constant nodes, which are not in Nodes.
	Constants map[string]*Constant
	Metadata  map[string]string
}

// Value is an input or output of a graph. Shape has -1 for a free size, which FreeNames may name at the same index.
// A nil Shape means that even the number of axes is not stated.
type Value struct {
	Name      string
	Type      tensor.DataType
	Shape     []int64
	FreeNames []string
}

// Node is one operator. An optional input that is left out has an empty name.
type Node struct {
	Name, Op, Domain string
	Inputs, Outputs  []string
	// Attributes hold an int64, float32, string, []int64, []float32, []string, *Constant or *Model (a subgraph) each.
	Attributes map[string]any
}

// Attribute returns the node's attribute of that name and type, or else fallback.
func Attribute[T any](n *Node, name string, fallback T) T {
	if value, ok := n.Attributes[name].(T); ok {
		return value
	}
	return fallback
}

// Constant is a tensor stored in the graph, row-major and little-endian.
type Constant struct {
	Type  tensor.DataType
	Shape []int64
	Data  []byte
}

// Head is the end of a YOLOv8 detector, which turns feature maps into one output of [batch, 4+Classes, anchors]:
// box centre x and y, width and height in input pixels, then each class's score. Anchors run level by level, row by row.
type Head struct {
	Levels []Level
	// Bins is the length of the distribution that gives each of a box's left, top, right and bottom distances.
	// At 1, as in YOLO26, the map holds the distances themselves.
	Bins    int
	Classes int
}

// Level is one scale of a Head.
type Level struct {
	// Box and Class name the feature maps: 4*Bins and Classes channels of logits.
	Box, Class string
	// Stride is input pixels per cell.
	Stride int
}
