package kserve

import (
	"context"
	"fmt"
	"runtime/debug"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/encoding"
	protocodec "google.golang.org/grpc/encoding/proto"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/proto"

	"gantry/internal/tritonpb"
)

const (
	// maxStreamsPerConnection makes a client queue further calls on its own side.
	maxStreamsPerConnection = 1024
	maxMetadataBytes        = 64 << 10
	// streamWorkers keep their grown stacks from call to call. Calls beyond them get new goroutines.
	streamWorkers = 32
	// freeControlBytes is the memory that a call other than inference may take without a share of the limits,
	// so that health and statistics answer under a flood.
	freeControlBytes = 16 << 10
)

// grpcServer adds inference to the calls that service answers itself.
type grpcServer struct {
	*service
	withoutInfer
}

// withoutInfer completes the generated interface. It lies one level deeper than service, whose methods so win.
type withoutInfer struct {
	tritonpb.UnimplementedGRPCInferenceServiceServer
}

// GRPC returns a server with the inference and health services, for the caller to serve and stop. The extra options
// override its own; for TLS pass Credentials. Every method is a stream inside, so only stream interceptors see them.
func (s *Server) GRPC(extra ...grpc.ServerOption) *grpc.Server {
	server := grpc.NewServer(slices.Concat([]grpc.ServerOption{
		Credentials(s.options.Guard.Credentials()),
		grpc.MaxConcurrentStreams(maxStreamsPerConnection), grpc.MaxHeaderListSize(maxMetadataBytes), grpc.NumStreamWorkers(streamWorkers),
		// A camera's frame arrives in one go. The default window starts at 64 kB, and is then probed with a ping for each request.
		grpc.StaticStreamWindowSize(1 << 20), grpc.StaticConnWindowSize(16 << 20), grpc.ReadBufferSize(256 << 10),
		grpc.ForceServerCodecV2(wireCodec{encoding.GetCodecV2(protocodec.Name)}),
		grpc.ConnectionTimeout(stallTimeout),
		grpc.KeepaliveParams(keepalive.ServerParameters{Time: time.Minute}),
		// By default a client that pings more often than every five minutes is cut off.
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: time.Second, PermitWithoutStream: true}),
	}, s.options.Guard.Interceptors(methodRoles()), extra)...)
	g := &grpcServer{service: s.rpc}
	g.register(server, tritonpb.GRPCInferenceService_ServiceDesc, g)
	healthDescription := grpc_health_v1.Health_ServiceDesc
	healthDescription.Streams = nil // like Triton, no Watch
	g.register(server, healthDescription, health{Server: s})
	return server
}

// handler answers one call.
type handler func(grpc.ServerStream, *receiver) error

// register serves every method as a stream. On the wire a unary call is a stream of one message each way,
// and as one it can be refused before its request is read.
func (s *grpcServer) register(server *grpc.Server, generated grpc.ServiceDesc, implementation any) {
	description := generated
	description.Methods, description.Streams = nil, nil
	for _, method := range generated.Methods {
		handle := s.control(method, implementation)
		if method.MethodName == "ModelInfer" {
			handle = s.inferOnce
		}
		// Unless it is marked as streaming one way, grpc-go takes it past every interceptor, and so past the tokens.
		description.Streams = append(description.Streams,
			grpc.StreamDesc{StreamName: method.MethodName, Handler: s.guard(method.MethodName, handle), ServerStreams: true})
	}
	for _, method := range generated.Streams {
		method.Handler = s.guard(method.StreamName, s.inferStream)
		description.Streams = append(description.Streams, method)
	}
	server.RegisterService(&description, implementation)
}

// apiOf is the group that a method belongs to.
func apiOf(method string) string {
	switch {
	case strings.HasSuffix(method, "Infer"):
		return apiInference
	case strings.HasSuffix(method, "Metadata"):
		return apiMetadata
	case strings.HasPrefix(method, "Repository"):
		return apiRepository
	case strings.Contains(method, "SharedMemory"):
		return apiSharedMemory
	}
	api := map[string]string{
		"ServerLive": apiHealth, "ServerReady": apiHealth, "ModelReady": apiHealth, "Check": apiHealth, "List": apiHealth,
		"ModelConfig": apiModelConfig, "ModelStatistics": apiStatistics, "TraceSetting": apiTrace, "LogSettings": apiLogging,
	}[method]
	if api == "" {
		panic("kserve: method " + method + " is in no group, so it could not be restricted")
	}
	return api
}

// guard is what every call passes through.
func (s *grpcServer) guard(method string, handle handler) grpc.StreamHandler {
	api := apiOf(method)
	return func(_ any, stream grpc.ServerStream) error {
		return grpcError(s.safely(func() error {
			header := func(name string) []string { return metadata.ValueFromIncomingContext(stream.Context(), name) }
			if err := s.permit(api, header); err != nil {
				return err
			}
			r, err := newReceiver(stream)
			if err != nil {
				return err
			}
			return handle(stream, r)
		}))
	}
}

// safely turns a panic into an error, as net/http does. Without it, one request could stop every camera.
func (s *grpcServer) safely(work func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			s.log.Error("gRPC request panicked", "cause", cause, "stack", string(debug.Stack()))
			err = fmt.Errorf("the request failed in the server: %v", cause)
		}
	}()
	return work()
}

// control answers a method other than inference.
func (s *grpcServer) control(method grpc.MethodDesc, implementation any) handler {
	return func(stream grpc.ServerStream, r *receiver) error {
		var t *ticket
		defer func() {
			if t != nil {
				t.release()
			}
		}()
		free := int64(freeControlBytes)
		charge := func(size int64) (err error) {
			if free -= size; free >= 0 {
				return nil
			}
			if t == nil {
				if t, err = s.limiter.admit(); err != nil {
					return err
				}
			}
			return t.reserve(size)
		}
		response, err := method.Handler(implementation, stream.Context(), func(request any) error {
			defer noteSubject(stream.Context(), request)
			return r.only(&decoder{limiter: s.limiter, charge: charge}, request.(proto.Message))
		}, nil)
		if err != nil {
			return err
		}
		return stream.SendMsg(response)
	}
}

// health reports the server's readiness, whichever service is named, as Triton does.
type health struct {
	grpc_health_v1.UnimplementedHealthServer
	*Server
}

func (h health) Check(context.Context, *grpc_health_v1.HealthCheckRequest) (*grpc_health_v1.HealthCheckResponse, error) {
	response := &grpc_health_v1.HealthCheckResponse{Status: grpc_health_v1.HealthCheckResponse_NOT_SERVING}
	if h.readiness() == nil {
		response.Status = grpc_health_v1.HealthCheckResponse_SERVING
	}
	return response, nil
}
