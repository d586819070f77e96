package rtsp

import (
	"fmt"
	"slices"
	"strings"

	"github.com/bluenviron/gortsplib/v5/pkg/base"

	"gantry/capture"
)

// onRequest adds the login. The library's own has no qop, and cannot take a second nonce.
func (s *session) onRequest(request *base.Request) {
	// The library sends TEARDOWN unasked, perhaps while play reads the method, and waits for no answer.
	if request.Method != base.Teardown {
		s.method = request.Method
	}
	s.conn.describing.Store(request.Method == base.Describe)
	offerLogin := !s.elsewhere
	switch {
	case request.Method == base.Describe:
		s.target = request.URL
	case request.Method == base.Play:
		s.conn.playing.Store(!s.source.UDP)
		if s.noRange {
			delete(request.Header, "Range")
		}
	case s.playing && request.Method != base.Teardown:
		offerLogin = s.keepAlive.request(request) && offerLogin
	}
	if !offerLogin {
		return
	}
	if header := s.login.Header(string(request.Method), request.URL.CloneWithoutCredentials().String()); header != "" {
		request.Header["Authorization"] = base.HeaderValue{header}
	}
}

// onResponse rewrites each answer into a form that the library accepts, before the library reads it.
func (s *session) onResponse(response *base.Response) {
	delete(response.Header, "CSeq") // only one request is open at a time, so a wrong number does no harm
	s.keepAlive.mendSession(s.method, response.Header)
	s.status, s.challenged = response.StatusCode, response.StatusCode == base.StatusUnauthorized
	keepAlive := s.playing
	switch {
	case s.challenged && s.elsewhere:
		s.refusal = fmt.Errorf("%w: the camera redirects to another host, which wants a login; put that host in the URL", capture.ErrLoginRefused)
	case s.challenged:
		s.refusal = s.login.Challenged(response.Header["WWW-Authenticate"])
	case s.method == base.Options && response.StatusCode != base.StatusOK:
		response.StatusCode = base.StatusOK // playing needs no OPTIONS, and DESCRIBE will show any real fault
	case response.StatusCode == base.StatusOK:
		s.login.Accepted()
		s.mendSuccess(response)
	}
	if keepAlive {
		s.keepAlive.answered(s.status, s.challenged && s.refusal != nil)
	}
}

func (s *session) mendSuccess(response *base.Response) {
	header := response.Header
	switch s.method {
	case base.Describe:
		s.track, s.trackErr = findTrack(string(response.Body))
		s.track.secure = s.track.secure && s.encrypted // SRTP's keys need TLS
		response.Body = s.track.sdp()
		header["Content-Type"] = base.HeaderValue{"application/sdp"}
		mendBase(header)
	case base.Setup:
		s.mendTransport(response)
	case base.Play:
		s.playing = true
	}
}

// mendBase drops a Content-Base that is no use, which leaves the request's URL as the base.
func mendBase(header base.Header) {
	values := slices.Concat(header["Content-Base"], header["Content-Location"])
	delete(header, "Content-Base")
	for _, value := range values {
		if value = strings.TrimSpace(value); isURL(value) || strings.HasPrefix(value, "/") {
			header["Content-Base"] = base.HeaderValue{value}
			return
		}
	}
}

func isURL(text string) bool {
	_, err := base.ParseURL(text)
	return err == nil
}
