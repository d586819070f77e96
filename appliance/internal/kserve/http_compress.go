package kserve

import (
	"bytes"
	"compress/gzip"
	"compress/zlib"
	"io"
	"strconv"
	"strings"
	"sync"
)

// inflaterBytes is about what the window and tables of a decompressor take.
const inflaterBytes = 48 << 10

type compressor interface {
	io.WriteCloser
	Reset(io.Writer)
}

// compressors are kept by their encoding's name, as each takes over a megabyte. They use the fastest level,
// because the cameras need the cores.
var compressors = map[string]*sync.Pool{
	"gzip":    {New: func() any { w, _ := gzip.NewWriterLevel(nil, gzip.BestSpeed); return w }},
	"deflate": {New: func() any { w, _ := zlib.NewWriterLevel(nil, zlib.BestSpeed); return w }},
}

// inflate makes the reader undo the request's Content-Encoding. The limits then apply to the inflated bytes too.
func (b *bodyReader) inflate(x *httpExchange) error {
	encoding := strings.ToLower(x.r.Header.Get("Content-Encoding"))
	if encoding == "" || encoding == "identity" {
		return nil
	}
	if compressors[encoding] == nil {
		x.w.Header().Set("Accept-Encoding", "gzip, deflate")
		return unsupported("Content-Encoding %q is not supported; use gzip or deflate, or send the body uncompressed", encoding)
	}
	if err := b.ticket.reserve(inflaterBytes); err != nil {
		return err
	}
	// Without this limit, a chunked body of empty blocks could go on and inflate to nothing.
	packed := io.LimitReader(b.source, b.ticket.limiter.maxRequestBytes+1)
	var err error
	if encoding == "gzip" {
		b.source, err = gzip.NewReader(packed)
	} else {
		b.source, err = newZlibReader(packed)
	}
	if err != nil {
		return invalid("the body is not in its Content-Encoding, %s: %s", encoding, whyStopped(err))
	}
	b.name, b.length = "the inflated body", -1
	return nil
}

// zlibReader reads on to the end of the body when its stream ends, which lifts the body's deadline.
type zlibReader struct{ stream, packed io.Reader }

func newZlibReader(packed io.Reader) (io.Reader, error) {
	stream, err := zlib.NewReader(packed)
	return zlibReader{stream, packed}, err
}

func (z zlibReader) Read(data []byte) (int, error) {
	n, err := z.stream.Read(data)
	if err == io.EOF {
		if _, err := io.Copy(io.Discard, z.packed); err != nil {
			return n, err
		}
	}
	return n, err
}

// chooseEncoding returns the encoding with the highest q in an Accept-Encoding, the first on a tie, or "" for none.
func chooseEncoding(accepted string) string {
	best, bestWeight := "", 0.0
	for item := range strings.SplitSeq(strings.ToLower(accepted), ",") {
		name, setting, weighted := strings.Cut(item, ";")
		name, weight := strings.TrimSpace(name), 1.0
		if weighted {
			weight, _ = strconv.ParseFloat(strings.TrimPrefix(strings.TrimSpace(setting), "q="), 64) // 0 if it is no number
		}
		if weight > bestWeight && (name == "identity" || compressors[name] != nil) {
			best, bestWeight = name, weight
		}
	}
	return strings.TrimPrefix(best, "identity")
}

// compress joins the parts under an encoding that chooseEncoding gave.
func compress(encoding string, parts [][]byte, t *ticket) ([]byte, error) {
	size := 0
	for _, part := range parts {
		size += len(part)
	}
	if err := t.reserveResponse(int64(size)); err != nil {
		return nil, err
	}
	var packed bytes.Buffer
	w := compressors[encoding].Get().(compressor)
	w.Reset(&packed)
	for _, part := range parts {
		_, _ = w.Write(part) // Close reports it
	}
	err := w.Close()
	data := packed.Bytes()
	packed = bytes.Buffer{} // the pooled compressor still points here
	compressors[encoding].Put(w)
	return data, err
}
