package kserve

import (
	"context"
	"fmt"
	"net"
	"slices"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/encoding/gzip"
	"google.golang.org/grpc/mem"
	"google.golang.org/grpc/peer"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"gantry/appliance/internal/quicksocket"
	"gantry/internal/tritonpb"
)

const (
	rawOutputField     = 6 // of ModelInferResponse
	inferResponseField = 2 // of ModelStreamInferResponse
	// watchedBytes is the size of response above which a call lasts until the client has taken it.
	watchedBytes = 64 << 10
)

// encoded is a message that is ready for the wire. Sending it frees it.
type encoded mem.BufferSlice

// wireCodec is the protobuf codec, but for leaving an encoded as it is.
type wireCodec struct{ encoding.CodecV2 }

func (c wireCodec) Marshal(message any) (mem.BufferSlice, error) {
	if ready, ok := message.(encoded); ok {
		return mem.BufferSlice(ready), nil
	}
	return c.CodecV2.Marshal(message)
}

// send writes a response, in a ModelStreamInferResponse if streamed. SendMsg only queues a message, so for
// a large one send waits until the client has taken it: until then its memory must count against the limits.
func send(stream grpc.ServerStream, response *tritonpb.ModelInferResponse, streamed bool) error {
	raw, size := response.GetRawOutputContents(), 0
	for _, data := range raw {
		size += protowire.SizeTag(rawOutputField) + protowire.SizeBytes(len(data))
	}
	if size <= watchedBytes && streamed {
		return sendStreamed(stream, &tritonpb.ModelStreamInferResponse{InferResponse: response})
	} else if size <= watchedBytes {
		return stream.SendMsg(response)
	}
	response.RawOutputContents = nil
	head, err := proto.Marshal(response)
	if err != nil {
		return fmt.Errorf("encode the response: %w", err)
	}
	var p parcel
	if streamed {
		p.add(lengthHeader(inferResponseField, len(head)+size))
	}
	p.add(head)
	for _, data := range raw {
		p.add(lengthHeader(rawOutputField, len(data)))
		p.add(data)
	}
	return p.deliver(stream)
}

// sendStreamed hangs up on a client that has stopped reading. A status would wait behind the responses that it has not read.
func sendStreamed(stream grpc.ServerStream, response *tritonpb.ModelStreamInferResponse) error {
	stall := time.AfterFunc(stallTimeout, func() { hangUp(stream.Context()) })
	defer stall.Stop()
	return stream.SendMsg(response)
}

func lengthHeader(field protowire.Number, length int) []byte {
	return protowire.AppendVarint(protowire.AppendTag(nil, field, protowire.BytesType), uint64(length))
}

var spareGRPCPieces = sync.Pool{New: func() any {
	piece := make([]byte, 0, grpcPieceBytes)
	return &piece
}}

// parcel is a copy of a large response, in pieces. It is their mem.BufferPool, and so learns when each has left.
// The tensors themselves cannot be lent: gRPC may still read a piece after a cancelled call has ended.
type parcel struct {
	pieces []*[]byte
	left   chan struct{}
}

func (p *parcel) Get(int) *[]byte { return spareGRPCPieces.Get().(*[]byte) }

func (p *parcel) Put(piece *[]byte) {
	*piece = (*piece)[:0]
	spareGRPCPieces.Put(piece)
	p.left <- struct{}{}
}

func (p *parcel) add(data []byte) {
	for len(data) > 0 {
		if len(p.pieces) == 0 || len(*p.pieces[len(p.pieces)-1]) == grpcPieceBytes {
			p.pieces = append(p.pieces, p.Get(grpcPieceBytes))
		}
		piece := p.pieces[len(p.pieces)-1]
		n := min(len(data), grpcPieceBytes-len(*piece))
		*piece, data = append(*piece, data[:n]...), data[n:]
	}
}

func (p *parcel) deliver(stream grpc.ServerStream) error {
	p.left = make(chan struct{}, len(p.pieces))
	message := make(encoded, len(p.pieces))
	for i, piece := range p.pieces {
		message[i] = mem.NewBuffer(piece, p)
	}
	ctx := stream.Context()
	stall := time.AfterFunc(stallTimeout, func() { hangUp(ctx) })
	defer stall.Stop()
	if err := stream.SendMsg(message); err != nil {
		return err
	}
	for range message {
		select {
		case <-p.left:
			stall.Reset(stallTimeout)
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

// compressResponses chooses a call's compression. Left alone, grpc-go would follow the request's.
func (s *grpcServer) compressResponses(ctx context.Context, r *receiver) {
	name := encoding.Identity
	if s.options.GRPCCompression {
		if accepted, _ := grpc.ClientSupportedCompressors(ctx); slices.Contains(accepted, gzip.Name) {
			name = gzip.Name
		}
	}
	if name != encoding.Identity || r.transport.RecvCompress() != "" {
		_ = grpc.SetSendCompressor(ctx, name) // it fails only for a call that has ended
	}
}

// Credentials is grpc.Creds for Server.GRPC. It keeps the server able to hang up on a client that has stopped reading.
func Credentials(inner credentials.TransportCredentials) grpc.ServerOption {
	return grpc.Creds(closable{inner})
}

// closable shows each call its connection. Nothing else makes gRPC drop a response that it has queued.
type closable struct {
	credentials.TransportCredentials
}

type closableInfo struct {
	credentials.AuthInfo
	connection net.Conn
}

func (c closable) ServerHandshake(raw net.Conn) (net.Conn, credentials.AuthInfo, error) {
	connection, info, err := c.TransportCredentials.ServerHandshake(quicksocket.Wrap(raw))
	return connection, closableInfo{info, raw}, err
}

// hangUp closes the call's connection.
func hangUp(ctx context.Context) {
	if client, found := peer.FromContext(ctx); found {
		if info, ok := client.AuthInfo.(closableInfo); ok {
			_ = info.connection.Close() // it may be closed already
		}
	}
}
