package rtsp_test

import (
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"
)

func TestTLS(t *testing.T) {
	lender := httptest.NewTLSServer(nil) // for its self-signed certificate
	lender.Close()
	roots := x509.NewCertPool()
	roots.AddCert(lender.Certificate())
	served := &tls.Config{Certificates: lender.TLS.Certificates}
	for want, c := range map[string]struct {
		camera  camera
		trusted *tls.Config
		udp     bool
	}{
		"<nil>": {camera{tls: served, video: keyframe()}, &tls.Config{RootCAs: roots}, false},
		fmt.Sprintf("fingerprint to %X", sha256.Sum256(lender.Certificate().Raw)): {camera{tls: served}, nil, false},
		"offers no SRTP": {camera{tls: served}, &tls.Config{RootCAs: roots}, true},
	} {
		source := c.camera.start(t, nil)
		source.URL.Scheme, source.TLS, source.UDP = "rtsps", c.trusted, c.udp
		if _, err := take(t, source, 1); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("want %s, got %v", want, err)
		}
	}
}

// The library holds packets back after a loss, and then hands them over in one batch with any further gaps unmarked.
func TestT1EveryLossOverUDPMarksAGap(t *testing.T) {
	packets := make([]sent, 70)
	for i := range packets {
		packets[i] = sent{payload: predicted, stamp: uint32(3600 * i), marker: true, lost: i == 1 || i == 3}
	}
	var port string
	source := camera{answer: func(r request) string {
		switch r.method {
		case "SETUP":
			port = regexp.MustCompile(`client_port=(\d+)`).FindStringSubmatch(r.header.Get("Transport"))[1]
			return "200 OK\r\nSession: 1\r\nTransport: RTP/AVP;unicast"
		case "PLAY":
			conn, err := net.Dial("udp", "127.0.0.1:"+port)
			if err != nil {
				return "500 " + err.Error()
			}
			defer conn.Close()
			for rest := interleave(packets...); len(rest) > 0; rest = rest[4+rest[3]:] {
				_, _ = conn.Write(rest[4 : 4+rest[3]])
			}
		}
		return ""
	}}.start(t, nil)
	source.UDP = true
	if got, err := take(t, source, 4); err != nil || !got[1].AfterGap || !got[2].AfterGap || got[3].AfterGap {
		t.Errorf("%v, %v", got, err)
	}
}
