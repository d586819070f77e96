package kserve_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"

	"gantry/appliance/internal/kserve"
	"gantry/internal/tritonpb"
)

func rawRequest(model string, elements int) *tritonpb.ModelInferRequest {
	return &tritonpb.ModelInferRequest{
		ModelName:        model,
		Inputs:           []*tritonpb.ModelInferRequest_InferInputTensor{{Name: "x", Datatype: "INT32", Shape: []int64{int64(elements)}}},
		RawInputContents: [][]byte{make([]byte, 4*elements)},
	}
}

func TestOversizeRequestsAreRefused(t *testing.T) {
	const limit = 1 << 20
	s := serve(t, kserve.Options{MaxRequestBytes: limit, MaxTotalBytes: 4 * limit})
	for _, post := range []func(string, string, ...string) reply{s.post, s.postChunked} {
		post("UINT8", strings.Repeat("a", limit), headerLength, "0").expect(200, `"shape":[1048576]`)
		post("UINT8", strings.Repeat("a", limit+1), headerLength, "0").expect(400, "limited to 1048576")
		post("UINT8", strings.Repeat("a", 8*limit)).expect(400, "limited to 1048576")
	}
	serve(t, kserve.Options{MaxTotalBytes: limit}).post("INT64", oneInput("INT64", "[120001]", "["+strings.Repeat("1,", 120_000)+"1]")).
		expect(400, "bytes of memory")
	_, err := s.grpc.ModelInfer(t.Context(), rawRequest("INT32", limit/4))
	s.expectStatus(err, codes.InvalidArgument, "limited to 1048576")
	for _, name := range []string{"gzip", "deflate"} {
		_, err = s.grpc.ModelInfer(t.Context(), rawRequest("INT32", limit/4), grpc.UseCompressor(name))
		s.expectStatus(err, codes.InvalidArgument, "limited to 1048576")
	}
	_, err = s.grpc.ModelReady(t.Context(), &tritonpb.ModelReadyRequest{Name: strings.Repeat("a", limit)})
	s.expectStatus(err, codes.InvalidArgument, "limited to 1048576")

	// Each of these is two bytes on the wire.
	inflating := &tritonpb.ModelInferRequest{Inputs: make([]*tritonpb.ModelInferRequest_InferInputTensor, 50_000)}
	_, err = s.grpc.ModelInfer(t.Context(), inflating)
	s.expectStatus(err, codes.InvalidArgument, "over the limit")
	inflating.Inputs = []*tritonpb.ModelInferRequest_InferInputTensor{{Shape: make([]int64, 600_000)}}
	_, err = s.grpc.ModelInfer(t.Context(), inflating)
	s.expectStatus(err, codes.InvalidArgument, "bytes of memory")
}

func TestLargeResponsesCountAgainstMemory(t *testing.T) {
	s := serve(t, kserve.Options{MaxTotalBytes: 4 << 20})
	const twoMiB, eightMiB = "\x00\x00\x20\x00", "\x00\x00\x80\x00"
	s.post("inflating", twoMiB, headerLength, "0").expect(200, `"shape":[2097152]`)
	s.post("inflating", eightMiB, headerLength, "0").expect(400, "bytes of memory")
	s.post("inflating", oneInput("INT32", "[1]", "[2097152]")).expect(400, "send its tensors in binary")
	s.post("inflating", twoMiB, headerLength, "0").expect(200, `"shape":[2097152]`)
}

func TestBusyServerRefusesAndRecovers(t *testing.T) {
	for name, options := range map[string]kserve.Options{"requests": {MaxRequests: 1}, "memory": {MaxTotalBytes: 60_000}} {
		t.Run(name, func(t *testing.T) {
			registry := prometheus.NewRegistry()
			options.Metrics = registry
			s := serve(t, options)
			overHTTP := func(model string) reply { return s.post(model, strings.Repeat("a", 40_000), headerLength, "0") }
			held := make(chan reply, 1)
			go func() { held <- overHTTP("slow") }()
			<-s.entered
			overHTTP("INT32").expect(503, "the server is busy")
			s.get("/v2/health/ready").expect(200, "true")
			s.proceed <- struct{}{}
			(<-held).expect(200, "aaaa")

			ctx, cancel := context.WithCancel(t.Context())
			cancelled := make(chan error, 1)
			go func() {
				_, err := s.grpc.ModelInfer(ctx, rawRequest("slow", 10_000))
				cancelled <- err
			}()
			<-s.entered
			_, err := s.grpc.ModelInfer(t.Context(), rawRequest("INT32", 10_000))
			s.expectStatus(err, codes.Unavailable, "the server is busy")
			if text := scrape(registry); !strings.Contains(text, `total{protocol="http"} 1`) || !strings.Contains(text, `total{protocol="grpc"} 1`) {
				t.Errorf("the refusals are not counted:\n%s", text)
			}

			// The server frees a share a moment after its client has gone, while the model still runs.
			cancel()
			s.expectStatus(<-cancelled, codes.Canceled, "")
			defer close(s.proceed)
			var got reply
			for deadline := time.Now().Add(time.Minute); (err != nil || got.status != 200) && time.Now().Before(deadline); {
				if err != nil {
					_, err = s.grpc.ModelInfer(t.Context(), rawRequest("INT32", 10_000))
				} else {
					got = overHTTP("INT32")
				}
			}
			s.expectStatus(err, codes.OK, "")
			got.expect(200, "aaaa")
		})
	}
}

func TestCutOffBodyIsAnswered(t *testing.T) {
	s := serve(t, kserve.Options{})
	connection, err := net.Dial("tcp", s.http.Listener.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	defer connection.Close()
	fmt.Fprint(connection, "POST /v2/models/INT32/infer HTTP/1.1\r\nHost: gantry\r\nContent-Length: 100\r\n\r\n{\"inputs\"")
	if err := connection.(*net.TCPConn).CloseWrite(); err != nil {
		t.Fatal(err)
	}
	response, err := http.ReadResponse(bufio.NewReader(connection), nil)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	text, _ := io.ReadAll(response.Body)
	reply{t, response.StatusCode, response.Header, string(text)}.expect(400, "stopped after 9 of the 100 bytes")
}
