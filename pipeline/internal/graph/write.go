package graph

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"

	"gantry/pipeline/tensor"
)

// minIRVersion goes with Opset.
const minIRVersion = 8

// Marshal returns the model as one ONNX file, with no external data. Equal models give equal bytes.
func (m *Model) Marshal() ([]byte, error) {
	if names := m.undefinedNames(); len(names) > 0 {
		return nil, fmt.Errorf("the graph uses %q before anything produces it", names[0])
	}
	body, err := m.graphMessage()
	if err != nil {
		return nil, err
	}
	var file message
	file.integer(modelIRVersion, max(m.IRVersion, minIRVersion))
	file.text(modelProducer, "gantry")
	file.child(modelGraph, body)
	if m.Opset > 0 {
		file.child(modelOpset, opsetMessage("", m.Opset))
	}
	for _, domain := range slices.Sorted(maps.Keys(m.OtherOpsets)) {
		file.child(modelOpset, opsetMessage(domain, m.OtherOpsets[domain]))
	}
	for _, key := range slices.Sorted(maps.Keys(m.Metadata)) {
		var entry message
		entry.text(entryKey, key)
		entry.text(entryValue, m.Metadata[key])
		file.child(modelMetadata, &entry)
	}
	if file.size > maxModelBytes {
		return nil, errTooLarge
	}
	return bytes.Join(file.parts, nil), nil
}

func opsetMessage(domain string, version int64) *message {
	var out message
	out.text(opsetDomain, domain)
	out.integer(opsetVersion, version)
	return &out
}

func (m *Model) graphMessage() (*message, error) {
	if err := m.checkSingleDefinitions(); err != nil {
		return nil, err
	}
	var out message
	for _, n := range m.Nodes {
		node, err := nodeMessage(n)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", n, err)
		}
		out.child(graphNode, node)
	}
	out.text(graphName, "main")
	for _, name := range slices.Sorted(maps.Keys(m.Constants)) {
		constant, err := tensorMessage(name, m.Constants[name])
		if err != nil {
			return nil, fmt.Errorf("constant %q: %w", name, err)
		}
		out.child(graphInitializer, constant)
	}
	for _, input := range m.Inputs {
		out.child(graphInput, valueMessage(input))
	}
	for _, output := range m.Outputs {
		out.child(graphOutput, valueMessage(output))
	}
	return &out, nil
}

func nodeMessage(n *Node) (*message, error) {
	var out message
	for _, name := range n.Inputs {
		out.text(nodeInput, name)
	}
	for _, name := range n.Outputs {
		out.text(nodeOutput, name)
	}
	out.text(nodeName, n.Name)
	out.text(nodeOp, n.Op)
	for _, name := range slices.Sorted(maps.Keys(n.Attributes)) {
		var attribute message
		attribute.text(attributeName, name)
		kind, err := writeAttributeValue(&attribute, n.Attributes[name])
		if err != nil {
			return nil, fmt.Errorf("attribute %q: %w", name, err)
		}
		attribute.integer(attributeKind, kind)
		out.child(nodeAttribute, &attribute)
	}
	out.text(nodeDomain, n.Domain)
	return &out, nil
}

func writeAttributeValue(out *message, value any) (kind int64, err error) {
	var child *message
	switch value := value.(type) {
	case float32:
		out.fixed32(attributeFloat, math.Float32bits(value))
		return kindFloat, nil
	case int64:
		out.integer(attributeInt, value)
		return kindInt, nil
	case string:
		out.text(attributeString, value)
		return kindString, nil
	case []float32:
		for _, element := range value {
			out.fixed32(attributeFloats, math.Float32bits(element))
		}
		return kindFloats, nil
	case []int64:
		for _, element := range value {
			out.integer(attributeInts, element)
		}
		return kindInts, nil
	case []string:
		for _, element := range value {
			out.text(attributeStrings, element)
		}
		return kindStrings, nil
	case *Constant:
		if child, err = tensorMessage("", value); err == nil {
			out.child(attributeTensor, child)
		}
		return kindTensor, err
	case *Model:
		if child, err = value.graphMessage(); err == nil {
			out.child(attributeGraph, child)
		}
		return kindGraph, err
	}
	return 0, fmt.Errorf("ONNX has no attribute of Go type %T", value)
}

func tensorMessage(name string, c *Constant) (*message, error) {
	var out message
	for _, size := range c.Shape {
		out.integer(tensorDims, size)
	}
	out.integer(tensorType, TypeCode(c.Type))
	out.text(tensorName, name)
	if c.Type == tensor.Bytes {
		return &out, writeStrings(&out, c.Data)
	}
	if size := int64(c.Type.Size()); size == 0 || int64(len(c.Data)) != size*elementCount(c.Shape) {
		return nil, fmt.Errorf("%d bytes are not %s of shape %v", len(c.Data), c.Type, c.Shape)
	}
	out.bytes(tensorRaw, c.Data)
	return &out, nil
}

func writeStrings(out *message, data []byte) error {
	for len(data) > 0 {
		if len(data) < 4 || int64(binary.LittleEndian.Uint32(data)) > int64(len(data)-4) {
			return errors.New("a string is cut off")
		}
		end := 4 + int(binary.LittleEndian.Uint32(data))
		out.bytes(tensorStrings, data[4:end])
		data = data[end:]
	}
	return nil
}

func valueMessage(v Value) *message {
	var out, kind, elements, shape message
	out.text(valueName, v.Name)
	if v.Type == 0 && v.Shape == nil {
		return &out
	}
	for i, size := range v.Shape {
		var dim message
		if size >= 0 {
			dim.integer(dimSize, size)
		} else if i < len(v.FreeNames) && v.FreeNames[i] != "" {
			dim.text(dimName, v.FreeNames[i])
		}
		shape.child(shapeDim, &dim)
	}
	elements.integer(typeElement, TypeCode(v.Type))
	if v.Shape != nil {
		elements.child(typeShape, &shape)
	}
	kind.child(typeTensor, &elements)
	out.child(valueType, &kind)
	return &out
}
