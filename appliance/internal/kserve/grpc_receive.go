package kserve

import (
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/mem"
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

// undecoded is a message as it came off the wire. Whoever receives one frees it.
type undecoded struct{ buffer mem.Buffer }

// wireCodec is the protobuf codec, but for leaving an undecoded as it is.
type wireCodec struct{ encoding.CodecV2 }

func (c wireCodec) Unmarshal(data mem.BufferSlice, target any) error {
	if message, ok := target.(*undecoded); ok {
		message.buffer = data.MaterializeToBuffer(mem.DefaultBufferPool())
		return nil
	}
	return c.CodecV2.Unmarshal(data, target)
}

// receive reads and decodes a request within the limits.
func (s *grpcServer) receive(stream grpc.ServerStream, t *ticket) (*tritonpb.ModelInferRequest, error) {
	select {
	case s.receiving <- struct{}{}:
		defer func() { <-s.receiving }()
	case <-stream.Context().Done():
		return nil, stream.Context().Err()
	}
	// RecvMsg has no timeout. It ends when the handler returns, which cancels the stream.
	var message undecoded
	received := make(chan error, 1)
	go func() { received <- stream.RecvMsg(&message) }()
	select {
	case err := <-received:
		if err != nil {
			return nil, err
		}
	case <-time.After(stallTimeout):
		return nil, invalid("the request did not arrive within %s", stallTimeout)
	}
	defer message.buffer.Free()
	request, wire := &tritonpb.ModelInferRequest{}, message.buffer.ReadOnlyData()
	if err := t.reserve(decodedSize(wire, request.ProtoReflect().Descriptor())); err != nil {
		return nil, err
	}
	if err := (proto.UnmarshalOptions{DiscardUnknown: true}).Unmarshal(wire, request); err != nil {
		return nil, invalid("the request is not a ModelInferRequest: %w", err)
	}
	return request, nil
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
