package graph

import (
	"encoding/binary"
	"errors"

	"google.golang.org/protobuf/encoding/protowire"
)

// Field numbers of onnx.proto, by message.
const (
	modelIRVersion = 1
	modelProducer  = 2
	modelGraph     = 7
	modelOpset     = 8
	modelMetadata  = 14
	modelTraining  = 20
	modelFunction  = 25

	opsetDomain  = 1
	opsetVersion = 2

	entryKey   = 1
	entryValue = 2

	graphNode        = 1
	graphName        = 2
	graphInitializer = 5
	graphInput       = 11
	graphOutput      = 12
	graphSparse      = 15

	nodeInput     = 1
	nodeOutput    = 2
	nodeName      = 3
	nodeOp        = 4
	nodeAttribute = 5
	nodeDomain    = 7

	attributeName    = 1
	attributeFloat   = 2
	attributeInt     = 3
	attributeString  = 4
	attributeTensor  = 5
	attributeGraph   = 6
	attributeFloats  = 7
	attributeInts    = 8
	attributeStrings = 9
	attributeKind    = 20

	tensorDims     = 1
	tensorType     = 2
	tensorSegment  = 3
	tensorFloats   = 4
	tensorInt32s   = 5
	tensorStrings  = 6
	tensorInt64s   = 7
	tensorName     = 8
	tensorRaw      = 9
	tensorDoubles  = 10
	tensorUint64s  = 11
	tensorExternal = 13
	tensorLocation = 14

	valueName   = 1
	valueType   = 2
	typeTensor  = 1
	typeNote    = 6
	typeElement = 1
	typeShape   = 2
	shapeDim    = 1
	dimSize     = 1
	dimName     = 2
)

// Values of AttributeProto.AttributeType.
const (
	kindFloat = iota + 1
	kindInt
	kindString
	kindTensor
	kindGraph
	kindFloats
	kindInts
	kindStrings
)

var errMalformed = errors.New("not an ONNX model, or one that is cut off or damaged; copy or export it again")

// field is one field of a protobuf message. bytes is its payload without tag or length, so a number
// reads the same whether it was written alone or in a packed list.
type field struct {
	number protowire.Number
	bytes  []byte
}

func eachField(message []byte, visit func(field) error) error {
	for len(message) > 0 {
		number, kind, n := protowire.ConsumeTag(message)
		if n < 0 || kind == protowire.StartGroupType {
			return errMalformed
		}
		message = message[n:]
		if n = protowire.ConsumeFieldValue(number, kind, message); n < 0 {
			return errMalformed
		}
		f := field{number, message[:n:n]}
		if kind == protowire.BytesType {
			f.bytes, _ = protowire.ConsumeBytes(f.bytes)
		}
		if err := visit(f); err != nil {
			return err
		}
		message = message[n:]
	}
	return nil
}

func (f field) text() string { return string(f.bytes) }

func (f field) integer() int64 {
	value, _ := protowire.ConsumeVarint(f.bytes)
	return int64(value)
}

func (f field) appendIntegers(list []int64) ([]int64, error) {
	for rest := f.bytes; len(rest) > 0; {
		value, n := protowire.ConsumeVarint(rest)
		if n < 0 {
			return nil, errMalformed
		}
		list, rest = append(list, int64(value)), rest[n:]
	}
	return list, nil
}

// entry reads a StringStringEntryProto into entries.
func (f field) entry(entries map[string]string) error {
	var key, value string
	err := eachField(f.bytes, func(f field) error {
		switch f.number {
		case entryKey:
			key = f.text()
		case entryValue:
			value = f.text()
		}
		return nil
	})
	entries[key] = value
	return err
}

// message is a protobuf message being written. It refers to large payloads, so that nesting does not copy the weights.
type message struct {
	parts [][]byte
	size  int
}

func (m *message) add(part []byte) {
	m.parts = append(m.parts, part)
	m.size += len(part)
}

func (m *message) integer(number protowire.Number, value int64) {
	m.add(protowire.AppendVarint(protowire.AppendTag(nil, number, protowire.VarintType), uint64(value)))
}

func (m *message) fixed32(number protowire.Number, bits uint32) {
	m.add(binary.LittleEndian.AppendUint32(protowire.AppendTag(nil, number, protowire.Fixed32Type), bits))
}

func (m *message) header(number protowire.Number, size int) {
	m.add(protowire.AppendVarint(protowire.AppendTag(nil, number, protowire.BytesType), uint64(size)))
}

func (m *message) bytes(number protowire.Number, payload []byte) {
	m.header(number, len(payload))
	m.add(payload)
}

func (m *message) text(number protowire.Number, text string) { m.bytes(number, []byte(text)) }

func (m *message) child(number protowire.Number, child *message) {
	m.header(number, child.size)
	m.parts = append(m.parts, child.parts...)
	m.size += child.size
}
