package layers

import (
	"errors"
	"fmt"
	"slices"

	"gantry/pipeline/internal/graph"
)

func (c *compiler) conv(node *graph.Node) error {
	input, err := c.input(node, 0)
	if err != nil {
		return err
	}
	weights, err := c.constant(node, 1)
	if err != nil {
		return err
	}
	if weights == nil || len(weights.Shape) != 4 || slices.Min(weights.Shape) < 1 {
		return errors.New("only 2-D convolutions are supported")
	}
	layer := &Layer{Name: node.Name, Kind: Conv, Input: input, Groups: int(graph.Attribute(node, "group", int64(1)))}
	outputs, perGroup := int(weights.Shape[0]), int(weights.Shape[1])
	if layer.Groups < 1 || perGroup*layer.Groups != input.Channels || outputs%layer.Groups != 0 {
		return fmt.Errorf("weights %v in %d groups do not fit %d channels", weights.Shape, layer.Groups, input.Channels)
	}
	if layer.Groups > 1 && layer.Groups == outputs && perGroup == 1 {
		layer.Kind = Depthwise
	} else if layer.Groups > 1 && (input.Padded != input.Channels || c.padded(outputs) != outputs) {
		return fmt.Errorf("a grouped convolution needs channels in multiples of %d", c.granule)
	}
	if layer.Window, err = window(node, weights.Shape[2:]); err != nil {
		return err
	}
	if layer.Bias, err = c.bias(node, outputs); err != nil {
		return err
	}
	if layer.Kind == Depthwise { // as one filter over all the channels
		filter := &graph.Constant{Type: weights.Type, Data: weights.Data, Shape: []int64{1, int64(outputs), weights.Shape[2], weights.Shape[3]}}
		layer.Weights = channelsLast(filter, 1, input.Padded)
	} else {
		layer.Weights = channelsLast(weights, c.padded(outputs), input.Padded/layer.Groups)
	}
	result := c.absorbSiLU(layer, node.Outputs[0])
	result = c.absorbResidual(layer, result, outputs)
	c.emit(layer, result, outputs)
	return nil
}

func (c *compiler) bias(node *graph.Node, outputs int) ([]float32, error) {
	padded := make([]float32, c.padded(outputs))
	bias, err := c.constant(node, 2)
	if bias == nil {
		return padded, err
	}
	values := bias.Float32s()
	if len(values) != outputs {
		return nil, fmt.Errorf("the bias has %d values for %d channels", len(values), outputs)
	}
	copy(padded, values)
	return padded, nil
}

func channelsLast(weights *graph.Constant, paddedOutputs, paddedInputs int) []float32 {
	inputs, taps := int(weights.Shape[1]), int(weights.Shape[2]*weights.Shape[3])
	moved := make([]float32, paddedOutputs*taps*paddedInputs)
	for i, value := range weights.Float32s() {
		output, input, tap := i/(inputs*taps), i/taps%inputs, i%taps
		moved[(output*taps+tap)*paddedInputs+input] = value
	}
	return moved
}

// absorbSiLU takes in x*Sigmoid(x), if nothing else reads x or the sigmoid, and returns the name of the result.
func (c *compiler) absorbSiLU(layer *Layer, x string) string {
	readers := c.readers[x]
	if len(readers) != 2 || !is(readers[0], "Sigmoid") || !is(readers[1], "Mul") {
		return x
	}
	sigmoid, product := readers[0], readers[1]
	if !slices.Equal(c.readers[sigmoid.Outputs[0]], []*graph.Node{product}) {
		return x
	}
	layer.Activation, c.fused[sigmoid], c.fused[product] = SiLU, true, true
	return product.Outputs[0]
}

// absorbResidual takes in the addition of a map that is computed already, if nothing else reads x.
func (c *compiler) absorbResidual(layer *Layer, x string, channels int) string {
	readers := c.readers[x]
	if len(readers) != 1 || !is(readers[0], "Add") || len(readers[0].Inputs) != 2 {
		return x
	}
	sum := readers[0]
	other, computed := c.views[sum.Inputs[1-slices.Index(sum.Inputs, x)]]
	if !computed || other.Channels != channels {
		return x
	}
	layer.Second, c.fused[sum] = other, true
	return sum.Outputs[0]
}

func is(node *graph.Node, op string) bool { return node != nil && node.Op == op }

func window(node *graph.Node, kernel []int64) (Window, error) {
	if mode := graph.Attribute(node, "auto_pad", "NOTSET"); mode != "NOTSET" && mode != "VALID" {
		return Window{}, fmt.Errorf("auto_pad %s is not supported", mode)
	}
	strides := graph.Attribute(node, "strides", []int64{1, 1})
	dilations := graph.Attribute(node, "dilations", []int64{1, 1})
	pads := graph.Attribute(node, "pads", []int64{0, 0, 0, 0})
	if len(kernel) != 2 || len(strides) != 2 || len(dilations) != 2 || len(pads) != 4 ||
		slices.Min(slices.Concat(kernel, strides, dilations)) < 1 || slices.Min(pads) < 0 {
		return Window{}, fmt.Errorf("kernel %v, strides %v, dilations %v and pads %v are no 2-D window", kernel, strides, dilations, pads)
	}
	pair := func(values []int64) [2]int { return [2]int{int(values[0]), int(values[1])} }
	return Window{pair(kernel), pair(strides), pair(dilations), pair(pads), pair(pads[2:])}, nil
}
