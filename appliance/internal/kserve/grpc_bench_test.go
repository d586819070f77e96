package kserve_test

import (
	"fmt"
	"net"
	"sync"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"gantry/appliance/internal/kserve"
	"gantry/internal/tritonpb"
)

// BenchmarkGRPC calls a model that does nothing over loopback. The time and the allocations include the client's.
func BenchmarkGRPC(b *testing.B) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		b.Fatal(err)
	}
	rpc := kserve.New(openRepository(b).repo, kserve.Options{}).GRPC()
	go func() { _ = rpc.Serve(listener) }()
	defer rpc.GracefulStop()
	connection, err := grpc.NewClient(listener.Addr().String(), grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(8<<20)))
	if err != nil {
		b.Fatal(err)
	}
	defer connection.Close()
	client := tritonpb.NewGRPCInferenceServiceClient(connection)
	for _, c := range []struct{ elements, clients int }{{4, 1}, {4, 8}, {3 * 640 * 640, 1}} {
		b.Run(fmt.Sprintf("bytes=%d/clients=%d", 4*c.elements, c.clients), func(b *testing.B) {
			b.ReportAllocs()
			request := rawRequest("INT32", c.elements)
			var clients sync.WaitGroup
			for range c.clients {
				clients.Go(func() {
					for range b.N/c.clients + 1 {
						if _, err := client.ModelInfer(b.Context(), request); err != nil {
							b.Error(err)
							return
						}
					}
				})
			}
			clients.Wait()
		})
	}
}
