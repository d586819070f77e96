package kserve

import (
	"encoding/binary"
	"errors"
	"io"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"gantry/internal/tritonpb"
)

// Upper bounds on the memory that decoding takes, in bytes.
const (
	costOfMessage = 256
	costOfSlice   = 24
	costOfNumber  = 8
)

const (
	// Fields of ModelInferRequest.
	idField  = 3
	rawField = 7

	maxFields = 10_000 // at the top of a request: its inputs, outputs and parameters
	// maxSkimmedBytes bounds what is read of a refused request to find its id.
	maxSkimmedBytes = 4 << 10
)

// source is the bytes of one message, inflated if need be.
type source interface {
	io.Reader
	io.ByteReader
}

// decoder reads a message field by field, and reserves the memory of each before it takes it.
type decoder struct {
	source  source
	limiter *limiter
	// charge reserves memory, or says why not.
	charge func(size int64) error
	// skim, after a refusal, reads on as far as the id of an inference request.
	skim bool

	refusal error
	total   int64
	fields  []byte
}

// decode fills the message in. Each of raw_input_contents goes straight into memory of its own, which is thus aligned.
// After an error an inference request has at most its id.
func (d *decoder) decode(message proto.Message) error {
	request, _ := message.(*tritonpb.ModelInferRequest)
	raw, err := d.readFields(request)
	if err == nil {
		err = d.charge(decodedSize(d.fields, message.ProtoReflect().Descriptor()))
	}
	if err != nil {
		return err
	}
	if err := (proto.UnmarshalOptions{DiscardUnknown: true, Merge: true}).Unmarshal(d.fields, message); err != nil {
		return malformed(err)
	}
	if request != nil {
		request.RawInputContents = raw
	}
	return nil
}

func malformed(err error) error {
	return invalid("the request is cut off, or is not this method's message: %v", err)
}

func (d *decoder) readFields(request *tritonpb.ModelInferRequest) (raw [][]byte, err error) {
	d.fields = make([]byte, 0, 256)
	for range maxFields {
		tag, err := binary.ReadUvarint(d.source)
		if errors.Is(err, io.EOF) {
			return raw, d.refusal
		} else if err != nil {
			return nil, malformed(err)
		}
		number, kind := protowire.DecodeTag(tag)
		prefix, size, err := d.readPrefix(kind)
		if err != nil {
			return nil, malformed(err)
		}
		if !d.allow(number, size) {
			return nil, d.refusal
		}
		var value []byte
		if request != nil && number == rawField && kind == protowire.BytesType {
			value = make([]byte, size)
			raw = append(raw, value)
		} else {
			d.fields = protowire.AppendVarint(d.fields, tag)
			if kind == protowire.BytesType || kind == protowire.VarintType {
				d.fields = protowire.AppendVarint(d.fields, prefix)
			}
			start := len(d.fields)
			d.fields = slices.Grow(d.fields, int(size))[:start+int(size)]
			value = d.fields[start:]
		}
		if _, err := io.ReadFull(d.source, value); err != nil {
			return nil, malformed(err)
		}
		if request != nil && number == idField && size <= maxSkimmedBytes {
			request.Id = validText(string(value))
		}
	}
	return nil, invalid("the request has %d or more inputs, outputs and parameters, which is over the limit", maxFields)
}

// readPrefix reads a field's varint, if it has one, and returns that and the number of bytes that follow.
func (d *decoder) readPrefix(kind protowire.Type) (prefix uint64, size int64, err error) {
	switch kind {
	case protowire.VarintType:
		prefix, err = binary.ReadUvarint(d.source)
		return prefix, 0, err
	case protowire.BytesType:
		prefix, err = binary.ReadUvarint(d.source)
		return prefix, int64(min(prefix, 1<<40)), err
	case protowire.Fixed32Type:
		return 0, 4, nil
	case protowire.Fixed64Type:
		return 0, 8, nil
	default:
		return 0, 0, errors.New("unknown wire type")
	}
}

// allow reports whether to read a field's value. If not, refusal has the reason.
func (d *decoder) allow(number protowire.Number, size int64) bool {
	d.total += size
	if d.refusal == nil {
		d.refusal = d.limiter.checkSize("the request", d.total)
	}
	if d.refusal == nil {
		d.refusal = d.charge(size + costOfSlice)
	}
	return d.refusal == nil || d.skim && number <= idField && d.total <= maxSkimmedBytes
}

// decodedSize estimates the memory that a message takes once decoded, which can be a hundred times its length.
// It stops at malformed input, where Unmarshal stops too. No message of the service contains itself.
func decodedSize(wire []byte, descriptor protoreflect.MessageDescriptor) int64 {
	size := int64(costOfMessage)
	for len(wire) > 0 {
		number, kind, length := protowire.ConsumeField(wire)
		if length < 0 {
			break
		}
		_, _, tagLength := protowire.ConsumeTag(wire)
		field, value := descriptor.Fields().ByNumber(number), wire[tagLength:length]
		wire = wire[length:]
		if field == nil {
			continue
		}
		if kind != protowire.BytesType {
			size += costOfNumber
			continue
		}
		value, _ = protowire.ConsumeBytes(value)
		switch field.Kind() {
		case protoreflect.MessageKind:
			size += decodedSize(value, field.Message())
		case protoreflect.Int32Kind, protoreflect.Int64Kind, protoreflect.Uint32Kind, protoreflect.Uint64Kind:
			size += costOfNumber * int64(len(value))
		default:
			size += costOfSlice + int64(len(value))
		}
	}
	return size
}
