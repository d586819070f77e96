package kserve_test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"

	"gantry/appliance/internal/kserve"
	"gantry/appliance/internal/shm"
	"gantry/internal/tritonpb"
	"gantry/pipeline/tensor"
)

// param is a map entry in the protobuf text format.
func param(name, kind string, value any) string {
	return fmt.Sprintf(` parameters { key: %q value { %s_param: %#v } }`, name, kind, value)
}

// elements prints the shape and the elements of the first output, which is BYTES.
func (s *server) elements(response *tritonpb.ModelInferResponse, err error) string {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
	t, err := tensor.View(tensor.Wrap(response.GetRawOutputContents()[0]), tensor.Bytes, response.GetOutputs()[0].GetShape()...)
	if err != nil {
		s.Fatal(err)
	}
	return fmt.Sprintf("%v %s", t.Shape, t.Elements())
}

func TestClassificationOverGRPC(t *testing.T) {
	s := serve(t, kserve.Options{})
	top := func(k int) string { return ` outputs { name: "y"` + param("classification", "int64", k) + `}` }
	const scores = `model_name: "scores" inputs { name: "x" datatype: "FP32" shape: [2, 3] contents { fp32_contents: [0.25, 0.9, 0.5, nan, -1, -1] } }`
	for request, want := range map[string]string{
		scores + top(2): "[2 2] [0.900000:1:dog 0.500000:2 -1.000000:1:dog -1.000000:2]",
		typed("INT8", "INT8", "int_contents: [-3, 4]") + top(9): "[2] [4:1 -3:0]",
	} {
		if got := s.elements(s.call(request)); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
	_, err := s.call(typed("BOOL", "BOOL", "bool_contents: [true, true]") + top(1))
	s.expectStatus(err, codes.InvalidArgument, "not available for BOOL")
	_, err = s.call(scores + top(-1))
	s.expectStatus(err, codes.InvalidArgument, "integer from 0")
}

func TestSchedulingParametersAreCheckedAndKeptFromTheModel(t *testing.T) {
	s := serve(t, kserve.Options{})
	good := typed("parameters", "INT32", "int_contents: [1, 2]")
	got := s.elements(s.call(good + param("priority", "int64", 1) + param("timeout", "int64", 1<<62) + param("sequence_id", "string", "a") +
		param("sequence_end", "bool", true) + param("mine", "double", 0.5)))
	if !strings.Contains(got, `{"mine":0.5}`) {
		t.Errorf("the model got %s", got)
	}
	for _, bad := range []string{
		param("priority", "int64", -1), param("timeout", "string", "1"), param("sequence_id", "bool", true),
		param("sequence_start", "int64", 1),
	} {
		_, err := s.call(good + bad)
		s.expectStatus(err, codes.InvalidArgument, "parameter '")
	}
}

func TestRestrictedAndForwardedHeadersOverGRPC(t *testing.T) {
	restricted, err := kserve.ParseRestrictions([]string{"inference,statistics:Key=a=b"})
	if err != nil {
		t.Fatal(err)
	}
	s := serve(t, kserve.Options{GRPCRestricted: restricted, GRPCForward: regexp.MustCompile("^x-|key")})
	const header, refusal = "triton-grpc-protocol-key", "restricted, expecting header 'triton-grpc-protocol-key'"
	_, err = s.grpc.ModelStatistics(metadata.AppendToOutgoingContext(t.Context(), header, "a"), &tritonpb.ModelStatisticsRequest{})
	s.expectStatus(err, codes.Unavailable, refusal)
	s.openStream(t.Context()).expectEnd(codes.Unavailable, refusal)
	s.expectReady(true)
	ctx := metadata.AppendToOutgoingContext(t.Context(), header, "a=b", "x-line", "4", "other", "5")
	if got := s.elements(s.grpc.ModelInfer(ctx, numbered("parameters", 1))); !strings.Contains(got, `{"x-line":"4"}`) {
		t.Errorf("the model got %s", got)
	}
	for _, flags := range [][]string{{"health"}, {"health:k="}, {"helth:k=secret"}, {"health:k=secret", "health:j=secret"}} {
		if _, err := kserve.ParseRestrictions(flags); err == nil || strings.Contains(err.Error(), "k=secret") {
			t.Errorf("%q gave %v", flags, err)
		}
	}
}

func TestCompressedCallsOverGRPC(t *testing.T) {
	for _, responses := range []bool{false, true} {
		s := serve(t, kserve.Options{GRPCCompression: responses})
		request := rawRequest("INT32", 100_000)
		request.RawInputContents[0][399_999] = 7
		for _, name := range []string{"gzip", "deflate"} {
			response, err := s.grpc.ModelInfer(t.Context(), request, grpc.UseCompressor(name))
			if err != nil || string(response.GetRawOutputContents()[0]) != string(request.GetRawInputContents()[0]) {
				t.Errorf("%s: the tensor came back changed, or %v", name, err)
			}
		}
	}
}

func TestStatisticsOverGRPC(t *testing.T) {
	s := serve(t, kserve.Options{})
	_, _ = s.call(`model_name: "scores" inputs { name: "x" datatype: "FP32" shape: [2, 1] contents { fp32_contents: [1, 2] } }`)
	_, _ = s.call(`model_name: "scores"`)
	response, err := s.grpc.ModelStatistics(t.Context(), &tritonpb.ModelStatisticsRequest{Name: "scores"})
	if err != nil {
		t.Fatal(err)
	}
	model := response.GetModelStats()[0]
	stats := model.GetInferenceStats()
	got := fmt.Sprint(model.GetInferenceCount(), model.GetExecutionCount(), model.GetBatchStats()[0].GetBatchSize(), stats.GetSuccess().GetCount(),
		stats.GetFail().GetCount(), stats.GetQueue().GetCount(), stats.GetComputeOutput().GetCount(), model.GetLastInference() > 0, stats.GetCacheMiss() != nil)
	if got != "2 1 2 1 1 1 1 true true" {
		t.Errorf("got %s from %v", got, model)
	}
	for version, want := range map[string]int{"": 2, "1": 1, "3": 0} {
		response, err = s.grpc.ModelStatistics(t.Context(), &tritonpb.ModelStatisticsRequest{Name: "pair", Version: version})
		if len(response.GetModelStats()) != want {
			t.Errorf("version %q gave %v, %v", version, response, err)
		} else if want == 0 {
			s.expectStatus(err, codes.InvalidArgument, "not available")
		}
	}
}

func TestTraceAndLogSettingsAreReadOnly(t *testing.T) {
	s := serve(t, kserve.Options{})
	for level, code := range map[string]codes.Code{"OFF": codes.OK, "TIMESTAMPS": codes.Unimplemented} {
		_, err := s.grpc.TraceSetting(t.Context(), &tritonpb.TraceSettingRequest{
			Settings: map[string]*tritonpb.TraceSettingRequest_SettingValue{"trace_level": {Value: []string{level}}},
		})
		s.expectStatus(err, code, "")
	}
	for logged, code := range map[bool]codes.Code{true: codes.OK, false: codes.Unimplemented} {
		_, err := s.grpc.LogSettings(t.Context(), &tritonpb.LogSettingsRequest{Settings: map[string]*tritonpb.LogSettingsRequest_SettingValue{
			"log_error": {ParameterChoice: &tritonpb.LogSettingsRequest_SettingValue_BoolParam{BoolParam: logged}},
		}})
		s.expectStatus(err, code, "")
	}
}

func TestSharedMemoryOverGRPC(t *testing.T) {
	file, err := os.CreateTemp(shm.Dir, "gantry-test-")
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	defer os.Remove(file.Name())
	if _, err := file.WriteString("....AAAAAAAA________"); err != nil {
		t.Fatal(err)
	}
	region := &tritonpb.SystemSharedMemoryRegisterRequest{Name: "r", Key: "/" + filepath.Base(file.Name()), Offset: 4, ByteSize: 16}
	place := func(name string, offset, size int) string {
		return param("shared_memory_region", "string", name) + param("shared_memory_offset", "int64", offset) + param("shared_memory_byte_size", "int64", size)
	}
	pair := func(a, d string) string {
		return `model_name: "pair" inputs [{ name: "a" datatype: "INT32" shape: [1, 2]` + a + `}, { name: "b" datatype: "INT32" shape: [1, 2] }]
			raw_input_contents: "BBBBBBBB" outputs [{ name: "d"` + d + `}, { name: "c" }]`
	}
	good := pair(place("r", 0, 8), place("r", 8, 8))

	s := serve(t, kserve.Options{})
	_, err = s.grpc.SystemSharedMemoryRegister(t.Context(), region)
	s.expectStatus(err, codes.Unimplemented, "--allow-client-shm")
	_, err = s.call(good)
	s.expectStatus(err, codes.Unimplemented, "--allow-client-shm")

	s = serve(t, kserve.Options{SharedMemory: true})
	for _, code := range []codes.Code{codes.OK, codes.AlreadyExists} {
		_, err = s.grpc.SystemSharedMemoryRegister(t.Context(), region)
		s.expectStatus(err, code, "")
	}
	response, err := s.call(good)
	written, _ := os.ReadFile(file.Name())
	if got := fmt.Sprintf("%q %s", response.GetRawOutputContents(), written); got != `["" "AAAAAAAA"] ....AAAAAAAABBBBBBBB` {
		t.Errorf("got %s, %v", got, err)
	}
	for request, want := range map[string]string{
		pair(place("r", 12, 8), ""): "do not fit", pair(place("r", 0, 4), ""): "takes 8 bytes", pair(place("r", 0, 8), place("r", 8, 4)): "at least 8 bytes",
		pair(place("r", 0, 8), place("r", 8, 8)+param("classification", "int64", 1)): "cannot be combined",
	} {
		_, err = s.call(request)
		s.expectStatus(err, codes.InvalidArgument, want)
	}
	for _, size := range []int64{12, 0} { // without the output, then without the input
		_ = file.Truncate(size)
		_, err = s.call(good)
		s.expectStatus(err, codes.InvalidArgument, "has been truncated")
	}
	_, _ = s.grpc.SystemSharedMemoryUnregister(t.Context(), &tritonpb.SystemSharedMemoryUnregisterRequest{})
	_, err = s.call(good)
	s.expectStatus(err, codes.NotFound, "region: 'r'")
	_, err = s.grpc.CudaSharedMemoryUnregister(t.Context(), &tritonpb.CudaSharedMemoryUnregisterRequest{})
	s.expectStatus(err, codes.OK, "")
	_, err = s.grpc.CudaSharedMemoryRegister(t.Context(), &tritonpb.CudaSharedMemoryRegisterRequest{Name: "g"})
	s.expectStatus(err, codes.Unimplemented, "use system shared memory")
}
