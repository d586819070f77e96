package kserve

import (
	"context"
	"errors"

	"google.golang.org/grpc/health/grpc_health_v1"

	"gantry/appliance/internal/access"
	"gantry/internal/tritonpb"
)

// methodRoles are the gRPC methods that need less than Administer. LogSettings and TraceSetting are not among them:
// only the message tells a reading from a change, and it is not read until the caller is in.
func methodRoles() map[string]access.Role {
	inference, health := "/"+tritonpb.GRPCInferenceService_ServiceDesc.ServiceName+"/", "/"+grpc_health_v1.Health_ServiceDesc.ServiceName+"/"
	roles := map[string]access.Role{
		inference + "ServerLive": access.None, inference + "ServerReady": access.None, health + "Check": access.None, health + "List": access.View,
	}
	for _, method := range []string{
		"ServerMetadata", "ModelReady", "ModelMetadata", "ModelConfig", "ModelStatistics", "ModelInfer", "ModelStreamInfer",
		"RepositoryIndex", "SystemSharedMemoryStatus", "CudaSharedMemoryStatus",
	} {
		roles[inference+method] = access.View
	}
	return roles
}

// GuardedBy lets whoever serves the handler see that it, and so the gRPC server of the same Server, has the right guard.
func (h *httpServer) GuardedBy() *access.Guard { return h.options.Guard }

// readinessFor keeps the reasons, which name models and files, from a probe that has no token.
func (s *Server) readinessFor(ctx context.Context) error {
	err := s.readiness()
	if _, role := access.Caller(ctx); err != nil && s.options.Guard != nil && role == access.None {
		return errors.New("a model is not ready; ask with a token for the reason")
	}
	return err
}

// noteSubject tells the log of administrative acts which model or region a gRPC request names.
func noteSubject(ctx context.Context, request any) {
	switch request := request.(type) {
	case interface{ GetModelName() string }:
		access.SetSubject(ctx, request.GetModelName())
	case interface{ GetName() string }:
		access.SetSubject(ctx, request.GetName())
	}
}
