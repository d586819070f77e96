package kserve

import (
	"context"
	"slices"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/encoding"
	protocodec "google.golang.org/grpc/encoding/proto"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/keepalive"

	"gantry/internal/tritonpb"
	"gantry/pipeline/infer/repository"
)

const (
	maxStreamsPerConnection = 1024
	// maxReceiving is how many requests may be arriving at once. gRPC tells their size only when they are in memory.
	maxReceiving = 8
)

// grpcServer adds inference to the calls that service answers itself.
type grpcServer struct {
	*service
	withoutUnaryInfer
	receiving chan struct{} // a semaphore
}

// withoutUnaryInfer completes the generated interface. It lies one level deeper than service, whose methods so win.
type withoutUnaryInfer struct {
	tritonpb.UnimplementedGRPCInferenceServiceServer
}

// NewGRPC returns a server with the inference and health services, for the caller to serve and stop.
func NewGRPC(repo *repository.Repository, options Options) *grpc.Server {
	s := &grpcServer{service: newService(repo, options, "grpc"), receiving: make(chan struct{}, maxReceiving)}
	server := grpc.NewServer(
		grpc.MaxRecvMsgSize(int(s.limiter.maxRequestBytes)),
		grpc.MaxConcurrentStreams(maxStreamsPerConnection),
		// A camera's frame arrives in one go. The default window starts at 64 kB, and is then probed with a ping for each request.
		grpc.StaticStreamWindowSize(1<<20), grpc.StaticConnWindowSize(16<<20), grpc.ReadBufferSize(256<<10),
		grpc.ForceServerCodecV2(wireCodec{encoding.GetCodecV2(protocodec.Name)}),
		grpc.UnaryInterceptor(withStatus),
		grpc.ConnectionTimeout(stallTimeout),
		grpc.KeepaliveParams(keepalive.ServerParameters{Time: time.Minute}),
		// By default a client that pings more often than every five minutes is cut off.
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: time.Second, PermitWithoutStream: true}),
	)
	// On the wire a unary call is a stream of one message each way. As a stream, ModelInfer is admitted
	// before its request is read, and can release its outputs once they have been sent.
	description := tritonpb.GRPCInferenceService_ServiceDesc
	description.Methods = slices.DeleteFunc(slices.Clone(description.Methods),
		func(method grpc.MethodDesc) bool { return method.MethodName == "ModelInfer" })
	description.Streams = []grpc.StreamDesc{{StreamName: "ModelInfer", Handler: s.handleInfer}}
	server.RegisterService(&description, s)
	grpc_health_v1.RegisterHealthServer(server, health{repo: repo})
	return server
}

func withStatus(ctx context.Context, request any, _ *grpc.UnaryServerInfo, handle grpc.UnaryHandler) (any, error) {
	response, err := handle(ctx, request)
	return response, grpcError(err)
}

// health reports the server's readiness, whichever service is named, as Triton does.
type health struct {
	grpc_health_v1.UnimplementedHealthServer
	repo *repository.Repository
}

func (h health) Check(context.Context, *grpc_health_v1.HealthCheckRequest) (*grpc_health_v1.HealthCheckResponse, error) {
	response := &grpc_health_v1.HealthCheckResponse{Status: grpc_health_v1.HealthCheckResponse_NOT_SERVING}
	if h.repo.Err() == nil {
		response.Status = grpc_health_v1.HealthCheckResponse_SERVING
	}
	return response, nil
}
