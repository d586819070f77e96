package kserve_test

import (
	"context"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/test/bufconn"

	"gantry/appliance/internal/kserve"
	"gantry/internal/tritonpb"
)

// inBubble serves gRPC over a connection in memory, so that the clock can be a fake one.
func inBubble(t *testing.T, options kserve.Options, test func(s *server)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		s, listener := openModels(t), bufconn.Listen(1<<16)
		s.api = kserve.New(s.repo, options)
		rpc := s.api.GRPC(grpc.WaitForHandlers(true))
		go func() { _ = rpc.Serve(listener) }()
		defer rpc.Stop()
		var err error
		s.connection, err = grpc.NewClient("passthrough:memory", grpc.WithTransportCredentials(insecure.NewCredentials()),
			grpc.WithStaticStreamWindowSize(1<<16),
			grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) { return listener.DialContext(ctx) }))
		if err != nil {
			t.Fatal(err)
		}
		defer s.connection.Close()
		s.grpc = tritonpb.NewGRPCInferenceServiceClient(s.connection)
		test(s)
		s.expectInFlight(0)
	})
}

func (s *server) expectInFlight(want int) {
	s.Helper()
	synctest.Wait()
	if got := s.api.InFlight(); got != want {
		s.Errorf("%d requests are in flight, want %d", got, want)
	}
}

// numbered is a request whose id and one element are both the number.
func numbered(model string, number int) *tritonpb.ModelInferRequest {
	request := rawRequest(model, 1)
	request.Id = strconv.Itoa(number)
	binary.LittleEndian.PutUint32(request.GetRawInputContents()[0], uint32(number))
	return request
}

func inSeries(number int, id int64, flags ...string) *tritonpb.ModelInferRequest {
	request := numbered("series", number)
	request.Parameters = map[string]*tritonpb.InferParameter{"sequence_id": {ParameterChoice: &tritonpb.InferParameter_Int64Param{Int64Param: id}}}
	for _, flag := range flags {
		request.Parameters["sequence_"+flag] = &tritonpb.InferParameter{ParameterChoice: &tritonpb.InferParameter_BoolParam{BoolParam: true}}
	}
	return request
}

type openStream struct {
	*server
	stream tritonpb.GRPCInferenceService_ModelStreamInferClient
}

func (s *server) openStream(ctx context.Context, requests ...*tritonpb.ModelInferRequest) openStream {
	s.Helper()
	stream, err := s.grpc.ModelStreamInfer(ctx)
	if err != nil {
		s.Fatal(err)
	}
	o := openStream{s, stream}
	o.put(requests...)
	return o
}

func (o openStream) put(requests ...*tritonpb.ModelInferRequest) {
	o.Helper()
	for _, request := range requests {
		if err := o.stream.Send(request); err != nil {
			o.Fatal(err)
		}
	}
}

// expect takes the next response, which must have the id and, unless failure is "", that error.
func (o openStream) expect(id, failure string) *tritonpb.ModelInferResponse {
	o.Helper()
	got, err := o.stream.Recv()
	response := got.GetInferResponse()
	if err != nil || response.GetId() != id || !strings.Contains(got.GetErrorMessage(), failure) ||
		failure == "" && (got.GetErrorMessage() != "" || !response.GetParameters()["triton_final_response"].GetBoolParam()) {
		o.Fatalf("got %.300v, %v; want id %q and error %q", got, err, id, failure)
	}
	return response
}

func (o openStream) expectEnd(code codes.Code, text string) {
	o.Helper()
	got, err := o.stream.Recv()
	if got != nil {
		o.Errorf("got %.300v, want the end", got)
	} else if code != codes.OK || !errors.Is(err, io.EOF) {
		o.expectStatus(err, code, text)
	}
}

