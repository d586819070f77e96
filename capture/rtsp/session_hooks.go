package rtsp

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/bluenviron/gortsplib/v5/pkg/base"

	"gantry/capture"
)

const (
	defaultSessionSeconds = 60
	// keepAliveMargin is how many seconds before a session's timeout the library sends its keep-alive.
	keepAliveMargin = 5
)

var (
	sessionTimeout = regexp.MustCompile(`(?i);\s*timeout\s*=\s*(\d{1,6})`)
	interleaved    = regexp.MustCompile(`(?i)interleaved\s*=\s*(\d{1,3})`)
)

// onRequest adds the login. The library's own has no qop, and cannot take a second nonce.
func (s *session) onRequest(request *base.Request) {
	s.method = request.Method
	if request.Method == base.Describe {
		s.target = request.URL
	}
	if request.Method == base.Play {
		s.conn.playing.Store(!s.source.UDP)
	}
	if s.elsewhere {
		return
	}
	if header := s.login.Header(string(request.Method), request.URL.CloneWithoutCredentials().String()); header != "" {
		request.Header["Authorization"] = base.HeaderValue{header}
	}
}

// onResponse rewrites each answer into a form that the library accepts, before the library reads it.
func (s *session) onResponse(response *base.Response) {
	delete(response.Header, "CSeq") // only one request is open at a time, so a wrong number does no harm
	mendSession(response.Header)
	s.challenged = response.StatusCode == base.StatusUnauthorized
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
}

func (s *session) mendSuccess(response *base.Response) {
	header := response.Header
	switch {
	case s.method == base.Describe:
		s.track, s.trackErr = findTrack(string(response.Body))
		s.track.secure = s.track.secure && s.encrypted // SRTP's keys need TLS
		response.Body = s.track.sdp()
		header["Content-Type"] = base.HeaderValue{"application/sdp"}
		mendBase(header)
	case s.method == base.Setup && !s.source.UDP:
		transport := strings.Join(header["Transport"], ";")
		channel := 0
		if match := interleaved.FindStringSubmatch(transport); match != nil {
			channel, _ = strconv.Atoi(match[1])
		} else if transport != "" && !strings.Contains(strings.ToUpper(transport), "TCP") {
			response.StatusCode, response.StatusMessage = base.StatusUnsupportedTransport, "Unsupported Transport"
		}
		header["Transport"] = base.HeaderValue{fmt.Sprintf("%s/TCP;unicast;interleaved=%d-%d", s.track.profile(), channel, channel+1)}
	}
}

// mendSession keeps the id, and states the timeout that makes the library send a keep-alive at a third of the real one.
// So there is time for a second, if the first is refused for its old nonce.
func mendSession(header base.Header) {
	if len(header["Session"]) == 0 {
		return
	}
	value := header["Session"][0]
	id, _, _ := strings.Cut(value, ";")
	seconds := defaultSessionSeconds
	if match := sessionTimeout.FindStringSubmatch(value); match != nil {
		stated, _ := strconv.Atoi(match[1])
		seconds = min(cmp.Or(stated, seconds), seconds)
	}
	header["Session"] = base.HeaderValue{fmt.Sprintf("%s;timeout=%d", strings.TrimSpace(id), seconds/3+keepAliveMargin)}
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
