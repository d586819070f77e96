package rtsp_test

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/binary"
	"fmt"
	"net"
	"net/textproto"
	"net/url"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/pion/rtp"
	"go.uber.org/goleak"

	"gantry/capture"
	"gantry/capture/rtsp"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// Units with real headers and made-up content, which is as far as capture reads.
const (
	sps       = "\x67\x4d\x00\x14\x96\x01"
	otherSPS  = "\x67\x4d\x00\x2a\x96\x02"
	pps       = "\x68\xee\x3c\x80"
	idr       = "\x65\x88\x84idr"
	idrRest   = "\x65\x08\x84second slice"
	intra     = "\x41\x88\x84intra"
	predicted = "\x41\x9a\x20predicted"
	recovery  = "\x06\x06\x01\xc4\x80"

	videoSDP = "v=0\r\no=- 1 1 IN IP4 0.0.0.0\r\ns=cam\r\nt=0 0\r\nm=video 0 RTP/AVP 96\r\na=rtpmap:96 H264/90000\r\na=control:track1\r\n"
	setsLine = "a=fmtp:96 packetization-mode=1;sprop-parameter-sets=Z00AFJYB,aO48gA==\r\n"
)

// The same for H.265.
const (
	vps265   = "\x40\x01\x0c\x01\xff\xff\x01\x60\x90\x5d"
	sps265   = "\x42\x01\x01\x01\x60\x11\x11\x11\x90\x11\x11\x11\x11\x11\x5d\xa0"
	pps265   = "\x44\x01\xc1\x72"
	idr265   = "\x26\x01\xafidr"
	rest265  = "\x26\x01\x2fsecond slice"
	cra265   = "\x2a\x01\xafcra"
	bla265   = "\x22\x01\xafcra"
	rasl265  = "\x10\x01\xe0leading"
	trail265 = "\x02\x01\xd0predicted"

	h265SDP = "v=0\r\nm=video 0 RTP/AVP 96\r\na=rtpmap:96 H265/90000\r\na=control:track1\r\n"
)

type request struct {
	method, target string
	header         textproto.MIMEHeader
}

// Answers that make the camera do something else than write them.
const silence, hangUp = "silence", "\x00"

// camera is an RTSP server written out by hand, so that it can break the rules.
type camera struct {
	sdp string
	// answer may return a status and headers in place of the usual ones.
	answer func(request) string
	// video is sent after the answer to PLAY, or to the request that after picks.
	video []byte
	after func(request) bool
	// spoil may rewrite each answer, but for its body.
	spoil *strings.Replacer
	tls   *tls.Config
}

func (c camera) start(t *testing.T, user *url.Userinfo) *rtsp.Source {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	if c.tls != nil {
		listener = tls.NewListener(listener, c.tls)
	}
	var workers sync.WaitGroup
	workers.Go(func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			workers.Go(func() { c.serve(conn) })
		}
	})
	t.Cleanup(func() { listener.Close(); workers.Wait() })
	return &rtsp.Source{URL: &url.URL{Scheme: "rtsp", Host: listener.Addr().String(), Path: "/live", RawQuery: "channel=1", User: user}}
}

func (c camera) serve(conn net.Conn) {
	defer conn.Close()
	for reader := bufio.NewReader(conn); ; {
		r, err := readRequest(reader)
		if err != nil {
			return
		}
		answer, body := "", ""
		if c.answer != nil {
			answer = c.answer(r)
		}
		if answer == silence {
			continue
		}
		answer, leave := strings.CutSuffix(cmp.Or(answer, map[string]string{
			"DESCRIBE": "200 OK\r\nContent-Type: application/sdp",
			"SETUP":    "200 OK\r\nSession: 851006239\r\nTransport: RTP/AVP/TCP;unicast;interleaved=0-1",
		}[r.method], "200 OK"), hangUp)
		ok := strings.HasPrefix(answer, "200")
		if ok && r.method == "DESCRIBE" {
			body = cmp.Or(c.sdp, videoSDP+setsLine)
		}
		if !strings.Contains(answer, "CSeq") {
			answer += "\r\nCSeq: " + r.header.Get("CSeq")
		}
		head := fmt.Sprintf("RTSP/1.0 %s\r\nContent-Length: %d\r\n\r\n", answer, len(body))
		fmt.Fprint(conn, cmp.Or(c.spoil, strings.NewReplacer()).Replace(head), body)
		if ok && (c.after == nil && r.method == "PLAY" || c.after != nil && c.after(r)) {
			_, _ = conn.Write(c.video)
		}
		if leave {
			return
		}
	}
}

func readRequest(reader *bufio.Reader) (r request, err error) {
	for head, _ := reader.Peek(4); len(head) == 4 && head[0] == '$'; head, _ = reader.Peek(4) {
		_, _ = reader.Discard(4 + int(binary.BigEndian.Uint16(head[2:])))
	}
	lines := textproto.NewReader(reader)
	line, err := lines.ReadLine()
	if err == nil {
		_, err = fmt.Sscan(line, &r.method, &r.target)
	}
	if err == nil {
		r.header, err = lines.ReadMIMEHeader()
	}
	return r, err
}

// sent is one RTP packet.
type sent struct {
	payload       string
	stamp         uint32
	marker        bool
	lost, foreign bool
	extension     []byte // ONVIF's JPEG segments
}

func interleave(packets ...sent) (stream []byte) {
	for i, p := range packets {
		packet := rtp.Packet{Payload: []byte(p.payload),
			Header: rtp.Header{Version: 2, PayloadType: 96, SequenceNumber: uint16(65534 + i), Timestamp: p.stamp, Marker: p.marker}}
		if p.foreign {
			packet.PayloadType = 112
		}
		if p.extension != nil {
			packet.Extension, packet.ExtensionProfile = true, 0xFFD8
			_ = packet.SetExtension(0, p.extension)
		}
		if data, _ := packet.Marshal(); !p.lost {
			stream = append(binary.BigEndian.AppendUint16(append(stream, '$', 0), uint16(len(data))), data...)
		}
	}
	return stream
}

// fragment is an FU-A packet of an IDR slice.
func fragment(flags byte, content string) string { return string([]byte{0x7C, flags | 5}) + content }

func annexB(units ...string) string {
	return "\x00\x00\x00\x01" + strings.Join(units, "\x00\x00\x00\x01")
}

// take returns the first n packets, or fewer and the error.
func take(t *testing.T, source *rtsp.Source, n int) (packets []capture.Packet, err error) {
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
	defer cancel()
	err = source.Stream(ctx, func(packet capture.Packet) {
		if packets = append(packets, packet); len(packets) == n {
			cancel()
		}
	})
	if len(packets) >= n {
		return packets[:n], nil
	}
	return packets, err
}
