package ort

import (
	"encoding/binary"
	"math"

	"github.com/x448/float16"
	"google.golang.org/protobuf/encoding/protowire"

	"gantry/pipeline/tensor"
)

// The binding copies only half of the bytes of a 16-bit float output. So such an output is cast to FP32 inside
// the graph and narrowed again here, which loses nothing.

func isHalf(t tensor.DataType) bool { return t == tensor.FP16 || t == tensor.BF16 }

func widenedName(output string) string { return output + "/gantry_fp32" }

// appendWidening adds a Cast node and its output to a serialised model. Protobuf merges a message that is appended.
func appendWidening(model []byte, output string) []byte {
	const (
		modelGraph, graphNode, graphOutput                 = 7, 1, 12
		nodeInput, nodeOutput, nodeOperator, nodeAttribute = 1, 2, 4, 5
		attributeName, attributeInt, attributeType         = 1, 3, 20
		valueName, valueType, typeTensor, tensorElement    = 1, 2, 1, 1
		attributeIsInt, elementIsFloat                     = 2, 1
	)
	field := func(to []byte, number protowire.Number, value []byte) []byte {
		return protowire.AppendBytes(protowire.AppendTag(to, number, protowire.BytesType), value)
	}
	integer := func(to []byte, number protowire.Number, value uint64) []byte {
		return protowire.AppendVarint(protowire.AppendTag(to, number, protowire.VarintType), value)
	}
	widened := []byte(widenedName(output))

	attribute := field(nil, attributeName, []byte("to"))
	attribute = integer(integer(attribute, attributeInt, elementIsFloat), attributeType, attributeIsInt)
	node := field(field(nil, nodeInput, []byte(output)), nodeOutput, widened)
	node = field(field(node, nodeOperator, []byte("Cast")), nodeAttribute, attribute)
	floats := field(nil, typeTensor, integer(nil, tensorElement, elementIsFloat))
	value := field(field(nil, valueName, widened), valueType, floats)
	return field(model, modelGraph, field(field(nil, graphNode, node), graphOutput, value))
}

// narrow converts FP32 values to FP16 or BF16 in place.
func narrow(data []byte, to tensor.DataType) []byte {
	for i := range len(data) / 4 {
		bits := binary.LittleEndian.Uint32(data[4*i:])
		half := uint16(bits >> 16)
		if to == tensor.FP16 {
			half = float16.Fromfloat32(math.Float32frombits(bits)).Bits()
		}
		binary.LittleEndian.PutUint16(data[2*i:], half)
	}
	return data[:len(data)/2]
}
