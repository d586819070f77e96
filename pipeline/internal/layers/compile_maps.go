package layers

import (
	"errors"
	"fmt"

	"gantry/pipeline/internal/graph"
)

func (c *compiler) unary(node *graph.Node) error {
	input, err := c.input(node, 0)
	if err != nil {
		return err
	}
	layer := &Layer{Name: node.Name, Kind: Pointwise, Input: input, Activation: ReLU}
	switch node.Op {
	case "Sigmoid":
		layer.Activation = Sigmoid
	case "LeakyRelu":
		layer.Slope = graph.Attribute(node, "alpha", float32(0.01))
	}
	c.emit(layer, node.Outputs[0], input.Channels)
	return nil
}

func (c *compiler) binary(node *graph.Node) error {
	first, err := c.input(node, 0)
	if err != nil {
		return err
	}
	second, err := c.input(node, 1)
	if err != nil {
		return err
	}
	if first.Channels != second.Channels {
		return fmt.Errorf("broadcasting %d channels against %d is not supported", first.Channels, second.Channels)
	}
	c.emit(&Layer{Name: node.Name, Kind: Pointwise, Input: first, Second: second, Multiply: node.Op == "Mul"}, node.Outputs[0], first.Channels)
	return nil
}

func (c *compiler) maxPool(node *graph.Node) error {
	input, err := c.input(node, 0)
	if err != nil {
		return err
	}
	layer := &Layer{Name: node.Name, Kind: MaxPool, Input: input}
	if layer.Window, err = window(node, graph.Attribute[[]int64](node, "kernel_shape", nil)); err != nil {
		return err
	}
	rounds := graph.Attribute(node, "ceil_mode", int64(0)) != 0 && layer.Window.Stride != [2]int{1, 1}
	if rounds || len(node.Outputs) > 1 || layer.Window.Dilation != [2]int{1, 1} {
		return errors.New("ceil_mode, dilations and indices are not supported")
	}
	c.emit(layer, node.Outputs[0], input.Channels)
	return nil
}

func (c *compiler) resize(node *graph.Node) error {
	input, err := c.input(node, 0)
	if err != nil {
		return err
	}
	scalesAt := 2
	if c.model.Opset < 11 {
		scalesAt = 1
	}
	constant, err := c.constant(node, scalesAt)
	if err != nil {
		return err
	}
	var scales []float32
	if constant != nil {
		scales = constant.Float32s()
	}
	whole := func(scale float32) bool { return scale >= 1 && scale <= 64 && scale == float32(int(scale)) }
	if len(scales) != 4 || scales[0] != 1 || scales[1] != 1 || !whole(scales[2]) || !whole(scales[3]) || !repeatsPixels(node) {
		return errors.New("only nearest-neighbour enlarging by whole, constant scales is supported")
	}
	layer := &Layer{Name: node.Name, Kind: Upsample, Input: input, Window: Window{Stride: [2]int{int(scales[2]), int(scales[3])}}}
	c.emit(layer, node.Outputs[0], input.Channels)
	return nil
}

// repeatsPixels reports whether, at a whole scale, output pixel x is input pixel x/scale.
func repeatsPixels(node *graph.Node) bool {
	if graph.Attribute(node, "mode", "nearest") != "nearest" || node.Attributes["axes"] != nil {
		return false
	}
	rounding := graph.Attribute(node, "nearest_mode", "round_prefer_floor")
	switch graph.Attribute(node, "coordinate_transformation_mode", "half_pixel") {
	case "asymmetric":
		return rounding == "floor"
	case "half_pixel":
		return rounding == "round_prefer_floor" || rounding == "round_prefer_ceil"
	}
	return false
}
