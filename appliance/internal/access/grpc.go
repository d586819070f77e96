package access

import (
	"context"
	"net"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"
)

const grpcServer = "grpc"

// Interceptors guard every method of a server, also of services that are registered later. roles has what each needs,
// by its full name; one that is not there needs Administer. A stream is refused before any message is read.
// A grpc.StreamDesc with neither of its two flags set passes no interceptor, so must not be registered.
func (g *Guard) Interceptors(roles map[string]Role) []grpc.ServerOption {
	if g == nil {
		return nil
	}
	stream := func(service any, stream grpc.ServerStream, info *grpc.StreamServerInfo, handle grpc.StreamHandler) error {
		return g.intercept(stream.Context(), info.FullMethod, roles, func(ctx context.Context) error {
			return handle(service, admittedStream{stream, ctx})
		})
	}
	unary := func(ctx context.Context, request any, info *grpc.UnaryServerInfo, handle grpc.UnaryHandler) (response any, err error) {
		err = g.intercept(ctx, info.FullMethod, roles, func(ctx context.Context) error {
			response, err = handle(ctx, request)
			return err
		})
		return response, err
	}
	return []grpc.ServerOption{grpc.ChainStreamInterceptor(stream), grpc.ChainUnaryInterceptor(unary)}
}

func (g *Guard) intercept(ctx context.Context, method string, roles map[string]Role, handle func(context.Context) error) error {
	c := &call{server: grpcServer, act: method, needs: Administer, authorization: metadata.ValueFromIncomingContext(ctx, "authorization")}
	if needs, stated := roles[method]; stated {
		c.needs = needs
	}
	if client, found := peer.FromContext(ctx); found {
		c.address, c.local = client.Addr.String(), client.LocalAddr
	}
	if refused := g.admit(c); refused != nil {
		g.record.refusal(c, refused)
		return refused.status().Err()
	}
	defer g.onRevocation(c, func() { endCall(ctx, errRevoked.status()) })()
	err := handle(context.WithValue(ctx, callKey{}, c))
	if c.needs == Administer {
		g.record.act(c, status.Code(err).String())
	}
	return err
}

// endCall wakes a handler that waits for its client, which a cancelled context would not. grpc-go does not promise
// the method: if an upgrade drops it, the test of revocation fails.
func endCall(ctx context.Context, why *status.Status) {
	if transport, ok := grpc.ServerTransportStreamFromContext(ctx).(interface{ WriteStatus(*status.Status) error }); ok {
		_ = transport.WriteStatus(why) // it fails only if the client has gone
	}
}

func (r *refusal) status() *status.Status {
	if r.forbidden {
		return status.New(codes.PermissionDenied, r.text)
	}
	return status.New(codes.Unauthenticated, r.text)
}

type admittedStream struct {
	grpc.ServerStream
	ctx context.Context
}

func (s admittedStream) Context() context.Context { return s.ctx }

// Credentials give each gRPC connection the TLS that is configured when it arrives, or none.
func (g *Guard) Credentials() credentials.TransportCredentials {
	if g == nil {
		return insecure.NewCredentials()
	}
	return guardedCredentials{insecure.NewCredentials(), g}
}

type guardedCredentials struct {
	credentials.TransportCredentials
	guard *Guard
}

func (c guardedCredentials) ServerHandshake(raw net.Conn) (net.Conn, credentials.AuthInfo, error) {
	connection, err := c.guard.secure(context.Background(), grpcServer, raw)
	if err != nil {
		return nil, nil, err
	}
	return c.TransportCredentials.ServerHandshake(connection)
}

func (c guardedCredentials) Clone() credentials.TransportCredentials { return c }
