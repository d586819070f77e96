package kserve_test

import (
	"bufio"
	"context"
	"fmt"
	"net"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/test/bufconn"

	"gantry/appliance/internal/kserve"
	"gantry/internal/tritonpb"
)

// These tests use connections in memory, so that the clock can be a fake one.

func TestHTTPDeadlineCoversTheBodyButNotTheModel(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, listener := openModels(t), bufconn.Listen(1<<16)
		web := &http.Server{Handler: kserve.NewHTTP(s.repo, kserve.Options{MaxRequests: 1})}
		go func() { _ = web.Serve(listener) }()
		defer web.Close()
		status := func(body string) int {
			connection, err := listener.Dial()
			if err != nil {
				t.Fatal(err)
			}
			defer connection.Close()
			fmt.Fprintf(connection, "POST /v2/models/slow/infer HTTP/1.1\r\nHost: gantry\r\n%s: 0\r\nContent-Length: 4\r\n\r\n%s", headerLength, body)
			response, err := http.ReadResponse(bufio.NewReader(connection), nil)
			if err != nil {
				t.Fatal(err)
			}
			defer response.Body.Close()
			return response.StatusCode
		}
		started := time.Now()
		if got := status("ab"); got != 400 || time.Since(started) != 30*time.Second {
			t.Errorf("a stalled body got %d after %s", got, time.Since(started))
		}
		time.AfterFunc(time.Hour, func() { close(s.proceed) })
		if got := status("abcd"); got != 200 {
			t.Errorf("a slow model gave %d", got)
		}
		time.Sleep(time.Minute) // lets the server finish with its connections
	})
}

func TestStalledGRPCClientLosesItsShare(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, listener := openModels(t), bufconn.Listen(1<<16)
		rpc := kserve.NewGRPC(s.repo, kserve.Options{MaxRequests: 1})
		go func() { _ = rpc.Serve(listener) }()
		defer rpc.Stop()
		connection, err := grpc.NewClient("passthrough:memory", grpc.WithTransportCredentials(insecure.NewCredentials()),
			grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) { return listener.DialContext(ctx) }))
		if err != nil {
			t.Fatal(err)
		}
		defer connection.Close()
		stream, err := connection.NewStream(t.Context(), &grpc.StreamDesc{ClientStreams: true}, tritonpb.GRPCInferenceService_ModelInfer_FullMethodName)
		if err != nil {
			t.Fatal(err)
		}
		s.expectStatus(stream.RecvMsg(&tritonpb.ModelInferResponse{}), codes.InvalidArgument, "did not arrive within 30s")
		_, err = tritonpb.NewGRPCInferenceServiceClient(connection).ModelInfer(t.Context(), rawRequest("INT32", 1))
		s.expectStatus(err, codes.OK, "")
	})
}
