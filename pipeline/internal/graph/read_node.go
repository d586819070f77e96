package graph

import (
	"cmp"
	"fmt"

	"gantry/pipeline/tensor"
)

func (p *parser) node(data []byte, m *Model) error {
	n := &Node{}
	var attributes [][]byte
	err := p.each(data, func(f field) error {
		switch f.number {
		case nodeInput:
			n.Inputs = append(n.Inputs, f.text())
		case nodeOutput:
			n.Outputs = append(n.Outputs, f.text())
		case nodeName:
			n.Name = f.text()
		case nodeOp:
			n.Op = f.text()
		case nodeDomain:
			n.Domain = shortDomain(f.text())
		case nodeAttribute:
			attributes = append(attributes, f.bytes)
		}
		return nil
	})
	if err != nil || n.Op == "" {
		return cmp.Or(err, errMalformed)
	}
	if len(attributes) > 0 {
		n.Attributes = map[string]any{}
	}
	for _, data := range attributes {
		name, value, err := p.attribute(data)
		if err != nil {
			return fmt.Errorf("%s: attribute %q: %w", n, name, err)
		}
		n.Attributes[name] = value
	}
	if constant := constantOf(n); constant != nil {
		return m.defineConstant(n.Outputs[0], constant)
	}
	m.Nodes = append(m.Nodes, n)
	return nil
}

// String names the node for a message.
func (n *Node) String() string {
	name := n.Name
	if name == "" && len(n.Outputs) > 0 {
		name = n.Outputs[0]
	}
	return fmt.Sprintf("%s node %q", n.Op, name)
}

// constantOf returns the value of a Constant node, and nil for any other.
func constantOf(n *Node) *Constant {
	if n.Op != "Constant" || n.Domain != "" || len(n.Outputs) != 1 || len(n.Attributes) != 1 {
		return nil
	}
	for _, value := range n.Attributes {
		switch value := value.(type) {
		case *Constant:
			return value
		case float32:
			return Floats(nil, []float32{value})
		case []float32:
			return Floats([]int64{int64(len(value))}, value)
		case int64:
			return Ints(nil, []int64{value})
		case []int64:
			return Ints([]int64{int64(len(value))}, value)
		case string:
			return &Constant{Type: tensor.Bytes, Data: appendString(nil, []byte(value))}
		case []string:
			c := &Constant{Type: tensor.Bytes, Shape: []int64{int64(len(value))}}
			for _, element := range value {
				c.Data = appendString(c.Data, []byte(element))
			}
			return c
		}
	}
	return nil
}

// rawAttribute is an AttributeProto before its kind, which may come last, is known.
type rawAttribute struct {
	name    string
	kind    int64
	payload []byte // a string, a message, or floats end to end
	ints    []int64
	strings []string
}

func (p *parser) attribute(data []byte) (name string, value any, err error) {
	var a rawAttribute
	err = p.each(data, func(f field) (err error) {
		switch f.number {
		case attributeName:
			a.name = f.text()
		case attributeKind:
			a.kind = f.integer()
		case attributeInt, attributeInts:
			a.ints, err = f.appendIntegers(a.ints)
		case attributeString, attributeTensor, attributeGraph:
			a.payload = f.bytes
		case attributeFloat, attributeFloats:
			a.payload = append(a.payload, f.bytes...)
		case attributeStrings:
			a.strings = append(a.strings, f.text())
		}
		return err
	})
	if err == nil {
		value, err = p.attributeValue(a)
	}
	return a.name, value, err
}

func (p *parser) attributeValue(a rawAttribute) (any, error) {
	floats := Constant{Type: tensor.FP32, Data: a.payload}
	switch a.kind {
	case kindFloat:
		return append(floats.Float32s(), 0)[0], nil // proto3 writers leave out a zero
	case kindInt:
		return append(a.ints, 0)[0], nil
	case kindString:
		return string(a.payload), nil
	case kindFloats:
		return floats.Float32s(), nil
	case kindInts:
		return a.ints, nil
	case kindStrings:
		return a.strings, nil
	case kindTensor:
		_, constant, err := p.tensor(a.payload)
		return constant, err
	case kindGraph:
		subgraph := &Model{}
		return subgraph, p.graph(a.payload, subgraph)
	}
	kinds := map[int64]string{9: "TENSORS", 10: "GRAPHS", 11: "SPARSE_TENSOR", 12: "SPARSE_TENSORS", 13: "TYPE_PROTO", 14: "TYPE_PROTOS"}
	if kind, ok := kinds[a.kind]; ok {
		return nil, unsupportedError(fmt.Sprintf("attributes of type %s are not supported", kind))
	}
	return nil, errMalformed
}
