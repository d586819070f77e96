package kserve

import (
	"context"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"

	"gantry/internal/tritonpb"
	"gantry/pipeline/infer"
)

func (s *grpcServer) inferOnce(stream grpc.ServerStream, r *receiver) error {
	ctx := stream.Context()
	t, err := s.limiter.admit()
	if err != nil {
		return err
	}
	defer t.release()
	request := &tritonpb.ModelInferRequest{}
	if err := r.only(&decoder{limiter: s.limiter, charge: t.reserve}, request); err != nil {
		return err
	}
	c, err := s.begin(request.GetModelName(), request.GetModelVersion(), t)
	if err != nil {
		return err
	}
	defer c.end()
	if err := c.refuseDecoupled("ModelInfer RPC"); err != nil {
		return err
	}
	if err := readRequest(ctx, c, request); err != nil {
		return err
	}
	s.compressResponses(ctx, r)
	return c.run(ctx, func(outputs []output) error { return send(stream, responseOf(c, outputs), false) })
}

func responseOf(c *call, outputs []output) *tritonpb.ModelInferResponse {
	response := &tritonpb.ModelInferResponse{
		ModelName: c.model.Name(), ModelVersion: versionOf(c.model), Id: c.request.ID,
		Outputs: make([]*tritonpb.ModelInferResponse_InferOutputTensor, len(outputs)),
		// Always raw, and an entry for each output: tritonclient cannot read typed contents, and indexes these unchecked.
		RawOutputContents: make([][]byte, len(outputs)),
	}
	for i, out := range outputs {
		response.Outputs[i] = &tritonpb.ModelInferResponse_InferOutputTensor{Name: out.name, Datatype: out.Type.String(), Shape: out.Shape}
		if !out.shared {
			response.RawOutputContents[i] = out.Bytes()
		}
	}
	if len(c.model.Steps()) > 0 {
		response.Parameters = sequenceParameters(c.request.Sequence)
	}
	return response
}

// sequenceParameters are how Triton's ensembles say which sequence the request was in, even if it was in none.
func sequenceParameters(sequence infer.Sequence) map[string]*tritonpb.InferParameter {
	id := &tritonpb.InferParameter{ParameterChoice: &tritonpb.InferParameter_Int64Param{Int64Param: int64(sequence.Number)}}
	if sequence.Text != "" {
		id.ParameterChoice = &tritonpb.InferParameter_StringParam{StringParam: sequence.Text}
	}
	return map[string]*tritonpb.InferParameter{
		"sequence_id":    id,
		"sequence_start": {ParameterChoice: &tritonpb.InferParameter_BoolParam{BoolParam: sequence.Start}},
		"sequence_end":   {ParameterChoice: &tritonpb.InferParameter_BoolParam{BoolParam: sequence.End}},
	}
}

func readRequest(ctx context.Context, c *call, request *tritonpb.ModelInferRequest) error {
	c.request.ID = request.GetId()
	for _, out := range request.GetOutputs() {
		values := grpcParameters(out.GetParameters())
		if values["classification"] == int64(0) { // which over HTTP means none
			return invalid("output '%s': classification must be above 0; leave it out to get the tensor itself", out.GetName())
		}
		if err := c.want(out.GetName(), values); err != nil {
			return err
		}
	}
	values := grpcParameters(request.GetParameters())
	var err error
	if c.emptyFinal, err = takeFlag(values, "triton_enable_empty_final_response"); err != nil {
		return err
	}
	if err := c.setParameters(values); err != nil {
		return err
	}
	if c.service.forwarded != nil {
		headers, _ := metadata.FromIncomingContext(ctx)
		c.forward(headers)
	}
	return readInputs(c, request)
}

func grpcParameters(given map[string]*tritonpb.InferParameter) parameters {
	if len(given) == 0 {
		return nil
	}
	values := make(parameters, len(given))
	for name, parameter := range given {
		switch choice := parameter.GetParameterChoice().(type) {
		case *tritonpb.InferParameter_BoolParam:
			values[name] = choice.BoolParam
		case *tritonpb.InferParameter_Int64Param:
			values[name] = choice.Int64Param
		case *tritonpb.InferParameter_Uint64Param:
			values[name] = choice.Uint64Param
		case *tritonpb.InferParameter_DoubleParam:
			values[name] = choice.DoubleParam
		case *tritonpb.InferParameter_StringParam:
			values[name] = choice.StringParam
		}
	}
	return values
}

func readInputs(c *call, request *tritonpb.ModelInferRequest) error {
	raw, used := request.GetRawInputContents(), 0
	for _, given := range request.GetInputs() {
		in, err := c.declare(given.GetName(), given.GetDatatype(), given.GetShape(), grpcParameters(given.GetParameters()))
		if err != nil {
			return err
		}
		switch {
		case in.shared != nil && given.GetContents() != nil:
			err = invalid("input '%s' has contents, and is in shared memory too; give one of them", in.Name)
		case in.shared != nil:
			err = c.fillShared(in)
		case len(raw) == 0:
			var data []byte
			if data, err = typedData(given.GetContents(), in, c.ticket); err == nil {
				err = c.fill(in, data)
			}
		case given.GetContents() != nil:
			err = invalid("input '%s' has contents, which cannot be mixed with raw_input_contents", in.Name)
		case used == len(raw):
			err = invalid("input '%s' has no data: raw_input_contents has %d entries for %d inputs", in.Name, len(raw), len(request.GetInputs()))
		default:
			err = c.fill(in, raw[used])
			used++
		}
		if err != nil {
			return err
		}
	}
	return nil
}
