package simulate

import (
	"bytes"
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"strings"
	"sync"
	"time"

	"github.com/bluenviron/gortsplib/v5"
	"github.com/bluenviron/gortsplib/v5/pkg/auth"
	"github.com/bluenviron/gortsplib/v5/pkg/base"
	"github.com/bluenviron/gortsplib/v5/pkg/description"
	"github.com/bluenviron/gortsplib/v5/pkg/format"
	"github.com/bluenviron/gortsplib/v5/pkg/liberrors"
	"github.com/bluenviron/mediacommon/v2/pkg/codecs/h264"

	"gantry/capture"
)

const (
	payloadType = 96
	// queuePackets is each client's own queue, which holds a keyframe of 10 MB.
	queuePackets = 8192
)

// rtspServer gives each client a player of its own, which starts at the keyframe before the camera's present.
// So a new client has a picture at once, however far apart the keyframes are.
type rtspServer struct {
	config Config
	ctx    context.Context
	video  *clip
	began  time.Time
	format *format.H264
	media  *description.Media

	ready   chan struct{} // closed once stream is set
	stream  *gortsplib.ServerStream
	players sync.WaitGroup
}

func (c *Camera) serveRTSP(listener net.Listener, video *clip) (err error) {
	if video.codec != capture.H264 {
		if video, err = toH264(c.ctx, video, c.config.Log); err != nil {
			return err
		}
	}
	s := &rtspServer{config: c.config, ctx: c.ctx, video: video, began: time.Now(), format: describe(video), ready: make(chan struct{})}
	s.media = &description.Media{Type: description.MediaTypeVideo, Formats: []format.Format{s.format}}
	server := &gortsplib.Server{
		Handler: s, RTSPAddress: listener.Addr().String(), WriteQueueSize: queuePackets, WriteTimeout: clientTimeout,
		Listen:      func(string, string) (net.Listener, error) { return listener, nil },
		AuthMethods: []auth.VerifyMethod{auth.VerifyMethodDigestMD5},
	}
	if c.config.Auth == "basic" {
		server.AuthMethods = []auth.VerifyMethod{auth.VerifyMethodBasic}
	}
	offerUDP(server, listener.Addr().(*net.TCPAddr).IP)
	if err := server.Start(); err != nil {
		return fmt.Errorf("start the RTSP server: %w", err)
	}
	s.stream = &gortsplib.ServerStream{Server: server, Desc: &description.Session{Medias: []*description.Media{s.media}}}
	err = s.stream.Initialize()
	close(s.ready)
	if err != nil {
		server.Close()
		return fmt.Errorf("describe the video: %w", err)
	}
	c.workers.Go(func() {
		c.stop(server.Wait()) // returns when the camera closes the listener
		s.players.Wait()
		s.stream.Close()
	})
	c.RTSPURL = "rtsp://" + reachable(listener) + "/" + c.config.Name
	return nil
}

func describe(video *clip) *format.H264 {
	described := &format.H264{PayloadTyp: payloadType, PacketizationMode: 1}
	for _, unit := range units(video.pictures[0]) {
		switch h264.NALUType(unit[0] & 0x1F) {
		case h264.NALUTypeSPS:
			described.SPS = unit
		case h264.NALUTypePPS:
			described.PPS = unit
		}
	}
	return described
}

// units relies on the long start codes that capture writes. The library's splitter refuses a picture of many slices.
func units(picture capture.Packet) [][]byte {
	return bytes.Split(picture.Data, []byte{0, 0, 0, 1})[1:]
}

// offerUDP finds the even and odd pair of ports that RTP needs. Without one, clients fall back to TCP.
func offerUDP(server *gortsplib.Server, ip net.IP) {
	for range 64 {
		first, err := net.ListenUDP("udp", &net.UDPAddr{IP: ip})
		if err != nil {
			return
		}
		port := first.LocalAddr().(*net.UDPAddr).Port
		second, err := net.ListenUDP("udp", &net.UDPAddr{IP: ip, Port: port ^ 1})
		if err != nil {
			first.Close()
			continue
		}
		if port%2 == 1 {
			first, second = second, first
		}
		server.UDPRTPAddress, server.UDPRTCPAddress = first.LocalAddr().String(), second.LocalAddr().String()
		server.ListenPacket = func(_, address string) (net.PacketConn, error) {
			if address == server.UDPRTPAddress {
				return first, nil
			}
			return second, nil
		}
		return
	}
}

func (s *rtspServer) loggedIn(conn *gortsplib.ServerConn, request *base.Request) bool {
	if s.config.Username != "" && s.config.Auth == "basic" { // the library refuses a password with a colon in it
		return s.config.acceptsBasic(strings.Join(request.Header["Authorization"], ""))
	}
	return s.config.Username == "" || conn.VerifyCredentials(request, s.config.Username, s.config.Password)
}

func (s *rtspServer) admit(conn *gortsplib.ServerConn, request *base.Request, path string) (*base.Response, *gortsplib.ServerStream, error) {
	<-s.ready
	if !s.loggedIn(conn, request) {
		return &base.Response{StatusCode: base.StatusUnauthorized}, nil, liberrors.ErrServerAuth{}
	}
	if strings.Trim(path, "/") != s.config.Name {
		return &base.Response{StatusCode: base.StatusNotFound}, nil, nil
	}
	return &base.Response{StatusCode: base.StatusOK}, s.stream, nil
}

func (s *rtspServer) OnDescribe(c *gortsplib.ServerHandlerOnDescribeCtx) (*base.Response, *gortsplib.ServerStream, error) {
	return s.admit(c.Conn, c.Request, c.Path)
}

func (s *rtspServer) OnSetup(c *gortsplib.ServerHandlerOnSetupCtx) (*base.Response, *gortsplib.ServerStream, error) {
	return s.admit(c.Conn, c.Request, c.Path)
}

func (s *rtspServer) OnPlay(c *gortsplib.ServerHandlerOnPlayCtx) (*base.Response, error) {
	if c.Session.UserData() == nil {
		ctx, cancel := context.WithCancel(s.ctx)
		c.Session.SetUserData(cancel)
		s.players.Go(func() { s.play(ctx, c.Session) })
	}
	return &base.Response{StatusCode: base.StatusOK}, nil
}

func (s *rtspServer) OnSessionClose(c *gortsplib.ServerHandlerOnSessionCloseCtx) {
	if cancel, ok := c.Session.UserData().(context.CancelFunc); ok {
		cancel()
	}
}

// play drops a client whose queue is full, as it has fallen many seconds behind.
func (s *rtspServer) play(ctx context.Context, session *gortsplib.ServerSession) {
	defer session.Close()
	encoder, err := s.format.CreateEncoder()
	if err != nil {
		return
	}
	var pace pacer
	firstStamp, i := rand.Uint32(), s.video.keyframeBefore(time.Since(s.began)%s.video.length)
	for offset := time.Duration(0); pace.wait(ctx, offset+s.video.due[i]); {
		picture := s.video.pictures[i]
		packets, err := encoder.Encode(units(picture))
		if err != nil {
			return
		}
		at := offset + picture.PTS
		for _, packet := range packets {
			packet.Timestamp = firstStamp + uint32(at.Microseconds()*9/100) // 90 kHz
			if session.WritePacketRTPWithNTP(s.media, packet, pace.epoch.Add(at)) != nil {
				return
			}
		}
		if i++; i == len(s.video.pictures) {
			i, offset = 0, offset+s.video.length
		}
	}
}
