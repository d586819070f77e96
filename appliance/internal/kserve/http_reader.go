package kserve

import (
	"errors"
	"io"
	"net"

	"gantry/pipeline/tensor"
)

// bodyReader takes a request's parts straight from the connection, each into a pooled buffer of its own.
// So a tensor is aligned, whatever came before it. The buffers are valid until release.
type bodyReader struct {
	source io.Reader
	pool   *tensor.Pool
	ticket *ticket
	name   string // of the whole, for messages
	length int64  // of the whole, or -1 if it is chunked or compressed
	offset int64
	held   []*tensor.Buffer
}

func (h *httpServer) newReader(x *httpExchange, t *ticket) bodyReader {
	return bodyReader{source: &x.body, pool: h.memory.pool.Load(), ticket: t, name: "the body", length: x.body.length}
}

func (b *bodyReader) release() {
	for _, buffer := range b.held {
		buffer.Release()
	}
}

// next reads size bytes, and returns them after lead spare ones.
func (b *bodyReader) next(what string, size int64, lead int) (*tensor.Buffer, error) {
	if b.length >= 0 && size > b.length-b.offset {
		return nil, invalid("%s is declared as %d bytes, but only %d of the body are left", what, size, b.length-b.offset)
	}
	limiter := b.ticket.limiter
	if err := limiter.checkSize(what, size); err != nil {
		return nil, err
	}
	if err := limiter.checkSize(b.name, b.offset+size); err != nil {
		return nil, err
	}
	if err := b.ticket.reserve(size); err != nil {
		return nil, err
	}
	buffer, err := b.pool.Get(lead + int(size))
	if err != nil {
		return nil, err
	}
	b.held = append(b.held, buffer)
	n, err := io.ReadFull(b.source, buffer.Bytes()[lead:])
	if b.offset += int64(n); err != nil {
		return nil, invalid("%s stopped after %d of the %d bytes of %s: %s", b.name, n, size, what, whyStopped(err))
	}
	return buffer, nil
}

// rest is next for all that is left.
func (b *bodyReader) rest(lead int) (*tensor.Buffer, error) {
	if b.length >= 0 {
		return b.next(b.name, b.length-b.offset, lead)
	}
	data, limiter := make([]byte, lead), b.ticket.limiter
	for {
		if len(data) == cap(data) {
			// One byte past the limit is enough to see that it is passed.
			more := min(int64(max(len(data), 4096)), limiter.maxRequestBytes+1-b.offset)
			if err := b.ticket.reserve(more); err != nil {
				return nil, err
			}
			data = append(make([]byte, 0, len(data)+int(more)), data...)
		}
		n, err := b.source.Read(data[len(data):cap(data)])
		data, b.offset = data[:len(data)+n], b.offset+int64(n)
		if err := limiter.checkSize(b.name, b.offset); err != nil {
			return nil, err
		}
		if errors.Is(err, io.EOF) {
			return tensor.Wrap(data), nil
		} else if err != nil {
			return nil, invalid("%s stopped after %d bytes: %s", b.name, b.offset, whyStopped(err))
		}
	}
}

// end refuses a body that goes on. For a compressed one, it also has the checksum verified.
func (b *bodyReader) end() error {
	switch n, err := io.ReadFull(b.source, make([]byte, 1)); {
	case n > 0:
		return invalid("%s goes on after the %d bytes that its JSON and binary_data_size parameters account for", b.name, b.offset)
	case !errors.Is(err, io.EOF):
		return invalid("%s stopped after %d bytes: %s", b.name, b.offset, whyStopped(err))
	}
	return nil
}

func whyStopped(err error) string {
	if failure, ok := errors.AsType[net.Error](err); ok && failure.Timeout() {
		return "it came too slowly; each 256 KiB may take " + stallTimeout.String() + ", and the whole " + transferTimeout.String()
	}
	return err.Error()
}
