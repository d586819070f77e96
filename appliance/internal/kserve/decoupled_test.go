package kserve_test

import (
	"bufio"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"

	"gantry/appliance/internal/kserve"
	"gantry/internal/testexecutor"
	"gantry/internal/tritonpb"
	"gantry/pipeline/infer"
	"gantry/pipeline/infer/repository"
	"gantry/pipeline/tensor"
)

// Elements of x that steer the model "script". It sends each other element as a response.
const (
	scriptFail  = -1
	scriptWait  = -2 // for proceed, or to tell entered that the client has left
	scriptFinal = -3 // ends with a final response of 0
	scriptLarge = -4 // sends 1 MiB
)

// serveScript has the decoupled models "script" and "series", which is for sequences, and the ordinary "INT32".
func serveScript(t *testing.T, options kserve.Options) *server {
	s := &server{T: t, entered: make(chan struct{}, 10), proceed: make(chan struct{})}
	load := func(spec infer.Spec) (infer.Executor, error) {
		plain, err := s.load(infer.Spec{Name: "INT32"})
		if e := plain.(*testexecutor.Executor); spec.Decoupled {
			e.Decoupled, e.Answer = true, func(request *infer.Request) infer.Result {
				later, own := make(chan infer.Result, 1), *request
				script := append([]int32(nil), tensor.Values[int32](request.Inputs["x"])...)
				go func() { later <- s.play(&own, script) }()
				return infer.Result{Later: later}
			}
		}
		return plain, err
	}
	const decoupled = `backend: "test" model_transaction_policy { decoupled: true } `
	dir := testexecutor.WriteTree(t, map[string]string{
		"script/config.pbtxt": decoupled, "script/1/": "", "INT32/config.pbtxt": `backend: "test"`, "INT32/1/": "",
		"series/config.pbtxt": decoupled + "sequence_batching { max_sequence_idle_microseconds: 600000000 }", "series/1/": "",
	})
	s.repo = openWith(t, repository.Options{
		Dirs: []string{dir}, Backends: map[string]infer.Backend{"test": testexecutor.Backend(load)}, Control: repository.Explicit, Load: []string{"*"},
	})
	s.listen(options)
	return s
}

func (s *server) play(request *infer.Request, script []int32) infer.Result {
	response := func(value int32, length int) infer.Tensors {
		y, _ := tensor.View(tensor.Wrap(make([]byte, 4*length)), tensor.Int32, int64(length))
		tensor.Values[int32](y)[0] = value
		return infer.Tensors{"y": y}
	}
	for _, step := range script {
		switch step {
		case scriptFail:
			return infer.Result{Err: errors.New("it broke\nbadly")}
		case scriptFinal:
			return infer.Result{Outputs: response(0, 1)}
		case scriptLarge:
			_ = request.Emit(response(0, 1<<18))
		case scriptWait:
			select {
			case <-s.proceed:
			case <-request.Context().Done():
				s.entered <- struct{}{}
			}
		default:
			_ = request.Emit(response(step, 1))
		}
	}
	return infer.Result{}
}

func scripted(model, id string, emptyFinal bool, script ...int32) *tritonpb.ModelInferRequest {
	return &tritonpb.ModelInferRequest{
		ModelName: model, Id: id,
		Inputs: []*tritonpb.ModelInferRequest_InferInputTensor{{
			Name: "x", Datatype: "INT32", Shape: []int64{int64(len(script))}, Contents: &tritonpb.InferTensorContents{IntContents: script},
		}},
		Parameters: map[string]*tritonpb.InferParameter{
			"triton_enable_empty_final_response": {ParameterChoice: &tritonpb.InferParameter_BoolParam{BoolParam: emptyFinal}},
		},
	}
}

// expectNext takes responses, each as its id, first bytes, final mark and error.
func (o openStream) expectNext(wanted ...string) {
	o.Helper()
	for _, want := range wanted {
		message, err := o.stream.Recv()
		response := message.GetInferResponse()
		got := response.GetId()
		for _, data := range response.GetRawOutputContents() {
			got += fmt.Sprint(" ", data[0])
		}
		got += fmt.Sprintf(" %t %.8s", response.GetParameters()["triton_final_response"].GetBoolParam(), message.GetErrorMessage())
		if err != nil || strings.TrimSpace(got) != want {
			o.Fatalf("got %q, %v; want %q", got, err, want)
		}
	}
}

