package rtsp

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"time"

	"github.com/bluenviron/gortsplib/v5"
	"github.com/bluenviron/gortsplib/v5/pkg/base"
	"github.com/bluenviron/gortsplib/v5/pkg/description"
	"github.com/bluenviron/gortsplib/v5/pkg/liberrors"

	"gantry/capture"
	"gantry/capture/internal/dial"
	"gantry/capture/internal/login"
)

const (
	maxRedirects = 5
	// The library's read timeouts are no watch on video, as any message resets them. They are set out of the way.
	readTimeout  = time.Hour
	writeTimeout = time.Second
	udpBuffer    = 4 << 20 // bytes: a keyframe arrives in one burst
)

var (
	errNoDatagrams = errors.New("the camera plays, but no UDP packet arrives; open the firewall, or use the transport tcp")
	errClearUDP    = errors.New("the camera offers no SRTP, so its video would not be encrypted over UDP; use the transport tcp")
)

// session is one client of the library. Its hooks run on the client's goroutine, and play reads what they
// have written only between requests.
type session struct {
	source *Source
	login  *login.Login

	conn       *tidyConn
	dials      int
	elsewhere  bool // redirected to another host, which is not given the login
	encrypted  bool // the connection is under TLS
	method     base.Method
	target     *base.URL // what to DESCRIBE, after any redirect
	challenged bool      // the last answer was a 401
	refusal    error
	track      track
	trackErr   error
	status     base.StatusCode // of the last answer
	playing    bool            // PLAY has been accepted, so what follows are keep-alives
	noRange    bool            // the camera has refused PLAY from the start of the stream
	keepAlive  keepAlive
	router     router
}

func (s *session) play(ctx context.Context, deliver func(capture.Packet)) error {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	video := newDepacketiser(deliver, s.source.dropped, fail)
	s.target = (*base.URL)(s.source.URL).CloneWithoutCredentials()
	client := s.newClient(video)
	if err := client.Start(); err != nil {
		return err
	}
	defer client.Close()
	defer context.AfterFunc(ctx, client.Close)()

	var described *description.Session
	err := s.request(func() (err error) { described, _, err = client.Describe(s.target); return err })
	if s.trackErr != nil {
		return s.trackErr
	}
	if err != nil {
		return err
	}
	if s.encrypted && s.source.UDP && !s.track.secure {
		return errClearUDP
	}
	media := described.Medias[0]
	if err := s.setUp(client, described.BaseURL, media); err != nil {
		return err
	}
	video.describe(s.track)
	client.OnPacketRTP(media, media.Formats[0], video.receive)
	if err := s.request(func() error { _, err := client.Play(nil); return err }); err != nil {
		return err
	}
	err = client.Wait()
	// Supervise gives up a silent connection with a cause of its own, which says nothing of UDP.
	if s.source.UDP && !video.heard() && !errors.Is(context.Cause(ctx), context.Canceled) {
		s.source.dropped(errNoDatagrams)
	}
	s.challenged = false // an answer to a keep-alive is no reason to connect again here
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

func (s *session) newClient(video *depacketiser) *gortsplib.Client {
	protocol := gortsplib.ProtocolTCP
	if s.source.UDP {
		protocol = gortsplib.ProtocolUDP
	}
	return &gortsplib.Client{
		Scheme: s.target.Scheme, Host: s.target.Host, Protocol: &protocol, UserAgent: "Gantry",
		ReadTimeout: readTimeout, InitialUDPReadTimeout: readTimeout, WriteTimeout: writeTimeout,
		AnyPortEnable: true, // cameras send from ports they did not announce; the sender's address is still checked
		ListenPacket:  s.listenUDP,
		DialContext: func(ctx context.Context, network, address string) (net.Conn, error) {
			return s.dial(ctx, network, address, false)
		},
		DialTLSContext: func(ctx context.Context, network, address string) (net.Conn, error) {
			return s.dial(ctx, network, address, true)
		},
		OnRequest: s.onRequest, OnResponse: s.onResponse,
		OnPacketsLost: video.lost, OnDecodeError: video.unreadable,
		OnTransportSwitch: func(error) {},
	}
}

func (s *session) dial(ctx context.Context, network, address string, encrypted bool) (conn net.Conn, err error) {
	if s.dials++; s.dials > maxRedirects+1 {
		return nil, fmt.Errorf("the camera redirects more than %d times; use the stream's own URL", maxRedirects)
	}
	if s.dials > 1 {
		s.login.Reconnected()
	}
	host, _, _ := net.SplitHostPort(address)
	s.elsewhere = !strings.EqualFold(host, s.source.URL.Hostname())
	if s.encrypted = encrypted; encrypted {
		conn, err = dial.TLS(ctx, network, address, s.source.TLS)
	} else {
		conn, err = dial.Camera(ctx, network, address)
	}
	if err != nil {
		return nil, err
	}
	s.conn = newTidyConn(conn, &s.router)
	return s.conn, nil
}

// request repeats a request for as long as the login has a new answer to the camera's challenge.
func (s *session) request(send func() error) error {
	for {
		var status liberrors.ErrClientBadStatusCode
		if err := send(); !errors.As(err, &status) {
			return err
		}
		switch {
		case status.Code == base.StatusInvalidRange && !s.noRange:
			s.noRange = true
		case status.Code != base.StatusUnauthorized:
			return s.statusError(status)
		case s.refusal != nil:
			return s.refusal
		}
	}
}

func (s *session) statusError(status liberrors.ErrClientBadStatusCode) error {
	advice := "check the URL's path against the camera's manual"
	switch status.Code {
	case base.StatusForbidden:
		return login.Forbidden()
	case base.StatusUnsupportedTransport:
		advice = "try the transport udp"
		if s.source.UDP {
			advice = "use the transport tcp"
		}
	case base.StatusNotEnoughBandwidth, base.StatusServiceUnavailable:
		advice = "it may be starting, or have too many viewers"
	}
	return fmt.Errorf("the camera answers %s with %d %.60q; %s", s.method, status.Code, status.Message, advice)
}
