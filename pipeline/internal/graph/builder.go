package graph

import (
	"slices"
	"strconv"
)

// Attributes are a node's attributes. A Builder also takes int, []int and float64 values, and converts them.
type Attributes = map[string]any

// Builder appends to a graph. Its methods take and return the names of values, and make up unused ones.
// Mistakes, such as a name that nothing produces, are reported by Marshal.
type Builder struct {
	// Scope starts every name made from now on, so that a message about a node leads back to a layer.
	Scope string

	model *Model
	used  map[string]int
}

// NewBuilder starts an empty graph of operator set Opset.
func NewBuilder() *Builder {
	return Extend(&Model{Opset: Opset, Metadata: map[string]string{}})
}

// Extend returns a Builder that appends to m.
func Extend(m *Model) *Builder {
	if m.Constants == nil {
		m.Constants = map[string]*Constant{}
	}
	b := &Builder{model: m, used: map[string]int{}}
	for _, input := range m.Inputs {
		b.used[input.Name] = 1
	}
	for name := range m.Constants {
		b.used[name] = 1
	}
	for _, n := range m.Nodes {
		b.used[n.Name] = 1
		for _, name := range n.Outputs {
			b.used[name] = 1
		}
	}
	return b
}

// Model returns the graph as built so far.
func (b *Builder) Model() *Model { return b.model }

// Input declares an input of the graph.
func (b *Builder) Input(input Value) string {
	b.model.Inputs = append(b.model.Inputs, input)
	b.used[input.Name]++
	return input.Name
}

// Output declares an output of the graph, and renames the value called from to match.
func (b *Builder) Output(output Value, from string) {
	b.Rename(from, output.Name)
	b.model.Outputs = append(b.model.Outputs, output)
}

// Rename renames a value. Another value that has the name already is given a new one.
func (b *Builder) Rename(from, to string) {
	if from == to {
		return
	}
	if b.used[to] > 0 {
		b.model.Rename(to, b.Name(to))
	}
	b.used[to]++
	b.model.Rename(from, to)
}

// Op appends an operator with one output. attributes may be nil.
func (b *Builder) Op(op string, attributes Attributes, inputs ...string) string {
	return b.OpN(op, 1, attributes, inputs...)[0]
}

// OpN appends an operator with several outputs.
func (b *Builder) OpN(op string, outputs int, attributes Attributes, inputs ...string) []string {
	n := &Node{Name: b.Name(op), Op: op, Inputs: slices.Clone(inputs)}
	n.Outputs = append(n.Outputs, n.Name)
	for range outputs - 1 {
		n.Outputs = append(n.Outputs, b.Name(op))
	}
	if len(attributes) > 0 {
		n.Attributes = map[string]any{}
	}
	for name, value := range attributes {
		n.Attributes[name] = storedAttribute(value)
	}
	b.model.Nodes = append(b.model.Nodes, n)
	return slices.Clone(n.Outputs)
}

// Constant adds a constant.
func (b *Builder) Constant(c *Constant) string {
	name := b.Name("constant")
	b.model.Constants[name] = c
	return name
}

// Floats adds an FP32 constant. An empty shape makes a scalar.
func (b *Builder) Floats(shape []int64, values []float32) string {
	return b.Constant(Floats(shape, values))
}

// Ints adds an INT64 constant with one axis, such as a shape.
func (b *Builder) Ints(values ...int64) string {
	return b.Constant(Ints([]int64{int64(len(values))}, values))
}

// Float adds an FP32 scalar.
func (b *Builder) Float(value float32) string { return b.Floats(nil, []float32{value}) }

// Int adds an INT64 scalar.
func (b *Builder) Int(value int64) string { return b.Constant(Ints(nil, []int64{value})) }

// Name makes up an unused name that starts with base.
func (b *Builder) Name(base string) string {
	if b.Scope != "" {
		base = b.Scope + "/" + base
	}
	name := base
	for b.used[name] > 0 {
		name = base + "_" + strconv.Itoa(b.used[base])
		b.used[base]++
	}
	b.used[name]++
	return name
}

func storedAttribute(value any) any {
	switch value := value.(type) {
	case int:
		return int64(value)
	case float64:
		return float32(value)
	case []int:
		converted := make([]int64, len(value))
		for i, element := range value {
			converted[i] = int64(element)
		}
		return converted
	}
	return value
}
