package rtsp

import (
	"cmp"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/bluenviron/gortsplib/v5/pkg/base"
)

const (
	defaultSessionSeconds = 60
	// keepAliveMargin is how many seconds before a session's timeout the library sends its keep-alive.
	keepAliveMargin = 5
	// keepAlivesPerTimeout leaves time for a second one, if the first is refused for its nonce or its method.
	keepAlivesPerTimeout = 3
	// maxRefusedKeepAlives is how many in a row may offer a login that is refused, as each counts towards a locked account.
	maxRefusedKeepAlives = 2
)

var sessionTimeout = regexp.MustCompile(`(?i);\s*timeout\s*=\s*(\d{1,6})`)

// keepAlive holds a session open. The library sends GET_PARAMETER if the camera lists it, and else OPTIONS.
// Some cameras refuse the one that they list, some hang up at it, and some answer it and let the session run out.
type keepAlive struct {
	otherMethod bool // than the library's choice

	id       string // the session's, from SETUP
	seconds  int
	sent     int
	refusals int
}

// request may change the method, and reports whether the login may go with it.
func (k *keepAlive) request(request *base.Request) bool {
	k.sent++
	switch {
	case !k.otherMethod:
	case request.Method == base.Options:
		request.Method = base.GetParameter
	default:
		request.Method = base.Options
	}
	return k.refusals < maxRefusedKeepAlives
}

func (k *keepAlive) answered(status base.StatusCode, loginRefused bool) {
	switch {
	case loginRefused || status == base.StatusForbidden:
		k.refusals++
	case status == base.StatusUnauthorized:
	case status >= base.StatusBadRequest:
		k.otherMethod = !k.otherMethod
	case k.refusals < maxRefusedKeepAlives:
		k.refusals = 0
	}
}

// nextOtherMethod is otherMethod for the next session. One that did not outlive two timeouts casts doubt on the method.
func (k *keepAlive) nextOtherMethod() bool {
	doubted := k.sent > 0 && k.sent <= 2*keepAlivesPerTimeout
	return k.otherMethod != doubted
}

// mendSession states the timeout that makes the library keep our pace. Answers after SETUP's often leave the
// timeout out, and a few garble the id.
func (k *keepAlive) mendSession(method base.Method, header base.Header) {
	if len(header["Session"]) == 0 {
		return
	}
	value := header["Session"][0]
	if method == base.Setup || k.id == "" {
		id, _, _ := strings.Cut(value, ";")
		k.id = strings.TrimSpace(id)
	}
	k.seconds = cmp.Or(k.seconds, defaultSessionSeconds)
	if match := sessionTimeout.FindStringSubmatch(value); match != nil {
		stated, _ := strconv.Atoi(match[1])
		k.seconds = min(cmp.Or(stated, k.seconds), k.seconds)
	}
	header["Session"] = base.HeaderValue{fmt.Sprintf("%s;timeout=%d", k.id, k.seconds/keepAlivesPerTimeout+keepAliveMargin)}
}
