package v2client

import (
	"context"
	"errors"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"gantry/internal/tritonpb"
	"gantry/internal/tritonpb/configpb"
	"gantry/pipeline/infer"
)

const (
	connectTimeout = 10 * time.Second
	// windowBytes lets a large tensor arrive without waiting for gRPC to grow its window.
	windowBytes = 16 << 20
)

type grpcProtocol struct {
	*Client
	connection *grpc.ClientConn
	service    tritonpb.GRPCInferenceServiceClient
}

func newGRPC(c *Client, options Options) (*grpcProtocol, error) {
	security := insecure.NewCredentials()
	if c.address.TLS {
		security = credentials.NewTLS(options.TLS)
	}
	p := &grpcProtocol{Client: c}
	settings := []grpc.DialOption{
		grpc.WithTransportCredentials(security), grpc.WithNoProxy(), grpc.WithUnaryInterceptor(p.intercept),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(maxResponseBytes)),
		grpc.WithInitialWindowSize(windowBytes), grpc.WithInitialConnWindowSize(windowBytes),
		// The default pause grows to two minutes, for which a server that is back would still count as gone.
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff:           backoff.Config{BaseDelay: 50 * time.Millisecond, Multiplier: 1.6, Jitter: 0.2, MaxDelay: time.Second},
			MinConnectTimeout: connectTimeout,
		}),
	}
	if options.Host != "" {
		settings = append(settings, grpc.WithAuthority(options.Host))
	}
	var err error
	if p.connection, err = grpc.NewClient("passthrough:///"+c.address.hostPort(), settings...); err != nil {
		return nil, err
	}
	p.service = tritonpb.NewGRPCInferenceServiceClient(p.connection)
	return p, nil
}

func (p *grpcProtocol) close() { _ = p.connection.Close() } // it fails only if closed before

// intercept adds the headers to each call, and gives its error a kind.
func (p *grpcProtocol) intercept(ctx context.Context, method string, request, answer any, connection *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption) error {
	var trailer metadata.MD
	if err := invoke(p.withHeaders(ctx), method, request, answer, connection, append(options, grpc.Trailer(&trailer))...); err != nil {
		return p.explain(ctx, err, len(trailer) > 0)
	}
	return nil
}

func (p *grpcProtocol) withHeaders(ctx context.Context) context.Context {
	headers := metadata.New(p.headers)
	if token := *p.token.Load(); token != "" {
		headers.Set("authorization", "Bearer "+token)
	}
	return metadata.NewOutgoingContext(ctx, headers)
}

func (p *grpcProtocol) explain(ctx context.Context, err error, answered bool) error {
	// The server knows the deadline too, and may be the first to see it pass.
	if deadline, has := ctx.Deadline(); has && !time.Now().Before(deadline) {
		return context.DeadlineExceeded
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	refusal := status.Convert(err)
	return p.failure(kindOfCode(refusal.Code(), answered), refusal.Message())
}

// kindOfCode must be told whether the server answered, as gRPC reports a lost connection with a server's codes.
func kindOfCode(code codes.Code, answered bool) error {
	switch code {
	case codes.InvalidArgument, codes.OutOfRange, codes.AlreadyExists:
		return infer.ErrInvalid
	case codes.NotFound:
		return infer.ErrNotFound
	case codes.Unauthenticated, codes.PermissionDenied:
		return ErrDenied
	case codes.Unimplemented:
		return errors.ErrUnsupported
	case codes.ResourceExhausted:
		return infer.ErrUnavailable
	case codes.Unavailable, codes.DeadlineExceeded, codes.Canceled, codes.Aborted:
		if answered {
			return infer.ErrUnavailable
		}
		return ErrUnreachable
	default:
		return errFailed
	}
}

func (p *grpcProtocol) serverReady(ctx context.Context) error {
	answer, err := p.service.ServerReady(ctx, &tritonpb.ServerReadyRequest{})
	if err == nil && !answer.GetReady() {
		return errServerNotReady
	}
	return err
}

func (p *grpcProtocol) modelReady(ctx context.Context, model Model) error {
	answer, err := p.service.ModelReady(ctx, &tritonpb.ModelReadyRequest{Name: model.Name, Version: model.Version})
	if err == nil && !answer.GetReady() {
		return modelNotReady(model)
	}
	return err
}

func (p *grpcProtocol) serverMetadata(ctx context.Context) (*tritonpb.ServerMetadataResponse, error) {
	return p.service.ServerMetadata(ctx, &tritonpb.ServerMetadataRequest{})
}

func (p *grpcProtocol) metadata(ctx context.Context, model Model) (*tritonpb.ModelMetadataResponse, error) {
	return p.service.ModelMetadata(ctx, &tritonpb.ModelMetadataRequest{Name: model.Name, Version: model.Version})
}

func (p *grpcProtocol) config(ctx context.Context, model Model) (*configpb.ModelConfig, error) {
	answer, err := p.service.ModelConfig(ctx, &tritonpb.ModelConfigRequest{Name: model.Name, Version: model.Version})
	return answer.GetConfig(), err
}

func (p *grpcProtocol) statistics(ctx context.Context, model Model) (*tritonpb.ModelStatisticsResponse, error) {
	return p.service.ModelStatistics(ctx, &tritonpb.ModelStatisticsRequest{Name: model.Name, Version: model.Version})
}
