package simulate

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/bluenviron/gortsplib/v5"
	"github.com/bluenviron/gortsplib/v5/pkg/auth"
	"github.com/bluenviron/gortsplib/v5/pkg/base"
	"github.com/bluenviron/gortsplib/v5/pkg/description"
	"github.com/bluenviron/gortsplib/v5/pkg/format"
	"github.com/bluenviron/gortsplib/v5/pkg/liberrors"

	"gantry/capture"
)

// queuePackets is each client's own queue, which holds a keyframe of 10 MB.
const queuePackets = 8192

// rtspServer gives each client a player of its own.
type rtspServer struct {
	config Config
	ctx    context.Context
	video  *clip
	began  time.Time
	leads  map[string]time.Duration // by camera
	sent   *atomic.Uint64
	media  *description.Media

	ready   chan struct{} // closed once stream is set
	stream  *gortsplib.ServerStream
	players sync.WaitGroup
}

func (c *Camera) serveRTSP(listener net.Listener, video *clip) (err error) {
	if video.codec == capture.JPEG {
		if video, err = toH264(c.ctx, video, c.config.Log); err != nil {
			return err
		}
	}
	s := &rtspServer{config: c.config, ctx: c.ctx, video: video, began: time.Now(), leads: map[string]time.Duration{}, sent: &c.sent, ready: make(chan struct{})}
	s.media = &description.Media{Type: description.MediaTypeVideo, Formats: []format.Format{describe(video)}}
	names := c.config.names()
	for i, name := range names {
		s.leads[name] = video.lead(i, len(names))
		c.RTSPURLs = append(c.RTSPURLs, "rtsp://"+reachable(listener)+"/"+name)
	}
	c.RTSPURL = c.RTSPURLs[0]
	server := &gortsplib.Server{
		Handler: s, RTSPAddress: listener.Addr().String(), WriteQueueSize: queuePackets, WriteTimeout: clientTimeout,
		Listen:      func(string, string) (net.Listener, error) { return gatheringListener{listener}, nil },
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
	return nil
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
	if _, found := s.leads[strings.Trim(path, "/")]; !found {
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
		lead := s.leads[strings.Trim(c.Session.Path(), "/")]
		s.players.Go(func() { s.play(ctx, c.Session, lead) })
	}
	return &base.Response{StatusCode: base.StatusOK}, nil
}

func (s *rtspServer) OnSessionClose(c *gortsplib.ServerHandlerOnSessionCloseCtx) {
	if cancel, ok := c.Session.UserData().(context.CancelFunc); ok {
		cancel()
	}
}

// join returns where a new client starts. A lone camera goes back to its last keyframe, so that the client has a
// picture at once. Several cannot, as the keyframes of clients that connect together would then come together.
func (s *rtspServer) join(lead time.Duration) (position int, pace pacer) {
	now := time.Since(s.began) + lead
	if len(s.leads) == 1 {
		return s.video.keyframeBefore(now), pacer{}
	}
	return s.video.after(now), pacer{epoch: s.began.Add(-lead), stride: s.video.interval() * time.Duration(s.video.group())}
}

// play drops a client whose queue is full, as it has fallen many seconds behind.
func (s *rtspServer) play(ctx context.Context, session *gortsplib.ServerSession, lead time.Duration) {
	defer session.Close()
	encoder, err := newEncoder(s.video.codec)
	if err != nil {
		return
	}
	firstStamp, decodable := rand.Uint32(), false
	for position, pace := s.join(lead); pace.wait(ctx, s.video.dueAt(position)); position++ {
		picture := s.video.picture(position)
		packets, err := encoder.Encode(units(picture))
		if err != nil {
			return
		}
		for _, packet := range packets {
			packet.Timestamp = firstStamp + uint32(picture.PTS.Microseconds()*9/100) // 90 kHz
			if session.WritePacketRTPWithNTP(s.media, packet, pace.epoch.Add(picture.PTS)) != nil {
				return
			}
		}
		if decodable = decodable || picture.Keyframe; decodable {
			s.sent.Add(1)
		}
	}
}
