package kserve

import (
	"bufio"
	"compress/zlib"
	"encoding/binary"
	"errors"
	"io"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/encoding/gzip"
	"google.golang.org/grpc/mem"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
)

// grpcPieceBytes must pass within stallTimeout, either way, so that a client cannot hold its share by trickling.
const grpcPieceBytes = 256 << 10

// transportStream is the stream beneath a grpc.ServerStream. RecvMsg takes the memory of a whole message before it
// tells its size, and has no timeout, so messages are read from here. grpc-go does not promise these methods:
// if an upgrade changes them, every gRPC test fails.
type transportStream interface {
	ReadMessageHeader(header []byte) error
	Read(n int) (mem.BufferSlice, error)
	RecvCompress() string
	WriteStatus(*status.Status) error
}

// receiver reads the messages of one call. As an io.Reader it gives the current message, as it was sent.
type receiver struct {
	transport transportStream
	stall     *time.Timer
	header    [5]byte // whether the message is compressed, and its length
	left      int     // of the message, still in the transport
	piece     mem.Reader
	broken    error
}

func newReceiver(stream grpc.ServerStream) (*receiver, error) {
	transport, ok := grpc.ServerTransportStreamFromContext(stream.Context()).(transportStream)
	if !ok {
		return nil, errors.New("this build's gRPC library does not let the server meter requests")
	}
	return &receiver{transport: transport}, nil
}

// abort ends the call, and with it every read and write that waits. It may be called from any goroutine.
func (r *receiver) abort(code codes.Code, format string, args ...any) {
	_ = r.transport.WriteStatus(status.Newf(code, format, args...)) // it fails only if the client has gone
}

// watch gives the client stallTimeout from now, until rest.
func (r *receiver) watch() {
	if r.stall != nil {
		r.stall.Reset(stallTimeout)
		return
	}
	r.stall = time.AfterFunc(stallTimeout, func() {
		r.abort(codes.InvalidArgument, "the request did not arrive within %s, or its next %d KiB did not", stallTimeout, grpcPieceBytes>>10)
	})
}

func (r *receiver) rest() {
	if r.stall != nil {
		r.stall.Stop()
	}
	_ = r.piece.Close() // it cannot fail
}

// next waits for a message to begin. It returns io.EOF once the client has sent them all.
func (r *receiver) next() error {
	if err := r.transport.ReadMessageHeader(r.header[:]); err != nil {
		return err
	}
	r.left = int(binary.BigEndian.Uint32(r.header[1:]))
	return nil
}

// only reads the one message of a unary call.
func (r *receiver) only(d *decoder, message proto.Message) error {
	r.watch()
	defer r.rest()
	if err := r.next(); err != nil {
		return malformed(err)
	}
	return r.decode(d, message)
}

func (r *receiver) decode(d *decoder, message proto.Message) error {
	if d.refusal == nil {
		d.refusal = d.limiter.checkSize("the request", int64(r.left))
	}
	if d.refusal != nil && !d.skim {
		return d.refusal
	}
	d.source = r
	if r.header[0] != 0 {
		name := r.transport.RecvCompress()
		if name != gzip.Name && name != (deflate{}).Name() {
			return invalid("the request is marked as compressed, but grpc-encoding is %q; use gzip or deflate", name)
		}
		inflated, err := encoding.GetCompressor(name).Decompress(r)
		if err != nil {
			return malformed(err)
		}
		d.source = bufio.NewReader(inflated)
	}
	return d.decode(message)
}

// skip drops what is left of the message.
func (r *receiver) skip() error {
	for r.left > 0 && r.broken == nil {
		r.fetch()
	}
	return r.broken
}

func (r *receiver) fetch() {
	size := min(r.left, grpcPieceBytes)
	frames, err := r.transport.Read(size)
	if err != nil {
		r.broken = io.ErrUnexpectedEOF
		return
	}
	if r.left -= size; r.left > 0 {
		r.watch()
	}
	r.piece.Reset(frames)
	frames.Free()
}

func (r *receiver) fill() error {
	if r.piece.Remaining() == 0 && r.left > 0 && r.broken == nil {
		r.fetch()
	}
	return r.broken
}

func (r *receiver) Read(data []byte) (int, error) {
	if err := r.fill(); err != nil {
		return 0, err
	}
	return r.piece.Read(data)
}

func (r *receiver) ReadByte() (byte, error) {
	if err := r.fill(); err != nil {
		return 0, err
	}
	return r.piece.ReadByte()
}

// deflate is the compression of that name in gRPC's C library, which tritonclient offers beside gzip.
type deflate struct{}

// grpc-go takes compressors only at start-up.
func init() { encoding.RegisterCompressor(deflate{}) }

func (deflate) Name() string                                 { return "deflate" }
func (deflate) Compress(w io.Writer) (io.WriteCloser, error) { return zlib.NewWriter(w), nil }
func (deflate) Decompress(r io.Reader) (io.Reader, error)    { return zlib.NewReader(r) }
