package rtsp

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"regexp"
	"strconv"
	"strings"
	"sync/atomic"
)

const (
	readBuffer = 64 << 10 // bytes, and so the longest line
	// The library's limits on a message.
	maxHeaders, maxHeaderValue, maxBody = 255, 2047, 128 << 10
	// frameHeader is the bytes before an interleaved packet: '$', a channel and a length.
	frameHeader = 4
	// maxOpeningJunk is the most bytes before the first answer.
	maxOpeningJunk = 4 << 10
	// tlsAlert is how a TLS server begins its answer to plain text.
	tlsAlert = "\x15\x03"
)

var (
	messageStart = regexp.MustCompile(`^(?:RTSP|OPTI|[GS]ET_|ANNO|REDI|TEAR|PLAY|PING)`)
	statusLine   = regexp.MustCompile(`^RTSP/\d\.\d\s+(\d{3})\s*(.{0,200})`)
	requestLine  = regexp.MustCompile(`^([A-Z_]+)\s+\S+\s+RTSP/\d\.\d$`)
	headerLine   = regexp.MustCompile(`^([\w-]{1,100})\s*:\s*(.*)$`)

	errHTTP    = errors.New("this port speaks HTTP; use the camera's RTSP port, usually 554, or begin the URL with http://")
	errNotRTSP = errors.New("this port does not speak RTSP; use the camera's RTSP port, usually 554")
	errTLS     = errors.New("this port speaks TLS; begin the URL with rtsps://")
	errLong    = fmt.Errorf("the camera sends a message of over %d headers or %d KiB", maxHeaders, maxBody>>10)
)

// tidyConn rewrites what a camera sends into the strict form that the library reads. That refuses bare line feeds,
// stray blanks, folded or malformed headers, video before PLAY, and any request from the camera but OPTIONS.
type tidyConn struct {
	net.Conn
	source     *bufio.Reader
	router     *router
	playing    atomic.Bool // interleaved packets are wanted
	describing atomic.Bool // the open request is DESCRIBE

	message  []byte // rewritten, and not read yet
	packet   int    // bytes of an interleaved packet still to pass through
	start    [frameHeader + packetStart]byte
	answered bool
	junk     int
}

func newTidyConn(conn net.Conn, router *router) *tidyConn {
	return &tidyConn{Conn: conn, router: router, source: bufio.NewReaderSize(conn, readBuffer)}
}

func (c *tidyConn) Read(into []byte) (int, error) {
	for len(c.message) == 0 && c.packet == 0 {
		if err := c.next(); err != nil {
			return 0, err
		}
	}
	if len(c.message) == 0 {
		n, err := c.source.Read(into[:min(len(into), c.packet)])
		c.packet -= n
		return n, err
	}
	n := copy(into, c.message)
	c.message = c.message[n:]
	return n, nil
}

// next finds a packet or a message, or skips a byte.
func (c *tidyConn) next() error {
	head, err := c.source.Peek(frameHeader)
	switch {
	case err != nil && !c.answered && c.junk > 0 && errors.Is(err, io.EOF):
		return errNotRTSP
	case err != nil:
		return err
	case head[0] == '$' && c.answered:
		return c.nextPacket(int(binary.BigEndian.Uint16(head[2:])))
	case string(head) == "HTTP" && !c.answered:
		return errHTTP
	case string(head[:2]) == tlsAlert && !c.answered && c.junk == 0:
		return errTLS
	case messageStart.Match(head):
		return c.readMessage()
	case !c.answered && head[0] > ' ':
		if c.junk++; c.junk > maxOpeningJunk {
			return errNotRTSP
		}
	}
	_, err = c.source.Discard(1)
	return err
}

func (c *tidyConn) readMessage() error {
	first, err := c.readLine()
	if err != nil {
		return err
	}
	first = strings.TrimSpace(first)
	status, request := statusLine.FindStringSubmatch(first), requestLine.FindStringSubmatch(first)
	if status == nil && request == nil {
		return nil
	}
	headers, length, err := c.readHeaders()
	if err != nil {
		return err
	}
	body := make([]byte, length)
	if status != nil && status[1] == "200" && c.describing.Load() {
		body, err = c.readDescription(length)
	} else {
		_, err = io.ReadFull(c.source, body)
	}
	if err != nil {
		return err
	}
	switch {
	case status != nil && status[1][0] != '1': // 1xx only says that the answer is on its way
		c.answered = true
		c.message = fmt.Appendf(nil, "RTSP/1.0 %s %.60s\r\n%sContent-Length: %d\r\n\r\n%s", status[1], status[2], headers, len(body), body)
	case request != nil && request[1] == "OPTIONS":
		c.message = fmt.Appendf(nil, "OPTIONS * RTSP/1.0\r\n%s\r\n", headers)
	}
	return nil
}

// readHeaders returns the well-formed headers, each with its line end, and Content-Length apart from them.
func (c *tidyConn) readHeaders() (headers []byte, length int, err error) {
	var lines []string
	for count := 0; ; count++ {
		line, err := c.readLine()
		if err != nil {
			return nil, 0, err
		}
		trimmed := strings.TrimSpace(line)
		if trimmed == "" {
			break
		}
		switch indented := line[0] == ' ' || line[0] == '\t'; {
		case count == maxHeaders-1:
			return nil, 0, errLong
		case indented && len(lines) > 0 && !headerLine.MatchString(trimmed):
			lines[len(lines)-1] += " " + trimmed
		default:
			lines = append(lines, trimmed)
		}
	}
	for _, line := range lines {
		switch header := headerLine.FindStringSubmatch(line); {
		case header == nil || len(header[2]) > maxHeaderValue:
		case strings.EqualFold(header[1], "Content-Length"):
			length, _ = strconv.Atoi(header[2]) // after a malformed one, the body is skipped as junk
		default:
			headers = fmt.Appendf(headers, "%s: %s\r\n", header[1], header[2])
		}
	}
	if length > maxBody {
		return nil, 0, errLong
	}
	return headers, max(length, 0), nil
}

func (c *tidyConn) readLine() (string, error) {
	line, err := c.source.ReadSlice('\n')
	if errors.Is(err, bufio.ErrBufferFull) {
		err = errLong
	}
	return strings.ReplaceAll(string(line), "\r", ""), err
}
