package v2client

import (
	"bufio"
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"sync"
	"time"
)

const (
	lineBufferBytes = 32 << 10
	// maxInterim bounds the answers of status 1xx that may come before the real one.
	maxInterim = 5
)

// line is a connection that its caller writes and reads itself. net/http's Transport passes each request through two more
// goroutines, which a load test of a quick model would count as the server's time.
type line struct {
	net.Conn
	reader *bufio.Reader
	// head is the HTTP head of the request that was sent last, with that token.
	head    bytes.Buffer
	request *Encoded
	token   *string
	// checked is the JSON of the last answer that was decoded, and checkedSize the size of that whole answer.
	checked     []byte
	checkedSize int64
}

// lines are the idle ones, of which there are no more than there have been calls at once.
type lines struct {
	mu   sync.Mutex
	idle []*line
}

// take returns the line that was used last, or nil.
func (s *lines) take() (l *line) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if last := len(s.idle) - 1; last >= 0 {
		l, s.idle = s.idle[last], s.idle[:last]
	}
	return l
}

func (s *lines) put(l *line) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.idle = append(s.idle, l)
}

func (s *lines) close() {
	for l := s.take(); l != nil; l = s.take() {
		_ = l.Close() // nothing is unsent
	}
}

func (p *httpProtocol) exercise(ctx context.Context, request *Encoded) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	if l := p.lines.take(); l != nil {
		// A server may have closed a line while it was idle.
		if answered, err := p.exchange(ctx, l, request); answered || !request.repeatable || ctx.Err() != nil {
			return err
		}
	}
	plain := &net.Dialer{Timeout: connectTimeout}
	dial := plain.DialContext
	if p.address.TLS {
		dial = (&tls.Dialer{NetDialer: plain, Config: p.transport.TLSClientConfig}).DialContext
	}
	connection, err := dial(ctx, "tcp", p.address.hostPort())
	if err != nil {
		return p.lost(ctx, err)
	}
	_, err = p.exchange(ctx, &line{Conn: connection, reader: bufio.NewReaderSize(connection, lineBufferBytes)}, request)
	return err
}

// exchange takes the line over, and leaves it idle or closed.
func (p *httpProtocol) exchange(ctx context.Context, l *line, request *Encoded) (answered bool, err error) {
	reusable, stop := false, context.AfterFunc(ctx, func() { _ = l.SetDeadline(time.Unix(1, 0)) })
	defer func() {
		if stop() && reusable && l.reader.Buffered() == 0 {
			p.lines.put(l)
		} else {
			_ = l.Close() // the outcome is known
		}
	}()
	if token := p.token.Load(); l.request != request || l.token != token {
		l.request, l.token = nil, token
		if err := p.writeHead(&l.head, request); err != nil {
			return true, err
		}
		l.request = request
	}
	// A server may refuse a large request and hang up before it has all been sent, so its answer is read in any case.
	_, unsent := (&net.Buffers{l.head.Bytes(), request.body}).WriteTo(l.Conn)
	if _, err := l.reader.Peek(1); err != nil {
		return false, p.lost(ctx, err)
	}
	answer, err := http.ReadResponse(l.reader, nil) //nolint:bodyclose // it is read to its end, or else the line is closed
	for i := 0; err == nil && answer.StatusCode < http.StatusOK && i < maxInterim; i++ {
		answer, err = http.ReadResponse(l.reader, nil) //nolint:bodyclose // it is read to its end, or else the line is closed
	}
	if err != nil {
		return true, p.lost(ctx, err)
	}
	if answer.StatusCode == http.StatusOK {
		err = p.checkAnswer(ctx, l, answer)
	} else {
		err = p.failure(kindOfStatus(answer.StatusCode), complaint(answer))
	}
	reusable = unsent == nil && !answer.Close && answer.StatusCode >= http.StatusOK && atEnd(answer)
	return answer.StatusCode != http.StatusRequestTimeout, err // with which some servers close an idle line
}

func atEnd(answer *http.Response) bool {
	if answer.Body == http.NoBody {
		return true
	}
	_, err := answer.Body.Read(make([]byte, 1))
	return errors.Is(err, io.EOF)
}

func (p *httpProtocol) writeHead(head *bytes.Buffer, encoded *Encoded) error {
	request, err := p.request(context.Background(), encoded.path, encoded.body, encoded.header())
	if err != nil {
		return err
	}
	if request.UserAgent() == "" {
		request.Header.Set("User-Agent", "gantry")
	}
	request.Header.Del("Transfer-Encoding")
	request.Header.Set("Host", request.Host)
	request.Header.Set("Content-Length", strconv.Itoa(len(encoded.body)))
	head.Reset()
	fmt.Fprintf(head, "POST %s HTTP/1.1\r\n", request.URL.RequestURI())
	err = request.Header.Write(head)
	head.WriteString("\r\n")
	return err
}

// checkAnswer decodes an answer, unless it has the JSON and the size of the one before, and so differs at most in its tensors' values.
func (p *httpProtocol) checkAnswer(ctx context.Context, l *line, answer *http.Response) error {
	size := answer.ContentLength
	jsonSize, err := strconv.ParseInt(answer.Header.Get(headerLength), 10, 64)
	if err != nil {
		jsonSize = size
	}
	var text []byte
	if jsonSize > 0 && jsonSize <= min(size, lineBufferBytes) {
		if text, err = l.reader.Peek(int(jsonSize)); err == nil && size == l.checkedSize && bytes.Equal(text, l.checked) {
			if _, err = l.reader.Discard(int(size)); err == nil {
				answer.Body = http.NoBody
				return nil
			}
		}
		if err != nil {
			answer.Close = true
			return p.lost(ctx, err)
		}
	}
	l.checked, l.checkedSize = append(l.checked[:0], text...), 0
	outputs, err := p.decode(ctx, answer)
	if outputs.Release(); err == nil {
		l.checkedSize = size
	}
	return err
}
