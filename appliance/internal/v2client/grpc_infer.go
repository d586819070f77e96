package v2client

import (
	"context"
	"fmt"
	"maps"
	"math"
	"slices"

	"google.golang.org/grpc"
	"google.golang.org/grpc/encoding"
	protocodec "google.golang.org/grpc/encoding/proto"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/proto"

	"gantry/appliance/internal/rawtensor"
	"gantry/internal/tritonpb"
	"gantry/pipeline/infer"
	"gantry/pipeline/tensor"
)

// messageOf borrows the request's tensors.
func messageOf(model Model, request *infer.Request) (*tritonpb.ModelInferRequest, error) {
	message := &tritonpb.ModelInferRequest{
		ModelName: model.Name, ModelVersion: model.Version, Id: request.ID, Parameters: map[string]*tritonpb.InferParameter{},
	}
	for name, value := range parametersOf(request) {
		if message.Parameters[name] = grpcParameter(value); message.Parameters[name] == nil {
			return nil, infer.Errorf(infer.ErrInvalid, "parameter '%s' is a %T, which cannot be sent", name, value)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(request.Inputs)) {
		t := request.Inputs[name]
		message.Inputs = append(message.Inputs, &tritonpb.ModelInferRequest_InferInputTensor{Name: name, Datatype: t.Type.String(), Shape: t.Shape})
		message.RawInputContents = append(message.RawInputContents, t.Bytes())
	}
	for _, name := range request.Outputs {
		message.Outputs = append(message.Outputs, &tritonpb.ModelInferRequest_InferRequestedOutputTensor{Name: name})
	}
	return message, nil
}

func (*grpcProtocol) encode(_ context.Context, model Model, request *infer.Request) (*Encoded, error) {
	message, err := messageOf(model, request)
	if err != nil {
		return nil, err
	}
	body, err := proto.Marshal(message)
	if err != nil {
		return nil, infer.Errorf(infer.ErrInvalid, "encode the request: %w", err)
	}
	return &Encoded{body: body}, nil
}

func grpcParameter(value any) *tritonpb.InferParameter {
	switch v := value.(type) {
	case string:
		return &tritonpb.InferParameter{ParameterChoice: &tritonpb.InferParameter_StringParam{StringParam: v}}
	case bool:
		return &tritonpb.InferParameter{ParameterChoice: &tritonpb.InferParameter_BoolParam{BoolParam: v}}
	case int64:
		return &tritonpb.InferParameter{ParameterChoice: &tritonpb.InferParameter_Int64Param{Int64Param: v}}
	case uint64:
		return &tritonpb.InferParameter{ParameterChoice: &tritonpb.InferParameter_Uint64Param{Uint64Param: v}}
	case float64:
		return &tritonpb.InferParameter{ParameterChoice: &tritonpb.InferParameter_DoubleParam{DoubleParam: v}}
	}
	return nil
}

// encodedCodec is the protobuf codec, but for sending an Encoded as it is.
type encodedCodec struct{ encoding.CodecV2 }

func (encodedCodec) Marshal(message any) (mem.BufferSlice, error) {
	return mem.BufferSlice{mem.SliceBuffer(message.(*Encoded).body)}, nil
}

// Name is empty, which keeps the content type plain application/grpc.
func (encodedCodec) Name() string { return "" }

func (p *grpcProtocol) send(ctx context.Context, request *Encoded) (infer.Tensors, error) {
	answer, codec := &tritonpb.ModelInferResponse{}, encodedCodec{encoding.GetCodecV2(protocodec.Name)}
	if err := p.connection.Invoke(ctx, tritonpb.GRPCInferenceService_ModelInfer_FullMethodName, request, answer, grpc.ForceCodecV2(codec)); err != nil {
		return nil, err
	}
	return p.outputsOf(answer)
}

func (p *grpcProtocol) outputsOf(answer *tritonpb.ModelInferResponse) (infer.Tensors, error) {
	outputs, raw := infer.Tensors{}, answer.GetRawOutputContents()
	if len(raw) != 0 && len(raw) != len(answer.GetOutputs()) {
		return nil, p.malformed(fmt.Errorf("it has data for %d of its %d outputs", len(raw), len(answer.GetOutputs())))
	}
	for i, out := range answer.GetOutputs() {
		kind, err := tensor.ParseDataType(out.GetDatatype())
		if err == nil && len(raw) != 0 {
			err = addOutput(outputs, out.GetName(), kind, out.GetShape(), raw[i])
		} else if err == nil {
			err = addOutput(outputs, out.GetName(), kind, out.GetShape(), typedData(out.GetContents(), kind))
		}
		if err != nil {
			outputs.Release()
			return nil, p.malformed(err)
		}
	}
	return outputs, nil
}

// typedData gives the binary layout of typed contents, in which servers written in Python answer.
func typedData(contents *tritonpb.InferTensorContents, kind tensor.DataType) (data []byte) {
	switch size := kind.Size(); kind {
	case tensor.Bool:
		data = pack(contents.GetBoolContents(), size, boolBits)
	case tensor.Int8, tensor.Int16, tensor.Int32:
		data = pack(contents.GetIntContents(), size, func(v int32) uint64 { return uint64(v) })
	case tensor.Int64:
		data = pack(contents.GetInt64Contents(), size, func(v int64) uint64 { return uint64(v) })
	case tensor.Uint8, tensor.Uint16, tensor.Uint32:
		data = pack(contents.GetUintContents(), size, func(v uint32) uint64 { return uint64(v) })
	case tensor.Uint64:
		data = pack(contents.GetUint64Contents(), size, func(v uint64) uint64 { return v })
	case tensor.FP32:
		data = pack(contents.GetFp32Contents(), size, func(v float32) uint64 { return uint64(math.Float32bits(v)) })
	case tensor.FP64:
		data = pack(contents.GetFp64Contents(), size, math.Float64bits)
	case tensor.Bytes:
		for _, element := range contents.GetBytesContents() {
			data = rawtensor.AppendElement(data, element)
		}
	}
	return data
}

func pack[T any](values []T, size int, bitsOf func(T) uint64) []byte {
	data := make([]byte, 0, len(values)*size)
	for _, value := range values {
		data = rawtensor.AppendBits(data, bitsOf(value), size)
	}
	return data
}

func boolBits(v bool) uint64 {
	if v {
		return 1
	}
	return 0
}
