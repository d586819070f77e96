// Package v2client calls a KServe v2 server over HTTP or gRPC.
//
// A server's refusal is an error of one of infer's kinds, or ErrDenied. A call whose context ends returns the context's error.
package v2client

import (
	"context"
	"crypto/tls"
	"fmt"
	"maps"
	"sync/atomic"

	"gantry/internal/tritonpb"
	"gantry/internal/tritonpb/configpb"
	"gantry/pipeline/infer"
)

// maxResponseBytes limits an answer.
const maxResponseBytes = 1 << 30

// Encoding is how tensors travel over HTTP.
type Encoding uint8

// Automatic is Binary if the server's metadata lists that extension, and otherwise JSON.
const (
	Automatic Encoding = iota
	Binary
	JSON
)

// Options are a Client's settings. The zero value will do.
type Options struct {
	// Token is sent as a bearer token, and is masked in errors.
	Token string
	// TLS is for https and grpcs. Nil trusts the system's authorities.
	TLS *tls.Config
	// Host replaces the URL's in the Host header or gRPC authority, and as the name that a certificate must have.
	Host string
	// Headers go with every call. The token wins over an Authorization among them.
	Headers  map[string]string
	Encoding Encoding
}

// Model names a model on a server. An empty Version leaves the choice to the server.
type Model struct{ Name, Version string }

// Client is one server. It is safe for concurrent use, follows no redirect, and uses no proxy.
type Client struct {
	address  Address
	headers  map[string]string
	token    atomic.Pointer[string]
	protocol protocol
}

type protocol interface {
	serverReady(ctx context.Context) error
	modelReady(ctx context.Context, model Model) error
	serverMetadata(ctx context.Context) (*tritonpb.ServerMetadataResponse, error)
	metadata(ctx context.Context, model Model) (*tritonpb.ModelMetadataResponse, error)
	config(ctx context.Context, model Model) (*configpb.ModelConfig, error)
	statistics(ctx context.Context, model Model) (*tritonpb.ModelStatisticsResponse, error)
	encode(ctx context.Context, model Model, request *infer.Request) (*Encoded, error)
	send(ctx context.Context, request *Encoded) (infer.Tensors, error)
	close()
}

// Dial takes a URL as ParseAddress does. It connects only when a call needs that.
func Dial(url string, options Options) (*Client, error) {
	address, err := ParseAddress(url)
	if err != nil {
		return nil, err
	}
	if err := checkToken(options.Token); err != nil {
		return nil, err
	}
	if err := checkHost(options.Host); err != nil {
		return nil, err
	}
	c := &Client{address: address, headers: maps.Clone(options.Headers)}
	c.SetToken(options.Token)
	if !address.GRPC {
		c.protocol = newHTTP(c, options)
	} else if c.protocol, err = newGRPC(c, options); err != nil {
		return nil, fmt.Errorf("server %s: %w", address, err)
	}
	return c, nil
}

// Address is where the client calls.
func (c *Client) Address() Address { return c.address }

// SetToken replaces the token for later calls.
func (c *Client) SetToken(token string) { c.token.Store(&token) }

// Close drops the connections. End the calls first.
func (c *Client) Close() { c.protocol.close() }

// ServerReady returns nil if the server says that it is ready.
func (c *Client) ServerReady(ctx context.Context) error { return c.protocol.serverReady(ctx) }

// ModelReady returns nil if the server says that the model is ready.
func (c *Client) ModelReady(ctx context.Context, model Model) error {
	return c.protocol.modelReady(ctx, model)
}

// ServerMetadata is the server's name, version and extensions.
func (c *Client) ServerMetadata(ctx context.Context) (*tritonpb.ServerMetadataResponse, error) {
	return c.protocol.serverMetadata(ctx)
}

// Metadata lists a model's tensors.
func (c *Client) Metadata(ctx context.Context, model Model) (Metadata, error) {
	answer, err := c.protocol.metadata(ctx, model)
	if err != nil {
		return Metadata{}, err
	}
	return metadataOf(answer)
}

// Config is Triton's extension. A server without it gives infer.ErrNotFound or errors.ErrUnsupported.
func (c *Client) Config(ctx context.Context, model Model) (*configpb.ModelConfig, error) {
	return c.protocol.config(ctx, model)
}

// Statistics is Triton's extension too. A model with no name stands for all of them.
func (c *Client) Statistics(ctx context.Context, model Model) ([]*tritonpb.ModelStatistics, error) {
	answer, err := c.protocol.statistics(ctx, model)
	return answer.GetModelStats(), err
}

// Encoded is a request ready for the wire. It may be sent any number of times, also at once.
type Encoded struct {
	path       string // over HTTP
	jsonLength int    // of a body with binary tensors, else 0
	repeatable bool   // it is in no sequence, so a second run does no harm
	body       []byte
}

// Size is the bytes of the request's body.
func (e *Encoded) Size() int { return len(e.body) }

// Encode copies a request, for this client or another of the same server. The first call may ask what the server supports.
func (c *Client) Encode(ctx context.Context, model Model, request *infer.Request) (*Encoded, error) {
	if err := fetch(request.Inputs); err != nil {
		return nil, err
	}
	return c.protocol.encode(ctx, model, request)
}

// Send returns outputs that the caller owns.
func (c *Client) Send(ctx context.Context, request *Encoded) (infer.Tensors, error) {
	return c.protocol.send(ctx, request)
}

// Infer is Encode and Send.
func (c *Client) Infer(ctx context.Context, model Model, request *infer.Request) (infer.Tensors, error) {
	encoded, err := c.Encode(ctx, model, request)
	if err != nil {
		return nil, err
	}
	return c.Send(ctx, encoded)
}
