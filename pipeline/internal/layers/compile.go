package layers

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"gantry/pipeline/internal/graph"
)

type compiler struct {
	*Network
	model   *graph.Model
	views   map[string]View
	readers map[string][]*graph.Node // a graph output counts as a nil reader
	fused   map[*graph.Node]bool     // nodes that an earlier layer has absorbed
}

func (c *compiler) operators() map[string]func(*graph.Node) error {
	return map[string]func(*graph.Node) error{
		"Conv": c.conv, "MaxPool": c.maxPool, "Resize": c.resize, graph.AttentionOp: c.attend,
		"Add": c.binary, "Mul": c.binary, "Sigmoid": c.unary, "Relu": c.unary, "LeakyRelu": c.unary,
		"Concat": c.concat, "Split": c.split, "Slice": c.slice, "Identity": c.identity,
	}
}

// Compile lowers a graph with one input of [batch, channels, height, width]. Granule is the channels in 16 bytes.
func Compile(model *graph.Model, granule int) (*Network, error) {
	model = model.FoldAttention()
	c := &compiler{
		Network: &Network{granule: granule, Outputs: map[string]View{}},
		model:   model, views: map[string]View{}, readers: map[string][]*graph.Node{}, fused: map[*graph.Node]bool{},
	}
	operators := c.operators()
	if err := checkOperators(model, operators); err != nil {
		return nil, err
	}
	if len(model.Inputs) != 1 || len(model.Inputs[0].Shape) != 4 || model.Inputs[0].Shape[1] < 1 {
		return nil, errors.New("the graph needs one input of [batch, channels, height, width], with fixed channels")
	}
	c.Input = c.newView(int(model.Inputs[0].Shape[1]))
	c.views[model.Inputs[0].Name] = c.Input
	c.findReaders()
	for _, node := range model.Nodes {
		if c.fused[node] {
			continue
		}
		if err := operators[operatorName(node)](node); err != nil {
			return nil, fmt.Errorf("operator %s in node %q: %w", node.Op, node.Name, err)
		}
	}
	for _, output := range model.Outputs {
		view, ok := c.views[output.Name]
		if !ok {
			return nil, fmt.Errorf("output %q is not a feature map", output.Name)
		}
		c.Outputs[output.Name] = view
	}
	if len(c.Layers) == 0 {
		return nil, errors.New("the graph computes nothing")
	}
	return c.Network, nil
}

func operatorName(node *graph.Node) string {
	if node.Domain != "" && node.Domain != "ai.onnx" {
		return node.Domain + "." + node.Op
	}
	return node.Op
}

// checkOperators names everything that is missing at once.
func checkOperators(model *graph.Model, operators map[string]func(*graph.Node) error) error {
	var missing []string
	for _, node := range model.Nodes {
		name := operatorName(node)
		if operators[name] == nil && !slices.Contains(missing, name) {
			missing = append(missing, name)
		} else if len(node.Inputs) == 0 && operators[name] != nil || len(node.Outputs) == 0 {
			return fmt.Errorf("operator %s in node %q has no input or no output", node.Op, node.Name)
		}
	}
	if len(missing) > 0 {
		return fmt.Errorf("unsupported operators: %s", strings.Join(missing, ", "))
	}
	return nil
}

func (c *compiler) findReaders() {
	for _, node := range c.model.Nodes {
		for _, input := range node.Inputs {
			c.readers[input] = append(c.readers[input], node)
		}
	}
	for _, output := range c.model.Outputs {
		c.readers[output.Name] = append(c.readers[output.Name], nil)
	}
}

func (c *compiler) padded(channels int) int {
	return (channels + c.granule - 1) / c.granule * c.granule
}

func (c *compiler) newView(channels int) View {
	padded := c.padded(channels)
	return View{Channels: channels, Padded: padded, buffer: &buffer{channels: padded}}
}

// emit adds a layer that writes a new map, which becomes the named value.
func (c *compiler) emit(layer *Layer, name string, channels int) {
	layer.Output = c.newView(channels)
	c.Layers = append(c.Layers, layer)
	c.views[name] = layer.Output
}

func (c *compiler) input(node *graph.Node, index int) (View, error) {
	if index >= len(node.Inputs) {
		return View{}, fmt.Errorf("input %d is missing", index+1)
	}
	view, ok := c.views[node.Inputs[index]]
	if !ok {
		return View{}, fmt.Errorf("input %q is not a feature map", node.Inputs[index])
	}
	return view, nil
}

// constant returns nil for an input that is left out.
func (c *compiler) constant(node *graph.Node, index int) (*graph.Constant, error) {
	if index >= len(node.Inputs) || node.Inputs[index] == "" {
		return nil, nil
	}
	constant, ok := c.model.Constants[node.Inputs[index]]
	if !ok {
		return nil, fmt.Errorf("input %q is not a constant", node.Inputs[index])
	}
	return constant, nil
}

// ints reads what older opsets give as an attribute and newer ones as an input.
func (c *compiler) ints(node *graph.Node, index int, attribute string) ([]int64, error) {
	constant, err := c.constant(node, index)
	if constant == nil {
		return graph.Attribute[[]int64](node, attribute, nil), err
	}
	return constant.Int64s(), nil
}
