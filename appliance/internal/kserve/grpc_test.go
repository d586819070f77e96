package kserve_test

import (
	"strings"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/prototext"

	"gantry/appliance/internal/kserve"
	"gantry/internal/tritonpb"
)

// call takes the request in the protobuf text format.
func (s *server) call(text string) (*tritonpb.ModelInferResponse, error) {
	s.Helper()
	var request tritonpb.ModelInferRequest
	if err := prototext.Unmarshal([]byte(text), &request); err != nil {
		s.Fatal(err)
	}
	return s.grpc.ModelInfer(s.Context(), &request)
}

func (s *server) expectStatus(err error, code codes.Code, text string) {
	s.Helper()
	if got := status.Convert(err); got.Code() != code || !strings.Contains(got.Message(), text) {
		s.Errorf("got %v, want %s with %q", err, code, text)
	}
}

func (s *server) expectReady(want bool) {
	s.Helper()
	ready, err := s.grpc.ServerReady(s.Context(), &tritonpb.ServerReadyRequest{})
	if err != nil || ready.GetReady() != want {
		s.Errorf("ServerReady gave %v, %v", ready, err)
	}
	health, err := grpc_health_v1.NewHealthClient(s.connection).Check(s.Context(), &grpc_health_v1.HealthCheckRequest{Service: "any"})
	if err != nil || (health.GetStatus() == grpc_health_v1.HealthCheckResponse_SERVING) != want {
		s.Errorf("the health check gave %v, %v", health, err)
	}
}

func typed(model, datatype, contents string) string {
	return `model_name: "` + model + `" inputs { name: "x" datatype: "` + datatype + `" shape: 2 contents {` + contents + `} }`
}

func TestTypedContents(t *testing.T) {
	s := serve(t, kserve.Options{})
	for datatype, c := range map[string]struct{ contents, want string }{
		"BOOL":   {"bool_contents: [true, false]", "\x01\x00"},
		"INT8":   {"int_contents: [-128, 127]", "\x80\x7f"},
		"INT16":  {"int_contents: [-2, 258]", "\xfe\xff\x02\x01"},
		"INT32":  {"int_contents: [-2, 1]", "\xfe\xff\xff\xff\x01\x00\x00\x00"},
		"INT64":  {"int64_contents: [-1, 0]", strings.Repeat("\xff", 8) + strings.Repeat("\x00", 8)},
		"UINT8":  {"uint_contents: [255, 1]", "\xff\x01"},
		"UINT16": {"uint_contents: [65535, 1]", "\xff\xff\x01\x00"},
		"UINT32": {"uint_contents: [4294967295, 1]", "\xff\xff\xff\xff\x01\x00\x00\x00"},
		"UINT64": {"uint64_contents: [18446744073709551615, 0]", strings.Repeat("\xff", 8) + strings.Repeat("\x00", 8)},
		"FP32":   {"fp32_contents: [1, -2]", "\x00\x00\x80\x3f\x00\x00\x00\xc0"},
		"FP64":   {"fp64_contents: [0, 2]", strings.Repeat("\x00", 15) + "\x40"},
		"BYTES":  {`bytes_contents: ["", "\xff"]`, "\x00\x00\x00\x00\x01\x00\x00\x00\xff"},
	} {
		response, err := s.call(typed(datatype, datatype, c.contents))
		if err != nil || string(response.GetRawOutputContents()[0]) != c.want || response.GetOutputs()[0].GetDatatype() != datatype {
			t.Errorf("%s: got %v, %v", datatype, response, err)
		}
	}
}

func TestMistakesOverGRPC(t *testing.T) {
	s := serve(t, kserve.Options{})
	good := typed("INT32", "INT32", "int_contents: [1, 2]")
	const bare = `model_name: "pair" inputs [{ name: "a" datatype: "INT32" shape: [1, 2] }, { name: "b" datatype: "INT32" shape: [1, 2] }]`
	for request, want := range map[string]string{
		typed("INT32", "INT32", "int64_contents: [1, 2]"):                   "int_contents needs 2 elements, but it has 0",
		typed("INT8", "INT8", "int_contents: [1, 128]"):                     "element 1 of input 'x' is 128, which INT8 cannot hold",
		typed("UINT8", "UINT8", "uint_contents: [256, 1]"):                  "UINT8 cannot hold",
		typed("FP16", "FP16", "fp32_contents: [1, 2]"):                      "send it in raw_input_contents",
		good + ` raw_input_contents: "12345678"`:                            "cannot be mixed",
		good + ` model_version: "-1"`:                                       "must be a number from 1",
		good + ` parameters { key: "triton_x" value { bool_param: true } }`: "reserved",
		good + ` outputs { name: "` + strings.Repeat("é", 9000) + `" }`:     "which gives 'y'",
		bare + ` raw_input_contents: "12345678"`:                            "has 1 entries for 2 inputs",
		bare + ` raw_input_contents: ["12345678", "1"]`:                     "takes 8 bytes, got 1",
		`model_name: "picture" inputs { name: "pixels" }`:                   "unexpected inference input 'pixels'",
		`model_name: "picture" inputs { name: "image_raw" datatype: "BYTES" shape: 1 } raw_input_contents: "\xff\xd8\xff\xe0..."`: "4-byte length prefix",
	} {
		_, err := s.call(request)
		s.expectStatus(err, codes.InvalidArgument, want)
	}
	_, err := s.call(typed("failing", "INT32", "int_contents: [1, 2]"))
	s.expectStatus(err, codes.Internal, "the engine broke")
	_, err = s.grpc.ModelConfig(t.Context(), &tritonpb.ModelConfigRequest{Name: "absent"})
	s.expectStatus(err, codes.NotFound, "Request for unknown model")
	s.expectReady(true)
}
