package kserve_test

import (
	"context"
	"runtime"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"

	"gantry/appliance/internal/kserve"
	"gantry/internal/tritonpb"
)

func (s *server) openUnary() grpc.ClientStream {
	s.Helper()
	stream, err := s.connection.NewStream(s.Context(), &grpc.StreamDesc{ClientStreams: true}, tritonpb.GRPCInferenceService_ModelInfer_FullMethodName)
	if err != nil {
		s.Fatal(err)
	}
	return stream
}

func TestAGRPCClientThatSendsNothingLosesItsShare(t *testing.T) {
	inBubble(t, kserve.Options{MaxRequests: 1}, func(s *server) {
		stalled, o := s.openUnary(), s.openStream(s.Context())
		s.expectInFlight(1)
		s.expectReady(true)
		o.put(numbered("INT32", 1))
		o.expect("1", "the server is busy")
		s.expectStatus(stalled.RecvMsg(&tritonpb.ModelInferResponse{}), codes.InvalidArgument, "did not arrive within 30s")
		time.Sleep(time.Hour) // an idle stream holds nothing, so it may stay
		o.put(numbered("INT32", 2))
		o.expect("2", "")
	})
}

func TestAGRPCClientThatReadsNothingLosesItsShare(t *testing.T) {
	for name, ask := range map[string]func(*server){
		"unary": func(s *server) { _ = s.openUnary().SendMsg(numbered("inflating", 1<<20)) },
		"stream": func(s *server) {
			s.openStream(s.Context(), slices.Repeat([]*tritonpb.ModelInferRequest{numbered("inflating", 50_000)}, 10)...)
		},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, kserve.Options{}, func(s *server) {
				ask(s)
				if time.Sleep(29 * time.Second); s.api.InFlight() == 0 {
					s.Error("the unread response does not count")
				}
				time.Sleep(2 * time.Second)
			})
		})
	}
}

// flood makes count calls at once, and returns when all are waiting.
func (s *server) flood(calls *sync.WaitGroup, request *tritonpb.ModelInferRequest, count int) {
	for range count {
		calls.Go(func() {
			_, err := s.grpc.ModelInfer(s.Context(), request)
			s.expectStatus(err, codes.OK, "")
		})
	}
	synctest.Wait()
}

func TestAThousandCallsQueueAndSucceed(t *testing.T) {
	inBubble(t, kserve.Options{}, func(s *server) {
		var calls sync.WaitGroup
		s.flood(&calls, numbered("sleepy", 1), 1000)
		s.expectInFlight(1000)
		calls.Wait()
	})
}

func TestAFloodWaitsOutsideBuiltInSteps(t *testing.T) {
	halfOfCores := max(runtime.GOMAXPROCS(0)/2, 1)
	flood := halfOfCores + 4
	for _, c := range []struct {
		ensemble, step string
		besideCameras  bool
		inside         int
	}{{"stepped", "step", false, 2}, {"stepped", "step", true, halfOfCores}, {"gated", "slow", true, flood}} {
		inBubble(t, kserve.Options{BesideCameras: !c.besideCameras}, func(s *server) {
			go func() { <-s.entered; s.proceed <- struct{}{} }()
			_, first := s.grpc.ModelInfer(s.Context(), numbered(c.ensemble, 1)) // it gives the model the other setting's gate
			succeed(s.T, first)
			s.api.SetCameras("", c.besideCameras)
			var calls sync.WaitGroup
			s.flood(&calls, numbered(c.ensemble, 1), flood)
			if step, _ := s.repo.Model(c.step, 0); step.Statistics().Pending+1 != c.inside {
				s.Errorf("%+v: one runs and %d are queued", c, step.Statistics().Pending)
			}
			brief, cancel := context.WithTimeout(s.Context(), time.Second)
			defer cancel()
			_, err := s.grpc.ModelInfer(brief, numbered(c.ensemble, 1))
			s.expectStatus(err, codes.DeadlineExceeded, "")
			synctest.Wait() // for the server to drop it too
			for range flood {
				<-s.entered
				s.proceed <- struct{}{}
			}
			calls.Wait()
		})
	}
}

func TestPriorityHoldsOutsideBuiltInSteps(t *testing.T) {
	inBubble(t, kserve.Options{}, func(s *server) {
		var calls, urgentCall sync.WaitGroup
		s.flood(&calls, numbered("stepped", 1), 8)
		urgent := numbered("stepped", 2)
		urgent.Parameters = map[string]*tritonpb.InferParameter{"priority": {ParameterChoice: &tritonpb.InferParameter_Uint64Param{Uint64Param: 1}}}
		s.flood(&urgentCall, urgent, 1)
		for range 3 { // the two that were inside, and the urgent one
			s.proceed <- struct{}{}
			synctest.Wait()
		}
		urgentCall.Wait()
		close(s.proceed)
		calls.Wait()
	})
}
