package rtsp_test

import (
	"context"
	"crypto/tls"
	"net"
	"net/http/httptest"
	"net/url"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/bluenviron/gortsplib/v5"
	"github.com/bluenviron/gortsplib/v5/pkg/base"
	"github.com/bluenviron/gortsplib/v5/pkg/description"
	"github.com/bluenviron/gortsplib/v5/pkg/format"
	"github.com/pion/rtp"

	"gantry/capture/rtsp"
)

type secureCamera struct{ stream *gortsplib.ServerStream }

func (c secureCamera) OnDescribe(*gortsplib.ServerHandlerOnDescribeCtx) (*base.Response, *gortsplib.ServerStream, error) {
	return &base.Response{StatusCode: base.StatusOK}, c.stream, nil
}

func (c secureCamera) OnSetup(*gortsplib.ServerHandlerOnSetupCtx) (*base.Response, *gortsplib.ServerStream, error) {
	return &base.Response{StatusCode: base.StatusOK}, c.stream, nil
}

func (secureCamera) OnPlay(*gortsplib.ServerHandlerOnPlayCtx) (*base.Response, error) {
	return &base.Response{StatusCode: base.StatusOK}, nil
}

func TestSRTPOverEitherTransport(t *testing.T) {
	lender := httptest.NewTLSServer(nil)
	lender.Close()
	media := &description.Media{Type: description.MediaTypeVideo,
		Formats: []format.Format{&format.H264{PayloadTyp: 96, PacketizationMode: 1, SPS: []byte(sps), PPS: []byte(pps)}}}
	stream := &gortsplib.ServerStream{Desc: &description.Session{Medias: []*description.Media{media}}}
	var port int
	for tries := 0; stream.Server == nil; tries++ { // RTP needs an even port and the next, so some tries fail
		probe, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil || tries == 50 {
			t.Fatal("no free ports", err)
		}
		port = probe.Addr().(*net.TCPAddr).Port &^ 1
		probe.Close()
		address := "127.0.0.1:" + strconv.Itoa(port)
		server := &gortsplib.Server{Handler: secureCamera{stream}, TLSConfig: &tls.Config{Certificates: lender.TLS.Certificates},
			RTSPAddress: address, UDPRTPAddress: address, UDPRTCPAddress: "127.0.0.1:" + strconv.Itoa(port+1)}
		if server.Start() == nil {
			stream.Server = server
		}
	}
	defer stream.Server.Close()
	if err := stream.Initialize(); err != nil {
		t.Fatal(err)
	}
	defer stream.Close()
	ctx, cancel := context.WithCancel(t.Context())
	var sender sync.WaitGroup
	defer sender.Wait()
	defer cancel()
	sender.Go(func() {
		for i := uint16(0); ctx.Err() == nil; i++ {
			_ = stream.WritePacketRTP(media, &rtp.Packet{Header: rtp.Header{Version: 2, PayloadType: 96, SequenceNumber: i, Marker: true}, Payload: []byte(idr)})
			time.Sleep(10 * time.Millisecond)
		}
	})
	for _, udp := range []bool{false, true} {
		source := &rtsp.Source{URL: &url.URL{Scheme: "rtsps", Host: "127.0.0.1:" + strconv.Itoa(port), Path: "/live"}, UDP: udp, TLS: &tls.Config{InsecureSkipVerify: true}}
		if got, err := take(t, source, 1); err != nil || string(got[0].Data) != annexB(sps, pps, idr) {
			t.Errorf("UDP %v: %v, %v", udp, got, err)
		}
	}
}