func TestDecoupledResponsesOnAStream(t *testing.T) {
	s := serveScript(t, kserve.Options{})
	o := s.openStream(t.Context(), scripted("script", "open", true, 1, scriptWait, 2))
	o.expectNext("open 1 false")
	o.put(scripted("script", "silent", false), scripted("INT32", "plain", true, 5))
	o.expectNext("plain 5 true")
	o.put(scripted("script", "marked", true, 3, scriptFinal))
	o.expectNext("marked 3 false", "marked 0 true")
	o.put(scripted("script", "failing", false, 4, scriptFail))
	o.expectNext("failing 4 false", "failing true it broke")

	s.postTo("/v2/repository/models/script/unload", "").expect(200, "")
	s.api.Drain()
	close(s.proceed)
	o.expectNext("open 2 false", "open true")
	o.expectEnd(codes.Unavailable, "Server exiting")
}

func TestADecoupledSequenceIsNotHeldByItsOpenRequest(t *testing.T) {
	s := serveScript(t, kserve.Options{})
	opening, closing := scripted("series", "start", false, scriptWait, 1), scripted("series", "end", false, 2)
	opening.Parameters, closing.Parameters = inSeries(0, 7, "start").GetParameters(), inSeries(0, 7, "end").GetParameters()
	o := s.openStream(t.Context(), opening, closing)
	o.expectNext("end 2 false")
	close(s.proceed)
	o.expectNext("start 1 false")
}

func TestUnaryCallsRefuseADecoupledModel(t *testing.T) {
	s := serveScript(t, kserve.Options{})
	const refusal = "doesn't support models with decoupled transaction policy"
	_, err := s.grpc.ModelInfer(t.Context(), scripted("script", "", false, 1))
	s.expectStatus(err, codes.Unimplemented, refusal)
	s.post("script", oneInput("INT32", "[1]", "[1]")).expect(501, refusal)
}

func TestGenerateOnADecoupledModel(t *testing.T) {
	s := serveScript(t, kserve.Options{MaxRequestBytes: 1 << 20, MaxTotalBytes: 10 << 20})
	const one, many = "/v2/models/script/generate", "/v2/models/script/generate_stream"
	event := func(y int) string {
		return fmt.Sprintf(`data: {"model_name":"script","model_version":"1","y":%d}`+"\n\n", y)
	}
	const failure = `data: {"error":"it broke\nbadly"}` + "\n\n"
	for script, want := range map[string]string{"[]": "", "[1,2,-3]": event(1) + event(2) + event(0), "[1,-1]": event(1) + failure, "-1": failure} {
		got := s.postTo(many, `{"x":`+script+`}`)
		if got.body != want || (got.status == 500) != (script == "-1") || !strings.HasPrefix(got.header.Get("Content-Type"), "text/event-stream") {
			t.Errorf("%s gave %d %q, want %q", script, got.status, got.body, want)
		}
	}
	// Together these pass the limit on memory, which each must therefore leave.
	if got := s.postTo(many, `{"x":[-4,-4,-4,-4,-4,-4]}`); strings.Count(got.body, `"y":[`) != 6 {
		t.Errorf("the large responses end with %s", got.body[max(0, len(got.body)-200):])
	}
	s.postTo(many, `{}`).expect(400, "missing input 'x'")
	s.postTo(one, `{"x":7}`).expect(200, `"y":7}`)
	s.postTo(one, `{"x":[]}`).expect(400, "exactly 1 response")
	s.postTo(one, `{"x":[1,2]}`).expect(400, "exactly 1 response")
	s.postTo(one, `{"x":[1,-1]}`).expect(500, "it broke")
}

func TestAnEventLeavesAtOnceAndAClientThatLeavesCancels(t *testing.T) {
	s := serveScript(t, kserve.Options{})
	request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, s.http.URL+"/v2/models/script/generate_stream", strings.NewReader(`{"x":[1,-2]}`))
	succeed(t, err)
	response, err := s.http.Client().Do(request)
	succeed(t, err)
	if line, err := bufio.NewReader(response.Body).ReadString('\n'); err != nil || !strings.Contains(line, `"y":1`) {
		t.Errorf("got %q, %v", line, err)
	}
	succeed(t, response.Body.Close())
	<-s.entered
}
