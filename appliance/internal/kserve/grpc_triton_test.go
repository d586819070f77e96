package kserve_test

import (
	"testing"

	"google.golang.org/grpc/codes"

	"gantry/appliance/internal/kserve"
	"gantry/internal/tritonpb"
)

// These are details that the real Triton showed: see `make triton-compare`.

func TestGRPCEnsembleNamesItsSequence(t *testing.T) {
	s := serve(t, kserve.Options{})
	close(s.proceed)
	request := inSeries(1, 7, "start")
	request.ModelName = "gated"
	unary, err := s.grpc.ModelInfer(t.Context(), request)
	if err != nil {
		t.Fatal(err)
	}
	for _, response := range []*tritonpb.ModelInferResponse{unary, s.openStream(t.Context(), request).expect("1", "")} {
		got := response.GetParameters()
		if got["sequence_id"].GetInt64Param() != 7 || !got["sequence_start"].GetBoolParam() ||
			got["sequence_end"] == nil || got["sequence_end"].GetBoolParam() {
			t.Errorf("the parameters are %v", got)
		}
	}
}

func TestGRPCRefusesAClassificationOfZero(t *testing.T) {
	s, request := serve(t, kserve.Options{}), rawRequest("INT32", 2)
	request.Outputs = []*tritonpb.ModelInferRequest_InferRequestedOutputTensor{{Name: "y", Parameters: map[string]*tritonpb.InferParameter{
		"classification": {ParameterChoice: &tritonpb.InferParameter_Int64Param{}},
	}}}
	_, err := s.grpc.ModelInfer(t.Context(), request)
	s.expectStatus(err, codes.InvalidArgument, "must be above 0")
}

func TestStreamNamesTheModelThatFailed(t *testing.T) {
	got, err := serve(t, kserve.Options{}).openStream(t.Context(), numbered("failing", 1)).stream.Recv()
	if got.GetErrorMessage() == "" || got.GetInferResponse().GetModelName() != "failing" {
		t.Errorf("got %v, %v", got, err)
	}
}
