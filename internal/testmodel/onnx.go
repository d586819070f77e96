package testmodel

import (
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"google.golang.org/protobuf/encoding/protowire"

	"gantry/pipeline/tensor"
)

// Message is a piece of an ONNX file in protobuf's wire form. The numbers here are the fields of onnx.proto.
type Message []byte

// With adds a field whose value is an int, int64, string or Message.
func (m Message) With(number protowire.Number, value any) Message {
	m = slices.Clip(m)
	switch v := value.(type) {
	case int:
		return m.With(number, int64(v))
	case int64:
		return protowire.AppendVarint(protowire.AppendTag(m, number, protowire.VarintType), uint64(v))
	case string:
		return m.With(number, Message(v))
	case Message:
		return protowire.AppendBytes(protowire.AppendTag(m, number, protowire.BytesType), v)
	}
	panic(fmt.Sprintf("testmodel: cannot write a %T", value))
}

// TypeCode is ONNX's number for a data type, as Cast takes it.
func TypeCode(t tensor.DataType) int {
	return map[tensor.DataType]int{
		tensor.FP32: 1, tensor.Uint8: 2, tensor.Int8: 3, tensor.Uint16: 4, tensor.Int16: 5, tensor.Int32: 6, tensor.Int64: 7,
		tensor.Bytes: 8, tensor.Bool: 9, tensor.FP16: 10, tensor.FP64: 11, tensor.Uint32: 12, tensor.Uint64: 13, tensor.BF16: 16,
	}[t]
}

// AnyRank as the only size of a shape leaves even the number of axes open.
const AnyRank = -2

func value(name string, t tensor.DataType, shape []int64) Message {
	kind := Message{}.With(1, TypeCode(t))
	if !slices.Equal(shape, []int64{AnyRank}) {
		var axes Message
		for _, size := range shape {
			var axis Message
			if size >= 0 {
				axis = axis.With(1, size)
			}
			axes = axes.With(1, axis)
		}
		kind = kind.With(2, axes)
	}
	return Message{}.With(1, name).With(2, Message{}.With(1, kind))
}

// Input declares an input of a graph. A free size is -1.
func Input(name string, t tensor.DataType, shape ...int64) Message {
	return Message{}.With(11, value(name, t, shape))
}

// Output declares an output of a graph.
func Output(name string, t tensor.DataType, shape ...int64) Message {
	return Message{}.With(12, value(name, t, shape))
}

// Node is an operator of a graph. Its details are attributes, or other fields of a NodeProto.
func Node(operator string, inputs []string, output string, details ...Message) Message {
	var node Message
	for _, input := range inputs {
		node = node.With(1, input)
	}
	return Message{}.With(1, append(node.With(2, output).With(4, operator), slices.Concat(details...)...))
}

// Int is an attribute of a Node.
func Int(name string, number int) Message {
	return Message{}.With(5, Message{}.With(1, name).With(3, number).With(20, 2))
}

// Constant is an initialiser of a graph.
func Constant[T int32 | int64 | float32](name string, t tensor.DataType, shape []int64, values ...T) Message {
	constant := Message{}.With(8, name).With(2, TypeCode(t))
	for _, size := range shape {
		constant = constant.With(1, size)
	}
	data, _ := binary.Append(nil, binary.LittleEndian, values) // never fails for these types
	return Message{}.With(5, constant.With(9, Message(data)))
}

// ONNX is the file of a model whose graph has the given inputs, outputs, constants and nodes.
func ONNX(parts ...Message) []byte {
	graph := slices.Concat(parts...).With(2, "test")
	return Message{}.With(1, 8).With(7, graph).With(8, Message{}.With(2, 17)).With(8, Message{}.With(1, "ai.onnx.ml").With(2, 3))
}

// Install writes a model into a repository as NAME/VERSION/model.onnx, and its config.pbtxt unless that is empty.
func Install(t testing.TB, repository, name string, version int, model []byte, config string) {
	t.Helper()
	dir := filepath.Join(repository, name, fmt.Sprint(version))
	err := os.MkdirAll(dir, 0o755)
	if err == nil {
		err = os.WriteFile(filepath.Join(dir, "model.onnx"), model, 0o644)
	}
	if err == nil && config != "" {
		err = os.WriteFile(filepath.Join(repository, name, "config.pbtxt"), []byte(config), 0o644)
	}
	if err != nil {
		t.Fatal(err)
	}
}