func TestCase29AStreamOutlivesABadRequest(t *testing.T) {
	inBubble(t, kserve.Options{MaxRequestBytes: 1 << 20}, func(s *server) {
		oversize, large := rawRequest("INT32", 1<<19), rawRequest("INT32", 200_000)
		oversize.Id, large.Id, large.RawInputContents[0][799_999] = "oversize", "large", 7
		o := s.openStream(s.Context(), numbered("absent", 1), numbered("INT32", 2), numbered("failing", 3), oversize, large)
		_ = o.stream.CloseSend()
		o.expect("1", "Request for unknown model")
		o.expect("2", "")
		o.expect("3", "the engine broke")
		o.expect("oversize", "limited to 1048576")
		if got := o.expect("large", "").GetRawOutputContents()[0]; string(got) != string(large.GetRawInputContents()[0]) {
			s.Error("the large tensor came back changed")
		}
		o.expectEnd(codes.OK, "")
	})
}

func TestAStrictStreamEndsAtAnAcceptedRequestsError(t *testing.T) {
	inBubble(t, kserve.Options{}, func(s *server) {
		o := s.openStream(metadata.AppendToOutgoingContext(s.Context(), "triton_grpc_error", "true"),
			numbered("absent", 1), numbered("sleepy", 2), numbered("failing", 3), numbered("INT32", 4))
		o.expect("1", "Request for unknown model")
		o.expect("2", "")
		o.expectEnd(codes.Internal, "the engine broke")
	})
}

func TestAStreamAnswersInOrderWhileRequestsOverlap(t *testing.T) {
	for maxRequests, want := range map[int]time.Duration{0: 3 * time.Second, 4: 6 * time.Second} {
		inBubble(t, kserve.Options{MaxRequests: maxRequests}, func(s *server) {
			started := time.Now()
			o := s.openStream(s.Context(), numbered("sleepy", 3), numbered("sleepy", 2), numbered("sleepy", 1))
			for _, id := range []string{"3", "2", "1"} {
				o.expect(id, "")
			}
			if took := time.Since(started); took != want {
				s.Errorf("with a limit of %d they took %s, want %s", maxRequests, took, want)
			}
		})
	}
}

func TestAStreamKeepsEachSequenceInOrder(t *testing.T) {
	inBubble(t, kserve.Options{}, func(s *server) {
		o := s.openStream(s.Context(), inSeries(5, 1, "start"), inSeries(3, 2, "start", "end"), inSeries(2, 1), inSeries(1, 1), inSeries(0, 1, "end"))
		for _, id := range []string{"5", "3", "2", "1"} {
			o.expect(id, "")
		}
		if got := strings.ReplaceAll(string(o.expect("0", "").GetRawOutputContents()[0]), "\x00\x00\x00", ""); got != "\x03\x05\x02\x01\x00" {
			s.Errorf("they ran in the order %v", []byte(got))
		}
	})
}

func TestCancellingAStreamDropsWhatIsQueued(t *testing.T) {
	inBubble(t, kserve.Options{}, func(s *server) {
		ctx, cancel := context.WithCancel(s.Context())
		s.openStream(ctx, numbered("slow", 1), numbered("slow", 2), numbered("slow", 3))
		s.expectInFlight(3)
		cancel()
		s.expectInFlight(0)
		close(s.proceed)
		if synctest.Wait(); len(s.entered) != 1 {
			s.Errorf("%d requests ran, want only the one that had begun", len(s.entered))
		}
	})
}

func TestDrainingLetsAcceptedWorkAndOpenSequencesFinish(t *testing.T) {
	inBubble(t, kserve.Options{}, func(s *server) {
		idle, busy := s.openStream(s.Context()), s.openStream(s.Context(), numbered("sleepy", 2))
		series := s.openStream(s.Context(), inSeries(0, 1, "start"))
		series.expect("0", "")
		s.expectInFlight(1)
		s.api.Drain()
		s.expectReady(false)
		_, err := s.grpc.ModelInfer(s.Context(), numbered("INT32", 1))
		s.expectStatus(err, codes.Unavailable, "Server exiting")
		idle.expectEnd(codes.Unavailable, "Server exiting")
		busy.expect("2", "")
		busy.expectEnd(codes.Unavailable, "Server exiting")
		series.put(inSeries(1, 2, "start"), inSeries(2, 1, "end"))
		series.expect("1", "Server exiting")
		series.expect("2", "")
		series.expectEnd(codes.Unavailable, "Server exiting")
	})
}
